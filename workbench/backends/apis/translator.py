"""A translator puts an API's reply as chat-completion chunks, so that one reader serves every API."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

from workbench.backends.apis.values import count
from workbench.types.schemas import Json

StreamPlace = Literal["whole", "first", "within", "last"]
"""An object is a `whole` reply by itself, or it stands first, last or anywhere `within` a stream."""


class Translator(ABC):
    """One instance translates one reply."""

    done = False
    """The API's own end mark came."""

    @staticmethod
    @abstractmethod
    def place_of(body: Json) -> StreamPlace | None:
        """Returns where the object stands in a reply, or None if it is not this API's."""

    @abstractmethod
    def chunks(self, body: Json) -> Iterator[Json]:
        """Yields what the object adds to the reply."""


def written(choice: int = 0, **delta: Any) -> Json:
    """Returns a chunk that adds these fields to the message."""
    return {"choices": [{"index": choice, "delta": delta}]}


def called(index: int | None, id: Any = None, name: Any = None, arguments: Any = None, choice: int = 0) -> Json:
    """Returns a chunk with one fragment of a tool call."""
    return written(choice, tool_calls=[{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}])


def ended(reason: Any, choice: int = 0, **details: Any) -> Json:
    """Returns a chunk that gives the reason why a choice ended."""
    return {"choices": [{"index": choice, "finish_reason": reason, **details}]}


def counted(prompt: Any, output: Any, reasoning: Any = None, cached: Any = None) -> Json:
    """Returns a chunk with the token counts."""
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "reasoning_tokens": reasoning}
    return {"usage": usage | {"prompt_tokens_details": {"cached_tokens": cached}}}


def total(*values: Any) -> int | None:
    """Returns the sum of the values that are counts, or None if none is."""
    counts = [number for number in map(count, values) if number is not None]
    return sum(counts) if counts else None
