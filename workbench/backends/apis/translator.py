"""A translator puts an API's reply as chat-completion chunks, so that one reader serves every API."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

from workbench.backends.apis.values import count
from workbench.types.schemas import Json

StreamPlace = Literal["whole", "first", "within", "last"]


class Translator(ABC):
    """Translates one reply."""

    done = False
    """The API's own end mark came."""

    @staticmethod
    @abstractmethod
    def place_of(body: Json) -> StreamPlace | None:
        """Where the object stands in a reply. None if it is not this API's."""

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
