"""This module marks a run's output: it cuts each channel into pieces that each carry one set of marks.

A channel is one text of the output, such as the reasoning, the answer or a call's arguments. A mark either covers a
stretch of it, or stands at a point between two characters.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from workbench.diagnosis.answer import PREPARING, PlacedRound, answer_rounds
from workbench.messages import say
from workbench.types.diagnosis import Finding
from workbench.types.findings import KINDS, finding_label
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.thought import Place, Thought, place_in

_BLOCK_CHARS = 1000


class Piece(NamedTuple):
    """A piece becomes one `<span>`. Its label is an attribute that CSS draws, so that its text is the model's alone."""

    attributes: dict[str, str]
    text: str = ""


class _Channel(NamedTuple):
    name: str
    title: str
    text: str


def pieces(run: Run) -> list[Piece]:
    """Returns all of a run's output as pieces, each channel after its title."""
    placed = list(answer_rounds(run.rounds))
    channels = _channels(run)
    findings_in: dict[str, list[Finding]] = {channel.name: [] for channel in channels}
    for finding in run.findings:
        # What has no place of its own, such as a finding on the request, stands at the end of the answer.
        name = finding.channel if finding.channel in findings_in else "text"
        findings_in[name].append(finding)
    round_points = [(place_in(run.thought, at, at), piece) for at, piece in _round_points(placed, run.findings)]
    round_points += _budget_points(run, placed)
    result = []
    for channel in channels:
        if channel.title:
            result.append(_title(channel, run))
        points = [(at.start, piece) for at, piece in round_points if at.channel == channel.name]
        result += _cut_up(channel, findings_in[channel.name], points, placed, run.thought)
    return result


def _title(channel: _Channel, run: Run) -> Piece:
    """Returns a channel's title. That of the reasoning folds it, and does so by itself once an answer has begun."""
    attributes = {"class": "channel", "data-label": channel.title}
    if channel.name != "reasoning":
        return Piece(attributes)
    is_answered = bool(run.text.strip() or run.tool_calls)
    if is_answered:
        attributes["data-label"] = say("view.reasoning_of_length", count=len(channel.text))
    is_expanded = "false" if is_answered else "true"
    return Piece(attributes | {"role": "button", "tabindex": "0", "aria-expanded": is_expanded})


def _budget_points(run: Run, placed: list[PlacedRound]) -> list[tuple[Place, Piece]]:
    """Returns the mark that ends the reasoning, if the thinking budget closed it."""
    tokens = max((part.round.thought_closed_at or 0 for part in placed), default=0)
    if not tokens:
        return []
    end = len(run.reasoning)
    label = say("view.mark.thought_closed", count=tokens)
    return [(Place("reasoning", end, end), Piece({"class": "point seam", "data-label": label}))]


def _is_the_closed_thought(round_: Round, run: Run) -> bool:
    """Returns whether the round only wrote the thought that the budget closed, which the run's reasoning shows."""
    was_closed = any(later.thought_closed_at for later in run.rounds)
    return was_closed and round_.kind == "think" and (not round_.text.strip() or run.reasoning.strip() in round_.text)


def _channels(run: Run) -> list[_Channel]:
    channels = []
    for round_ in run.rounds:
        if round_.kind in PREPARING and not _is_the_closed_thought(round_, run):
            channels.append(_Channel(round_.kind, say(f"view.kind.{round_.kind}"), round_.text))
    is_thinking = bool(run.thought and run.thought.is_open)
    if run.reasoning or is_thinking or any(finding.channel == "reasoning" for finding in run.findings):
        channels.append(_Channel("reasoning", say("view.reasoning"), run.reasoning))
    # The answer needs a title only where something stands before it.
    answer_title = say("view.answer") if channels and run.text else ""
    channels.append(_Channel("text", answer_title, run.text))
    for index, call in enumerate(run.tool_calls):
        channels.append(_Channel(f"tool_calls.{index}", f"tool_calls[{index}] {call.name}", call.arguments))
    return channels


def round_name(round_: Round, number: int) -> str:
    return say("view.round", number=number, kind=say(f"view.kind.{round_.kind}"))


def arrivals(run: Run | None) -> list[tuple[float, int]]:
    """Returns how many characters of the answer had come by when, without the wait for the first token."""
    times: list[tuple[float, int]] = []
    began = 0.0
    chars = 0
    for placed in answer_rounds(run.rounds if run else []):
        chars += len(placed.round.prefill)
        for seconds, _, added in placed.round.chunks:
            chars += added
            times.append((round(began + seconds - (placed.round.first_token_seconds or 0), 2), chars))
        began = times[-1][0] if times else 0
    return times


def _cut_up(
    channel: _Channel,
    findings: list[Finding],
    round_points: list[tuple[int, Piece]],
    placed: list[PlacedRound],
    thought: Thought | None,
) -> Iterator[Piece]:
    """Yields a channel's text, cut wherever a mark starts or ends, with the marks that stand at a point."""
    text = channel.text
    points: dict[int, list[Piece]] = defaultdict(list)
    opening: dict[int, list[Finding]] = defaultdict(list)
    edges = {0, len(text)}
    for finding in findings:
        if finding.start is not None and finding.end is not None and finding.start < min(finding.end, len(text)):
            opening[finding.start].append(finding)
            edges |= {finding.start, min(finding.end, len(text))}
        else:
            at = len(text) if finding.start is None else min(finding.start, len(text))
            label = _point_label(finding, placed, thought)
            points[at].append(Piece(_marked([finding], "point") | {"data-label": label}))
    for at, piece in round_points:
        points[min(at, len(text))].append(piece)
    active: list[Finding] = []
    for start, end in pairwise(sorted(edges | points.keys())):
        yield from points[start]
        active = [finding for finding in active if (finding.end or 0) > start] + opening[start]
        attributes = {"data-channel": channel.name}
        if active:
            attributes |= _marked(active, "mark")
        if opening[start]:
            labels = dict.fromkeys(finding_label(finding.code) for finding in opening[start])
            attributes["data-label"] = say("view.mark.labels", labels=list(labels))
        if active:
            yield Piece(attributes, text[start:end])
        else:
            yield from _in_blocks(attributes, text, start, end)
    yield from points[len(text)]


def _in_blocks(attributes: dict[str, str], text: str, start: int, end: int) -> Iterator[Piece]:
    """Yields a long text in blocks of whole lines, so that the browser lays out only the one that grows."""
    block_attributes = attributes  # The first block may share its line with a mark.
    while (line_break := text.find("\n", start + _BLOCK_CHARS, end)) >= 0:
        yield Piece(block_attributes, text[start : line_break + 1])
        block_attributes = attributes | {"class": "lines"}
        start = line_break + 1
    if start < end:
        yield Piece(attributes, text[start:end])


def _marked(findings: list[Finding], shape: str) -> dict[str, str]:
    """Returns the attributes that show these findings. `shape` is the CSS class: `mark` for a stretch, or `point`."""
    return {
        "class": f"{shape} {KINDS[findings[-1].code].family}",
        "data-finding": " ".join(dict.fromkeys(finding.code for finding in findings)),
        "title": say("common.sentences", sentences=list(dict.fromkeys(finding.message for finding in findings))),
    }


def _point_label(finding: Finding, placed: list[PlacedRound], thought: Thought | None) -> str:
    """Returns the label of a mark at a point. That of a cut names what ended the round that fits it best."""
    if not KINDS[finding.code].marks_the_ending or not placed:
        return finding_label(finding.code)
    cut = [part for part in placed if part.round.ending.cause != "complete" and part.round.ending.evidence]
    cut = cut or placed
    here = (finding.channel, finding.start, finding.start)
    ending_here = [part for part in cut if place_in(thought, part.end, part.end) == here]
    same_evidence = [part for part in ending_here if part.round.ending.evidence == finding.evidence]
    best_fitting = same_evidence or ending_here or cut
    cause = best_fitting[-1].round.ending.cause
    return say("view.mark.cut", cause=say(f"view.cause.{cause}"))


def _round_points(placed: list[PlacedRound], findings: list[Finding]) -> Iterator[tuple[int, Piece]]:
    """Yields the places in the raw text, and the marks, of seams, of a prefill's end, and of a harmless stop string."""
    for part in placed:
        round_ = part.round
        if round_.kind == "continue" and round_.seam:
            title = say("common.sentences", sentences=[say(f"view.resumed.{round_.seam.by}"), round_.seam.note])
            label = say("view.mark.seam", number=part.number)
            attributes = {"class": "point seam", "data-seam": round_.seam.kind, "data-label": label, "title": title}
            yield part.start, Piece(attributes)
        elif round_.prefill:
            yield part.start, Piece({"class": "point seam", "data-label": say("view.mark.prefill")})
        if round_.ending.cause == "stop_sequence" and all(finding.code != "cut_by_stop" for finding in findings):
            stop = round_.ending.stop
            label = say("view.mark.stop", stop=repr(stop)) if stop else say("view.cause.stop_sequence")
            yield part.end, Piece({"class": "point seam", "data-label": label, "title": round_.ending.evidence})
