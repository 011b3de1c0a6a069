"""From a server's raw bytes to Deltas and Reports. No HTTP client is involved, so a capture reads like a live call."""

from workbench.backends.wire.reader import Reader

__all__ = ["Reader"]
