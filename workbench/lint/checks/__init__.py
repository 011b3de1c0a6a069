"""The lint rules, by the part of the preset that they read."""
