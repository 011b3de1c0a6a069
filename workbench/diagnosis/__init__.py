"""This package decides what a round means: its ending, its seam, and the verdict on the run. It does no I/O."""
