"""This module reads the keys that a program logged beside a reply's text, as in `{"text": "...", "truncated": true}`.

`diagnose` and `import` both read such a record here, so they cannot disagree about it. A value counts only under a key
that the vocabulary knows, because "safety" is a finish reason under one key and a topic under another.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic.alias_generators import to_snake

from workbench.backends.apis.gemini import NUMBERED_REASONS
from workbench.backends.apis.stop_words import meaning_of
from workbench.capture.facts.stated import phrased_facts
from workbench.capture.facts.vocabulary import FIELDS, KEY_PATTERNS, KEYS, KIND_OF_LABEL, REASONS, bare_label
from workbench.types.record import Fact

_HARMLESS = ("end_token", "complete", "stop", "stop_sequence", "unknown")
"""A reason with one of these meanings does not say that anything went wrong."""
_DEEPEST = 3
"""Facts are looked for at most so many levels below a record's own key."""
_COUNT_LIMIT = 2**63
_ERROR_CHARS = 1000
_ERROR_STATUSES = frozenset(map(str, range(400, 600)))


class _Reading(NamedTuple):
    """A reading is one fact found in a record, before it is given its place in the paste."""

    key: str
    """This is the record's own key, however deep below it the value stands."""
    kind: str
    value: str


@dataclass
class KeyedFacts:
    facts: list[Fact] = field(default_factory=list)
    reasoning: str | None = None
    calls: Any = None
    """These are the entries of the `tool_calls` field, under whichever name."""
    unread: list[str] = field(default_factory=list)
    """These keys were not understood. Keys that only identify the record, such as `id`, are not listed."""


def read_keys(record: Mapping[str, Any], spans: Mapping[str, tuple[int, int]] | None = None) -> KeyedFacts:
    """Returns what the keys say about the reply. `spans` gives the place of each key's value in a paste."""
    keyed = KeyedFacts()
    readings: list[_Reading] = []
    for key, value in record.items():
        name = bare_label(key)
        if value is None:
            continue
        if name in FIELDS["reasoning"] and isinstance(value, str):
            keyed.reasoning = value
        elif name in KEYS["calls"] and isinstance(value, list | tuple | dict):
            keyed.calls = value
        else:
            under_key = [_Reading(key, kind, text) for kind, text in _read(name, value, depth=0, is_about_reply=True)]
            readings += under_key
            if not under_key and not _is_known(name):
                keyed.unread.append(key)
    for reading in _with_one_ending(readings):
        start, end = (spans or {}).get(reading.key, (0, 0))
        keyed.facts.append(Fact(kind=reading.kind, value=reading.value, start=start, end=end))
    return keyed


def _is_known(name: str) -> bool:
    """Says whether a key was understood even where it gave no fact, as with `"truncated": false`."""
    patterns = (KEY_PATTERNS[purpose] for purpose in ("label", "says_cut", "says_whole"))
    return name in KEYS["usage"] or name in FIELDS["stop"] or any(pattern.fullmatch(name) for pattern in patterns)


def _read(name: str, value: Any, *, depth: int, is_about_reply: bool) -> Iterator[tuple[str, str]]:
    """Yields the kind and the value of each fact under a key.

    An everyday word such as `status` counts only where the object around it `is_about_reply`.
    """
    kind = KIND_OF_LABEL.get(name)
    if kind == "model" and isinstance(value, str) and value:
        yield kind, value
    elif KEY_PATTERNS["label"].fullmatch(name) or name in FIELDS["sent"]:
        return
    elif _names_the_reason(name):
        if reason := _reason_in(name, value):
            yield "reason", reason
    elif kind not in (None, "reason", "model"):
        if kind and (count := _count_in(value)):
            yield kind, count
    elif name in FIELDS["stop"]:
        yield from (("stop", stop) for stop in _stops_in(value))
    elif is_about_reply and name == "error" and value:
        yield from _error_facts(value)
    elif is_about_reply and _is_error_status(name, value):
        yield "error", f"HTTP {value}"
    elif is_about_reply and (reason := _implied_reason(name, value)):
        yield "reason", reason
    elif depth < _DEEPEST:
        yield from _read_within(name, value, depth=depth + 1, is_about_reply=is_about_reply)


def _read_within(name: str, value: Any, *, depth: int, is_about_reply: bool) -> Iterator[tuple[str, str]]:
    """Yields the facts inside an object or a list, such as the metadata that frameworks wrap a reason in."""
    if isinstance(value, dict):
        wraps_the_reply = is_about_reply and bool(KEY_PATTERNS["wrapper"].fullmatch(name))
        for key, inner in value.items():
            yield from _read(bare_label(str(key)), inner, depth=depth, is_about_reply=wraps_the_reply)
    elif isinstance(value, list) and value:
        # Of several choices, the text is the first one's.
        yield from _read(name, value[0], depth=depth, is_about_reply=False)


def _names_the_reason(name: str) -> bool:
    if name in KEYS["everyday_reason"]:
        return False
    return KIND_OF_LABEL.get(name) == "reason" or bool(KEY_PATTERNS["reason"].fullmatch(name))


def _is_error_status(name: str, value: Any) -> bool:
    """Says whether the key holds an HTTP status by which a server refuses or fails, as in `"status": 500`."""
    return name in KEYS["http_status"] and _count_in(value) in _ERROR_STATUSES


def _reason_in(name: str, value: Any) -> str:
    """Returns the reason under a key that names it. A word that we do not know is a reason too."""
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("reason") or value.get("type") or value.get("unified")
    if isinstance(value, str):
        return _as_a_server_spells_it(value)
    if type(value) is not int:
        return ""
    if name == "finishreason" and value in NUMBERED_REASONS:
        return NUMBERED_REASONS[value]
    return str(value)


def _as_a_server_spells_it(word: str) -> str:
    """Returns a library's reason, such as `FinishReason.MAX_LENGTH`, as a server's word. An unknown one stays as is."""
    if meaning_of(word) != "unknown":
        return word
    snake_case = to_snake(word.rpartition(".")[2]).replace("-", "_").removeprefix("finish_reason_")
    spelt = REASONS.get(snake_case, snake_case)
    return spelt if meaning_of(spelt) != "unknown" else word


def _implied_reason(name: str, value: Any) -> str:
    """Returns the reason that a flag or an everyday word gives, or an empty string."""
    if value is True and KEY_PATTERNS["says_cut"].fullmatch(name):
        return "length"
    if value is False and KEY_PATTERNS["says_whole"].fullmatch(name):
        return "in_progress"
    is_a_reason_key = name in KEYS["everyday_reason"]
    if not isinstance(value, str) or not (is_a_reason_key or name in KEYS["status"]):
        return ""
    if KEY_PATTERNS["says_cut"].fullmatch(bare_label(value)):
        return "length"
    word = _as_a_server_spells_it(value)
    meaning = meaning_of(word)
    if meaning == "unknown" or value.lower() == "none":
        return ""
    # A status of "completed" may be a job's, and does not prove the reply whole.
    return word if is_a_reason_key or meaning not in _HARMLESS else ""


def _count_in(value: Any) -> str:
    """Returns a count as its digits. Anything else, such as the -1 that means no cap, gives an empty string."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int:
        return str(value) if 0 <= value < _COUNT_LIMIT else ""
    is_digits = isinstance(value, str) and value.isdecimal() and len(value) < len(str(_COUNT_LIMIT))
    return value if is_digits else ""


def _stops_in(value: Any) -> list[str]:
    listed = value if isinstance(value, list | tuple) else [value]
    return [stop for stop in listed if isinstance(stop, str) and stop]


def _error_facts(error: Any) -> Iterator[tuple[str, str]]:
    """Yields the error itself, and what its words state, such as a connection that dropped."""
    written = error if isinstance(error, str) else json.dumps(error, ensure_ascii=False, default=str, skipkeys=True)
    words = written[:_ERROR_CHARS]
    yield "error", words
    for fact in phrased_facts(words):
        if fact.kind != "reply":
            yield fact.kind, fact.value


def _with_one_ending(readings: list[_Reading]) -> list[_Reading]:
    """Returns the readings with at most one reason among them.

    A gateway may add its own "stop", so a reason that tells of a fault wins, and an error removes a harmless reason.
    """
    reasons = [reading for reading in readings if reading.kind == "reason"]
    others = [reading for reading in readings if reading.kind != "reason"]
    # vLLM gives the stop string or its token as `stop_reason`, so the usual key goes first.
    reasons.sort(key=lambda reading: bare_label(reading.key) != "finishreason")
    faults = [reading for reading in reasons if meaning_of(reading.value) not in _HARMLESS]
    if faults:
        return [faults[0], *others]
    if any(reading.kind == "error" for reading in others):
        return others
    return [*reasons[:1], *others]
