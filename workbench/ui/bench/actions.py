"""Running the form, and the buttons inside a run's panels."""

import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import gradio as gr
from gradio.blocks import Block

from workbench.backends.server import ServerBackend
from workbench.capture.as_preset import as_preset, request_of
from workbench.capture.rerun.sending import is_own
from workbench.engine.events import Event
from workbench.engine.replay import reread
from workbench.fixes.offers import fixes
from workbench.runs import saving
from workbench.storage.store import Store
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.ui.bench.editor import Editor
from workbench.ui.results import Results
from workbench.ui.session import Session, Sessions, SetAside
from workbench.ui.widgets import Values, complaint, said
from workbench.views.html import render
from workbench.views.tokens import token_views

REPEATS = 10


@dataclass(frozen=True)
class Actions:
    editor: Editor
    results: Results
    sessions: Sessions
    tabs: gr.Tabs
    picker: gr.Dropdown

    @property
    def outputs(self) -> list[Block]:
        return [*self.results.outputs, *self.editor.components, self.tabs, self.picker]

    def run(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session = self.sessions.of(request)
        yield {self.results.strip: ""}
        yield from self._run(values, session, session.begin())

    def repeat(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session, runs = self.sessions.of(request), list[Run]()
        cancel = session.begin()
        while len(runs) < REPEATS and not cancel.is_set():
            run = yield from self._run(values, session, cancel, partial(_reseeded, step=len(runs)))
            if run is None:
                return
            runs += [run] * (not cancel.is_set())
            yield {self.results.strip: render("strip", runs=runs, total=REPEATS, note=_sameness(run))}

    def act(self, values: Values, request: gr.Request, click: gr.EventData) -> Iterator[Values]:
        session = self.sessions.of(request)
        try:
            match click._data:
                case {"action": "fix", "index": index}:
                    yield from self._edit(values, session, _nth(fixes(session.run), index).edits)
                case {"action": "branch", "index": index, "choice": choice}:
                    view = _nth(token_views(session.run), index)
                    prefill = session.run.text[: view.start] + _nth(view.alternatives, choice)[0]
                    yield from self._edit(values, session, {"remedies.prefill": prefill})
                case {"action": "undo"} if session.undo and session.previous:
                    yield self.editor.values(session.undo) | self.open(session, session.previous, from_form=True)
                case {"action": "earlier_form"} if aside := session.set_aside:
                    typed_since = not self.editor.holds(values, aside.replaced_by)
                    session.set_aside = self._aside(values, session) if typed_since else None
                    session.toml, session.picked = aside.toml, aside.picked
                    yield aside.values | {self.picker: aside.picked} | self.open(session, session.run)
                case {"action": "send_anyway"}:
                    yield from self._run(values, session, session.begin(), send_anyway=True)
                case {"action": "resend", "index": number}:
                    yield from self._resend(values, session, int(number))
                case {"action": "previous"} if session.previous:
                    yield self.open(session, session.previous)
                case other:
                    yield self._open_stored(values, session, other) or gr.skip()
        except WorkbenchError as error:
            yield self.results.refusing(error)

    def _open_stored(self, values: Values, session: Session, click: Values) -> Values:
        match click:
            case {"action": "open", "run": run_id}:
                return self.open(session, Store().get(run_id), from_form="own" in click)
            case {"action": "bench", "run": run_id}:
                return self.to_bench(values, session, Store().get(run_id))
            case {"action": "compare", "run": run_id}:
                session.run = Store().get(click["before"]) if "before" in click else session.run
                return self.open(session, Store().get(run_id)) | {self.results.tabs: gr.Tabs(selected="previous")}
        return {}

    def to_bench(self, values: Values, session: Session, run: Run) -> Values:
        """Puts the run's preset in the form, or makes one from its request."""
        preset = self._as_chosen(values, run, run.preset or as_preset(request_of(run)[0]))
        filled, aside = self.editor.values(preset) | {self.picker: preset.name}, session.set_aside
        # Going from one stored run to the next must not push out what the user typed.
        if aside is None or not self.editor.holds(values, aside.replaced_by):
            aside = self._aside(values, session)
        session.set_aside, session.toml, session.picked = aside._replace(replaced_by=preset), "", preset.name
        return filled | self.open(session, run, from_form=True) | {self.tabs: gr.Tabs(selected="bench")}

    def _aside(self, values: Values, session: Session) -> SetAside:
        return SetAside({control: values[control] for control in self.editor.components}, session.toml, session.picked)

    def _as_chosen(self, values: Values, run: Run, preset: Preset) -> Preset:
        """An address that came with an import is never contacted, so the form's backend stands in for it."""
        if run.preset and is_own(run):
            return preset
        kept = preset.backend.model_dump(include={"margin", "stream", "extra"})
        return preset.model_copy(update={"backend": self.editor.preset(values).backend.model_copy(update=kept)})

    def open(self, session: Session, run: Run, *, from_form: bool = False) -> Values:
        session.begin()
        session.show(run, self.sessions.label_of(run), from_form=from_form)
        return self.results.showing(session)

    def skip_stages(self, values: Values, request: gr.Request) -> Values:
        session = self.sessions.of(request)
        session.run = reread(session.run, values[self.results.skip])
        return self.results.showing(session)

    def prepare(self, values: Values, request: gr.Request) -> Iterator[Values]:
        """Loads the local model, or asks the server what it is."""
        session, tab = self.sessions.of(request), self.editor.model
        cancel, unnamed = session.begin(session.undo), not values[tab.server_model]
        try:
            preset = self.editor.preset(values | {tab.server_model: "?"} if unnamed else values)
            backend = self.editor.backend(preset, values, session)
            for progress in backend.prepare(cancel):
                yield {tab.status: render("working", message=progress.message, fraction=progress.fraction)}
            window = f"a window of {backend.model.window:,} tokens" if backend.model.window else "its window is unknown"
            if not isinstance(backend, ServerBackend):
                yield {
                    tab.status: said("Stopped." if cancel.is_set() else f"{backend.model.label} is loaded: {window}.")
                }
                return
            names = backend.list_models()
            yield {
                tab.status: said(f"Connected ({backend.model.backend}): {window}. It lists {len(names)} model(s)."),
                tab.server_model: gr.update(choices=names, value=names[0] if unnamed else preset.backend.model),
            }
        except WorkbenchError as error:
            yield {tab.status: complaint(error)}

    def _run(
        self,
        values: Values,
        session: Session,
        cancel: threading.Event,
        adjust: Callable[[Preset], Preset] = lambda preset: preset,
        *,
        send_anyway: bool = False,
        parent: str | None = None,
    ) -> Generator[Values, None, Run | None]:
        def job(cancel: threading.Event) -> Generator[Event]:
            if stored := self.editor.model.run_to_replay(values):
                return saving.replay(stored, cancel)
            preset = adjust(self.editor.preset(values))
            backend = self.editor.backend(preset, values, session)
            return saving.start(preset, backend, cancel, send_anyway=send_anyway, parent=parent)

        label = "replay" * (values[self.editor.model.kind] == "Replay")
        return (yield from self.results.following(session, job, cancel, label, from_form=not label))

    def _edit(self, values: Values, session: Session, edits: dict[str, Any]) -> Iterator[Values]:
        """Makes the edit in the form, reruns, and shows before beside after."""
        form, own = self.editor.preset(values), session.run.preset
        if own is None:
            raise InputError("This run has no preset to edit: open it on the Bench from the Reproduce tab first.")
        base = form if session.from_form and form.name == own.name else self._as_chosen(values, session.run, own)
        edited = self.editor.values(base.edited(edits))
        yield edited | {self.results.strip: ""}
        if (yield from self._run(values | edited, session, session.begin(form), parent=session.run.id)):
            yield {self.results.tabs: gr.Tabs(selected="previous")}

    def _resend(self, values: Values, session: Session, number: int) -> Iterator[Values]:
        stored = session.run
        if stored.preset is None or not is_own(stored):
            raise InputError(
                "An imported or replayed run is sent again from the Reproduce tab, where you pick its backend."
            )
        backend = self.editor.backend(stored.preset, values, session)
        yield from self.results.following(
            session,
            lambda cancel: saving.resend(stored, number, backend, cancel),
            session.begin(),
            f"round {number} alone",
        )


def _nth(items: Any, index: str) -> Any:
    for item in islice(items, int(index), None):
        return item
    raise InputError("That button belongs to a run which is no longer on show.")


def _reseeded(preset: Preset, step: int) -> Preset:
    """One seed would write the same text ten times."""
    profile = preset.profile_in_use()
    seed = getattr(preset.decode, profile).seed
    return preset if seed is None or seed < 0 else preset.edited({f"decode.{profile}.seed": seed + step})


def _sameness(run: Run) -> str:
    greedy = run.preset and getattr(run.preset.decode, run.preset.profile_in_use()).temperature == 0
    return "At temperature 0 every run is the same." if greedy else ""
