"""An agent's conversation in History, beside each record as plain JSON: `python -m benchmarks.conversation_store`.

The requests of 3,000 steps add up to 10 GB. So past 300 steps only ten stretches are stored, evenly spread, and the
size is estimated from how the file grew in them. `--every-step` stores them all.
"""

import argparse
import json
import random
import sqlite3
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from pydoc_data.topics import topics
from typing import NamedTuple

from benchmarks.loopback import scratch_home
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.storage.store import Store
from workbench.types.record import Run
from workbench.types.schemas import Json

TOOLS = 60
WORDS = " ".join(topics.values()).split()
"""Words are drawn one by one from Python's manual, so the text repeats no phrase and compresses worse than prose."""
STRETCHES = 10
MOST_IN_A_STRETCH = 30
MOST_TIMES_THE_TEXT = 5
MOST_GROWTH = 1.5
"""The last steps may take this many times as long for each byte of their request as those a tenth of the way in."""


class Step(NamedTuple):
    """What one step cost. Times are seconds of CPU."""

    record_bytes: int
    seconds: float
    peer_seconds: float


def words(chance: random.Random, count: int) -> str:
    return " ".join(chance.choices(WORDS, k=count))


def tool(chance: random.Random, number: int) -> Json:
    properties = {name: {"type": "string", "description": words(chance, 10)} for name in ("query", "scope", "order")}
    parameters = {"type": "object", "properties": properties}
    function = {"name": f"tool_{number}", "description": words(chance, 25), "parameters": parameters}
    return {"type": "function", "function": function}


def stream(chance: random.Random, text: str, call: Json) -> list[tuple[float, bytes]]:
    """Returns the reply as a server streams it, a word at a time."""
    head = {"id": f"chatcmpl-{chance.getrandbits(96):x}", "object": "chat.completion.chunk", "model": "agent"}
    deltas: list[Json] = [{"content": f"{word} "} for word in text.split()]
    deltas.append({"tool_calls": [{"index": 0, **call}]})
    choices: list[Json] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls"})
    events = [*(json.dumps(head | {"choices": [choice]}) for choice in choices), "[DONE]"]
    return [(0.02 * (at + chance.random()), f"data: {event}\n\n".encode()) for at, event in enumerate(events)]


def conversation(steps: int, result_words: int) -> Iterator[Run]:
    """Yields each step as the proxy records it: a reply of 30 words and a call, which gets a result."""
    chance = random.Random(steps)
    tools = [tool(chance, number) for number in range(TOOLS)]
    messages: list[Json] = [{"role": "system", "content": words(chance, 300)}]
    messages.append({"role": "user", "content": words(chance, 40)})
    for step in range(steps):
        text = words(chance, 30)
        called = chance.choice(tools)
        function = {"name": called["function"]["name"], "arguments": json.dumps({"query": words(chance, 6)})}
        call = {"id": f"call{step:05}", "type": "function", "function": function}
        # Only storing is measured, so the reply is diagnosed against a short request.
        request = {"model": "agent", "stream": True, "messages": messages[-1:], "tools": [called]}
        url = "http://127.0.0.1:11434/v1/chat/completions"
        (run,) = runs_of(Exchange("proxy", url, request, response=stream(chance, text, call)), "proxy")
        run.rounds[0].request = request | {"messages": list(messages), "tools": tools}
        yield run
        messages.append({"role": "assistant", "content": f"{text} ", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": words(chance, result_words)})


def store_plainly(path: Path, run: Run) -> int:
    """The peer writes the record's JSON into a row, and neither scrubs nor indexes it. Returns its bytes."""
    record = run.model_dump_json()
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS records (record)")
        db.execute("INSERT INTO records VALUES (?)", (record,))
    return len(record.encode())


def size_of(home: str) -> int:
    return sum(file.stat().st_size for file in Path(home).glob("runs.sqlite*"))


def measure(steps: int, result_words: int, *, every_step: bool) -> bool:
    stride = steps // STRETCHES
    skipped = 0 if every_step else max(0, stride - MOST_IN_A_STRETCH)
    samples = []
    seconds = []
    growths = []
    with scratch_home() as home:
        Store().summaries()
        empty = size_of(home)
        for number, run in enumerate(conversation(steps, result_words)):
            place = number % stride
            if place < skipped:
                continue
            before = size_of(home)
            began = time.process_time()
            Store().save(run)
            stored = time.process_time()
            seconds.append(stored - began)
            # The first step after a gap brings the text of all those that were skipped.
            if place > skipped or not skipped:
                growths.append(size_of(home) - before)
            if place == stride - 1:
                record_bytes = store_plainly(Path(home, "peer"), run)
                samples.append(Step(record_bytes, statistics.median(seconds[-9:]), time.process_time() - stored))
        is_whole = Store().get(run.id).model_dump_json() == run.model_dump_json()
    size = empty + steps * statistics.mean(growths)
    text = len(json.dumps(run.rounds[0].request, ensure_ascii=False, separators=(",", ":")).encode())
    early = samples[0]
    last = samples[-1]
    # Records grow evenly, so their mean is that of two which lie equally far from the ends.
    plain = steps * (early.record_bytes + samples[-2].record_bytes) / 2
    growth = (last.seconds / last.record_bytes) / (early.seconds / early.record_bytes)
    print(f"{steps} steps, {len(seconds)} stored, {text / 1e6:.2f} MB of text; the last comes out whole: {is_whole}")
    label = "estimated size" if skipped else "size"
    print(f"  {label}: {size / 1e6:.2f} MB, {size / text:.1f} times the text; as plain JSON about {plain / 1e6:.0f} MB")
    for name, step in (("a tenth of the way in", early), ("at the end", last)):
        times = f"{1000 * step.seconds:.1f} ms, and {1000 * step.peer_seconds:.1f} ms as plain JSON"
        print(f"  a step {name}, of {step.record_bytes / 1e6:.2f} MB: {times}")
    print(f"  time for each byte, at the end beside early: {growth:.2f}; all stored steps: {sum(seconds):.0f} s")
    return is_whole and size <= MOST_TIMES_THE_TEXT * text and growth <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", type=int, default=[300, 3000], help="multiples of ten")
    parser.add_argument("--result-words", type=int, default=240, help="the length of each tool result")
    parser.add_argument("--every-step", action="store_true")
    given = parser.parse_args()
    results = [measure(steps, given.result_words, every_step=given.every_step) for steps in given.steps]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
