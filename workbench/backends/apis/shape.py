"""An `ApiShape` describes one API. Other code reads and changes a request through it, and so knows no field names."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.backends.apis.translator import Translator
from workbench.backends.apis.values import first_at, member, string, table, tables, values_at, with_value
from workbench.types.call_limits import CallLimits
from workbench.types.record import Api
from workbench.types.schemas import Json
from workbench.types.vocabulary import Cause

Meaning = Cause | Literal["end_token", "stop", "length", "user_cancel"]
"""What a stop reason means. Besides the causes: `end_token` is a natural end that counts cannot overrule, `stop` is a
natural end or a stop string, and `length` is the cap, the window or a server's limit."""

SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "repetition_penalty",
    "frequency_penalty",
    "presence_penalty",
)
_JSON_MODES = ("json", "json_object", "application/json")
_LITERALS = ("const", "enum")
"""These schema keywords hold values and not schemas, so `_standard` leaves their content alone."""
_MAX_DEPTH = 100
_REQUIRES_A_CALL = ("required", "any", "function", "tool", "custom")
_API_VERSION = re.compile(r"(?:^|&)(api-version=[\w.-]+)")


@dataclass(frozen=True)
class ApiShape:
    name: Api
    route: Callable[[Json], str]
    """Where a request goes, below a base URL such as http://host/v1."""
    route_pattern: str
    """A pattern that finds the route at the end of a URL's path."""
    knows: Callable[[Json], bool]
    """Whether a request has fields that only this API has."""
    settings: Mapping[str, tuple[str, ...]]
    """The dotted paths at which a request holds each setting. An empty tuple means that the API lacks it.

    The keys are OpenAI's names, and `window`, `schema` and `json_mode`. If a request has a value at several paths, the
    first is read. If it has none, a new value is written at the last.
    """
    messages: Callable[[Json], list[Json]]
    """A request's conversation as chat messages, the system prompt included."""
    translator: type[Translator]
    stop_words: Mapping[Meaning, str]
    """For each meaning, the API's finish reasons that have it, with spaces between. They are not stop strings."""
    other_settings: tuple[str, ...] = ("{}",)
    """The paths of a setting that `settings` does not list. `{}` stands for the setting's name."""
    always_takes: tuple[str, ...] = ()
    """Every server of this API takes these settings and fills in none of them, whatever its chat completions do."""
    beside: str = ""
    """An ending that is taken off the base URL before the route is added: Ollama's /api/chat is not below /v1."""
    key_header: str = "authorization"
    headers: Mapping[str, str] = field(default_factory=dict)
    streams_by_default: bool = False
    time_field: str = ""
    """Where each object of a stream says when it was written."""
    thinking_off: Json = field(default_factory=dict)
    """The values, by their dotted paths, with which a request switches thinking off."""

    def url(self, base_url: str, request: Json) -> str:
        base, mark, query = base_url.partition("?")
        return base.removesuffix(self.beside) + self.route(request) + mark + query

    def base_url_of(self, url: str) -> str:
        """Undoes the method `url`: returns a request's address without its route.

        Of the query, only Azure's `api-version` is kept.
        """
        path, _, query = url.partition("?")
        base, routed = re.subn(f"{self.route_pattern}/?$", "", path, flags=re.IGNORECASE)
        if routed:
            base += self.beside
        version = _API_VERSION.search(query)
        return f"{base}?{version[1]}" if version else base

    def paths(self, name: str) -> tuple[str, ...]:
        """Returns the dotted paths at which a request may hold this setting."""
        if name in self.settings:
            return self.settings[name]
        return tuple(path.format(name) for path in self.other_settings)

    def setting(self, request: Json, name: str) -> Any:
        return first_at(request, self.paths(name))

    def with_setting(self, request: Json, name: str, value: Any) -> Json:
        """Returns a copy with the setting, under the name that the request already uses. None takes the setting out."""
        paths = self.paths(name)
        paths_in_use = [path for path in paths if first_at(request, [path]) is not None]
        for path in paths_in_use or paths[-1:]:
            request = with_value(request, path, value)
        return request

    def allowing_thinking(self, request: Json) -> Json:
        """Returns a copy without the fields that switch thinking off. One that only says how much to think stays."""
        for path, off in self.thinking_off.items():
            if first_at(request, [path]) == off:
                request = with_value(request, path, None)
        return request

    def is_streamed(self, request: Json) -> bool:
        stream = request.get("stream")
        return self.streams_by_default if stream is None else bool(stream)

    def with_streaming(self, request: Json, *, on: bool) -> Json:
        options = {"include_usage": True} if on else None
        request = self.with_setting(request, "stream", on)
        return self.with_setting(request, "stream_options", options)

    def schema(self, request: Json) -> Json | None:
        """Returns the schema that the reply must fit. JSON mode counts as the schema that allows any JSON."""
        for schema in values_at(request, self.paths("schema")):
            if table(schema):
                return table(_standard(schema))
        if self.setting(request, "json_mode") in _JSON_MODES:
            return {"type": ["object", "array"]}
        return None

    def functions(self, request: Json) -> list[Json] | None:
        """Returns the functions that the request offers, unchecked, or None where it has no field for them."""
        tools = self.setting(request, "tools")
        if tools is None:
            return None
        entries = tables(tools) or [table(tools)]
        return [function for entry in entries for function in _declared(entry)]

    def as_chat(self, request: Json) -> Json:
        """Returns the request as a chat completion. One that is a chat completion already keeps all its fields."""
        if self.name == "chat" and "messages" in request:
            return request
        schema = self.schema(request)
        stop = self.setting(request, "stop")
        tools = [{"type": "function", "function": function} for function in self.functions(request) or []]
        chat = {
            "model": request.get("model"),
            # Many servers refuse a message that holds earlier reasoning.
            "messages": [with_value(message, "reasoning", None) for message in self.messages(request)],
            **{name: self.setting(request, name) for name in ("max_tokens", *SAMPLING)},
            "stop": stop or None,
            "tools": tools or None,
            "tool_choice": self._tool_choice(request),
            "response_format": schema and {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
            "stream": self.is_streamed(request),
        }
        return {name: value for name, value in chat.items() if value is not None}

    def call_limits(self, request: Json) -> CallLimits:
        """Returns which calls the request allows or demands."""
        choice = self.setting(request, "tool_choice")
        # Chat completions put a list of allowed tools, and its mode, one level deeper than Responses does.
        narrowed = table(table(choice).get("allowed_tools")) or table(choice)
        mode = string(narrowed.get("mode") or narrowed.get("type") or choice).lower()
        is_one_only = request.get("parallel_tool_calls") is False or narrowed.get("disable_parallel_tool_use") is True
        return CallLimits(
            names=_allowed_names(narrowed, mode),
            required=mode in _REQUIRES_A_CALL,
            one_only=is_one_only,
        )

    def _tool_choice(self, request: Json) -> str | None:
        if not self.setting(request, "tool_choice"):
            return None
        limits = self.call_limits(request)
        if limits.allows_none:
            return "none"
        return "required" if limits.required else "auto"


def _allowed_names(choice: Json, mode: str) -> frozenset[str] | None:
    """Returns the tools to which a `tool_choice` narrows the calls, or None if it allows them all."""
    if mode == "none" or choice.get("tools") == []:
        return frozenset()
    names = set()
    for entry in tables(choice.get("tools")) or [choice]:
        function = table(entry.get("function"))
        name = string(function.get("name") or entry.get("name"))
        if name:
            names.add(name)
    return frozenset(names) if names else None


def _declared(tool: Json) -> Iterator[Json]:
    """Yields the functions in one entry of `tools`. A server's own tool, such as web search, has none."""
    declared = next(values_at(tool, ("function_declarations", "function", "custom")), tool)
    for function in tables(declared) or [table(declared)]:
        parameters = first_at(function, ("parameters", "input_schema", "parameters_json_schema"))
        if parameters is None and tool.get("type") == "custom":  # It takes free text, which is read as this argument.
            parameters = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
        if "name" in function:
            fields = {name: member(function, name) for name in ("name", "description", "strict")}
            fields["parameters"] = _standard(parameters)
            yield {name: value for name, value in fields.items() if value is not None}


def _standard(schema: Any, depth: int = 0) -> Any:
    """Returns standard JSON Schema. Gemini writes types in capitals, and `nullable` for a type that may be null."""
    if depth > _MAX_DEPTH or not isinstance(schema, list | dict):
        return schema
    if isinstance(schema, list):
        return [_standard(item, depth + 1) for item in schema]
    standard = {name: item if name in _LITERALS else _standard(item, depth + 1) for name, item in schema.items()}
    kind = schema.get("type")
    if isinstance(kind, str):
        standard["type"] = [kind.lower(), "null"] if schema.get("nullable") is True else kind.lower()
    return standard
