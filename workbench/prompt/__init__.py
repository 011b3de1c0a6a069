"""This package turns a preset into the messages of a round, and works out what they cost. It does no I/O."""
