"""Each API's replies are put as chat-completion chunks, and its requests as chat messages. These build both."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

from workbench.backends.apis.values import count, string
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


def spoken(role: Any, text: str, calls: list[Json] | None = None) -> list[Json]:
    """A chat message, unless it would be empty."""
    if calls:
        return [{"role": role, "content": text, "tool_calls": calls}]
    return [{"role": role, "content": text}] if text else []


def earlier_call(id: Any, name: Any, arguments: Any) -> Json:
    function = {"name": name, "arguments": json_text(arguments or {})}
    return {"id": string(id) or string(name), "type": "function", "function": function}


def tool_result(id: Any, text: str) -> Json:
    return {"role": "tool", "tool_call_id": string(id), "content": text}


def json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
