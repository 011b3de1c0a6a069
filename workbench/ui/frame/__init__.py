"""This package is what every tab stands on: the state of one browser tab, and the panels that draw it."""
