"""What the further keys of a `diagnose` line say, whichever vendor or logger named them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.backends.apis.stop_words import meaning_of

# Keys are compared in lower case, without anything but letters.
_ALIASES = {
    "max_tokens": "maxtokens maxcompletiontokens maxoutputtokens maxnewtokens numpredict npredict",
    "stop": "stop stopsequences stopstrings",
    "tool_calls": "toolcalls functioncall",
    "reasoning": "reasoning reasoningcontent thinking",
    "usage": "usage usagemetadata tokenusage",
    "completion_tokens": "completiontokens outputtokens evalcount tokenspredicted",
}
_ARGUMENT_OF = {alias: argument for argument, aliases in _ALIASES.items() for alias in aliases.split()}
_NAMES_THE_REASON = re.compile(
    r"\w*(finish|stop|done|end|completion|termination|incomplete)(ed|ping)?(reason|type|cause|details)"
)
_SAYS_CUT = re.compile(r"(is|was)?(truncated|incomplete|cut|cutoff|stoppedlimit)")
_SAYS_WHOLE = re.compile(r"(is)?(done|finished|complete|completed)")
_LABEL = re.compile(r"\w*id|name|kind|label|tags?|title|category|case|notes?|comment|source|model|expect\w*")
_HARMLESS = ("end_token", "complete", "stop", "stop_sequence", "unknown")
_DEEPEST = 3


@dataclass
class OtherKeys:
    arguments: dict[str, Any] = field(default_factory=dict)
    """Arguments of `diagnose` that were given under another name."""
    reasons: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)

    def reason(self, given: str | None) -> str | None:
        """One word for a cut outweighs any for a natural end: a gateway may add its own "stop"."""
        words = [given, *self.reasons] if given else self.reasons
        return next((word for word in words if meaning_of(word) not in _HARMLESS), words[0] if words else None)


def squeezed_key(key: object) -> str:
    return re.sub(r"[^a-z]", "", str(key).lower())


def read_other_keys(given: Mapping[str, Any]) -> OtherKeys:
    others = OtherKeys()
    for key, value in given.items():
        name = squeezed_key(key)
        if value is None or _LABEL.fullmatch(name):
            continue
        if name in _ARGUMENT_OF and not isinstance(value, bool) and value != -1:
            others.arguments[_ARGUMENT_OF[name]] = value
        elif reasons := [*_named_reasons(name, value), *_implied_reasons(name, value)]:
            others.reasons += reasons
        else:
            others.unread.append(key)
    if written := others.arguments.pop("completion_tokens", None):
        others.arguments.setdefault("usage", {"completion_tokens": written})
    return others


def _named_reasons(name: str, value: Any, depth: int = 0) -> Iterator[str]:
    """Values under a key that names the reason, also inside the metadata that frameworks wrap it in."""
    is_reason = _NAMES_THE_REASON.fullmatch(name)
    if is_reason and isinstance(value, dict):
        value = value.get("reason") or value.get("type")
    if is_reason and type(value) in (str, int) and value != "":
        yield str(value)
    elif depth < _DEEPEST and isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from _named_reasons(squeezed_key(key), inner, depth + 1)


def _implied_reasons(name: str, value: Any) -> Iterator[str]:
    """Under any key: a flag that says that the text was cut, an error, or some vendor's word for a bad ending."""
    if (value is True and _SAYS_CUT.fullmatch(name)) or value in ("incomplete", "truncated"):
        yield "length"
    elif value is False and _SAYS_WHOLE.fullmatch(name):
        yield "in_progress"
    elif name == "error" and value:
        yield "error"
    elif isinstance(value, str) and value.lower() != "none" and meaning_of(value) not in _HARMLESS:
        yield value
