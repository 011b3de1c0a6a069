"""This lint rule finds tools and output schemas that ask too much of a small model."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.engine.routing import MAX_TOOLS
from workbench.lint.checks.draft import Faults, LintedPreset, LintFault, in_tokens
from workbench.messages import Message, say
from workbench.prompt.toolset import MAX_ENUM_SHOWN, first_sentence
from workbench.types.schemas import Json

MAX_TOOL_TOKENS = 200
MAX_SCHEMA_TOKENS = 400
MAX_SCHEMA_DEPTH = 3
_MAX_NAME_CHARS = 40
_SHORT_DESCRIPTION_BYTES = 100
_TOOLS_NAMED = 3
"""A note names at most this many tools, and counts the rest."""


def fat_schema(draft: LintedPreset) -> Faults:
    """Yields faults for too many tools, and for tools or an output schema that are too long or too deeply nested."""
    if len(draft.tools) > MAX_TOOLS and not draft.preset.remedies.route:
        yield LintFault("prompt.tools", "many_tools", {"count": len(draft.tools), "limit": MAX_TOOLS})
    if fat_tools := list(_fat_tools(draft)):
        listed = fat_tools[:_TOOLS_NAMED]
        if len(fat_tools) > _TOOLS_NAMED:
            listed.append(say("lint.fat_schema.more", count=len(fat_tools) - _TOOLS_NAMED))
        case = "slimmed" if draft.toolset.slimmed else "tools"
        yield LintFault("prompt.tools", case, {"fat": listed})
    if excesses := list(_excesses_of_output_schema(draft)):
        yield LintFault("prompt.schema", "output", {"excesses": excesses})


def _excesses_of_output_schema(draft: LintedPreset) -> Iterator[Message]:
    if draft.schema is None:
        return
    counts = draft.count([json.dumps(draft.schema, ensure_ascii=False)])
    tokens = counts.tokens[0]
    if tokens > MAX_SCHEMA_TOKENS:
        yield in_tokens(tokens, counts)
    object_depths = [level + 1 for part, level in _subschemas(draft.schema) if "properties" in part]
    depth = max(object_depths, default=0)
    if depth > MAX_SCHEMA_DEPTH:
        yield say("lint.fat_schema.depth", depth=depth)


def _fat_tools(draft: LintedPreset) -> Iterator[Message]:
    """Yields a phrase for each tool that is too large, which names it and its excesses."""
    toolset = draft.toolset
    listings = [replace(toolset, shown=[tool]).listing() for tool in toolset.shown]
    counts = draft.count(listings)
    for tool, tokens in zip(toolset.shown, counts.tokens, strict=True):
        excesses = []
        if tokens > MAX_TOOL_TOKENS:
            excesses.append(in_tokens(tokens, counts))
        if not toolset.slimmed:
            excesses.extend(_excesses_of_tool(tool["function"]))
        if excesses:
            yield say("lint.fat_schema.tool", name=tool["function"]["name"], excesses=excesses)


def _excesses_of_tool(function: Json) -> Iterator[Message]:
    """Yields a phrase for each thing that slimming would take out of this tool."""
    parts_and_levels = list(_subschemas(function.get("parameters") or {}))
    parts = [part for part, _ in parts_and_levels]
    if len(function["name"]) > _MAX_NAME_CHARS:
        yield say("lint.fat_schema.long_name")
    if any(level > 0 and part.get("properties") for part, level in parts_and_levels):
        yield say("lint.fat_schema.nested")
    enum_sizes = [len(part["enum"]) for part in parts if isinstance(part.get("enum"), list)]
    most_choices = max(enum_sizes, default=0)
    if most_choices > MAX_ENUM_SHOWN:
        yield say("lint.fat_schema.enum", count=most_choices)
    if any(_has_a_long_description(part) for part in (function, *parts)):
        yield say("lint.fat_schema.long_description")


def _has_a_long_description(part: Json) -> bool:
    description = str(part.get("description") or "").strip()
    size = len(description.encode(errors="replace"))  # By bytes, Chinese weighs about as much as English.
    return size > _SHORT_DESCRIPTION_BYTES and first_sentence(description) != description


def _subschemas(schema: Json) -> Iterator[tuple[Json, int]]:
    """Yields the schema and each one inside it, with the number of objects around it."""
    waiting: list[tuple[Any, int]] = [(schema, 0)]
    while waiting:
        part, level = waiting.pop()
        if isinstance(part, list):
            waiting += [(inner, level) for inner in part]
        elif isinstance(part, dict):
            yield part, level
            waiting += [(part.get(key), level) for key in ("items", "prefixItems", "anyOf", "oneOf", "allOf")]
            tables = [part.get(key) for key in ("properties", "$defs", "definitions")]
            waiting += [(list(table.values()), level + 1) for table in tables if isinstance(table, dict)]
