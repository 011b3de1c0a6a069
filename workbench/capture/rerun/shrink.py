"""This module looks for the smallest request that still shows a fault, by delta debugging."""

import json
import math
import threading
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace

from workbench.backends.apis.registry import APIS
from workbench.backends.choose import capabilities_of_run
from workbench.backends.protocol import Progress
from workbench.capture.rerun.causes import returned_faults
from workbench.capture.rerun.faults import Fault
from workbench.capture.rerun.parts import PartPath, levels, without_parts
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending
from workbench.engine.events import Event, Finished
from workbench.messages import Message, say
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.types.schemas import Json

REQUESTS = 200
"""By default, one search sends at most so many requests. This is its `budget`."""

_LEAST_SAMPLES = 4
"""A fault's rate is measured on so many runs if all of them show it, and on `_MOST_SAMPLES` otherwise."""
_MOST_SAMPLES = 12
_MISS_RATE = 0.05
"""This is the accepted chance that a candidate has the fault, and yet shows it in none of its tries."""
_MOST_TRIES = 10


@dataclass
class Shrinking:
    """This is one search for the smallest request. Only the smallest failing run is stored.

    `tries` is how often each candidate is sent. It is raised for a fault that comes rarely.
    """

    sending: Sending
    budget: int = REQUESTS
    tries: int = 1
    sent: int = 0
    smallest: Run | None = None
    is_minimal: bool = False
    """No single part could be taken out any more."""
    unchanged: Repeats = field(init=False)
    """These are the runs of the request as it was captured."""
    _request: Json = field(init=False, repr=False, compare=False)
    """This is the smallest request so far that shows the fault."""
    _cancel: threading.Event = field(init=False, repr=False, compare=False)
    """This stops the search. `events` sets the field."""
    _fault: Fault = ""
    _passes: Counter[str] = field(default_factory=Counter)
    """How often each candidate came out without the fault."""
    _untested: int = 0

    def __post_init__(self) -> None:
        if not capabilities_of_run(self.sending.original).transport:
            raise InputError(say("rerun.shrink.needs_a_request"))
        self.sending = replace(self.sending, stores=False)
        self._request = self.sending.request
        self.unchanged = Repeats(self.sending, planned=0)  # `_once_more` plans one run at a time.

    def events(self, cancel: threading.Event) -> Generator[Event]:
        """Yields progress, and at last the smallest run, if the fault came back."""
        self._cancel = cancel
        yield from self._measure(self.unchanged)
        while self.smallest and not self.is_minimal and self._may_send:
            before = self._request
            for parts_of in levels(APIS[self.sending.api]):
                yield from self._reduce(parts_of)
            self.is_minimal = self._request is before and self._may_send
            # One try is enough only while the fault comes every time, which may not hold for the smaller request.
            # More tries mean that the fault is already known to be unsteady, so the budget goes to candidates.
            if self.tries == 1 and not self.is_minimal:
                yield from self._measure(self._repeats_of(self._request))
        if self.smallest:
            (self.smallest,) = Store().save(self.smallest)
            yield Finished(self.smallest)

    def summary(self) -> Message:
        if not self.smallest:
            if not self.unchanged.tests:
                return self.unchanged.summary()
            return say("rerun.did_not_return", count=len(self.unchanged.tests))
        before = _size(self.sending.request)
        after = _size(self._request)
        result = say("rerun.shrink.smaller", before=before, after=after) if after < before else say("rerun.shrink.same")
        effort = say("rerun.shrink.minimal" if self.is_minimal else "rerun.shrink.unfinished", count=self.sent)
        untested = [say("rerun.some_untested", count=self._untested)] if self._untested else []
        return say("common.sentences", sentences=[result, effort, *untested])

    @property
    def _may_send(self) -> bool:
        return self.sent < self.budget and not self._cancel.is_set()

    def _measure(self, repeats: Repeats) -> Generator[Event]:
        """Sends a request until it is clear how often the fault comes. A smaller one may show it less often."""
        failing: list[Run] = []
        while self._may_send:
            answered = repeats.tests
            always_fails = len(failing) == len(answered)
            samples = _LEAST_SAMPLES if always_fails else _MOST_SAMPLES
            if len(repeats.runs) >= samples:
                break
            yield from self._once_more(repeats)
            if not self._fault:
                self._fault = next(iter(returned_faults(repeats)), "")
            failing = repeats.showing(self._fault)
        if failing:
            self.smallest = self.smallest or failing[0]
            rate = len(failing) / len(repeats.tests)
            # All of n tries miss the fault with the chance (1 - rate) ** n. This n brings that down to _MISS_RATE.
            needed = 1 if rate == 1 else math.ceil(math.log(_MISS_RATE) / math.log(1 - rate))
            self.tries = max(self.tries, min(needed, _MOST_TRIES))

    def _reduce(self, parts_of: Callable[[Json], list[PartPath]]) -> Generator[Event]:
        """Takes out ever smaller chunks of neighbouring parts, from all of them down to each one alone."""
        size = len(parts_of(self._request))
        while size and self._may_send:
            at = 0
            while self._may_send:
                chunk = parts_of(self._request)[at : at + size]
                if not chunk:
                    break
                candidate = without_parts(self._request, chunk)
                was_taken_out = False
                if candidate:
                    was_taken_out = yield from self._adopt_if_failing(candidate)
                if not was_taken_out:
                    at += size
            size = 0 if size == 1 else math.ceil(size / 2)

    def _adopt_if_failing(self, candidate: Json) -> Generator[Event, None, bool]:
        """Sends a candidate, and makes it the smallest request if it shows the fault. Returns whether it did."""
        assert self.smallest
        name = json.dumps(candidate)
        repeats = self._repeats_of(candidate)
        while self._may_send and self._passes[name] < self.tries:
            yield from self._once_more(repeats)
            # Without its cap, a request may well be cut by the window, which is another fault.
            cause = self.smallest.rounds[0].ending.cause
            failing = [run for run in repeats.showing(self._fault) if run.rounds[0].ending.cause == cause]
            if failing:
                self._request = candidate
                self.smallest = failing[0]
                return True
            self._passes[name] += 1
        self._untested += len(repeats.runs) - len(repeats.tests)
        return False

    def _repeats_of(self, request: Json) -> Repeats:
        return Repeats(self.sending.changed(say("rerun.change.shrunk"), request), planned=0)

    def _once_more(self, repeats: Repeats) -> Generator[Event]:
        size = _size(self._request)
        yield Progress(say("rerun.progress.shrinking", sent=self.sent + 1, size=size), self.sent / self.budget)
        repeats.planned += 1
        self.sent += 1
        yield from (event for event in repeats.events(self._cancel) if isinstance(event, Progress))


def _size(request: Json) -> int:
    return len(json.dumps(request, ensure_ascii=False))
