"""This package holds the checks of a plain reply: `answers`, `cap`, `stop` and `schema`."""
