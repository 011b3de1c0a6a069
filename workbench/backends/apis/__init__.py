"""This package has one module for each API, and one reader for all their replies.

It needs no HTTP client, so captures use it too.
"""
