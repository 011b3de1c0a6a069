"""The Suites tab: cases and variants above, their grid below, and then tuning and training."""

from contextlib import suppress
from typing import Any

from workbench.evals.journal import measured
from workbench.evals.runner import CONCURRENCY, Pace
from workbench.evals.variants import Variant, variants
from workbench.host.scrubber import Scrubber
from workbench.types.errors import WorkbenchError
from workbench.types.preset import Preset
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.ui.suites.cases import CasePicker, Choice
from workbench.ui.suites.pairs import PairReview
from workbench.ui.suites.results import Results
from workbench.ui.suites.shelf import Kept, Shelf
from workbench.ui.suites.slots import VariantSlot
from workbench.ui.suites.tuning import Tuner


class _SetUp(Kept):
    fields: dict[str, dict[str, FieldValue]]
    """By the panel's name."""
    letters: list[str]
    """Those of the variants in use."""


class Suites(Panel):
    template = "suites/tab"

    def __init__(self, desk: Desk, bench: BenchAccess) -> None:
        super().__init__(desk, "suites", vary="", concurrency=str(CONCURRENCY), fresh=False)
        self._bench = bench
        self.cases = CasePicker(desk, bench, self.keep)
        self.results = Results(desk, bench, self.keep)
        self.tuner = Tuner(desk, bench, self._draft_work)
        self.pairs = PairReview(desk, self._draft_work, self.keep)
        first, *self.spare_slots = (VariantSlot(desk, bench, letter) for letter in "ABCD")
        self.slots = [first]
        self.shelf = Shelf()

    def resume(self, shelf: Shelf) -> None:
        """Takes up what lies on the shelf, and keeps the tab's work there from now on."""
        self.shelf = shelf
        set_up = shelf.read("set-up", self._set_up())
        for panel in self._set_up_panels():
            panel.fields |= set_up.fields.get(panel.name, {})
        by_letter = {slot.letter: slot for slot in (*self.slots, *self.spare_slots)}
        self.slots = [by_letter.pop(letter) for letter in set_up.letters]
        self.spare_slots = list(by_letter.values())
        for part in (self.cases, self.results, self.pairs):
            part.resume(shelf)

    def keep(self) -> None:
        """Puts what has changed on the shelf."""
        self.shelf.write("set-up", self._set_up())
        for part in (self.cases, self.results, self.pairs):
            part.keep(self.shelf)

    @action
    @repeatable
    def add_variant(self) -> None:
        """A variant that was removed comes back as it was."""
        if self.spare_slots:
            self.slots.append(self.spare_slots.pop(0))

    @action
    def remove_variant(self, letter: str) -> None:
        if len(self.slots) > 1 and (slot := next((one for one in self.slots if one.letter == letter), None)):
            self.slots.remove(slot)
            self.spare_slots.insert(0, slot)

    @action
    def run(self) -> None:
        if self.results.busy:
            return
        chosen = self._variants()
        # Varying a setting makes several variants of each slot, in order.
        each = len(chosen) // len(self.slots)
        keys = {
            one.preset.backend.base_url: self.slots[at // each].key(one.preset.backend) for at, one in enumerate(chosen)
        }
        pace = self._pace(keys)
        self.cases.problem = None
        with self.cases.reporting():
            self.results.fill(chosen, self.cases.choice([variant.preset for variant in chosen]), pace)

    def context(self) -> dict[str, Any]:
        ran = self.results.grid.variants if self.results.grid else []
        edited = True
        with suppress(WorkbenchError):
            edited = [measured(one.preset) for one in self._variants()] != [measured(one.preset) for one in ran]
        return {"edited": edited}

    def _set_up_panels(self) -> list[Panel]:
        return [self, self.cases, self.tuner, *self.slots, *self.spare_slots]

    def _set_up(self) -> _SetUp:
        fields = {panel.name: dict(panel.fields) for panel in self._set_up_panels()}
        for slot in (*self.slots, *self.spare_slots):
            fields[slot.name]["url"] = Scrubber().url(slot.text("url"))
        return _SetUp(fields=fields, letters=[slot.letter for slot in self.slots])

    def _variants(self) -> list[Variant]:
        return variants([slot.variant() for slot in self.slots], self.text("vary"))

    def _pace(self, keys: dict[str, str | None]) -> Pace:
        """`keys` are by the server's address."""
        return Pace(self.number("concurrency", 1, 1024), self.flag("fresh"), lambda settings: keys[settings.base_url])

    def _draft_work(self) -> tuple[Preset, Choice, Pace]:
        draft = self._bench.preset()
        pace = self._pace({draft.backend.base_url: self._bench.key(draft.backend)})
        return draft, self.cases.choice([draft]), pace
