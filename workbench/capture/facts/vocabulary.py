"""The labels, phrases and cues of vocabulary.toml, ready to match."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path

_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


@lru_cache(4096)
def plain(label: str) -> str:
    """A label without its case and punctuation, so that `finishReason` and `"finish_reason"` are the same."""
    return re.sub(r"[\W_]", "", label).lower()


KIND_OF_LABEL: dict[str, str] = {plain(label): kind for kind, labels in _DATA["labels"].items() for label in labels}
LABEL = "|".join(
    label.replace(" ", r"[ _.-]?")
    for label in sorted((label for labels in _DATA["labels"].values() for label in labels), key=len, reverse=True)
)
REASONS: dict[str, str] = _DATA["reasons"]
REPLY_LABELS: list[str] = [plain(label) for label in _DATA["fields"]["reply"]]
"""The likeliest first."""
FIELDS: dict[str, frozenset[str]] = {name: frozenset(map(plain, labels)) for name, labels in _DATA["fields"].items()}
PHRASES: list[tuple[str, re.Pattern[str]]] = [
    (kind, re.compile(phrase, re.IGNORECASE | re.ASCII))
    for kind, phrases in _DATA["phrases"].items()
    for phrase in phrases
]
SERVERS = {name: re.compile(sign, re.IGNORECASE) for name, sign in _DATA["servers"].items()}
CUES: dict[str, re.Pattern[str]] = {
    name: re.compile(cue, re.IGNORECASE | re.MULTILINE | re.ASCII) for name, cue in _DATA["cues"].items()
}
