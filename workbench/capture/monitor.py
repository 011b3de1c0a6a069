"""This module works out the monitor's rates over many runs, and the cap that their lengths call for."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

from workbench.messages import Message, say
from workbench.storage.overview import LOST_PROMPT
from workbench.storage.store import Filter, Store, Summary

MOST_RUNS = 10_000
CUT_SHARE = 0.05
"""By default, the alarm is raised when more than this share of at least `LEAST_CALLS` runs was cut."""
LEAST_CALLS = 100

GroupBy = Literal["model", "preset"]

_COVERED = 0.99
"""The suggested cap should be enough for this share of the answers."""
_HEADROOM = 1.1
_LEAST_LENGTHS = 10


@dataclass(frozen=True)
class Group:
    """A group is the runs of one model or one preset, for which the monitor gives rates."""

    name: str
    runs: Sequence[Summary]
    lost_prompts: Set[str] = frozenset()
    """The ids of the runs that lost part of their prompt. It may hold those of other groups too."""

    def share(self, field: str) -> float:
        """Returns the share of the runs that are `cut`, `leaked` or `degraded`, or have a `lost_prompt`."""
        if field == "lost_prompt":
            return sum(run.id in self.lost_prompts for run in self.runs) / len(self.runs)
        # A reply that was not logged still tells how it ended, but not what was in it.
        telling = [run for run in self.runs if field == "cut" or not run.lacks_reply]
        return sum(bool(getattr(run, field)) for run in telling) / max(len(telling), 1)

    @property
    def resent(self) -> int:
        """Returns how many prompt tokens the continuations of these runs sent."""
        return sum(run.resent for run in self.runs)

    @property
    def repaired(self) -> int:
        return sum(run.repair_result == "repaired" for run in self.runs)

    @property
    def repair_failed(self) -> int:
        return sum(run.repair_result == "failed" for run in self.runs)

    def alarm(self, cut_share: float, least_calls: int) -> Message | None:
        if len(self.runs) < least_calls or self.share("cut") <= cut_share:
            return None
        return say(
            "history.alarm", name=self.name, share=self.share("cut"), calls=len(self.runs), limit=cut_share * 100
        )

    def suggested_cap(self) -> Message:
        answered = [run for run in self.runs if run.length and (run.outcome != "failed" or run.lacks_reply)]
        if len(answered) < _LEAST_LENGTHS:
            return say("history.cap.too_few", least=_LEAST_LENGTHS)
        length, beyond = covering_length([(run.length, run.outcome == "truncated") for run in answered])
        if beyond <= 1 - _COVERED:
            return say("history.cap.covers", cap=_rounded(length * _HEADROOM), share=_COVERED)
        # Too many answers were cut to tell how long they get, so twice the longest is only a cap to try.
        return say("history.cap.unknown", cap=_rounded(2 * length), share=beyond, length=length)


def marked_verdict(run: Summary) -> str:
    """Gives the verdict for a line in a terminal, after the result of the proxy's repair if there was one."""
    return say(f"history.marked.{run.repair_result}", verdict=run.verdict) if run.repair_result else run.verdict


def traffic_of(wanted: Filter) -> Filter:
    """Returns a filter for the real calls of a model, preset and source. Picking by result would skew any rate."""
    return Filter(model=wanted.model, preset=wanted.preset, source=wanted.source, traffic=True)


def watched(wanted: Filter) -> list[Summary]:
    return Store().summaries(traffic_of(wanted), MOST_RUNS)


def lost_prompts(wanted: Filter) -> set[str]:
    """Returns the ids of the watched runs that lost part of their prompt."""
    losing = replace(traffic_of(wanted), finding=LOST_PROMPT.finding)
    return {run.id for run in Store().summaries(losing, MOST_RUNS)}


def grouped(runs: Sequence[Summary], by: GroupBy, lost: Set[str] = frozenset()) -> list[Group]:
    """Returns the runs in groups, the largest first."""
    groups = defaultdict(list)
    for run in runs:
        name = getattr(run, by) or say(f"history.no_{by}")
        groups[name].append(run)
    unsorted = [Group(name, members, lost) for name, members in groups.items()]
    return sorted(unsorted, key=lambda group: -len(group.runs))


def alarms(runs: Sequence[Summary], by: GroupBy, cut_share: float = CUT_SHARE, least: int = LEAST_CALLS) -> list[str]:
    groups = grouped(runs, by)
    if len(groups) > 1:
        groups.insert(0, Group(say("history.all_runs"), runs))
    raised = [group.alarm(cut_share, least) for group in groups]
    return [alarm for alarm in raised if alarm]


def covering_length(lengths: Sequence[tuple[int, bool]]) -> tuple[int, float]:
    """Returns the length that nearly all answers stay within, or else the longest seen, and the share that is longer.

    Each of `lengths` comes with whether that answer was cut.
    A cut answer says only that it was longer than what came, so this is the Kaplan-Meier estimate.
    """
    ended = Counter(length for length, cut in lengths if not cut)
    seen = Counter(length for length, _ in lengths)
    still_going = len(lengths)
    beyond = 1.0
    for length in sorted(seen):
        beyond *= 1 - ended[length] / still_going
        still_going -= seen[length]
        if beyond <= 1 - _COVERED:
            break
    return length, beyond


def _rounded(tokens: float) -> int:
    """Returns a number of tokens, rounded up to a multiple of 16."""
    return 16 * math.ceil(tokens / 16)
