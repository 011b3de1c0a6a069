"""The two calls that the browser makes: one says what the user did, the other waits for what to draw."""

from contextlib import ExitStack
from time import monotonic
from typing import Any

from pydantic import BaseModel

from workbench.messages import speaking
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.gestures import Gesture, apply_gesture

_WAIT_SECONDS = 2
_REDRAW_SECONDS = 0.2
"""Between two redraws for a job. What the user did is drawn at once."""


class Seen(BaseModel):
    """What the browser shows now."""

    page: str = ""
    """A duplicated tab has the same desk, and counts its own serials."""
    drawn_by: str = ""
    version: int = -1
    serial: int = 0
    output: str = ""
    effects: list[str] = []
    """The ids of those that it has carried out."""


class Link:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._serials: dict[str, int] = {}
        """The last one of each page."""
        self._drawn_at = 0.0

    def act(self, gestures: list[Gesture], serial: int, page: str = "") -> None:
        """`serial` comes back with each drawing, so that the browser knows which of its edits that holds."""
        desk = self.desk
        with desk.lock, speaking(desk.language), ExitStack() as cleanup:
            for gesture in gestures:
                for upload in gesture.uploads:
                    cleanup.callback(upload.unlink, missing_ok=True)  # It may hold keys.
            desk.redraw()
            # The browser sends again what got no answer, though it may have arrived.
            if serial == self._serials.get(page):
                return
            self._serials[page] = serial
            for gesture in gestures:
                apply_gesture(desk, gesture)

    def watch(self, seen: Seen) -> dict[str, Any]:
        """Waits a little, while a job runs, for the page or the output to differ from what the browser has seen."""
        desk = self.desk
        deadline = monotonic() + _WAIT_SECONDS
        with desk.lock:
            desk.effects = [effect for effect in desk.effects if effect["id"] not in seen.effects]
            while (wait := min(self._due(seen), deadline) - monotonic()) > 0 and not self._has_output(seen):
                desk.lock.wait(wait)
            is_behind = seen.version != desk.version or self._needs_drawing_now(seen)
            with speaking(desk.language):
                answer = self._drawing(seen.page) if is_behind and self._due(seen) <= monotonic() else {}
                if desk.feed and desk.feed.revision != seen.output:
                    answer["output"] = desk.feed.since(seen.output)
            return answer | {"busy": desk.busy}

    def _needs_drawing_now(self, seen: Seen) -> bool:
        return seen.version < 0 or seen.drawn_by != self.desk.id or seen.serial != self._serials.get(seen.page, 0)

    def _due(self, seen: Seen) -> float:
        if self._needs_drawing_now(seen) or not self.desk.busy:
            return 0
        return self._drawn_at + _REDRAW_SECONDS if seen.version != self.desk.version else float("inf")

    def _has_output(self, seen: Seen) -> bool:
        with speaking(self.desk.language):
            return self.desk.feed is not None and self.desk.feed.revision != seen.output

    def _drawing(self, page: str) -> dict[str, Any]:
        desk = self.desk
        desk.feed = None
        html = desk.panels["shell"].html()
        self._drawn_at = monotonic()
        return {
            "html": html,
            "drawn_by": desk.id,
            "version": desk.version,
            "serial": self._serials.get(page, 0),
            "effects": list(desk.effects),
        }
