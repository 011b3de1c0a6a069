"""Rendering chat templates safely."""
