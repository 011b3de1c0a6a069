"""This module loads vocabulary.toml, the one list of vendors' keys and phrases, in a form that is ready to match."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path

import regex

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@lru_cache(4096)
def bare_label(label: str) -> str:
    """Returns a label without its case and punctuation, so that `finishReason` and `"finish_reason"` are the same."""
    return re.sub(r"[\W_]", "", label).lower()


def _kinds_by_label() -> dict[str, str]:
    kinds = {}
    for kind, labels in _TABLES["labels"].items():
        for label in labels:
            kinds[label] = kind
    return kinds


def _pattern_of_any_label() -> str:
    """Returns a pattern for any label. The longest comes first, so that "finish reason" is not read as "finish"."""
    longest_first = sorted(_kinds_by_label(), key=len, reverse=True)
    return "|".join(label.replace(" ", r"[ _.-]?") for label in longest_first)


def _label_sets(table: str) -> dict[str, frozenset[str]]:
    return {name: frozenset(map(bare_label, labels)) for name, labels in _TABLES[table].items()}


def _patterns(table: str, flags: re.RegexFlag) -> dict[str, re.Pattern[str]]:
    patterns = {}
    for name, written in _TABLES[table].items():
        whole = "".join(written) if isinstance(written, list) else written
        patterns[name] = re.compile(whole, flags)
    return patterns


def _phrases() -> list[tuple[str, regex.Pattern[str]]]:
    """Returns the known sentences. Where case is ignored, `regex` skips to their words and `re` tries each place."""
    compiled = []
    for kind, phrases in _TABLES["phrases"].items():
        compiled += [(kind, regex.compile(phrase, regex.IGNORECASE | regex.ASCII)) for phrase in phrases]
    return compiled


KIND_OF_LABEL = {bare_label(label): kind for label, kind in _kinds_by_label().items()}
"""This gives the kind of fact that stands under a label in its bare form."""
LABEL = _pattern_of_any_label()
REASONS: dict[str, str] = _TABLES["reasons"]
REPLY_LABELS = [bare_label(label) for label in _TABLES["fields"]["reply"]]
"""These are the labels of a reply's text, the likeliest first."""
# Each of these is the table of the same name in vocabulary.toml, which explains its entries.
FIELDS = _label_sets("fields")
KEYS = _label_sets("keys")
KEY_PATTERNS = _patterns("key_patterns", re.VERBOSE)
PHRASES = _phrases()
SERVERS = _patterns("servers", re.IGNORECASE)
COMPLAINTS = _patterns("complaints", re.IGNORECASE | re.ASCII)
TOPICS = _patterns("topics", re.IGNORECASE | re.ASCII)
CUES = _patterns("cues", re.IGNORECASE | re.MULTILINE | re.ASCII)
