"""How often a right value is marked as never given, and a foreign one is not: `python -m benchmarks.invented FOLDER`.

FOLDER holds the files of the Berkeley Function Calling Leaderboard. Each accepted answer is set against its own
question, where a mark is false, and against another case's, where a mark is a catch. No model runs.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from time import process_time
from typing import Any

from benchmarks.bfcl import PARTS, part_of, rate
from workbench.evals.answers import right_calls
from workbench.evals.suites.case import Case
from workbench.grounding.sources import Sources
from workbench.grounding.values import is_given
from workbench.types.preset import Preset
from workbench.types.schemas import Json, parameters_by_name

CATEGORIES = ("simple_python", "multiple", "parallel")

Judge = Callable[[str, Any, Json, str], bool]
"""From an argument's name, its value, the tool's schema and the question, it says whether to mark the value."""


def by_grounding(name: str, value: Any, parameters: Json, question: str) -> bool:
    return not is_given(name, value, parameters, Sources([question]))


def by_substring(name: str, value: Any, parameters: Json, question: str) -> bool:
    """The baseline marks a text or number that is not in the question, unless it is a default or from an enum."""
    schema = parameters.get("properties", {}).get(name, {})
    if "enum" in schema or "enum" in schema.get("items", {}) or value == schema.get("default"):
        return False
    return any(leaf.lower() not in question.lower() for leaf in leaves(value))


def leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from leaves(inner)
    elif isinstance(value, float):
        yield str(value).removesuffix(".0")
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def marks(judge: Judge, case: Case, question: str) -> list[bool]:
    """Returns, for each argument of the case's first accepted answer, whether it is marked beside this question."""
    schemas = parameters_by_name(case.tools or [])
    calls = right_calls(case, case.applied_to(Preset())) or []
    return [
        judge(name, value, schemas[call.name], question) for call in calls for name, value in call.arguments.items()
    ]


def seconds_on(judge: Judge, megabytes: int) -> float:
    """Returns the processor time for the worst case: a number and a text that a long tool result does not hold."""
    rows = ({"id": number, "name": f"Item {number}", "note": "In stock."} for number in range(megabytes * 17_000))
    conversation = json.dumps(list(rows))
    began = process_time()
    judge("order", {"city": "Paris", "total": 0.123}, {}, conversation)
    return process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=PARTS, default="choosing")
    options = parser.parse_args()
    cases = [case for name in CATEGORIES for case in part_of(options.folder / f"BFCL_v4_{name}.json", options.part)]
    # Neighbours are on one subject, so the other question comes from far down the list.
    shift = len(cases) // 3
    pairings = {"own question": cases, "another question": cases[shift:] + cases[:shift]}
    for judge in (by_grounding, by_substring):
        print(judge.__name__)
        for title, askers in pairings.items():
            answers = [marks(judge, case, asker.input) for case, asker in zip(cases, askers, strict=True)]
            print(f"  {title}, answers marked: {rate([any(answer) for answer in answers])}")
            print(f"  {title}, arguments marked: {rate([mark for answer in answers for mark in answer])}")
        print(f"  1 MB: {seconds_on(judge, 1):.3f} s, 10 MB: {seconds_on(judge, 10):.3f} s")


if __name__ == "__main__":
    main()
