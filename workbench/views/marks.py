"""The marked output: a run's channels, cut into pieces that each carry one set of marks."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from workbench.diagnosis.answer import PREPARING, PlacedRound, answer_rounds
from workbench.messages import say
from workbench.types.findings import KINDS, finding_label
from workbench.types.record import Finding, Round, Run

_BLOCK_CHARS = 1000


class Piece(NamedTuple):
    """A span element. Labels are attributes that CSS draws, so the text is the model's alone."""

    attributes: dict[str, str]
    text: str = ""


def pieces(run: Run) -> list[Piece]:
    placed = list(answer_rounds(run.rounds))
    channels: list[tuple[str, str, str]] = [
        (r.kind, say(f"view.kind.{r.kind}"), r.text) for r in run.rounds if r.kind in PREPARING
    ]
    if run.reasoning or any(found.channel == "reasoning" for found in run.findings):
        channels.append(("reasoning", say("view.reasoning"), run.reasoning))
    channels.append(("text", say("view.answer") if channels and run.text else "", run.text))
    channels += [
        (f"tool_calls.{index}", f"tool_calls[{index}] {call.name}", call.arguments)
        for index, call in enumerate(run.tool_calls)
    ]
    names = {name for name, _, _ in channels}
    result = []
    for name, title, text in channels:
        # What has no place of its own, such as a finding on the request, stands at the end of the answer.
        findings = [found for found in run.findings if (found.channel if found.channel in names else "text") == name]
        if title:
            result.append(Piece({"class": "channel", "data-label": title}))
        result += _cut_up(name, text, findings, placed)
    return result


def round_name(round_: Round, number: int) -> str:
    return say("view.round", number=number, kind=say(f"view.kind.{round_.kind}"))


def arrivals(run: Run | None) -> list[tuple[float, int]]:
    """How many characters of the answer had come by when. The wait for the first token is left out."""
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


def _cut_up(channel: str, text: str, findings: list[Finding], placed: list[PlacedRound]) -> Iterator[Piece]:
    points: dict[int, list[Piece]] = defaultdict(list)
    opening: dict[int, list[Finding]] = defaultdict(list)
    edges = {0, len(text)}
    for found in findings:
        if found.start is not None and found.end is not None and found.start < min(found.end, len(text)):
            opening[found.start].append(found)
            edges |= {found.start, min(found.end, len(text))}
        else:
            at = len(text) if found.start is None else min(found.start, len(text))
            points[at].append(Piece(_marked([found], "point") | {"data-label": _point_label(found, placed)}))
    if channel == "text":
        for at, piece in _round_points(placed, findings):
            points[min(at, len(text))].append(piece)
    active: list[Finding] = []
    for start, end in pairwise(sorted(edges | points.keys())):
        yield from points[start]
        active = [found for found in active if (found.end or 0) > start] + opening[start]
        attributes = {"data-channel": channel} | (_marked(active, "mark") if active else {})
        if opening[start]:
            labels = dict.fromkeys(finding_label(found.code) for found in opening[start])
            attributes["data-label"] = say("view.mark.labels", labels=list(labels))
        yield from [Piece(attributes, text[start:end])] if active else _in_blocks(attributes, text, start, end)
    yield from points[len(text)]


def _in_blocks(attributes: dict[str, str], text: str, start: int, end: int) -> Iterator[Piece]:
    """Whole lines of a long text stand in blocks, so that the browser lays out only the one that grows."""
    first = start
    while stop := text.find("\n", start + _BLOCK_CHARS, end) + 1:
        # The first may share its line with a mark.
        yield Piece(attributes | {"class": "lines"} if start > first else attributes, text[start:stop])
        start = stop
    if start < end:
        yield Piece(attributes, text[start:end])


def _marked(findings: list[Finding], shape: str) -> dict[str, str]:
    return {
        "class": f"{shape} {KINDS[findings[-1].code].family}",
        "data-finding": " ".join(dict.fromkeys(found.code for found in findings)),
        "title": say("common.sentences", sentences=list(dict.fromkeys(found.message for found in findings))),
    }


def _point_label(found: Finding, placed: list[PlacedRound]) -> str:
    if not KINDS[found.code].marks_the_ending or not placed:
        return finding_label(found.code)
    cut = [part for part in placed if part.round.ending.cause != "complete" and part.round.ending.evidence] or placed
    ending_here = [part for part in cut if part.end == found.start and found.channel == "text"]
    same_evidence = [part for part in ending_here if part.round.ending.evidence == found.evidence]
    cause = (same_evidence or ending_here or cut)[-1].round.ending.cause
    return say("view.mark.cut", cause=say(f"view.cause.{cause}"))


def _round_points(placed: list[PlacedRound], findings: list[Finding]) -> Iterator[tuple[int, Piece]]:
    """Seams, the end of a prefill, and a stop string that ended the text without harm."""
    for part in placed:
        round_ = part.round
        if round_.kind == "continue" and round_.seam:
            title = say("common.sentences", sentences=[say(f"view.resumed.{round_.seam.by}"), round_.seam.note])
            label = say("view.mark.seam", number=part.number)
            yield (
                part.start,
                Piece({"class": "point seam", "data-seam": round_.seam.kind, "data-label": label, "title": title}),
            )
        elif round_.prefill:
            yield part.start, Piece({"class": "point seam", "data-label": say("view.mark.prefill")})
        if round_.ending.cause == "stop_sequence" and all(found.code != "cut_by_stop" for found in findings):
            stop = round_.ending.stop
            label = say("view.mark.stop", stop=repr(stop)) if stop else say("view.cause.stop_sequence")
            yield part.end, Piece({"class": "point seam", "data-label": label, "title": round_.ending.evidence})
