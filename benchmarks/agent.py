"""Tasks that an openai-agents agent finishes on a server that leaks its calls, without `proxy --repair` and with it.

`python -m benchmarks.agent RESULTS.jsonl [--api chat] [--max-tokens N] [--split development] [--seconds N]`

Each task runs in three arms, on one model and with the same prompts. In `direct` and `proxy`, Ollama leaves calls in
the text. In `parsed` it parses them itself, and no `--max-tokens` applies. A task that is finished there and not in
`direct` fails only by a leak or a cut, which is thus judged without our parser.
A second start with the same file runs only what the file lacks.
"""

import argparse
import asyncio
import json
import os
import re
import sys
import time
from collections import defaultdict
from pathlib import Path

import agents
import httpx2
from openai import APIError, AsyncOpenAI, DefaultAsyncHttpxClient
from openai.types.responses import ResponseFunctionToolCall

from benchmarks.agent_report import ARMS, report
from benchmarks.agent_shop import TOOLS
from benchmarks.agent_tap import Generation, tapped
from benchmarks.loopback import scratch_home, serving
from tests.support.ollama import running_ollama
from workbench.backends.local.files.obtain import obtain
from workbench.types.preset import DEFAULT_MODEL
from workbench.types.schemas import Json

TASKS = Path(__file__).with_name("agent_tasks.jsonl")
TEMPLATE = Path(__file__).with_name("agent_template.gotmpl")
INSTRUCTIONS = "You run a shop. Use the tools, one step at a time. Then answer in one short sentence."
MAX_TURNS = 6
WINDOW = 1280
SERVER_CAP = 200
"""The framework sets no cap, so a model that loops would write until its window is full."""


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def shop_agent(url: str, key: str, model_name: str, api: str, max_tokens: int | None) -> agents.Agent[None]:
    http = DefaultAsyncHttpxClient(trust_env=False)
    client = AsyncOpenAI(base_url=url, api_key=key, max_retries=0, http_client=http)
    model = agents.OpenAIResponsesModel if api == "responses" else agents.OpenAIChatCompletionsModel
    return agents.Agent(
        name="Shop",
        instructions=INSTRUCTIONS,
        model=model(model_name, client),
        model_settings=agents.ModelSettings(temperature=0, max_tokens=max_tokens),
        tools=[agents.function_tool(tool) for tool in TOOLS],  # type: ignore[call-overload]
    )


class Witness(agents.RunHooks[None]):
    """Notes each call that reaches the framework, and whether the model wrote it in that same turn."""

    def __init__(self, generations: list[Generation]) -> None:
        self.generations = generations
        self.turns = 0
        self.turn_start = 0
        self.calls: list[Json] = []

    async def on_llm_end(self, context: object, agent: object, response: agents.ModelResponse) -> None:
        texts = [generation["text"] for generation in self.generations[self.turn_start :]]
        self.turns += 1
        self.turn_start = len(self.generations)
        written = [as_call(value) for text in texts for value in json_objects(text)]
        for item in response.output:
            if isinstance(item, ResponseFunctionToolCall):
                call = as_call({"name": item.name, "arguments": item.arguments})
                self.calls.append(call | {"in_text": call in written})


def as_call(value: Json) -> Json:
    """The arguments may be an object, or a string that holds one."""
    arguments = value.get("arguments")
    if isinstance(arguments, str):
        arguments = next(iter(json_objects(arguments)), None)
    return {"name": value.get("name"), "arguments": arguments}


def json_objects(text: str) -> list[Json]:
    """Every object that the standard library can read in `text`, the outermost first."""
    found = []
    for brace in re.finditer(r"\{", text):
        try:
            found.append(json.JSONDecoder().raw_decode(text, brace.start())[0])
        except ValueError:
            continue
    return found


async def attempt(agent: agents.Agent[None], task: Json, generations: list[Generation]) -> Json:
    witness = Witness(generations)
    answer = error = ""
    try:
        result = await agents.Runner.run(agent, task["input"], max_turns=MAX_TURNS, hooks=witness)
        answer = result.final_output
    except (agents.AgentsException, APIError) as raised:
        error = repr(raised)
    seen = {"turns": witness.turns, "calls": witness.calls, "generations": list(generations)}
    return {"answer": answer, "error": error} | seen


def create_models(url: str) -> None:
    """Makes `parsed` and `leaking`, which differ by one `if` and so get the same prompts.

    Ollama learns a call's opening tag from the text after `if .ToolCalls`. Without that, it passes the call on as text.
    """
    parsed = TEMPLATE.read_text().removesuffix("\n")
    leaking = parsed.replace("if .ToolCalls", "if true")
    for name, template in {"parsed": parsed, "leaking": leaking}.items():
        model = {"model": name, "from": "m", "template": template, "stream": False}
        httpx2.post(f"{url}/api/create", json=model, trust_env=False, timeout=None).raise_for_status()


async def run(options: argparse.Namespace, pending: list[tuple[Json, str]]) -> None:
    began = time.monotonic()
    gguf = obtain(DEFAULT_MODEL, "Q8_0", lambda *_: None)
    cap = f"PARAMETER num_predict {SERVER_CAP}"
    os.environ["OLLAMA_NUM_PARALLEL"] = str(options.parallel)
    generations: defaultdict[str, list[Generation]] = defaultdict(list)
    with (
        scratch_home() as home,
        running_ollama(gguf, Path(home, "ollama"), WINDOW, cap, options.threads) as ollama,
        tapped(f"{ollama.url}/v1", generations) as direct,
        serving("proxy", "--upstream", direct, "--port", "0", "--repair") as proxy,
    ):
        create_models(ollama.url)
        settings = {
            "direct": (direct, "leaking", options.max_tokens),
            "proxy": (f"{proxy}/v1", "leaking", options.max_tokens),
            "parsed": (direct, "parsed", None),
        }
        queue = iter(pending)

        async def work() -> None:
            for task, arm in queue:
                if time.monotonic() - began > options.seconds:
                    return
                url, model_name, max_tokens = settings[arm]
                key = f"{task['id']}/{arm}"
                agent = shop_agent(url, key, model_name, options.api, max_tokens)
                row = {"task": task["id"], "arm": arm} | await attempt(agent, task, generations[key])
                with options.results.open("a") as results:
                    print(json.dumps(row), file=results)

        await asyncio.gather(*(work() for _ in range(options.parallel)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="one file for each choice of API and cap")
    parser.add_argument("--api", choices=["responses", "chat"], default="responses")
    parser.add_argument("--split", choices=["test", "development"], default="test")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--max-tokens", type=int)
    parser.add_argument("--parallel", type=int, default=3, help="runs at once")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no task after this long")
    options = parser.parse_args()
    agents.set_tracing_disabled(True)
    tasks = [task for task in read_lines(TASKS) if task["split"] == options.split]
    done = {(row["task"], row["arm"]) for row in read_lines(options.results)}
    pending = [(task, arm) for task in tasks for arm in options.arms if (task["id"], arm) not in done]
    if pending:
        asyncio.run(run(options, pending))
    report(tasks, read_lines(options.results))
    return 0


if __name__ == "__main__":
    sys.exit(main())
