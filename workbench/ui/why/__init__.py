"""This package shows why a model chose a tool: the odds, the parts that sway them, and edits that were tried."""
