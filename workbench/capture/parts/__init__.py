"""This package splits a pasted report by its structure, and gives each part one role."""
