"""Clean replies through the proxy, beside direct calls and LiteLLM.

`python -m benchmarks.proxy [--first-token] [PATH/TO/litellm]`
"""

import argparse
import asyncio
import json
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
from starlette.requests import Request
from starlette.responses import Response

from benchmarks import clean_streams
from benchmarks.clean_streams import ANTHROPIC_MODEL, MESSAGES, MODEL, TOOLS, WORDS, CleanStream
from benchmarks.loopback import other_server, paced, scratch_home, started, upstream
from workbench.types.schemas import Json

CALLS = 40
WARMING_CALLS = 3
PAUSE_SECONDS = 0.03
"""After each timed call, its route has this long to finish its bookkeeping."""
MOST_ADDED_MS = 5
STREAMS = 200
TOKENS = 50
MANY_CALLS = 10_000
KEY = f"sk-{secrets.token_hex(32)}"
"""LiteLLM needs one. Every route is sent the same header."""
REPAIRING = "proxy --repair"


async def answer(request: Request) -> Response:
    is_clean_stream = (await request.json())["model"] in (MODEL, ANTHROPIC_MODEL)
    return clean_streams.played(request) if is_clean_stream else await paced(request)


async def call(http: httpx2.AsyncClient, url: str, pace: str) -> int:
    """Returns the number of tokens that came. A stream that does not end in "stop" has none."""
    body = {"model": pace, "messages": MESSAGES, "tools": TOOLS, "stream": True}
    try:
        async with http.stream("POST", f"{url}/chat/completions", json=body) as response:
            lines = [line async for line in response.aiter_lines() if line.startswith("data: {")]
    except httpx2.HTTPError:
        return 0
    choices: list[Json] = [choice for line in lines for choice in json.loads(line[6:]).get("choices", [])]
    text = "".join(choice["delta"].get("content") or "" for choice in choices)
    stopped = any(choice.get("finish_reason") == "stop" for choice in choices)
    return len(text.split()) if stopped else 0


async def first_token(http: httpx2.AsyncClient, url: str, stream: CleanStream) -> float | None:
    """Returns the milliseconds to the first word, or None if there is no such route. A broken stream is an error."""
    began = time.perf_counter()
    async with http.stream("POST", url.removesuffix("/v1") + stream.path, json=stream.request) as response:
        lines = [(time.perf_counter(), line) async for line in response.aiter_lines()]
    if response.status_code == 404:
        return None
    body = "".join(line for _, line in lines)
    if not all(sign in body for sign in (*WORDS, stream.end_sign)):
        raise RuntimeError(f"{response.url} did not send the whole stream: {body[:500]}")
    return 1000 * (next(at for at, line in lines if WORDS[0] in line) - began)


async def first_tokens(http: httpx2.AsyncClient, urls: dict[str, str], stream: CleanStream) -> dict[str, float]:
    """Returns the median for each route that serves the API. The routes take turns."""
    times: dict[str, list[float]] = {name: [] for name in urls}
    for _ in range(WARMING_CALLS + CALLS):
        for name in list(times):
            milliseconds = await first_token(http, urls[name], stream)
            if milliseconds is None:
                del times[name]
            else:
                times[name].append(milliseconds)
            await asyncio.sleep(PAUSE_SECONDS)
    return {name: statistics.median(measured[WARMING_CALLS:]) for name, measured in times.items()}


async def measure_first_tokens(http: httpx2.AsyncClient, urls: dict[str, str]) -> bool:
    """Prints what each route adds on each API. Returns whether the repairing proxy is within its target on all."""
    others = [name for name in urls if name != "direct"]
    print(f"{'First token':22}{'direct':>10}" + "".join(f"{name:>18}" for name in others))
    is_quick = True
    for path, stream in clean_streams.STREAMS.items():
        first = await first_tokens(http, urls, stream)
        added = {name: milliseconds - first["direct"] for name, milliseconds in first.items()}
        cells = [f"{added[name]:+.1f} ms" if name in added else "not served" for name in others]
        print(f"{path:22}{first['direct']:7.1f} ms" + "".join(f"{cell:>18}" for cell in cells), flush=True)
        is_quick = is_quick and added[REPAIRING] < MOST_ADDED_MS
    # A request that is only passed through would be quick too.
    metrics = (await http.get(urls[REPAIRING].replace("/v1", "/metrics"))).text
    passed_through = sum(map(int, re.findall(r"passed_through_total\{.*\} (\d+)", metrics)))
    print(f"Passed through without the repair: {passed_through}")
    return is_quick and not passed_through


async def at_once(http: httpx2.AsyncClient, url: str) -> tuple[int, float]:
    began = time.perf_counter()
    streams = await asyncio.gather(*(call(http, url, f"0_{TOKENS}_0.1") for _ in range(STREAMS)))
    return sum(tokens == TOKENS for tokens in streams), time.perf_counter() - began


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


async def measure_load(http: httpx2.AsyncClient, urls: dict[str, str], pid: int) -> bool:
    """Prints how the routes bear many streams at once, and the repairing proxy's memory over many calls."""
    repairing = urls[REPAIRING]
    together = {name: await at_once(http, url) for name, url in urls.items()}
    print(f"{'':16}{f'whole of {STREAMS}':>16}{'of direct time':>16}")
    for name, (whole, seconds) in together.items():
        ratio = seconds / together["direct"][1]
        print(f"{name:16}{whole:16}{ratio:16.2f}")
    memory = []
    sent = (WARMING_CALLS + CALLS) * len(clean_streams.STREAMS) + STREAMS
    for _ in range(10):
        for _ in range(MANY_CALLS // 100):
            await asyncio.gather(*(call(http, repairing, "0_5_0") for _ in range(10)))
        sent += MANY_CALLS // 10
        kept = await stored(http, repairing, sent)
        memory.append(megabytes(pid))
    print(f"Memory: {memory[0]:.0f} MB after {MANY_CALLS // 10:,} calls, {memory[-1]:.0f} MB after {MANY_CALLS:,}")
    print(f"Stored: {kept:,} of {sent:,}")
    return together[REPAIRING][0] == STREAMS and kept == sent and memory[-1] < 1.1 * memory[0]


async def measure(urls: dict[str, str], pid: int, *, with_load: bool) -> bool:
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=1)
    headers = {"authorization": f"Bearer {KEY}"}
    async with httpx2.AsyncClient(trust_env=False, timeout=300, limits=limits, headers=headers) as http:
        is_quick = await measure_first_tokens(http, urls)
        bears_load = not with_load or await measure_load(http, urls, pid)
    return is_quick and bears_load


@contextmanager
def litellm(program: str, direct: str, folder: Path) -> Iterator[str]:
    # Each API goes upstream as itself, as it does through our proxy.
    routes = {
        ANTHROPIC_MODEL: {"model": f"anthropic/{ANTHROPIC_MODEL}", "api_base": direct.removesuffix("/v1")},
        "*": {"model": "openai/*", "api_base": direct},
    }
    models = [{"model_name": name, "litellm_params": route | {"api_key": "unused"}} for name, route in routes.items()]
    config = folder / "litellm.yaml"
    config.write_text(json.dumps({"model_list": models}))
    settings = {"LITELLM_MASTER_KEY": KEY, "NO_PROXY": "127.0.0.1"}
    # Without these it would fetch its tables from the internet.
    settings |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    with other_server(
        [program, "--config", str(config), "--telemetry", "False"], "/health/liveliness", **settings
    ) as url:
        yield url


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("litellm", nargs="?", help="LiteLLM's program, to measure its proxy too")
    parser.add_argument("--first-token", action="store_true", help="measure only the time to the first token")
    arguments = parser.parse_args()
    with scratch_home() as home, upstream(answer, list(clean_streams.STREAMS)) as direct, ExitStack() as stack:
        options = ("proxy", "--upstream", direct, "--port", "0")
        _, recording = stack.enter_context(started(*options))
        process, repairing = stack.enter_context(started(*options, "--repair"))
        urls = {"direct": direct, "proxy": f"{recording}/v1", REPAIRING: f"{repairing}/v1"}
        if arguments.litellm:
            urls["LiteLLM"] = stack.enter_context(litellm(arguments.litellm, direct, Path(home)))
        return 0 if asyncio.run(measure(urls, process.pid, with_load=not arguments.first_token)) else 1


if __name__ == "__main__":
    sys.exit(main())
