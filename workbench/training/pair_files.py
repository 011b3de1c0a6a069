"""Reads and writes correction pairs as JSON Lines, in the conversational preference form that TRL reads."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, PrivateAttr, ValidationError, field_validator

from workbench.host.files import read_text
from workbench.messages import say
from workbench.types.errors import InputError, about, name_the_field
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo, Run
from workbench.types.schemas import Json, read_json

MAX_BYTES = 256 * 2**20

_ROLES = {"system", "developer", "user", "assistant", "tool"}
_Messages = Annotated[list[Json], Field(min_length=1)]


class Pair(BaseModel):
    """A prompt with its right reply (`chosen`), and the wrong one that the model wrote (`rejected`)."""

    prompt: _Messages
    chosen: _Messages
    rejected: list[Json] = []
    tools: list[Json] = []
    """This field and the two below are set only where the preset hands them to the chat template."""
    chat_template_kwargs: Json = {}
    chat_template: str = ""
    _origin: Run | None = PrivateAttr(None)

    @field_validator("prompt", "chosen", "rejected")
    @classmethod
    def _are_messages(cls, messages: list[Json]) -> list[Json]:
        checked = [_checked_message(message) for message in messages]
        roles = {message["role"] for message in checked}
        if unknown := roles - _ROLES:
            raise ValueError(say("training.unknown_role", role=repr(min(unknown)), roles=sorted(_ROLES)))
        return checked

    def made_in(self, preset: Preset, model: ModelInfo) -> Self:
        """Remembers the preset and model that the pair came from, and returns the pair."""
        self._origin = Run(preset=preset, model=model)
        return self

    @property
    def origin(self) -> tuple[Preset | None, ModelInfo]:
        """The preset and model that `made_in` was given."""
        run = self._origin or Run()
        return run.preset, run.model

    def blank_run(self) -> Run:
        """Returns an empty run with the preset and model of the pair, in which to check a corrected reply."""
        return self._origin.model_copy(deep=True) if self._origin else Run()

    @classmethod
    def of(cls, row: Any) -> Self:
        """Reads a row that holds a pair, or plain chat `messages` whose last is the answer."""
        if not isinstance(row, dict):
            return cls.model_validate(row)
        fields = {name.strip().lower(): value for name, value in row.items()}
        chat = fields.get("messages")
        if "prompt" not in fields and isinstance(chat, list):
            fields |= {"prompt": chat[:-1], "chosen": chat[-1:]}
        return cls.model_validate(fields)


def _checked_message(message: Json) -> Json:
    """Returns the message with its role in lower case. Raises ValueError unless its role and content are text."""
    if message.get("tool_calls"):
        # A turn that only calls tools has no content.
        message = message | {"content": message.get("content") or ""}
    if not isinstance(message.get("role"), str) or not isinstance(message.get("content"), str):
        raise ValueError(say("training.not_a_message"))
    return message | {"role": message["role"].strip().lower()}


def pair_lines(pairs: Iterable[Pair], *, as_chat: bool = False) -> Iterator[str]:
    """Yields the lines of a pairs file, without duplicates.

    With `as_chat`, a line holds a prompt and its right answer as `messages`, for supervised trainers.
    """
    rows = (pair.model_dump(exclude_defaults=True) for pair in pairs)
    if as_chat:
        rows = (_as_chat(row) for row in rows)
    yield from dict.fromkeys(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _as_chat(row: Json) -> Json:
    other_fields = {key: value for key, value in row.items() if key not in ("prompt", "chosen", "rejected")}
    return {"messages": row["prompt"] + row["chosen"]} | other_fields


def read_pairs(path: Path) -> list[Pair]:
    """Reads a pairs file. Raises InputError, naming the first bad line."""
    pairs = []
    lines = read_text(path, MAX_BYTES).split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            pairs.append(Pair.of(read_json(line)))
        except ValueError as error:
            cause = name_the_field(error) if isinstance(error, ValidationError) else str(error)
            raise InputError(about(say("training.line", file=path.name, number=number), cause)) from None
    if not pairs:
        raise InputError(about(path.name, say("training.no_pairs")))
    return pairs
