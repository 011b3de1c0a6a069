"""A backend runs one round, on a local model or on a server. `protocol` says what every backend offers."""
