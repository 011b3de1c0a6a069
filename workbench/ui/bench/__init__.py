"""This package is the Bench tab, on which a preset is edited and run. Start reading at `tab.py`."""
