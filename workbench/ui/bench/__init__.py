"""The Bench tab: a preset as a form, and what can be done with it."""
