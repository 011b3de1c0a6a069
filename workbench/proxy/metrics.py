"""This module keeps the proxy's counters. Every label is from a closed set, so no prompt or reply text gets in."""

from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, generate_latest
from starlette.responses import Response

from workbench.diagnosis.faults import all_codes
from workbench.types.findings import Code
from workbench.types.passing import PassReason
from workbench.types.record import Delivery, Run
from workbench.types.vocabulary import Cause, Outcome, Repair, RepairResult

_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
# Each counter has its help text, the name of its one label, and every value that the label can take.
_COUNTERS: dict[str, tuple[str, str, tuple[str, ...]]] = {
    "requests": ("Chat requests, by the outcome after any repair.", "outcome", get_args(Outcome)),
    "rounds": ("Requests to the upstream, by why the reply ended.", "cause", get_args(Cause)),
    "findings": ("Chat requests that had this finding in any round.", "code", get_args(Code)),
    "repairs": ("Chat requests that this repair mended.", "repair", get_args(Repair)),
    "repair_results": ("Chat requests that needed a repair, by how it went.", "result", get_args(RepairResult)),
    "passed_through": ("Chat requests that were not repaired, by why not.", "reason", get_args(PassReason)),
    "preset": ("Chat requests, by whether they got the proxy's preset.", "result", ("applied", "left_out")),
    "cut_prompts": ("Prompts that the server would cut, by what the proxy did.", "action", ("marked", "refused")),
    "extra_tokens": ("Tokens of the upstream requests after the first.", "kind", ("prompt", "completion")),
    "history": ("Chat requests, by whether the history took them.", "result", ("stored", "lost")),
}


class Increment(NamedTuple):
    counter: str
    label: str
    amount: int = 1


def increments(run: Run) -> list[Increment]:
    """Returns what one finished run adds to the counters."""
    delivery = run.delivery or Delivery()
    all_rounds = [*run.rounds[:1], *run.extra_rounds]
    extra_usages = [round_.usage for round_ in run.extra_rounds if not round_.signals.failure]
    counts = [Increment("requests", run.outcome)]
    counts += [Increment("rounds", round_.ending.cause) for round_ in all_rounds]
    counts += [Increment("findings", code) for code in all_codes(run)]
    counts += [Increment("repairs", repair) for repair in delivery.mended]
    if delivery.result:
        counts.append(Increment("repair_results", delivery.result))
    if run.preset or run.without_preset:
        counts.append(Increment("preset", "applied" if run.preset else "left_out"))
    prompt_tokens = sum(usage.prompt_tokens or 0 for usage in extra_usages)
    completion_tokens = sum(usage.completion_tokens or 0 for usage in extra_usages)
    counts.append(Increment("extra_tokens", "prompt", prompt_tokens))
    counts.append(Increment("extra_tokens", "completion", completion_tokens))
    return counts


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
