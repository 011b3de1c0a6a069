"""This module decides which answer the client gets and in what form, and names what was repaired in it.

The client is never worse off than with a direct call: unless the last answer is proven to be mended, it gets the first.
"""

import json
import random
import string
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from workbench.backends.apis.repairing import Outgoing
from workbench.backends.apis.stop_words import meaning_of
from workbench.proxy.repair.answers import Answer
from workbench.types.diagnosis import Call, ToolCall
from workbench.types.rounds import Round
from workbench.types.vocabulary import CUTS, Repair

_ID_CHARS = 9
"""Mistral takes back only ids of nine letters or digits."""
_UNREADABLE = object()


@dataclass(frozen=True)
class Conclusion:
    answer: Answer
    outgoing: Outgoing
    """The reply for the client. Its texts are whole, even if a stream has sent a part of them."""
    changes: list[Repair]
    """How `outgoing` differs from what the answer's rounds wrote."""
    failed: bool
    """This is true if a fault that called for a repair is still there."""


def conclude(answers: Sequence[Answer], sent: str, *, cap_is_meant: bool) -> Conclusion:
    """Returns what the client gets.

    `answers` has the answer after each round, and `sent` is the text that a streaming client already has.
    """
    first = answers[0]
    last = answers[-1]
    if _is_mended(first, last, sent):
        return _written_out(last, sent, earlier=first)
    kept = _answer_to_keep(answers, sent)
    if kept.fault is None:
        return _written_out(kept, sent, earlier=kept)
    # Two faults are no failed repair: a cut at a cap that the client meant, and a server's fault on the only try.
    is_as_meant = cap_is_meant and kept.ending.cause == "max_tokens" and not kept.holds_a_call
    is_servers_matter = first.fault == "server" and len(answers) == 1
    failed = not (is_as_meant or is_servers_matter)
    return _left_as_it_is(kept, sent, is_as_meant=is_as_meant, failed=failed)


def left_alone(answer: Answer, sent: str) -> Conclusion:
    """Returns the conclusion for an answer that the proxy does not judge. Its calls stay where and as they are."""
    return _left_as_it_is(answer, sent, is_as_meant=True, failed=False)


def repairs_by_rounds(rounds: Sequence[Round]) -> list[Repair]:
    """Returns the repairs that the later rounds tried, each once and in order."""
    repairs: list[Repair] = []
    was_cut = False
    for before, round_ in pairwise(rounds):
        # A continuation that could not be joined may end normally, and yet the cut before it still stands.
        continues_a_cut = was_cut and before.kind == "continue"
        was_cut = before.ending.cause in CUTS or continues_a_cut
        if round_.kind == "continue":
            repairs.append("continued")
        elif round_.attempt > before.attempt:
            repairs.append("larger_cap" if was_cut else "feedback")
    return list(dict.fromkeys(repairs))


def _answer_to_keep(answers: Sequence[Answer], sent: str) -> Answer:
    """Returns the earliest answer that holds all that was sent, since a stream cannot take back a continuation."""
    for answer in answers:
        if _extending(sent, answer) is not None:
            return answer
    return answers[0]


def _is_mended(first: Answer, last: Answer, sent: str) -> bool:
    """Tells whether the last answer has no fault and can stand in place of the first."""
    if last.fault:
        return False
    if _calls_of(last):
        return True
    if last is not first and not last.diagnosis.parts.words.strip():
        return False
    # Words in place of a faulty call would hide from the application that its model wanted a tool.
    lost_its_call = first.fault is not None and first.is_due_a_call and not first.rules.limits.allows_none
    was_only_cut = first.ending.cause in CUTS
    if lost_its_call and not was_only_cut:
        return False
    return _extending(sent, last) is not None


def _written_out(answer: Answer, sent: str, *, earlier: Answer) -> Conclusion:
    """Returns the conclusion for an answer with no fault. It leaves out what is proven to be no part of the text.

    If the answer has calls and its words do not start with `sent`, the words of the `earlier` answer are tried next.
    """
    parts = answer.diagnosis.parts
    servers_calls = answer.reply.tool_calls
    calls = _calls_of(answer)
    candidates = [_proper_text(answer)]
    if calls:
        candidates += [earlier.diagnosis.parts.words_beside_calls, sent]
    text = _extending(sent, answer, *candidates) or ""
    outgoing = Outgoing(
        text=text,
        reasoning=parts.reasoning,
        server_reasoning=answer.reply.reasoning,
        calls=calls,
        are_servers_calls=bool(servers_calls),
    )
    changes = _text_changes(answer, text, calls_taken=bool(calls) and not servers_calls)
    if servers_calls and list(calls) != list(servers_calls):
        changes.append("arguments")
    is_servers_own = not changes and answer.rounds[0].number == 1
    if calls and not is_servers_own:
        outgoing = replace(outgoing, ending="calls")
    return Conclusion(answer, outgoing, changes, failed=False)


def _left_as_it_is(answer: Answer, sent: str, *, is_as_meant: bool, failed: bool) -> Conclusion:
    """Returns the conclusion for an answer that still has its fault.

    It only sets reasoning apart, reports a cut in the finish reason, and withholds a call that was cut.
    """
    parts = answer.diagnosis.parts
    is_continued = len(answer.rounds) > 1
    is_cut_unmeant = answer.fault == "cut" and not is_as_meant
    # A schema promises valid JSON unless the reply is cut, and a continuation is written without the schema.
    is_faulty_continuation = is_continued and answer.fault != "server"
    is_cut = is_cut_unmeant or is_faulty_continuation
    withholds_call = is_cut and answer.holds_a_call
    words = parts.words_beside_calls if withholds_call else parts.words
    text = _extending(sent, answer, words) or sent
    outgoing = Outgoing(
        text=text,
        reasoning=parts.reasoning,
        server_reasoning=answer.reply.reasoning,
        calls=[] if withholds_call else answer.reply.tool_calls,
        are_servers_calls=True,
        ending="cut" if is_cut else "as_sent",
    )
    changes = _text_changes(answer, text, calls_taken=False)
    servers_reason = answer.last_round.signals.finish_reason or ""
    says_cut = meaning_of(servers_reason) in ("length", "max_tokens", "context_full")
    if is_cut and (withholds_call or not says_cut):
        changes.append("reason")
    return Conclusion(answer, outgoing, changes, failed)


def _text_changes(answer: Answer, text: str, *, calls_taken: bool) -> list[Repair]:
    """Returns the repairs that explain why `text` differs from what the model wrote."""
    changes: list[Repair] = ["call_from_text"] if calls_taken else []
    if text != answer.reply.text and answer.diagnosis.parts.reasoning:
        changes.append("reasoning")
    if text != answer.reply.text and not changes:
        changes.append("markup")
    return changes


def _proper_text(answer: Answer) -> str:
    """Returns the text that the client asked for: bare JSON for data, or else the words without any call."""
    diagnosis = answer.diagnosis
    parts = diagnosis.parts
    if diagnosis.outcome == "data" and _parsed(parts.words) is _UNREADABLE:
        is_strict = _parsed(parts.json_text) is not _UNREADABLE
        return parts.json_text if is_strict else json.dumps(diagnosis.data, ensure_ascii=False)
    if diagnosis.outcome == "calls" or diagnosis.declined:
        return parts.words_beside_calls
    return parts.words


def _extending(sent: str, answer: Answer, *preferred: str) -> str | None:
    """Returns the first form of the answer's text that starts with `sent`, or None if no form does."""
    forms = (*preferred, answer.diagnosis.parts.words, answer.reply.text)
    return next((text for text in forms if text.startswith(sent)), None)


def _calls_of(answer: Answer) -> list[ToolCall]:
    """Returns the calls to deliver. The server's own keep their ids, and their spelling if that is sound."""
    calls = answer.diagnosis.calls
    servers_calls = answer.reply.tool_calls
    if servers_calls and calls:
        return [_respelt(call, original) for call, original in zip(calls, servers_calls, strict=True)]
    if not answer.rules.tools:
        return []
    return [ToolCall(id=_new_id(), name=call.name, arguments=_as_json(call)) for call in calls]


def _respelt(call: Call, original: ToolCall) -> ToolCall:
    """Returns the checked call under the server's id. Its arguments keep the server's text if that says the same."""
    is_sound = _parsed(original.arguments) == call.arguments
    arguments = original.arguments if is_sound else _as_json(call)
    return ToolCall(id=original.id, name=call.name, arguments=arguments)


def _new_id() -> str:
    return "".join(random.choices(string.ascii_letters + string.digits, k=_ID_CHARS))


def _as_json(call: Call) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


def _parsed(text: str) -> object:
    """Returns the JSON value of the text, or `_UNREADABLE`. None would not do, since `null` is valid JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _UNREADABLE
