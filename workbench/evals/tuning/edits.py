"""An edit is one change to a preset that can be tried on a suite, and applied later.

Each kind knows what it changes, so that it still fits after another edit, and is refused once that is gone.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.preset import Example, Preset
from workbench.types.schemas import editable, parameters_by_name, read_json
from workbench.why.parts import parts_of, without
from workbench.why.values import Part

Changes = dict[str, Any]
"""New values by their dotted paths, as `Preset.edited` takes them."""
EditKind = Literal["drop_sentence", "drop_example", "reorder_tools", "add_example", "move_bias", "remedy"]


@dataclass(frozen=True)
class Edit(ABC):
    kind: EditKind
    title: str
    """What it does, in a few words."""

    @abstractmethod
    def changes(self, preset: Preset) -> Changes:
        """Returns the settings that it gives this preset. They are empty if it does not fit."""

    def fits(self, preset: Preset) -> bool:
        return bool(self.changes(preset))

    def applied_to(self, preset: Preset) -> Preset:
        """Returns the edited preset. Raises InputError if the preset has changed so that the edit no longer fits."""
        changes = self.changes(preset)
        if not changes:
            raise InputError(say("edits.no_longer_fits", edit=self.title))
        return preset.edited(changes)


@dataclass(frozen=True)
class DropPart(Edit):
    """Deletes a sentence of the contract or of a tool's description, or switches an example off."""

    part: Part

    def changes(self, preset: Preset) -> Changes:
        parts = parts_of(preset)
        position = position_among(parts, self.part)
        if position is None:
            return {}
        return {self.part.path: _value_at(without(preset, parts[position]), self.part.path)}


@dataclass(frozen=True)
class ReorderTools(Edit):
    names: tuple[str, ...]
    """All the tools, in their new order."""

    def changes(self, preset: Preset) -> Changes:
        present = tuple(parameters_by_name(preset.prompt.offered_tools()))
        if present == self.names or set(present) != set(self.names):
            return {}
        # Each definition stays in the form in which the user wrote it.
        as_written = dict(zip(present, read_json(preset.prompt.tools), strict=True))
        return {"prompt.tools": editable([as_written[name] for name in self.names])}


@dataclass(frozen=True)
class AddExample(Edit):
    example: Example
    needed_tools: frozenset[str] = frozenset()
    """The preset's own tools that the example calls."""

    def changes(self, preset: Preset) -> Changes:
        examples = preset.prompt.examples
        is_there = any(example.enabled and example.input == self.example.input for example in examples)
        if is_there or not self.needed_tools.issubset(parameters_by_name(preset.prompt.offered_tools())):
            return {}
        return {"prompt.examples": [example.model_dump() for example in (*examples, self.example)]}


@dataclass(frozen=True)
class SetValues(Edit):
    """Gives settings new values, as long as those that it was worked out from are as they were."""

    values: Changes
    assumed: Changes

    @classmethod
    def of(cls, kind: EditKind, title: str, values: Changes, preset: Preset, depends_on: Sequence[str] = ()) -> Self:
        return cls(kind, title, values, {path: _value_at(preset, path) for path in (*values, *depends_on)})

    def changes(self, preset: Preset) -> Changes:
        is_as_assumed = all(_value_at(preset, path) == value for path, value in self.assumed.items())
        return self.values if is_as_assumed and preset.edited(self.values) != preset else {}


def position_among(parts: Sequence[Part], wanted: Part) -> int | None:
    """Finds a part again by its words. Where several have the same, only one in the very same place will do."""

    def words(part: Part) -> tuple[str, ...]:
        return part.kind, part.tool, part.parameter, part.text

    alike = [position for position, part in enumerate(parts) if words(part) == words(wanted)]
    if len(alike) == 1:
        return alike[0]
    place = wanted.index, wanted.span
    return next((position for position in alike if (parts[position].index, parts[position].span) == place), None)


def _value_at(preset: Preset, path: str) -> Any:
    """Returns a setting as JSON values. Inside a table that the preset lacks, it is None."""
    value: Any = preset.model_dump()
    for key in path.split("."):
        value = value.get(key) if value else None
    return value
