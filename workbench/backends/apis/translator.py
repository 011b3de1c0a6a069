"""What a translator is, and the chunks that it writes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from workbench.backends.apis.values import count
from workbench.types.record import Api
from workbench.types.schemas import Json


class Translator(ABC):
    """The state of one response."""

    api: Api
    done = False
    """The API's own end mark came."""

    @staticmethod
    @abstractmethod
    def knows(body: Json) -> bool:
        """Whether the object is this API's."""

    @abstractmethod
    def chunks(self, body: Json) -> Iterator[Json]:
        """What the object adds to the reply."""


def written(choice: int = 0, **delta: Any) -> Json:
    return {"choices": [{"index": choice, "delta": delta}]}


def called(index: int | None, id: Any = None, name: Any = None, arguments: Any = None, choice: int = 0) -> Json:
    return written(choice, tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def ended(reason: Any, choice: int = 0, **details: Any) -> Json:
    return {"choices": [{"index": choice, "finish_reason": reason, **details}]}


def counted(prompt: Any, output: Any, reasoning: Any = None, cached: Any = None) -> Json:
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "reasoning_tokens": reasoning}
    return {"usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}}


def total(*values: Any) -> int | None:
    """The sum of those that are counts."""
    counts = [number for number in map(count, values) if number is not None]
    return sum(counts) if counts else None
