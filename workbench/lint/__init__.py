"""Notes on a preset as it is edited, before anything is run."""
