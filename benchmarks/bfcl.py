"""Presets side by side on the Berkeley Function Calling Leaderboard: `python -m benchmarks.bfcl FOLDER`.

FOLDER holds the leaderboard's files, with `possible_answer/`. A run that was stopped resumes.
"""

import argparse
from collections.abc import Generator, Sequence
from itertools import product
from pathlib import Path
from threading import Event

import workbench
from workbench.backends.protocol import Progress
from workbench.cli.terminal import showing_progress
from workbench.evals.results import Result
from workbench.evals.runner import Pace, SuiteRunner
from workbench.evals.stats import share
from workbench.evals.suites.suite import Suite, load_suite
from workbench.types.preset import DEFAULT_MODEL, Preset
from workbench.types.schemas import Json

CATEGORIES = ("simple_python", "irrelevance", "multiple", "parallel")
PARTS = {"choosing": 0, "published": 2}
"""The remainder of a case's number, divided by four. Nothing may be chosen on the published part."""
SWITCHED_OFF: dict[str, Json] = {
    "grammar": {"remedies.constrain": False},
    "retry": {"recovery.retries": 0},
    "bias": {"remedies.bias": "off"},
}

Results = dict[str, list[Result]]


def part_of(file: Path, part: str) -> Suite:
    suite = load_suite(str(file))
    return suite.without({case.id for case in suite if int(case.id.rpartition("_")[2]) % 4 != PARTS[part]})


def alone(remedy: str, preset: Preset) -> Preset:
    others = (edits for name, edits in SWITCHED_OFF.items() if name != remedy)
    return preset.edited({field: value for edits in others for field, value in edits.items()})


def measure(presets: Sequence[Preset], suites: dict[str, Suite], tenths: int) -> Generator[Progress | Results]:
    """The presets take turns on each case, so that a prompt that they share is evaluated once."""
    with SuiteRunner(Event(), Pace()) as runner:
        results: Results = {category: [] for category in suites}
        for tenth, (category, suite) in product(range(tenths), suites.items()):
            cases = suite.narrowed(part=slice(tenth, None, 10))
            report = yield from runner.run(presets[0], cases, f"{category} {tenth + 1}/10", presets)
            results[category] += report.evaluation.results()
        runner.finish()
    yield results


def rate(hits: Sequence[bool]) -> str:
    found = share(sum(hits), len(hits))
    return f"{sum(hits)} of {len(hits)}, {found.value:.0%} ({found.low:.0%} to {found.high:.0%})" if found else "–"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--presets", nargs="+", default=["tool-tuned", "tool-native"])
    parser.add_argument(
        "--each-remedy", action="store_true", help="also run the first preset with one remedy at a time"
    )
    parser.add_argument("--part", choices=PARTS, default="choosing")
    parser.add_argument("--tenths", type=int, choices=range(1, 11), default=10, help="how much of the part to run")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    changes = {"backend.model": options.model, "backend.threads": options.threads}
    presets = {name: workbench.load_preset(name).edited(changes) for name in options.presets}
    if options.each_remedy:
        presets |= {f"{remedy} alone": alone(remedy, presets[options.presets[0]]) for remedy in SWITCHED_OFF}
    suites = {name: part_of(options.folder / f"BFCL_v4_{name}.json", options.part) for name in CATEGORIES}
    (results,) = showing_progress(measure([*presets.values()], suites, options.tenths))
    assert isinstance(results, dict)
    for turn, name in enumerate(presets):
        own = {category: listed[turn :: len(presets)] for category, listed in results.items()}
        every = [result for listed in own.values() for result in listed]
        print(f"{name}, {sum(result.error for result in every)} cases without an answer")
        for category, listed in own.items():
            print(f"  {category}: {rate([result.passed for result in listed])}")
        print(f"  format: {rate([result.format_ok for result in every])}")
        print(f"  schema: {rate([one.fits_schema for one in every if one.fits_schema is not None])}")


if __name__ == "__main__":
    main()
