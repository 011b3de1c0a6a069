"""This package tries remedies on a suite, and keeps those that help."""
