"""From a server's bytes to Deltas and Reports. No HTTP client is involved, so a capture reads like a live call."""
