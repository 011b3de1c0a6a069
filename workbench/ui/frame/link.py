"""This module answers the browser's two calls: `act` says what the user did, and `watch` waits for what to draw."""

from contextlib import ExitStack
from time import monotonic
from typing import Any

from pydantic import BaseModel

from workbench.messages import speaking
from workbench.ui.frame.changes import SentDrawings
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.gestures import Gesture, apply_gesture

_WAIT_SECONDS = 2
_REDRAW_SECONDS = 0.2
"""This is the least time between two redraws for a job. What the user did is drawn at once."""


class Seen(BaseModel):
    """This is what the browser shows now."""

    page: str = ""
    """A name for this load of the page. A duplicated tab has the same desk, but counts its own serials."""
    drawn_by: str = ""
    """The id of the desk that made the drawing."""
    drawing: str = ""
    """The id of the drawing, from which the next one is sent as changes."""
    version: int = -1
    """The desk's version in that drawing. The browser sends -1 at first, and after a call has failed."""
    serial: int = 0
    """The number of the last batch of gestures whose result the drawing shows. The browser numbers its batches."""
    output: str = ""
    """The revision of the marked output."""
    effects: list[str] = []
    """The ids of the effects that it has carried out."""


class Link:
    """This is the server's side of one desk's talk with the browser. The other side is `assets/js/page.js`."""

    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._last_serials: dict[str, int] = {}
        """The serial of the last gestures that were carried out, by page."""
        self._drawn_at = 0.0
        self._sent_drawings = SentDrawings()

    def act(self, gestures: list[Gesture], serial: int, page: str = "") -> None:
        """Carries out a batch of gestures, unless it was just carried out.

        `serial` is the number of the batch. It goes back with each drawing, so the browser knows which edits are in it.
        """
        desk = self.desk
        with desk.lock, speaking(desk.language), ExitStack() as cleanup:
            for gesture in gestures:
                for upload in gesture.uploads:
                    cleanup.callback(upload.unlink, missing_ok=True)  # It may hold keys.
            desk.redraw()
            # The browser sends again what got no answer, though it may have arrived.
            if serial == self._last_serials.get(page):
                return
            self._last_serials[page] = serial
            for gesture in gestures:
                apply_gesture(desk, gesture)

    def watch(self, seen: Seen) -> dict[str, Any]:
        """Returns how the page and the output differ from what was seen. While a job runs, it waits for a change."""
        desk = self.desk
        html = ""
        answer: dict[str, Any] = {}
        with desk.lock:
            desk.effects = [effect for effect in desk.effects if effect["id"] not in seen.effects]
            self._wait_for_news(seen)
            with speaking(desk.language):
                was_up_to_date = seen.version == desk.version and not self._needs_drawing_now(seen)
                if desk.take_news() and was_up_to_date:
                    answer["is_news"] = True
                is_behind = seen.version != desk.version or self._needs_drawing_now(seen)
                if is_behind and self._drawing_due_at(seen) <= monotonic():
                    html = self._render(seen)
                    answer |= self._about_the_drawing(seen.page)
                if desk.feed and desk.feed.revision != seen.output:
                    answer["output"] = desk.feed.since(seen.output)
            answer["busy"] = desk.busy
        # Comparing long texts takes time, in which gestures and a job's events need not wait.
        if html:
            answer |= self._sent_drawings.changes(seen.page, seen.drawing, html)
        return answer

    def _wait_for_news(self, seen: Seen) -> None:
        deadline = monotonic() + _WAIT_SECONDS
        while not self._has_new_output(seen):
            seconds_left = min(self._drawing_due_at(seen), deadline) - monotonic()
            if seconds_left <= 0:
                return
            self.desk.lock.wait(seconds_left)

    def _needs_drawing_now(self, seen: Seen) -> bool:
        """Says whether the page is new, lost its link, was drawn before a restart, or waits to see a gesture."""
        awaits_a_gesture = seen.serial != self._last_serials.get(seen.page, 0)
        return seen.version < 0 or seen.drawn_by != self.desk.id or awaits_a_gesture

    def _drawing_due_at(self, seen: Seen) -> float:
        """Returns the time from which the page may be drawn again, on the clock of `monotonic`.

        It is 0 for at once, and infinite while a job runs but has changed nothing.
        """
        if self._needs_drawing_now(seen) or not self.desk.busy:
            return 0
        if seen.version == self.desk.version:
            return float("inf")
        return self._drawn_at + _REDRAW_SECONDS

    def _has_new_output(self, seen: Seen) -> bool:
        with speaking(self.desk.language):
            return self.desk.feed is not None and self.desk.feed.revision != seen.output

    def _render(self, seen: Seen) -> str:
        desk = self.desk
        if self._needs_drawing_now(seen):
            # Panels also show the history and files, whose changes nobody tells the desk.
            desk.canvas.clear()
        if desk.canvas.is_blank:
            # Every panel is about to be rendered, and one that shows a run then sets the feed again.
            desk.feed = None
        # The header lists the jobs of other desks too.
        desk.canvas.erase("shell")
        html = str(desk.panels["shell"].html())
        self._drawn_at = monotonic()
        return html

    def _about_the_drawing(self, page: str) -> dict[str, Any]:
        return {
            "drawn_by": self.desk.id,
            "version": self.desk.version,
            "serial": self._last_serials.get(page, 0),
            "effects": list(self.desk.effects),
        }
