"""This module reads a report part by part, so that each part counts only for what its role can show."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from workbench.capture.answer.signs import sign_facts
from workbench.capture.exchange import Exchange
from workbench.capture.facts.by_role import blanked, facts_by_role, with_written
from workbench.capture.facts.code import WrittenRequest
from workbench.capture.facts.reading import REPLY_KINDS, SETTINGS, as_a_stream, by_reply, read_facts
from workbench.capture.importers.scanner import BadLine, Scanner
from workbench.capture.parts.blocks import Span
from workbench.capture.parts.roles import parts_of, with_the_reply
from workbench.capture.parts.shapes import Landmarks
from workbench.capture.parts.walk import Walk
from workbench.messages import Message, say
from workbench.types.errors import InputError
from workbench.types.record import Fact
from workbench.types.ticket import Role, TicketPart
from workbench.types.variables import fill_all

_WORDS_CHARS = 20_000
"""So much of the reporter's own words is searched for what they complain of."""


@dataclass
class Ticket:
    exchanges: list[Exchange]
    bad_lines: list[BadLine]
    written: WrittenRequest | None = None
    is_a_log: bool = False
    """It holds several exchanges even without the wanted result, so no fact in its words belongs to one of them."""


def scanned(text: str) -> Scanner:
    scanner = Scanner(text)
    scanner.scan()
    return scanner


def first_problem(scanner: Scanner) -> Message | None:
    if scanner.bad_lines:
        return scanner.bad_lines[0].problem
    return say("capture.paste.curl_without_body") if scanner.pairing.last else None


def read_ticket(text: str, scanner: Scanner, given: Mapping[Span, Role]) -> Ticket:
    """Returns what a report shows. `scanner` has read all of it, and `given` are the roles that the user chose."""
    found = read_facts(text, scanner.request_span)
    requests = [scanner.request_span, found.written.span if found.written else None]
    landmarks = Landmarks.of(found.facts, filter(None, requests))
    stretches = Walk(text, landmarks).stretches
    parts = parts_of(text, stretches, given)
    scanner = _without_false_responses(text, scanner, parts, landmarks)
    exchanges = scanner.pairing.exchanges()
    has_a_report = any(part.role == "words" for part in parts)
    if len(exchanges) > 1 and (any(map(_is_answered, exchanges)) or not has_a_report):
        return Ticket([replace(each, parts=parts) for each in exchanges], scanner.bad_lines, is_a_log=True)

    read = facts_by_role(text, found, parts, scanner.request_span)
    exchange = replace(exchanges[-1]) if exchanges else Exchange(say("capture.form.ticket"))
    reply = next((part for part in parts if part.role == "reply"), None)
    if reply or _is_no_response(exchange, read.facts):
        exchange.response = None
    if read.written and not exchange.request:
        _take_written_request(exchange, read.written)
    else:
        read.written = None
    shows_a_reply = _is_answered(exchange) or any(fact.kind in REPLY_KINDS for fact in read.facts)
    reasoning = None
    if not reply and not shows_a_reply:
        parts, reply, reasoning = with_the_reply(text, stretches, parts, landmarks, list(_texts_in(exchange.request)))
    facts = with_written(text, read.facts, reply, "reply")
    facts = with_written(text, facts, reasoning, "reasoning")
    facts = as_a_stream(text, facts)

    # A paste that holds only a broken request or response is an error, and must not pass for a model's reply.
    was_understood = bool(read.written or given) or any(map(_is_evidence, facts))
    problem = first_problem(scanner)
    if problem and not exchanges and not was_understood:
        raise InputError(problem)
    has_response = exchange.response is not None
    bad_lines_may_be_the_response = has_response and (exchange.cut_off or not read.written)
    # Lines that are not JSON may have been read all the same.
    bad_lines = [] if was_understood and not bad_lines_may_be_the_response else scanner.bad_lines
    exchange.parts = parts
    exchange.words = "\n".join(text[part.start : part.end] for part in parts if part.role == "words")[:_WORDS_CHARS]
    signs = sign_facts(text, facts, [(part.start, part.end) for part in parts if part.role == "prompt"])
    groups = [facts] if has_response else by_reply(facts)
    exchanges = [replace(exchange, facts=[*each, *signs], notes=[*exchange.notes]) for each in groups]
    return Ticket(exchanges, bad_lines, read.written)


def _without_false_responses(text: str, scanner: Scanner, parts: Sequence[TicketPart], landmarks: Landmarks) -> Scanner:
    """Returns a scanner that has not seen the wanted result, nor a response that code or a prompt holds."""
    request_start, request_end = scanner.request_span or (0, 0)

    def is_hidden(part: TicketPart) -> bool:
        if part.role in ("code", "prompt"):
            is_the_request = part.start < request_end and request_start < part.end
            return not is_the_request and (part.by_user or landmarks.outcomes.touch(part.start, part.end))
        return part.role == "wanted" or (part.by_user and part.role in ("reply", "words"))

    hidden = list(filter(is_hidden, parts))
    return scanned(blanked(text, hidden)) if hidden and scanner.pairing.exchanges() else scanner


def _is_answered(exchange: Exchange) -> bool:
    return exchange.response is not None or bool(exchange.text)


def _is_no_response(exchange: Exchange, facts: Sequence[Fact]) -> bool:
    """Says whether what was taken for the response is only a status line, or one dictionary out of a larger object."""
    if exchange.response is None or exchange.status >= 300 or exchange.broke:
        return False
    if not exchange.response:
        return True
    is_printed = exchange.form == say("capture.form.printed")
    is_a_fragment = is_printed and len(exchange.response) == 1 and not exchange.is_one_object
    return is_a_fragment and any(fact.kind == "reason" for fact in facts)


def _is_evidence(fact: Fact) -> bool:
    """Says whether a fact tells of a reply. A setting does not, nor does a paste that is itself taken for the reply."""
    is_the_paste_itself = fact.kind == "reply" and fact.start == 0
    return fact.kind not in SETTINGS and not is_the_paste_itself


def _take_written_request(exchange: Exchange, written: WrittenRequest) -> None:
    """Gives the exchange the request that the paste's code builds, and notes the values that the code lacks."""
    known = {name: value for name, value in written.variables.items() if value}
    exchange.request = fill_all(written.request, known)
    exchange.request_is_partial = "tools" in written.missing
    exchange.url = exchange.url or written.url
    unset = [name for name in written.variables if name not in known]
    if missing := [*unset, *written.missing]:
        exchange.notes = [*exchange.notes, say("capture.note.values_missing", names=missing)]


def _texts_in(value: Any) -> Iterator[str]:
    """Yields the texts that a request sends to the model."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if isinstance(inner, str) and name in ("content", "text", "prompt", "input"):
                yield inner
            yield from _texts_in(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_in(inner)
