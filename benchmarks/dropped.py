"""Which steps of an agent the recording proxy marks `prompt_dropped`, on a real Ollama and in each of its four APIs.

`python -m benchmarks.dropped [--fitting N] [--window TOKENS] [--overflowing N]`

A second Ollama with a large window gives the truth: a step lost something if the small one counted fewer tokens.
"""

import argparse
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.loopback import scratch_home, serving
from tests.support.agent_steps import APIS, conversation, counted, two_ollamas
from workbench.backends.local.files.obtain import obtain
from workbench.diagnosis.faults import all_codes
from workbench.storage.store import Store

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_STEPS = 1000
COLUMNS = ("fitted", "of them marked", "of them near", "lost something", "marked", "exact")


def played(proxy: str, reference: str, fitting: int, overflowing: int) -> Iterator[tuple[str, bool]]:
    """Sends conversations until enough steps have fitted. Yields each step's API, and whether it lost something."""
    for seed in itertools.count():
        left_to_lose = overflowing
        for messages in conversation(seed, MOST_STEPS):
            for api in APIS:
                has_lost = counted(proxy, api, messages) < counted(reference, api, messages)
                fitting -= not has_lost
                yield api, has_lost
            left_to_lose -= has_lost
            if not left_to_lose:
                break
        if fitting <= 0:
            return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fitting", type=int, default=200)
    parser.add_argument("--window", type=int, default=512)
    parser.add_argument("--overflowing", type=int, default=1, help="steps past the window in each conversation")
    options = parser.parse_args()
    gguf = obtain(MODEL, "Q8_0", lambda *_: None)
    with (
        scratch_home() as home,
        two_ollamas(gguf, Path(home), options.window) as (small, large),
        serving("proxy", "--upstream", f"{small.url}/v1", "--port", "0") as proxy,
    ):
        steps = list(played(proxy, large.url, options.fitting, options.overflowing))
        deadline = time.monotonic() + 60
        while len(stored := Store().summaries(limit=len(steps))) < len(steps) and time.monotonic() < deadline:
            time.sleep(0.1)
        runs = [Store().get(summary.id) for summary in reversed(stored)]
    counts = Counter[tuple[str, str]]()
    for (api, has_lost), run in zip(steps, runs, strict=True):
        codes = all_codes(run)
        fit = run.rounds[0].prompt_fit
        counts[api, "lost something" if has_lost else "fitted"] += 1
        counts[api, "marked" if has_lost else "of them marked"] += "prompt_dropped" in codes
        counts[api, "of them near"] += "window_nearly_full" in codes and not has_lost
        counts[api, "exact"] += bool(has_lost and fit and fit.dropped and fit.exact)
    print(f"{'':12}" + "".join(f"{column:>16}" for column in COLUMNS))
    for api in APIS:
        print(f"{api:12}" + "".join(f"{counts[api, column]:16}" for column in COLUMNS))
    return 0


if __name__ == "__main__":
    sys.exit(main())
