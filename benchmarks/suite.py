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
from workbench.backends.local.child.model import usable_cores
from workbench.backends.local.child_protocol import Work
from workbench.engine.planner import Planner
from workbench.engine.reader import AnswerReader
from workbench.evals.scoring import mistake
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import load_suite
from workbench.evals.variants import with_examples
from workbench.types.preset import DEFAULT_MODEL, Preset
from workbench.types.record import Ending, Round, Run


class Peer:
    """`create_completion` with a GBNF grammar from the same schema. It keeps the shared prefix cached too."""

    def __init__(self, preset: Preset) -> None:
        self._preset, self._backend, threads = preset, open_backend(preset.backend), usable_cores()
        assert isinstance(self._backend, LocalBackend)
        self._model = Llama(
            str(self._backend.path), n_ctx=2048, n_threads=threads, n_threads_batch=threads, verbose=False
        )

    def answer(self, case: Case) -> tuple[float, bool]:
        preset = case.applied_to(self._preset)
        turn, form = Planner(preset, self._backend).first().whole_turn(), preset.prompt.call
        assert turn.constraint
        prompt, began = self._backend.request(turn)["prompt"], time.perf_counter()
        rules = json_schema_to_gbnf(json.dumps(turn.constraint.schema)).replace("root ::=", "calls ::=")
        grammar = LlamaGrammar.from_string(f'root ::= "{form.opener}" calls "{form.closer}"\n{rules}')
        reply = self._model.create_completion(prompt, max_tokens=256, temperature=0, grammar=grammar)
        seconds = time.perf_counter() - began
        assert isinstance(reply, dict)
        text, cut = reply["choices"][0]["text"], reply["choices"][0]["finish_reason"] == "length"
        run = Run(
            rounds=[Round(text=text, kept=(0, len(text)), ending=Ending(cause="max_tokens" if cut else "complete"))]
        )
        AnswerReader.of(preset).read(run)
        return seconds, is_right(case, run)

    def seconds_a_prompt_token(self) -> float:
        self._model.reset()  # type: ignore[no-untyped-call]
        began = time.perf_counter()
        self._model.eval(range(1000, 1256))
        return (time.perf_counter() - began) / 256


def is_right(case: Case, run: Run) -> bool:
    return bool(case.expected and not mistake(case.expected, run, case.tools or []))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite")
    parser.add_argument("--cases", type=int, default=10)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    edits = {"backend.model": options.model, "backend.context": 2048, "prompt.tool_choice": "required"}
    preset = workbench.load_preset("tool-tuned").edited(edits)
    first, *cases = load_suite(options.suite).narrowed(sample=options.cases + 1)
    with scratch_home():
        list(open_backend(preset.backend).prepare(Event()))
        peers = {"the same prompt": Peer(preset), "four examples": Peer(with_examples(preset, 4))}
        # The first case fills each cache. After it the sides take turns, so that a drift in the machine's load cancels.
        workbench.run(first.applied_to(preset))
        for peer in peers.values():
            peer.answer(first)
        runs, seconds, theirs = [], 0.0, {name: list[tuple[float, bool]]() for name in peers}
        for case in cases:
            began = time.perf_counter()
            runs.append(workbench.run(case.applied_to(preset)))
            seconds += time.perf_counter() - began
            for name, peer in peers.items():
                theirs[name].append(peer.answer(case))
    print(f"{len(cases)} cases: {seconds / len(cases):.1f} s each, {sum(map(is_right, cases, runs))} right")
    ratios = {name: sum(took for took, _ in answers) / seconds for name, answers in theirs.items()}
    for name, answers in theirs.items():
        print(
            f"{ratios[name]:.2f} times as fast as the peer, {name} ({sum(ok for _, ok in answers)} right), target 1.5"
        )
    costs = [Work.model_validate_json(round_.raw) for run in runs for round_ in run.rounds]
    tokens, steps = sum(cost.evaluated for cost in costs), sum(cost.batches for cost in costs)
    model, masks = (
        sum(cost.model_seconds for cost in costs) / seconds,
        sum(cost.mask_seconds for cost in costs) / seconds,
    )
    print(f"{tokens:,} tokens in {steps} model steps; the model took {model:.1%} of the time, and masks {masks:.2%}")
    limit = tokens * peers["four examples"].seconds_a_prompt_token()
    print(f"{seconds / limit:.2f} times the limit, which is every token at prompt-processing speed")
    return 0 if min(ratios.values()) >= 1.5 else 1


if __name__ == "__main__":
    sys.exit(main())
