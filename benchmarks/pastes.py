"""How fast awkward pastes are read: `python -m benchmarks.pastes`."""

import logging
import os
import tempfile
import time

from markdown_it import MarkdownIt

from workbench.capture.paste import read_paste

SMALL = 2**15
LARGE = 2**18
AWKWARD = {
    "a server's log": "slot update_slots: id  1 | task 77 | prompt done, n_past = 1890, n_tokens = 1890\n",
    "prose": "The quick brown fox, it jumps over the dog. ",
    "short paragraphs": "The quick brown fox jumps over the dog.\n\n",
    "only brackets": "[",
    "open objects": "A(b=",
    "fences in quotes": "> ```\nx\n",
    "labelled replies": "Output:\n```\nHi.<|im_end|>\n```\n",
    "open quotes": 'content="',
    "labels with no value": "content=",
    "broken log lines": '{"request": {"m\n',
}


def seconds(unit: str, size: int) -> float:
    began = time.process_time()
    read_paste("finish_reason: length\n" + unit * (size // len(unit)))
    return time.process_time() - began


def peer_seconds(size: int) -> float:
    """Returns the time that the Markdown library alone takes for as much ordinary text."""
    unit = AWKWARD["short paragraphs"]
    began = time.process_time()
    MarkdownIt().parse(unit * (size // len(unit)))
    return time.process_time() - began


def main() -> None:
    print(
        f"CPU seconds for {LARGE // 1024} KB, against a paste {LARGE // SMALL} times smaller, and against markdown-it"
    )
    seconds(AWKWARD["labelled replies"], SMALL)  # The first paste also compiles the patterns.
    peer = peer_seconds(LARGE)
    for name, unit in AWKWARD.items():
        small = seconds(unit, SMALL)
        large = seconds(unit, LARGE)
        print(f"  {name:22} {large:5.2f} s  x{large / small:.1f}  x{large / peer:.1f}")
    print(f"3 MB of prose: {seconds(AWKWARD['prose'], 3 * 2**20):.1f} s")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        main()
