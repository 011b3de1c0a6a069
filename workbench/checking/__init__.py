"""This package checks how a server is set up, with a few small requests whose evidence needs no skill of the model."""
