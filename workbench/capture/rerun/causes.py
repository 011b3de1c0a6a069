"""This module finds a fault's cause: it changes one thing at a time, and sees which change removes the fault."""

import math
import threading
from collections.abc import Generator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent, stops_sent
from workbench.backends.apis.stop_words import limit_stated
from workbench.backends.apis.values import values_at
from workbench.backends.protocol import Progress
from workbench.capture.rerun.faults import LOST_PROMPT, SAME_REPLY, Fault, described
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.room import tokens_read
from workbench.capture.rerun.trials import Trial, larger_cap, trials_for, window_trial, with_cap
from workbench.capture.searches import store_search
from workbench.diagnosis.faults import all_codes
from workbench.engine.events import Event
from workbench.messages import Message, say
from workbench.types.inquiry import Inquiry, ProvenStop, TrialResult, TrialSummary
from workbench.types.record import Run

SAMPLES = 3
"""By default, a search sends each version of the request so many times."""

_MOST_CAP_TRIES = 5
_MOST_WINDOW_TRIES = 3
_LIMITS = ("max_tokens", "context_full", "server_limit")
_MOVED = 1.2
"""A cut has moved only if the reply is more than so many times as long, since some counts are estimates."""
_HEADROOM = 1.5
"""The advised cap is the longest reply times this, rounded up to a multiple of `_CAP_STEP`."""
_CAP_STEP = 64


def returned_faults(unchanged: Repeats) -> list[Fault]:
    """Returns the reported faults that came back. The user says that the reply is wrong, so the same reply counts."""
    returned = [fault for fault in unchanged.sought if unchanged.showing(fault)]
    if not returned and unchanged.showing(SAME_REPLY):
        return [SAME_REPLY]
    return returned


@dataclass
class Search:
    """A search reruns a request unchanged, and then once for each suspect if the fault came back.

    A suspect is a possible cause, such as the cap or a stop string, and `trials` lists them. A cure is a trial whose
    change removed the fault.
    """

    unchanged: Repeats
    trials: list[Trial] = field(default_factory=list)
    done: bool = False
    created: datetime = field(default_factory=lambda: datetime.now(UTC))

    def events(self, cancel: threading.Event) -> Generator[Event]:
        """Runs the search and yields its events. At its end, what it found is stored with the original run."""
        change = self.unchanged.sending.change
        yield Progress(say("rerun.progress.trying", change=change) if change else say("rerun.progress.unchanged"))
        yield from self.unchanged.events(cancel)
        if self.faults and not cancel.is_set():
            faulty_runs = self.unchanged.showing(self.faults[0])
            self.trials = list(trials_for(self.unchanged, faulty_runs[0], self.faults))
        for number, trial in enumerate(self.trials):
            if trial.repeats and not cancel.is_set():
                doing = say("rerun.progress.trying", change=trial.repeats.sending.change)
                yield Progress(doing, number / len(self.trials))
                if trial.suspect in ("cap", "stop"):
                    yield from self._follow_the_cut(trial, trial.repeats, cancel)
                elif trial.suspect == "window" and LOST_PROMPT in self.faults:
                    yield from self._follow_the_loss(trial, trial.repeats, cancel)
                yield from trial.repeats.events(cancel)
        self.done = not cancel.is_set()
        if self.done and self.unchanged.tests:
            store_search(self.unchanged.sending.original, self.inquiry())

    @property
    def faults(self) -> list[Fault]:
        return returned_faults(self.unchanged)

    def inquiry(self) -> Inquiry:
        """Returns what the search has found so far."""
        cures = [trial for trial in self.trials if self._faults_removed(trial)]
        cure = max(cures, key=self._faults_removed, default=None)
        trials = [Trial("unchanged", self.unchanged), *self.trials]
        begun_or_skipped = [trial for trial in trials if not trial.repeats or trial.repeats.runs]
        return Inquiry(
            created=self.created,
            url=self.unchanged.sending.settings.base_url.partition("?")[0],
            model=self.unchanged.runs[0].model.label if self.unchanged.runs else "",
            stop=self._proven_stop(cure) if cure and cure.suspect == "stop" else None,
            conclusions=list(self._conclusions()) if self.done else [],
            fix=self._advice(cure) if cure else "",
            fixed_run=cure.repeats.tests[0].id if cure and cure.repeats else None,
            same_reply=self.faults == [SAME_REPLY],
            trials=[self._summary(trial) for trial in begun_or_skipped],
        )

    def _faults_removed(self, trial: Trial) -> int:
        return sum(trial.removes(fault) for fault in self.faults)

    def _follow_the_cut(self, trial: Trial, repeats: Repeats, cancel: threading.Event) -> Generator[Event]:
        """Reruns once at each larger cap, for as long as the cut moves with it. The last cap then gets its repeats.

        A reply that a stop string no longer ends may run into the cap too.
        """
        base = repeats.sending if trial.suspect == "stop" else self.unchanged.sending
        reached = max(map(_length, self.unchanged.showing(self.faults[0])))
        for _ in range(_MOST_CAP_TRIES):
            trial.repeats = repeats
            yield from Repeats(repeats.sending, 1, repeats.runs).events(cancel)
            if not repeats.runs:
                return
            run = repeats.runs[0]
            round_ = run.rounds[0]
            # A server that refuses the larger cap may name its own limit, which is then the next cap to try.
            cap = limit_stated(round_.signals.failure.message) if round_.signals.failure else None
            is_cut_later = round_.ending.cause in _LIMITS and _length(run) > reached * _MOVED
            if is_cut_later and "repetition_loop" not in all_codes(run):
                reached = _length(run)
                trial.moved_to = reached
                cap = larger_cap(round_) if round_.ending.cause == "max_tokens" else None
                repeats.planned = 1  # More of these would only cost tokens.
            if not cap or cap <= reached or cap == cap_sent(repeats.sending.request):
                return
            repeats = Repeats(with_cap(base, cap), self.unchanged.planned)

    def _follow_the_loss(self, trial: Trial, repeats: Repeats, cancel: threading.Event) -> Generator[Event]:
        """Reruns once at each larger window while the prompt still loses something, since its size may be a guess."""
        faulty = self.unchanged.showing(LOST_PROMPT)[0]
        for _ in range(_MOST_WINDOW_TRIES):
            yield from Repeats(repeats.sending, 1, repeats.runs).events(cancel)
            still_lossy = repeats.showing(LOST_PROMPT)
            if not still_lossy:
                return
            wider = window_trial(self.unchanged, faulty, still_lossy[0].rounds[0].budget.window)
            if not wider.repeats or wider.repeats.sending == repeats.sending:
                return
            repeats = wider.repeats
            trial.repeats = repeats
            trial.advice = wider.advice

    def _summary(self, trial: Trial) -> TrialSummary:
        repeats = trial.repeats
        if not repeats:
            return TrialSummary(suspect=trial.suspect, result="skipped", detail=trial.advice)
        result = self._result(trial, repeats)
        detail = repeats.summary(self.faults)
        run = (repeats.tests or repeats.runs)[0]
        return TrialSummary(
            suspect=trial.suspect, change=repeats.sending.change, result=result, detail=detail, run=run.id
        )

    def _result(self, trial: Trial, repeats: Repeats) -> TrialResult:
        if trial.suspect != "unchanged" and any(map(trial.explains, self.faults)):
            return "removes" if self._faults_removed(trial) else "moves"
        if not repeats.tests:
            return "untested"
        is_settled = self.faults and all(map(repeats.showing, self.faults))
        return "stays" if is_settled or len(repeats.runs) >= repeats.planned else "unfinished"

    def _conclusions(self) -> list[Message]:
        if not self.unchanged.tests:
            return [self.unchanged.summary()]
        count = len(self.unchanged.tests)
        change = self.unchanged.sending.change
        if not self.faults and change:
            return [say("rerun.did_not_return_changed", count=count, change=change)]
        if not self.faults:
            return [say("rerun.did_not_return", count=count)]
        by_cures: dict[tuple[str, ...], list[Fault]] = {}
        for fault in self.faults:
            suspects = tuple(trial.suspect for trial in self.trials if trial.explains(fault))
            by_cures.setdefault(suspects, []).append(fault)
        conclusions = [say("common.sentences", sentences=self._about(faults)) for faults in by_cures.values()]
        if change:
            conclusions.append(say("rerun.all_changed", change=change))
        return conclusions

    def _about(self, faults: list[Fault]) -> list[str]:
        """Returns the sentences about faults that the same changes remove."""
        fault = faults[0]
        clauses = [described(each) for each in faults]
        cures = [trial for trial in self.trials if trial.explains(fault)]
        if not cures:
            return [say("rerun.no_single_change", faults=clauses), *self._still_suspect(fault)]
        # A change that removes the fault comes before one that only moves it.
        best, *others = sorted(cures, key=lambda trial: not trial.removes(fault))
        sentences = [say(f"rerun.cause.{best.suspect}", faults=clauses), self._advice(best)]
        if best.suspect != "window":
            sentences += self._untried_window(fault)
        elif LOST_PROMPT in faults:
            sentences.insert(1, _whole_prompt_was_read(best))
        other_suspects = [say(f"rerun.suspect.{trial.suspect}") for trial in others if trial.removes(fault)]
        if other_suspects:
            sentences.append(say("rerun.also_removed", suspects=other_suspects))
        seen = len(self.unchanged.showing(fault))
        total = len(self.unchanged.tests)
        if seen < total:
            sentences.append(say("rerun.may_be_chance", seen=seen, total=total))
        return sentences

    def _still_suspect(self, fault: Fault) -> list[str]:
        """Returns the sentences about what the search could not rule out."""
        tried = [trial.repeats for trial in self.trials if trial.repeats]
        notes = self._untried_window(fault)
        untested = [repeats.sending.change for repeats in tried if not repeats.tests]
        if untested:
            notes.append(say("rerun.changes_untested", changes=untested))
        return notes

    def _untried_window(self, fault: Fault) -> list[str]:
        """Returns what to do about a window that the reruns ran out of, where the search could not enlarge it."""
        tried = [trial.repeats for trial in self.trials if trial.repeats]
        endings = {run.rounds[0].ending.cause for repeats in (self.unchanged, *tried) for run in repeats.tests}
        if fault != LOST_PROMPT and "context_full" not in endings:
            return []
        untried = [trial for trial in self.trials if trial.suspect == "window" and not trial.repeats]
        return [say("rerun.window_untried", advice=trial.advice) for trial in untried]

    def _advice(self, trial: Trial) -> str:
        assert trial.repeats
        advice = [trial.advice] if trial.advice else []
        stop = self._stop_that_matched(trial.repeats.runs[0]) if trial.suspect == "stop" else None
        if stop:
            advice = [say("rerun.advice.stop", stop=repr(stop))]
        if trial.suspect == "cap" or trial.moved_to:
            advice.append(self._cap_advice(trial, trial.repeats))
        return advice[0] if len(advice) == 1 else say("common.sentences", sentences=advice)

    def _cap_advice(self, trial: Trial, repeats: Repeats) -> Message:
        if not self._faults_removed(trial):
            return say("rerun.advice.cap_moves", tokens=trial.moved_to)
        request = repeats.sending.request
        needed = max(map(_length, repeats.tests))
        name = next(path for path in APIS[repeats.sending.api].paths("max_tokens") if any(values_at(request, [path])))
        with_headroom = _CAP_STEP * math.ceil(needed * _HEADROOM / _CAP_STEP)
        cap = min(with_headroom, cap_sent(request) or 0)
        return say("rerun.advice.cap", needed=needed, name=name, cap=cap)

    def _proven_stop(self, trial: Trial) -> ProvenStop | None:
        """Returns the stop string that cut the reported reply, if a rerun without stop strings wrote it and went on.

        The proof is certain only where the rerun's text before that string is the reported reply.
        """
        assert trial.repeats
        reported = self.unchanged.sending.original.text.strip()
        proofs = []
        for whole in trial.repeats.tests:
            stop = self._stop_that_matched(whole)
            if not stop:
                continue
            before, _, after = whole.text.partition(stop)
            if after.strip():
                proofs.append(ProvenStop(text=stop, certain=before.strip() == reported))
        return max(proofs, key=lambda proof: proof.certain, default=None)

    def _stop_that_matched(self, whole: Run) -> str | None:
        """Returns the stop string that occurs first in a reply that came without any."""
        stops = [stop for stop in stops_sent(self.unchanged.sending.request) if stop in whole.text]
        return min(stops, key=whole.text.index, default=None)


def _whole_prompt_was_read(trial: Trial) -> Message:
    assert trial.repeats
    change = trial.repeats.sending.change
    read = tokens_read(trial.repeats.tests[0])
    if not trial.read_before:
        return say("rerun.lost_nothing", change=change, read=read)
    return say("rerun.lost_nothing_against", change=change, read=read, before=trial.read_before)


def _length(run: Run) -> int:
    return run.rounds[0].usage.completion_tokens or 0
