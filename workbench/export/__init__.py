"""This package exports a preset for use in another application."""
