"""Tries the edits that an explanation suggests, each on a whole suite, so that they are offered with their results."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from threading import Event
from typing import Literal

from workbench.backends.choose import open_backend
from workbench.backends.protocol import Progress
from workbench.evals.runner import Pace, SuiteRunner
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite, suite_of
from workbench.evals.tuning.edits import Changes, Edit
from workbench.evals.tuning.proposals import propose
from workbench.evals.tuning.trials import Pairing, Side, Trier, paired
from workbench.evals.tuning.wrong_case import case_in_suite, case_of
from workbench.messages import say
from workbench.types.preset import Preset
from workbench.types.schemas import Json
from workbench.why.values import Explanation

Fate = Literal["mended", "still_wrong", "already_right", "broken", "example", "no_answer"]
"""What an edit did to the case in question. It is `already_right` if it passed without the edit this time."""


@dataclass(frozen=True)
class TriedEdit:
    edit: Edit
    """`edit.applied_to(preset)` applies it."""
    number: int
    """Its place among the proposals, from 1, which does not depend on the results."""
    changes: Changes
    """The settings that it gave the preset on which it was tried."""
    pairing: Pairing
    fate: Fate

    @property
    def helps(self) -> bool:
        return self.pairing.gain > 0

    @property
    def sentence(self) -> str:
        """Its result, as in "mends 3, breaks 1; this case is mended"."""
        return say("common.clauses", clauses=[self.pairing.sentence, say(f"edits.fate.{self.fate}")])

    def as_json(self) -> Json:
        described = {"number": self.number, "kind": self.edit.kind, "title": self.edit.title, "changes": self.changes}
        return described | {"this_case": self.fate} | self.pairing.model_dump()


@dataclass(frozen=True)
class TriedEdits:
    edits: tuple[TriedEdit, ...] = ()
    """Those that were tried to the end, with the largest gain first."""
    planned: int = 0
    notes: tuple[str, ...] = ()
    """What they were tried on, and why an edit is missing."""
    stopped: bool = False

    @property
    def complete(self) -> bool:
        """Every edit was tried, and every case got an answer."""
        unanswered = any(tried.pairing.no_answer or tried.fate == "no_answer" for tried in self.edits)
        return len(self.edits) == self.planned and not self.stopped and not unanswered

    def as_json(self) -> Json:
        return {"edits": [tried.as_json() for tried in self.edits], "edit_notes": list(self.notes)}


def try_edits(
    explanation: Explanation, asked: Preset, preset: Preset, suite: Suite | None, cancel: Event, pace: Pace
) -> Generator[Progress | TriedEdits]:
    """Yields progress, and the edits so far after each one. The last of these is final.

    `asked` is the preset that was explained, with its input. `preset` is the one to edit, which is the same on the
    Bench, and for a suite's run is the one without the case's tools and system prompt (`preset_behind`).
    """
    backend = open_backend(preset.backend, pace.keys(preset.backend))
    yield from backend.prepare(cancel)
    listed = case_in_suite(asked, explanation.expected, preset, suite) if suite else None
    case = listed or case_of(asked, explanation.expected, preset)
    proposals = propose(explanation, case, preset, backend.model)
    edits = proposals.edits
    notes = proposals.notes
    alone = suite_of(case, say("edits.one_run"))
    if suite is None and any(edit.kind == "add_example" for edit in edits):
        edits = [edit for edit in edits if edit.kind != "add_example"]
        notes.append(say("edits.not_offered.needs_suite"))
    if not edits:
        yield TriedEdits(notes=(say("edits.none"), *notes), stopped=cancel.is_set())
        return
    with SuiteRunner(cancel, pace) as runner:
        trial = _Trial(Trier(runner), preset, suite or alone, alone, cancel)
        notes.insert(0, _scope(suite, listed))
        if suite and not pace.fresh and (recalled := trial.trier.recall(preset, suite, backend.model)):
            notes.append(recalled)
            # So that to ask again, as one does to apply an edit, sends nothing twice.
            for edit in edits:
                trial.trier.recall(edit.applied_to(preset), suite, backend.model)
        if asked.decode_in_use().temperature != 0:
            notes.append(say("edits.sampled"))
        so_far = TriedEdits(planned=len(edits), notes=tuple(notes))
        yield so_far
        for tried in trial.run(edits):
            if isinstance(tried, Progress):
                yield tried
                continue
            so_far = replace(so_far, edits=tuple(sorted((*so_far.edits, tried), key=_rank)))
            yield so_far
        if len(so_far.edits) == len(edits):
            runner.finish()
        else:
            stop_note = say("edits.stopped", count=len(so_far.edits), planned=len(edits))
            so_far = replace(so_far, stopped=True, notes=(*so_far.notes, stop_note))
    yield so_far


def _scope(suite: Suite | None, listed: Case | None) -> str:
    if suite is None:
        return say("edits.scope.alone")
    if listed:
        return say("edits.scope.suite", suite=suite.name, count=len(suite), id=listed.id)
    return say("edits.scope.beside", suite=suite.name, count=len(suite))


def _rank(tried: TriedEdit) -> tuple[int, bool, int]:
    return -tried.pairing.gain, tried.fate != "mended", len(tried.pairing.breaks)


@dataclass(frozen=True)
class _Trial:
    """The edits for one case, as they are tried."""

    trier: Trier
    preset: Preset
    suite: Suite
    alone: Suite
    """The case in question. Where it is in `suite` too, it is not sent twice."""
    cancel: Event

    def run(self, edits: list[Edit]) -> Generator[Progress | TriedEdit]:
        """Yields each edit that was tried to the end. Half a suite says too little, so a stopped one is left out."""
        before, before_alone = yield from self._measure(self.preset, say("edits.unedited"))
        for number, edit in enumerate(edits, 1):
            if self.cancel.is_set():
                return
            label = say("edits.trying", number=number, planned=len(edits))
            after, after_alone = yield from self._measure(edit.applied_to(self.preset), label)
            if after.report.stopped or after_alone.report.stopped:
                return
            fate = _fate(paired(before_alone, after_alone, self.alone), after_alone)
            yield TriedEdit(edit, number, edit.changes(self.preset), paired(before, after, self.suite), fate)

    def _measure(self, preset: Preset, label: str) -> Generator[Progress, None, tuple[Side, Side]]:
        on_suite = yield from self.trier.measure(preset, self.suite, label)
        if self.suite is self.alone:
            return on_suite, on_suite
        on_case = yield from self.trier.measure(preset, self.alone, label)
        return on_suite, on_case


def _fate(pairing: Pairing, after: Side) -> Fate:
    """Reads the pairing of the one case in question."""
    if pairing.examples:
        return "example"
    if not pairing.judged:
        return "no_answer"
    if pairing.mends:
        return "mended"
    if pairing.breaks:
        return "broken"
    return "already_right" if after.report.passed else "still_wrong"
