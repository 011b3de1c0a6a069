"""This package says what to change after a run: `offers` gives edits of its preset, and `remedies` gives advice."""
