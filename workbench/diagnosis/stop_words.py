"""Moved to workbench.backends.apis.stop_words."""

from workbench.backends.apis.stop_words import NO_REASON, Meaning, cause_of, meaning_of

__all__ = ["NO_REASON", "Meaning", "cause_of", "meaning_of"]
