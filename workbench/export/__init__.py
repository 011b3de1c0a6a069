"""A preset for use in another application."""
