"""Which cases to run, and the long job that runs them."""

import shutil
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import gradio as gr
from gradio.components import Component

from workbench.backends.protocol import Progress
from workbench.evals.evaluate import CONCURRENCY, Pace
from workbench.evals.suites.suite import Suite, find_suite, load_suite, suite_names
from workbench.types.errors import InputError, WorkbenchError
from workbench.ui.bench.editor import Editor
from workbench.ui.session import Session, Sessions
from workbench.ui.widgets import Values, complaint, on, panel, said
from workbench.views.html import render

_T = TypeVar("_T")


class SuitePicker:
    def __init__(self, tab: gr.Tab, editor: Editor, sessions: Sessions) -> None:
        self.editor, self.sessions = editor, sessions
        with gr.Row(equal_height=True):
            self._name = gr.Dropdown(
                suite_names(), value="everyday", label="Suite", allow_custom_value=True, scale=2, elem_id="suite"
            )
            self._sample = gr.Number(0, label="Cases (0 for all)", precision=0, min_width=110)
            self._in_flight = gr.Number(CONCURRENCY, label="At once, on a server", precision=0, min_width=165)
            with gr.Column(min_width=130):
                upload = gr.UploadButton("Upload cases", file_count="multiple", size="sm")
                stop = gr.Button("Stop", size="sm", elem_id="stop-suite")
        self.status = panel(elem_id="suite-status")
        self._upload = upload
        on([tab.select], lambda: gr.update(choices=suite_names()), [], [self._name])
        on([upload.upload], self._read_upload, [upload], [self._name, self.status])
        on([stop.click], sessions.stop_suite)

    @property
    def inputs(self) -> list[Component]:
        return [self._name, self._sample, self._in_flight, *self.editor.inputs]

    def suite(self, values: Values, session: Session) -> Suite:
        """By name alone: a path here would let a visitor read files."""
        name = values[self._name] or ""
        if session.uploaded and name == _title(session.uploaded):
            suite = session.uploaded
        elif path := find_suite(name):
            suite = load_suite(path)
        else:
            raise InputError(f"suite: none is named {name!r}; upload its file")
        return suite.narrowed(sample=values[self._sample] or 0)

    def pace(self, values: Values, session: Session) -> Pace:
        if not 1 <= (in_flight := values[self._in_flight] or 0) <= 1024:
            raise InputError("At once: give a number from 1 to 1,024")
        return Pace(in_flight, keys=lambda settings: self.editor.model.key.key(values, session, settings))

    def working(
        self, session: Session, job: Callable[[threading.Event], Generator[Progress | _T]]
    ) -> Generator[Values, None, _T | None]:
        """Shows the job's progress, and gives its result unless it was refused."""
        session.suite_cancel.set()
        session.suite_cancel = cancel = threading.Event()
        try:
            yield {self.status: render("working", message="Starting", fraction=None)}
            with closing(job(cancel)) as events:
                for event in events:
                    if not isinstance(event, Progress):
                        return event if session.suite_cancel is cancel else None
                    yield {self.status: render("working", message=event.message, fraction=event.fraction)}
        except WorkbenchError as error:
            yield {self.status: complaint(error)}
        return None

    def _read_upload(self, values: Values, request: gr.Request) -> Values:
        try:
            with tempfile.TemporaryDirectory() as folder:
                suite = load_suite(*_laid_out([Path(file) for file in values[self._upload]], Path(folder)))
        except WorkbenchError as error:
            return {self.status: complaint(error)}
        self.sessions.of(request).uploaded = suite
        return {self._name: _title(suite), self.status: said(f"{len(suite):,} cases were read.")}


def _title(suite: Suite) -> str:
    return f"{suite.name} (uploaded)"


def _laid_out(files: list[Path], folder: Path) -> Iterator[Path]:
    """BFCL's answers are looked for in possible_answer/, under the name of their questions."""
    (folder / "possible_answer").mkdir()
    for file in files:
        with file.open("rb") as opened:
            first = opened.readline(2**20)
        is_answers = len(files) > 1 and b'"ground_truth"' in first and b'"question"' not in first
        copy = shutil.copy(file, folder / ("possible_answer" if is_answers else "") / file.name)
        yield from [] if is_answers else [Path(copy)]
