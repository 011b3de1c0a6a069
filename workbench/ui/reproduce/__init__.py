"""This package is the Reproduce tab, which takes a reported run from its paste to its cause."""
