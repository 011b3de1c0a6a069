"""This module reads one paste, such as a ticket or a short log, into exchanges and facts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.backends.apis.values import string
from workbench.capture.corrections import Corrections, RoleCorrections, standing_roles
from workbench.capture.exchange import Exchange
from workbench.capture.facts.code import WrittenRequest
from workbench.capture.facts.objects import facts_of_each_record
from workbench.capture.facts.reading import MAX_PASTE_CHARS
from workbench.capture.importers.scanner import BadLine, Scanner
from workbench.capture.importers.wrappings import unwrapped
from workbench.capture.recording import scrubber_for
from workbench.capture.storing import forget_runs_of, store_exchanges, stored_run_of
from workbench.capture.ticket import first_problem, read_ticket, scanned
from workbench.host.notices import notice
from workbench.host.scrubber import Scrubber
from workbench.messages import Message, say
from workbench.types.errors import InputError, about
from workbench.types.record import Run
from workbench.types.schemas import Json

MAX_BYTES = 128 * 2**20

_BINARY = re.compile(r"[\x00-\x08]")
_MOST_CHARS_AROUND_A_RESPONSE = 200_000
"""Once a response was found, the words around it are read for facts only in a paste up to this long."""
_BAD_LINES_IN_FULL = 3
"""A run's note gives the numbers of at most so many lines that could not be read."""


@dataclass
class Paste:
    """A paste is a text that was handed in, together with what it holds."""

    text: str
    """This is the paste with its API keys blanked, which the spans of facts refer to.

    It is empty where no facts were looked for, as in a log of many exchanges.
    """
    exchanges: list[Exchange]
    scrubber: Scrubber
    records: list[Json] = field(default_factory=list)
    """These are runs that the workbench exported."""
    bad_lines: list[BadLine] = field(default_factory=list)
    written: WrittenRequest | None = None

    def stored(self, corrections: Corrections | None = None, roles: RoleCorrections | None = None) -> list[Run]:
        """Stores its runs and gives them, cut ones first.

        A run that was imported before is read again, and keeps its corrections and its searches. `roles` has spans of
        `text`, and each run has the parts that result in `capture.parts`.
        """
        exchanges = self._with_roles(roles or {})
        return store_exchanges(exchanges, self.records, self.scrubber, self._logs, corrections or {})

    def _with_roles(self, roles: RoleCorrections) -> list[Exchange]:
        """Returns the exchanges as they read with the roles that the user has chosen, now or at an earlier import."""
        if not self.text or not self.exchanges[0].parts:
            return self.exchanges
        given = standing_roles(self.text, stored_run_of(self.exchanges[0]), roles)
        if not given:
            return self.exchanges
        exchanges = read_ticket(self.text, scanned(self.text), given).exchanges
        for exchange, first_reading in zip(exchanges, self.exchanges, strict=False):
            exchange.first_reading = first_reading
        forget_runs_of(self.exchanges[len(exchanges) :], but=self.exchanges[: len(exchanges)])
        return exchanges

    def _logs(self, exchange: Exchange) -> bool:
        """Says whether the exchange is one of many that a program logged, and not one that a person picked out."""
        written_by_programs = (say("capture.form.har"), say("capture.form.json"), say("capture.form.stream"))
        return len(self.exchanges) > 1 and not self.text and exchange.form in written_by_programs


def read_paste(text: str, name: str = "") -> Paste:
    """Returns what a text holds. Nothing is stored or contacted. Raises InputError, naming the cause and the place."""
    name = name or say("capture.paste.name")
    try:
        paste = _read(string(text).removeprefix("\ufeff").replace("\r\n", "\n"))
    except InputError as error:
        raise InputError(about(name, str(error))) from None
    except RecursionError:
        raise InputError(about(name, say("capture.fault.too_deep"))) from None
    if paste.bad_lines:
        notice(about(name, _passed_over(paste.bad_lines, len(paste.bad_lines))))
        for exchange in paste.exchanges:
            exchange.notes.append(_passed_over(paste.bad_lines, _BAD_LINES_IN_FULL))
    return paste


def _read(text: str) -> Paste:
    if len(text) > MAX_BYTES:
        raise InputError(say("files.too_large", megabytes=MAX_BYTES // 2**20))
    if not text.strip():
        raise InputError(say("capture.paste.empty"))
    if _BINARY.search(text, 0, 4096):
        raise InputError(say("capture.paste.not_text"))
    text = unwrapped(text)
    scanner = scanned(text)
    pairing = scanner.pairing
    exchanges = pairing.exchanges()
    if pairing.saw_har and not exchanges:
        raise InputError(say("capture.paste.har_without_chat"))
    # A curl command without a body is no exchange, and may still hold a key.
    may_hold_keys = [*exchanges, pairing.last] if pairing.last else exchanges
    paste = Paste("", exchanges, scrubber_for(may_hold_keys), pairing.records, scanner.bad_lines)
    has_response = any(exchange.response for exchange in exchanges)
    most_chars = _MOST_CHARS_AROUND_A_RESPONSE if has_response else MAX_PASTE_CHARS
    has_reply = has_response or any(exchange.text for exchange in exchanges)
    if not has_reply and len(text) <= most_chars and facts_of_each_record(text):
        _keep_text(paste, text)
        _add_records(paste)
        return paste
    may_be_a_report = len(text) <= _MOST_CHARS_AROUND_A_RESPONSE and not text.lstrip().startswith(("{", "[", "data:"))
    is_a_log = pairing.records or pairing.saw_har or (len(exchanges) > 1 and not may_be_a_report)
    is_one_long_exchange = exchanges and len(text) > most_chars
    if is_a_log or is_one_long_exchange:
        return paste  # No facts are looked for in the words around these.
    if len(text) > most_chars:
        raise InputError(first_problem(scanner) or say("capture.paste.too_long", megabytes=most_chars // 2**20))
    _keep_text(paste, text)
    _add_ticket(paste, scanner)
    return paste


def _keep_text(paste: Paste, text: str) -> None:
    paste.scrubber.learn(text)
    paste.text = paste.scrubber.text(text, same_length=True)


def _add_records(paste: Paste) -> None:
    """Gives each line of a file for `diagnose` an exchange. Where every line also holds its request, that is kept.

    These records are such lines, and not the exported runs of `Paste.records`.
    """
    records = facts_of_each_record(paste.text)
    if len(paste.exchanges) != len(records):
        paste.exchanges = [Exchange(say("capture.form.json")) for _ in records]
    for exchange, facts in zip(paste.exchanges, records, strict=True):
        exchange.facts = facts
    paste.bad_lines = []


def _add_ticket(paste: Paste, scanner: Scanner) -> None:
    ticket = read_ticket(paste.text, scanner, {})
    paste.exchanges = ticket.exchanges
    paste.bad_lines = ticket.bad_lines
    paste.written = ticket.written
    if ticket.is_a_log:
        paste.text = ""


def _passed_over(lines: Sequence[BadLine], most: int) -> Message:
    numbers = [str(line.number) for line in lines[:most]]
    if len(lines) > most:
        numbers.append("…")
    return say("capture.note.passed_over", count=len(lines), lines=numbers, first=lines[0].problem)
