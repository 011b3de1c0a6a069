"""This package is the History tab: the stored conversations and runs, and the monitor over them."""
