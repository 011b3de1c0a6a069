"""Writes an evaluation as JSON or CSV, piece by piece, so that a large one is never in memory."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

from workbench.evals.compare import Comparison
from workbench.evals.results import Result
from workbench.evals.summary import EvaluationReport

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def json_pieces(outcome: EvaluationReport | Comparison) -> Iterator[str]:
    """Yields pieces of text that together are one JSON object. Each report holds its cases under `results`."""
    if isinstance(outcome, Comparison):
        reports = map(json_pieces, outcome.reports)
        return _with_list(outcome.model_dump_json(exclude={"reports"}), "reports", reports)
    results = ([result.model_dump_json()] for result in outcome.evaluation.results())
    return _with_list(outcome.model_dump_json(), "results", results)


def _with_list(json_object: str, key: str, items: Iterable[Iterable[str]]) -> Iterator[str]:
    """Yields the object with one more key, whose value is a list. Each item comes as pieces of JSON."""
    yield json_object.removesuffix("}") + f',"{key}":['
    for index, pieces in enumerate(items):
        if index:
            yield ","
        yield from pieces
    yield "]}"


def csv_lines(reports: Iterable[EvaluationReport]) -> Iterator[str]:
    """Yields the headings, then a row for each case of each report. The byte-order mark makes Excel read Chinese."""
    columns = [name for name in Result.model_fields if name != "expected"]
    yield "\ufeff" + _line(["variant", *columns, "state", "expected"])
    for report in reports:
        for result in report.evaluation.results():
            # The dump ends with the computed `state`. `said` holds the codes of its messages, which a table does not
            # need.
            values = result.model_dump(exclude={"said", "expected"}).values()
            expected = result.expected.described if result.expected else ""
            yield _line([report.evaluation.label, *values, expected])


def _line(values: list[object]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerow(map(_cell, values))
    return buffer.getvalue()


def _cell(value: object) -> str:
    """Returns a cell's text. A leading apostrophe keeps a spreadsheet from running model text as a formula."""
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    could_be_a_formula = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS)
    return f"'{text}" if could_be_a_formula else text
