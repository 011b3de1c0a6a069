"""How well public bug reports are diagnosed: `python -m benchmarks.reports FILE.jsonl`.

Each line of the file is a `Report`, labelled before anything was run on it. Its paste goes through
`workbench import --json`, and the first run is scored, with the ending of its first round. A cause is *wrong* if it is
neither `unknown` nor among the label's causes, even where it is only a guess. Each report gets one grade:

- right: no wrong cause is named, the run is not wrongly usable, and it has one of the label's findings or, where the
  label has none, one of its causes. For a report of the kind `other`, the verdict must say that the paste shows no cut
  or leak, and no cut may be listed as possible.
- fairly unsure: it is not right, but the paste does not settle the matter, no wrong cause is named, and the outcome is
  not a usable one.
- wrong: anything else, a refusal and a crash included.

Three faults are counted beside the grades:

- wrongly usable: the reply was broken, yet the outcome is usable and none of the label's findings marks it.
- wrongly certain: a wrong cause is called certain.
- called off topic: the report is of a cut, leak, loop or empty reply, and the verdict says that it shows no cut or
  leak. This alone changes no grade, since a paste may tell of a fault without showing it.

Whether advice fits is judged by reading, so it is printed beside the true fix. The baseline looks in the paste for a
finish reason that names the cap, and is otherwise unsure.
"""

import io
import json
import logging
import os
import re
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from workbench.cli import app
from workbench.evals.stats import share
from workbench.types.findings import Code
from workbench.types.record import Run
from workbench.types.vocabulary import CUTS, USABLE, Cause

OFF_TOPIC = "shows no cut or leak"
TOTALS = (
    "right or fairly unsure",
    "right",
    "fairly unsure",
    "wrong",
    "wrongly usable",
    "wrongly certain",
    "called off topic",
)
_REASON_IS_THE_CAP = re.compile(
    r"""
    (?:finish|stop|done) [_ ]? reason \W{1,8} (?:\w+\.)?   # `"finish_reason": "`, or `finishReason=FinishReason.`
    (?:length|max_tokens)
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Report(BaseModel):
    source: str
    """Its address."""
    paste: str
    kind: Literal["cut", "leak", "loop", "empty", "other"]
    causes: list[Cause]
    """Each of these is right for the first round."""
    findings: list[Code]
    """At least one of these must be reported, if there are any."""
    broken: bool
    """The reply or call was of no use to the reporter."""
    settled: bool
    """The paste alone proves the cause."""
    hop: Literal["model", "server", "gateway", "client", "unknown"]
    fix: str
    """What truly mends it."""


class Reading(BaseModel):
    """What is graded of an answer."""

    cause: Cause = "unknown"
    is_certain: bool = False
    is_usable: bool = False
    findings: list[Code] = []
    says_off_topic: bool = False
    may_be_cut: bool = True


class Diagnosis(BaseModel):
    run: Run
    hop: str
    advice: list[str]
    later_verdicts: list[str]
    """Those of the paste's other runs, which are not scored."""


def diagnosed(paste: str, folder: Path) -> Diagnosis:
    file = folder / "report.txt"
    file.write_text(paste, encoding="utf-8")
    output = folder / "runs.jsonl"
    with output.open("w", encoding="utf-8") as printed, redirect_stdout(printed), redirect_stderr(io.StringIO()):
        app(["import", "--json", str(file)], standalone_mode=False)
    first, *later = [json.loads(line) for line in output.read_bytes().splitlines()]
    answer = first.pop("answer", {"hop": "unknown", "advice": []})
    run = Run.model_validate(first)
    later_verdicts = [other["verdict"] for other in later]
    return Diagnosis(run=run, hop=answer["hop"], advice=answer["advice"], later_verdicts=later_verdicts)


def reading_of(run: Run) -> Reading:
    ending = run.rounds[0].ending
    possible = run.capture.possible if run.capture else []
    return Reading(
        cause=ending.cause,
        is_certain=ending.certain,
        is_usable=run.outcome in USABLE,
        findings=[finding.code for finding in run.findings],
        says_off_topic=OFF_TOPIC in run.verdict,
        may_be_cut=any(cause in CUTS for cause in possible),
    )


def baseline_reading(paste: str) -> Reading:
    if _REASON_IS_THE_CAP.search(paste):
        return Reading(cause="max_tokens", is_certain=True, findings=["cut_by_length"])
    return Reading()


def scored(report: Report, reading: Reading) -> list[str]:
    """Returns the grade, and then the faults."""
    is_marked = any(code in report.findings for code in reading.findings)
    is_wrong_cause = reading.cause != "unknown" and reading.cause not in report.causes
    is_wrongly_usable = report.broken and reading.is_usable and not is_marked

    if report.kind == "other":
        matches = reading.says_off_topic and not reading.may_be_cut
    elif report.findings:
        matches = is_marked
    else:
        matches = reading.cause in report.causes

    if matches and not is_wrong_cause and not is_wrongly_usable:
        grade = "right"
    elif not report.settled and not is_wrong_cause and not reading.is_usable:
        grade = "fairly unsure"
    else:
        grade = "wrong"

    faults = {
        "wrongly usable": is_wrongly_usable,
        "wrongly certain": is_wrong_cause and reading.is_certain,
        "called off topic": reading.says_off_topic and report.kind != "other",
    }
    return [grade, *(name for name, holds in faults.items() if holds)]


def print_case(report: Report, diagnosis: Diagnosis, scores: list[str]) -> None:
    run = diagnosis.run
    ending = run.rounds[0].ending
    sureness = "certain" if ending.certain else "not certain"
    codes = list(dict.fromkeys(finding.code for finding in run.findings))
    print(f"{', '.join(scores).upper()}  {report.source}")
    print(f"  label:   {report.kind}, causes {report.causes}, findings {report.findings}, hop {report.hop}")
    print(f"  found:   {run.outcome}, {ending.cause} ({sureness}), findings {codes}, hop {diagnosis.hop}")
    for verdict in [run.verdict, *diagnosis.later_verdicts]:
        print(f"  verdict: {verdict}")
    for advice in diagnosis.advice or ["(none)"]:
        print(f"  advice:  {advice}")
    print(f"  fix:     {report.fix}\n")


def print_totals(reader: str, counts: Counter[str], reports: int) -> None:
    totals = counts + Counter({"right or fairly unsure": counts["right"] + counts["fairly unsure"]})
    print(f"{reader} on {reports} reports, with exact 95% intervals")
    for name in TOTALS:
        if estimate := share(totals[name], reports):
            print(f"  {name:23} {totals[name]:3}  {estimate.value:4.0%} ({estimate.low:.0%} to {estimate.high:.0%})")


def main(path: Path, folder: Path) -> None:
    with path.open(encoding="utf-8") as lines:
        reports = [Report.model_validate_json(line) for line in lines if line.strip()]
    counts: Counter[str] = Counter()
    for report in reports:
        try:
            diagnosis = diagnosed(report.paste, folder)
            scores = scored(report, reading_of(diagnosis.run))
        except Exception as error:  # A refusal or a crash is a result too.
            print(f"WRONG  {report.source}\n  {type(error).__name__}: {error}\n")
            counts["wrong"] += 1
            continue
        print_case(report, diagnosis, scores)
        counts.update(scores)
    print_totals("The workbench", counts, len(reports))
    baseline = Counter(score for report in reports for score in scored(report, baseline_reading(report.paste)))
    print_totals("The baseline", baseline, len(reports))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Usage: python -m benchmarks.reports FILE.jsonl")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        os.environ["WORKBENCH_LANGUAGE"] = "en"
        main(Path(sys.argv[1]), Path(home))
