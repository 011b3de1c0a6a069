"""How fast awkward pastes are read: `python -m benchmarks.pastes`."""

import logging
import os
import tempfile
import time

from workbench.capture.paste import read_paste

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


def seconds(unit: str, size: int) -> float:
    began = time.process_time()
    read_paste("finish_reason: length\n" + unit * (size // len(unit)))
    return time.process_time() - began


def main() -> None:
    print(f"CPU seconds for {LARGE // 1024} KB, and against a paste {LARGE // SMALL} times smaller")
    for name, unit in AWKWARD.items():
        small = seconds(unit, SMALL)
        large = seconds(unit, LARGE)
        print(f"  {name:22} {large:5.2f} s  x{large / small:.1f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        main()
