"""This module describes Anthropic's Messages API, and translates its requests and replies into chat completions."""

from collections.abc import Iterator

from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.translator import StreamPlace, Translator, called, counted, ended, total, written
from workbench.backends.apis.turns import earlier_call, reasoned, spoken, tool_result
from workbench.backends.apis.values import count, string, table, tables, text_of
from workbench.types.schemas import Json

_PLACES: dict[str, StreamPlace] = {"message_start": "first", "message_stop": "last"}


class AnthropicReply(Translator):
    def __init__(self) -> None:
        self._usage: Json = {}
        self._has_arguments: dict[int | None, bool] = {}
        """Whether each call's block, by its index, has arguments yet. Blocks of the server's own tools are not here."""

    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        kind = string(body.get("type"))
        if kind.startswith(("message_", "content_block_")):
            return _PLACES.get(kind, "within")
        is_message = isinstance(body.get("content"), list) and (kind == "message" or "stop_reason" in body)
        return "whole" if is_message else None

    def chunks(self, body: Json) -> Iterator[Json]:
        index = count(body.get("index"))
        delta = table(body.get("delta"))
        match body.get("type"):
            case "message_start":
                self._usage = table(table(body.get("message")).get("usage"))
                # An empty chunk adds no text, but shows that the reply has begun.
                yield written()
            case "content_block_start":
                yield self._block(index, table(body.get("content_block")))
            case "content_block_delta" if index in self._has_arguments:
                self._has_arguments[index] |= bool(delta.get("partial_json"))
                yield called(index, arguments=delta.get("partial_json"))
            case "content_block_delta":
                yield written(content=delta.get("text"), thinking=delta.get("thinking"))
            case "content_block_stop" if self._has_arguments.get(index) is False:
                yield called(index, arguments="{}")
            case "message_delta":
                yield self._ending(delta, table(body.get("usage")))
            case "message_stop":
                self.done = True
            case _ if "content" in body:
                yield from self._whole(body)

    def _whole(self, message: Json) -> Iterator[Json]:
        for index, block in enumerate(tables(message["content"])):
            yield self._block(index, block)
            if self._has_arguments.get(index) is False:
                yield called(index, arguments="{}")
        self.done = True
        yield self._ending(message, table(message.get("usage")))

    def _block(self, index: int | None, block: Json) -> Json:
        if block.get("type") != "tool_use":
            return written(content=block.get("text"), thinking=block.get("thinking"))
        self._has_arguments[index] = bool(block.get("input"))
        return called(index, block.get("id"), block.get("name"), block.get("input") or None)

    def _ending(self, message: Json, usage: Json) -> Json:
        """Returns the chunk with the stop reason and the counts. Cached tokens are added to the prompt's count."""
        usage = self._usage | {name: value for name, value in usage.items() if value is not None}
        cached = usage.get("cache_read_input_tokens")
        prompt = total(usage.get("input_tokens"), usage.get("cache_creation_input_tokens"), cached)
        ending = ended(message.get("stop_reason"), matched_stop=message.get("stop_sequence"))
        return ending | counted(prompt, usage.get("output_tokens"), cached=cached)


def _messages(request: Json) -> list[Json]:
    messages = spoken("system", text_of(request.get("system")))
    for turn in tables(request.get("messages")):
        blocks = tables(turn.get("content"))
        results = [block for block in blocks if block.get("type") == "tool_result"]
        uses = [block for block in blocks if block.get("type") == "tool_use"]
        for result in results:
            messages.append(tool_result(result.get("tool_use_id"), text_of(result.get("content"))))
        calls = [earlier_call(use.get("id"), use.get("name"), use.get("input")) for use in uses]
        reasoning = "".join(string(block.get("thinking")) for block in blocks)
        messages += reasoned(spoken(turn.get("role"), text_of(turn.get("content")), calls), reasoning)
    return messages


def _knows(request: Json) -> bool:
    """Whether the request has fields that mark it as Anthropic's."""
    has_anthropic_tools = any("input_schema" in tool for tool in tables(request.get("tools")))
    has_anthropic_fields = bool(request.keys() & {"system", "stop_sequences", "anthropic_version"})
    return "messages" in request and (has_anthropic_tools or has_anthropic_fields)


ANTHROPIC = ApiShape(
    "anthropic",
    route=lambda _: "/messages",
    route_pattern="(?<=/v1)/messages",
    knows=_knows,
    settings={
        "stop": ("stop_sequences",),
        "schema": ("output_format.schema", "output_config.format.schema"),
        **dict.fromkeys(("window", "stream_options"), ()),
    },
    messages=_messages,
    translator=AnthropicReply,
    thinking_off={"thinking.type": "disabled"},
    stop_words={
        "complete": "end_turn tool_use",
        "stop_sequence": "stop_sequence",
        "max_tokens": "max_tokens",
        "context_full": "model_context_window_exceeded",
        "server_limit": "pause_turn",
        "filtered": "refusal",
    },
    key_header="x-api-key",
    headers={"anthropic-version": "2023-06-01"},
)
