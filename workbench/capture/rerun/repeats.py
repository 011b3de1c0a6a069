"""This module sends a request again and again, and counts how often a fault returns."""

import threading
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field

from workbench.capture.rerun.faults import Fault, described, faults, is_a_test, shows
from workbench.capture.rerun.sending import Sending
from workbench.engine.events import Event, Finished, OtherChoice
from workbench.messages import Message, say
from workbench.types.record import Run

MOST_REPEATS = 1000


def repeat_until(
    is_done: Callable[[], bool],
    send: Callable[[threading.Event], Iterable[Event]],
    keep: Callable[[list[Run]], None],
    cancel: threading.Event,
) -> Generator[Event]:
    """Yields the events of one run after another. This is the loop of every rerun, and of the Bench's ×10.

    `keep` is given each run that was not stopped, followed by the other choices of its reply.
    """
    while not is_done() and not cancel.is_set():
        other_choices = []
        for event in send(cancel):
            if isinstance(event, OtherChoice):
                other_choices.append(event.run)
            elif isinstance(event, Finished) and not cancel.is_set():
                keep([event.run, *other_choices])
            yield event


@dataclass
class Repeats:
    """These are the reruns of one request. `planned` is how many there should be, and `runs` holds those so far."""

    sending: Sending
    planned: int
    runs: list[Run] = field(default_factory=list)

    def events(self, cancel: threading.Event) -> Generator[Event]:
        """Yields the events of every run in turn, until as many runs as planned have been kept."""
        return repeat_until(self._is_done, self.sending.events, self._keep_worst, cancel)

    def _is_done(self) -> bool:
        return len(self.runs) >= self.planned

    def _keep_worst(self, choices: list[Run]) -> None:
        """Keeps one run for each request: of a reply's choices, the one with the most faults."""
        self.runs.append(max(choices, key=lambda run: len(faults(run))))

    @property
    def tests(self) -> list[Run]:
        """Returns the reruns that count for or against a fault, as `is_a_test` decides."""
        return [run for run in self.runs if is_a_test(run, self.sending.original)]

    def showing(self, fault: Fault) -> list[Run]:
        """Returns the reruns that count and have this fault."""
        return [run for run in self.tests if shows(run, fault, self.sending.original)]

    @property
    def sought(self) -> list[Fault]:
        """Returns the original's faults. Where it shows none, as with a bare request, returns those of the reruns."""
        if original_faults := faults(self.sending.original):
            return original_faults
        rerun_faults = [fault for run in self.tests for fault in faults(run)]
        return list(dict.fromkeys(rerun_faults))

    def folded(self) -> list[list[Run]]:
        """Returns the runs in groups of equal replies, the commonest first."""
        groups: dict[tuple[object, ...], list[Run]] = {}
        for run in self.runs:
            calls = [(call.name, call.arguments) for call in run.tool_calls]
            groups.setdefault((run.text, run.reasoning, run.rounds[0].ending.cause, *calls), []).append(run)
        return sorted(groups.values(), key=len, reverse=True)

    def summary(self, sought: list[Fault] | None = None) -> Message:
        tests = self.tests
        untested = [run for run in self.runs if not is_a_test(run, self.sending.original)]
        if not tests:
            why = untested[0].verdict if untested else ""
            return say("rerun.could_not_test", count=len(untested), why=why) if why else say("rerun.none_ended")
        found = self._how_often(sought or self.sought)
        if len(tests) > 1:
            different = sum(is_a_test(group[0], self.sending.original) for group in self.folded())
            replies = say("rerun.different", count=different) if different > 1 else say("rerun.same_each_time")
            found = say("common.clauses", clauses=[found, replies])
        sentences = [say("common.sentence", clause=found)]
        if untested:
            sentences.append(say("rerun.some_untested", count=len(untested)))
        return say("common.sentences", sentences=sentences)

    def _how_often(self, sought: list[Fault]) -> Message:
        """Returns the clauses that say how often each fault came back."""
        total = len(self.tests)
        if not sought:
            return say("rerun.no_fault", count=total)
        counts = {fault: len(self.showing(fault)) for fault in sought}
        returned = [
            say("rerun.count", fault=described(fault), count=count, total=total)
            for fault, count in counts.items()
            if count
        ]
        if not returned:
            return say("rerun.gone", total=total)
        gone = [say("rerun.one_gone", fault=described(fault)) for fault, count in counts.items() if not count]
        return say("rerun.with_fault", counts=[*returned, *gone])
