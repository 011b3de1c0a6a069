"""This module describes OpenAI's Responses API, and translates its requests and replies into chat completions."""

from collections.abc import Iterator

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.translator import StreamPlace, Translator, called, counted, ended, written
from workbench.backends.apis.turns import earlier_call, reasoned, spoken, tool_result
from workbench.backends.apis.values import count, string, table, tables, text_of
from workbench.types.schemas import Json

_DELTA_FIELDS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")


class ResponsesReply(Translator):
    def __init__(self) -> None:
        self._streamed: set[int | None] = set()
        """The output items that are read already. Later events repeat them whole."""

    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        kind = string(body.get("type"))
        if kind == "response.created":
            return "first"
        if kind in _ENDINGS:
            return "last"
        if kind.startswith("response."):
            return "within"
        is_whole = body.get("object") == "response" or (isinstance(body.get("output"), list) and "status" in body)
        return "whole" if is_whole else None

    def chunks(self, body: Json) -> Iterator[Json]:
        kind = string(body.get("type"))
        index = count(body.get("output_index", 0))
        item = table(body.get("item"))
        if kind in _DELTA_FIELDS:
            self._streamed.add(index)
            yield written(0, **{_DELTA_FIELDS[kind]: body.get("delta")})
        elif kind == "response.function_call_arguments.delta":
            self._streamed.add(index)
            yield called(index, arguments=body.get("delta"))
        elif kind == "response.custom_tool_call_input.delta":
            self._streamed.add(index)
            yield _custom_call(index, {"input": body.get("delta")})
        elif kind == "response.output_item.added" and item.get("type") == "custom_tool_call":
            yield _custom_call(index, item | {"input": ""})
        elif kind == "response.output_item.added" and item.get("type") == "function_call":
            yield called(index, item.get("call_id"), item.get("name"))
        elif kind == "response.output_item.done":
            yield from self._item(index, item)
        elif kind in _ENDINGS:
            status = kind.removeprefix("response.")
            yield from self._whole({"status": status} | table(body.get("response")))
        elif kind:
            yield written()  # The event adds no text, but shows that the reply has begun.
        else:
            yield from self._whole(body)

    def _item(self, index: int | None, item: Json) -> Iterator[Json]:
        if index in self._streamed:
            return
        self._streamed.add(index)
        if item.get("type") == "function_call":
            yield called(index, item.get("call_id"), item.get("name"), item.get("arguments"))
        elif item.get("type") == "custom_tool_call":
            yield _custom_call(index, item)
        elif item.get("type") == "reasoning":
            yield written(reasoning=item.get("content") or item.get("summary"))
        else:
            for part in tables(item.get("content")):
                yield written(content=part.get("text"), refusal=part.get("refusal"))

    def _whole(self, response: Json) -> Iterator[Json]:
        """Yields a finished response's ending and counts, after its output if none of that was streamed."""
        if not self._streamed:
            for index, item in enumerate(tables(response.get("output"))):
                yield from self._item(index, item)
        self.done = True
        reason = table(response.get("incomplete_details")).get("reason") or response.get("status")
        usage = table(response.get("usage"))
        yield ended(reason, error=response.get("error")) | counted(
            usage.get("input_tokens"),
            usage.get("output_tokens"),
            table(usage.get("output_tokens_details")).get("reasoning_tokens"),
            table(usage.get("input_tokens_details")).get("cached_tokens"),
        )


def _custom_call(index: int | None, item: Json) -> Json:
    """Returns a chunk with a fragment of a call to a custom tool, which takes free text in place of JSON arguments."""
    return written(tool_calls=[{"index": index, "id": item.get("call_id"), "custom": item}])


def _messages(request: Json) -> list[Json]:
    messages = spoken("system", text_of(request.get("instructions"))) + spoken("user", string(request.get("input")))
    reasoning = ""
    for item in tables(request.get("input")):
        kind = item.get("type")
        if kind == "reasoning":  # It belongs to the item after it.
            reasoning = "".join(string(part.get("text")) for part in tables(item.get("content") or item.get("summary")))
            continue
        if kind in ("function_call", "custom_tool_call"):
            arguments = item.get("arguments", {"input": item.get("input")})
            call = earlier_call(item.get("call_id"), item.get("name"), arguments)
            # Each call is an item of its own here, but belongs to the assistant's message before it.
            same_turn = bool(messages) and messages[-1]["role"] == "assistant"
            turn = messages.pop() if same_turn else {"content": ""}
            calls = [*turn.get("tool_calls", []), call]
            messages += reasoned(spoken("assistant", turn["content"], calls), reasoning or turn.get("reasoning", ""))
        elif kind in ("function_call_output", "custom_tool_call_output"):
            messages.append(tool_result(item.get("call_id"), text_of(item.get("output"))))
        elif "role" in item:
            messages += reasoned(spoken(item["role"], text_of(item.get("content"))), reasoning)
        reasoning = ""
    return messages


RESPONSES = ApiShape(
    "responses",
    route=lambda _: "/responses",
    route_pattern="/responses",
    knows=lambda request: "input" in request and "messages" not in request,
    settings={
        "max_tokens": ("max_output_tokens",),
        "messages": ("input",),
        "schema": ("text.format.schema",),
        "json_mode": ("text.format.type",),
        **dict.fromkeys(("stop", "seed", "window", "stream_options"), ()),
    },
    messages=_messages,
    translator=ResponsesReply,
    thinking_off={"reasoning.effort": "none"},
    stop_words={
        "complete": "completed",
        "length": "max_output_tokens",
        "server_limit": "max_messages reasoning_deadline_exceeded",
        "dropped": "queued in_progress",
        "cancelled": "cancelled canceled",
        "user_cancel": "steered",
        "error": "failed",
    },
)
