"""How long one heavy reply holds up a stream beside it in the repairing proxy: `python -m benchmarks.neighbour`.

A second stream goes to the server directly at the same time. Its gaps are those of the server and the machine.
"""

import asyncio
import subprocess
import sys
import time
from collections.abc import Awaitable
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import httpx2
from starlette.requests import Request
from starlette.responses import Response

from benchmarks.loopback import paced, scratch_home, started, upstream
from benchmarks.replies import TOOLS, canned, request_for
from workbench.proxy.repair.upstream import MAX_REPLY_CHARS, MAX_STREAM_BYTES
from workbench.types.schemas import Json

TARGET_MS = 50
PACE_SECONDS = 0.01
MOST_SECONDS = 300
IDLE_SECONDS = 10
AFTERMATH_SECONDS = 2
"""The proxy hands a run to its recorder after the client has the reply."""
TOO_LARGE = request_for("prose", MAX_REPLY_CHARS + 100_000, stream=True)
LOADS = {
    "140 KB of fenced JSON": request_for("fenced-json", 140_000, stream=True),
    "the same, not streamed": request_for("fenced-json", 140_000, stream=False),
    "800 KB, dropped and continued": request_for("prose", 800_000, stream=True, is_dropped=True),
    "past the size limit": TOO_LARGE,
}
NEIGHBOUR = {
    "model": f"0_{MOST_SECONDS / PACE_SECONDS}_{PACE_SECONDS}",
    "messages": [{"role": "user", "content": "Hi"}],
    "tools": TOOLS,
    "stream": True,
}


async def chat(request: Request) -> Response:
    is_neighbour = (await request.json())["model"] == NEIGHBOUR["model"]
    return await (paced if is_neighbour else canned)(request)


def ends_well(url: str, request: Json) -> bool:
    response = httpx2.post(f"{url}/chat/completions", json=request, trust_env=False, timeout=MOST_SECONDS)
    return b'"stop"' in response.content[-1000:]


async def follow(http: httpx2.AsyncClient, url: str, arrivals: list[float]) -> None:
    async with http.stream("POST", f"{url}/chat/completions", json=NEIGHBOUR) as response:
        async for _ in response.aiter_raw():
            arrivals.append(time.perf_counter())


async def check_health(http: httpx2.AsyncClient, address: str, waits: list[float]) -> None:
    while True:
        began = time.perf_counter()
        (await http.get(f"{address}/health")).raise_for_status()
        waits.append(time.perf_counter() - began)
        await asyncio.sleep(0.1)


def longest_gap(arrivals: list[float], end: float) -> float:
    return 1000 * max(later - earlier for earlier, later in pairwise([*arrivals, end]))


async def beside(name: str, load: Awaitable[object], address: str, direct: str) -> float:
    """Prints the figures for one load, and gives the neighbour's longest gap in milliseconds."""
    through_proxy: list[float] = []
    from_server: list[float] = []
    health: list[float] = []
    async with httpx2.AsyncClient(trust_env=False, timeout=MOST_SECONDS) as http, asyncio.TaskGroup() as group:
        watchers = [
            group.create_task(follow(http, f"{address}/v1", through_proxy)),
            group.create_task(follow(http, direct, from_server)),
            group.create_task(check_health(http, address, health)),
        ]
        await asyncio.sleep(0.5)
        await load
        await asyncio.sleep(AFTERMATH_SECONDS)
        end = time.perf_counter()
        gap = longest_gap(through_proxy, end)
        print(f"{name:32}{gap:9.0f} ms{longest_gap(from_server, end):9.0f} ms{1000 * max(health):9.0f} ms", flush=True)
        for watcher in watchers:
            watcher.cancel()
    return gap


async def measure(address: str, direct: str) -> float:
    """The heavy reply is read in another process, so that reading it does not delay the clock."""
    with ProcessPoolExecutor(1) as pool:

        async def load(request: Json) -> None:
            is_whole = await asyncio.wrap_future(pool.submit(ends_well, f"{address}/v1", request))
            assert is_whole, "the heavy reply did not arrive whole"

        for request in LOADS.values():
            pool.submit(ends_well, direct, request).result()  # The server writes each reply once, and keeps it.
        print(f"{'longest wait, beside':32}{'neighbour':>12}{'direct':>12}{'/health':>12}")
        await beside("nothing", asyncio.sleep(IDLE_SECONDS), address, direct)
        return max([await beside(name, load(request), address, direct) for name, request in LOADS.items()])


def stop_at_the_limit(process: subprocess.Popen[bytes], address: str) -> bool:
    """Sends SIGTERM just before a reply passes the size limit, and gives whether that reply still arrives whole."""
    signalled = 0.0
    tail = b""
    url = f"{address}/v1/chat/completions"
    with httpx2.stream("POST", url, json=TOO_LARGE, trust_env=False, timeout=MOST_SECONDS) as response:
        for data in response.iter_raw():
            tail = tail[-100:] + data
            if not signalled and response.num_bytes_downloaded > 0.9 * MAX_STREAM_BYTES:
                signalled = time.perf_counter()
                process.terminate()
    process.wait(MOST_SECONDS)
    is_whole = tail.endswith(b"data: [DONE]\n\n")
    print(f"SIGTERM at the size limit: exit after {time.perf_counter() - signalled:.1f} s, reply whole: {is_whole}")
    return is_whole


def main() -> int:
    with (
        scratch_home(),
        upstream(chat) as direct,
        started("proxy", "--upstream", direct, "--port", "0", "--repair") as (process, address),
    ):
        worst = asyncio.run(measure(address, direct))
        return 0 if stop_at_the_limit(process, address) and worst < TARGET_MS else 1


if __name__ == "__main__":
    sys.exit(main())
