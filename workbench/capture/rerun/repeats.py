"""How often a fault returns."""

import threading
from collections.abc import Generator
from dataclasses import dataclass, field

from workbench.capture.rerun.faults import Fault, faults, is_a_test, label, shows
from workbench.capture.rerun.sending import Sending
from workbench.engine.events import Event, Finished, OtherChoice
from workbench.messages import Message, say
from workbench.types.record import Run

MOST_REPEATS = 1000


@dataclass
class Repeats:
    sending: Sending
    planned: int
    runs: list[Run] = field(default_factory=list)

    def events(self, cancel: threading.Event) -> Generator[Event]:
        """Those of every run in turn. A run that was stopped is not kept, and of several choices the worst is."""
        while len(self.runs) < self.planned and not cancel.is_set():
            others = []
            for event in self.sending.events(cancel):
                if isinstance(event, OtherChoice):
                    others.append(event.run)
                elif isinstance(event, Finished) and not cancel.is_set():
                    self.runs.append(max([event.run, *others], key=lambda run: len(faults(run))))
                yield event

    @property
    def tests(self) -> list[Run]:
        """The runs that got an answer. The others count neither way."""
        return [run for run in self.runs if is_a_test(run, self.sending.original)]

    def showing(self, fault: Fault) -> list[Run]:
        return [run for run in self.tests if shows(run, fault, self.sending.original)]

    @property
    def sought(self) -> list[Fault]:
        """The original's faults. Where it shows none, as with a bare request, any that the reruns have."""
        return faults(self.sending.original) or list(dict.fromkeys(one for run in self.tests for one in faults(run)))

    def folded(self) -> list[list[Run]]:
        """Equal replies together, the commonest first."""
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
        counts = [
            say("rerun.count", fault=label(fault), count=len(self.showing(fault)), total=len(tests))
            for fault in sought or self.sought
        ]
        found = say("rerun.with_fault", counts=counts) if counts else say("rerun.no_fault", count=len(tests))
        if len(tests) > 1:
            different = sum(is_a_test(group[0], self.sending.original) for group in self.folded())
            replies = say("rerun.different", count=different) if different > 1 else say("rerun.same_each_time")
            found = say("common.clauses", clauses=[found, replies])
        sentences = [say("common.sentence", clause=found)]
        if untested:
            sentences.append(say("rerun.some_untested", count=len(untested)))
        return say("common.sentences", sentences=sentences)
