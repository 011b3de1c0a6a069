"""The local backend beside a bare llama-cpp-python loop: `python -m benchmarks.local [--model NAME]`."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from itertools import islice

from llama_cpp import Llama

import workbench
from benchmarks.loopback import scratch_home
from workbench.backends.choose import open_backend
from workbench.backends.local import LocalBackend
from workbench.backends.local.child.model import usable_cores
from workbench.backends.local.child_protocol import RoundCost
from workbench.runs.saving import result
from workbench.storage.preset_files import load_preset
from workbench.types.preset import DEFAULT_MODEL, Preset
from workbench.types.record import Run

WINDOW = 2048
STORY = "Tell a very long story about a lighthouse keeper, in many chapters."
REQUESTS = [
    "Where is parcel PX-4471?",
    "What will the weather be in Lisbon in three days?",
    "Save a note called Garden: sow the beans after the last frost.",
    "Has order QT-90 arrived?",
]


def work(run: Run) -> list[RoundCost]:
    return [RoundCost.model_validate_json(round_.raw) for round_ in run.rounds]


def seconds(job: Callable[[], object]) -> float:
    began = time.perf_counter()
    job()
    return time.perf_counter() - began


def decoding(preset: Preset, tokens: int, repeats: int) -> bool:
    """Both sides have the prompt cached. Ours also renders, counts, marks the text live and saves the run."""

    def ours() -> Run:
        return result(workbench.stream(preset, STORY, max_tokens=tokens, max_rounds=0))

    (round_,) = ours().rounds
    backend = open_backend(preset.backend)
    threads = preset.backend.threads
    written = len(round_.token_ids)
    assert isinstance(backend, LocalBackend) and round_.prompt
    peer = Llama(str(backend.path), n_ctx=WINDOW, n_threads=threads, n_threads_batch=threads, verbose=False)
    prompt = peer.tokenize(round_.prompt.encode(), add_bos=False, special=True)

    def bare() -> list[bytes]:
        return [peer.detokenize([token]) for token in islice(peer.generate(prompt, temp=0), written)]

    bare()
    # Each side goes first and last in turn, so that a drift in the machine's load cancels.
    pairs = []
    for _ in range(repeats):
        first, second, third, fourth = map(seconds, (ours, bare, bare, ours))
        pairs.append((2 * written / (first + fourth), 2 * written / (second + third)))
    ratios = [our_rate / bare_rate for our_rate, bare_rate in pairs]
    our_rate, bare_rate = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"Decoding {written} tokens on {threads} threads: {our_rate:.1f} tokens/s, bare loop {bare_rate:.1f}; "
        f"ratio {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f}), target at least 0.95"
    )
    return statistics.median(ratios) >= 0.95


def continuation(preset: Preset) -> bool:
    run = workbench.run(preset, STORY, max_tokens=12, max_rounds=3)
    first = run.rounds[0].usage
    costs = work(run)
    # The last token is never evaluated, since nothing follows it.
    new = (first.prompt_tokens or 0) - (first.cached_tokens or 0) + sum(len(r.token_ids) for r in run.rounds) - 1
    evaluated = sum(cost.evaluated for cost in costs)
    sent = sum(round_.usage.prompt_tokens or 0 for round_ in run.rounds)
    print(
        f"Continuation in {len(costs)} rounds: {sent} prompt tokens sent; {evaluated} tokens evaluated, "
        f"{evaluated - new} of them twice, target 0"
    )
    return len(costs) > 1 and evaluated == new


def masks(preset: Preset, repeats: int) -> bool:
    """With the shared prefix cached, as in a suite, which is when masks weigh most."""
    preset = preset.edited({"prompt.tool_choice": "required", "recovery.retries": 0})
    workbench.run(preset, REQUESTS[-1])
    runs = [workbench.run(preset, request) for request in REQUESTS * repeats]
    costs = [cost for run in runs for cost in work(run)]
    share = sum(cost.mask_seconds for cost in costs) / sum(cost.seconds for cost in costs)
    written = sum(len(round_.token_ids) for run in runs for round_ in run.rounds)
    print(
        f"Constrained calls: {written} tokens in {sum(cost.batches for cost in costs)} model steps; "
        f"masks took {share:.2%} of the time, target at most 3%"
    )
    return share <= 0.03


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--tokens", type=int, default=96)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    changes = {"backend.model": options.model, "backend.threads": options.threads, "backend.context": WINDOW}
    plain = load_preset("plain").edited(changes | {"decode.chat": {"temperature": 0}})
    calling = load_preset("tool-tuned").edited(changes)
    print(options.model)
    with scratch_home():
        met = [decoding(plain, options.tokens, options.repeats), continuation(plain), masks(calling, options.repeats)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
