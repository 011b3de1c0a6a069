"""This package is the one component that shows a run, on whichever tab."""
