"""How often a fault returns."""

import threading
from collections.abc import Generator
from dataclasses import dataclass, field

from workbench.capture.rerun.sending import Sending
from workbench.engine.events import Event, Finished, OtherChoice
from workbench.parsing.findings import KINDS
from workbench.types.record import Run

MOST_REPEATS = 1000

_EFFECTS = ("reason_mismatch", "seam_repeat", "seam_restart")


def faults(run: Run) -> list[str]:
    """What is wrong with a run's first round, by label. A cut counts as one fault, whatever its cause."""
    if not run.rounds:
        return []
    codes = [found.code for found in run.rounds[0].findings if found.code not in _EFFECTS]
    labels = ["cut" if code == "unfinished_structure" else KINDS[code].label for code in codes]
    return list(dict.fromkeys(labels)) or ["unusable"] * (run.outcome == "invalid")


@dataclass
class Repeats:
    sending: Sending
    planned: int
    runs: list[Run] = field(default_factory=list)

    def events(self, cancel: threading.Event) -> Generator[Event]:
        """Those of every run in turn. A run that was stopped is not counted, and of several choices the worst is."""
        while len(self.runs) < self.planned and not cancel.is_set():
            others = []
            for event in self.sending.events(cancel):
                if isinstance(event, OtherChoice):
                    others.append(event.run)
                elif isinstance(event, Finished) and not cancel.is_set():
                    self.runs.append(max([event.run, *others], key=lambda run: len(faults(run))))
                yield event

    def showing(self, fault: str) -> int:
        return sum(fault in faults(run) for run in self.runs)

    @property
    def sought(self) -> list[str]:
        """The original's faults. Where it shows none, as with a bare request, any that the reruns have."""
        return faults(self.sending.original) or list(dict.fromkeys(one for run in self.runs for one in faults(run)))

    def folded(self) -> list[list[Run]]:
        """Equal replies together, the commonest first."""
        groups: dict[tuple[object, ...], list[Run]] = {}
        for run in self.runs:
            calls = [(call.name, call.arguments) for call in run.tool_calls]
            groups.setdefault((run.text, run.reasoning, run.rounds[0].ending.cause, *calls), []).append(run)
        return sorted(groups.values(), key=len, reverse=True)

    def summary(self) -> str:
        total, different = len(self.runs), len(self.folded())
        counts = [f"{fault} in {self.showing(fault)} of {total}" for fault in self.sought]
        replies = f"; {different} different replies" if different > 1 else "; the same reply each time" * (total > 1)
        failed = sum(run.outcome == "failed" for run in self.runs)
        found = f"Reruns with the fault: {', '.join(counts)}" if counts else f"No fault in {total} rerun(s)"
        return f"{found}{replies}." + f" {failed} failed without an answer to judge." * bool(failed)
