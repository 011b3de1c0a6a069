"""This package says what to change after a run: edits of its preset, advice in words, or a setting of its server."""
