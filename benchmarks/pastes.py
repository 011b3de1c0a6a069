"""How well and how fast reports are read: `python -m benchmarks.pastes [FILE.jsonl]`."""

import json
import logging
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from workbench.capture.importing import import_text
from workbench.capture.paste import read_paste
from workbench.types.errors import InputError
from workbench.types.vocabulary import USABLE

UNSEEN = Path(__file__).with_name("unseen_pastes.jsonl")
SMALL = 2**15
LARGE = 2**18
AWKWARD = {
    "a server's log": "slot update_slots: id  1 | task 77 | prompt done, n_past = 1890, n_tokens = 1890\n",
    "prose": "The quick brown fox, it jumps over the dog. ",
    "open brackets": "A(b=",
    "open quotes": 'content="',
    "labels with no value": "content=",
    "broken log lines": '{"request": {"m\n',
}


def scored(case: dict[str, Any]) -> list[str]:
    expected = case["expect"]
    try:
        run = import_text(case["paste"])[0]
    except InputError:
        return ["refused"]
    ending = run.rounds[0].ending
    wants_usable = expected["outcome"] in USABLE
    # Where the paste holds no reply, any outcome that is not usable will do.
    outcome_fits = run.outcome == expected["outcome"] or not (expected["text_has"] or wants_usable or run.usable)
    is_found = expected["text_has"] in run.text and set(expected["findings"]) <= {found.code for found in run.findings}
    holds = {
        "right": ending.cause == expected["cause"] and outcome_fits and is_found,
        "wrongly certain": ending.certain and ending.cause != expected["cause"],
        "wrongly usable": run.usable and not wants_usable,
    }
    return [name for name, true in holds.items() if true] or ["wrong"]


def seconds(unit: str, size: int) -> float:
    began = time.process_time()
    read_paste("finish_reason: length\n" + unit * (size // len(unit)))
    return time.process_time() - began


def main(path: Path) -> None:
    cases = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    scores = {case["id"]: scored(case) for case in cases}
    counts = Counter(name for names in scores.values() for name in names)
    print(f"{counts['right']} of {len(cases)} right")
    print(f"{counts['wrongly certain']} wrongly certain, {counts['wrongly usable']} wrongly usable")
    for name, names in scores.items():
        if "right" not in names:
            print(f"  {name}: {', '.join(names)}")
    print(f"\nCPU seconds for {LARGE // 1024} KB, and against a paste {LARGE // SMALL} times smaller")
    for name, unit in AWKWARD.items():
        small = seconds(unit, SMALL)
        large = seconds(unit, LARGE)
        print(f"  {name:22} {large:5.2f} s  x{large / small:.1f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        main(Path(sys.argv[1]) if sys.argv[1:] else UNSEEN)
