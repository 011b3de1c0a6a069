"""This module is the Bench's form. Each control is named by a dotted path into the draft."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Literal, get_args

from workbench.backends.choose import list_models, open_backend
from workbench.backends.protocol import Progress
from workbench.messages import say
from workbench.runs.contacts import note_contact
from workbench.storage.store import Store
from workbench.types.errors import InputError, WorkbenchError, innermost
from workbench.types.findings import RETRIED_CODES
from workbench.types.preset import ChatMessage, Example, Quantisation
from workbench.types.profiles import ProfileName
from workbench.types.record import Run
from workbench.types.variables import names_in
from workbench.types.vocabulary import Outcome, StageName
from workbench.ui.bench.check_button import CheckButton
from workbench.ui.bench.check_view import CheckView
from workbench.ui.bench.draft import Draft, Form
from workbench.ui.bench.model_card import ModelCard
from workbench.ui.bench.rows import Rows
from workbench.ui.bench.workspace import Workspace
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.ui.why.colours import Colours

BlockList = Literal["examples", "messages"]

_REPLAYS_LISTED = 30
_CHOICES = {
    "quantisations": get_args(Quantisation),
    "profiles": get_args(ProfileName),
    "stages": get_args(StageName),
    "outcomes": get_args(Outcome),
    "codes": RETRIED_CODES,
}


class Editor(Panel):
    template = "bench/editor"

    def __init__(self, desk: Desk, workspace: Workspace, check_view: CheckView, colours: Callable[[], Colours]) -> None:
        super().__init__(desk, "bench.editor", pane="prompt")
        self._workspace = workspace
        self._colours = colours
        self.keys = workspace.keys
        self.card = ModelCard(desk, workspace)
        self.check_button = CheckButton(desk, workspace, check_view)
        self.rows = Rows(workspace.drafts)
        self.listed_models: list[str] = []
        self._form_problem: WorkbenchError | None = None

    @property
    def draft(self) -> Draft:
        return self._workspace.drafts.current

    def return_to(self, target: str) -> bool:
        """Says whether the row that `target` names is still there. The Bench has already returned to the draft."""
        return self.rows.has(target)

    def outlasts_restart(self) -> bool:
        return not self.keys.holds_a_key

    def value(self, name: str) -> Any:
        return self.fields[name] if name in self.fields else self.draft.value(name)

    def set(self, name: str, value: FieldValue) -> None:
        if name in self.fields:
            self.fields[name] = value
        else:
            with self.rows.typing():
                self.draft.type(name, value)

    def problem_at(self, name: str) -> str:
        path = "backend.model" if name in ("where.local", "where.server") else name
        for error in (self._form_problem, self.problem):
            if isinstance(error, InputError) and error.field == path:
                _, sentence = innermost(str(error))
                return sentence
        return ""

    def context(self) -> dict[str, Any]:
        form = self.draft.form
        preview = self._workspace.preview()
        self._form_problem = preview.problem
        tool_names = list(dict.fromkeys([*preview.tool_names, *form["tool_results"]]))
        return {
            **_CHOICES,
            "form": form,
            "preview": preview,
            "undeclared": _undeclared_variables(form),
            "tool_names": tool_names,
            "case": self._workspace.case,
            "colours": self._colours(),
        }

    @property
    def replaying(self) -> bool:
        return bool(self.draft.value("where.kind") == "replay")

    def run_to_replay(self) -> Run:
        # These runs came with the launch, and need not be in the history. The first is the default.
        at_hand = [run for run in (self.desk.launch.replay, self.desk.launch.recorded) if run]
        wanted = self.draft.value("where.replay") or at_hand[0].id
        for run in at_hand:
            if run.id == wanted:
                return run
        return Store().get(wanted)

    def replays(self) -> list[tuple[str, str]]:
        """Returns the id and the label of each run that can be picked for a replay."""
        launch = self.desk.launch
        verdicts = {run.id: run.verdict for run in (launch.replay, launch.recorded) if run}
        with suppress(WorkbenchError):
            verdicts |= {summary.id: summary.verdict for summary in Store().summaries(limit=_REPLAYS_LISTED)}
        return [(run_id, say("common.about", subject=run_id, problem=text)) for run_id, text in verdicts.items()]

    @action
    def declare(self, variable: str) -> None:
        """Adds a variable that the texts use to the draft, with an empty value unless it has one."""
        self.draft.edit({f"variables.{variable}": self.draft.value(f"variables.{variable}")})

    @action
    def undeclare(self, variable: str) -> None:
        others = {name: value for name, value in self.draft.form["variables"].items() if name != variable}
        self.draft.edit({"variables": others})

    @action
    @repeatable
    def add_block(self, blocks: BlockList) -> None:
        new = Example() if blocks == "examples" else ChatMessage(role="user")
        self.draft.edit({f"prompt.{blocks}": [*self.draft.form["prompt"][blocks], new.model_dump()]})

    @action
    def move_block(self, blocks: BlockList, index: int, to: int | None = None) -> None:
        """Moves an example or a message. With no place to go to, it is removed."""
        listed = list(self.draft.form["prompt"][blocks])
        if 0 <= index < len(listed):
            block = listed.pop(index)
            if to is not None:
                listed.insert(to, block)
            self.draft.edit({f"prompt.{blocks}": listed})

    @action
    def toggle_tool_profile(self) -> None:
        """Gives calls their own decoding settings, as a copy of those for chat, or takes them away again."""
        decode = self.draft.form["decode"]
        self.draft.edit({"decode.tool": None if decode["tool"] else dict(decode["chat"])})

    @action
    def connect(self) -> None:
        """Loads the local model, or asks the server what it serves."""
        draft = self.draft
        # A preset needs a model's name, which the user may be about to pick from the server's list.
        lacks_model = draft.value("where.kind") == "server" and not draft.value("where.server").strip()
        stand_in = {"where.server": "?"} if lacks_model else {}
        settings = draft.preset_with(stand_in).backend
        key = self.keys.key(settings)
        backend = open_backend(settings, key)

        def work(stop: threading.Event) -> Iterator[Progress | list[str]]:
            yield from backend.prepare(stop)
            if not stop.is_set():
                yield list_models(settings, key) if backend.capabilities.transport else []

        def take(models: object) -> None:
            if isinstance(models, list):
                self.listed_models = models
                self.notice = say("bench.connected", count=len(models)) if models else say("bench.ready")
                if models and not draft.value("where.server").strip():
                    draft.edit({"where.server": models[0]})

        def end() -> None:
            note_contact(settings.base_url, answered=self.problem is None)

        self.start(say("bench.connecting"), work, take, end)


def _undeclared_variables(form: Form) -> list[str]:
    """Returns the names that the form's texts use as variables, and that have no value yet."""
    prompt = form["prompt"]
    rows = json.dumps(prompt["examples"] + prompt["messages"], ensure_ascii=False)
    all_text = "\0".join([form["input"], prompt["contract"], rows])
    return [name for name in names_in(all_text) if name not in form["variables"]]
