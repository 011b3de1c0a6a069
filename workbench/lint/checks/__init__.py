"""This package holds the lint rules, by the part of the preset that they read. Each rule yields the faults it finds."""
