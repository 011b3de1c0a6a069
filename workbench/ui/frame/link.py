"""The two calls that the browser makes: one says what the user did, the other waits for what to draw."""

from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

from pydantic import BaseModel

from workbench.messages import speaking
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import FieldValue

_WAIT_SECONDS = 2
_REDRAW_SECONDS = 0.2
"""Between two redraws for a job. What the user did is drawn at once."""


class Gesture(BaseModel):
    """A field that was typed in, or with no `value` an action."""

    panel: str
    name: str
    value: FieldValue | None = None
    arguments: dict[str, Any] = {}
    uploads: list[Path] = []


class Seen(BaseModel):
    """What the browser shows now."""

    version: int = -1
    serial: int = 0
    output: str = ""


class Link:
    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._serial, self._drawn_at = 0, 0.0

    def act(self, gestures: list[Gesture], serial: int) -> None:
        """`serial` comes back with each drawing, so that the browser knows which of its edits that holds."""
        desk = self.desk
        with desk.lock, speaking(desk.language):
            # The browser sends again what got no answer, though it may have arrived.
            repeated, self._serial = serial == self._serial, serial
            desk.redraw()
            for gesture in [] if repeated else gestures:
                self._apply(gesture)

    def _apply(self, gesture: Gesture) -> None:
        with ExitStack() as cleanup:
            for upload in gesture.uploads:
                cleanup.callback(upload.unlink, missing_ok=True)  # It may hold keys.
            if (panel := self.desk.panels.get(gesture.panel)) is None:
                return
            if gesture.value is None:
                panel.perform(gesture.name, gesture.arguments | {"files": gesture.uploads})
            else:
                with panel.reporting():
                    panel.set(gesture.name, gesture.value)

    def watch(self, seen: Seen) -> dict[str, Any]:
        """Waits a little, while a job runs, for the page or the output to differ from what the browser has seen."""
        desk, deadline = self.desk, monotonic() + _WAIT_SECONDS
        with desk.lock:
            while (wait := min(self._due(seen), deadline) - monotonic()) > 0 and not self._has_output(seen):
                desk.lock.wait(wait)
            is_behind = (seen.version, seen.serial) != (desk.version, self._serial)
            with speaking(desk.language):
                answer = self._drawing() if is_behind and self._due(seen) <= monotonic() else {}
                if desk.feed and desk.feed.revision != seen.output:
                    answer["output"] = desk.feed.since(seen.output)
            return answer | {"busy": desk.busy}

    def _due(self, seen: Seen) -> float:
        if seen.serial != self._serial or seen.version < 0 or not self.desk.busy:
            return 0
        return self._drawn_at + _REDRAW_SECONDS if seen.version != self.desk.version else float("inf")

    def _has_output(self, seen: Seen) -> bool:
        with speaking(self.desk.language):
            return self.desk.feed is not None and self.desk.feed.revision != seen.output

    def _drawing(self) -> dict[str, Any]:
        desk = self.desk
        desk.feed = None
        html = desk.panels["shell"].html()
        effects, desk.effects, self._drawn_at = desk.effects, [], monotonic()
        return {"html": html, "version": desk.version, "serial": self._serial, "effects": effects}
