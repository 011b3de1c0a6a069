"""This module keeps the desk of each browser tab, from the tab's first call until its visitor signs out."""

import threading

from pydantic import BaseModel, Field

from workbench.messages import Language, language
from workbench.runs.jobs import Jobs
from workbench.ui.bench.draft_file import DraftFile, delete_drafts
from workbench.ui.frame.link import Link
from workbench.ui.launch import Launch
from workbench.ui.suites.shelf import Shelf, delete_shelves
from workbench.ui.tabs import open_desk

_IDLE_DESKS = 50


class BrowserTab(BaseModel):
    """What a browser tab says of itself with each call."""

    desk: str = Field(pattern=r"^[0-9a-z-]{1,64}$")
    language: Language
    """The one that the browser prefers."""
    open_tab: str = ""
    """The page's tab that it shows. It is empty until something is drawn."""
    last_desk: str = Field(default="", pattern=r"^[0-9a-z-]{0,64}$")
    """The desk at which this browser worked last."""


class Desks:
    """The desks of the browser tabs that were seen last, and of all that have a job under way.

    Each is kept under its visitor's name too, so the name of a desk that is left in a browser opens nothing.
    """

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._jobs = Jobs()
        self._lock = threading.Lock()
        self._by_tab: dict[tuple[str, str], tuple[Link, DraftFile]] = {}

    def of(self, visitor: str, browser_tab: BrowserTab) -> tuple[Link, DraftFile]:
        """Gives a tab's desk, which is a new one if there is none."""
        with self._lock:
            found = self._by_tab.pop((visitor, browser_tab.desk), None) or self._new(visitor, browser_tab)
            idle_tabs = [tab for tab, (link, _) in self._by_tab.items() if not link.desk.busy]
            for tab in idle_tabs[:-_IDLE_DESKS]:
                del self._by_tab[tab]
            self._by_tab[visitor, browser_tab.desk] = found
            return found

    def forget(self, visitor: str) -> None:
        """Drops a visitor's desks and drafts. Their jobs are ended, since those would go on sending their key."""
        with self._lock:
            own_tabs = [(owner, desk_name) for owner, desk_name in self._by_tab if owner == visitor]
            dropped = [self._by_tab.pop(tab) for tab in own_tabs]
        for link, _ in dropped:
            with link.desk.lock:
                link.desk.suites.shelf.close()
                for panel in link.desk.panels.values():
                    if panel.job:
                        panel.job.stop()
        delete_drafts(visitor)
        delete_shelves(visitor)

    def _new(self, visitor: str, browser_tab: BrowserTab) -> tuple[Link, DraftFile]:
        desk = open_desk(self._launch, self._jobs, browser_tab.language if language() == "en" else language())
        draft_file = DraftFile(browser_tab.desk, desk.bench.drafts, visitor)
        is_on_show = browser_tab.open_tab in desk.tabs
        if is_on_show:
            desk.tab = browser_tab.open_tab
        draft_file.read(browser_tab.last_desk, is_on_show=is_on_show)
        desk.suites.resume(Shelf.of(visitor, browser_tab.desk, "" if is_on_show else browser_tab.last_desk))
        return Link(desk), draft_file
