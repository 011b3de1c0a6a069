"""What makes llama.cpp read a prompt faster on this CPU: `python -m benchmarks.prompt [--model NAME]`.

Most of a suite's time goes to its prompts. Each way reads the same prompts, and the ways take turns, so that a drift
in the machine's load cancels. The first way is the workbench's own, and the peer of the others.
"""

import argparse
import random
import statistics
import time
from dataclasses import dataclass

import llama_cpp

from workbench.backends.local.child import log
from workbench.backends.local.child.model import CPU_BATCH, usable_cores
from workbench.backends.local.files.obtain import obtain
from workbench.types.preset import DEFAULT_MODEL

PROMPTS = 2
PROMPT_TOKENS = 256
STEPS = 12
"""A case of the leaderboard has about this many tokens to read, and about this many to choose."""


@dataclass(frozen=True)
class Way:
    quantisation: str = "Q8_0"
    batch: int = CPU_BATCH
    together: int = 1
    """How many cases share each batch."""
    flash_attention: bool = False


WAYS = {
    "As the workbench does": Way(),
    "Batches of 512": Way(batch=512),
    "Two cases in one batch": Way(batch=512, together=PROMPTS),
    "Flash attention": Way(flash_attention=True),
    "F16 weights": Way("F16"),
    "Q4_0 weights": Way("Q4_0"),
}


class Reader:
    """A model that is loaded in one way."""

    def __init__(self, model: str, way: Way) -> None:
        self._way = way
        path = obtain(model, way.quantisation, lambda *_: None)
        options = llama_cpp.llama_context_default_params()
        options.n_ctx = 1024 * way.together
        options.n_seq_max = way.together
        options.n_batch = way.batch
        options.n_ubatch = way.batch
        options.n_threads = usable_cores()
        options.n_threads_batch = usable_cores()
        options.flash_attn_type = int(way.flash_attention)
        with log.watching():
            weights = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
            assert weights
            context = llama_cpp.llama_init_from_model(weights, options)
            assert context
        self._context = context
        self._batch = llama_cpp.llama_batch_init(way.batch, 0, 1)

    def time_cases(self, prompts: list[list[int]]) -> tuple[float, float]:
        """Returns the seconds for the prompts, and for the steps after them."""
        reading = 0.0
        stepping = 0.0
        for first in range(0, len(prompts), self._way.together):
            group = prompts[first : first + self._way.together]
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self._context), False)
            length = self._way.batch // len(group)
            for start in range(0, PROMPT_TOKENS, length):
                reading += self._decode([prompt[start : start + length] for prompt in group], start)
            for step in range(STEPS):
                stepping += self._decode([[prompt[step]] for prompt in group], PROMPT_TOKENS + step)
        return reading, stepping

    def _decode(self, pieces: list[list[int]], start: int) -> float:
        """Evaluates one piece of each case in one batch, and returns the seconds."""
        batch = self._batch
        batch.n_tokens = 0
        for case, piece in enumerate(pieces):
            for offset, token in enumerate(piece):
                slot = batch.n_tokens
                batch.token[slot] = token
                batch.pos[slot] = start + offset
                batch.n_seq_id[slot] = 1
                batch.seq_id[slot][0] = case
                batch.logits[slot] = offset == len(piece) - 1
                batch.n_tokens += 1
        began = time.perf_counter()
        status = llama_cpp.llama_decode(self._context, batch)
        assert status == 0
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    llama_cpp.llama_backend_init()
    chance = random.Random(0)
    prompts = [chance.choices(range(100, 9000), k=PROMPT_TOKENS) for _ in range(PROMPTS)]
    readers = {name: Reader(options.model, way) for name, way in WAYS.items()}
    turns = [[reader.time_cases(prompts) for reader in readers.values()] for _ in range(options.repeats)]
    for place, name in enumerate(readers):
        reading = statistics.median(turn[0][0] / turn[place][0] for turn in turns)
        stepping = statistics.median(turn[0][1] / turn[place][1] for turn in turns)
        whole = [sum(turn[0]) / sum(turn[place]) for turn in turns]
        spread = f"{statistics.median(whole):.2f} ({min(whole):.2f} to {max(whole):.2f})"
        print(f"{name}: prompts {reading:.2f}, steps {stepping:.2f} and whole cases {spread} times as fast")
    share = statistics.median(turn[0][0] / sum(turn[0]) for turn in turns)
    print(f"Prompts take {share:.0%} of the model's time, as the workbench does it.")


if __name__ == "__main__":
    main()
