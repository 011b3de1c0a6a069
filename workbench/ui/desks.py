"""This module keeps the desk of each browser tab, from the tab's first call until its visitor signs out."""

import threading

from workbench.messages import Language, language
from workbench.runs.jobs import Jobs
from workbench.ui.bench.draft_file import DraftFile, delete_drafts
from workbench.ui.frame.link import Link
from workbench.ui.launch import Launch
from workbench.ui.tabs import open_desk

_IDLE_DESKS = 50


class Desks:
    """The desks of the browser tabs that were seen last, and of all that have a job under way.

    Each is kept under its visitor's name too, so the name of a desk that is left in a browser opens nothing.
    """

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._jobs = Jobs()
        self._lock = threading.Lock()
        self._by_tab: dict[tuple[str, str], tuple[Link, DraftFile]] = {}

    def of(self, visitor: str, desk_name: str, preferred: Language) -> tuple[Link, DraftFile]:
        """Gives a tab's desk, which is a new one if there is none."""
        with self._lock:
            found = self._by_tab.pop((visitor, desk_name), None) or self._new(visitor, desk_name, preferred)
            idle_tabs = [tab for tab, (link, _) in self._by_tab.items() if not link.desk.busy]
            for tab in idle_tabs[:-_IDLE_DESKS]:
                del self._by_tab[tab]
            self._by_tab[visitor, desk_name] = found
            return found

    def forget(self, visitor: str) -> None:
        """Drops a visitor's desks and drafts. Their jobs are ended, since those would go on sending their key."""
        with self._lock:
            own_tabs = [(owner, desk_name) for owner, desk_name in self._by_tab if owner == visitor]
            dropped = [self._by_tab.pop(tab) for tab in own_tabs]
        for link, _ in dropped:
            with link.desk.lock:
                for panel in link.desk.panels.values():
                    if panel.job:
                        panel.job.stop()
        delete_drafts(visitor)

    def _new(self, visitor: str, desk_name: str, preferred: Language) -> tuple[Link, DraftFile]:
        desk = open_desk(self._launch, self._jobs, preferred if language() == "en" else language())
        draft_file = DraftFile(desk_name, desk.bench.drafts, visitor)
        draft_file.read()
        return Link(desk), draft_file
