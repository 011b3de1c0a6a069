"""What the server remembers for each browser tab."""

import threading
from dataclasses import dataclass, field

import gradio as gr

from workbench.preset import Preset
from workbench.record import Run
from workbench.ui.launch import Launch

_SOURCES = {"replay": "replay", "import": "imported", "proxy": "proxied"}


@dataclass
class Session:
    run: Run
    """The one on show."""
    label: str = ""
    """Says that it is recorded or replayed."""
    from_form: bool = True
    """It was started from the Bench's form, so a fix edits the form and keeps what was typed since."""
    previous: Run | None = None
    undo: Preset | None = None
    """The form as it was before a fix."""
    toml: str = ""
    """The preset's file, whose comments a save keeps."""
    key_origins: dict[int, str] = field(default_factory=dict)
    """For each key box, the server that its key was typed for."""
    cancel: threading.Event = field(default_factory=threading.Event)

    def begin(self) -> threading.Event:
        """Stops the tab's running job, and gives the new one its own stop flag."""
        self.cancel.set()
        self.cancel = threading.Event()
        return self.cancel

    def show(self, run: Run, label: str = "", *, from_form: bool = False) -> None:
        if run.id != self.run.id:
            self.previous = self.run
        self.run, self.label, self.from_form = run, label, from_form


class Sessions:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._open: dict[str | None, Session] = {}

    def of(self, request: gr.Request) -> Session:
        if request.session_hash not in self._open:
            first = self._launch.recorded
            self._open.setdefault(request.session_hash, Session(first, self.label_of(first), toml=self._launch.toml))
        return self._open[request.session_hash]

    def label_of(self, run: Run) -> str:
        """Says so where a run was not made here just now."""
        return "recorded run" if run.id == self._launch.recorded.id else _SOURCES.get(run.source, "")

    def stop(self, request: gr.Request) -> None:
        self.of(request).cancel.set()

    def close(self, request: gr.Request) -> None:
        if session := self._open.pop(request.session_hash, None):
            session.cancel.set()
