"""This module is the parser's entry: it turns a reply and its ending into a diagnosis.

It never hands back a call that the model did not finish or mean.
"""

import re
from collections import Counter
from dataclasses import replace

from workbench.messages import Message, say
from workbench.parsing.cuts import cut_finding
from workbench.parsing.findings import finding
from workbench.parsing.parts import parts_of
from workbench.parsing.pieces import Flaw
from workbench.parsing.reader import read
from workbench.parsing.reading import MOST_PER_KIND, Reading
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.stages import missed, printable, stages
from workbench.types.diagnosis import Call, Diagnosis, Finding, Parts
from workbench.types.rounds import Ending
from workbench.types.vocabulary import Cause, Outcome

_FORCED: dict[Cause, Outcome] = {
    "max_tokens": "truncated",
    "context_full": "truncated",
    "server_limit": "truncated",
    "dropped": "truncated",
    "cancelled": "truncated",
    "filtered": "failed",
    "error": "failed",
}
_NATURAL = ("complete", "stop_sequence")
_OUT_OF_BUDGET = ("max_tokens", "context_full", "server_limit")
_EVIDENCE_CHARS = 120
_HALF_MARKER = re.compile(
    r"""
    (?: <+ (?![ ]) [^<>\n]*   # "<tool_c", but not "a < b"
      | << [^<>\n]* >         # "<<call>", which lacks its second bracket
      | (?<!`) ``?            # The start of a fence.
    ) \Z
    """,
    re.VERBOSE,
)
_LONGEST_MARKER = 100

ChannelFlaw = tuple[str, Flaw]


def parse(reply: Reply, rules: Rules, ending: Ending | None) -> Diagnosis:
    """Returns the diagnosis of a reply.

    `ending` is None while the text still streams: the outcome is then `truncated`, with only the certain marks.
    """
    settled = _with_matched_closer(reply, rules, ending) if ending else _without_half_marker(reply)
    settled = replace(settled, ended_by_itself=ending is not None and ending.cause in _NATURAL)
    reading = read(settled, _with_matched_stop(rules, ending))
    forced = _forced_outcome(ending)
    notes = reading.notes + reading.refusals + _block_notes(reading, settled=forced is None)
    reading.channels["text"] = reply.text
    outcome = forced
    if ending and not forced:
        outcome, closing = _by_the_text(reading, reply, rules, ending)
        notes += closing
    findings = _findings(notes, reading)
    if ending:
        findings += _ending_findings(reading, reply, ending)
    calls = []
    data = None
    if outcome == "calls":
        calls = [Call(name=draft.name, arguments=draft.arguments) for draft in reading.drafts]
    elif outcome == "data" and reading.data:
        data = reading.data.payloads[0].value
    return Diagnosis(
        outcome=outcome or "truncated",
        calls=calls,
        data=data,
        findings=findings,
        stages=stages(reading, rules),
        warnings=reading.unchecked,
        declined=outcome == "text" and bool(reading.calls),
        parts=parts_of(reading, reply) if ending else Parts(thought=reading.thought),
    )


def _without_half_marker(reply: Reply) -> Reply:
    """Drops a marker that is split across chunks, since half of one would be marked as something else."""
    half = _HALF_MARKER.search(reply.text, max(0, len(reply.text) - _LONGEST_MARKER))
    return replace(reply, text=reply.text[: half.start()]) if half else reply


def _with_matched_closer(reply: Reply, rules: Rules, ending: Ending) -> Reply:
    """Puts back a closer that is known to have matched as a stop string: it was written, so it is proof."""
    if not ending.stop:
        return reply
    marker = rules.lexicon.exact.get(ending.stop.strip())
    if not marker or marker.role not in ("close", "function_end"):
        return reply
    if reply.text.rstrip().endswith(marker.text):
        return reply
    blocks = read(reply, rules).calls
    if blocks and not blocks[-1].whole:
        return replace(reply, text=reply.text + ending.stop)
    return reply


def _with_matched_stop(rules: Rules, ending: Ending | None) -> Rules:
    return replace(rules, stop=[*rules.stop, ending.stop]) if ending and ending.stop else rules


def _forced_outcome(ending: Ending | None) -> Outcome | None:
    """Returns the outcome that the ending dictates, or None where the text decides."""
    if ending is None:
        return "truncated"
    if ending.cause == "unknown" and ending.raw is not None:
        return "failed"
    return _FORCED.get(ending.cause)


def _was_interrupted(ending: Ending) -> bool:
    return ending.cause in ("cancelled", "dropped") or _forced_outcome(ending) == "failed"


def _block_notes(reading: Reading, *, settled: bool) -> list[ChannelFlaw]:
    """Returns the flaws of the blocks that the model meant.

    `settled` is False for a text that still streams, was cut or failed. A closer that is missing or unfinished at the
    end of such a text is left out, since the model had no chance to write it.
    """
    notes = []
    for block in reading.blocks:
        # `end` stands for the end of the text. For other blocks than the last, it is put just out of their reach.
        end = block.end + 1
        if block is reading.blocks[-1]:
            end = len(reading.channels[block.channel].rstrip())
        pending = not settled and block.end >= end
        problems = [payload.problem for payload in block.payloads if payload.problem]
        for note in block.all_notes + problems:
            unfinished = note.code == "missing_close_tag" or (note.code == "malformed_tag" and note.end >= end)
            if not (pending and unfinished):
                notes.append((block.channel, note))
    return notes


def _by_the_text(reading: Reading, reply: Reply, rules: Rules, ending: Ending) -> tuple[Outcome, list[ChannelFlaw]]:
    """Returns the outcome that the text itself shows, with the flaws that explain it."""
    if left_open := _left_open(reading, reply, rules, ending):
        return "truncated", left_open
    if reading.refusals or missed(reading, rules.skip) or not all(block.whole for block in reading.blocks):
        return "invalid", []
    if reading.drafts:
        return "calls", []
    if reading.data and not rules.call_required:
        return "data", []
    if not rules.call_required and (rules.schema is None or reading.calls):
        return "text", []
    if not reading.answered:
        return "invalid", []
    message = say("parser.call_required") if rules.call_required else say("parser.json_required")
    span = (len(reply.text) - len(reply.text.lstrip()), len(reply.text.rstrip()))
    return "invalid", [("text", Flaw("schema_violation", None, *span, message))]


def _first_open_problem(reading: Reading) -> ChannelFlaw | None:
    for block in reading.blocks:
        for payload in block.payloads:
            if payload.state == "open" and payload.problem:
                return block.channel, payload.problem
    return None


def _left_open(reading: Reading, reply: Reply, rules: Rules, ending: Ending) -> list[ChannelFlaw]:
    """Returns the marks for a text that stops inside a payload or its reasoning, and none for any other."""
    notes: list[ChannelFlaw] = []
    if open_problem := _first_open_problem(reading):
        channel, problem = open_problem
        where = problem.message
        if isinstance(where, Message) and where.code == "parser.inside_marker":
            notes.append((channel, problem._replace(code="malformed_tag", message=say("parser.half_marker"))))
    elif reading.ends_in_reasoning:
        channel = "text"
        where = say("parser.inside_thinking")
    elif ending.cause == "stop_sequence" and reply.reasoning and not reading.answered:
        channel = "reasoning"
        where = say("parser.inside_thinking")
    else:
        return []
    at = len(reading.channels[channel])
    stop_matched = bool(ending.stop) or ending.cause == "stop_sequence"
    stop_may_have_matched = bool(rules.stop) and ending.cause != "unknown"
    if stop_matched or stop_may_have_matched:
        return [*notes, (channel, Flaw("cut_by_stop", None, at, at, _stop_blamed(rules, ending, where)))]
    code = "parser.text_ends" if ending.cause == "unknown" else "parser.text_stops"
    return [*notes, (channel, Flaw("unfinished_structure", None, at, at, say(code, where=where)))]


def _stop_blamed(rules: Rules, ending: Ending, where: str) -> str:
    """Returns the sentence that blames the cut on the stop string that matched, or on those that may have."""
    suspects = [ending.stop] if ending.stop else rules.stop
    stops = [repr(stop) for stop in suspects]
    if not stops:
        return say("parser.some_stop_cut", where=where)
    code = "parser.stop_cut" if ending.cause == "stop_sequence" else "parser.stop_probably_cut"
    return say(code, count=len(stops), stops=stops, where=where)


def _reading_order(placed: ChannelFlaw) -> tuple[bool, bool, int]:
    """Sorts the reasoning's flaws first, then the text's, then those of the server's calls."""
    channel, flaw = placed
    return channel != "reasoning", channel != "text", flaw.start


def _findings(notes: list[ChannelFlaw], reading: Reading) -> list[Finding]:
    findings = []
    counts: Counter[str] = Counter()
    for channel, note in sorted(notes, key=_reading_order):
        if note.code is None or counts[note.code] >= MOST_PER_KIND:
            continue
        counts[note.code] += 1
        text = reading.channels[channel]
        start = min(note.start, len(text))
        end = min(note.end, len(text))
        evidence = text[start : min(end, start + _EVIDENCE_CHARS)]
        if not evidence:  # The flaw is a point, so what leads up to it is shown.
            evidence = text[max(0, start - _EVIDENCE_CHARS // 3) : start]
        findings.append(finding(note.code, printable(note.message), printable(evidence), (start, end), channel=channel))
    return findings


def _ending_findings(reading: Reading, reply: Reply, ending: Ending) -> list[Finding]:
    """Returns the findings on how the reply ended: its reasoning used up the budget, it is empty, or it was cut."""
    if reply.tool_calls:
        channel = f"tool_calls.{len(reply.tool_calls) - 1}"
    elif reply.reasoning and not reply.text.strip():
        channel = "reasoning"
    else:
        channel = "text"
    at = len(reading.channels[channel])
    findings = []
    thought = bool(reply.reasoning or reading.layout.reasoning or reply.reasoned_unseen)
    if not reading.answered and thought and ending.cause in _OUT_OF_BUDGET:
        message = say("parser.thinking_used_budget")
        findings.append(finding("reasoning_exhausted", message, printable(ending.evidence), (at, at), channel=channel))
    if not reading.answered and not reading.layout.still_reasoning and not _was_interrupted(ending):
        findings.append(finding("empty_output", say("parser.empty_after_thinking") if thought else say("parser.empty")))
    if cut := cut_finding(ending, channel, at):
        findings.append(cut)
    return findings
