"""This module has the panel that shows one run on any tab, as it streams and once it has ended."""

from collections.abc import Callable
from functools import cached_property
from time import monotonic
from typing import Any, get_args

import plotly.graph_objects as go

from workbench.backends.choose import capabilities_of_run, open_backend
from workbench.backends.local import download_size
from workbench.backends.protocol import Progress
from workbench.capture.rerun.sending import is_own
from workbench.diagnosis.answer import joined
from workbench.engine.events import Finished, RoundStarted, Updated, Written
from workbench.engine.finishing import reread
from workbench.fixes.offers import Fix, fixes
from workbench.fixes.setup import SetupAdvice
from workbench.fixes.setup.in_runs import setup_fix
from workbench.fixes.window import WindowAdvice, largest_prompt, window_advice
from workbench.messages import Language, language, say
from workbench.runs import saving
from workbench.runs.jobs import Work
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.vocabulary import StageName
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.feed import Feed
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.exports import Exports
from workbench.ui.run.keeping import Keeping
from workbench.views.charts import run_charts
from workbench.views.marks import round_name
from workbench.views.tokens import TokenView, token_views

PANES = ("rounds", "parser", "budget", "request", "tokens", "previous", "share")
_RECOUNT_SECONDS = 2
"""While text streams, the panel around it is rendered again this often. The text itself goes through the `Feed`."""
_SLOTS = ("above", "below", "tokens_switch", "mistake")
"""Places in the template that the tab may fill, as arguments of `html`."""


class Shown:
    """A run that has ended, and what was worked out to draw it."""

    def __init__(self, run: Run, label: str, feed: Feed | None = None) -> None:
        self.run = run
        self.label = label
        self.feed = feed or Feed(run)
        self.stages_off: list[StageName] = run.preset.parser.skip if run.preset else []
        self._charts: dict[Language, list[go.Figure]] = {}

    @cached_property
    def fixes(self) -> list[Fix]:
        return fixes(self.run)

    @cached_property
    def setup_fix(self) -> SetupAdvice | None:
        return setup_fix(self.run)

    @cached_property
    def largest_prompt(self) -> int | None:
        return largest_prompt(self.run)

    @cached_property
    def window_advice(self) -> WindowAdvice | None:
        """The advice is None where the preset sets the window, since one of the `fixes` then does that."""
        if self.run.preset and capabilities_of_run(self.run).sets_window:
            return None
        return window_advice(self.run, self.largest_prompt)

    @cached_property
    def tokens(self) -> list[TokenView]:
        return list(token_views(self.run))

    def charts(self) -> list[go.Figure]:
        if language() not in self._charts:
            self._charts[language()] = run_charts(self.run)
        return self._charts[language()]


class Streaming:
    """A run that has not ended."""

    def __init__(self) -> None:
        self.feed = Feed()
        self.progress = Progress(say("page.starting"))
        self.rounds: list[Round] = []
        self.run: Run | None = None

    def take(self, event: object) -> None:
        match event:
            case Progress():
                self.progress = event
            case RoundStarted(round_):
                self.rounds.append(round_)
                self.progress = Progress(self._under_way(round_))
            case Written(channel, text):
                self.feed.append(channel, text)
            case Updated(run) | Finished(run):
                self.run = run
                self.feed.update(run)

    def _under_way(self, round_: Round) -> str:
        """Returns the progress line for the round that has just started."""
        number = len(self.rounds)
        if number == 1:
            return say("view.first_round_under_way")
        return say("view.round_under_way", round=round_name(round_, number), why=round_.why)


class RunView(Panel):
    template = "run/view"

    def __init__(
        self, desk: Desk, name: str, bench: BenchAccess, *, share: bool = True, on_the_bench: bool = False
    ) -> None:
        super().__init__(desk, name, pane="rounds")
        self._bench = bench
        self.on_the_bench = on_the_bench
        self.shown: Shown | None = None
        self.previous: Run | None = None
        self.streaming: Streaming | None = None
        self.following = False
        """Whether the view shows the job's runs as they come. Showing another run clears it, and the job goes on."""
        self._recount_at = 0.0
        self.keeping = Keeping(desk, f"{name}.keeping", self._ended_run)
        self._exports = Exports(desk, f"{name}.exports", self._ended_run, self.catch_up)
        self._sharing = [self._exports, self.keeping] if share else []

    @property
    def run(self) -> Run | None:
        return self.shown.run if self.shown else None

    def show(self, run: Run, label: str = "") -> None:
        self.following = False
        self.problem = None
        self._put(Shown(run, label or self._origin(run)))

    def catch_up(self) -> None:
        """Takes the searches and corrections that were stored with the run since it was put on show."""
        if not self.shown:
            return
        run = self.shown.run
        stored = Store().find(run.id)
        if not stored:
            return
        if stored.inquiries != run.inquiries or stored.capture != run.capture:
            self.shown = Shown(stored, self.shown.label)

    def compare(self, before: Run, after: Run) -> None:
        self.show(after)
        self.previous = before
        self.fields["pane"] = "previous"

    def play(
        self,
        title: str,
        work: Work,
        label: str = "",
        on_event: Callable[[Any], None] | None = None,
        on_end: Callable[[], None] | None = None,
    ) -> None:
        """Starts a job, and shows each of its runs as it streams."""

        def take(event: object) -> None:
            if isinstance(event, Progress | RoundStarted | Finished):
                self.streaming = self.streaming or Streaming()
            if self.streaming:
                self.streaming.take(event)
                if isinstance(event, Finished):
                    if self.following:
                        self._put(Shown(event.run, label, self.streaming.feed))
                    self.streaming = None
            if on_event:
                on_event(event)

        def end() -> None:
            self.streaming = None
            if on_end:
                on_end()

        self.streaming = Streaming()
        self.following = True
        self.start(title, work, take, end)

    def refuse_while_busy(self) -> None:
        """Raises InputError while a job runs. A button that starts a run calls it, so as not to end that job."""
        if self.busy:
            raise InputError(say("view.job_still_runs"))

    def changed(self, name: str) -> None:
        if name == "pane":
            self.desk.reveal("#details")

    def announce(self, event: object) -> None:
        if isinstance(event, Written | Updated) and monotonic() < self._recount_at:
            self.desk.lock.notify_all()  # Drawing the whole page for each of these would hold the text back.
        else:
            self._recount_at = monotonic() + _RECOUNT_SECONDS
            super().announce(event)

    def context(self) -> dict[str, Any]:
        live = self.streaming if self.following else None
        drawn = live or self.shown
        if drawn:
            self.desk.feed = drawn.feed
        panes = [pane for pane in PANES if pane != "share" or self._sharing]
        return {
            "live": live,
            "shown": self.shown,
            "panes": panes,
            "sharing": self._sharing,
            "stages": get_args(StageName),
            **dict.fromkeys(_SLOTS, ""),
        }

    @action
    def follow(self) -> None:
        self.following = True

    @action
    def show_lost(self, run: str) -> None:
        self._pressed_on(run)
        self.fields["pane"] = "request"
        self.desk.reveal("#details")

    @action
    def fix(self, run: str, index: int) -> None:
        shown = self._pressed_on(run)
        self._bench.apply_fix(shown.run, _nth(shown.fixes, index))

    @action
    def branch(self, run: str, index: int, choice: int) -> None:
        """Asks again from the token at `index`, with its alternative number `choice` in its place."""
        shown = self._pressed_on(run)
        token = _nth(shown.tokens, index)
        alternative, _ = _nth(token.alternatives, choice)
        text_before = joined(shown.run.rounds).text[: token.start]
        self._bench.branch(shown.run, text_before + alternative)

    @action
    def resend(self, run: str, number: int) -> None:
        """Sends round `number` of the run again, alone."""
        self.refuse_while_busy()
        stored = self._pressed_on(run).run
        if stored.preset is None or not is_own(stored):
            raise InputError(say("view.resend_elsewhere"))
        settings = stored.preset.backend
        if download_size(settings) != 0:
            raise InputError(say("view.model_is_gone", model=settings.model))
        backend = open_backend(settings, self._bench.key(settings))
        label = say("view.label.round_alone", number=number)
        self.play(label, lambda stop: saving.resend(stored, number, backend, stop), label)

    @action
    def toggle_stage(self, run: str, stage: StageName) -> None:
        """Reads the same text again with a parser stage on or off. No preset changes."""
        shown = self._pressed_on(run)
        stages_off = sorted(set(shown.stages_off).symmetric_difference([stage]))
        self.shown = Shown(reread(shown.run, stages_off), say("view.label.read_again"))
        self.shown.stages_off = stages_off

    @action
    def open_previous(self) -> None:
        if self.previous:
            self.show(self.previous)

    @action
    def to_bench(self, run: str) -> None:
        self._bench.open_run(self._pressed_on(run).run)

    def _put(self, shown: Shown) -> None:
        """Puts a run on show. The run that it replaces becomes `previous`, for comparison."""
        if self.run and self.run.id != shown.run.id:
            self.previous = self.run
            self._exports.forget_refusal()
        self.shown = shown

    def _origin(self, run: Run) -> str:
        """Returns the label that says where a run came from. It is empty for a run that was made here."""
        if run.id == self.desk.launch.recorded.id:
            return say("view.label.recorded")
        return "" if run.source == "workbench" else say(f"view.label.{run.source}")

    def _pressed_on(self, run_id: str) -> Shown:
        """Returns the run on show. Raises InputError if the button was drawn for another run."""
        if self.shown is None or self.shown.run.id != run_id:
            raise InputError(say("page.stale_button"))
        return self.shown

    def _ended_run(self) -> Run:
        if self.run is None or (self.streaming and self.following):
            raise InputError(say("view.wait_for_the_end"))
        return self.run


def _nth(items: list[Any], index: int) -> Any:
    """Returns the item that a button names by its index. Raises InputError if there is none."""
    if not 0 <= index < len(items):
        raise InputError(say("page.stale_button"))
    return items[index]
