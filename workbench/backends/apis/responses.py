"""OpenAI's Responses API."""

from collections.abc import Iterator

from workbench.backends.apis.translator import Translator, called, counted, ended, written
from workbench.backends.apis.values import count, string, table, tables
from workbench.types.schemas import Json

_DELTA_FIELDS = {
    "response.output_text.delta": "content",
    "response.refusal.delta": "refusal",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
}
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.cancelled", "response.done")


class Responses(Translator):
    def __init__(self) -> None:
        self.api = "responses"
        self._streamed: set[int | None] = set()
        """The output items that are read already. Later events repeat them whole."""

    @staticmethod
    def knows(body: Json) -> bool:
        is_whole = body.get("object") == "response" or (isinstance(body.get("output"), list) and "status" in body)
        return is_whole or string(body.get("type")).startswith("response.")

    def chunks(self, body: Json) -> Iterator[Json]:
        kind, index, item = string(body.get("type")), count(body.get("output_index", 0)), table(body.get("item"))
        if kind in _DELTA_FIELDS:
            self._streamed.add(index)
            yield written(0, **{_DELTA_FIELDS[kind]: body.get("delta")})
        elif kind == "response.function_call_arguments.delta":
            self._streamed.add(index)
            yield called(index, arguments=body.get("delta"))
        elif kind == "response.output_item.added" and item.get("type") == "function_call":
            yield called(index, item.get("call_id"), item.get("name"))
        elif kind == "response.output_item.done":
            yield from self._item(index, item)
        elif kind in _ENDINGS:
            yield from self._whole({"status": kind.removeprefix("response.")} | table(body.get("response")))
        else:
            yield from [written()] if kind else self._whole(body)

    def _item(self, index: int | None, item: Json) -> Iterator[Json]:
        if index in self._streamed:
            return
        self._streamed.add(index)
        if item.get("type") == "function_call":
            yield called(index, item.get("call_id"), item.get("name"), item.get("arguments"))
        elif item.get("type") == "reasoning":
            yield written(reasoning=item.get("content") or item.get("summary"))
        else:
            for part in tables(item.get("content")):
                yield written(content=part.get("text"), refusal=part.get("refusal"))

    def _whole(self, response: Json) -> Iterator[Json]:
        for index, item in enumerate([] if self._streamed else tables(response.get("output"))):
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
