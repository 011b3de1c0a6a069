"""This package turns a model's text into calls and findings. It does no I/O, and `parser.parse` is its entry."""
