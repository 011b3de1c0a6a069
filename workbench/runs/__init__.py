"""This package runs the engine's loop for the page, the command line and the library, and stores what comes of it."""
