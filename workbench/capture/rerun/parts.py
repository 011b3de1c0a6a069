"""This module lists the parts of a request that `shrink` can take out, and takes them out."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from workbench.backends.apis.shape import ApiShape
from workbench.types.schemas import Json

PartPath = tuple[str | int, ...]
"""A path is the keys and indexes that lead to a part. An index into a text is that of a sentence."""

_SENTENCES = re.compile(r"(?<=[.!?] )|(?<=[\n。！？])")  # the place after a sentence or a line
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
    """Returns a function for each kind of part, from the coarsest to the finest. Each lists a request's parts."""
    # Some APIs keep their parameters one level down, as Ollama does in `options`.
    nests = {path.partition(".")[0] for path in shape.paths("temperature") if "." in path}

    def entries(request: Json) -> list[PartPath]:
        return [path for path, _ in _walk(request) if isinstance(path[-1], int) and path[-2] in _LISTS_OF_PARTS]

    def parameters(request: Json) -> list[PartPath]:
        paths = []
        for path, _ in _walk(request):
            depth = 2 if path[0] in nests else 1
            if len(path) == depth and path[0] not in ("model", *_PROMPTS):
                paths.append(path)
        return paths

    def schema_parts(request: Json) -> list[PartPath]:
        paths = (path for path, _ in _walk(request) if len(path) > 1 and path[0] not in _PROMPTS)
        return [path for path in paths if path[-1] in _SCHEMA_PARTS or path[-2] == "properties"]

    def sentences(request: Json) -> list[PartPath]:
        texts = [(path, value) for path, value in _walk(request) if path[-1] in _TEXTS and isinstance(value, str)]
        return [(*path, at) for path, text in texts for at, _ in enumerate(_sentences(text))]

    return [entries, parameters, schema_parts, sentences]


def without_parts(request: Json, paths: Collection[PartPath]) -> Json | None:
    """Returns the request without these parts, or None if that leaves no prompt, or a message with no text."""
    gone = set(paths)
    touched = {path[:end] for path in gone for end in range(len(path))}
    try:
        smaller: Json = _kept(request, (), gone, touched)
    except _Emptied:
        return None
    # A field that this has emptied goes too.
    smaller = {name: value for name, value in smaller.items() if value or not request[name]}
    has_a_prompt = any(smaller.get(name) for name in _PROMPTS)
    return smaller if has_a_prompt else None


class _Emptied(Exception):
    """A text has lost its last sentence."""


def _kept(value: Any, path: PartPath, gone: set[PartPath], touched: set[PartPath]) -> Any:
    """Returns what stays of the value at `path`. `touched` holds the paths of all that contains a part that goes."""
    if path not in touched:
        return value
    if isinstance(value, str):
        sentences = [sentence for at, sentence in enumerate(_sentences(value)) if (*path, at) not in gone]
        text = "".join(sentences).strip()
        if not text:
            raise _Emptied
        return text
    kept = {at: _kept(item, (*path, at), gone, touched) for at, item in _members(value) if (*path, at) not in gone}
    if isinstance(value, list):
        return list(kept.values())
    if isinstance(kept.get("required"), list) and isinstance(kept.get("properties"), dict):
        kept["required"] = [name for name in kept["required"] if isinstance(name, str) and name in kept["properties"]]
    return kept


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCES.split(text) if sentence]


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    """Returns each key or index of an object or a list with its value. Anything else has no members."""
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list):
        return enumerate(value)
    return ()


def _walk(value: Any, path: PartPath = ()) -> Iterator[tuple[PartPath, Any]]:
    """Yields everything within a value, at any depth, with its path."""
    for at, item in _members(value):
        yield (*path, at), item
        yield from _walk(item, (*path, at))
