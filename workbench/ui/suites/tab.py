"""This module is the Suites tab: cases and variants above, their grid below, and then tuning and training."""

from contextlib import suppress
from typing import Any

from workbench.evals.journal import measured
from workbench.evals.runner import CONCURRENCY, Pace
from workbench.evals.variants import Variant, variants
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError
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
    """This is what the tab's forms hold, as the shelf stores it."""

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
        self.slots = [VariantSlot(desk, bench, "A")]
        self.spare_slots = [VariantSlot(desk, bench, letter) for letter in "BCD"]
        """The cards that are not on show. They keep their fields."""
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
        """Shows one more card. A variant that was removed comes back as it was."""
        if self.spare_slots:
            self.slots.append(self.spare_slots.pop(0))

    @action
    def remove_variant(self, letter: str) -> None:
        by_letter = {slot.letter: slot for slot in self.slots}
        slot = by_letter.get(letter)
        if slot and len(self.slots) > 1:
            self.slots.remove(slot)
            self.spare_slots.insert(0, slot)

    @action
    def run(self) -> None:
        if self.results.busy:
            return
        chosen = self._variants()
        pace = self._pace(self._keys_for(chosen))
        self.cases.problem = None
        with self.cases.reporting():
            choice = self.cases.choice([variant.preset for variant in chosen])
            self.results.fill(chosen, choice, pace)

    def context(self) -> dict[str, Any]:
        ran = self.results.grid.variants if self.results.grid else []
        # It says that the cards no longer describe the grid's variants, as is also the case if one is incomplete.
        edited = True
        with suppress(WorkbenchError):
            on_the_cards = [measured(variant.preset) for variant in self._variants()]
            in_the_grid = [measured(variant.preset) for variant in ran]
            edited = on_the_cards != in_the_grid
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

    def _keys_for(self, chosen: list[Variant]) -> dict[str, str | None]:
        """Returns the key for each server that the variants use, by its address."""
        # Varying a setting makes several variants of each slot, in order.
        variants_per_slot = len(chosen) // len(self.slots)
        keys: dict[str, str | None] = {}
        for index, variant in enumerate(chosen):
            slot = self.slots[index // variants_per_slot]
            settings = variant.preset.backend
            key = slot.key(settings)
            earlier_key = keys.get(settings.base_url)
            if key and earlier_key and key != earlier_key:
                raise InputError(say("suites.two_keys", server=settings.base_url))
            keys[settings.base_url] = key or earlier_key
        return keys

    def _pace(self, keys: dict[str, str | None]) -> Pace:
        """Returns the pace that the form asks for. `keys` are by the server's address."""
        concurrency = self.number("concurrency", 1, 1024)
        return Pace(concurrency, self.flag("fresh"), lambda settings: keys[settings.base_url])

    def _draft_work(self) -> tuple[Preset, Choice, Pace]:
        """Returns what tuning and gathering pairs work with: the Bench's draft, the chosen cases and the pace."""
        draft = self._bench.preset()
        pace = self._pace({draft.backend.base_url: self._bench.key(draft.backend)})
        return draft, self.cases.choice([draft]), pace
