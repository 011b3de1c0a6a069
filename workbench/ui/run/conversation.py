"""This module has the panel that shows one stored conversation: its verdict, its chart and its steps."""

from collections.abc import Callable
from typing import Any

from workbench.messages import say
from workbench.storage.conversations import Conversations, Listed
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import action
from workbench.ui.run.thread import ThreadPanel
from workbench.ui.run.view import RunView
from workbench.views.conversation.thread import Thread
from workbench.views.report import conversation_report


class ConversationView(ThreadPanel):
    """Each drawing first asks whether the conversation has changed, so it shows the steps that were added since."""

    template = "thread/view"

    def __init__(
        self, desk: Desk, name: str, bench: BenchAccess, reproduce: Callable[[Run], None] | None = None
    ) -> None:
        """`reproduce` opens a run on the Reproduce tab, where its cause can be found."""
        super().__init__(desk, name, private=False)
        self._bench = bench
        self._reproduce = reproduce
        self.view = RunView(desk, f"{name}.run", bench)
        self.conversation_id = ""
        """It is empty while nothing is on show."""
        self.opened = ""
        """The id of the run that is open whole, under its step."""
        self.acted_on = ""
        """The id of the run under which the last action's notice or problem stands."""
        self._headline: Listed | None = None
        self._thread: Thread | None = None

    def show(self, conversation_id: str) -> None:
        """Shows a conversation, given its id or that of any of its runs. Raises InputError if there is none."""
        headline = Conversations().headline(conversation_id)
        if headline is None:
            raise InputError(say("thread.gone"))
        self.hide()
        self.conversation_id = headline.id
        thread = self.thread()
        if thread and thread.first_fault:
            self.pick(thread.first_fault.number)

    def hide(self) -> None:
        self.conversation_id = ""
        self.problem = None
        self.notice = ""
        self._headline = None
        self._thread = None
        self.pick(None)
        self.close()

    def headline(self) -> Listed | None:
        """Most conversations are named by their first run. If that is deleted, the view stays with the rest."""
        conversations = Conversations()
        headline = conversations.headline(self.conversation_id)
        if headline is None and self._headline:
            headline = conversations.headline(self._headline.latest_run)
        if headline:
            self.conversation_id = headline.id
        return headline

    def thread(self) -> Thread | None:
        if not self.conversation_id:
            return None
        headline = self.headline()
        if headline != self._headline:
            conversation = Conversations().find(self.conversation_id)
            self._thread = Thread(conversation, Store().find) if conversation else None
            self._headline = headline
        return self._thread

    def target(self) -> str:
        return self.conversation_id

    def context(self) -> dict[str, Any]:
        return super().context() | {"can_reproduce": self._reproduce is not None}

    @action
    def go_to(self, number: int, place: int | None = None, part: str = "") -> None:
        """Tool definitions are in no message, so a click on that `part` opens the step's request."""
        self.acted_on = ""
        super().go_to(number, place)
        if part == "tools":
            self.open(self._step(number).run_id)
            self.view.fields["pane"] = "request"
            self.desk.reveal("#details")

    @action
    def open(self, run: str) -> None:
        """Opens a step whole, under its place in the thread."""
        self.view.show(self._run(run))
        self.opened = run
        self.desk.reveal("#results")

    @action
    def close(self) -> None:
        self.opened = ""
        self.acted_on = ""
        self.view.shown = None

    @action
    def to_bench(self, run: str) -> None:
        self._bench.open_run(self._run(run))

    @action
    def to_case(self, run: str) -> None:
        self.notice = self.view.keeping.add_case(self._run(run))

    @action
    def reproduce(self, run: str) -> None:
        if self._reproduce:
            self._reproduce(self._run(run))

    @action
    def report(self) -> None:
        self.acted_on = ""
        conversation = Conversations().get(self.conversation_id)
        report = conversation_report(conversation, with_prompt=not self.flag("private"))
        self.desk.download(f"conversation-{conversation.steps[0].run_id}.html", report)

    def _run(self, run_id: str) -> Run:
        """Returns a step's whole run, and makes that the step in hand. Raises InputError if it is gone."""
        self.acted_on = ""
        thread = self.thread()
        run = Store().find(run_id)
        if thread is None or run is None or run_id not in thread.conversation.runs:
            raise InputError(say("thread.step_gone"))
        self.pick(thread.conversation.runs.index(run_id) + 1)
        self.acted_on = run_id
        return run
