"""This module holds the desk, which is what the server keeps for one browser tab.

The browser only draws the desk and holds none of its state, so a reload loses nothing.
"""

import secrets
import threading
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol

from markupsafe import Markup

from workbench.messages import Language
from workbench.runs.jobs import Job, Jobs
from workbench.ui.frame.canvas import Canvas
from workbench.ui.frame.feed import Feed
from workbench.ui.launch import Launch

FieldValue = str | bool | list[str]


class PanelOnDesk(Protocol):
    """This is all that the frame asks of a panel. `Panel` implements and explains it."""

    name: str
    job: Job | None
    busy: bool

    def html(self) -> Markup: ...
    def value(self, name: str) -> Any: ...
    def text(self, name: str) -> str: ...
    def set(self, name: str, value: FieldValue) -> None: ...
    def perform(self, name: str, given: Mapping[str, Any]) -> None: ...
    def may_repeat(self, name: str) -> bool: ...
    def return_to(self, target: str) -> bool: ...
    def take_news(self) -> bool: ...
    def reporting(self) -> AbstractContextManager[None]: ...


class Desk:
    def __init__(self, launch: Launch, jobs: Jobs, language: Language) -> None:
        self.launch = launch
        self.jobs = jobs
        self.language = language
        self.id = secrets.token_hex(8)
        """It is new for each desk that is made, so a browser tab can tell from it that the server was restarted."""
        self.tab = ""
        """The name of the page's tab that is open, such as "bench"."""
        self.tabs: dict[str, PanelOnDesk] = {}
        self.panels: dict[str, PanelOnDesk] = {}
        self.lock = threading.Condition()
        """Held by whoever reads or changes the desk, and notified when there is something new to draw."""
        self.version = 0
        """It goes up whenever there is something new to draw."""
        self.canvas = Canvas()
        self.feed: Feed | None = None
        """The output of the run that the page last drew."""
        self.effects: list[dict[str, str]] = []
        """The scrolls and downloads that the browser has to do, once. Each stays until the browser reports it done."""
        self.refusal = ""
        """Why the last gesture was not carried out."""
        self.unplaced_texts: dict[tuple[str, str], str] = {}
        """The texts that were typed into a draft or row that is gone, by panel and field. The page shows them."""

    @property
    def busy(self) -> bool:
        return any(panel.busy for panel in list(self.panels.values()))

    def speak(self, language: Language) -> None:
        self.language = language

    def redraw(self) -> None:
        """Has every panel on show rendered again."""
        with self.lock:
            self.canvas.clear()
            self._announce()

    def redraw_panel(self, name: str) -> None:
        """Has one panel rendered again, with those around it and inside it."""
        with self.lock:
            self.canvas.erase_with_contents(name)
            self._announce()

    def take_news(self) -> bool:
        """Has the open tab rendered again if another process has changed what it shows, and says whether so.

        The panels inside it are kept, unless the tab itself has them rendered again.
        """
        tab = self.tabs[self.tab]
        with self.lock, tab.reporting():
            if tab.take_news():
                self.canvas.erase(tab.name)
                self._announce()
                return True
        return False

    def go(self, tab: str) -> None:
        """Opens a tab, and scrolls to its top."""
        self.tab = tab
        self.reveal(".masthead")

    def reveal(self, selector: str) -> None:
        """Scrolls to an element."""
        self._add_effect(reveal=selector)

    def download(self, name: str, text: str) -> None:
        self._add_effect(download=name, text=text)

    def _announce(self) -> None:
        self.version += 1
        self.lock.notify_all()

    def _add_effect(self, **effect: str) -> None:
        self.effects.append(effect | {"id": secrets.token_hex(8)})
