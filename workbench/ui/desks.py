"""This module keeps the desk of each browser tab, from the tab's first call until its visitor signs out."""

import threading
from typing import NamedTuple

from pydantic import BaseModel, Field

from workbench.messages import Language, language
from workbench.runs.jobs import Jobs
from workbench.ui.bench.draft_file import DraftFile, delete_drafts
from workbench.ui.frame.gestures import Gesture
from workbench.ui.frame.link import Link
from workbench.ui.launch import Launch
from workbench.ui.suites.shelf import Shelf, delete_shelves
from workbench.ui.tabs import DeskWithTabs

_IDLE_DESKS = 50
"""This many desks without a job stay in memory. Those that were used longest ago are dropped first."""


class BrowserTab(BaseModel):
    """This is what a browser tab says of itself with each call."""

    desk: str = Field(pattern=r"^[0-9a-z-]{1,64}$")
    """The name that the browser gave this tab's desk. Unlike `Desk.id`, it stays the same after a restart."""
    language: Language
    """The one that the browser prefers."""
    open_tab: str = ""
    """Which of the page's five tabs is open, such as "bench". It is empty until something is drawn."""
    last_desk: str = Field(default="", pattern=r"^[0-9a-z-]{0,64}$")
    """The desk at which this browser worked last."""


class KeptDesk(NamedTuple):
    """This is a desk, with its link to the browser and the file that holds its drafts."""

    desk: DeskWithTabs
    link: Link
    draft_file: DraftFile

    def act(self, gestures: list[Gesture], serial: int, page: str) -> None:
        """Carries out the gestures, and writes down what must outlast the server."""
        with self.desk.lock:
            self.link.act(gestures, serial, page)
            self.draft_file.write()
            self.desk.suites.keep()


class Desks:
    """These are the desks of the browser tabs that were seen last, and of all that have a job under way.

    A desk is looked up by its visitor and its own name together. So a desk's name that stays behind in a browser opens
    nothing for the next visitor.
    """

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._jobs = Jobs()
        self._lock = threading.Lock()
        self._by_tab: dict[tuple[str, str], KeptDesk] = {}

    def of(self, visitor: str, browser_tab: BrowserTab) -> KeptDesk:
        """Gives a tab's desk, which is a new one if there is none."""
        with self._lock:
            # It is taken out and put back, so that the tabs stay in the order of their last call.
            kept = self._by_tab.pop((visitor, browser_tab.desk), None) or self._new(visitor, browser_tab)
            idle_tabs = [tab for tab, other in self._by_tab.items() if not other.desk.busy]
            for tab in idle_tabs[:-_IDLE_DESKS]:
                del self._by_tab[tab]
            self._by_tab[visitor, browser_tab.desk] = kept
            return kept

    def forget(self, visitor: str) -> None:
        """Drops a visitor's desks and drafts. Their jobs are ended, since those would go on sending their key."""
        with self._lock:
            own_tabs = [(owner, desk_name) for owner, desk_name in self._by_tab if owner == visitor]
            dropped = [self._by_tab.pop(tab).desk for tab in own_tabs]
        for desk in dropped:
            with desk.lock:
                desk.suites.shelf.close()
                for panel in desk.panels.values():
                    if panel.job:
                        panel.job.stop()
        delete_drafts(visitor)
        delete_shelves(visitor)

    def _new(self, visitor: str, browser_tab: BrowserTab) -> KeptDesk:
        # A server that was told to speak another language than English overrules the browser.
        page_language = browser_tab.language if language() == "en" else language()
        desk = DeskWithTabs(self._launch, self._jobs, page_language)
        draft_file = DraftFile(browser_tab.desk, desk.bench.drafts, visitor)
        # A page that already shows a tab has stayed open while its desk was lost, as in a restart.
        page_stayed_open = browser_tab.open_tab in desk.tabs
        if page_stayed_open:
            desk.tab = browser_tab.open_tab
        draft_file.read(browser_tab.last_desk, page_stayed_open=page_stayed_open)
        desk_to_copy = "" if page_stayed_open else browser_tab.last_desk
        desk.suites.resume(Shelf.of(visitor, browser_tab.desk, desk_to_copy))
        return KeptDesk(desk, Link(desk), draft_file)
