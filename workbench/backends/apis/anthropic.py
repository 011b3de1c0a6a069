"""Anthropic's Messages API."""

from collections.abc import Iterator

from workbench.backends.apis.translator import Translator, called, counted, ended, total, written
from workbench.backends.apis.values import count, string, table, tables
from workbench.types.schemas import Json


class Anthropic(Translator):
    def __init__(self) -> None:
        self.api = "anthropic"
        self._usage: Json = {}
        self._has_arguments: dict[int | None, bool] = {}
        """By the index of each block that is a call. The server's own tools stream arguments too."""

    @staticmethod
    def knows(body: Json) -> bool:
        is_message = isinstance(body.get("content"), list) and (body.get("type") == "message" or "stop_reason" in body)
        return is_message or string(body.get("type")).startswith(("message_", "content_block_"))

    def chunks(self, body: Json) -> Iterator[Json]:
        index, delta = count(body.get("index")), table(body.get("delta"))
        match body.get("type"):
            case "message_start":
                self._usage = table(table(body.get("message")).get("usage"))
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

    def _ending(self, said: Json, usage: Json) -> Json:
        usage = self._usage | {name: value for name, value in usage.items() if value is not None}
        cached = usage.get("cache_read_input_tokens")
        prompt = total(usage.get("input_tokens"), usage.get("cache_creation_input_tokens"), cached)
        ending = ended(said.get("stop_reason"), matched_stop=said.get("stop_sequence"))
        return ending | counted(prompt, usage.get("output_tokens"), cached=cached)
