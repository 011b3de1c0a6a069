"""Calls through the proxy beside direct ones: `python -m benchmarks.proxy`."""

import asyncio
import statistics
import sys
import time

import httpx2

from benchmarks.loopback import scratch_home, serving, upstream
from workbench.storage.store import Store

CALLS, STREAMS, TOKENS = 300, 100, 50


async def call(client: httpx2.AsyncClient, url: str, pace: str) -> tuple[float, int]:
    """Seconds to the body's first byte, and the tokens that came."""
    body, began = {"model": pace, "messages": [{"role": "user", "content": "Hi"}], "stream": True}, time.perf_counter()
    async with client.stream("POST", f"{url}/chat/completions", json=body) as response:
        pieces = [(time.perf_counter(), piece) async for piece in response.aiter_raw()]
    return pieces[0][0] - began, b"".join(piece for _, piece in pieces).count(b'"content"')


async def measure(direct: str, proxied: str) -> bool:
    async with httpx2.AsyncClient(trust_env=False, timeout=60, limits=httpx2.Limits(max_connections=None)) as client:
        pairs = [[(await call(client, url, "0,5,0.002"))[0] for url in (direct, proxied)] for _ in range(CALLS)]
        alone, through = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
        print(
            f"First byte: {alone:.1f} ms direct, {through:.1f} ms proxied: {through - alone:.1f} added, target under 5"
        )
        seconds = []
        for url in (direct, proxied):
            began = time.perf_counter()
            streams = await asyncio.gather(*(call(client, url, f"0,{TOKENS},0.05") for _ in range(STREAMS)))
            seconds.append(time.perf_counter() - began)
    deadline = time.monotonic() + 60
    while len(runs := Store().summaries(limit=10**6)) < CALLS + STREAMS and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
    whole, kept = sum(tokens == TOKENS for _, tokens in streams), sum(run.outcome == "text" for run in runs) - CALLS
    print(f"{STREAMS} streams at once: {whole} whole, {kept} stored; {seconds[1] / seconds[0]:.2f} of the direct time")
    return through - alone < 5 and whole == kept == STREAMS


def main() -> int:
    with scratch_home(), upstream() as direct, serving("proxy", "--upstream", direct, "--port", "0") as proxy:
        return 0 if asyncio.run(measure(direct, f"{proxy}/v1")) else 1


if __name__ == "__main__":
    sys.exit(main())
