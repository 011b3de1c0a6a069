"""What to change: fixes for a run, notes on a preset, and the export for another application."""
