"""What a finished run means for the client: its text and calls, its reason or its error, and what was repaired."""

import json
import secrets
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from workbench.backends.apis.stop_words import NO_REASON
from workbench.backends.apis.values import table, tables, without
from workbench.diagnosis.answer import PREPARING, added_nothing
from workbench.parsing.sieve import Sieve
from workbench.proxy.repair.planners import ClientPlanner
from workbench.proxy.repair.upstream import UpstreamReply, message_in
from workbench.types.record import Call, Run
from workbench.types.schemas import Json
from workbench.types.vocabulary import CUTS, Repair

_UNREADABLE = object()


@dataclass(frozen=True)
class Conclusion:
    content: str
    reasoning: str
    """What was taken out of the text."""
    calls: list[Json]
    """In the form of the `tool_calls` field."""
    finish_reason: str | None
    is_error: bool
    repairs: list[Repair]


def conclude(run: Run, planner: ClientPlanner) -> Conclusion:
    rules, said = planner.rules(run), run.rounds[-1].signals.finish_reason
    sieve, said = Sieve(rules), None if said == NO_REASON else said
    content, reasoning = map("".join, zip(sieve.feed(run.text), sieve.finish(), strict=True))
    if run.outcome == "data" and _parsed(content) is _UNREADABLE:
        content = json.dumps(run.data, ensure_ascii=False)
    made = run.calls if run.tool_calls or rules.tools else []
    written = made[: len(made) - len(run.tool_calls)]
    from_field = _field_calls(run, planner.upstream.replies[-1]) if made else []
    applied: dict[Repair, bool] = {
        "call_from_text": bool(written),
        "arguments": bool(made)
        and [_spelling(call) for call in from_field] != [(c.name, c.arguments) for c in run.tool_calls],
        "reasoning": bool(reasoning),
        "markup": content != run.text and not written and not reasoning,
    }
    repairs = repairs_by_rounds(run) + [repair for repair, was_applied in applied.items() if was_applied]
    is_error = not made and _is_error(run, planner)
    reason = None if is_error else _reason(run, planner, said)
    if made and repairs:
        reason = "tool_calls"
    elif reason != said and not is_error and len(run.rounds) == 1:
        repairs.append("reason")
    calls = [_entry(f"call_{secrets.token_hex(12)}", call, _as_json(call)) for call in written] + from_field
    return Conclusion(content, reasoning, calls, reason, is_error, repairs)


def repairs_by_rounds(run: Run) -> list[Repair]:
    repairs: list[Repair] = []
    for before, round_ in pairwise(run.rounds):
        if round_.kind == "continue":
            repairs.append("continued")
        elif round_.attempt > before.attempt:
            repairs.append("larger_cap" if before.ending.cause in CUTS else "feedback")
    return list(dict.fromkeys(repairs))


def _is_error(run: Run, planner: ClientPlanner) -> bool:
    last = run.rounds[-1]
    if last.signals.failure or last.ending.cause == "error":
        # Where the round that failed was only to mend a cut, the cut stands.
        earlier = [one for one in run.rounds[:-1] if one.kind not in PREPARING and not one.signals.failure]
        return not earlier or not (earlier[-1].ending.cause in CUTS or added_nothing(earlier[-1]))
    if run.outcome == "truncated":
        return last.ending.cause == "dropped" and not any(round_.chunks for round_ in run.rounds)
    # JSON that breaks its schema is whole, and is for the application's own validation to judge.
    return not run.usable and last.ending.cause != "filtered" and planner.meant_to_call(run)


def _reason(run: Run, planner: ClientPlanner, said: str | None) -> str | None:
    cause = run.rounds[-1].ending.cause
    if cause == "filtered":
        return said or "content_filter"
    at_own_stop = any(found.code == "cut_by_stop" for found in run.findings) and not planner.meant_to_call(run)
    is_cut = (run.outcome == "truncated" and not at_own_stop) or cause == "error" or planner.content.lost_the_thread
    return "length" if is_cut else said


def _field_calls(run: Run, reply: UpstreamReply) -> list[Json]:
    """They keep their ids, their spelling, and what the server put beside them, such as Gemini's thought signature."""
    fragments = [fragment for body in reply.objects for fragment in tables(message_in(body).get("tool_calls"))]
    openings = [one for one in fragments if table(one.get("function")).get("name")]
    if len(openings) != len(run.tool_calls):
        openings = [{} for _ in run.tool_calls]
    calls = run.calls[len(run.calls) - len(run.tool_calls) :]
    return [
        without(opening, "index")
        | _entry(came.id, call, came.arguments if _parsed(came.arguments) == call.arguments else _as_json(call))
        for call, came, opening in zip(calls, run.tool_calls, openings, strict=True)
    ]


def _entry(call_id: str, call: Call, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _spelling(entry: Json) -> tuple[str, str]:
    return entry["function"]["name"], entry["function"]["arguments"]


def _as_json(call: Call) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


def _parsed(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return _UNREADABLE
