"""The CPU that each kind of reply costs the repairing proxy, beside prose: `python -m benchmarks.cost [KIND ...]`."""

import argparse
import os
import sys
import time
from pathlib import Path

import httpx2

from benchmarks.loopback import scratch_home, started, upstream
from benchmarks.replies import KINDS, canned, request_for
from workbench.types.schemas import Json

MOST_TIMES_PROSE = 3
LEAST_SECONDS = 0.5
"""The system counts CPU time in hundredths of a second, so a cheap reply is sent until it has cost this much."""


def cpu_so_far(pid: int) -> float:
    """Seconds in the program and in the system, as Linux counts them."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_once_idle(pid: int) -> float:
    """The proxy packs a run for its recorder after the client has the reply, which is part of that reply's cost."""
    earlier = -1.0
    while (now := cpu_so_far(pid)) > earlier:
        earlier = now
        time.sleep(0.3)
    return now


def cpu_seconds(http: httpx2.Client, pid: int, request: Json) -> float:
    """Of one reply, in the process that serves the clients."""
    before = cpu_so_far(pid)
    spent = 0.0
    replies = 0
    while spent < LEAST_SECONDS:
        http.post("/v1/chat/completions", json=request).raise_for_status()
        replies += 1
        spent = cpu_so_far(pid) - before
    return (cpu_once_idle(pid) - before) / replies


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=list(KINDS))
    parser.add_argument("--bytes", type=int, default=140_000)
    options = parser.parse_args()
    worst = 0.0
    with (
        scratch_home(),
        upstream(canned) as direct,
        started("proxy", "--upstream", direct, "--port", "0", "--repair") as (process, address),
        httpx2.Client(base_url=address, trust_env=False, timeout=300) as http,
    ):
        cpu_seconds(http, process.pid, request_for("fenced-json", options.bytes, stream=False))  # This warms it up.
        prose: dict[bool, float] = {}
        print(f"{'':22}{'streamed':>11}{'of prose':>10}{'whole':>11}{'of prose':>10}")
        for kind in dict.fromkeys(["prose", *options.kinds]):
            row = f"{kind:22}"
            for stream in (True, False):
                seconds = cpu_seconds(http, process.pid, request_for(kind, options.bytes, stream=stream))
                ratio = seconds / prose.setdefault(stream, seconds)
                worst = max(worst, ratio)
                row += f"{1000 * seconds:8.0f} ms{ratio:10.1f}"
            print(row, flush=True)
    return 0 if worst <= MOST_TIMES_PROSE else 1


if __name__ == "__main__":
    sys.exit(main())
