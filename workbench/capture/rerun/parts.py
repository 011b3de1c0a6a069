"""The parts of a request that can be taken out, from the coarsest to the finest."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from workbench.backends.apis.shape import ApiShape
from workbench.types.schemas import Json

PartPath = tuple[str | int, ...]
"""Keys and indexes. Into a text, the index is that of a sentence."""

_SENTENCES = re.compile(r"(?<=[.!?] )|(?<=[\n。！？])")
_PROMPTS = ("messages", "contents", "input", "prompt")
_TEXTS = ("content", "text", "prompt", "input", "system", "instructions")
_LISTS_OF_PARTS = (
    "messages",
    "contents",
    "input",
    "tools",
    "functions",
    "function_declarations",
    "functionDeclarations",
)
_SCHEMA_PARTS = (
    *("description", "title", "default", "examples", "enum", "format", "pattern", "required", "additionalProperties"),
    *("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "strict"),
)


def levels(shape: ApiShape) -> list[Callable[[Json], list[PartPath]]]:
    """Each lists one kind of part: messages and tools, parameters, parts of schemas, sentences."""
    nests = {path.partition(".")[0] for path in shape.paths("temperature") if "." in path}

    def entries(request: Json) -> list[PartPath]:
        return [path for path, _ in _walk(request) if isinstance(path[-1], int) and path[-2] in _LISTS_OF_PARTS]

    def parameters(request: Json) -> list[PartPath]:
        paths = (path for path, _ in _walk(request) if len(path) == (2 if path[0] in nests else 1))
        return [path for path in paths if path[0] not in ("model", *_PROMPTS)]

    def schema_parts(request: Json) -> list[PartPath]:
        paths = (path for path, _ in _walk(request) if len(path) > 1 and path[0] not in _PROMPTS)
        return [path for path in paths if path[-1] in _SCHEMA_PARTS or path[-2] == "properties"]

    def sentences(request: Json) -> list[PartPath]:
        texts = [(path, value) for path, value in _walk(request) if path[-1] in _TEXTS and isinstance(value, str)]
        return [(*path, at) for path, text in texts for at, _ in enumerate(_sentences(text))]

    return [entries, parameters, schema_parts, sentences]


def without_parts(request: Json, paths: Collection[PartPath]) -> Json | None:
    """None if that leaves no prompt, or a message with no text."""
    gone = set(paths)
    try:
        smaller: Json = _kept(request, (), gone, {path[:end] for path in gone for end in range(len(path))})
    except _Emptied:
        return None
    smaller = {name: value for name, value in smaller.items() if value or not request[name]}
    return smaller if any(map(smaller.get, _PROMPTS)) else None


class _Emptied(Exception):
    pass


def _kept(value: Any, path: PartPath, gone: set[PartPath], touched: set[PartPath]) -> Any:
    if path not in touched:
        return value
    if isinstance(value, str):
        if text := "".join(one for at, one in enumerate(_sentences(value)) if (*path, at) not in gone).strip():
            return text
        raise _Emptied
    places = value.items() if isinstance(value, dict) else enumerate(value)
    kept = {at: _kept(item, (*path, at), gone, touched) for at, item in places if (*path, at) not in gone}
    if isinstance(value, list):
        return list(kept.values())
    if isinstance(kept.get("required"), list) and isinstance(kept.get("properties"), dict):
        kept["required"] = [name for name in kept["required"] if isinstance(name, str) and name in kept["properties"]]
    return kept


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCES.split(text) if sentence]


def _walk(value: Any, path: PartPath = ()) -> Iterator[tuple[PartPath, Any]]:
    places = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for at, item in places:
        yield (*path, at), item
        yield from _walk(item, (*path, at))
