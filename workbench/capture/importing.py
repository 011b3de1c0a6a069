"""Whatever a user attached to a report, as runs."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from workbench.backends.apis.values import string
from workbench.capture.as_preset import preset_for_user
from workbench.capture.exchange import Exchange
from workbench.capture.facts.code import WrittenRequest
from workbench.capture.facts.reading import MAX_PASTE_CHARS, SETTINGS, by_reply, read_facts
from workbench.capture.importers.scanner import BadLine, Scanner
from workbench.capture.importers.wrappings import unwrapped
from workbench.capture.recording import runs_of, scrubber_for
from workbench.capture.searches import carry_searches, has_same_facts
from workbench.diagnosis.faults import is_clean, was_cut
from workbench.host.files import read_text
from workbench.host.notices import notice
from workbench.host.scrubber import Scrubber
from workbench.messages import Message, say
from workbench.storage.store import Store
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.record import Fact, Run
from workbench.types.schemas import Json
from workbench.types.variables import fill_all

MAX_BYTES = 128 * 2**20

Corrections = Mapping[str, Sequence[str] | None]
"""For a kind of fact, the values that the user gives in place of those that were read. None goes back to those."""

_BINARY = re.compile(r"[\x00-\x08]")
_MOST_CHARS_AROUND_A_RESPONSE = 200_000
_BAD_LINES_IN_FULL = 3


@dataclass
class Paste:
    """A text that was handed in, and what it holds."""

    text: str
    """Without keys. The spans of facts count into this."""
    exchanges: list[Exchange]
    scrubber: Scrubber
    records: list[Json] = field(default_factory=list)
    """Runs that the workbench exported."""
    bad_lines: list[BadLine] = field(default_factory=list)
    written: WrittenRequest | None = None

    def stored(self, corrections: Corrections | None = None) -> list[Run]:
        """Stores its runs and gives them, cut ones first.

        A run that was imported before is read again, and keeps its corrections and its searches.
        """
        store = Store()
        find = cache(store.find)
        seen = Counter[str]()
        runs = [_imported_record(record) for record in self.records]
        for exchange in self.exchanges:
            seen[digest := _digest(exchange)] += 1
            known = find(_id_for(digest, seen[digest], 0))
            wanted = {**corrections_of(known), **(corrections or {})}
            standing = {kind: values for kind, values in wanted.items() if values is not None}
            was_logged = bool(known and known.capture and known.capture.from_log)
            choices = runs_of(_corrected(exchange, standing), "import", self.scrubber)
            for number, run in enumerate(choices):
                run.id = _id_for(digest, seen[digest], number)
                run.parent = choices[0].id if number else None
                assert run.capture
                run.capture.set_aside = [kind for kind, values in standing.items() if not values]
                run.capture.from_log = was_logged or self._logs(exchange)
            runs += choices
        for run in runs:
            if known := find(run.id):
                run.created = known.created
                carry_searches(known, run)
        runs.sort(key=lambda run: (not was_cut(run), run.usable, is_clean(run)))
        return store.save(*reversed(runs), scrubber=self.scrubber)[::-1]

    def _logs(self, exchange: Exchange) -> bool:
        """Whether the exchange is one of many that a program wrote down. Commands and printed objects are picked."""
        written_by_programs = (say("capture.form.har"), say("capture.form.json"), say("capture.form.stream"))
        return len(self.exchanges) > 1 and not self.text and exchange.form in written_by_programs


def corrections_of(run: Run | None) -> dict[str, list[str]]:
    """What the user has typed in place of a paste's facts, or set aside."""
    if run is None or run.capture is None:
        return {}
    corrections: dict[str, list[str]] = {kind: [] for kind in run.capture.set_aside}
    for fact in run.capture.facts:
        if fact.start is None:
            corrections.setdefault(fact.kind, []).append(fact.value)
    return corrections


def import_file(path: Path) -> list[Run]:
    return import_text(read_text(path, MAX_BYTES), path.name)


def import_text(text: str, name: str = "") -> list[Run]:
    """Stores the runs in a text and gives them, cut ones first. Raises InputError, naming the cause and the place."""
    return read_paste(text, name).stored()


def preset_from_paste(text: str, name: str = "captured") -> Preset:
    """From a request as JSON, curl or code, whose own variables become the preset's. Raises InputError."""
    paste = read_paste(text)
    if paste.written and len(paste.exchanges) == 1:
        return preset_for_user(paste.written.request, name=name).edited({"variables": paste.written.variables})
    if not (request := next((one.request for one in reversed(paste.exchanges) if one.request), None)):
        raise InputError(say("capture.paste.no_request"))
    return preset_for_user(paste.scrubber.scrubbed({"request": request})["request"], name=name)


def read_paste(text: str, name: str = "") -> Paste:
    """Nothing is stored, run or contacted. Raises InputError, naming the cause and the place."""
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
    scanner = Scanner(text := unwrapped(text))
    scanner.scan()
    found = scanner.found
    exchanges = found.exchanges()
    if found.saw_har and not exchanges:
        raise InputError(say("capture.paste.har_without_chat"))
    paste = Paste("", exchanges, scrubber_for([*exchanges, *filter(None, [found.last])]), found.records)
    paste.bad_lines = scanner.bad_lines
    most_chars = _MOST_CHARS_AROUND_A_RESPONSE if any(one.response for one in exchanges) else MAX_PASTE_CHARS
    if found.records or found.saw_har or len(exchanges) > 1 or (exchanges and len(text) > most_chars):
        return paste
    if len(text) > most_chars:
        raise InputError(_first_problem(scanner) or say("capture.paste.too_long", megabytes=most_chars // 2**20))
    paste.scrubber.learn(text)
    paste.text = paste.scrubber.text(text, same_length=True)
    _add_facts(paste, scanner)
    return paste


def _add_facts(paste: Paste, scanner: Scanner) -> None:
    """To a paste's one exchange, or in place of one."""
    exchange = paste.exchanges[0] if paste.exchanges else Exchange(say("capture.form.ticket"))
    if exchange.response == [] and exchange.status < 300 and not exchange.broke:
        exchange.response = None  # A status line, and after it something other than the body as it came.
    is_answered = exchange.response is not None
    read = read_facts(paste.text, scanner.request_span, wants_reply=not is_answered and not exchange.text)
    if read.written and not exchange.request:
        paste.written = _with_written_request(exchange, read.written)
    # JSON that is about an exchange and cannot be read is no reply.
    has_evidence = any(fact.kind not in SETTINGS and (fact.kind, fact.start) != ("reply", 0) for fact in read.facts)
    if not (paste.exchanges or paste.written or has_evidence) and (problem := _first_problem(scanner)):
        raise InputError(problem)
    if (paste.written or has_evidence) and not (is_answered and (exchange.cut_off or not paste.written)):
        paste.bad_lines = []  # They are not JSON, and were read all the same.
    groups = [read.facts] if is_answered else by_reply(read.facts)
    paste.exchanges = [replace(exchange, facts=facts, notes=[*exchange.notes]) for facts in groups]


def _with_written_request(exchange: Exchange, written: WrittenRequest) -> WrittenRequest:
    known = {name: value for name, value in written.variables.items() if value}
    exchange.request = fill_all(written.request, known)
    exchange.url = exchange.url or written.url
    if missing := [*(name for name in written.variables if name not in known), *written.missing]:
        exchange.notes.append(say("capture.note.values_missing", names=missing))
    return written


def _first_problem(scanner: Scanner) -> Message | None:
    if scanner.bad_lines:
        return scanner.bad_lines[0].problem
    return say("capture.paste.curl_without_body") if scanner.found.last else None


def _passed_over(lines: Sequence[BadLine], most: int) -> Message:
    numbers = [str(line.number) for line in lines[:most]] + (["…"] if len(lines) > most else [])
    return say("capture.note.passed_over", count=len(lines), lines=numbers, first=lines[0].problem)


def _corrected(exchange: Exchange, corrections: Mapping[str, Sequence[str]]) -> Exchange:
    replaced = {*corrections, *(["piece", "cut_off", "elision"] if "reply" in corrections else [])}
    typed = [Fact(kind=kind, value=value) for kind, values in corrections.items() for value in values]
    return replace(exchange, facts=[*(fact for fact in exchange.facts if fact.kind not in replaced), *typed])


def _digest(exchange: Exchange) -> str:
    """The same for the same exchange, however it was wrapped. Where half is missing, the words around it count too."""
    body = b"".join(piece for _, piece in exchange.response or []).decode(errors="replace")
    facts = [] if exchange.request and body else [(fact.kind, fact.value) for fact in exchange.facts]
    return _id_for(exchange.request, exchange.status, body, exchange.text, exchange.broke, str(exchange.started), facts)


def _id_for(*content: object) -> str:
    return "import-" + hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _imported_record(record: Json) -> Run:
    """An exported run. It counts as imported, so that no address in it is trusted."""
    run = Run.read(json.dumps(record))
    imported = run.model_copy(update={"source": "import"})
    known = Store().find(run.id)
    if known is None:
        return imported
    if _adds_nothing(run, known):
        return known
    return imported.model_copy(update={"id": _id_for(record)})


def _adds_nothing(record: Run, known: Run) -> bool:
    """The stored run is the record's, or has only been searched since the record was exported."""
    if known == record.model_copy(update={"source": known.source}):
        return True
    was_searched_since = len(known.inquiries) > len(record.inquiries)
    holds_its_searches = all(search in known.inquiries for search in record.inquiries)
    return was_searched_since and holds_its_searches and has_same_facts(record, known)
