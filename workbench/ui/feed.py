"""The marked output as a log that only grows. While a run streams, the browser asks for its new end.

Gradio's own updates would not do: each of them costs the browser time for every control on the page.
"""

import secrets
import threading
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from workbench.types.prefix import shared_length
from workbench.types.record import Run
from workbench.views.marks import Piece, pieces

_WAIT_SECONDS = 1
_feeds: WeakValueDictionary[str, "Feed"] = WeakValueDictionary()


class FeedChange(NamedTuple):
    """output.js applies it."""

    pieces_kept: int
    edit: tuple[dict[str, str], int, str] | None
    """Of the next piece, in place, so that a selection stays: its attributes, the UTF-16 units kept, and new text."""
    added: list[Piece]


class Feed:
    def __init__(self) -> None:
        self._id, self._grown = secrets.token_hex(16), threading.Condition()
        self._log: list[FeedChange] = []
        self._shown: list[Piece] = []
        _feeds[self._id] = self

    def update(self, run: Run) -> None:
        new = pieces(run)
        if new != self._shown or not self._log:
            self._show(new)

    def begin(self) -> None:
        """Empties the box."""
        self._show([])

    @property
    def begun(self) -> bool:
        return bool(self._log)

    def _show(self, new: list[Piece]) -> None:
        with self._grown:
            self._log.append(_change(self._shown, new))
            self._grown.notify_all()
        self._shown = new

    def after(self, count: int) -> list[FeedChange]:
        """Waits a little for changes past the first `count`."""
        with self._grown:
            self._grown.wait_for(lambda: len(self._log) > count, _WAIT_SECONDS)
            return self._log[count:]

    @property
    def live(self) -> dict[str, Any]:
        """The output's value that makes the browser follow the log."""
        return {"id": self._id}

    @property
    def whole(self) -> dict[str, Any]:
        """The value that ends the following, and holds whatever the browser may have missed."""
        return {"id": self._id, "log": list(self._log)}


def changes(asked: tuple[str, int]) -> list[FeedChange] | None:
    """What the browser calls. None once the feed's job is over."""
    feed = _feeds.get(asked[0])
    return feed.after(asked[1]) if feed else None


def _change(old: list[Piece], new: list[Piece]) -> FeedChange:
    same = shared_length(old, new)
    if same == min(len(old), len(new)):
        return FeedChange(same, None, new[same:])
    before, (attributes, now) = old[same].text, new[same]
    kept = before if now.startswith(before) else before[: shared_length(before, now)]
    return FeedChange(same, (attributes, len(kept.encode("utf-16-le")) // 2, now[len(kept) :]), new[same + 1 :])
