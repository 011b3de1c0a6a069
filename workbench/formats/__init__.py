"""Call formats: how a model writes a call. One comes from the built-in table, a preset, or a chat template."""
