"""The History tab: stored runs, and the monitor over them."""

from typing import get_args

import gradio as gr

from workbench.capture import monitor
from workbench.storage.store import Filter, Store
from workbench.types.errors import WorkbenchError
from workbench.types.vocabulary import Cause, Code, Outcome
from workbench.ui.widgets import Values, complaint, on, panel
from workbench.views.html import render
from workbench.views.trends import MEASURES, trend_chart

_PAGE = 20
_ANY = ("any", "")


class History:
    def __init__(self, tab: gr.Tab) -> None:
        with gr.Row(equal_height=True):
            hint = "Search ids, verdicts, inputs and answers"
            self._search = gr.Textbox(label="Search", placeholder=hint, container=False, max_lines=1, scale=5)
            refresh = gr.Button("Refresh", min_width=80)
        sources = ("workbench", "import", "proxy", "replay")
        fixed = {"outcome": get_args(Outcome), "cause": get_args(Cause), "finding": get_args(Code), "source": sources}
        with gr.Row():
            self._filters = {name: _filter(name, fixed.get(name)) for name in (*fixed, "model", "preset")}
        self._alarms = panel()
        with gr.Tabs():
            with gr.Tab("Runs"):
                self.runs = panel(elem_id="runs")
            with gr.Tab("Monitor"):
                measures = [(title, name) for name, title in MEASURES.items()]
                with gr.Row():
                    self._measure = gr.Dropdown(measures, value="cut", label="Chart", scale=2)
                    self._by = gr.Dropdown(["model", "preset"], value="model", label="By", min_width=90)
                    self._share = gr.Number(100 * monitor.CUT_SHARE, label="Warn over (% cut)", min_width=110)
                    self._least = gr.Number(monitor.LEAST_CALLS, label="Of at least (calls)", min_width=110)
                self._chart = gr.Plot(show_label=False, container=False, elem_id="trend")
                self._groups = panel()
        chosen = [self._search, *self._filters.values()]
        settings = [self._measure, self._by, self._share, self._least]
        opened = [tab.select, refresh.click]
        edits = [*opened, *(box.change for box in chosen)]  # type: ignore[attr-defined]
        on(edits, self._list, chosen, [self.runs], trigger_mode="always_last")
        on([self.runs.click], self._act, chosen, [self.runs])
        watched = [self._alarms, self._chart, self._groups]
        changes = [*edits, *(box.change for box in settings)]  # type: ignore[attr-defined]
        on(changes, self._watch, chosen + settings, watched, trigger_mode="always_last")
        on(opened, self._names, [], [self._filters["model"], self._filters["preset"]])

    def _wanted(self, values: Values) -> Filter:
        return Filter(values[self._search] or "", **{name: values[box] or "" for name, box in self._filters.items()})

    def _list(self, values: Values) -> str:
        return self._page(values, 0)

    def _page(self, values: Values, offset: int) -> str:
        try:
            runs = Store().summaries(self._wanted(values), _PAGE + 1, offset)
        except WorkbenchError as error:
            return complaint(error)
        return render("runs", runs=runs[:_PAGE], can_delete=True, offset=offset, size=_PAGE, more=len(runs) > _PAGE)

    def _act(self, values: Values, click: gr.EventData) -> object:
        match click._data:
            case {"action": "page", "index": offset}:
                return self._page(values, int(offset))
            case {"action": "delete", "run": run_id, "index": offset}:
                try:
                    Store().delete([run_id])
                except WorkbenchError as error:
                    return complaint(error)
                return self._page(values, int(offset))
        return gr.skip()

    def _watch(self, values: Values) -> Values:
        try:
            runs, by = monitor.watched(self._wanted(values)), values[self._by]
        except WorkbenchError as error:
            return {self._groups: complaint(error)}
        alarms = monitor.alarms(runs, by, (values[self._share] or 0) / 100, values[self._least] or 1)
        return {
            self._alarms: render("messages", errors=alarms),
            self._chart: trend_chart(runs, values[self._measure], by),
            self._groups: render("monitor", groups=monitor.grouped(runs, by), by=by, most=monitor.MOST_RUNS),
        }

    def _names(self) -> Values:
        try:
            return {
                self._filters[name]: gr.update(choices=[_ANY, *Store().values(name)]) for name in ("model", "preset")
            }
        except WorkbenchError:  # The list says why.
            return {self._filters["model"]: gr.skip()}


def _filter(name: str, choices: tuple[str, ...] | None) -> gr.Dropdown:
    listed = [_ANY, *((choice, choice) for choice in choices or ())]
    return gr.Dropdown(listed, value="", label=name.capitalize(), allow_custom_value=not choices, min_width=100)
