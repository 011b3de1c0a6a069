"""Edits of a preset that should mend what a run shows."""
