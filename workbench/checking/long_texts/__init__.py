"""This package holds the checks of a prompt or a reply that is too long: `window` and `prefill`."""
