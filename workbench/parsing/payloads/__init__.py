"""Readers for what stands between the markers of a call."""
