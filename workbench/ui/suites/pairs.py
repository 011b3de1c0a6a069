"""This panel of the Suites tab gathers correction pairs, and lets the user go through them one by one."""

import threading
from collections.abc import Callable, Iterable
from typing import Any, Self

from pydantic import BaseModel

from workbench.messages import say
from workbench.runs.jobs import Work
from workbench.storage.store import EVERY_RUN
from workbench.training.pair_files import Pair, pair_lines
from workbench.training.pairs import SAMPLES, Harvest, correction_problem, from_history, from_suite
from workbench.types.errors import InputError
from workbench.types.preset import StoredPreset
from workbench.types.record import ModelInfo
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.ui.suites.shelf import Kept, Shelf
from workbench.ui.suites.tuning import DraftWork


class _StoredPair(BaseModel):
    """A pair, with the preset and the model by which its correction is checked."""

    pair: Pair
    preset: StoredPreset | None
    model: ModelInfo

    @classmethod
    def of(cls, pair: Pair) -> Self:
        preset, model = pair.origin
        return cls(pair=pair, preset=preset, model=model)

    def restored(self) -> Pair:
        return self.pair.made_in(self.preset, self.model) if self.preset else self.pair


class _Gathered(Kept):
    """These are all the pairs that were gathered, as the shelf stores them. Dropped ones are among them."""

    pairs: list[_StoredPair] = []


class _Review(Kept):
    """The user's edits and place among the pairs. They change with each keystroke, so they are stored apart."""

    fields: dict[str, FieldValue]
    dropped: list[int]
    place: int


class PairReview(Panel):
    """This panel shows one pair at a time: a faulty reply, and its correction to edit.

    A pair's number is its index among all pairs. Pairs are only ever added, so it never changes, and names the pair's
    field, `correction.NUMBER`. A place is an index among the pairs that were not dropped.
    """

    template = "suites/pairs"

    def __init__(self, desk: Desk, draft_work: DraftWork, keep_tab: Callable[[], None]) -> None:
        """`keep_tab` puts the whole tab's work on its shelf."""
        super().__init__(desk, "suites.pairs", samples=str(SAMPLES))
        self._draft_work = draft_work
        self._keep_tab = keep_tab
        self._pairs: list[Pair] = []
        self._dropped: list[int] = []
        self._place = 0
        self._notes: list[str] = []
        self._gathered = _Gathered()

    def resume(self, shelf: Shelf) -> None:
        self._gathered = shelf.read("pairs", _Gathered())
        self._add([stored.restored() for stored in self._gathered.pairs])
        review = shelf.read("review", self._review())
        self.fields |= review.fields
        self._dropped = [number for number in review.dropped if number < len(self._pairs)]
        self._place = review.place

    def keep(self, shelf: Shelf) -> None:
        shelf.write("pairs", self._gathered)
        shelf.write("review", self._review())

    @action
    def sample(self) -> None:
        """Gathers pairs by running the draft on the chosen cases."""
        samples = self.number("samples", 1, 1000)
        preset, choice, pace = self._draft_work()
        self._gather(lambda stop: from_suite(preset, choice.load(), stop, pace, samples))

    @action
    def recall(self) -> None:
        """Gathers pairs from the history, leaving out the inputs of the chosen suite's held-out half."""
        _, choice, _ = self._draft_work()

        def work(_stop: threading.Event) -> Iterable[Harvest]:
            _, held_out = choice.load().halves()
            return [from_history(EVERY_RUN, held_out)]

        self._gather(work)

    @action
    @repeatable
    def move(self, by: int) -> None:
        self._place += by

    @action
    def drop(self, number: int) -> None:
        if number in self._kept():
            self._dropped.append(number)

    @action
    @repeatable
    def restore(self) -> None:
        """Brings back the pair that was dropped last, and shows it."""
        if self._dropped:
            number = self._dropped.pop()
            self._place = self._kept().index(number)

    @action
    def download(self, kind: str) -> None:
        """Downloads the pairs. A faulty correction would teach the fault, so the first one is shown instead."""
        kept = self._kept()
        faulty = [place for place, number in enumerate(kept) if self._problem_of(number)]
        if faulty:
            self._place = faulty[0]
            raise InputError(say("suites.pairs.faulty", count=len(faulty)))
        lines = pair_lines(map(self._corrected, kept), as_chat=kind == "chat")
        self.desk.download("chat.jsonl" if kind == "chat" else "pairs.jsonl", "".join(lines))

    def context(self) -> dict[str, Any]:
        kept = self._kept()
        shown = {"notes": self._notes, "total": len(kept), "dropped": len(self._dropped), "pair": None}
        if not kept:
            return shown
        # Moving past either end wraps around.
        self._place %= len(kept)
        number = kept[self._place]
        return shown | {
            "pair": self._pairs[number],
            "number": number,
            "fault": self._problem_of(number),
            "place": self._place + 1,
        }

    def _gather(self, work: Work) -> None:
        def take(event: object) -> None:
            if isinstance(event, Harvest):
                known = set(map(_mistake, self._pairs))
                new = [pair for pair in event.pairs if _mistake(pair) not in known]
                self._add(new)
                self._gathered = _Gathered(pairs=list(map(_StoredPair.of, self._pairs)))
                self._keep_tab()
                count, *self._notes = event.notes()
                self.notice = say("common.sentences", sentences=[count, say("suites.pairs.new", count=len(new))])

        if not self.busy:
            self.start(say("suites.pairs.gathering"), work, take, lambda: self.desk.reveal("#gathered"))
            self.desk.reveal("#gathered")

    def _add(self, pairs: list[Pair]) -> None:
        for number, pair in enumerate(pairs, len(self._pairs)):
            self.fields[f"correction.{number}"] = pair.chosen[0]["content"]
        self._pairs += pairs

    def _review(self) -> _Review:
        return _Review(fields=dict(self.fields), dropped=list(self._dropped), place=self._place)

    def _kept(self) -> list[int]:
        """Returns the numbers of the pairs that were not dropped."""
        dropped = set(self._dropped)
        return [number for number in range(len(self._pairs)) if number not in dropped]

    def _problem_of(self, number: int) -> str:
        return correction_problem(self._pairs[number], self.text(f"correction.{number}"))

    def _corrected(self, number: int) -> Pair:
        chosen = [{"role": "assistant", "content": self.text(f"correction.{number}")}]
        return self._pairs[number].model_copy(update={"chosen": chosen})


def _mistake(pair: Pair) -> str:
    """Returns what tells one pair from another: the prompt and what the model wrote, whatever the correction."""
    return pair.model_dump_json(exclude={"chosen"})
