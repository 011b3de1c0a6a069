"""What the proxy counts. Every label is a code from a closed set, so no text of a prompt or a reply gets in."""

from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, generate_latest
from starlette.responses import Response

from workbench.diagnosis.faults import all_codes
from workbench.types.findings import Code
from workbench.types.record import Delivery, Run
from workbench.types.vocabulary import Cause, Outcome, Repair, RepairResult

_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_COUNTERS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "requests": ("Chat requests, by the outcome after any repair.", "outcome", get_args(Outcome)),
    "rounds": ("Requests to the upstream, by why the reply ended.", "cause", get_args(Cause)),
    "findings": ("Chat requests that had this finding in any round.", "code", get_args(Code)),
    "repairs": ("Chat requests that this repair mended.", "repair", get_args(Repair)),
    "repair_results": ("Chat requests that needed a repair, by how it went.", "result", get_args(RepairResult)),
    "extra_tokens": ("Tokens of the upstream requests after the first.", "kind", ("prompt", "completion")),
    "history": ("Chat requests, by whether the history took them.", "result", ("stored", "lost")),
}


class Increment(NamedTuple):
    counter: str
    label: str
    amount: int = 1


def increments(run: Run) -> list[Increment]:
    delivery = run.delivery or Delivery()
    results = [delivery.result] if delivery.result else []
    extra = [round_.usage for round_ in run.extra_rounds if not round_.signals.failure]
    return [
        Increment("requests", run.outcome),
        *(Increment("rounds", round_.ending.cause) for round_ in [*run.rounds[:1], *run.extra_rounds]),
        *(Increment("findings", code) for code in all_codes(run)),
        *(Increment("repairs", repair) for repair in delivery.mended),
        *(Increment("repair_results", result) for result in results),
        Increment("extra_tokens", "prompt", sum(usage.prompt_tokens or 0 for usage in extra)),
        Increment("extra_tokens", "completion", sum(usage.completion_tokens or 0 for usage in extra)),
    ]


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._series = {}
        for name, (meaning, label, values) in _COUNTERS.items():
            counter = Counter(f"workbench_{name}", meaning, [label], registry=self._registry)
            self._series.update({(name, value): counter.labels(value) for value in values})

    def add(self, counts: list[Increment]) -> None:
        for counter, label, amount in counts:
            self._series[counter, label].inc(amount)

    def page(self) -> Response:
        return Response(generate_latest(self._registry), media_type=_FORMAT)
