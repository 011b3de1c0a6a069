"""The Reproduce tab: import a report, send it again, and find its cause."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

import gradio as gr

from workbench.capture.importing import import_file, import_text
from workbench.capture.rerun.causes import Search
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending, captured_server, is_own
from workbench.runs import saving
from workbench.storage.store import Summary
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.options import Options
from workbench.ui.bench.actions import Actions
from workbench.ui.keys import KeyBox
from workbench.ui.launch import Launch
from workbench.ui.session import Session, Sessions
from workbench.ui.widgets import Values, complaint, on, panel, said
from workbench.views.html import render

_OWN, _SERVER, _LOCAL = "Where it ran", "Server", "Local"
_LISTED = 50
_MOST_REPEATS = 100


class Reproduce:
    def __init__(self, launch: Launch, sessions: Sessions) -> None:
        self._sessions = sessions
        hint = "A request and response, a curl command, a HAR file, a stream log, a ticket, or only the cut text"
        self._pasted = gr.Textbox(
            label="What the user sent", placeholder=hint, lines=3, max_lines=6, elem_id="pasted", elem_classes="mono"
        )
        with gr.Row():
            self._import = gr.Button("Import", variant="primary", elem_id="import")
            self._upload = gr.UploadButton("Upload a file")
        self._listed = panel()
        with gr.Column(elem_classes="by-kind"):
            self._kind = gr.Radio([_OWN, _SERVER, _LOCAL], value=_OWN, label="Send it to", elem_id="target")
            with gr.Column(elem_classes="server"):
                with gr.Row():
                    self._url = gr.Textbox(label="Server's address", placeholder="http://localhost:8080/v1", scale=2)
                    self._model = gr.Textbox(label="Model name", placeholder="as captured", min_width=120)
                    self._key = KeyBox(launch, sessions, self._url)
                self._captured = gr.Button("Use the captured address", size="sm")
            with gr.Column(elem_classes="local"):
                panel(said("The local model is the one under Bench, Model."))
        with gr.Row(equal_height=True):
            self._rerun = gr.Button("Rerun", min_width=70, elem_id="rerun")
            self._times = gr.Number(3, label="Times", precision=0, container=False, min_width=60, elem_id="times")
            self._find = gr.Button("Find the cause", scale=2, min_width=120, elem_id="find-cause")
            self._stop = gr.Button("Stop", min_width=60)
        with gr.Row():
            self._replay = gr.Button("Replay as it streamed", size="sm")
            self._bench = gr.Button("Open on the Bench", size="sm")
        self._result, self.subject = panel(), panel()
        self.panels = [self._listed, self._result]

    def wire(self, actions: Actions) -> None:
        self._actions, shown = actions, [*actions.results.outputs, *self.panels]
        target = [self._kind, self._url, self._model, self._key.box, self._times, *actions.editor.inputs]
        on([self._import.click], self._read, [self._pasted], [*shown, self._kind])
        on([self._upload.upload], self._read, [self._upload], [*shown, self._kind])
        on([self._captured.click], self._captured_address, [], [self._url])
        on([self._rerun.click], self._repeat, target, shown)
        on([self._find.click], self._search, target, shown)
        on([self._replay.click], self._play, [], shown)
        on([self._bench.click], self._to_bench, actions.editor.inputs, [*actions.outputs, self._result])
        on([self._stop.click], self._sessions.stop)

    def _read(self, values: Values, request: gr.Request) -> Values:
        upload = values.get(self._upload)
        try:
            runs = import_file(Path(upload)) if upload else import_text(values[self._pasted] or "")
        except WorkbenchError as error:
            return {self._listed: complaint(error)}
        finally:
            if upload:
                Path(upload).unlink(missing_ok=True)  # Gradio's copy still holds any keys.
        listed = said(f"{len(runs):,} exchanges, cut ones first. All are in History.") + render(
            "runs", runs=[Summary.of(run) for run in runs[:_LISTED]], can_delete=False, offset=0, more=False
        )
        shown = self._actions.open(self._sessions.of(request), runs[0])
        return shown | {self._listed: listed if len(runs) > 1 else "", self._result: "", self._kind: _SERVER}

    def _captured_address(self, request: gr.Request) -> str:
        return captured_server(self._sessions.of(request).subject)

    def _play(self, request: gr.Request) -> Iterator[Values]:
        session = self._sessions.of(request)
        stored = session.original = session.subject
        yield from self._actions.results.following(
            session, lambda cancel: saving.replay(stored, cancel), session.begin(), "replay"
        )

    def _to_bench(self, values: Values, request: gr.Request) -> Values:
        session = self._sessions.of(request)
        try:
            return self._actions.to_bench(values, session, session.subject)
        except InputError as error:
            return {self._result: complaint(error)}

    def _repeat(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session = self._sessions.of(request)
        if repeats := (yield from self._planned(values, session)):
            yield from self._actions.results.following(
                session,
                repeats.events,
                session.begin(),
                "rerun",
                also=lambda: {self._result: render("repeats", repeats=repeats)},
            )

    def _search(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session = self._sessions.of(request)
        if not (repeats := (yield from self._planned(values, session))):
            return
        search = session.search = Search(repeats)
        cancel = session.begin()

        def table() -> Values:
            running = not search.done and not cancel.is_set()
            return {self._result: render("causes", search=search, running=running, can_act=True)}

        if (yield from self._actions.results.following(session, search.events, cancel, "rerun", also=table)):
            yield table()

    def _planned(self, values: Values, session: Session) -> Generator[Values, None, Repeats | None]:
        run = session.original = session.subject
        try:
            if not 1 <= (times := values[self._times] or 0) <= _MOST_REPEATS:
                raise InputError(f"Times: give a number from 1 to {_MOST_REPEATS}")
            sending = Sending.of(run, self._options(values, is_own(run)))
            box = self._key if values[self._kind] == _SERVER else self._actions.editor.model.key
            sending = replace(sending, key=box.key(values, session, sending.settings))
        except InputError as error:
            yield {self._result: complaint(error)}
            return None
        yield {self._result: ""}
        return Repeats(sending, times)

    def _options(self, values: Values, own: bool) -> Options:
        if values[self._kind] == _LOCAL:
            return self._actions.editor.local_options(values)
        url = (values[self._url] or "").strip() if values[self._kind] == _SERVER else None
        if url == "" or (url is None and not own):
            raise InputError("Pick a server and give its address: one in a capture is never contacted by itself.")
        return {"base_url": url, "model": (url and (values[self._model] or "").strip()) or None}
