"""Gemini's generateContent, in the REST API's spelling or the Python SDK's."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.translator import StreamPlace, Translator, called, counted, ended, total, written
from workbench.backends.apis.turns import earlier_call, json_text, spoken, tool_result
from workbench.backends.apis.values import count, member, string, table, tables, text_of, values_at
from workbench.types.schemas import Json

NUMBERED_REASONS = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION"}
"""The old Python SDK prints these numbers in place of the words."""


class GeminiReply(Translator):
    def __init__(self) -> None:
        self._calls = 0
        self._ended = False

    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        if not body.keys() & {"candidates", "promptFeedback", "prompt_feedback", "usageMetadata"}:
            return None
        return "last" if any(map(_reason, tables(body.get("candidates")))) else "within"

    def chunks(self, body: Json) -> Iterator[Json]:
        if blocked := member(member(body, "prompt_feedback"), "block_reason"):
            self._ended = True
            yield ended("content_filter", native_finish_reason=blocked)
        for position, candidate in enumerate(tables(body.get("candidates"))):
            choice = count(candidate.get("index")) or position
            for part in tables(member(candidate.get("content"), "parts")):
                yield self._part(part, choice)
            self._ended |= bool(reason := _reason(candidate))
            yield ended(reason, choice)
        if self._ended:  # Every chunk carries running counts.
            kinds = ("prompt", "candidates", "thoughts", "cached_content")
            usage = member(body, "usage_metadata")
            prompt, answer, thoughts, cached = (member(usage, f"{kind}_token_count") for kind in kinds)
            yield counted(prompt, total(answer, thoughts), thoughts, cached)

    def _part(self, part: Json, choice: int) -> Json:
        if call := table(member(part, "function_call")):
            self._calls += 1
            return called(self._calls, call.get("id"), call.get("name"), call.get("args") or {}, choice)
        return written(choice, **{"thinking" if part.get("thought") else "content": part.get("text")})


def _reason(candidate: Json) -> str:
    reason = member(candidate, "finish_reason")
    return NUMBERED_REASONS.get(number, str(number)) if (number := count(reason)) else string(reason)


def _messages(request: Json) -> list[Json]:
    system = next(values_at(request, ("system_instruction", "config.system_instruction")), None)
    contents = request.get("contents")
    messages = spoken("system", _text(system))
    for turn in contents if isinstance(contents, list) else [contents]:
        parts = tables(table(turn).get("parts"))
        results = tables([member(part, "function_response") for part in parts])
        uses = tables([member(part, "function_call") for part in parts])
        messages += [tool_result(one.get("id") or one.get("name"), json_text(one.get("response"))) for one in results]
        calls = [earlier_call(one.get("id"), one.get("name"), one.get("args")) for one in uses]
        messages += spoken("assistant" if table(turn).get("role") == "model" else "user", _text(turn), calls)
    return messages


def _text(content: Any) -> str:
    parts = table(content).get("parts", content)
    return text_of([parts] if isinstance(parts, dict) else parts)


def _route(request: Json) -> str:
    return f"/models/{quote(string(request.get('model')).removeprefix('models/'), safe='')}:generateContent"


def _in_config(*names: str) -> tuple[str, ...]:
    return tuple(f"{config}.{name}" for config in ("config", "generation_config") for name in names)


GEMINI = ApiShape(
    "gemini",
    route=_route,
    route_pattern="(/models/[^/:]*)?:(stream)?generateContent",
    knows=lambda request: "contents" in request,
    settings={
        "max_tokens": _in_config("max_output_tokens"),
        "stop": _in_config("stop_sequences"),
        "schema": _in_config("response_schema", "response_json_schema"),
        "json_mode": _in_config("response_mime_type"),
        "model": ("model",),
        "messages": ("contents",),
        "tools": ("config.tools", "tools"),
        "tool_choice": ("tool_config.function_calling_config.mode",),
        **dict.fromkeys(("window", "stream", "stream_options"), ()),
    },
    other_settings=_in_config("{}"),
    messages=_messages,
    translator=GeminiReply,
    stop_words={
        "stop": "STOP",
        "length": "MAX_TOKENS",
        "server_limit": "TOO_MANY_TOOL_CALLS",
        "filtered": "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY "
        "IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION",
        "error": "MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL NO_IMAGE",
    },
    beside="/openai",
    key_header="x-goog-api-key",
)
