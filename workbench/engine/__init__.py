"""Runs a preset. The page, the command line and the Python API all come through here."""
