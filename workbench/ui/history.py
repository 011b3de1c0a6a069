"""This module is the History tab, which lists the stored runs and shows the monitor over them."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import plotly.graph_objects as go

from workbench.capture import monitor
from workbench.messages import Language, language, say
from workbench.storage.store import Filter, Store, Summary
from workbench.types.errors import InputError, about
from workbench.types.findings import KINDS, finding_label
from workbench.types.record import Run
from workbench.types.vocabulary import Cause, Outcome
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.ui.run.view import RunView
from workbench.views.trends import MEASURES, local_time, trend_chart

_PAGE = 20
_FILTERS = ("outcome", "cause", "finding", "source", "model", "preset")
_OPPOSITES = {"repaired": "repair_failed", "repair_failed": "repaired"}
_SOURCES = ("workbench", "import", "proxy", "replay")


@dataclass(frozen=True)
class Watch:
    """This is one state of the monitor: all that its figures depend on.

    History keeps the last watch for as long as a new one would equal it, so its runs and its chart are worked out once.
    """

    wanted: Filter
    latest: str
    """The id of the newest stored run, so that one more run makes another watch."""
    measure: str
    by: monitor.GroupBy
    zone: tzinfo | None
    language: Language

    @cached_property
    def runs(self) -> list[Summary]:
        return monitor.watched(self.wanted)

    @cached_property
    def chart(self) -> go.Figure:
        return trend_chart(self.runs, self.measure, self.by, self.zone)


class History(Panel):
    template = "history/tab"

    def __init__(self, desk: Desk, bench: BenchAccess, reproduce: Callable[[Run], None]) -> None:
        """`reproduce` opens a run on the Reproduce tab."""
        # These fields set the alarm: the percentage of calls that are cut, and the fewest calls that can raise it.
        limits = {"share": f"{100 * monitor.CUT_SHARE:g}", "least": str(monitor.LEAST_CALLS)}
        super().__init__(desk, "history", pane="runs", search="", measure="cut", by="model", **limits)
        self.view = RunView(desk, "history.run", bench)
        self._reproduce = reproduce
        self.offset = 0
        self.zone: tzinfo | None = None
        """The browser's time zone. The server's is used until the browser has told it."""
        self._watch: Watch | None = None
        self._alarm_share = monitor.CUT_SHARE
        self._alarm_calls = monitor.LEAST_CALLS

    def changed(self, name: str) -> None:
        self.offset = 0
        self.problem = None
        # No run is both, so ticking one of these clears the other.
        if name in _OPPOSITES and self.flag(name):
            self.fields[_OPPOSITES[name]] = False
        with self.reporting():
            share = self._share()
            self._alarm_calls = self.number("least", 1, monitor.MOST_RUNS)
            self._alarm_share = share

    def context(self) -> dict[str, Any]:
        store = Store()
        chosen = {name: self.text(name) for name in ("search", *_FILTERS)}
        wanted = Filter(
            **chosen,
            traffic=self.flag("traffic"),
            repaired=self.flag("repaired"),
            repair_failed=self.flag("repair_failed"),
        )
        # One run more than a page holds tells whether there is a next page.
        runs = store.summaries(wanted, _PAGE + 1, self.offset)
        watch = self._watched(store, wanted)
        return {
            "runs": runs[:_PAGE],
            "more": len(runs) > _PAGE,
            "is_empty": not watch.latest,
            "choices": _choices(store),
            "watch": watch,
            "groups": monitor.grouped(watch.runs, watch.by),
            "alarms": monitor.alarms(watch.runs, watch.by, self._alarm_share, self._alarm_calls),
            "measures": [(name, say(f"history.measure.{name}")) for name in MEASURES],
            "most": monitor.MOST_RUNS,
            "local_time": lambda created: f"{local_time(created, self.zone):%Y-%m-%d %H:%M:%S}",
        }

    @action
    def refresh(self) -> None:
        self._watch = None

    @action
    def set_zone(self, name: str) -> None:
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            self.zone = ZoneInfo(name)

    @action
    @repeatable
    def turn(self, pages: int) -> None:
        """Moves through the list by this many pages. A negative number goes back."""
        self.offset = max(0, self.offset + pages * _PAGE)

    @action
    def open(self, run: str) -> None:
        self.view.show(Store().get(run))
        self.fields["pane"] = "runs"
        self.desk.tab = "history"
        self.desk.reveal("#opened")

    @action
    def close(self) -> None:
        self.view.shown = None

    @action
    def compare(self, run: str) -> None:
        """Sets a run beside the one on show."""
        if self.view.run:
            self.view.compare(self.view.run, Store().get(run))
            self.desk.reveal("#details")

    @action
    def reproduce(self, run: str) -> None:
        self._reproduce(Store().get(run))

    @action
    def delete(self, run: str) -> None:
        Store().delete([run])
        self._watch = None
        if self.view.run and self.view.run.id == run:
            self.close()

    def _watched(self, store: Store, wanted: Filter) -> Watch:
        """Returns the watch for the filters on show, which is the last one unless something has changed."""
        # This is the id of the newest run, or empty if there is no run.
        latest = "".join(run.id for run in store.summaries(limit=1))
        by: monitor.GroupBy = "preset" if self.text("by") == "preset" else "model"
        measure = self.text("measure") if self.text("measure") in MEASURES else "cut"
        watch = Watch(
            monitor.traffic_of(wanted),
            latest,
            measure,
            by,
            self.zone,
            language(),
        )
        if self._watch is None or self._watch != watch:
            self._watch = watch
        return self._watch

    def _share(self) -> float:
        """Returns the alarm's typed percentage as a fraction."""
        try:
            return float(self.text("share")) / 100
        except ValueError:
            raise InputError(about("share", say("page.number_wanted", least=0, most=100))) from None


def _choices(store: Store) -> dict[str, list[tuple[str, str]]]:
    """Returns the values and the labels in each filter's list."""
    choices: dict[str, list[tuple[str, str]]] = {
        "outcome": [(name, say(f"view.outcome.{name}")) for name in get_args(Outcome)],
        "cause": [(name, say(f"view.cause.{name}")) for name in get_args(Cause)],
        "finding": [(code, finding_label(code)) for code in KINDS],
        "source": [(name, say(f"history.source.{name}")) for name in _SOURCES],
        "model": [(name, name) for name in store.values("model")],
        "preset": [(name, name) for name in store.values("preset")],
    }
    return {field: [("", say("history.any")), *listed] for field, listed in choices.items()}
