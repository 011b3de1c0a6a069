"""Each module here reads the records of one system's log as calls."""
