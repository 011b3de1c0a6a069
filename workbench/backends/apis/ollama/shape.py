"""This module describes Ollama's own routes, /api/chat and /api/generate, and reads their replies."""

from collections.abc import Iterator
from dataclasses import replace

from workbench.backends.apis.shape import SAMPLING, ApiShape
from workbench.backends.apis.translator import StreamPlace, Translator, called, counted, ended
from workbench.backends.apis.turns import earlier_call, reasoned, spoken, tool_result
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.types.schemas import Json


class OllamaChatReply(Translator):
    def __init__(self) -> None:
        self._calls = 0

    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        return _place_of(body) if isinstance(body.get("message"), dict) else None

    def chunks(self, body: Json) -> Iterator[Json]:
        message = table(body.get("message"))
        content = message.get("content", body.get("response"))
        thinking = message.get("thinking") if message else body.get("thinking")
        delta = {"content": content, "thinking": thinking}
        yield {"choices": [{"delta": delta, "logprobs": {"content": body.get("logprobs")}}]}
        for call in tables(message.get("tool_calls")):
            function = table(call.get("function"))
            yield called(self._calls, call.get("id"), function.get("name"), function.get("arguments"))
            self._calls += 1
        if body.get("done") is True:
            self.done = True
            yield ended(body.get("done_reason")) | counted(body.get("prompt_eval_count"), body.get("eval_count"))


class OllamaGenerateReply(OllamaChatReply):
    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        return _place_of(body) if isinstance(body.get("response"), str) else None


def _place_of(body: Json) -> StreamPlace | None:
    if not isinstance(body.get("done"), bool) and "created_at" not in body:
        return None
    return "last" if body.get("done") is True else "within"


def _messages(request: Json) -> list[Json]:
    messages = spoken("system", string(request.get("system"))) + spoken("user", string(request.get("prompt")))
    for turn in tables(request.get("messages")):
        role = turn.get("role")
        text = text_of(turn.get("content"))
        if role == "tool":
            call_id = turn.get("tool_call_id") or turn.get("tool_name")
            messages.append(tool_result(call_id, text))
        else:
            calls = [_chat_call(call) for call in tables(turn.get("tool_calls"))]
            messages += reasoned(spoken(role, text, calls), string(turn.get("thinking")))
    return messages


def _chat_call(call: Json) -> Json:
    function = table(call.get("function"))
    return earlier_call(call.get("id"), function.get("name"), function.get("arguments"))


OLLAMA_CHAT = ApiShape(
    "ollama-chat",
    route=lambda _: "/api/chat",
    route_pattern="/api/chat",
    knows=lambda request: bool(request.keys() & {"options", "keep_alive", "think"}),
    settings={
        "max_tokens": ("options.num_predict",),
        "window": ("options.num_ctx",),
        "repetition_penalty": ("options.repeat_penalty",),
        **dict.fromkeys(("schema", "json_mode"), ("format",)),
        **{name: (name,) for name in ("model", "messages", "tools", "stream")},
        **dict.fromkeys(("tool_choice", "stream_options"), ()),
    },
    other_settings=("options.{}",),
    messages=_messages,
    translator=OllamaChatReply,
    thinking_off={"think": False},
    stop_words={"stop": "stop", "length": "length"},
    always_takes=SAMPLING,
    beside="/v1",
    streams_by_default=True,
    time_field="created_at",
)
OLLAMA_GENERATE = replace(
    OLLAMA_CHAT,
    name="ollama-generate",
    route=lambda _: "/api/generate",
    route_pattern="/api/generate",
    knows=lambda request: "prompt" in request and not request.keys() & {"messages", "max_tokens"},
    translator=OllamaGenerateReply,
)
