"""Which steps of an agent the recording proxy marks `prompt_dropped`, on a real Ollama and in each of its four APIs.

`python -m benchmarks.dropped [--fitting N] [--window TOKENS] [--overflowing N]`

The truth comes from writing out each whole prompt here, and counting it with the model's own tokenizer. A step lost
something if Ollama counted fewer tokens than that.
"""

import argparse
import itertools
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from llama_cpp import Llama

from benchmarks.loopback import scratch_home, serving
from tests.support.agent_steps import APIS, TEMPLATE_WITH_TOOLS, conversation, counted
from tests.support.ollama import running_ollama
from workbench.backends.local.files.obtain import obtain
from workbench.diagnosis.faults import all_codes
from workbench.storage.store import Store
from workbench.types.schemas import Json

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_STEPS = 1000
COLUMNS = ("fitted", "of them marked", "of them near", "lost something", "marked", "exact")


def whole_prompt(messages: list[Json]) -> str:
    """Returns what `TEMPLATE_WITH_TOOLS` makes of the messages."""
    system, *turns = messages
    prompt = f"<|im_start|>system\n{system['content']}\nTool stock: Looks an item up.<|im_end|>\n"
    for turn in turns:
        text = turn["content"]
        for call in turn.get("tool_calls", []):
            values = json.loads(call["function"]["arguments"])
            arguments = json.dumps(values, ensure_ascii=False, separators=(",", ":"))
            text += f'<tool_call>{{"name": "stock", "arguments": {arguments}}}</tool_call>'
        prompt += f"<|im_start|>{turn['role']}\n{text}<|im_end|>\n"
    return f"{prompt}<|im_start|>assistant\nOK"


def played(proxy: str, tokenizer: Llama, fitting: int, overflowing: int) -> Iterator[tuple[str, bool]]:
    """Sends conversations until enough steps have fitted. Yields each step's API, and whether it lost something."""
    for seed in itertools.count():
        left_to_lose = overflowing
        for messages in conversation(seed, MOST_STEPS):
            sent = len(tokenizer.tokenize(whole_prompt(messages).encode(), add_bos=False, special=True))
            for api in APIS:
                seen = counted(proxy, api, messages)
                assert 0 < seen <= sent, f"Ollama counted {seen} of {sent} tokens"
                has_lost = seen < sent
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
    tokenizer = Llama(str(gguf), vocab_only=True, verbose=False)
    with (
        scratch_home() as home,
        running_ollama(gguf, Path(home, "ollama"), options.window, TEMPLATE_WITH_TOOLS) as ollama,
        serving("proxy", "--upstream", f"{ollama.url}/v1", "--port", "0") as proxy,
    ):
        steps = list(played(proxy, tokenizer, options.fitting, options.overflowing))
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
