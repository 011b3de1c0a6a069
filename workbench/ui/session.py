"""What the server remembers for each browser tab."""

import threading
from dataclasses import dataclass, field
from typing import NamedTuple

import gradio as gr

from workbench.capture.rerun.causes import Search
from workbench.evals.measurements import Measurement
from workbench.evals.suites.suite import Suite
from workbench.training.pair_files import Pair
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.ui.launch import Launch
from workbench.ui.widgets import Values

_SOURCES = {"replay": "replay", "import": "imported", "proxy": "proxied"}
_REMEMBERED_TABS = 50


class SetAside(NamedTuple):
    """The form as it was, valid or not, before a stored run's preset took its place."""

    values: Values
    toml: str
    picked: str
    replaced_by: Preset | None = None


@dataclass
class Session:
    run: Run
    """The one on show."""
    label: str = ""
    """Says that it is recorded or replayed."""
    from_form: bool = True
    """It was started from the Bench's form, so a fix edits the form and keeps what was typed since."""
    previous: Run | None = None
    original: Run | None = None
    """The run that was last sent again or replayed."""
    undo: Preset | None = None
    """The form as it was before a fix."""
    set_aside: SetAside | None = None
    search: Search | None = None
    """The last search for a cause, for the report."""
    toml: str = ""
    """The preset's file, whose comments a save keeps."""
    picked: str = ""
    """The preset's name in the picker."""
    draft: Values = field(default_factory=dict)
    """The form as it stands, valid or not, for after a reload. It never holds a key."""
    key_origins: dict[int, str] = field(default_factory=dict)
    """For each key box, the server that its key was typed for."""
    sees_charts: bool = False
    """Only then are they redrawn while a run streams."""
    cancel: threading.Event = field(default_factory=threading.Event)
    streaming: set[threading.Event] = field(default_factory=set)
    """The stop flags of the jobs whose runs have not ended."""

    suite_cancel: threading.Event = field(default_factory=threading.Event)
    uploaded: Suite | None = None
    outcome: Measurement | None = None
    pairs: list[Pair] = field(default_factory=list)
    pair: int = 0

    @property
    def subject(self) -> Run:
        """What a rerun sends: the run on show, or the original while one of its reruns is."""
        return self.original if self.original and self.run.parent == self.original.id else self.run

    def begin(self, undo: Preset | None = None) -> threading.Event:
        """Stops the tab's running job, and gives the new one its own stop flag."""
        self.cancel.set()
        self.cancel, self.undo = threading.Event(), undo
        return self.cancel

    def show(self, run: Run, label: str = "", *, from_form: bool = False) -> None:
        if run.id != self.run.id:
            self.previous = self.run
        self.run, self.label, self.from_form = run, label, from_form


class Sessions:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._open: dict[str | None, Session] = {}
        self._by_tab: dict[str, Session] = {}

    def of(self, request: gr.Request) -> Session:
        if request.session_hash not in self._open:
            launch, first = self._launch, self._launch.recorded
            fresh = Session(first, self.label_of(first), toml=launch.toml, picked=launch.preset.name)
            self._open.setdefault(request.session_hash, fresh)
        return self._open[request.session_hash]

    def resume(self, request: gr.Request, tab: str) -> Session:
        """After a reload, a tab takes over a copy of what it had. So does a duplicate of it."""
        session = self.of(request)
        if before := self._by_tab.pop(tab, None):
            for name in ("run", "label", "from_form", "previous", "toml", "picked", "draft", "set_aside"):
                setattr(session, name, getattr(before, name))
        self._by_tab[tab] = session
        for oldest in list(self._by_tab)[:-_REMEMBERED_TABS]:
            del self._by_tab[oldest]
        return session

    def label_of(self, run: Run) -> str:
        """Says so where a run was not made here just now."""
        return "recorded run" if run.id == self._launch.recorded.id else _SOURCES.get(run.source, "")

    def stop(self, request: gr.Request) -> None:
        self.of(request).cancel.set()

    def stop_suite(self, request: gr.Request) -> None:
        self.of(request).suite_cancel.set()

    def close(self, request: gr.Request) -> None:
        if session := self._open.pop(request.session_hash, None):
            session.cancel.set()
            session.suite_cancel.set()
