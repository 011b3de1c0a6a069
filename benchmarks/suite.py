"""A local suite beside llama-cpp-python's own loop and grammar: `python -m benchmarks.suite SUITE [--cases N]`."""

import argparse
import json
import sys
import time
from threading import Event

from llama_cpp import Llama
from llama_cpp.llama_grammar import LlamaGrammar, json_schema_to_gbnf

import workbench
from benchmarks.loopback import scratch_home
from workbench.backends.choose import open_backend
from workbench.backends.local import LocalBackend
from workbench.backends.local.child.model import CPU_BATCH, usable_cores
from workbench.backends.local.child_protocol import RoundCost
from workbench.engine.finishing import settle
from workbench.engine.planner import Planner
from workbench.evals.scoring import mistake
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import load_suite
from workbench.types.preset import DEFAULT_MODEL, Preset
from workbench.types.record import Run
from workbench.types.rounds import Ending, Round

TARGET = 2
WINDOW = 2048


class Peer:
    """`create_completion` on the same prompt, with a GBNF grammar from the same schemas. It caches a prefix too."""

    def __init__(self, preset: Preset) -> None:
        self._preset = preset
        self._backend = open_backend(preset.backend)
        threads = preset.backend.threads
        assert isinstance(self._backend, LocalBackend)
        self._model = Llama(
            str(self._backend.path),
            n_ctx=WINDOW,
            n_batch=CPU_BATCH,
            n_ubatch=CPU_BATCH,
            n_threads=threads,
            n_threads_batch=threads,
            verbose=False,
        )

    def answer(self, case: Case) -> tuple[float, Run]:
        preset = case.applied_to(self._preset)
        turn = Planner(preset, self._backend).first().whole_turn()
        assert turn.constraint and turn.constraint.form
        form = turn.constraint.form
        calls = turn.constraint.schema
        prompt = self._backend.request(turn)["prompt"]
        began = time.perf_counter()
        call = calls["items"] | {"$defs": calls["$defs"]}
        rules = json_schema_to_gbnf(json.dumps(call)).replace("root ::=", "payload ::=")
        wrapped = f'{json.dumps(form.opener)} "\\n"? payload "\\n"? {json.dumps(form.closer)}'
        grammar = LlamaGrammar.from_string(f'root ::= call ("\\n" call)*\ncall ::= {wrapped}\n{rules}')
        reply = self._model.create_completion(prompt, max_tokens=256, temperature=0, grammar=grammar)
        seconds = time.perf_counter() - began
        assert isinstance(reply, dict)
        choice = reply["choices"][0]
        run = Run(preset=preset, model=self._backend.model)
        ending = Ending(cause="max_tokens" if choice["finish_reason"] == "length" else "complete")
        settle(run, Round(text=choice["text"]), ending=ending)
        return seconds, run


def is_right(case: Case, run: Run) -> bool:
    return bool(case.expected and not mistake(case.expected, run, case.tools or []))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("--cases", type=int, default=10)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--quantisation", default="Q8_0")
    parser.add_argument("--threads", type=int, default=usable_cores())
    options = parser.parse_args()
    backend = {"backend.model": options.model, "backend.context": WINDOW, "backend.threads": options.threads}
    backend["backend.quantisation"] = options.quantisation
    preset = workbench.load_preset("tool-tuned").edited(backend | {"prompt.tool_choice": "required"})
    first, *cases = load_suite(options.suite).narrowed(sample=options.cases + 1)
    with scratch_home():
        list(open_backend(preset.backend).prepare(Event()))
        peer = Peer(preset)
        # The first case fills each cache. After it the sides take turns, so that a drift in the machine's load cancels.
        workbench.run(first.applied_to(preset))
        peer.answer(first)
        ours = []
        seconds = 0.0
        theirs = []
        for case in cases:
            began = time.perf_counter()
            ours.append(workbench.run(case.applied_to(preset)))
            seconds += time.perf_counter() - began
            theirs.append(peer.answer(case))
    peer_seconds = sum(took for took, _ in theirs)
    peer_right = sum(map(is_right, cases, (run for _, run in theirs)))
    print(f"{len(cases)} cases: {seconds / len(cases):.1f} s each, {sum(map(is_right, cases, ours))} right")
    print(f"The peer: {peer_seconds / len(cases):.1f} s each, {peer_right} right")
    print(f"{peer_seconds / seconds:.2f} times as fast as the peer, target {TARGET}")
    costs = [RoundCost.model_validate_json(round_.raw) for run in ours for round_ in run.rounds]
    tokens = sum(cost.evaluated for cost in costs)
    steps = sum(cost.batches for cost in costs)
    model = sum(cost.model_seconds for cost in costs)
    masks = sum(cost.mask_seconds for cost in costs)
    print(f"{tokens:,} tokens in {steps} steps; the model took {model / seconds:.1%}, and masks {masks / seconds:.1%}")
    return 0 if peer_seconds / seconds >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
