"""The description of an API, and how a request is read and changed by it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.backends.apis.translator import Translator
from workbench.backends.apis.values import member, string, table, tables, values_at, with_value
from workbench.types.call_limits import CallLimits
from workbench.types.record import Api
from workbench.types.schemas import Json
from workbench.types.vocabulary import Cause

Meaning = Cause | Literal["end_token", "stop", "length", "user_cancel"]
"""What a stop reason means. Besides the causes: `end_token` is a natural end that counts cannot overrule, `stop` is a
natural end or a stop string, and `length` is the cap, the window or a server's limit."""

SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "seed"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty"),
)
_JSON_MODES = ("json", "json_object", "application/json")
_LITERALS = ("const", "enum")
_MAX_DEPTH = 100
_REQUIRES_A_CALL = ("required", "any", "function", "tool")
_TOOL_CHOICES = {"auto": "auto", "none": "none"}


@dataclass(frozen=True)
class ApiShape:
    name: Api
    route: Callable[[Json], str]
    """Where a request goes, below a base URL such as http://host/v1."""
    route_pattern: str
    """Finds the route at the end of a URL's path."""
    knows: Callable[[Json], bool]
    """Whether a request has fields that only this API has."""
    settings: Mapping[str, tuple[str, ...]]
    """The dotted paths of settings, by OpenAI's names and `window`, `schema` and `json_mode`. Where a request
    has several, the first counts. Where it has none, the last is written."""
    messages: Callable[[Json], list[Json]]
    """A request's conversation as chat messages, the system prompt included."""
    translator: type[Translator]
    stop_words: Mapping[Meaning, str]
    other_settings: tuple[str, ...] = ("{}",)
    """The paths of a setting that `settings` does not list."""
    beside: str = ""
    """The end of a base URL that the route stands beside, and not below."""
    key_header: str = "authorization"
    headers: Mapping[str, str] = field(default_factory=dict)
    streams_by_default: bool = False
    time_field: str = ""
    """Where each object of a stream says when it was written."""

    def url(self, base_url: str, request: Json) -> str:
        base, mark, query = base_url.partition("?")
        return base.removesuffix(self.beside) + self.route(request) + mark + query

    def base_url_of(self, url: str) -> str:
        """The inverse of `url`. Of the query, only Azure's `api-version` is kept."""
        path, _, query = url.partition("?")
        base, routed = re.subn(f"{self.route_pattern}/?$", "", path, flags=re.IGNORECASE)
        if routed:
            base += self.beside
        return base + "".join(f"?{version}" for version in re.findall(r"(?:^|&)(api-version=[\w.-]+)", query)[:1])

    def paths(self, name: str) -> tuple[str, ...]:
        return self.settings.get(name, tuple(path.format(name) for path in self.other_settings))

    def setting(self, request: Json, name: str) -> Any:
        return next(values_at(request, self.paths(name)), None)

    def with_setting(self, request: Json, name: str, value: Any) -> Json:
        """Under the name that the request already uses. None takes the setting out."""
        paths = self.paths(name)
        for path in [path for path in paths if list(values_at(request, [path]))] or paths[-1:]:
            request = with_value(request, path, value)
        return request

    def is_streamed(self, request: Json) -> bool:
        return bool(request.get("stream", self.streams_by_default))

    def with_streaming(self, request: Json, *, on: bool) -> Json:
        counts = {"include_usage": True} if on else None
        return self.with_setting(self.with_setting(request, "stream", on), "stream_options", counts)

    def schema(self, request: Json) -> Json | None:
        """JSON mode counts as the schema that allows any JSON."""
        if schema := next(filter(table, values_at(request, self.paths("schema"))), None):
            return table(_standard(schema))
        return {"type": ["object", "array"]} if self.setting(request, "json_mode") in _JSON_MODES else None

    def functions(self, request: Json) -> list[Json] | None:
        """The functions that the request offers, unchecked. None where it has no field for them."""
        tools = self.setting(request, "tools")
        return None if tools is None else [one for tool in tables(tools) or [table(tools)] for one in _declared(tool)]

    def as_chat(self, request: Json) -> Json:
        """The request as a chat completion. One that is already keeps all its fields."""
        if self.name == "chat" and "messages" in request:
            return request
        schema = self.schema(request)
        stop = self.setting(request, "stop")
        chat = {
            "model": request.get("model"),
            "messages": self.messages(request),
            **{name: self.setting(request, name) for name in ("max_tokens", *SAMPLING)},
            "stop": stop or None,
            "tools": [{"type": "function", "function": one} for one in self.functions(request) or []] or None,
            "tool_choice": self._tool_choice(request),
            "response_format": schema and {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
            "stream": self.is_streamed(request),
        }
        return {name: value for name, value in chat.items() if value is not None}

    def call_limits(self, request: Json) -> CallLimits:
        choice = self.setting(request, "tool_choice")
        # Chat completions put a list of allowed tools, and its mode, one level deeper than Responses does.
        narrowed = table(table(choice).get("allowed_tools")) or table(choice)
        mode = string(narrowed.get("mode") or narrowed.get("type") or choice).lower()
        entries = tables(narrowed.get("tools")) or [narrowed]
        names = frozenset(string(table(entry.get("function")).get("name") or entry.get("name")) for entry in entries)
        is_one_only = request.get("parallel_tool_calls") is False or narrowed.get("disable_parallel_tool_use") is True
        return CallLimits(
            names=frozenset() if mode == "none" or narrowed.get("tools") == [] else names - {""} or None,
            required=mode in _REQUIRES_A_CALL,
            one_only=is_one_only,
        )

    def _tool_choice(self, request: Json) -> str | None:
        choice = self.setting(request, "tool_choice")
        return _TOOL_CHOICES.get(string(table(choice).get("type", choice)).lower(), "required") if choice else None


def _declared(tool: Json) -> Iterator[Json]:
    """The functions in one entry of `tools`. A server's own tool, such as web search, has none."""
    declared = next(values_at(tool, ("function_declarations", "function", "custom")), tool)
    for function in tables(declared) or [table(declared)]:
        parameters = next(values_at(function, ("parameters", "input_schema", "parameters_json_schema")), None)
        if parameters is None and tool.get("type") == "custom":  # It takes free text, which is read as this argument.
            parameters = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
        if "name" in function:
            found = {name: member(function, name) for name in ("name", "description", "strict")}
            found["parameters"] = _standard(parameters)
            yield {name: value for name, value in found.items() if value is not None}


def _standard(schema: Any, depth: int = 0) -> Any:
    """Gemini writes types in capitals, and `nullable` for a type that may be null."""
    if depth > _MAX_DEPTH or not isinstance(schema, list | dict):
        return schema
    if isinstance(schema, list):
        return [_standard(item, depth + 1) for item in schema]
    standard = {name: item if name in _LITERALS else _standard(item, depth + 1) for name, item in schema.items()}
    if isinstance(kind := schema.get("type"), str):
        standard["type"] = [kind.lower(), "null"] if schema.get("nullable") is True else kind.lower()
    return standard
