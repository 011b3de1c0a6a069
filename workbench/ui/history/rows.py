"""This module works out the rows of History's list: each conversation, and the steps that are unfolded under it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from workbench.storage import overview
from workbench.storage.conversations import Listed
from workbench.storage.store import EVERY_RUN, Filter, Store, Summary

STEPS_AT_FIRST = 12
"""A fold opens on about this many steps, since a conversation may have thousands."""


class ListedRun(NamedTuple):
    summary: Summary
    number: int
    """Its place in its conversation, from 1."""
    lost_prompt: bool
    left_out_before: int
    """So many steps between it and the one above are not drawn."""


class Row(NamedTuple):
    conversation: Listed
    first: ListedRun
    latest: Summary
    matches: int | None
    """How many of its steps match the filter. It is None where no filter is set."""
    steps: list[ListedRun]
    """Those that are unfolded. Under a filter, they are only those that match."""

    @property
    def tone(self) -> str:
        if self.conversation.first_fault:
            return "bad"
        return "fair" if self.conversation.is_marked or self.conversation.has_unjudged else "good"


def rows_of(store: Store, conversations: Sequence[Listed], wanted: Filter, unfolded: Mapping[str, int]) -> list[Row]:
    """`unfolded` has the number of steps to draw for each conversation that the user has unfolded or folded."""
    matching = None
    if wanted != EVERY_RUN:
        matching = overview.matching(store, wanted, [run for listed in conversations for run in listed.runs])
    folds = [_Fold(listed, matching, unfolded.get(listed.id)) for listed in conversations]
    needed = [run for fold in folds for run in fold.runs_needed()]
    summaries = overview.summaries_by_id(store, needed)
    lost = overview.matching(store, overview.LOST_PROMPT, needed)
    # Another process may have deleted runs since they were listed. The next look then lists them anew.
    whole_folds = [fold for fold in folds if all(run in summaries for run in fold.runs_needed())]
    return [fold.row(summaries, lost) for fold in whole_folds]


class _Fold:
    """This chooses which of a conversation's steps are drawn: the first, the last, and the first fault."""

    def __init__(self, listed: Listed, matching: set[str] | None, most: int | None) -> None:
        self._listed = listed
        self._is_filtered = matching is not None
        self._indexes = [index for index, run in enumerate(listed.runs) if matching is None or run in matching]
        if most is None:
            # A filter that tells the steps apart shows which it chose.
            most = STEPS_AT_FIRST if len(self._indexes) < listed.steps else 0
        half = most // 2
        self._drawn = [
            (position, index)
            for position, index in enumerate(self._indexes if most else [])
            if not half <= position < len(self._indexes) - half or listed.runs[index] == listed.first_fault
        ]
        """Each is a step's position among those that match, and its index in the conversation."""

    def runs_needed(self) -> list[str]:
        listed = self._listed
        return [listed.first_run, listed.latest_run, *(listed.runs[index] for _, index in self._drawn)]

    def row(self, summaries: Mapping[str, Summary], lost: set[str]) -> Row:
        listed = self._listed
        steps = []
        next_position = 0
        for position, index in self._drawn:
            run = listed.runs[index]
            steps.append(ListedRun(summaries[run], index + 1, run in lost, position - next_position))
            next_position = position + 1
        first = ListedRun(summaries[listed.first_run], 1, listed.first_run in lost, 0)
        matches = len(self._indexes) if self._is_filtered else None
        return Row(listed, first, summaries[listed.latest_run], matches, steps)
