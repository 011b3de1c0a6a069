"""The command `import`, which stores a ticket or a log. It answers the one, and sums up the other."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from workbench.backends.protocol import Progress
from workbench.capture.answer import answer_to
from workbench.capture.bulk.summary import ImportEvent, ImportSummary
from workbench.capture.importing import import_events
from workbench.capture.paste import Paste
from workbench.cli.model_options import JsonFlag
from workbench.cli.terminal import describe, last_of, print_json, show, stop_on_interrupt, tell
from workbench.fixes.remedies import remedy
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.record import Run

_LINES = re.compile(r"(?P<first>\d{1,9})(?:-(?P<last>\d{1,9}))?")  # 12-30, or 12
_QUICK_CALLS = 200
"""An import that stores no more than this is over before its progress could be read."""


def import_(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A ticket, a log, a trace, JSON, curl or HAR; - for standard input."),
    ],
    reply: Annotated[
        str | None, typer.Option(metavar="LINES", help="The lines of a ticket that are the reply, such as 12-30.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Store the calls in a ticket or a log as runs, and say what went wrong."""
    path = Path("/dev/stdin") if str(file) == "-" else file
    printer = _RecordPrinter()
    with stop_on_interrupt() as stop:
        events = import_events(path, stop, on_run=printer.add if as_json else None)
        summary = last_of(_with_progress(events), ImportSummary)
    only_run = summary.first if summary.calls == 1 and not summary.stopped else None
    if reply is not None:
        only_run = _with_reply_at(reply, summary.paste if only_run else None)
        summary.all_whole = only_run.whole
    if only_run and as_json:
        _print_record(only_run, with_answer=bool(summary.paste and summary.paste.text))
    elif as_json:
        printer.flush()
    else:
        for line in _about_one(only_run, summary.paste) if only_run else _about_many(summary):
            show(line)
    if summary.stopped:
        tell(say("bulk.stopped"))
    raise typer.Exit(0 if summary.all_whole else 1)


class _RecordPrinter:
    """It holds back the latest run, since a ticket's only run is printed with its answer instead."""

    def __init__(self) -> None:
        self._latest: Run | None = None

    def add(self, run: Run) -> None:
        self.flush()
        self._latest = run

    def flush(self) -> None:
        if self._latest:
            _print_record(self._latest, with_answer=False)


def _print_record(run: Run, *, with_answer: bool) -> None:
    record = run.model_dump_json()
    if answer := answer_to(run) if with_answer else None:
        record = json.dumps(json.loads(record) | {"answer": answer.as_json()}, ensure_ascii=False)
    print_json(record)


def _with_progress(events: Iterable[ImportEvent]) -> Iterator[object]:
    for event in events:
        if isinstance(event, ImportSummary):
            yield event
        elif event.calls > _QUICK_CALLS:
            yield Progress(say("bulk.progress", calls=event.calls), event.share)


def _with_reply_at(lines: str, paste: Paste | None) -> Run:
    """Stores the ticket again, with these lines as its reply."""
    if not paste or not paste.text:
        raise InputError(about("--reply", say("bulk.one_ticket_only")))
    lengths = [len(line) + 1 for line in paste.text.removesuffix("\n").split("\n")]
    given = _LINES.fullmatch(lines)
    first = int(given["first"]) if given else 0
    last = int(given["last"] or first) if given else 0
    if not 1 <= first <= last <= len(lengths):
        raise InputError(about("--reply", say("bulk.bad_lines_option", count=len(lengths))))
    span = sum(lengths[: first - 1]), sum(lengths[:last]) - 1
    return paste.stored(roles={span: "reply"})[0]


def _about_many(summary: ImportSummary) -> Iterator[str]:
    faulty = summary.faulty_count
    counts = {"calls": summary.calls, "conversations": summary.conversations, "clean": summary.clean}
    yield say("bulk.summary.totals", **counts, faulty=faulty)
    if summary.unjudged:
        yield say("bulk.summary.unjudged", count=summary.unjudged)
    if summary.known:
        yield say("bulk.summary.known", count=summary.known)
    if summary.bad_lines:
        yield say("bulk.summary.bad_lines", count=summary.bad_lines)
    if not faulty:
        return
    yield ""
    width = len(f"{faulty:,}") + 2
    for fault in summary.faults:
        yield say("bulk.summary.fault", count=f"{fault.runs:>{width},}", title=fault.title, code=fault.code)
        if fault.fix:
            yield say("bulk.summary.fix", indent=" " * width, fix=fault.fix)
    yield ""
    for run in summary.faulty:
        yield say("rerun.imported.verdict", run=run.id, verdict=run.verdict)
    if faulty > len(summary.faulty):
        yield say("bulk.summary.more", count=faulty - len(summary.faulty))


def _about_one(run: Run, paste: Paste | None) -> Iterator[str]:
    yield say("rerun.imported.verdict", run=run.id, verdict=run.verdict)
    yield from map(describe, run.findings)
    if capture := run.capture:
        yield from _about_parts(run, paste.text if paste else "")
        yield from (say("rerun.imported.known", note=note) for note in capture.known)
        yield from (say("rerun.imported.inferred", note=note) for note in capture.inferred)
        if len(capture.possible) > 1:
            yield say("rerun.imported.possible", causes=[say(f"view.cause.{cause}") for cause in capture.possible])
        yield from (say("rerun.imported.ask", note=note) for note in capture.ask)
    answer = answer_to(run)
    if not answer:
        remedies = dict.fromkeys(remedy(finding, run) for finding in run.findings)
        yield from (say("rerun.imported.remedy", remedy=advice) for advice in remedies)
        return
    yield say("bulk.ticket.hop", hop=answer.where)
    yield from (say("rerun.imported.remedy", remedy=advice) for advice in answer.advice)
    yield ""
    yield say("bulk.ticket.reply")
    yield answer.reply


def _about_parts(run: Run, text: str) -> Iterator[str]:
    """Says which lines were taken for the reply, so that a wrong choice can be seen and corrected."""
    parts = run.capture.parts if run.capture and text else []
    for part in parts:
        if part.role == "reply":
            first = text.count("\n", 0, part.start) + 1
            last = first + text[part.start : part.end].rstrip("\n").count("\n")
            lines = str(first) if first == last else f"{first}-{last}"
            yield say("bulk.ticket.guessed_reply" if part.guessed else "bulk.ticket.reply_at", lines=lines)
