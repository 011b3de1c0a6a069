"""The commands `eval`, `compare` and `tune`, which measure presets on a suite and print the figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich.console import Console
from rich.table import Table

from workbench.cli.model_options import JsonFlag, PresetArgument, with_model_options
from workbench.cli.terminal import last_of, print_json, printable, show, stop_on_interrupt, tell
from workbench.evals import compare as comparing
from workbench.evals import export
from workbench.evals.measurements import (
    Measurement,
    answered_every_case,
    columns_of,
    figure_table,
    notes_on,
    remarks_on,
    reports_of,
    step_table,
)
from workbench.evals.results import Result
from workbench.evals.runner import CONCURRENCY, Pace, evaluate
from workbench.evals.suites.suite import Suite, load_suite, typed_suite
from workbench.evals.summary import EvaluationReport, Rate
from workbench.evals.tuning import tune as tuning
from workbench.evals.tuning.budget import MOST_CALLS, Allowance
from workbench.evals.tuning.outcome import Tuning
from workbench.evals.variants import variants
from workbench.host.files import write_text
from workbench.messages import say
from workbench.storage.preset_files import check_name, load_preset
from workbench.storage.store import Store
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset

SuiteArguments = Annotated[
    list[str],
    typer.Argument(metavar="SUITE...", help="Shipped or saved names, or JSON Lines, JSON, CSV or BFCL files."),
]
Concurrency = Annotated[int, typer.Option(min=1, max=1024, metavar="N", help="Requests in flight on a server.")]
_Resume = Annotated[
    bool | None,
    typer.Option(
        "--resume/--fresh",
        help="Take over an unfinished start's results, or start over. It resumes unless a gate is given.",
    ),
]
_Sample = Annotated[int, typer.Option(min=0, metavar="N", help="Only a seeded sample of N cases.")]
_Language = Annotated[str, typer.Option(metavar="CODE", help="Only the cases in this language, such as en.")]
_Split = Annotated[Literal["all", "held-out"], typer.Option(help="held-out is what tune and pairs never learn from.")]
_Outputs = Annotated[
    list[Path] | None, typer.Option("--output", "-o", metavar="FILE", help="A .csv or .html. Repeatable.")
]


def _gate(missed_when: str) -> Any:
    return typer.Option(min=0, max=1, metavar="SHARE", help=f"Exit with 1 if {missed_when}.")


@with_model_options
def eval_(
    preset: PresetArgument,
    suites: SuiteArguments,
    as_json: JsonFlag = False,
    outputs: _Outputs = None,
    min_format: Annotated[float | None, _gate("a smaller share is well formed")] = None,
    min_parsed: Annotated[float | None, _gate("a smaller share can be parsed")] = None,
    min_correct: Annotated[float | None, _gate("a smaller share is correct")] = None,
    max_truncated: Annotated[float | None, _gate("a larger share is cut")] = None,
    sample: _Sample = 0,
    language: _Language = "",
    split: _Split = "all",
    concurrency: Concurrency = CONCURRENCY,
    resume: _Resume = None,
    *,
    options: Options,
) -> None:
    """Run a preset on every case of a suite, and report the rates."""
    chosen = with_options(load_preset(preset), options)
    suite = _narrowed(read_suite(suites, [chosen]), sample, language, split)
    _check_outputs(outputs)
    given: dict[Rate, float | None] = {
        "format_ok": min_format,
        "parsed": min_parsed,
        "correct": min_correct,
        "truncated": max_truncated,
    }
    gates = {name: gate for name, gate in given.items() if gate is not None}
    if resume is None:
        resume = not gates
    pace = Pace(concurrency, fresh=not resume)
    with stop_on_interrupt() as stop:
        report = last_of(evaluate(chosen, suite, stop, pace), EvaluationReport)
    if as_json:
        print_json(export.json_pieces(report))
    else:
        _print_figures(report)
    missed = report.missed(gates)
    conclusions = list(missed)
    if gates and not resume and not report.complete:
        conclusions.append(say("evals.resume_at_a_gate"))
    _hand_over(report, outputs, conclusions)
    raise typer.Exit(0 if answered_every_case(report) and not missed else 1)


@with_model_options
def compare(
    names: Annotated[
        list[str],
        typer.Argument(metavar="PRESET... [SUITE]", help="The first is the baseline. With --input, give no suite."),
    ],
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="TEXT", help="Print each reply to this. Repeatable.")
    ] = None,
    vary: Annotated[str, typer.Option(metavar="FIELD=a,b,c", help="Any preset field, or `examples`.")] = "",
    as_json: JsonFlag = False,
    outputs: _Outputs = None,
    sample: _Sample = 0,
    language: _Language = "",
    split: _Split = "all",
    concurrency: Concurrency = CONCURRENCY,
    resume: _Resume = None,
    *,
    options: Options,
) -> None:
    """Run presets, or values of one field, side by side: on a suite with a paired test, or on typed inputs."""
    # Without typed inputs, the last name is the suite.
    preset_names = names if inputs else names[:-1]
    presets = [with_options(load_preset(name), options) for name in preset_names]
    chosen = variants(presets, vary)
    if len(chosen) < 2:
        raise InputError(about("compare", say("evals.too_few_variants")))
    varied_presets = [variant.preset for variant in chosen]
    suite = typed_suite(inputs) if inputs else read_suite(names[-1:], varied_presets)
    suite = _narrowed(suite, sample, language, split)
    _check_outputs(outputs)
    pace = Pace(concurrency, fresh=resume is False)
    with stop_on_interrupt() as stop:
        result = last_of(comparing.compare(chosen, suite, stop, pace), comparing.Comparison)
    if as_json:
        print_json(export.json_pieces(result))
    else:
        if inputs:
            _print_replies(result, suite)
        if not inputs or len(suite) >= comparing.ENOUGH_CASES:
            _print_figures(result)
            _print_differences(result)
        else:
            _print_counts(result)
    _hand_over(result, outputs)
    raise typer.Exit(0 if answered_every_case(result) else 1)


@with_model_options
def tune(
    preset: PresetArgument,
    suites: SuiteArguments,
    name: Annotated[str, typer.Option(metavar="NAME", help="To save it under. Default: PRESET-best.")] = "",
    max_calls: Annotated[int, typer.Option(metavar="N", help="The budget of model calls.")] = MOST_CALLS,
    minutes: Annotated[float | None, typer.Option(min=0, metavar="N", help="The budget of time.")] = None,
    quantise: Annotated[bool, typer.Option("--quantise", help="Also make and try 8-bit weights.")] = False,
    as_json: JsonFlag = False,
    outputs: _Outputs = None,
    sample: _Sample = 0,
    language: _Language = "",
    concurrency: Concurrency = CONCURRENCY,
    resume: _Resume = None,
    *,
    options: Options,
) -> None:
    """Try the remedies in order, keep those that help, and report on cases that were never seen."""
    chosen = with_options(load_preset(preset), options)
    suite = _narrowed(read_suite(suites, [chosen]), sample, language, "all")
    name = check_name(name or f"{chosen.name}-best")
    _check_outputs(outputs)
    pace = Pace(concurrency, fresh=resume is False)
    allowance = Allowance(max_calls, minutes, quantise)
    with stop_on_interrupt() as stop:
        result = last_of(tuning.tune(chosen, suite, stop, pace, allowance), Tuning)
    if as_json:
        print_json(result.model_dump_json())
    else:
        _print_table(step_table(result))
        _print_figures(result)
    advice = result.advice()
    saving_note = result.save(name)
    _hand_over(result, outputs, [*advice, saving_note])
    raise typer.Exit(0 if answered_every_case(result) else 1)


def read_suite(sources: list[str], presets: list[Preset]) -> Suite:
    """Loads the suite for these presets, and tells what of it is not used."""
    suite = load_suite(*sources, presets=presets)
    for note in suite.notes:
        tell(note)
    return suite


def _narrowed(suite: Suite, sample: int, language: str, split: str) -> Suite:
    if split == "held-out":
        _, suite = suite.halves()
    return suite.narrowed(language=language, sample=sample)


def _check_outputs(outputs: list[Path] | None) -> None:
    """Refuses an output file that could not be written. It is called before the work, which may take hours."""
    for path in outputs or []:
        if path.suffix.lower() not in (".csv", ".html") or not path.parent.is_dir():
            raise InputError(about(path, say("evals.bad_output")))


def _hand_over(outcome: Measurement, outputs: list[Path] | None, conclusions: Sequence[str] = ()) -> None:
    """Tells what a reader must know, and writes the files."""
    for line in (*remarks_on(outcome), *notes_on(outcome), *conclusions):
        tell(line)
    for path in outputs or []:
        if path.suffix.lower() == ".csv":
            write_text(path, export.csv_lines(reports_of(outcome)))
        else:
            from workbench.views.evals import as_report

            write_text(path, as_report(outcome))


def _print_table(rows: list[list[str]]) -> None:
    table = Table(*map(printable, rows[0]), box=None)
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    # In a pipe or a log, rich would otherwise wrap the cells at 80 columns.
    width = None if Console().is_terminal else 200
    Console(markup=False, emoji=False, width=width).print(table)


def _print_figures(outcome: Measurement) -> None:
    if columns := columns_of(outcome):
        _print_table(figure_table(columns))
    for report in reports_of(outcome):
        failures = [say("evals.such_as", failed=group.title, id=group.cases[0].id) for group in report.failures]
        for line in report.rescues() + failures:
            show(about(report.evaluation.label, line))


def _print_counts(comparison: comparing.Comparison) -> None:
    """Prints how many replies were usable. Typed inputs state no right answer, so none can be called correct."""
    for report in comparison.reports:
        show(about(report.evaluation.label, say("figures.usable", passed=report.passed, cases=report.cases)))


def _print_differences(comparison: comparing.Comparison) -> None:
    for difference in comparison.differences:
        show(difference.sentence)
        flipped = [f"+{flip.id}" if flip.gained else f"-{flip.id}" for flip in difference.flips]
        if flipped:
            show(say("evals.flipped", ids=flipped))


def _print_replies(comparison: comparing.Comparison, suite: Suite) -> None:
    columns = {report.evaluation.label: dict(report.evaluation.placed_results()) for report in comparison.reports}
    for position, case in enumerate(suite):
        show(say("evals.input", number=case.id, text=case.input))
        for label, results in columns.items():
            if result := results.get(position):
                _print_reply(label, result)


def _print_reply(label: str, result: Result) -> None:
    run = Store().find(result.run or "")
    verdict = run.verdict if run else result.problem
    show(say("evals.reply", label=label, verdict=verdict, tokens=result.completion_tokens, seconds=result.seconds))
    lines = [result.text] if result.text else []
    if run:
        lines += [f"{call.name}({call.arguments})" for call in run.tool_calls]
    show("\n".join(lines) + "\n")
