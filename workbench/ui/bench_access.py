"""This module says what the other tabs may ask of the Bench. They are handed it, and so never import that tab."""

from typing import NamedTuple, Protocol

from workbench.evals.suites.case import Case, Expected
from workbench.evals.suites.suite import Suite
from workbench.fixes.offers import Fix
from workbench.types.options import Options
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import Run


class GridCell(NamedTuple):
    """This is one variant's run of one case."""

    run: Run
    case: Case
    preset: Preset
    """The variant's, without the case."""
    suite: Suite
    key: str | None
    """The key that was sent to the variant's server."""


class BenchAccess(Protocol):
    def preset(self) -> Preset:
        """Returns the current draft, with no case, branch or conversation. Raises InputError."""

    def key(self, settings: BackendSettings) -> str | None:
        """Returns the key that the Bench would send to this backend. Raises InputError."""

    def local_options(self) -> Options:
        """Returns the options that pick the draft's local model, whichever backend is chosen."""

    def offer(self, preset: Preset) -> None:
        """Opens a version or a variant of a preset on the Bench."""

    def open_run(self, run: Run) -> None:
        """Shows a run on the Bench, beside its preset."""

    def open_case(self, run: Run, title: str, expected: str, right_answer: Expected | None = None) -> None:
        """Shows the run of a suite's case on the Bench, where Run then asks that case.

        `expected` is the right answer in words, for display. `right_answer` is what replies are judged by.
        """

    def explain_cell(self, cell: GridCell) -> None:
        """Shows the cell's run beside its variant, and finds out why it chose as it did. No draft is changed."""

    def apply_fix(self, run: Run, fix: Fix) -> None:
        """Makes the fix in the run's draft, and asks the same again."""

    def branch(self, run: Run, prefill: str) -> None:
        """Asks the same again, with the reply starting at `prefill`."""
