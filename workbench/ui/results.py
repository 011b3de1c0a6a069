"""The right-hand side of the page: one run, as it streams and once it has ended. Every tab shows its runs here."""

import threading
from collections.abc import Callable, Generator
from contextlib import closing
from itertools import islice
from time import monotonic

import gradio as gr
from gradio.blocks import Block

from workbench.backends.protocol import Progress
from workbench.engine.events import Event, Finished, RoundStarted, Updated
from workbench.fixes.offers import fixes
from workbench.prompt.budget import NoBudget
from workbench.types.errors import WorkbenchError
from workbench.types.record import Round, Run
from workbench.ui.bench.form import Form
from workbench.ui.feed import Feed, changes
from workbench.ui.session import Session, Sessions
from workbench.ui.sharing import Sharing
from workbench.ui.widgets import Values, custom, on, panel
from workbench.views import charts
from workbench.views.html import render
from workbench.views.tokens import token_views

Job = Callable[[threading.Event], Generator[Event]]
"""Starts a run that the event stops."""

_OUTPUT = '<div id="output" class="literal output" tabindex="0" role="region" aria-label="Marked output"></div>'
_BUDGET = "Budget"
_CHART_SECONDS = 3
_TOKENS_SHOWN = 2000


class Results:
    def __init__(self, form: Form, sessions: Sessions, subject: gr.HTML, download: gr.HTML) -> None:
        self.subject = subject
        self.verdict, self.strip = panel(), panel()
        self.output = custom("output", _OUTPUT, {}, server_functions=[changes])
        self.findings = panel()
        with gr.Tabs(elem_id="details") as self.tabs:
            with gr.Tab("Rounds"):
                self.rounds = panel()
            with gr.Tab("Parser"):
                self.stages = panel()
                with gr.Accordion("Switch stages off, as a stricter parser would", open=False):
                    self.skip = form.place("parser.skip")
            with gr.Tab(_BUDGET):
                self.window = gr.Plot(show_label=False, container=False)
                with gr.Row():
                    self.growth, self.cost = (gr.Plot(show_label=False, container=False, min_width=280) for _ in "12")
            with gr.Tab("Request"):
                self.prompt = panel()
            with gr.Tab("Tokens"):
                form.place("probabilities")
                self.tokens = panel()
            with gr.Tab("Previous", id="previous"):
                self.compare = panel()
            with gr.Tab("Share"):
                Sharing(sessions, download)
        self.panels = [self.verdict, self.strip, self.findings, self.rounds, self.tokens, self.compare]
        """Those that hold buttons."""

        def note_tab(request: gr.Request, chosen: gr.SelectData) -> None:
            sessions.of(request).sees_charts = chosen.value == _BUDGET

        on([self.tabs.select], note_tab)

    @property
    def outputs(self) -> list[Block]:
        charts = self.window, self.growth, self.cost
        return [*self.panels, self.output, self.stages, self.prompt, self.subject, self.tabs, *charts]

    def showing(self, session: Session, feed: Feed | None = None) -> Values:
        run, feed = session.run, feed or Feed()
        feed.update(run)
        offered, tokens = fixes(run), list(token_views(run))
        return self._so_far(run, can_act=True) | {
            self.verdict: render("verdict", run=run, fixes=offered, ways_back=_ways_back(session), label=session.label),
            self.output: feed.whole,
            self.findings: render("findings", run=run, fixes=offered),
            self.subject: render("subject", run=session.subject),
            self.stages: render("stages", run=run),
            self.tokens: render("tokens", tokens=list(islice(tokens, _TOKENS_SHOWN)), total=len(tokens)),
            self.compare: render("compare", before=session.previous, after=run, can_act=True),
        }

    def refusing(self, error: WorkbenchError) -> Values:
        return {self.verdict: render("problem", message=str(error), send_anyway=isinstance(error, NoBudget))}

    def following(
        self,
        session: Session,
        job: Job,
        cancel: threading.Event,
        label: str = "",
        *,
        from_form: bool = False,
        also: Callable[[], Values] = dict,
    ) -> Generator[Values, None, Run | None]:
        """Streams a job's runs, and shows `also` after each. Gives the last, or None if it was refused or replaced."""
        live, last = _Live(self, session), None
        session.streaming.add(cancel)
        try:
            yield {self.verdict: _working("Starting"), self.output: live.feed.live}
            with closing(job(cancel)) as events:
                for event in events:
                    if session.cancel is not cancel:
                        last = None
                    elif isinstance(event, Finished):
                        # The last words go ahead of the panels, which take far longer to draw.
                        live.feed.update(event.run)
                        session.show(last := event.run, label, from_form=from_form)
                        yield self.showing(session, live.feed) | also()
                        live = _Live(self, session)
                    elif shown := live.after(event):
                        yield shown
        except WorkbenchError as error:
            yield self.showing(session) | self.refusing(error)
            return None
        finally:
            session.streaming.discard(cancel)
        return last

    def _blank(self) -> Values:
        texts = self.findings, self.rounds, self.stages, self.prompt, self.tokens, self.compare
        return dict.fromkeys(texts, "") | dict.fromkeys([self.window, self.growth, self.cost])

    def _so_far(self, run: Run, *, can_act: bool) -> Values:
        return {
            self.rounds: render("rounds", run=run, can_act=can_act),
            self.prompt: render("prompt", run=run),
            self.window: charts.window_chart(run),
            self.growth: charts.growth_chart(run),
            self.cost: charts.cost_chart(run),
        }


class _Live:
    """What changes on the page after each event of a running job."""

    def __init__(self, results: Results, session: Session) -> None:
        self._results, self._session, self.feed = results, session, Feed()
        self._run: Run | None = None
        self._number, self._chart_due = 0, monotonic() + _CHART_SECONDS

    def after(self, event: Event) -> Values:
        results = self._results
        shown: Values = {}
        if not self.feed.begun:
            # Nothing of the run before may pass for this one's, not even while a model loads.
            self.feed.begin()
            shown = results._blank() | {results.output: self.feed.live}
        match event:
            case Progress(message, fraction):
                shown[results.verdict] = _working(message[:1].upper() + message[1:], fraction)
            case RoundStarted(round_):
                self._number += 1
                shown[results.verdict] = _working(_doing(round_, self._number))
                shown |= results._so_far(self._run, can_act=False) if self._run else {}
            case Updated(run):
                self._run = run
                self.feed.update(run)
                if self._session.sees_charts and monotonic() >= self._chart_due:
                    self._chart_due = monotonic() + _CHART_SECONDS
                    shown[results.growth] = charts.growth_chart(run)
        return shown


def _ways_back(session: Session) -> dict[str, str]:
    """Buttons, by their action."""
    buttons = ("undo", "Undo the fix", session.undo), ("earlier_form", "Put the earlier form back", session.set_aside)
    return {action: label for action, label, saved in buttons if saved}


def _working(message: str, fraction: float | None = None) -> str:
    return render("working", message=message, fraction=fraction)


def _doing(round_: Round, number: int) -> str:
    return f"Round {number}: {round_.kind}. {round_.why}" if number > 1 else "The model reads the prompt, then writes"
