"""What a round means: its ending, its seam, and the verdict on the run. No I/O."""
