"""This module has the form of the Reproduce tab in which a fact of a paste is corrected, added or set aside."""

import json
from collections.abc import Callable

from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.stop_words import NO_REASON
from workbench.capture.corrections import Corrections, corrections_of
from workbench.capture.facts.strings import unescaped
from workbench.capture.facts.vocabulary import PHRASES
from workbench.types.record import Run
from workbench.types.rounds import Usage
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action

_COUNTS = ("cap", "window", "prompt_tokens", "output_tokens")
_MOST_TOKENS = 999_999_999


class FactsForm(Panel):
    template = "reproduce/facts"

    def __init__(self, desk: Desk, name: str, apply: Callable[[Corrections], None]) -> None:
        super().__init__(desk, name)
        self._apply = apply
        self._run_id = ""
        self._as_read: dict[str, str] = {}
        """The text that each field was filled with, by kind of fact. A field that differs from it is a correction."""
        self.statements: list[str] = []
        """The kinds of sentence that the paste holds, such as a dropped connection."""
        self.corrected: list[str] = []
        """The kinds of fact that are no longer as the paste has them."""

    def target(self) -> str:
        return self._run_id

    def fill(self, run: Run) -> None:
        self._run_id = run.id
        if not run.rounds:
            return
        kinds = {fact.kind for fact in run.capture.facts} if run.capture else set()
        self._as_read = _field_texts(run)
        self.corrected = list(corrections_of(run))
        stated = {*kinds, *self.corrected}
        self.statements = list(dict.fromkeys(kind for kind, _ in PHRASES if kind in stated))
        ticked = [kind for kind in self.statements if kind in kinds]
        self.fields = {**self._as_read, "statements": ticked}
        self.problem = None

    @action
    def correct(self) -> None:
        """Applies what the user changed. None keeps a fact as the paste has it, and an empty list sets it aside."""
        ticked = self.chosen("statements")
        corrections: dict[str, list[str] | None] = {}
        for kind in self.statements:
            corrections[kind] = None if kind in ticked else []
        for kind, as_read in self._as_read.items():
            if self.text(kind) != as_read:
                corrections[kind] = self._values(kind)
        self._apply(corrections)

    @action
    def undo(self) -> None:
        """Takes back every correction, by setting each corrected kind to None."""
        self._apply(dict.fromkeys(self.corrected))

    def _values(self, kind: str) -> list[str]:
        """Returns the typed values for a kind of fact. An empty field gives none, which sets the fact aside."""
        text = self.text(kind)
        if not text.strip():
            return []
        if kind in _COUNTS:
            return [str(self.number(kind, 0, _MOST_TOKENS))]
        if kind == "stop":
            return [unescaped(line) for line in text.splitlines() if line]
        if kind == "reply":
            return [text]
        return [text.strip()]


def _field_texts(run: Run) -> dict[str, str]:
    """Returns the text of the form's field for each kind of fact, from the run's first round."""
    round_ = run.rounds[0]
    signals = round_.signals
    usage = signals.usage or Usage()
    # A stop sequence may hold a line break, so each is escaped as in JSON, without the quotes.
    stops = [json.dumps(stop, ensure_ascii=False)[1:-1] for stop in stops_sent(round_.request)]
    values = {
        "reason": None if signals.finish_reason == NO_REASON else signals.finish_reason,
        "cap": round_.budget.cap,
        "window": round_.budget.window,
        "prompt_tokens": usage.prompt_tokens,
        "output_tokens": usage.completion_tokens,
        "model": run.model.name,
        "stop": "\n".join(stops),
        "error": signals.failure.message if signals.failure else None,
        "reply": round_.text,
    }
    return {kind: "" if value is None else str(value) for kind, value in values.items()}
