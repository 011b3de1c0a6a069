"""This module finds what shows only across steps. It reads a few numbers of each, so that a list can show it too."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from workbench.conversations.transcript import Transcript, key_of
from workbench.diagnosis.faults import all_codes, is_unjudged
from workbench.types.conversation import MarkCode
from workbench.types.findings import KINDS, Kind
from workbench.types.record import Run

_TIMES = 3
"""A call is marked when it is made this often in a row, and a prompt's start when it differs in this many steps."""
_LONGEST_CYCLE = 3
"""A model may also go round and round a few calls."""


class Signs(NamedTuple):
    """Signs are what the marks and the verdict need of one run."""

    is_faulty: bool
    has_lost: bool
    start: int
    """A key for the system prompt, the tools and the first turn."""
    calls: int
    """A key for the reply's calls, or 0."""
    calls_made: int
    calls_echoed: int
    """How many calls the assistant's last turn in the request holds."""
    results: int
    """How many results follow that turn."""
    is_after_user: bool
    is_warned: bool = False
    is_unjudged: bool = False

    @classmethod
    def of(cls, transcript: Transcript) -> Self:
        run = transcript.run
        turns = transcript.turns
        calls = transcript.reply.calls if run.usable else []
        echo = next((turn for turn in reversed(turns) if turn.role == "assistant"), None)
        echoed = echo.calls if echo else []
        after_echo = transcript.messages[echo.place if echo else 0 :]
        answered = [message.call_id for message in after_echo if message.role == "tool"]
        # Some APIs give a call no id, and its result the tool's name or nothing.
        has_ids = bool(echoed) and all(call.id not in ("", call.name) for call in echoed)
        known = {"", *(call.id for call in echoed), *(call.name for call in echoed)}
        return cls(
            is_faulty=_is_faulty(run),
            has_lost="prompt_dropped" in all_codes(run),
            start=_start(transcript),
            calls=transcript.reply.key if calls else 0,
            calls_made=len(calls),
            calls_echoed=len(echoed),
            results=sum(call_id in known or not has_ids for call_id in answered),
            is_after_user=bool(turns) and turns[-1].role == "user",
            is_warned=any(_warns_of_a_fault(KINDS[finding.code]) for finding in run.findings),
            is_unjudged=is_unjudged(run),
        )


class Placed(NamedTuple):
    """This is a step's signs, with the index of the step that it goes straight on from."""

    signs: Signs
    previous: int | None


class Found(NamedTuple):
    code: MarkCode
    indexes: list[int]


def marks_in(steps: Sequence[Placed]) -> list[Found]:
    """Returns the marks in the order of their first steps."""
    found = [*_repeats(steps), *_unanswered(steps), *_changing_starts(steps)]
    return sorted(found, key=lambda mark: mark.indexes[0])


def _warns_of_a_fault(kind: Kind) -> bool:
    return kind.is_warning and kind.family != "suspicion"


def _is_faulty(run: Run) -> bool:
    """A fault that the proxy mended is none for the conversation, which went on without it."""
    if is_unjudged(run):
        return False
    result = run.delivery.result if run.delivery else None
    if not run.usable or result == "failed" or "prompt_dropped" in all_codes(run):
        return True
    codes = {finding.code for finding in run.findings}
    if run.tool_calls:
        # Agents often say "Let me check." first. Beside a call in the server's own field, that harms no application.
        codes.discard("prose_outside_call")
    families = {KINDS[code].family for code in codes if not KINDS[code].is_warning}
    return result is None and bool(families & {"leak", "syntax", "server"})


def _start(transcript: Transcript) -> int:
    first = transcript.turns[0] if transcript.turns else None
    leading = transcript.messages[: first.place] if first else transcript.messages
    request = transcript.run.rounds[0].request if transcript.run.rounds else {}
    starts_on_the_server = request.get("previous_response_id") or request.get("conversation")
    first_key = first.key if first and not starts_on_the_server else 0
    return key_of(transcript.tools, first_key, *(message.text for message in leading))


def _repeats(steps: Sequence[Placed]) -> Iterator[Found]:
    """Yields each stretch of steps that only make the same calls again, with no word from the user between."""
    stretches: list[set[int]] = []
    for index, step in enumerate(steps):
        cycle = _cycle_up_to(steps, index) if step.signs.calls else []
        if cycle and stretches and stretches[-1].intersection(cycle):
            stretches[-1].update(cycle)
        elif cycle:
            stretches.append(set(cycle))
    for stretch in stretches:
        yield Found("repeated_call", sorted(stretch))


def _cycle_up_to(steps: Sequence[Placed], last: int) -> list[int]:
    """Returns the steps of a cycle of calls that has gone round often enough when it gets to this one."""
    line = [last]
    calls = [steps[last].signs.calls]
    while len(line) < _TIMES * _LONGEST_CYCLE:
        signs, previous = steps[line[-1]]
        if previous is None or signs.is_after_user or not steps[previous].signs.calls:
            break
        line.append(previous)
        calls.append(steps[previous].signs.calls)
        if len(calls) > _LONGEST_CYCLE and calls[-1] not in calls[:_LONGEST_CYCLE]:
            break
    for period in range(1, _LONGEST_CYCLE + 1):
        length = period * _TIMES
        if calls[:length] == calls[:period] * _TIMES:
            return line[:length]
    return []


def _unanswered(steps: Sequence[Placed]) -> Iterator[Found]:
    """The last step's calls are not marked, since their results may be on the way."""
    indexes = []
    for index, (signs, previous) in enumerate(steps):
        made_before = 0 if previous is None else steps[previous].signs.calls_made
        if signs.results < max(signs.calls_echoed, made_before):
            indexes.append(index)
    if indexes:
        yield Found("unanswered_call", indexes)


def _changing_starts(steps: Sequence[Placed]) -> Iterator[Found]:
    """One change, as when an agent hands over to another, costs the cache only once."""
    changes_in_a_row: dict[int, int] = {}
    marked: set[int] = set()
    for index, (signs, previous) in enumerate(steps):
        if previous is None or signs.start == steps[previous].signs.start:
            continue
        changes_in_a_row[index] = changes_in_a_row.get(previous, 0) + 1
        if changes_in_a_row[index] >= _TIMES - 1:
            marked.update((previous, index))
    if marked:
        yield Found("changing_start", sorted(marked))
