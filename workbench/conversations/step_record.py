"""This module keeps what a thread shows of one run, so that opening a conversation need not read its requests."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from typing import Self

from workbench.backends.window.sizes import TOKENS_A_TURN
from workbench.conversations.losses import loss_in
from workbench.conversations.memo import remembered
from workbench.conversations.transcript import Said, Transcript, is_own
from workbench.messages.stored import ModelWithMessages
from workbench.prompt.estimate import estimate
from workbench.types.conversation import PartKind, PromptPart, ShownCall, StepMessage
from workbench.types.diagnosis import Finding, ToolCall
from workbench.types.rounds import Round
from workbench.types.vocabulary import Outcome, RepairResult

KEPT_CHARS = 240
"""A stored step keeps this much of each text. The run has the rest."""


class StepRecord(ModelWithMessages):
    """Its token counts are estimates. `total` is what they should add up to."""

    model: str
    outcome: Outcome
    verdict: str
    repair_result: RepairResult | None = None
    findings: list[Finding] = []
    messages: list[tuple[int, StepMessage]] = []
    """Each comes with the index of its turn. Those of turns before `kept_from` are left out."""
    kept_from: int = 0
    has_system: bool = True
    """The system prompt is among the messages, if there is one."""
    has_echo: bool = True
    """The words and calls of the assistant's last turn are kept too, and not only their size."""
    reply: str = ""
    reply_chars: int = 0
    calls: list[ShownCall] = []
    parts: list[tuple[PartKind, str, int]] = []
    total: int | None = None
    total_is_exact: bool = False
    reply_tokens: int = 0
    window: int | None = None
    lost: list[tuple[int, int]] = []
    loss: str = ""
    """What the prompt lost, as words that follow a subject."""
    loss_is_inferred: bool = False

    @classmethod
    def of(cls, transcript: Transcript, shared: int = 0, *, with_system: bool = True, cut: int | None = None) -> Self:
        """Returns the record without the first `shared` turns, and with `cut` characters at most of each text."""
        run = transcript.run
        first = next((round_ for round_ in run.rounds if round_.kind == "first"), None) or Round()
        loss = loss_in(run)
        total, total_is_exact = _total(first, has_lost=bool(loss.what))
        reply = transcript.reply
        fit = first.prompt_fit
        return cls(
            model=run.model.label,
            outcome=run.outcome,
            verdict=run.verdict,
            repair_result=run.delivery.result if run.delivery else None,
            findings=[
                finding.model_copy(update={"evidence": _start(finding.evidence, cut)}) for finding in run.findings
            ],
            messages=_new_messages(transcript, shared, with_system=with_system, cut=cut),
            kept_from=shared,
            has_system=with_system,
            reply=reply.text[:cut],
            reply_chars=len(reply.text),
            calls=_shown(reply.calls, cut),
            parts=[(part.kind, part.tool, tokens) for part, tokens in _parts(transcript, first).items() if tokens],
            total=total,
            total_is_exact=total_is_exact,
            reply_tokens=first.usage.completion_tokens or _size(Said("assistant", reply.text, tuple(reply.calls))),
            window=(fit.window if fit else None) or first.budget.window or run.model.window,
            lost=loss.places,
            loss=loss.what,
            loss_is_inferred=loss.is_inferred,
        )

    def covers(self, shared: int, *, with_system: bool, with_echo: bool) -> bool:
        """Says whether the record has all the messages that are new after `shared` turns."""
        return self.kept_from <= shared and (self.has_system or not with_system) and (self.has_echo or not with_echo)

    def without_echo(self, echo_at: int) -> Self:
        """Returns the record without the words of that turn, which the step before holds as its reply."""
        messages = []
        for turn, message in self.messages:
            is_echo = turn == echo_at and message.role == "assistant"
            messages.append((turn, message._replace(text="", calls=(), is_echo=True) if is_echo else message))
        return self.model_copy(update={"messages": messages, "has_echo": False})

    def since(self, shared: int, *, with_system: bool) -> Self:
        """Returns the record without the messages that an earlier step has."""
        messages = [entry for entry in self.messages if _is_new(entry[1].role, entry[0], shared, with_system)]
        kept = {"kept_from": max(shared, self.kept_from), "has_system": self.has_system and with_system}
        return self.model_copy(update={"messages": messages, **kept})


def _is_new(role: str, turn: int, shared: int, with_system: bool) -> bool:
    return with_system if role == "system" else turn >= shared


def _new_messages(
    transcript: Transcript, shared: int, *, with_system: bool, cut: int | None
) -> list[tuple[int, StepMessage]]:
    starts = [turn.place for turn in transcript.turns]
    new = []
    for place, said in enumerate(transcript.messages):
        # A turn that is only an image may share the place of the one before it.
        turn = bisect_left(starts, place)
        if starts[turn : turn + 1] != [place]:
            turn = max(turn - 1, 0)
        if _is_new(said.role, turn, shared, with_system):
            calls = _shown(said.calls, cut)
            message = StepMessage(place, said.role, said.text[:cut], len(said.text), _size(said), said.tool, calls)
            new.append((turn, message))
    return new


def _start(text: str, cut: int | None) -> str:
    """A text that is short enough stays the same object, and so keeps its translations."""
    return text if cut is None or len(text) <= 2 * cut else text[:cut]


def _shown(calls: Iterable[ToolCall], cut: int | None) -> list[ShownCall]:
    return [ShownCall(call.name, call.arguments[:cut]) for call in calls]


def _parts(transcript: Transcript, first: Round) -> Counter[PromptPart]:
    by_speaker = Counter[tuple[str, str]]()
    for said in transcript.messages:
        by_speaker[said.role, said.tool] += _size(said)
    parts = Counter({PromptPart.of_message(*speaker): tokens for speaker, tokens in by_speaker.items()})
    parts[PromptPart("reasoning")] = sum(_tokens(said.reasoning) for said in transcript.messages if said.reasoning)
    if is_own(transcript.run):
        # A preset's tools, examples and schema are in none of its messages.
        budget = first.budget.parts
        parts[PromptPart("tools")] = budget.get("tools", 0)
        parts[PromptPart("system")] += budget.get("few-shot", 0) + budget.get("schema", 0)
    else:
        parts[PromptPart("tools")] = _tokens(transcript.tools)
    return parts


def _total(first: Round, *, has_lost: bool) -> tuple[int | None, bool]:
    """Returns the tokens of the whole prompt, if anything has counted them, and whether that count is exact."""
    fit = first.prompt_fit
    if has_lost and fit and fit.sent:
        return fit.sent, fit.sent_is_exact
    seen = (fit.seen if fit else None) or first.usage.prompt_tokens
    if seen and first.usage.exact and not has_lost:
        return seen, True
    if fit and fit.sent and fit.sent_is_exact:
        return fit.sent, True
    if first.budget.exact:
        return first.budget.prompt, True
    return None, False


def _size(said: Said) -> int:
    calls = sum(_tokens(f"{call.name} {call.arguments}") for call in said.calls) if said.calls else 0
    return TOKENS_A_TURN + _tokens(said.text) + calls


@remembered
def _tokens(text: str) -> int:
    return estimate([text]).tokens[0] if text else 0
