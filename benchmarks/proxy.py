"""Clean replies through the proxy, beside direct calls and LiteLLM: `python -m benchmarks.proxy [PATH/TO/litellm]`."""

import asyncio
import json
import math
import re
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2

from benchmarks.loopback import other_server, scratch_home, started, upstream
from workbench.types.schemas import Json

CALLS = 100
STREAMS = 200
TOKENS = 50
MANY_CALLS = 10_000
KEY = f"sk-{secrets.token_hex(32)}"
"""LiteLLM needs one. Every route is sent the same header."""
PARAMETERS = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in "abcd"]
MESSAGES = [{"role": "system", "content": "Answer in plain words. " * 80}, {"role": "user", "content": "Hi"}]


async def call(http: httpx2.AsyncClient, url: str, pace: str) -> tuple[float, int]:
    """Seconds to the first token, and the tokens that came. A stream that does not end in "stop" has none."""
    body = {"model": pace, "messages": MESSAGES, "tools": TOOLS, "stream": True}
    began = time.perf_counter()
    try:
        async with http.stream("POST", f"{url}/chat/completions", json=body) as response:
            lines = [(time.perf_counter(), line) async for line in response.aiter_lines() if line.startswith("data: {")]
    except httpx2.HTTPError:
        return math.inf, 0
    choices: list[tuple[float, Json]] = [
        (at, one) for at, line in lines for one in json.loads(line[6:]).get("choices", [])
    ]
    texts = [(at, text) for at, choice in choices if (text := choice["delta"].get("content"))]
    stopped = any(choice.get("finish_reason") == "stop" for _, choice in choices)
    return (texts[0][0] - began, len("".join(text for _, text in texts).split())) if stopped else (math.inf, 0)


async def first_tokens(http: httpx2.AsyncClient, urls: dict[str, str]) -> dict[str, float]:
    """The routes take turns, with a pause in which each can finish its bookkeeping."""
    times: dict[str, list[float]] = {name: [] for name in urls}
    for _ in range(CALLS):
        for name, url in urls.items():
            times[name].append((await call(http, url, "0_5_0.005"))[0])
            await asyncio.sleep(0.02)
    return {name: 1000 * statistics.median(seconds) for name, seconds in times.items()}


async def at_once(http: httpx2.AsyncClient, url: str) -> tuple[int, float]:
    began = time.perf_counter()
    streams = await asyncio.gather(*(call(http, url, f"0_{TOKENS}_0.1") for _ in range(STREAMS)))
    return sum(tokens == TOKENS for _, tokens in streams), time.perf_counter() - began


async def stored(http: httpx2.AsyncClient, url: str, wanted: int) -> int:
    """Waits until the recorder has dealt with this many calls, and gives the number that it stored."""
    while True:
        page = (await http.get(url.replace("/v1", "/metrics"))).text
        counts = {name: int(count) for name, count in re.findall(r'history_total\{result="(\w+)"\} (\d+)', page)}
        if sum(counts.values()) >= wanted:
            return counts["stored"]
        await asyncio.sleep(0.2)


def megabytes(pid: int) -> float:
    """Resident memory of the proxy and its recorder."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,rss="], capture_output=True, text=True, check=True).stdout
    return sum(int(row[2]) for row in map(str.split, table.splitlines()) if str(pid) in row[:2]) / 1024


async def measure(urls: dict[str, str], pid: int) -> bool:
    repairing = urls["proxy --repair"]
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=1)
    headers = {"authorization": f"Bearer {KEY}"}
    async with httpx2.AsyncClient(trust_env=False, timeout=300, limits=limits, headers=headers) as http:
        first = await first_tokens(http, urls)
        together = {name: await at_once(http, url) for name, url in urls.items()}
        print(f"{'':16}{'first token':>14}{'added':>10}{f'whole of {STREAMS}':>16}{'of direct time':>16}")
        for name, (whole, seconds) in together.items():
            added = first[name] - first["direct"]
            ratio = seconds / together["direct"][1]
            print(f"{name:16}{first[name]:11.1f} ms{added:7.1f} ms{whole:16}{ratio:16.2f}")
        memory = []
        sent = CALLS + STREAMS
        for _ in range(10):
            for _ in range(MANY_CALLS // 100):
                await asyncio.gather(*(call(http, repairing, "0_5_0") for _ in range(10)))
            kept = await stored(http, repairing, sent := sent + MANY_CALLS // 10)
            memory.append(megabytes(pid))
    print(f"Memory: {memory[0]:.0f} MB after {MANY_CALLS // 10:,} calls, {memory[-1]:.0f} MB after {MANY_CALLS:,}")
    print(f"Stored: {kept:,} of {sent:,}")
    is_quick = first["proxy --repair"] - first["direct"] < 5
    return is_quick and together["proxy --repair"][0] == STREAMS and kept == sent and memory[-1] < 1.1 * memory[0]


@contextmanager
def litellm(program: str, direct: str, folder: Path) -> Iterator[str]:
    model = {"model_name": "*", "litellm_params": {"model": "openai/*", "api_base": direct, "api_key": "unused"}}
    (config := folder / "litellm.yaml").write_text(json.dumps({"model_list": [model]}))
    settings = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY, "NO_PROXY": "127.0.0.1"}
    with other_server(
        [program, "--config", str(config), "--telemetry", "False"], "/health/liveliness", **settings
    ) as url:
        yield url


def main() -> int:
    with scratch_home() as home, upstream() as direct, ExitStack() as stack:
        options = ("proxy", "--upstream", direct, "--port", "0")
        _, recording = stack.enter_context(started(*options))
        process, repairing = stack.enter_context(started(*options, "--repair"))
        urls = {"direct": direct, "proxy": f"{recording}/v1", "proxy --repair": f"{repairing}/v1"}
        for program in sys.argv[1:2]:
            urls["LiteLLM"] = stack.enter_context(litellm(program, direct, Path(home)))
        return 0 if asyncio.run(measure(urls, process.pid)) else 1


if __name__ == "__main__":
    sys.exit(main())
