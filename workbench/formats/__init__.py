"""Call formats: how a model writes a call."""
