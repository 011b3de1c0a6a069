"""This module reads what a tool's definition says of one parameter: what it offers, and what kind of value it takes."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.grounding.sources import Sources
from workbench.types.schemas import Json


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_COMPOSED = word_set(
    """
    body text content message msg note notes title subject summary description query q search keyword keywords term
    terms question prompt answer reply response reason reasoning thought explanation comment caption label tag tags
    topic command cmd script sql expression equation formula function pattern regex glob filter instruction
    instructions task todo plan details feedback translation string str slug path file filename dir directory folder
    selector branch input
    """
)
"""The model is asked to write these itself."""
_CHOSEN = word_set(
    """
    unit units format type kind mode method sort order direction language lang locale level priority status category
    style operation operator op action field fields column columns metric metrics encoding frequency interval period
    timezone tz zone country state region currency symbol ticker sentiment genre color colour
    """
)
"""These take a word that sums up what was said, or that follows from it, as a country does from a city."""
_SETTINGS = word_set(
    """
    limit offset page timeout results k n top precision decimals places depth retries line lines index seed
    latitude longitude lat lon lng coordinates confidence score priority level rgb color colour
    """
)
"""These take a number that is the model's to choose or to know."""
_FACTS = word_set(
    """
    name username user city location address place destination origin recipient to email password token key id code
    company account author artist customer person contact
    """
)
"""These take a fact that must be told, even if it is written as a plain word."""
_REPLACING = word_set("new old replace replacement prefix suffix separator delimiter content")
_EXAMPLE = re.compile(
    r"""
    (?: \be\.?g\b\.? | \bex[.:] | \bexamples?\b | \bsuch\ as\b | \bfor\ instance\b | \blike\b
      | 例如 | 比如 | 示例 | 如(?!果)
    )
    .*?                                                  # e.g. San Francisco, CA
    (?= \.\s+(?-i:[A-Z]) | default | 默认 | [。\n)）] | $ )   # to its sentence's or bracket's end
    """,
    re.VERBOSE | re.IGNORECASE,
)
_MOST_BRANCHES = 50


@dataclass(frozen=True)
class Parameter:
    """A parameter is a place for one value: an argument, a field of an object, or an item of a list."""

    name: str
    schema: Json
    root: Json
    """The schema of all the tool's arguments, into which a `$ref` points."""
    is_required: bool = False
    outer_description: str = ""
    """What the list says of its items, or the object of its fields."""

    def field(self, name: str) -> "Parameter":
        schemas = (_table(branch.get("properties")).get(name) for branch in self._branches)
        schema = _table(next(filter(None, schemas), None))
        is_required = any(name in _listed(branch.get("required")) for branch in self._branches)
        return Parameter(name, schema, self.root, is_required, "" if schema else self._description)

    def item(self) -> "Parameter":
        schema = _table(next(filter(None, self._stated("items")), None))
        defaults = [item for default in self._stated("default") for item in _listed(default)]
        schema = {"anyOf": [schema, *({"default": default} for default in defaults)]}
        return Parameter(self.name, schema, self.root, outer_description=self._description)

    def offers(self, value: Any) -> bool:
        """Says whether the value is the default, or is picked from a closed list."""
        return bool(self._stated("enum") or self._stated("const")) or value in self._stated("default")

    def is_echoed_by(self, text: str) -> bool:
        """Says whether a text only names the fact that it should state, as "tracking_code" does for `code`."""
        return self.is_a_fact and bool(re.fullmatch(rf"(?:[a-z]+[_ ]){{0,2}}{self._head}", text))

    @cached_property
    def told(self) -> Sources:
        """The description without its examples. It may name a default, or the values to pick from."""
        return Sources([_EXAMPLE.sub(" ", self._description)])

    @cached_property
    def examples(self) -> Sources:
        listed = map(str, self._stated("examples") + self._stated("example"))
        return Sources([*_EXAMPLE.findall(self._description), *listed])

    @property
    def is_composed(self) -> bool:
        return self._head in _COMPOSED or self._words[-2:] == ["file", "name"]

    @property
    def is_chosen(self) -> bool:
        is_its_code = self._head in ("code", "name", "by") and not _CHOSEN.isdisjoint(self._words)
        return self._head in _CHOSEN or is_its_code

    @property
    def is_a_setting(self) -> bool:
        return not _SETTINGS.isdisjoint(self._words) and self._head != "id"

    @property
    def is_a_fact(self) -> bool:
        return self._head in _FACTS

    @property
    def may_be_empty(self) -> bool:
        """An empty text can be meant, as where it replaces another."""
        is_told = self.told.mentions(("empty", "blank", "留空", "为空"))
        is_replacing = not _REPLACING.isdisjoint(self._words) and not self.is_a_fact
        return not self.is_required or is_told or is_replacing

    @cached_property
    def _words(self) -> list[str]:
        """The words of a name such as `trackingCode` or `tracking_code`."""
        return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.name)]

    @property
    def _head(self) -> str:
        return self._words[-1] if self._words else ""

    @cached_property
    def _description(self) -> str:
        return "\n".join([*map(str, self._stated("description")), self.outer_description])

    def _stated(self, keyword: str) -> list[Any]:
        return [branch[keyword] for branch in self._branches if keyword in branch]

    @cached_property
    def _branches(self) -> list[Json]:
        """The schema, and those that it refers to or combines, up to a number, since they may form a circle."""
        branches = [self.schema]
        for branch in branches:
            inner = [part for keyword in ("anyOf", "oneOf", "allOf") for part in _listed(branch.get(keyword))]
            if isinstance(reference := branch.get("$ref"), str):
                inner.append(self._referred_to(reference))
            branches.extend(map(_table, inner[: _MOST_BRANCHES - len(branches)]))
        return branches

    def _referred_to(self, reference: str) -> Json:
        target = self.root
        for step in reference.split("/")[1:]:
            target = _table(target.get(step))
        return target


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
