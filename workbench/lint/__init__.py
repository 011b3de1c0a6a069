"""This package says what to change before a run. `notes.lint` applies the rules in `checks/` to a preset."""
