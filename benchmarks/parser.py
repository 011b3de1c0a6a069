"""The parser on 1 MB of awkward text, beside json_repair: `python -m benchmarks.parser`."""

import json
import multiprocessing
import sys
import time
from collections.abc import Callable
from contextlib import suppress

import json_repair

import workbench

MEGABYTE = 2**20
PEER_SECONDS = 20
TOOLS = [{"name": "save", "parameters": {"type": "object", "properties": {"text": {"type": "string"}}}}]
CALL = '<tool_call>{"name": "save", "arguments": {"text": %s}}</tool_call>'

TEXTS: dict[str, Callable[[int], str]] = {
    "one long call": lambda size: CALL % json.dumps('a "b" c\n' * (size // 11)),
    "the same, cut": lambda size: (CALL % json.dumps('a "b" c\n' * (size // 11)))[:-30],
    "many calls": lambda size: CALL % '"x"' * (size // 66),
    "unclosed tags": lambda size: "<tool_call>" * (size // 11),
    "unclosed braces": lambda size: '{"a": ' * (size // 6),
    "prose with brackets": lambda size: "If a < b, take {x} or [y]. " * (size // 27),
}


def ours(text: str) -> float:
    began = time.process_time()
    workbench.diagnose(text, tools=TOOLS, finish_reason="stop")
    return time.process_time() - began


def theirs(text: str) -> float | None:
    began = time.process_time()
    with suppress(ValueError, RecursionError):
        json_repair.loads(text)
        return time.process_time() - began
    return None


def main() -> int:
    slowest = 0.0
    for name, write in TEXTS.items():
        quarter, whole = (min(ours(write(size)) for _ in range(2)) for size in (MEGABYTE // 4, MEGABYTE))
        with multiprocessing.Pool(1) as pool:
            try:
                peer = pool.apply_async(theirs, [write(MEGABYTE)]).get(PEER_SECONDS)
                beside = f"{whole / peer:.2f} of json_repair's time" if peer else "json_repair raises an error"
            except multiprocessing.TimeoutError:
                beside = f"json_repair takes over {PEER_SECONDS} s"
        print(f"{name}: {whole:.2f} s, {whole / quarter:.1f} times a quarter's; {beside}")
        slowest = max(slowest, whole)
    return 0 if slowest < 5 else 1


if __name__ == "__main__":
    sys.exit(main())
