"""Correction pairs as JSON Lines, in the conversational preference form that TRL reads."""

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
    prompt: _Messages
    chosen: _Messages
    rejected: list[Json] = []
    tools: list[Json] = []
    """Only where the preset hands them to the chat template. The same holds for the two fields below."""
    chat_template_kwargs: Json = {}
    chat_template: str = ""
    _origin: Run | None = PrivateAttr(None)

    @field_validator("prompt", "chosen", "rejected")
    @classmethod
    def _are_messages(cls, messages: list[Json]) -> list[Json]:
        # A turn that only calls tools has no content.
        messages = [one | {"content": one.get("content") or ""} if one.get("tool_calls") else one for one in messages]
        if not all(isinstance(one.get("role"), str) and isinstance(one.get("content"), str) for one in messages):
            raise ValueError(say("training.not_a_message"))
        messages = [one | {"role": one["role"].strip().lower()} for one in messages]
        if unknown := {one["role"] for one in messages} - _ROLES:
            raise ValueError(say("training.unknown_role", role=repr(min(unknown)), roles=sorted(_ROLES)))
        return messages

    def made_in(self, preset: Preset, model: ModelInfo) -> Self:
        self._origin = Run(preset=preset, model=model)
        return self

    @property
    def origin(self) -> tuple[Preset | None, ModelInfo]:
        """What `made_in` was given."""
        run = self._origin or Run()
        return run.preset, run.model

    def blank_run(self) -> Run:
        """A run without rounds, on the preset and model that say what a sound reply to this prompt is."""
        return self._origin.model_copy(deep=True) if self._origin else Run()

    @classmethod
    def of(cls, row: Any) -> Self:
        """Also from plain chat `messages`, whose last is the answer."""
        fields = {name.strip().lower(): value for name, value in row.items()} if isinstance(row, dict) else row
        if isinstance(fields, dict) and "prompt" not in fields and isinstance(chat := fields.get("messages"), list):
            fields |= {"prompt": chat[:-1], "chosen": chat[-1:]}
        return cls.model_validate(fields)


def pair_lines(pairs: Iterable[Pair], *, as_chat: bool = False) -> Iterator[str]:
    """`as_chat` gives each prompt with its right answer once, as `messages`, for supervised trainers."""
    rows = (pair.model_dump(exclude_defaults=True) for pair in pairs)
    if as_chat:
        own = ("prompt", "chosen", "rejected")
        rows = ({"messages": row["prompt"] + row["chosen"]} | {k: row[k] for k in row if k not in own} for row in rows)
    yield from dict.fromkeys(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read_pairs(path: Path) -> list[Pair]:
    """Raises InputError, naming the first bad line."""
    pairs = []
    for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1):
        try:
            pairs += [Pair.of(read_json(line))] if line.strip() else []
        except ValueError as error:
            cause = name_the_field(error) if isinstance(error, ValidationError) else str(error)
            raise InputError(about(say("training.line", file=path.name, number=number), cause)) from None
    if not pairs:
        raise InputError(about(path.name, say("training.no_pairs")))
    return pairs
