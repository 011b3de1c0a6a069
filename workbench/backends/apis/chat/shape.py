"""This module describes OpenAI's chat completions, with the fields and stop reasons that compatible servers add."""

from collections.abc import Iterator

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.translator import StreamPlace, Translator
from workbench.backends.apis.turns import spoken
from workbench.backends.apis.values import string, tables, text_of
from workbench.types.schemas import Json

CAP_FIELDS = ("n_predict", "max_completion_tokens", "max_tokens")
"""These are the names of the cap, the limit on a reply's tokens. If a request has several, the first counts."""


class ChatReply(Translator):
    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        fields = {name for choice in tables(body.get("choices")) for name in choice}
        if "message" in fields:
            return "whole"
        is_named_a_completion = string(body.get("object")).startswith(("chat.completion", "text_completion"))
        has_only_counts = "usage" in body and body.get("choices") == []
        if is_named_a_completion or has_only_counts or fields & {"delta", "finish_reason"}:
            return "within"
        return None

    def chunks(self, body: Json) -> Iterator[Json]:
        yield body


def _route(request: Json) -> str:
    is_raw_completion = "prompt" in request and "messages" not in request
    return "/completions" if is_raw_completion else "/chat/completions"


CHAT = ApiShape(
    "chat",
    route=_route,
    route_pattern="(/chat)?/completions",
    knows=lambda _: True,
    settings={
        "max_tokens": CAP_FIELDS,
        "repetition_penalty": ("repeat_penalty", "repetition_penalty"),
        "tools": ("functions", "tools"),
        "schema": (
            *("json_schema", "guided_json", "structured_outputs.json"),
            *("response_format.schema", "response_format.json_schema.schema"),
        ),
        "json_mode": ("response_format.type",),
        "window": (),
    },
    messages=lambda request: tables(request.get("messages")) or spoken("user", text_of(request.get("prompt"))),
    translator=ChatReply,
    thinking_off={"reasoning_effort": "none"},
    stop_words={
        "end_token": "eos eos_token eosFound",
        "complete": "tool_calls function_call toolCalls",
        "stop": "stop",
        "stop_sequence": "word stopStringFound",
        "length": "length limit",
        "max_tokens": "maxPredictedTokensReached",
        "context_full": "context_full model_length contextLengthReached",
        "server_limit": "insufficient_system_resource repetition",
        "dropped": "none",
        "cancelled": "abort aborted",
        "user_cancel": "userStopped",
        "filtered": "content_filter sensitive",
        "error": "error modelUnloaded",
    },
)
