"""This module says what a log's format must give, so that a file of it can be imported one record at a time.

A record is one JSON object: a line of JSON Lines, an item of an array, or an object at one of a format's `places`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from workbench.capture.exchange import Exchange
from workbench.types.schemas import Json


class RecordReader:
    """A reader is given the records of one file in order. It may remember little, since the file may be huge."""

    def read(self, record: Json) -> Iterable[Exchange]:
        """Returns the model calls that this record completes. An InputError loses this record and no other."""
        raise NotImplementedError

    def finish(self) -> Iterable[Exchange]:
        """Returns the calls that were still waiting for more records when the file ended."""
        return ()


@dataclass(frozen=True)
class LogFormat:
    name: str
    """This is the key of the sentence that names the format to a user."""
    recognises: Callable[[Json], bool]
    """This says whether a record is of this format, also if it is no model call."""
    reader: Callable[[], RecordReader]
    places: tuple[str, ...] = ()
    """These are the paths at which a larger object holds the records. `item` stands for each item of an array.

    An example is `resourceSpans.item.scopeSpans.item.spans.item`. What lies outside the records is not read.
    """
