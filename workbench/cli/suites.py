"""`workbench eval`, `compare` and `tune`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console
from rich.table import Table

from workbench.cli.model_options import JsonFlag, PresetArgument, with_model_options
from workbench.cli.terminal import last_of, print_json, printable, stop_on_interrupt, tell
from workbench.evals import compare as comparing
from workbench.evals import export
from workbench.evals.evaluate import CONCURRENCY, Pace, evaluate
from workbench.evals.measurements import Measurement, columns_of, reports_of
from workbench.evals.suites.suite import Suite, load_suite
from workbench.evals.summary import TITLES, EvaluationReport, Rate
from workbench.evals.tuning import tune as tuning
from workbench.evals.variants import variants
from workbench.host.files import write_text
from workbench.storage.preset_files import check_name, load_preset, save_preset
from workbench.types.errors import InputError
from workbench.types.options import Options, with_options

SuiteArguments = Annotated[
    list[str], typer.Argument(metavar="SUITE...", help="Shipped or saved names, or JSON Lines, CSV or BFCL files.")
]
Concurrency = Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="Requests in flight on a server.")]
_Fresh = Annotated[bool, typer.Option("--fresh", help="Start over, where an interrupted start would be resumed.")]
_Sample = Annotated[int, typer.Option(min=0, metavar="N", help="Only a seeded sample of N cases.")]
_Language = Annotated[str, typer.Option(metavar="CODE", help="Only the cases in this language, such as en.")]
_Split = Annotated[Literal["all", "held-out"], typer.Option(help="held-out is what tune and pairs never learn from.")]
_Outputs = Annotated[
    list[Path] | None, typer.Option("--output", "-o", metavar="FILE", help="A .csv or .html. Repeatable.")
]
_Gate = Annotated[float | None, typer.Option(min=0, max=1, metavar="SHARE", help="Exit with 1 if it is missed.")]


@with_model_options
def eval_(
    preset: PresetArgument,
    suites: SuiteArguments,
    as_json: JsonFlag = False,
    outputs: _Outputs = None,
    min_format: _Gate = None,
    min_parsed: _Gate = None,
    min_correct: _Gate = None,
    max_truncated: _Gate = None,
    sample: _Sample = 0,
    language: _Language = "",
    split: _Split = "all",
    concurrency: Concurrency = CONCURRENCY,
    fresh: _Fresh = False,
    *,
    options: Options,
) -> None:
    """Run a preset on every case of a suite, and report the rates."""
    chosen, suite = with_options(load_preset(preset), options), _suite(suites, sample, language, split)
    _check(outputs)
    with stop_on_interrupt() as stop:
        report = last_of(evaluate(chosen, suite, stop, Pace(concurrency, fresh)), EvaluationReport)
    _hand_over(report, outputs, export.json_pieces(report) if as_json else None)
    gates: dict[Rate, float | None] = {"format_ok": min_format, "parsed": min_parsed, "correct": min_correct}
    missed = report.missed(gates | {"truncated": max_truncated})
    for line in missed:
        tell(line)
    raise typer.Exit(int(bool(missed) or not report.complete or report.errors == report.cases))


@with_model_options
def compare(
    presets: Annotated[list[str], typer.Argument(metavar="PRESET...", help="The first is the baseline.")],
    suite: Annotated[str, typer.Argument(metavar="SUITE")],
    vary: Annotated[str, typer.Option(metavar="FIELD=a,b,c", help="Any preset field, or `examples`.")] = "",
    as_json: JsonFlag = False,
    outputs: _Outputs = None,
    sample: _Sample = 0,
    language: _Language = "",
    split: _Split = "all",
    concurrency: Concurrency = CONCURRENCY,
    fresh: _Fresh = False,
    *,
    options: Options,
) -> None:
    """Run presets, or values of one field, on the same cases, with a paired test."""
    chosen = variants([with_options(load_preset(preset), options) for preset in presets], vary)
    cases = _suite([suite], sample, language, split)
    _check(outputs)
    with stop_on_interrupt() as stop:
        result = last_of(comparing.compare(chosen, cases, stop, Pace(concurrency, fresh)), comparing.Comparison)
    _hand_over(result, outputs, [result.model_dump_json()] if as_json else None)
    for difference in [] if as_json else result.differences:
        flipped = ", ".join(f"{'+' if flip.gained else '-'}{flip.id}" for flip in difference.flips)
        print(printable(difference.sentence + (flipped and f"\n  flipped: {flipped}")))
    raise typer.Exit(0 if result.complete else 1)


@with_model_options
def tune(
    preset: PresetArgument,
    suites: SuiteArguments,
    name: Annotated[str, typer.Option(metavar="NAME", help="To save it under. Default: PRESET-best.")] = "",
    max_calls: Annotated[int, typer.Option(metavar="N", help="The budget of model calls.")] = tuning.MOST_CALLS,
    minutes: Annotated[float | None, typer.Option(min=0, metavar="N", help="The budget of time.")] = None,
    quantise: Annotated[bool, typer.Option("--quantise", help="Also make and try 8-bit weights.")] = False,
    as_json: JsonFlag = False,
    outputs: _Outputs = None,
    sample: _Sample = 0,
    language: _Language = "",
    concurrency: Concurrency = CONCURRENCY,
    fresh: _Fresh = False,
    *,
    options: Options,
) -> None:
    """Try the remedies in order, keep those that help, and report on cases that were never seen."""
    chosen, suite = with_options(load_preset(preset), options), _suite(suites, sample, language, "all")
    name = check_name(name or f"{chosen.name}-best")
    _check(outputs)
    allowance = tuning.Allowance(max_calls, minutes, quantise)
    with stop_on_interrupt() as stop:
        result = last_of(tuning.tune(chosen, suite, stop, Pace(concurrency, fresh), allowance), tuning.Tuning)
    for step in [] if as_json else result.steps:
        figures = (
            f"{step.passed:6.1%} passed ({step.gain * 100:+5.1f}), {step.tokens:5.0f} tokens, {step.seconds:5.2f} s"
        )
        print(f"{step.status:11}  {figures if step.calls else '':46}  {step.name}")
    _hand_over(result, outputs, [result.model_dump_json()] if as_json else None)
    for line in result.advice():
        tell(line)
    if result.after:
        tell(f"Saved as {save_preset(result.preset, name)}")
    raise typer.Exit(0 if result.after else 1)


def _suite(sources: list[str], sample: int, language: str, split: str) -> Suite:
    suite = load_suite(*sources)
    return (suite.halves()[1] if split == "held-out" else suite).narrowed(language=language, sample=sample)


def _check(outputs: list[Path] | None) -> None:
    """Before the work, which may take hours."""
    for path in outputs or []:
        if path.suffix.lower() not in (".csv", ".html") or not path.parent.is_dir():
            raise InputError(f"{path}: name a .csv or .html file in a folder that exists")


def _hand_over(outcome: Measurement, outputs: list[Path] | None, as_json: Iterable[str] | None) -> None:
    if as_json:
        print_json(as_json)
    else:
        _print_figures(outcome)
    for path in outputs or []:
        if path.suffix.lower() == ".csv":
            write_text(path, export.csv_lines(reports_of(outcome)))
        else:
            from workbench.views.evals import as_report

            write_text(path, as_report(outcome))


def _print_figures(outcome: Measurement) -> None:
    if not (columns := columns_of(outcome)):
        return
    table = Table("Figure (95% interval)", *map(printable, columns), box=None)
    table.add_row("Cases", *(f"{one.cases:,}" for one in columns.values()))
    for name, title in TITLES.items():
        table.add_row(title, *(one.shown(name) for one in columns.values()))
    Console(markup=False, emoji=False, width=None if Console().is_terminal else 200).print(table)
    for report in reports_of(outcome):
        lines = [*report.notes(), *(f"{count:,} rescued by {how}" for how, count in report.rescued.items())]
        lines += [f"{group.count:,} failed: {group.cause}, such as {group.cases[0].id}" for group in report.failures]
        for line in lines:
            print(printable(f"{report.evaluation.label}: {line}"))
