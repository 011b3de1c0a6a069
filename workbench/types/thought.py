"""This module says where a reply's own thinking stands in its raw text, where no server has set it apart."""

from typing import Literal, NamedTuple

from pydantic import BaseModel


class Place(NamedTuple):
    """A span of a run's `reasoning` or of its `text`."""

    channel: Literal["reasoning", "text"]
    start: int
    end: int


class Thought(BaseModel):
    """The offsets are code points into the raw text, which is the answer's rounds joined."""

    start: int
    end: int
    """The thought ends here, before its closer."""
    answer_start: int
    is_open: bool = False
    """The text ends inside the thought, because it was cut or still streams."""

    def split(self, raw: str) -> tuple[str, str]:
        """Returns the reasoning and the answer, without the markers. `raw` may have grown since it was read."""
        if self.is_open:
            return raw[self.start :], ""
        return raw[self.start : self.end], raw[self.answer_start :]

    def place(self, start: int, end: int) -> Place:
        """Returns where a span of the raw text falls once that is split. One with a part in each is the answer's."""
        is_in_the_answer = start >= self.answer_start or end > self.answer_start
        if is_in_the_answer and not self.is_open:
            return Place("text", max(0, start - self.answer_start), end - self.answer_start)
        return Place("reasoning", self._in_reasoning(start), self._in_reasoning(end))

    def _in_reasoning(self, index: int) -> int:
        return max(0, min(index, self.end) - self.start)


def place_in(thought: Thought | None, start: int, end: int) -> Place:
    """Returns where a span of the raw text falls in a run that may have no thought."""
    return thought.place(start, end) if thought else Place("text", start, end)
