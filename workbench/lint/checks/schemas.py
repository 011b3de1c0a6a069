"""The rule for tools and output schemas that ask too much of a small model."""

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
_SHORT_DESCRIPTION_CHARS = 100
_TOOLS_NAMED = 3


def fat_schema(draft: LintedPreset) -> Faults:
    if len(draft.tools) > MAX_TOOLS and not draft.preset.remedies.route:
        yield LintFault("prompt.tools", "many_tools", {"count": len(draft.tools), "limit": MAX_TOOLS})
    if fat := list(_fat_tools(draft)):
        more = [say("lint.fat_schema.more", count=len(fat) - _TOOLS_NAMED)] if fat[_TOOLS_NAMED:] else []
        yield LintFault(
            "prompt.tools", "slimmed" if draft.toolset.slimmed else "tools", {"fat": fat[:_TOOLS_NAMED] + more}
        )
    if draft.schema is not None:
        counts = draft.count([json.dumps(draft.schema, ensure_ascii=False)])
        depth = max(level + 1 if "properties" in part else 0 for part, level in _parts(draft.schema))
        excesses = [in_tokens(counts.tokens[0], counts)] if counts.tokens[0] > MAX_SCHEMA_TOKENS else []
        if depth > MAX_SCHEMA_DEPTH:
            excesses.append(say("lint.fat_schema.depth", depth=depth))
        if excesses:
            yield LintFault("prompt.schema", "output", {"excesses": excesses})


def _fat_tools(draft: LintedPreset) -> Iterator[Message]:
    toolset = draft.toolset
    counts = draft.count([replace(toolset, shown=[tool]).listing() for tool in toolset.shown])
    for tool, tokens in zip(toolset.shown, counts.tokens, strict=True):
        excesses = [in_tokens(tokens, counts)] if tokens > MAX_TOOL_TOKENS else []
        excesses += [] if toolset.slimmed else _excesses(tool["function"])
        if excesses:
            yield say("lint.fat_schema.tool", name=tool["function"]["name"], excesses=excesses)


def _excesses(function: Json) -> Iterator[Message]:
    parts = list(_parts(function.get("parameters") or {}))
    choices = max(len(part["enum"]) if isinstance(part.get("enum"), list) else 0 for part, _ in parts)
    descriptions = [str(part.get("description") or "").strip() for part in (function, *(part for part, _ in parts))]
    long = [text for text in descriptions if len(text.encode(errors="replace")) > _SHORT_DESCRIPTION_CHARS]
    if len(function["name"]) > _MAX_NAME_CHARS:
        yield say("lint.fat_schema.long_name")
    if any(level and part.get("properties") for part, level in parts):
        yield say("lint.fat_schema.nested")
    if choices > MAX_ENUM_SHOWN:
        yield say("lint.fat_schema.enum", count=choices)
    if any(first_sentence(text) != text for text in long):
        yield say("lint.fat_schema.long_description")


def _parts(schema: Json) -> Iterator[tuple[Json, int]]:
    """Every subschema, with the number of objects around it."""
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
