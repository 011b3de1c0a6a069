"""This module holds the answer as it stood after one round, and names the fault in it that is proven."""

from dataclasses import dataclass
from typing import Literal, Self

from workbench.diagnosis.answer import PlacedRound, answer_rounds, ending_round, joined
from workbench.diagnosis.result import promises_a_call
from workbench.engine.recovery import call_was_broken
from workbench.parsing.reply import Reply, Rules
from workbench.types.diagnosis import Diagnosis
from workbench.types.rounds import Ending, Round
from workbench.types.vocabulary import CUTS, USABLE

Fault = Literal["cut", "invalid", "server"]
"""`server` is an error, a filter or an unknown reason."""


@dataclass(frozen=True)
class Answer:
    """An answer is one attempt's rounds so far, joined and diagnosed."""

    reply: Reply
    diagnosis: Diagnosis
    rules: Rules
    ending: Ending
    rounds: list[PlacedRound]
    """These rounds wrote the answer."""

    @classmethod
    def of(cls, rounds: list[Round], diagnosis: Diagnosis, rules: Rules) -> Self:
        return cls(joined(rounds), diagnosis, rules, ending_round(rounds).ending, list(answer_rounds(rounds)))

    @property
    def last_round(self) -> Round:
        return self.rounds[-1].round

    @property
    def holds_a_call(self) -> bool:
        """Tells whether the answer holds any call, even a cut or an invalid one."""
        return bool(self.reply.tool_calls) or self.diagnosis.parts.calls_in_text

    @property
    def is_due_a_call(self) -> bool:
        """Tells whether the answer holds a call, had to hold one, or is said to hold one."""
        is_promised = promises_a_call(self.ending) or call_was_broken(self.last_round)
        return self.holds_a_call or self.rules.call_required or is_promised

    @property
    def fault(self) -> Fault | None:
        """Returns the proven fault. What the parser only suspects, such as a bracket left open in prose, is none."""
        if self.ending.cause in ("error", "filtered", "unknown"):
            return "server"
        if self.ending.cause in (*CUTS, "cancelled") or self._is_left_open:
            return "cut"
        # Only a reply that has to be a call, or JSON under a schema, can be invalid.
        is_due_a_form = self.is_due_a_call or self.rules.schema is not None
        return "invalid" if is_due_a_form and self.diagnosis.outcome not in USABLE else None

    @property
    def _is_left_open(self) -> bool:
        """Tells whether a call or JSON is unfinished, other than JSON that the application's own stop string ended."""
        at_own_stop = any(found.code == "cut_by_stop" for found in self.diagnosis.findings)
        return self.diagnosis.parts.left_open and (self.holds_a_call or not at_own_stop)
