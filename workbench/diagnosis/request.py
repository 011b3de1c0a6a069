"""What a request really carried, whoever built it and for whichever API."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic.alias_generators import to_camel

from workbench.types.schemas import Json, checked_schema, checked_tools

CAP_FIELDS = ("n_predict", "max_completion_tokens", "max_tokens")

# Dotted paths, each of which may also be spelt in camel case.
_CAPS = ("options.num_predict", *CAP_FIELDS, "max_output_tokens", "generation_config.max_output_tokens")
_WINDOWS = ("options.num_ctx",)
_STOPS = ("options.stop", "stop", "stop_sequences", "generation_config.stop_sequences")
_SCHEMAS = (
    "response_format.json_schema.schema",
    "response_format.schema",
    "json_schema",
    "guided_json",
    "structured_outputs.json",
    "format",
    "text.format.schema",
    "output_format.schema",
    "output_config.format.schema",
    "generation_config.response_json_schema",
    "generation_config.response_schema",
)
_JSON_MODES = ("response_format.type", "text.format.type", "format", "generation_config.response_mime_type")
_PARAMETERS = ("parameters", "input_schema", "parameters_json_schema")


def cap_sent(request: Json) -> int | None:
    return _count_at(request, _CAPS)


def window_sent(request: Json) -> int | None:
    """Only Ollama's native routes heed it."""
    return _count_at(request, _WINDOWS)


def stops_sent(request: Json) -> list[str]:
    stop = next(_values_at(request, _STOPS), None)
    return [text for text in (stop if isinstance(stop, list) else [stop]) if isinstance(text, str) and text]


def tools_sent(request: Json) -> list[Json] | None:
    """Checked tools. None where the request does not show what was offered."""
    tools = next(_values_at(request, ("tools", "functions")), None)
    try:
        functions = [function for tool in (tools if isinstance(tools, list) else [tools]) for function in _in(tool)]
        return None if tools is None else checked_tools(functions)
    except (ValueError, RecursionError):
        return None


def schema_sent(request: Json) -> Json | None:
    """JSON mode counts as the schema that allows any JSON."""
    for schema in _values_at(request, _SCHEMAS):
        with suppress(ValueError, RecursionError):
            return checked_schema(_standard(schema))
    modes = _values_at(request, _JSON_MODES)
    return (
        {"type": ["object", "array"]} if any(m in ("json", "json_object", "application/json") for m in modes) else None
    )


def _values_at(request: Json, paths: tuple[str, ...]) -> Iterator[Any]:
    for path in paths:
        value: Any = request
        for name in path.split("."):
            value = value.get(name, value.get(to_camel(name))) if isinstance(value, dict) else None
        if value is not None:
            yield value


def _count_at(request: Json, paths: tuple[str, ...]) -> int | None:
    counts = (value for value in _values_at(request, paths) if type(value) in (int, float) and 1 <= value < 2**53)
    return next(map(int, counts), None)


def _in(tool: Any) -> Iterator[Json]:
    """The functions that one entry of `tools` declares. A server's own tool, such as web search, has none."""
    if not isinstance(tool, dict):
        return
    declared = next(_values_at(tool, ("function_declarations", "function")), tool)
    for function in declared if isinstance(declared, list) else [declared]:
        if isinstance(function, dict) and "name" in function:
            parameters = next(_values_at(function, _PARAMETERS), None)
            yield function if parameters is None else function | {"parameters": _standard(parameters)}


def _standard(schema: Any) -> Any:
    """Gemini writes types in capitals, and `nullable` for a type that may be null."""
    if isinstance(schema, list):
        return [_standard(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    standard = {name: value if name in ("const", "enum") else _standard(value) for name, value in schema.items()}
    if isinstance(kind := schema.get("type"), str):
        standard["type"] = [kind.lower(), "null"] if schema.get("nullable") is True else kind.lower()
    return standard
