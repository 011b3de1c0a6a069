"""Ollama's /api/chat and /api/generate."""

from collections.abc import Iterator

from workbench.backends.apis.translator import Translator, called, counted, ended
from workbench.backends.apis.values import table, tables
from workbench.types.schemas import Json


class Ollama(Translator):
    def __init__(self) -> None:
        self.api = "ollama-chat"
        self._calls = 0

    @staticmethod
    def knows(body: Json) -> bool:
        replies = isinstance(body.get("message"), dict) or isinstance(body.get("response"), str)
        return replies and (isinstance(body.get("done"), bool) or "created_at" in body)

    def chunks(self, body: Json) -> Iterator[Json]:
        if "response" in body:
            self.api = "ollama-generate"
        message = table(body.get("message"))
        delta = {"content": message.get("content", body.get("response")), "thinking": (message or body).get("thinking")}
        yield {"choices": [{"delta": delta, "logprobs": {"content": body.get("logprobs")}}]}
        for call in tables(message.get("tool_calls")):
            function = table(call.get("function"))
            yield called(self._calls, call.get("id"), function.get("name"), function.get("arguments"))
            self._calls += 1
        if body.get("done") is True:
            self.done = True
            yield ended(body.get("done_reason")) | counted(body.get("prompt_eval_count"), body.get("eval_count"))
