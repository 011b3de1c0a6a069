"""Whatever a user attached to a report, as runs."""

import json
import re
from pathlib import Path

from workbench.backends.apis.values import string
from workbench.capture.exchange import Exchange
from workbench.capture.importers.scanner import Scanner
from workbench.capture.importers.wrappings import unwrapped
from workbench.capture.recording import runs_of
from workbench.capture.redact import Redactor
from workbench.diagnosis.faults import is_clean, was_cut
from workbench.host.files import read_text
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.types.schemas import Json

MAX_BYTES = 128 * 2**20
MAX_BARE_CHARS = 4 * 2**20

_A_DUMP = re.compile(r"\s*(?:\w+[=(]|\{\s*\w+: )")
_STATED_REASON = re.compile(r"(?:finish|done|stop)_?reason'?[:=] ?['<]", re.IGNORECASE)
_BINARY = re.compile(r"[\x00-\x08]")


def import_file(path: Path) -> list[Run]:
    return import_text(read_text(path, MAX_BYTES), path.name)


def import_text(text: str, name: str = "the pasted text") -> list[Run]:
    """Stores the runs and gives them, cut ones first. Raises InputError, naming the cause and the place."""
    try:
        runs = _runs_in(string(text).removeprefix("\ufeff").replace("\r\n", "\n"))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except RecursionError:
        raise InputError(f"{name}: nested too deeply") from None
    runs.sort(key=lambda run: (not was_cut(run), run.usable, is_clean(run)))
    Store().save(*reversed(runs))
    return runs


def _runs_in(text: str) -> list[Run]:
    if len(text) > MAX_BYTES:
        raise InputError(f"larger than the limit of {MAX_BYTES // 2**20} MB")
    if not text.strip():
        raise InputError("it is empty")
    if _BINARY.search(text, 0, 4096):
        raise InputError("not text; unpack it if it is an archive, or save it again as UTF-8")
    scanner = Scanner(unwrapped(text))
    scanner.scan()
    found, faults = scanner.found, scanner.faults
    exchanges = found.exchanges()
    if not exchanges and not found.records:
        exchanges = [_bare(text, scanner)]
    for exchange in exchanges:
        exchange.notes += [f"Part of the input was passed over, at {fault}." for fault in faults[:3]]
    return [*map(_recorded, found.records), *(run for exchange in exchanges for run in runs_of(exchange, "import"))]


def _bare(text: str, scanner: Scanner) -> Exchange:
    if scanner.faults:
        raise InputError(scanner.faults[0])
    if scanner.found.saw_har:
        raise InputError("the HAR file holds no chat request; record it again while the chat is sent")
    if scanner.found.last:
        raise InputError("the curl command has no body; copy the request that sends the chat")
    if _A_DUMP.match(text) and _STATED_REASON.search(text):
        raise InputError("it is a printed object that cannot be read; ask for its JSON, as from model_dump_json()")
    if len(text) > MAX_BARE_CHARS:
        raise InputError(f"it holds no request or response, and a bare reply may have {MAX_BARE_CHARS // 2**20} MB")
    return Exchange("text alone", text=text, notes=["No request or response is in it, so it is read as the reply."])


def _recorded(record: Json) -> Run:
    """An exported run. It counts as imported, so that no address in it is trusted."""
    run, redactor = Run.read(json.dumps(record)), Redactor()
    if (known := Store().find(run.id)) and known == run:
        return known
    run.source = "import"
    for round_ in run.rounds:
        round_.request = redactor.json(round_.request)
    if run.capture:
        run.capture.url = redactor.url(run.capture.url)
    return run.model_copy(update={"id": Run().id}) if known and known != run else run
