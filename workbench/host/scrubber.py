"""The one place that takes keys out of what is stored, written to a file or printed. What is sent keeps them."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, cast
from urllib.parse import unquote

from pydantic import BaseModel

from workbench.host import key_shapes
from workbench.messages import Message, say
from workbench.types.preset import BackendSettings
from workbench.types.record import Round, Run

BLANK = "[key]"
MAX_DEPTH = 100

_T = TypeVar("_T")
_Place = Literal["record", "answer", "settings", "headers", "content"]
"""In a request's settings, a field called `key` is one. In a conversation or a schema it is content."""

_SETTINGS = ("request", "extra", "extra_body", "template_args")
_ANSWERS = ("calls", "data", "expected", "variables")
_IN_A_REQUEST = ("settings", "headers", "content")
_CONTENT = (
    *("messages", "input", "contents", "logit_bias"),
    *("parameters", "input_schema", "properties", "response_format", "format", "schema"),
)
_PIECES = ("chunks", "tokens", "token_ids")
_ANCHOR_CHARS = 6
_MANY_KEYS = 200
_QUERY_FIELD = re.compile(r"(?<=[?&#])([^=&#?]+)=([^&#]*)")
_USER_INFO = re.compile(r"(?<=://)([^/?#]*)@")
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")

_keys_in_use: deque[str] = deque(maxlen=64)


class AlreadyScrubbed(str):
    """A text that is left as it is: it was scrubbed, and then given a script that may spell a weak key by chance."""


def remember(key: str | None) -> None:
    """From now on, every scrubber of this process knows a key that the user gave."""
    if key and key_shapes.is_distinctive(key) and key not in _keys_in_use:
        _keys_in_use.append(key)


def scrubbed(value: _T) -> _T:
    """A text, a JSON value or a model, without keys. It is the value itself where it holds none."""
    return Scrubber().scrubbed(value)


class Scrubber:
    """Learns keys from the places that name them, and blanks them wherever else they turn up."""

    def __init__(self, key: str | None = None) -> None:
        """`key` is blanked however short it is, which suits a server's error about it."""
        self._by_anchor: defaultdict[str, set[str]] = defaultdict(set)
        self._wary = self._too_deep = False
        self._know(*_keys_in_use, key or "")

    def learn(self, captured: object) -> None:
        """From somebody else's traffic, as a text, a JSON value or a model. There, a labelled password counts too."""
        self._wary = True
        self._learn(captured, "record", MAX_DEPTH)

    def learn_headers(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if key_shapes.SECRET_HEADER.search(name):
                self._know(*key_shapes.secrets_in(value))

    def url(self, url: str) -> str:
        """The address without keys, which are learnt."""
        passwords = {"password": ";".join(unquote(user.rpartition(":")[2]) for user in _USER_INFO.findall(url))}
        self.learn_headers(passwords | {name: unquote(value) for name, value in _QUERY_FIELD.findall(url)})

        def blanked(field: re.Match[str]) -> str:
            return f"{field[1]}={BLANK}" if key_shapes.SECRET_HEADER.search(field[1]) else field[0]

        return self.text(_QUERY_FIELD.sub(blanked, _USER_INFO.sub("", url)))

    def text(self, text: str, *, same_length: bool = False) -> str:
        """With `same_length`, stars fill each blank up, so that spans over the text still hold."""
        if isinstance(text, AlreadyScrubbed):
            return text

        def blank(match: re.Match[str]) -> str:
            size = len(match[2]) if same_length else len(BLANK)
            return match[1] + (BLANK if size >= len(BLANK) else "").ljust(size, "*")

        clean = text if text.isascii() else _HALF_A_CHARACTER.sub("\ufffd", text)
        for pattern in (*map(key_shapes.spellings, self._keys_near(clean)), *key_shapes.shapes_for(clean)):
            clean = pattern.sub(blank, clean)
        return text if clean == text else clean

    def scrubbed(self, value: _T) -> _T:
        """A text, a JSON value or a model, without keys. It is the value itself where it holds none."""
        self._learn(value, "record", MAX_DEPTH)
        return cast(_T, self._copy(value, "record", MAX_DEPTH))

    def _know(self, *keys: str) -> None:
        """A key is looked for only where its anchor is, a part that no escaping changes."""
        for key in filter(None, keys):
            anchor = max(re.findall(r"[A-Za-z0-9]*", key), key=len)[-_ANCHOR_CHARS:]
            self._by_anchor[anchor if len(anchor) == _ANCHOR_CHARS else ""].add(key)

    def _keys_near(self, text: str) -> list[str]:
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
            self._know(*key_shapes.labelled_in(value) if self._wary else ())
            return
        if isinstance(value, Run) and value.capture:
            self._wary = True
        if isinstance(value, BackendSettings) and value.api_key_env:
            self._know(*key_shapes.secrets_in(os.environ.get(value.api_key_env, "")))
        for _, name, item in _parts(value) if depth else ():
            if self._is_secret(name, item, place):
                self._learn_setting(name, item)
            else:
                self._learn(item, _inside(name, place), depth - (place in _IN_A_REQUEST))

    def _learn_setting(self, name: str, value: str) -> None:
        """A key in the user's own settings is one in use, and may next turn up in plain text."""
        for key in key_shapes.secrets_in(value):
            self._know(key)
            if key_shapes.SECRET_NAME.search(name) and not self._wary:
                remember(key)

    def _is_secret(self, name: str, item: Any, place: _Place) -> bool:
        if place not in _IN_A_REQUEST or not isinstance(item, str) or item in ("", BLANK):
            return False
        if key_shapes.SECRET_NAME.search(name):
            return place != "content" or self._wary
        if place == "headers":
            return bool(key_shapes.SECRET_HEADER.search(name)) or key_shapes.is_opaque(item)
        return (
            place == "settings" and bool(key_shapes.MAYBE_SECRET_NAME.search(name)) and key_shapes.could_be_a_key(item)
        )

    def _copy(self, value: Any, place: _Place, depth: int) -> Any:
        if isinstance(value, Message):
            english = self.text(value)
            params = self._copy(value.params, "record", depth)
            return value if english is value and params is value.params else Message(english, value.code, params)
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
        for at, name, item in _parts(value):
            secret = self._is_secret(name, item, place)
            clean = BLANK if secret else self._copy(item, _inside(name, place), depth - (place in _IN_A_REQUEST))
            if clean is not item or (isinstance(value, dict) and self.text(name) is not name):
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
        """Findings, seams and timings are spans over these texts, so their lengths must stay."""
        texts = self._across(run.rounds, "text")
        thoughts = self._across(run.rounds, "reasoning")
        rounds = []
        for round_, text, reasoning in zip(run.rounds, texts, thoughts, strict=True):
            changes = self._reply_changes(round_, text=text, reasoning=reasoning, prefill=round_.prefill)
            # The body and the tokens spell the key in pieces, which no search would find.
            pieces = {"raw": "", "tokens": [], "token_ids": []}
            rounds.append(round_.model_copy(update=changes | pieces) if changes else round_)
        changes = self._reply_changes(run, text=run.text, reasoning=run.reasoning)
        return run.model_copy(update=changes | {"rounds": rounds}) if changes or rounds != run.rounds else run

    def _reply_changes(self, holder: Run | Round, **texts: str) -> dict[str, Any]:
        calls = [
            call.model_copy(update={"arguments": self.text(call.arguments, same_length=True)})
            for call in holder.tool_calls
        ]
        clean = {name: self.text(text, same_length=True) for name, text in texts.items()} | {"tool_calls": calls}
        return {name: value for name, value in clean.items() if value != getattr(holder, name)}

    def _across(self, rounds: list[Round], channel: str) -> Iterator[str]:
        """A cut can fall inside a key, so a continuation is read together with what it continues."""
        pieces = [("" if round_.kind == "continue" else "\n", getattr(round_, channel)) for round_ in rounds]
        whole = self.text("".join(gap + text for gap, text in pieces), same_length=True)
        at = 0
        for gap, text in pieces:
            yield whole[at + len(gap) : (at := at + len(gap + text))]


def _parts(value: Any) -> list[tuple[Any, str, Any]]:
    """For each part of a value that can hold text: where it is, the name that it goes by, and the part."""
    parts: Iterable[tuple[Any, str, Any]]
    match value:
        case {"name": str(name), "value": str(item)} if len(value) == 2:
            parts = ("name", "", name), ("value", name, item)
        case dict():
            return [(name, name if isinstance(name, str) else "", item) for name, item in value.items()]
        case [str(name), str(item)] if key_shapes.SECRET_NAME.search(name):
            parts = (0, "", name), (1, name, item)
        case list():
            parts = ((at, "", item) for at, item in enumerate(value))
        case BaseModel():
            parts = ((name, name, item) for name, item in vars(value).items() if name not in _PIECES)
        case _:
            return []
    return [part for part in parts if part[2] and not isinstance(part[2], int | float)]


def _inside(name: str, place: _Place) -> _Place:
    match place:
        case "record":
            return "settings" if name.rpartition(".")[2] in _SETTINGS else "answer" if name in _ANSWERS else place
        case "settings" if name.lower().endswith(("headers", "cookies")):
            return "headers"
        case "settings" | "headers" if name in _CONTENT:
            return "content"
    return place
