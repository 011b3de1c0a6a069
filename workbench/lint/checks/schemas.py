"""The rule for tools and output schemas that ask too much of a small model."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.engine.routing import MAX_TOOLS
from workbench.lint.checks.draft import Fault, Faults, LintedPreset, in_tokens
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
        fix = f"Offer at most {MAX_TOOLS}, or switch on routing, which picks a short list first."
        yield Fault("prompt.tools", f"{len(draft.tools)} tools are on offer at once.", fix)
    if fat := list(_fat_tools(draft)):
        more = f" So are {len(fat) - _TOOLS_NAMED} more." if len(fat) > _TOOLS_NAMED else ""
        fix = "Drop or shorten parameters." if draft.toolset.slimmed else "Switch on schema slimming, or trim by hand."
        yield Fault("prompt.tools", " ".join(fat[:_TOOLS_NAMED]) + more, fix)
    if draft.schema is not None:
        counts = draft.count([json.dumps(draft.schema, ensure_ascii=False)])
        depth = max(level + 1 if "properties" in part else 0 for part, level in _parts(draft.schema))
        faults = [in_tokens(counts.tokens[0], counts)] * (counts.tokens[0] > MAX_SCHEMA_TOKENS)
        faults += [f"objects nested {depth} deep"] * (depth > MAX_SCHEMA_DEPTH)
        if faults:
            fix = "Flatten it and shorten its descriptions, or ask for one part at a time."
            yield Fault("prompt.schema", f"The output schema is fat: {', '.join(faults)}.", fix)


def _fat_tools(draft: LintedPreset) -> Iterator[str]:
    toolset = draft.toolset
    counts = draft.count([replace(toolset, shown=[tool]).listing() for tool in toolset.shown])
    for tool, tokens in zip(toolset.shown, counts.tokens, strict=True):
        faults = [in_tokens(tokens, counts)] * (tokens > MAX_TOOL_TOKENS)
        faults += [] if toolset.slimmed else _excesses(tool["function"])
        if faults:
            yield f"{tool['function']['name']} is fat: {', '.join(faults)}."


def _excesses(function: Json) -> list[str]:
    parts = list(_parts(function.get("parameters") or {}))
    choices = max(len(part["enum"]) if isinstance(part.get("enum"), list) else 0 for part, _ in parts)
    descriptions = [str(part.get("description") or "").strip() for part in (function, *(part for part, _ in parts))]
    found = {
        "a long name": len(function["name"]) > _MAX_NAME_CHARS,
        "nested parameters": any(level and part.get("properties") for part, level in parts),
        f"an enum of {choices} values": choices > MAX_ENUM_SHOWN,
        "a description of several sentences": any(
            len(text.encode(errors="replace")) > _SHORT_DESCRIPTION_CHARS and first_sentence(text) != text
            for text in descriptions
        ),
    }
    return [excess for excess, present in found.items() if present]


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
