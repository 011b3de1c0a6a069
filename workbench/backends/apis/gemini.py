"""This module describes Gemini's generateContent, and translates its requests and replies into chat completions.

It reads both the REST API's spelling and the Python SDK's.
"""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.translator import StreamPlace, Translator, called, counted, ended, total, written
from workbench.backends.apis.turns import earlier_call, json_text, spoken, tool_result
from workbench.backends.apis.values import count, first_at, member, string, table, tables, text_of
from workbench.types.schemas import Json

NUMBERED_REASONS = {1: "STOP", 2: "MAX_TOKENS", 3: "SAFETY", 4: "RECITATION"}
"""The old Python SDK prints these numbers in place of the words."""


class GeminiReply(Translator):
    def __init__(self) -> None:
        self._calls = 0
        """The number of calls so far. Each call comes whole and has no index, so this number serves as one."""
        self._ended = False

    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        # A program may log the counts beside a `text` of its own, which is no chunk of a stream.
        is_counts_alone = "usageMetadata" in body and "text" not in body
        if not is_counts_alone and not body.keys() & {"candidates", "promptFeedback", "prompt_feedback"}:
            return None
        has_reason = any(_reason(candidate) for candidate in tables(body.get("candidates")))
        return "last" if has_reason else "within"

    def chunks(self, body: Json) -> Iterator[Json]:
        if blocked := member(member(body, "prompt_feedback"), "block_reason"):
            self._ended = True
            yield ended("content_filter", native_finish_reason=blocked)
        for position, candidate in enumerate(tables(body.get("candidates"))):
            choice = count(candidate.get("index")) or position
            for part in tables(member(candidate.get("content"), "parts")):
                yield self._part(part, choice)
            reason = _reason(candidate)
            if reason:
                self._ended = True
            yield ended(reason, choice)
        if self._ended:  # Every chunk carries running counts.
            usage = member(body, "usage_metadata")
            prompt = member(usage, "prompt_token_count")
            answer = member(usage, "candidates_token_count")
            thoughts = member(usage, "thoughts_token_count")
            cached = member(usage, "cached_content_token_count")
            yield counted(prompt, total(answer, thoughts), thoughts, cached)

    def _part(self, part: Json, choice: int) -> Json:
        if call := table(member(part, "function_call")):
            self._calls += 1
            return called(self._calls, call.get("id"), call.get("name"), call.get("args") or {}, choice)
        if part.get("thought"):
            return written(choice, thinking=part.get("text"))
        return written(choice, content=part.get("text"))


def _reason(candidate: Json) -> str:
    reason = member(candidate, "finish_reason")
    if number := count(reason):
        return NUMBERED_REASONS.get(number, str(number))
    return string(reason)


def _messages(request: Json) -> list[Json]:
    system = first_at(request, ("system_instruction", "config.system_instruction"))
    contents = request.get("contents")
    messages = spoken("system", _text(system))
    turns = contents if isinstance(contents, list) else [contents]
    for turn in turns:
        parts = tables(table(turn).get("parts"))
        results = tables([member(part, "function_response") for part in parts])
        uses = tables([member(part, "function_call") for part in parts])
        for result in results:
            call_id = result.get("id") or result.get("name")
            messages.append(tool_result(call_id, json_text(result.get("response"))))
        calls = [earlier_call(use.get("id"), use.get("name"), use.get("args")) for use in uses]
        role = "assistant" if table(turn).get("role") == "model" else "user"
        messages += spoken(role, _text(turn), calls)
    return messages


def _text(content: Any) -> str:
    parts = table(content).get("parts", content)
    return text_of([parts] if isinstance(parts, dict) else parts)


def _route(request: Json) -> str:
    model = string(request.get("model")).removeprefix("models/")
    return f"/models/{quote(model, safe='')}:generateContent"


def _in_config(*names: str) -> tuple[str, ...]:
    """Returns the paths of these settings in the Python SDK's `config` and in the REST API's `generation_config`."""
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
        "tool_choice": ("config.tool_config.function_calling_config.mode", "tool_config.function_calling_config.mode"),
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
