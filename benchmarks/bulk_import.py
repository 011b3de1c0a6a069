"""Memory and time of `workbench import` at N calls beside N/10: `python -m benchmarks.bulk_import [N] [FORM...]`."""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from workbench.types.schemas import Json

STEPS = 5
"""Each conversation has so many calls."""
CUT_EVERY = 50
MOST_MEMORY_RATIO = 1.25
MOST_TIME_RATIO = 1.5
"""This is for the time of one call."""
WORDS = [f"{first}{second}" for first in ("ta", "ro", "mi", "ke", "su") for second in ("lin", "dor", "ven", "pax")]
START = 1_767_225_600


class Call(NamedTuple):
    number: int
    messages: list[Json]
    reply: str
    reason: str
    prompt_tokens: int


class Cost(NamedTuple):
    megabytes: float
    seconds: float
    """This is processor time, which other work on the machine changes little."""


def calls(count: int) -> Iterator[Call]:
    chance = random.Random(0)
    messages: list[Json] = []
    for number in range(count):
        if number % STEPS == 0:
            messages = [{"role": "system", "content": "Answer in one short paragraph."}]
        question = " ".join(chance.choices(WORDS, k=30))
        messages = [*messages, {"role": "user", "content": f"Question {number}: {question}?"}]
        is_cut = number % CUT_EVERY == CUT_EVERY - 1
        reply = " ".join(chance.choices(WORDS, k=40)) + ("" if is_cut else ".")
        yield Call(number, messages, reply, "length" if is_cut else "stop", len(json.dumps(messages)) // 4)
        messages = [*messages, {"role": "assistant", "content": reply}]


def pair(call: Call) -> str:
    choice = {"index": 0, "finish_reason": call.reason, "message": {"role": "assistant", "content": call.reply}}
    usage = {"prompt_tokens": call.prompt_tokens, "completion_tokens": output_tokens(call)}
    request = {"model": "small", "messages": call.messages, "max_tokens": 100}
    response = {"id": f"c{call.number}", "object": "chat.completion", "choices": [choice], "usage": usage}
    return json.dumps({"timestamp": START + call.number, "request": request, "response": response})


def span(call: Call) -> str:
    def with_parts(role: str, content: str) -> Json:
        return {"role": role, "parts": [{"type": "text", "content": content}]}

    output = with_parts("assistant", call.reply) | {"finish_reason": call.reason}
    values = {
        "operation.name": {"stringValue": "chat"},
        "request.model": {"stringValue": "small"},
        "request.max_tokens": {"intValue": "100"},
        "usage.input_tokens": {"intValue": str(call.prompt_tokens)},
        "usage.output_tokens": {"intValue": str(output_tokens(call))},
        "input.messages": {"stringValue": json.dumps([with_parts(**message) for message in call.messages])},
        "output.messages": {"stringValue": json.dumps([output])},
    }
    return json.dumps(
        {
            "traceId": f"{call.number // STEPS + 1:032x}",
            "spanId": f"{call.number + 1:016x}",
            "name": "chat small",
            "startTimeUnixNano": f"{START + call.number}000000000",
            "endTimeUnixNano": f"{START + call.number}500000000",
            "attributes": [{"key": f"gen_ai.{key}", "value": value} for key, value in values.items()],
        }
    )


def output_tokens(call: Call) -> int:
    return 100 if call.reason == "length" else 80


FORMS: dict[str, tuple[str, Callable[[Call], str], str, str]] = {
    "lines": ("", pair, "\n", "\n"),
    "array": ("[", pair, ",", "]"),
    "otlp": ('{"resourceSpans":[{"scopeSpans":[{"spans":[', span, ",", "]}]}]}"),
}
"""Each has its opening, what writes one call, what stands between two, and its closing."""


def write(path: Path, form: str, count: int) -> None:
    opening, written, between, closing = FORMS[form]
    with path.open("w", encoding="utf-8") as file:
        file.write(opening)
        file.writelines((between if call.number else "") + written(call) for call in calls(count))
        file.write(closing)


def measure(form: str, count: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.json")
        write(log, form, count)
        home = Path(folder, "home")
        environment = os.environ | {"WORKBENCH_HOME": str(home), "WORKBENCH_LANGUAGE": "en"}
        command = [sys.executable, "-m", "workbench", "import", str(log)]
        child = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        assert child.stdout
        totals = child.stdout.read().partition("\n")[0]
        _, _, usage = os.wait4(child.pid, 0)
        file_megabytes = log.stat().st_size / 2**20
        history_megabytes = (home / "runs.sqlite").stat().st_size / 2**20
    if not totals.startswith(f"{count:,} calls in {count // STEPS:,} conversation"):
        raise SystemExit(f"{form}: the import said {totals!r}")
    cost = Cost(usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)
    sizes = f"file {file_megabytes:.0f} MB, history {history_megabytes:.0f} MB"
    print(f"{form}: {totals} {sizes}, peak memory {cost.megabytes:.0f} MB, {cost.seconds:.1f} s", flush=True)
    return cost


def main() -> int:
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    is_flat = True
    for form in sys.argv[2:] or FORMS:
        small = measure(form, count // 10)
        large = measure(form, count)
        memory_ratio = large.megabytes / small.megabytes
        time_ratio = large.seconds / small.seconds / 10
        print(f"{form}: memory x{memory_ratio:.2f}, time of one call x{time_ratio:.2f}", flush=True)
        is_flat &= memory_ratio <= MOST_MEMORY_RATIO and time_ratio <= MOST_TIME_RATIO
    return 0 if is_flat else 1


if __name__ == "__main__":
    sys.exit(main())
