"""A suite against a server of fixed latency, and its memory as it grows: `python -m benchmarks.concurrency`."""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.loopback import COMMAND, scratch_home, upstream

LATENCY = 1


def evaluated(url: str, cases: int, in_flight: int, latency: float) -> tuple[float, float]:
    """Cases a second, and the most memory in MB."""
    with scratch_home() as home:
        suite = Path(home) / "suite.jsonl"
        result = Path(home) / "result.json"
        suite.write_text("".join(json.dumps({"input": f"Question {number}"}) + "\n" for number in range(cases)))
        options = ["--base-url", url, "--model", f"{latency},3,0", "--concurrency", str(in_flight), "--json"]
        with result.open("w") as output:
            process = subprocess.Popen(
                [*COMMAND, "eval", "plain", suite, *options], stdout=output, stderr=subprocess.DEVNULL
            )
            _, _, usage = os.wait4(process.pid, 0)
        report = json.loads(result.read_text())
    assert report["parsed"] == cases
    return cases / report["evaluation"]["wall_seconds"], usage.ru_maxrss / 1024


def main() -> int:
    with upstream() as url:
        (one, _) = evaluated(url, 10, 1, LATENCY)
        (many, _) = evaluated(url, 640, 32, LATENCY)
        print(f"At {LATENCY} s a reply, 32 in flight reach {many / one:.1f} times the rate of one, target 25")
        (_, small) = evaluated(url, 1000, 8, 0)
        (rate, large) = evaluated(url, 10_000, 8, 0)
        print(f"Memory: {small:.0f} MB for 1,000 cases, {large:.0f} MB for 10,000 ({large / small:.2f} times)")
        print(f"With no latency, the workbench itself handles {rate:.0f} cases a second")
    return 0 if many / one >= 25 and large / small < 1.1 else 1


if __name__ == "__main__":
    sys.exit(main())
