"""Trying remedies on a suite, and keeping those that help."""
