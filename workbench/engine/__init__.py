"""This package is the one loop: it plans a round, streams it, recovers from a fault, and finishes the run."""
