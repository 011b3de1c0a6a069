"""This module makes one call of a call that was logged twice.

A log may repeat a record, or add to it later. And where both a framework and its client are traced, the framework's
record stands around the client's. Calls wait here for a while, since such records come in either order.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from itertools import count

from workbench.capture.exchange import Exchange
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.log_format import RecordReader
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

MOST_WAITING = 1024
"""This is twice the batch in which OpenTelemetry exports."""

_Key = tuple[str, str]


class CallReader(RecordReader):
    """This reads a log in which a record tells of whole calls."""

    def __init__(self, form: str, calls_in: Callable[[Json], Iterable[LoggedCall]]) -> None:
        self._form = form
        self._calls_in = calls_in
        self._waiting: dict[_Key, LoggedCall] = {}
        self._inner: dict[_Key, list[LoggedCall]] = {}
        """These are the waiting calls by their parents."""
        self._wrappers: dict[_Key, None] = {}
        """These are the latest parents of calls that have stopped waiting."""
        self._unnamed = count()

    def read(self, record: Json) -> Iterator[Exchange]:
        for call in self._calls_in(record):
            self._add(call)
            if len(self._waiting) > MOST_WAITING:
                yield from self._release()

    def finish(self) -> Iterator[Exchange]:
        while self._waiting:
            yield from self._release()

    def waiting(self, trace: str, id: str) -> LoggedCall | None:
        return self._waiting.get((trace, id))

    def _add(self, call: LoggedCall) -> None:
        key = (call.trace, call.id or str(next(self._unnamed)))
        had_parent = key in self._waiting and self._waiting[key].parent
        known = self._waiting.setdefault(key, call)
        complete(known, call)
        if known.parent and known.parent != known.id and not had_parent:
            self._inner.setdefault((known.trace, known.parent), []).append(known)

    def _release(self) -> Iterator[Exchange]:
        """Yields the call that has waited longest, unless it only stands around others."""
        key = next(iter(self._waiting))
        call = self._waiting.pop(key)
        parent = (call.trace, call.parent)
        siblings = self._inner.get(parent, [])
        if parent in self._waiting and len(siblings) == 1 and parent not in self._wrappers:
            complete(call, self._waiting[parent], is_wrapper=True)
        if siblings:
            siblings.pop(0)
            self._remember(parent)
        if not siblings:
            self._inner.pop(parent, None)
        inner = self._inner.get(key, [])
        if len(inner) == 1 and key not in self._wrappers:
            complete(inner[0], call, is_wrapper=True)
        if not inner and key not in self._wrappers:
            yield call.exchange(self._form)

    def _remember(self, parent: _Key) -> None:
        self._wrappers[parent] = None
        if len(self._wrappers) > MOST_WAITING:
            del self._wrappers[next(iter(self._wrappers))]


def complete(call: LoggedCall, other: LoggedCall, *, is_wrapper: bool = False) -> None:
    """Gives a call what only the other record of it has. A wrapper's error may be its own, such as a parser's."""
    call.settings = other.settings | call.settings
    left_alone = ("parent", "error", "error_code") if is_wrapper else ()
    for name in (field.name for field in fields(call) if field.name not in left_alone):
        if getattr(call, name) in (None, "", [], Usage()):
            setattr(call, name, getattr(other, name))
