"""One HTML file that opens offline: a run with its fix, or the figures of a suite."""

from collections.abc import Sequence

import plotly.graph_objects as go
from markupsafe import Markup

from workbench.capture.rerun.causes import Search
from workbench.capture.rerun.repeats import faults
from workbench.diagnosis.faults import is_clean
from workbench.host import paths
from workbench.storage.store import Filter, Store
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json
from workbench.views import charts
from workbench.views.html import render

LEFT_OUT = "[left out]"

_HARMLESS = ("model", "stop", "tool_choice")


def run_report(run: Run, before: Run | None = None, *, with_prompt: bool = True, search: Search | None = None) -> str:
    """It shows the run, beside `before` or else beside the run that it fixes or that fixed it.

    A finished `search` that was about this run comes first.
    """
    search = search if search and search.done and search.covers(run) else None
    pair = (before, run) if before else _with_its_fix(run)
    if not with_prompt:
        run, pair = _without_prompt(run), pair and (_without_prompt(pair[0]), _without_prompt(pair[1]))
    figures = [charts.window_chart(run), charts.growth_chart(run), charts.cost_chart(run)]
    body = render("report", run=run, pair=pair, search=search, with_prompt=with_prompt, charts=_drawn(figures))
    return _document(f"Run {run.id}", body)


def page_of(title: str, html: str, figures: Sequence[go.Figure]) -> str:
    """`html` is what a template rendered."""
    return _document(title, Markup(html) + _drawn(figures))


def _with_its_fix(run: Run) -> tuple[Run, Run] | None:
    store = Store()
    if run.parent and (parent := store.find(run.parent)) and _fixes(run, parent):
        return parent, run
    children = map(Run.read, store.records(Filter(parent=run.id), 100))
    return next(((run, child) for child in children if _fixes(child, run)), None)


def _fixes(after: Run, before: Run) -> bool:
    """The same request coming out well is luck, and no fix."""
    if not before.rounds or not is_clean(after) or (is_clean(before) and not faults(before)):
        return False
    return after.rounds[0].request != before.rounds[0].request or after.preset != before.preset


def _without_prompt(run: Run) -> Run:
    """Keeps what is known to be harmless, since any other field may hold the prompt's words."""
    run = run.model_copy(deep=True)
    run.model.template = None
    if preset := run.preset:
        settings = preset.backend.model_copy(update={"extra": {}})
        run.preset = Preset(
            name=preset.name, backend=settings, decode=preset.decode, recovery=preset.recovery, remedies=preset.remedies
        )
    for round_ in run.rounds:
        round_.request, round_.prompt, round_.raw = _settings_of(round_.request), None, ""
    return run


def _settings_of(request: Json) -> Json:
    return {
        name: _settings_of(value)
        if name == "options" and isinstance(value, dict)
        else value
        if name in _HARMLESS or isinstance(value, int | float | None)
        else LEFT_OUT
        for name, value in request.items()
    }


def _drawn(figures: Sequence[go.Figure]) -> Markup:
    """The first one carries Plotly's script."""
    settings = {"displayModeBar": False}
    return Markup("").join(
        Markup(figure.to_html(full_html=False, include_plotlyjs=not at, config=settings, default_height="auto"))
        for at, figure in enumerate(figures)
    )


def _document(title: str, body: str) -> str:
    style, script = ((paths.ASSETS / name).read_text(encoding="utf-8") for name in ("run.css", "js/panel.js"))
    return render("document", title=title, body=Markup(body), style=Markup(style), script=Markup(script))
