"""Presets side by side on the Berkeley Function Calling Leaderboard: `python -m benchmarks.bfcl FOLDER`.

FOLDER holds the leaderboard's files, with `possible_answer/`. A run that was stopped resumes.
"""

import argparse
from collections.abc import Generator, Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from threading import Event

import workbench
from workbench.backends.protocol import Progress
from workbench.cli.terminal import showing_progress
from workbench.evals.results import Result
from workbench.evals.runner import Pace, SuiteRunner
from workbench.evals.stats import paired_p, share
from workbench.evals.suites.suite import Suite, load_suite
from workbench.types.preset import DEFAULT_MODEL, Preset
from workbench.types.schemas import Json

CATEGORIES = ("simple_python", "irrelevance", "multiple", "parallel")
PARTS = {"choosing": 0, "published": 2}
"""The remainder of a case's number, divided by four. Nothing may be chosen on the published part."""
WITHOUT_DOUBT: Json = {"remedies.bias_per_doubt": 0, "remedies.bias_amount": -1}
"""A bias that knows no doubt must lean toward declining. This amount was the best on the choosing part."""
WITH_ARGUMENTS: Json = {"remedies.bias_to_arguments": 7}

Results = dict[str, list[Result]]


def part_of(file: Path, part: str) -> Suite:
    suite = load_suite(str(file))
    return suite.without({case.id for case in suite if int(case.id.rpartition("_")[2]) % 4 != PARTS[part]})


def with_rungs(presets: dict[str, Preset]) -> dict[str, Preset]:
    """Puts the last preset between one with a remedy less and one with a remedy more."""
    *others, (name, last) = presets.items()
    rungs = {
        f"{name} without a second look": last.edited(WITHOUT_DOUBT),
        name: last,
        f"{name} with stated arguments": last.edited(WITH_ARGUMENTS),
    }
    return dict(others) | rungs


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


def flips(before: Sequence[Result], after: Sequence[Result]) -> str:
    pairs = list(zip(before, after, strict=True))
    mends = sum(new.passed and not old.passed for old, new in pairs)
    breaks = sum(old.passed and not new.passed for old, new in pairs)
    return f"mends {mends}, breaks {breaks}, p = {paired_p(mends, breaks):.3f}"


def print_rows(rows: dict[str, Results]) -> None:
    """Prints each preset's figures, and pairs its cases with those of every preset before it."""
    earlier: dict[str, Results] = {}
    for name, by_category in rows.items():
        every = [result for listed in by_category.values() for result in listed]
        own = by_category | {"all": every}
        print(f"{name}, {sum(result.error for result in every)} cases without an answer")
        for category, listed in own.items():
            print(f"  {category}: {rate([result.passed for result in listed])}")
            for other, theirs in earlier.items():
                print(f"    against {other}: {flips(theirs[category], listed)}")
        print(f"  format: {rate([result.format_ok for result in every])}")
        print(f"  schema: {rate([one.fits_schema for one in every if one.fits_schema is not None])}")
        paid_for = "the reply, where the prompt is shared" if earlier else "the prompt and the reply"
        print(f"  seconds a case: {fmean(result.seconds for result in every):.2f}, for {paid_for}")
        earlier[name] = own


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--presets", nargs="+", default=["tool-native", "tool-tuned"])
    parser.add_argument("--each-remedy", action="store_true", help="also vary the last preset's second looks")
    parser.add_argument("--part", choices=PARTS, default="choosing")
    parser.add_argument("--tenths", type=int, choices=range(1, 11), default=10, help="how much of the part to run")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    changes = {"backend.model": options.model, "backend.threads": options.threads}
    presets = {name: workbench.load_preset(name).edited(changes) for name in options.presets}
    if options.each_remedy:
        presets = with_rungs(presets)
    suites = {name: part_of(options.folder / f"BFCL_v4_{name}.json", options.part) for name in CATEGORIES}
    (results,) = showing_progress(measure([*presets.values()], suites, options.tenths))
    assert isinstance(results, dict)
    rows = {}
    for turn, name in enumerate(presets):
        rows[name] = {category: listed[turn :: len(presets)] for category, listed in results.items()}
    print_rows(rows)


if __name__ == "__main__":
    main()
