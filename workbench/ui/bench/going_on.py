"""This module lets the user go on from a reply, with a next message or the results of its calls.

The turns of that conversation are kept in the overlay of a `RunSetup`, so they never change the draft.
"""

from typing import Any

from workbench.messages import say
from workbench.runs.turns import can_go_on, next_turn
from workbench.types.errors import InputError
from workbench.types.preset import Example, ExampleCall, Preset
from workbench.types.record import Run
from workbench.types.variables import fill
from workbench.ui.bench.opener import Opener
from workbench.ui.bench.run_setup import RunSetup, question_of
from workbench.ui.bench.runner import Runner
from workbench.ui.bench.workspace import Workspace
from workbench.ui.frame.panel import action
from workbench.ui.run.thread import ThreadPanel
from workbench.ui.run.view import RunView
from workbench.views.conversation.thread import Thread


class GoingOn(ThreadPanel):
    """This is the panel under a reply. Its fields are named by the run's id, so each turn keeps what was typed."""

    template = "bench/going_on"

    def __init__(self, workspace: Workspace, view: RunView, opener: Opener, runner: Runner) -> None:
        super().__init__(view.desk, "bench.going_on")
        self._workspace = workspace
        self._view = view
        self._opener = opener
        self._runner = runner
        self._longest: list[Run] = []
        """The whole conversation, while the user looks at one of its earlier turns."""
        self._thread: Thread | None = None
        self._followed = ""
        """The id of the run on show when the thread last turned to it."""

    @property
    def turns(self) -> list[Run]:
        """Returns the turns that led to the run on show, that run, and any that the user went back from."""
        run = self._view.run
        if run is None:
            return []
        if any(turn.id == run.id for turn in self._longest):
            return self._longest
        return [*self._workspace.turns_before(run), run]

    def thread(self) -> Thread | None:
        """Returns the conversation's thread, from the second turn on."""
        turns = self.turns
        if len(turns) < 2:
            return None
        run_ids = [turn.id for turn in turns]
        if self._thread is None or self._thread.conversation.runs != run_ids:
            self._thread = Thread.of_runs(turns)
        if self._followed != self.target():
            self._followed = self.target()
            self.pick(run_ids.index(self._followed) + 1)
        return self._thread

    def target(self) -> str:
        run = self._view.run
        return run.id if run else ""

    def value(self, name: str) -> Any:
        """Until something is typed, a result's box holds the preset's canned result for that tool."""
        run = self._view.run
        draft = self._workspace.drafts.current
        if run and name not in self.fields:
            for index, call in enumerate(run.calls):
                if name == _result_box(run, index):
                    return fill(draft.value(f"tool_results.{call.name}"), draft.form["variables"])
        return super().value(name)

    def context(self) -> dict[str, Any]:
        run = self._view.run
        return super().context() | {
            "run": run,
            "can_go_on": run and can_go_on(run),
            "result_box": _result_box,
            "turns": {turn.id: turn for turn in self.turns},
        }

    @action
    def send(self, run: str) -> None:
        """Starts the turn that follows the run with this id."""
        last = self._turn(run)
        results = [self.text(_result_box(last, index)) for index in range(len(last.calls))]
        if not all(result.strip() for result in results):
            raise InputError(say("bench.result_missing"))
        setup = self._opener.take_up(last)
        preset = next_turn(last, self.text(f"input {run}"), results, asked=last.preset or setup.preset())
        question = question_of(preset, setup.draft, only=("prompt.messages", *setup.overlay))
        self._longest = []
        earlier_turns = (*setup.earlier_turns, last)
        self._runner.ask(RunSetup(setup.draft, question, earlier_turns), parent=last)

    @action
    def go_back(self, run: str) -> None:
        turn = self._turn(run)
        self._longest = self.turns
        self._view.show(turn)
        self.desk.reveal("#results .verdict")

    @action
    def to_example(self, run: str) -> None:
        """Adds the turn to the draft's few-shot examples."""
        turn = self._turn(run)
        draft = self._workspace.drafts.current
        calls = [ExampleCall(name=call.name, arguments=call.arguments) for call in turn.calls]
        wording = (turn.preset or Preset()).prompt.wording
        asked = turn.asked or fill(wording.tool_result, {}, result=_said_in(turn))
        example = Example(input=asked, calls=calls) if calls else Example(input=asked, output=turn.text)
        draft.edit({"prompt.examples": [*draft.form["prompt"]["examples"], example.model_dump()]})
        self.notice = say("bench.example_added", number=len(draft.form["prompt"]["examples"]))

    @action
    def to_case(self, run: str) -> None:
        self.notice = self._view.keeping.add_case(self._turn(run))

    def _turn(self, run_id: str) -> Run:
        for turn in self.turns:
            if turn.id == run_id:
                return turn
        raise InputError(say("page.stale_button"))


def _result_box(run: Run, index: int) -> str:
    return f"result {index} {run.id}"


def _said_in(run: Run) -> str:
    """Returns what the turn answers: the user's words, or else the results of the calls before it."""
    results: list[str] = []
    messages = run.preset.prompt.messages if run.preset else []
    for message in reversed(messages):
        if message.role != "tool":
            break
        results.insert(0, message.content)
    return run.asked or "\n".join(results)
