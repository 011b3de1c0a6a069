"""This module puts a conversation together from its steps, whether they are stored or are runs in memory."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple, get_args

from workbench.conversations.marks import Placed, Signs, marks_in
from workbench.conversations.matching import Evidence, Link, link_between
from workbench.conversations.step_record import StepRecord
from workbench.conversations.trail import Trail
from workbench.conversations.transcript import Transcript
from workbench.conversations.wording import loss_at, verdict_on, worded
from workbench.types.conversation import (
    Conversation,
    LargePart,
    Mark,
    PartKind,
    PromptPart,
    Relation,
    Step,
    StepMessage,
)
from workbench.types.record import Run

_LARGEST_NAMED = 5


class Entry(NamedTuple):
    """An entry is one run as it stands in its conversation."""

    run_id: str
    trail: Trail
    signs: Signs
    record: StepRecord
    """It holds only the messages that are new."""
    previous: int | None
    """The index of the entry that it goes on from."""
    link: Link


def conversation_of(runs: Sequence[Run]) -> Conversation:
    """Returns the conversation whose steps are these runs, in this order, with whole texts. There must be one."""
    entries: list[Entry] = []
    for run in runs:
        transcript = Transcript(run)
        trail = Trail.of(transcript)
        previous, link = _best_link(entries, trail)
        with_system = previous is None or entries[previous].trail.system != trail.system
        record = StepRecord.of(transcript, link.shared, with_system=with_system)
        entries.append(Entry(run.id, trail, Signs.of(transcript), record, previous, link))
    return assembled(runs[0].links.conversation or runs[0].id, entries)


def assembled(conversation_id: str, entries: Sequence[Entry]) -> Conversation:
    def record_at(index: int) -> StepRecord:
        return entries[index].record

    placed = [Placed(entry.signs, entry.previous if entry.link.is_direct else None) for entry in entries]
    found = marks_in(placed)
    marks = [worded(mark, record_at) for mark in found]
    steps = _steps(entries, marks)
    kinds = get_args(PartKind)
    parts = dict.fromkeys(part for step in steps for part in step.parts)
    return Conversation(
        id=conversation_id,
        steps=steps,
        verdict=verdict_on(placed, found, record_at),
        first_fault=next((step.run_id for step in steps if step.is_faulty), None),
        marks=marks,
        parts=sorted(parts, key=lambda part: kinds.index(part.kind)),
        largest=_largest(steps),
        window=next((step.window for step in reversed(steps) if step.window), None),
    )


def _best_link(earlier: Sequence[Entry], trail: Trail) -> tuple[int | None, Link]:
    previous = None
    best = Link()
    for index in reversed(range(len(earlier))):
        link = link_between(earlier[index].trail, trail)
        if link and link.strength > best.strength:
            previous = index
            best = link
        if best.evidence >= Evidence.EXACT:
            break
    return previous, best


def _steps(entries: Sequence[Entry], marks: Sequence[Mark]) -> list[Step]:
    marks_at = defaultdict(list)
    for mark in marks:
        for number in mark.steps:
            marks_at[number].append(mark)
    steps: list[Step] = []
    scale = 1.0
    sized = zip(entries, _relations(entries), _estimates(entries), strict=True)
    for number, (entry, relation, estimates) in enumerate(sized, 1):
        record = entry.record
        # A step that nothing counted is taken to be as far from its estimate as the last one that was counted.
        if record.total and estimates:
            scale = record.total / estimates.total()
        step = Step(
            number=number,
            run_id=entry.run_id,
            previous=None if entry.previous is None else entry.previous + 1,
            relation=relation,
            model=record.model,
            outcome=record.outcome,
            verdict=record.verdict,
            is_faulty=entry.signs.is_faulty,
            is_unjudged=bool(entry.signs.is_unjudged),
            repair_result=record.repair_result,
            findings=record.findings,
            marks=marks_at[number],
            messages=[] if relation == "retry" else _messages(entry, entries, scale),
            reply=record.reply,
            reply_chars=record.reply_chars,
            calls=record.calls,
            parts=_scaled(estimates, scale),
            is_counted=record.total_is_exact,
            reply_tokens=record.reply_tokens,
            window=record.window,
            lost=[range(start, end) for start, end in record.lost],
            loss=loss_at(number, record),
        )
        steps.append(step)
    return steps


def _relations(entries: Sequence[Entry]) -> list[Relation]:
    relations: list[Relation] = []
    requests: set[tuple[int | None, int, tuple[int, ...]]] = set()
    continued: set[int | None] = set()
    for entry in entries:
        request = (entry.previous, entry.trail.asked, tuple(entry.trail.recent))
        if request in requests and entry.trail.length:
            relations.append("retry")
        elif entry.previous is not None and entry.previous in continued:
            relations.append("branch")
        else:
            relations.append("shortened" if entry.link.is_shortened else "next")
        requests.add(request)
        continued.add(entry.previous)
    return relations


def _estimates(entries: Sequence[Entry]) -> list[Counter[PromptPart]]:
    """Returns each prompt's parts, with the earlier turns where the server holds those."""
    estimates: list[Counter[PromptPart]] = []
    for index, entry in enumerate(entries):
        parts = Counter({PromptPart(kind, tool): tokens for kind, tool, tokens in entry.record.parts})
        if entry.trail.previous_response and entry.previous is not None and entry.previous < index:
            earlier = estimates[entry.previous]
            parts.update({part: tokens for part, tokens in earlier.items() if part.kind not in ("system", "tools")})
            parts[PromptPart("replies")] += entries[entry.previous].record.reply_tokens
        estimates.append(parts)
    return estimates


def _scaled(estimates: Counter[PromptPart], scale: float) -> dict[PromptPart, int]:
    """It rounds the running sum, so that the parts add up to the total exactly."""
    parts = {}
    estimated = 0
    given = 0
    for part, tokens in estimates.items():
        estimated += tokens
        parts[part] = round(estimated * scale) - given
        given += parts[part]
    return parts


def _messages(entry: Entry, entries: Sequence[Entry], scale: float) -> list[StepMessage]:
    is_echoed = entry.previous is not None and entry.trail.echoes(entries[entry.previous].trail)
    record = entry.record.without_echo(entry.trail.echo_at) if is_echoed else entry.record
    return [message._replace(tokens=round(message.tokens * scale)) for _, message in record.messages]


def _largest(steps: Sequence[Step]) -> list[LargePart]:
    peak = max(steps, key=lambda step: step.prompt_tokens)
    messages = [(step.number, message) for step in steps[: peak.number] for message in step.messages]
    largest = []
    for part, tokens in Counter(peak.parts).most_common(_LARGEST_NAMED):
        own = [(number, message) for number, message in messages if message.part == part]
        if own:
            number, message = max(own, key=lambda numbered: numbered[1].tokens)
            largest.append(LargePart(part, tokens, number, message.place))
        else:
            largest.append(LargePart(part, tokens, peak.number, None))
    return largest
