"""An evaluation as JSON and as CSV, piece by piece, so that a large one is never in memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

from workbench.evals.results import Result
from workbench.evals.summary import EvaluationReport

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def json_pieces(report: EvaluationReport) -> Iterator[str]:
    """Together, one object: the report, and each case under `results`."""
    yield report.model_dump_json().removesuffix("}") + ',"results":['
    for index, result in enumerate(report.evaluation.results()):
        yield "," * bool(index) + result.model_dump_json()
    yield "]}"


def csv_lines(reports: Iterable[EvaluationReport]) -> Iterator[str]:
    """A row for each case of each report. The byte-order mark makes Excel read Chinese."""
    yield "\ufeff" + _line(["variant", *Result.model_fields])
    for report in reports:
        for result in report.evaluation.results():
            yield _line([report.evaluation.label, *result.model_dump().values()])


def _line(values: list[object]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(_cell, values))
    return buffer.getvalue()


def _cell(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running model text as a formula."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS) else text
