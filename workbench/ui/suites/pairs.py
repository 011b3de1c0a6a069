"""Gathering correction pairs, and going through them one by one."""

from collections.abc import Iterator

import gradio as gr

from workbench.storage.store import EVERY_RUN
from workbench.training.pair_files import pair_lines
from workbench.training.pairs import SAMPLES, Harvest, from_history, from_suite
from workbench.types.errors import WorkbenchError
from workbench.ui.session import Session
from workbench.ui.suites.picker import SuitePicker
from workbench.ui.widgets import Values, complaint, file, on, panel
from workbench.views.html import render


class PairReview:
    def __init__(self, picker: SuitePicker, download: gr.HTML) -> None:
        self._picker, self._sessions, self._download = picker, picker.sessions, download
        with gr.Row(equal_height=True):
            self._samples = gr.Number(SAMPLES, label="Samples of each case", precision=0)
            sample = gr.Button("Gather from the suite", variant="primary")
            recall = gr.Button("Gather from History")
        with gr.Column(elem_id="review"):
            self._pair = panel()
            self._chosen = gr.Textbox(label="What it should have written", lines=2, elem_classes="mono")
            with gr.Row():
                back, self._next = gr.Button("Previous pair", size="sm"), gr.Button("Next pair", size="sm")
                drop = gr.Button("Drop this pair", size="sm")
            with gr.Row():
                save, self._as_chat = gr.Button("Download pairs", size="sm"), gr.Button("Download as chat", size="sm")
        shown = [picker.status, self._pair, self._chosen]
        on([sample.click], self._sample, [*picker.inputs, self._samples], shown)
        on([recall.click], self._recall, picker.inputs, shown)
        on([drop.click], self._drop, [], shown, trigger_mode="once")
        on([back.click, self._next.click], self._move, [self._chosen], shown, trigger_mode="once")
        on([save.click, self._as_chat.click], self._save, [self._chosen], [download])

    def _sample(self, values: Values, request: gr.Request) -> Iterator[Values]:
        session, picker = self._sessions.of(request), self._picker
        harvest: Harvest | None = yield from picker.working(
            session,
            lambda cancel: from_suite(
                picker.editor.preset(values),
                picker.suite(values, session),
                cancel,
                picker.pace(values, session),
                max(1, values[self._samples] or 1),
            ),
        )
        if harvest:
            yield self._begin(session, harvest)

    def _recall(self, values: Values, request: gr.Request) -> Values:
        session = self._sessions.of(request)
        try:
            return self._begin(session, from_history(EVERY_RUN, self._picker.suite(values, session).halves()[1]))
        except WorkbenchError as error:
            return {self._picker.status: complaint(error)}

    def _begin(self, session: Session, harvest: Harvest) -> Values:
        session.pairs, session.pair = harvest.pairs, 0
        count, *warnings = harvest.notes()
        return self._showing(session) | {self._picker.status: render("messages", lines=[count], warnings=warnings)}

    def _move(self, values: Values, request: gr.Request, click: gr.EventData) -> Values:
        session = self._with_edit(values, request)
        session.pair += 1 if click.target is self._next else -1
        return self._showing(session)

    def _drop(self, request: gr.Request) -> Values:
        session = self._sessions.of(request)
        del session.pairs[session.pair : session.pair + 1]
        return self._showing(session)

    def _save(self, values: Values, request: gr.Request, click: gr.EventData) -> Values:
        as_chat = click.target is self._as_chat
        lines = pair_lines(self._with_edit(values, request).pairs, as_chat=as_chat)
        return {self._download: file("chat.jsonl" if as_chat else "pairs.jsonl", "".join(lines))}

    def _with_edit(self, values: Values, request: gr.Request) -> Session:
        session = self._sessions.of(request)
        if session.pairs and values[self._chosen]:
            session.pairs[session.pair].chosen[0]["content"] = values[self._chosen]
        return session

    def _showing(self, session: Session) -> Values:
        if not session.pairs:
            return {self._pair: "", self._chosen: ""}
        session.pair %= len(session.pairs)
        pair = session.pairs[session.pair]
        shown = render("pairs", pair=pair, number=session.pair + 1, total=len(session.pairs))
        return {self._pair: shown, self._chosen: pair.chosen[0]["content"]}
