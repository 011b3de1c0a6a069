"""This module is the History tab, which lists the stored conversations and runs, and shows the monitor over them."""

from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from typing import Any, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from workbench.capture import monitor
from workbench.messages import language, say
from workbench.storage import overview
from workbench.storage.conversations import Conversations, Listed
from workbench.storage.store import Filter, Store
from workbench.types.errors import InputError, about
from workbench.types.findings import KINDS, finding_label
from workbench.types.record import Run
from workbench.types.vocabulary import Cause, Outcome
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.ui.history.rows import STEPS_AT_FIRST, rows_of
from workbench.ui.history.watch import Watch
from workbench.ui.run.conversation import ConversationView
from workbench.ui.run.view import RunView
from workbench.views.trends import MEASURES, local_time

_PAGE = 20
_FILTERS = ("outcome", "cause", "finding", "source", "model", "preset")
_OPPOSITES = {"repaired": "repair_failed", "repair_failed": "repaired"}
_SOURCES = ("workbench", "import", "proxy", "replay")


class History(Panel):
    template = "history/tab"

    def __init__(self, desk: Desk, bench: BenchAccess, reproduce: Callable[[Run], None]) -> None:
        """`reproduce` opens a run on the Reproduce tab."""
        # These fields set the alarm: the percentage of calls that are cut, and the fewest calls that can raise it.
        limits = {"share": f"{100 * monitor.CUT_SHARE:g}", "least": str(monitor.LEAST_CALLS)}
        super().__init__(desk, "history", pane="runs", search="", measure="cut", by="model", **limits)
        self.view = RunView(desk, "history.run", bench)
        self.conversation = ConversationView(desk, "history.conversation", bench, reproduce)
        self._reproduce = reproduce
        self.offset = 0
        self._unfolded: dict[str, int] = {}
        """How many steps to draw, for each conversation that the user has unfolded or folded."""
        self._held_page: list[str] = []
        """The conversations on a later page. They stay there, though new ones would push them on to the next."""
        self._stored: list[overview.FileState] = []
        self.zone: tzinfo | None = None
        """The browser's time zone. The server's is used until the browser has told it."""
        self._watch: Watch | None = None
        self._alarm_share = monitor.CUT_SHARE
        self._alarm_calls = monitor.LEAST_CALLS

    def changed(self, name: str) -> None:
        self.offset = 0
        self.problem = None
        if name not in ("pane", "measure", "by", "share", "least"):
            self._unfolded.clear()
        # No run is both, so ticking one of these clears the other.
        if name in _OPPOSITES and self.flag(name):
            self.fields[_OPPOSITES[name]] = False
        with self.reporting():
            share = self._share()
            self._alarm_calls = self.number("least", 1, monitor.MOST_RUNS)
            self._alarm_share = share

    def take_news(self) -> bool:
        stored = overview.state_of(Store())
        if stored == self._stored:
            return False
        self._stored = stored
        self._watch = None
        self.desk.canvas.erase(self.conversation.name)
        return True

    def context(self) -> dict[str, Any]:
        if self.conversation.conversation_id:
            return {"headline": self.conversation.headline()}
        store = Store()
        chosen = {name: self.text(name) for name in ("search", *_FILTERS)}
        wanted = Filter(
            **chosen,
            traffic=self.flag("traffic"),
            repaired=self.flag("repaired"),
            repair_failed=self.flag("repair_failed"),
        )
        listed = self._listed(wanted)
        watch = self._watched(wanted)
        opened = self.view.run
        return {
            "rows": rows_of(store, listed[:_PAGE], wanted, self._unfolded),
            "more": len(listed) > _PAGE,
            "steps_at_first": STEPS_AT_FIRST,
            "is_empty": not store.summaries(limit=1),
            "opened_is_a_step": opened is not None and len(Conversations().run_ids(opened.id)) > 1,
            "choices": _choices(store),
            "watch": watch,
            "alarms": monitor.alarms(watch.runs, watch.by, self._alarm_share, self._alarm_calls),
            "measures": [(name, say(f"history.measure.{name}")) for name in MEASURES],
            "most": monitor.MOST_RUNS,
            "local_time": lambda created: f"{local_time(created, self.zone):%Y-%m-%d %H:%M:%S}",
        }

    @action
    def refresh(self) -> None:
        self._held_page = []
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
        self._held_page = []

    @action
    @repeatable
    def unfold(self, conversation: str, most: int) -> None:
        """Draws about this many of a conversation's steps under its row. With 0, it folds them away."""
        self._unfolded[conversation] = max(0, most)

    @action
    def open_conversation(self, conversation: str) -> None:
        """Takes a conversation's id, or that of any of its runs. A link to the page calls it too."""
        self.desk.go("history")
        try:
            self.conversation.show(conversation)
        except InputError:
            # The panel then says that there is none, for as long as that is so.
            self.conversation.hide()
            self.conversation.conversation_id = conversation

    @action
    def close_conversation(self) -> None:
        self.conversation.hide()

    @action
    def open(self, run: str) -> None:
        self.view.show(Store().get(run))
        self.conversation.hide()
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
        self._forget([run])

    @action
    def delete_conversation(self, conversation: str) -> None:
        conversations = Conversations()
        run_ids = conversations.run_ids(conversation)
        conversations.delete(conversation)
        self.conversation.hide()
        self._forget(run_ids)

    def _forget(self, deleted: list[str]) -> None:
        """Takes deleted runs off the page."""
        self.refresh()
        if self.view.run and self.view.run.id in deleted:
            self.close()
        if self.view.previous and self.view.previous.id in deleted:
            self.view.previous = None

    def _listed(self, wanted: Filter) -> list[Listed]:
        """Returns a page of conversations, and one more if there is a next page."""
        conversations = Conversations()
        if self.offset and self._held_page:
            held = list(filter(None, map(conversations.headline, self._held_page)))
            if len(held) == len(self._held_page):
                return held
        listed = conversations.listed(wanted, _PAGE + 1, self.offset)
        self._held_page = [conversation.id for conversation in listed]
        return listed

    def _watched(self, wanted: Filter) -> Watch:
        """Returns the watch for the filters on show, which is the last one unless something has changed."""
        by: monitor.GroupBy = "preset" if self.text("by") == "preset" else "model"
        measure = self.text("measure") if self.text("measure") in MEASURES else "cut"
        watch = Watch(monitor.traffic_of(wanted), measure, by, self.zone, language())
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
