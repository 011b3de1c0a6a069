"""This module alone takes keys out of what is stored, written to a file or printed. What is sent keeps them.

A key here is any secret, such as an API key, a token or a password. To blank one is to put `[key]` in its place.
"""

import marshal
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, Literal, TypeVar, cast
from urllib.parse import unquote

from pydantic import BaseModel

from workbench.host import key_shapes
from workbench.messages import Message, say
from workbench.types.preset import BackendSettings
from workbench.types.record import Run
from workbench.types.rounds import Round

BLANK = "[key]"
MAX_DEPTH = 100

_T = TypeVar("_T")
_Place = Literal["record", "answer", "settings", "headers", "content"]
"""A place says where a value stands, which decides whether the name of its field marks it as secret.

The walk starts in `record`. `answer` is inside calls, data or variables, where no name counts. The other three are
inside a request: its `settings`, its `headers`, and its `content`, such as the conversation or a schema. So a field
called `key` may hold a key in the settings, but is ordinary data in the content.
"""

_Part = tuple[Any, str, Any]
"""A part of a value is its key or index there, the name that it goes by, and what it holds."""

_SETTINGS = ("request", "extra", "extra_body", "template_args")
_ANSWERS = ("calls", "data", "expected", "variables")
_IN_A_REQUEST = ("settings", "headers", "content")
_CONTENT = (
    *("messages", "input", "contents", "logit_bias"),
    *("parameters", "input_schema", "properties", "response_format", "format", "schema"),
)
_PIECES = ("chunks", "tokens", "token_ids")
"""These fields are long, and spell a key only in pieces, so they are not searched."""
_ANCHOR_CHARS = 6
_MANY_KEYS = 200
"""From this many anchors on, the text is cut into slices that are looked up, and not searched for each anchor."""
_QUERY_FIELD = re.compile(r"(?<=[?&#])([^=&#?]+)=([^&#]*)")  # name=value
_USER_INFO = re.compile(r"(?<=://)([^/?#]*)@")  # user:password@
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
"""It matches a lone surrogate, which cannot be written as UTF-8."""
_BLOCK_ITEMS = 32
_MOST_BLOCKS = 20_000
_STABLE_MARSHAL = 2
"""This version of `marshal` writes equal values alike, which later ones do not."""

_harmless_blocks: dict[tuple[bytes, _Place, int], bool] = {}
"""An agent resends its messages and tools at each step. This remembers which blocks of them give away no key."""
_keys_in_use: deque[str] = deque(maxlen=64)


class AlreadyScrubbed(str):
    """The scrubber leaves such a text as it is.

    An HTML report is scrubbed before its chart library is added. That script may contain a short key by chance, and
    blanking it there would break the script.
    """


def remember(key: str | None) -> None:
    """From now on, every scrubber of this process knows a key that the user gave."""
    if key and key_shapes.is_distinctive(key) and key not in _keys_in_use:
        _keys_in_use.append(key)


def scrubbed(value: _T) -> _T:
    """Returns a text, a JSON value or a model without keys. That is the value itself where it holds none."""
    return Scrubber().scrubbed(value)


class Scrubber:
    """A scrubber learns keys from the places that name them, and blanks them wherever else they turn up."""

    def __init__(self, key: str | None = None) -> None:
        """`key` is blanked however short it is, which suits a server's error about it."""
        self._by_anchor: defaultdict[str, set[str]] = defaultdict(set)
        self._is_foreign_traffic = False
        """It is true once the scrubber has seen somebody else's traffic, such as a log. More counts as secret there."""
        self._too_deep = False
        self.keys_known = 0
        """While this stays the same, what the scrubber has scrubbed needs no second pass."""
        self._know(*_keys_in_use, key or "")

    def learn(self, captured: object) -> None:
        """Learns the keys in somebody else's text, JSON value or model. There, a labelled password counts too."""
        self._is_foreign_traffic = True
        self._learn(captured, "record", MAX_DEPTH)

    def learn_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if key_shapes.SECRET_HEADER.search(name):
                self._know(*key_shapes.secrets_in(value))

    def url(self, url: str) -> str:
        """Returns the address without its keys, and learns them."""
        passwords = [unquote(user_info.rpartition(":")[2]) for user_info in _USER_INFO.findall(url)]
        query = {name: unquote(value) for name, value in _QUERY_FIELD.findall(url)}
        self.learn_headers({"password": ";".join(passwords)} | query)

        def blanked(field: re.Match[str]) -> str:
            name = field[1]
            return f"{name}={BLANK}" if key_shapes.SECRET_HEADER.search(name) else field[0]

        without_user = _USER_INFO.sub("", url)
        return self.text(_QUERY_FIELD.sub(blanked, without_user))

    def text(self, text: str, *, same_length: bool = False) -> str:
        """Returns the text without keys. With `same_length`, stars fill each blank up, so that spans still hold."""
        if isinstance(text, AlreadyScrubbed):
            return text

        def blanked(match: re.Match[str]) -> str:
            lead_in, key = match.groups()
            if not same_length:
                return lead_in + BLANK
            if len(key) < len(BLANK):
                return lead_in + "*" * len(key)
            return lead_in + BLANK.ljust(len(key), "*")

        clean = text if text.isascii() else _HALF_A_CHARACTER.sub("\ufffd", text)
        known_keys = [key_shapes.spellings(key) for key in self._keys_near(clean)]
        for pattern in known_keys + key_shapes.shapes_for(clean):
            clean = pattern.sub(blanked, clean)
        # Callers tell by identity that nothing changed, and a message keeps its code.
        return text if clean == text else clean

    def scrubbed(self, value: _T) -> _T:
        """Returns a text, a JSON value or a model without keys. That is the value itself where it holds none."""
        self._learn(value, "record", MAX_DEPTH)
        return cast(_T, self._copy(value, "record", MAX_DEPTH))

    def _know(self, *keys: str) -> None:
        """Files each key under its anchor, so that it is looked for only in a text that holds the anchor.

        An anchor is the end of the key's longest run of letters and digits, which no escaping changes. A key with no
        run that is long enough has the empty anchor, which every text holds.
        """
        for key in filter(None, keys):
            longest_run = max(re.findall(r"[A-Za-z0-9]*", key), key=len)
            anchor = longest_run[-_ANCHOR_CHARS:] if len(longest_run) >= _ANCHOR_CHARS else ""
            self.keys_known += key not in self._by_anchor[anchor]
            self._by_anchor[anchor].add(key)

    def _keys_near(self, text: str) -> list[str]:
        """Returns the known keys whose anchors stand in the text, the longest first."""
        if not self._by_anchor:
            return []
        if len(self._by_anchor) < _MANY_KEYS:
            anchors = {anchor for anchor in self._by_anchor if anchor in text}
        else:
            # A log can set a new cookie in every exchange.
            anchors = self._by_anchor.keys() & (text[at : at + _ANCHOR_CHARS] for at in range(len(text) + 1))
        return sorted((key for anchor in anchors for key in self._by_anchor[anchor]), key=len, reverse=True)

    def _learn(self, value: Any, place: _Place, depth: int) -> None:
        if isinstance(value, str):
            if self._is_foreign_traffic:
                self._know(*key_shapes.labelled_in(value))
            return
        if isinstance(value, Run) and value.capture:
            self._is_foreign_traffic = True
        if isinstance(value, BackendSettings) and value.api_key_env:
            self._know(*key_shapes.secrets_in(os.environ.get(value.api_key_env, "")))
        if not depth:
            return
        for _, name, item in self._suspect_parts(value, place, depth):
            if self._is_secret(name, item, place):
                self._learn_setting(name, item)
            else:
                self._learn(item, _inside(name, place), _depth_inside(place, depth))

    def _learn_setting(self, name: str, value: str) -> None:
        """Learns a setting's keys. The user's own may turn up anywhere, so every scrubber is told of them."""
        for key in key_shapes.secrets_in(value):
            self._know(key)
            if key_shapes.SECRET_NAME.search(name) and not self._is_foreign_traffic:
                remember(key)

    def _suspect_parts(self, value: Any, place: _Place, depth: int) -> list[_Part]:
        """Returns the parts of a value, less the blocks of a request's list that are known to hold no key."""
        is_list_of_objects = isinstance(value, list) and value and isinstance(value[0], dict)
        if place not in _IN_A_REQUEST or not is_list_of_objects:
            return _parts(value)
        suspects: list[_Part] = []
        for start in range(0, len(value), _BLOCK_ITEMS):
            block = value[start : start + _BLOCK_ITEMS]
            if not self._is_harmless(block, place, depth):
                suspects += [(at, "", item) for at, item in enumerate(block, start)]
        return suspects

    def _is_harmless(self, block: list[Any], place: _Place, depth: int) -> bool:
        """Says whether a block holds neither a key that this scrubber knows, nor one that gives itself away."""
        try:
            written = marshal.dumps(block, _STABLE_MARSHAL)
        except ValueError:  # It holds more than plain JSON values.
            return False
        if self._by_anchor and self._keys_near(written.decode("latin-1")):
            return False
        name = (sha256(written).digest(), place, depth)
        is_harmless = _harmless_blocks.get(name)
        if is_harmless is None:
            is_harmless = _Examiner().finds_nothing(block, place, depth)
            if len(_harmless_blocks) >= _MOST_BLOCKS:
                _harmless_blocks.clear()
            _harmless_blocks[name] = is_harmless
        return is_harmless

    def _is_secret(self, name: str, item: Any, place: _Place) -> bool:
        if place not in _IN_A_REQUEST or not isinstance(item, str) or item in ("", BLANK):
            return False
        if key_shapes.SECRET_NAME.search(name):
            return place != "content" or self._is_foreign_traffic
        if place == "headers":
            return bool(key_shapes.SECRET_HEADER.search(name)) or key_shapes.is_opaque(item)
        if place == "settings" and key_shapes.MAYBE_SECRET_NAME.search(name):
            return key_shapes.could_be_a_key(item)
        return False

    def _copy(self, value: Any, place: _Place, depth: int) -> Any:
        """Returns the value without keys, copying only what holds one. `depth` is how many levels may follow."""
        if isinstance(value, Message):
            english = self.text(value)
            params = self._copy(value.params, "record", depth)
            is_unchanged = english is value and params is value.params
            return value if is_unchanged else Message(english, value.code, params)
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Run):
            return self._run(value)
        if not depth and isinstance(value, dict | list):
            self._too_deep = True
            return None
        return self._with_clean_parts(value, place, depth)

    def _with_clean_parts(self, value: Any, place: _Place, depth: int) -> Any:
        changes = {}
        for at, name, item in self._suspect_parts(value, place, depth):
            if self._is_secret(name, item, place):
                clean = BLANK
            else:
                clean = self._copy(item, _inside(name, place), _depth_inside(place, depth))
            name_holds_a_key = isinstance(value, dict) and self.text(name) is not name
            if clean is not item or name_holds_a_key:
                changes[at] = clean
        if not changes:
            return value
        if isinstance(value, BaseModel):
            return value.model_copy(update=changes)
        if isinstance(value, dict):
            return {self._copy(name, place, depth): item for name, item in (value | changes).items()}
        return [changes.get(at, item) for at, item in enumerate(value)]

    def _run(self, run: Run) -> Run:
        self._too_deep = False
        clean: Run = self._with_clean_parts(self._without_keys_in_replies(run), "record", MAX_DEPTH)
        if self._too_deep:
            clean.warnings = [*clean.warnings, say("storage.too_deep", levels=MAX_DEPTH)]
        return clean

    def _without_keys_in_replies(self, run: Run) -> Run:
        """Blanks the replies and keeps their lengths, since findings, seams and timings are spans over them."""
        texts = self._across(run.rounds, "text")
        thoughts = self._across(run.rounds, "reasoning")
        rounds = []
        for round_, text, reasoning in zip(run.rounds, texts, thoughts, strict=True):
            changes = self._reply_changes(round_, text=text, reasoning=reasoning, prefill=round_.prefill)
            if changes:
                # The body and the tokens spell the key in pieces, which no search would find.
                rounds.append(round_.model_copy(update=changes | {"raw": "", "tokens": [], "token_ids": []}))
            else:
                rounds.append(round_)
        changes = self._reply_changes(run, text=run.text, reasoning=run.reasoning)
        if not changes and rounds == run.rounds:
            return run
        return run.model_copy(update=changes | {"rounds": rounds})

    def _reply_changes(self, holder: Run | Round, **texts: str) -> dict[str, Any]:
        """Returns the new values of those fields that blanking changes, among the texts given and the calls."""
        calls = [
            call.model_copy(update={"arguments": self.text(call.arguments, same_length=True)})
            for call in holder.tool_calls
        ]
        clean = {name: self.text(text, same_length=True) for name, text in texts.items()} | {"tool_calls": calls}
        return {name: value for name, value in clean.items() if value != getattr(holder, name)}

    def _across(self, rounds: list[Round], channel: str) -> Iterator[str]:
        """Yields each round's `text` or `reasoning`, as `channel` says, with its keys blanked.

        A cut can fall inside a key, so a round and its continuation are searched as one text.
        """
        gaps = ["" if round_.kind == "continue" else "\n" for round_ in rounds]
        texts = [getattr(round_, channel) for round_ in rounds]
        joined = "".join(gap + text for gap, text in zip(gaps, texts, strict=True))
        clean = self.text(joined, same_length=True)
        end = 0
        for gap, text in zip(gaps, texts, strict=True):
            start = end + len(gap)
            end = start + len(text)
            yield clean[start:end]


class _Examiner(Scrubber):
    """An examiner is as strict as any scrubber and knows no key, so what it finds depends on the value alone."""

    def finds_nothing(self, value: Any, place: _Place, depth: int) -> bool:
        self._by_anchor.clear()
        self._is_foreign_traffic = True
        self._learn(value, place, depth)
        return not self._by_anchor and self._copy(value, place, depth) is value

    def _suspect_parts(self, value: Any, place: _Place, depth: int) -> list[_Part]:
        return _parts(value)


def _parts(value: Any) -> list[_Part]:
    """Returns the parts of a value that can hold text."""
    parts: Iterable[_Part]
    match value:
        case {"name": str(name), "value": str(item)} if len(value) == 2:
            # A HAR file writes a header so.
            parts = ("name", "", name), ("value", name, item)
        case dict():
            return [(name, name if isinstance(name, str) else "", item) for name, item in value.items()]
        case [str(name), str(item)] if key_shapes.SECRET_NAME.search(name):
            # Some logs write a header as a pair.
            parts = (0, "", name), (1, name, item)
        case list():
            parts = ((at, "", item) for at, item in enumerate(value))
        case BaseModel():
            parts = ((name, name, item) for name, item in vars(value).items() if name not in _PIECES)
        case _:
            return []
    return [(at, name, item) for at, name, item in parts if item and not isinstance(item, int | float)]


def _depth_inside(place: _Place, depth: int) -> int:
    """Returns how many levels may follow inside a part. Only those of a request count against the limit."""
    return depth - 1 if place in _IN_A_REQUEST else depth


def _inside(name: str, place: _Place) -> _Place:
    """Returns the place of what a field holds. Its name may be a dotted path, such as `backend.extra`."""
    match place:
        case "record" if name.rpartition(".")[2] in _SETTINGS:
            return "settings"
        case "record" if name in _ANSWERS:
            return "answer"
        case "settings" if name.lower().endswith(("headers", "cookies")):
            return "headers"
        case "settings" | "headers" if name in _CONTENT:
            return "content"
    return place
