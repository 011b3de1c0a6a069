"""This package renders chat templates safely, for the local backend and for learning a model's format."""
