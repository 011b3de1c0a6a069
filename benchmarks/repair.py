"""Usable replies of a real model at a small cap on llama-server, without `proxy --repair` and with it.

`python -m benchmarks.repair [SCENE ...] [--model MODEL] [--cases N]`. For leaked calls, see `benchmarks.agent`.
"""

import argparse
import sys
from collections.abc import Callable, Iterator

import httpx2

from benchmarks.loopback import other_server, scratch_home, serving
from workbench import diagnose
from workbench.backends.local.files.obtain import obtain
from workbench.evals.scoring import mistake
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import load_suite
from workbench.types.preset import DEFAULT_MODEL
from workbench.types.record import Run
from workbench.types.rounds import Ending, Round
from workbench.types.schemas import Json

SMALL_CAP = 16
"""The proxy takes a smaller cap to be meant, and leaves the reply as it is."""


def questions() -> Iterator[Case]:
    return (case for case in load_suite("plain-questions") if case.language == "en")


def call_cases() -> Iterator[Case]:
    return (case for case in load_suite("everyday") if case.expected and case.expected.wants_call and not case.messages)


def capped_answer(case: Case) -> Json:
    """A bare answer would fit within the cap."""
    question = {"role": "user", "content": f"Write a short paragraph that answers this question: {case.input}"}
    return {"messages": [question], "max_tokens": SMALL_CAP}


def capped_call(case: Case) -> Json:
    return {"messages": _messages("You are a helpful assistant.", case), "tools": case.tools, "max_tokens": SMALL_CAP}


def _messages(system: str, case: Case) -> list[Json]:
    return [{"role": "system", "content": system}, {"role": "user", "content": case.input}]


SCENES: dict[str, tuple[Callable[[], Iterator[Case]], Callable[[Case], Json]]] = {
    "capped-answer": (questions, capped_answer),
    "capped-call": (call_cases, capped_call),
}


def judged(response: httpx2.Response, case: Case) -> tuple[bool, bool, int, int]:
    """As the application sees it: whether the reply is usable and right, and its prompt and output tokens."""
    if not response.is_success:
        return False, False, 0, 0
    choice = response.json()["choices"][0]
    usage = response.json()["usage"]
    text = choice["message"].get("content") or ""
    calls = choice["message"].get("tool_calls")
    found = diagnose(
        "" if case.tools else text, finish_reason=choice["finish_reason"], tool_calls=calls, tools=case.tools
    )
    usable = found.outcome == ("calls" if case.tools else "text") and "tool_call>" not in text
    rounds = [Round(text=text, ending=Ending(cause="complete"))]
    run = Run(outcome=found.outcome, text=text, calls=found.calls, rounds=rounds)
    right = usable and case.expected is not None and not mistake(case.expected, run, case.tools or [])
    return usable, right, usage["prompt_tokens"], usage["completion_tokens"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=list(SCENES))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--quantisation", default="Q8_0")
    parser.add_argument("--cases", type=int, default=10)
    parser.add_argument("--threads", default="1", help="on a busy machine, more threads only wait for each other")
    options = parser.parse_args()
    gguf = obtain(options.model, options.quantisation, lambda *_: None)
    server = ["llama-server", "--model", str(gguf), "--ctx-size", "4096", "--parallel", "1"]
    server += ["--threads", options.threads]
    with (
        scratch_home(),
        other_server(server, "/health") as direct,
        serving("proxy", "--upstream", direct, "--port", "0", "--repair") as proxy,
        httpx2.Client(trust_env=False, timeout=None) as http,
    ):
        print(f"{'':26}{'cases':>6}{'usable':>8}{'right':>7}{'prompt tokens':>15}{'output tokens':>15}")
        for scene in options.scenes:
            cases, request = SCENES[scene]
            results: dict[str, list[tuple[bool, bool, int, int]]] = {"direct": [], "repaired": []}
            for case in list(cases())[: options.cases]:
                for route, url in {"direct": direct, "repaired": f"{proxy}/v1"}.items():
                    body = {"model": "m", "temperature": 0} | request(case)
                    results[route].append(judged(http.post(f"{url}/chat/completions", json=body), case))
            for route, rows in results.items():
                usable, right, prompt, output = map(sum, zip(*rows, strict=True))
                print(f"{scene:16}{route:10}{len(rows):6}{usable:8}{right:7}{prompt:15,}{output:15,}", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
