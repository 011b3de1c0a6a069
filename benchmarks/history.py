"""Listing and filtering 100,000 runs beside 10,000: `python -m benchmarks.history`."""

import statistics
import sys
import timeit
from collections.abc import Callable

from benchmarks.loopback import scratch_home
from workbench.capture import monitor
from workbench.parsing.findings import finding
from workbench.storage import overview
from workbench.storage.conversations import Conversations
from workbench.storage.store import Filter, Store
from workbench.types.record import Links, ModelInfo, Run
from workbench.types.rounds import Ending, Round
from workbench.ui.history.rows import Row, rows_of

STEPS = 10
"""Each conversation has this many."""


def page_of(wanted: Filter) -> list[Row]:
    return rows_of(Store(), Conversations().listed(wanted, 21), wanted, {})


QUERIES: dict[str, Callable[[], object]] = {
    "the latest page": lambda: Store().summaries(),
    "one filter": lambda: Store().summaries(Filter(outcome="truncated")),
    "three filters": lambda: Store().summaries(Filter(outcome="truncated", model="model-3", finding="cut_by_length")),
    "a filter that matches nothing": lambda: Store().summaries(Filter(model="model-3", cause="dropped")),
    "a common word": lambda: Store().summaries(Filter(search="parcel")),
    "a rare word": lambda: Store().summaries(Filter(search="zebra")),
    "a page of conversations": lambda: page_of(Filter()),
    "a page of conversations, with the steps that match": lambda: page_of(Filter(outcome="truncated")),
    "a look that finds nothing new": lambda: overview.state_of(Store()),
    "the list of models": lambda: Store().values("model"),
    "the monitor": lambda: (monitor.alarms(monitor.watched(Filter()), "model"), monitor.lost_prompts(Filter())),
}


def made_up(number: int) -> Run:
    cut = number % 13 == 0
    return Run(
        model=ModelInfo(name=f"model-{number % 7}"),
        links=Links(conversation=f"talk-{number // STEPS}"),
        outcome="truncated" if cut else "text",
        text=f"Your parcel {number * 7919 % 10**6} is on its way{' by zebra' if number == 5 else ''}.",
        findings=[finding("cut_by_length", "Cut.")] if cut else [],
        rounds=[Round(ending=Ending(cause="max_tokens" if cut else "complete"))],
    )


def timed(start: int, end: int) -> list[float]:
    for first in range(start, end, 2000):
        Store().save(*map(made_up, range(first, first + 2000)))
    return [1000 * statistics.median(timeit.repeat(query, number=1, repeat=15)) for query in QUERIES.values()]


def main() -> int:
    with scratch_home():
        few = timed(0, 10_000)
        many = timed(10_000, 100_000)
    for name, small, large in zip(QUERIES, few, many, strict=True):
        print(f"{name}: {large:.1f} ms at 100,000 runs, {large / small:.1f} times its time at 10,000")
    return 0 if max(many) < 200 else 1


if __name__ == "__main__":
    sys.exit(main())
