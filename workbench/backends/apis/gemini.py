"""Gemini's generateContent, in the REST API's spelling or the Python SDK's."""

from collections.abc import Iterator
from typing import Any

from pydantic.alias_generators import to_camel

from workbench.backends.apis.translator import Translator, called, counted, ended, total, written
from workbench.backends.apis.values import count, table, tables
from workbench.types.schemas import Json


class Gemini(Translator):
    def __init__(self) -> None:
        self.api = "gemini"
        self._calls = 0
        self._ended = False

    @staticmethod
    def knows(body: Json) -> bool:
        return bool(body.keys() & {"candidates", "promptFeedback", "prompt_feedback", "usageMetadata"})

    def chunks(self, body: Json) -> Iterator[Json]:
        if blocked := _get(_get(body, "prompt_feedback"), "block_reason"):
            self._ended = True
            yield ended("content_filter", native_finish_reason=blocked)
        for position, candidate in enumerate(tables(body.get("candidates"))):
            choice = count(candidate.get("index")) or position
            for part in tables(_get(candidate.get("content"), "parts")):
                yield self._part(part, choice)
            self._ended |= bool(reason := _get(candidate, "finish_reason"))
            yield ended(reason, choice)
        if self._ended:  # Every chunk carries running counts.
            usage = _get(body, "usage_metadata")
            thoughts = _get(usage, "thoughts_token_count")
            output = total(_get(usage, "candidates_token_count"), thoughts)
            yield counted(
                _get(usage, "prompt_token_count"), output, thoughts, _get(usage, "cached_content_token_count")
            )

    def _part(self, part: Json, choice: int) -> Json:
        if call := table(_get(part, "function_call")):
            self._calls += 1
            return called(self._calls, call.get("id"), call.get("name"), call.get("args") or {}, choice)
        return written(choice, **{"thinking" if part.get("thought") else "content": part.get("text")})


def _get(fields: Any, name: str) -> Any:
    return table(fields).get(name) or table(fields).get(to_camel(name))
