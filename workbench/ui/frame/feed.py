"""This module sends a run's marked output as changes, so a long stream costs little and a selection in it stays."""

import secrets
from typing import Any

from workbench.messages import language, shown
from workbench.types.prefix import shared_length
from workbench.types.record import Run
from workbench.ui.frame.changes import utf16_length
from workbench.views.marks import Piece, pieces


class Feed:
    """This is one run's output as pieces: stretches of text, each with the attributes of its `<span>`.

    It remembers the pieces that it sent last, so that it can send only what differs from them.
    """

    def __init__(self, run: Run | None = None) -> None:
        self._id = secrets.token_hex(8)
        self._pieces = pieces(run) if run else []
        self._sent_revision = ""
        self._sent_pieces: list[Piece] = []
        self._revision = 0

    @property
    def revision(self) -> str:
        """Returns a name for the present state of the pieces. The browser sends back the one that it shows."""
        return f"{self._id}-{language()}-{self._revision}"

    def update(self, run: Run) -> None:
        new_pieces = pieces(run)
        if new_pieces != self._pieces:
            self._pieces = new_pieces
            self._revision += 1

    def append(self, channel: str, text: str) -> None:
        """Adds streamed text to the last piece at once, if that piece is unmarked text of the same channel.

        Otherwise the text waits for the next `update`, which also brings the marks.
        """
        if not self._pieces:
            return
        last = self._pieces[-1]
        if last.attributes == {"data-channel": channel}:
            self._pieces = [*self._pieces[:-1], last._replace(text=last.text + text)]
            self._revision += 1

    def since(self, revision: str) -> dict[str, Any]:
        """Returns what output.js must do to the revision on show: keep some pieces, edit the next, add the rest."""
        is_in_this_language = revision.startswith(f"{self._id}-{language()}")
        follows = revision == self._sent_revision and is_in_this_language
        old = self._sent_pieces if follows else []
        new = self._pieces
        self._sent_revision = self.revision
        self._sent_pieces = new
        kept = shared_length(old, new)
        edit = _edit(old[kept], new[kept]) if kept < min(len(old), len(new)) else None
        first_added = kept + 1 if edit else kept
        added = [(_shown_attributes(piece), piece.text) for piece in new[first_added:]]
        return {"revision": self.revision, "fresh": not follows, "kept": kept, "edit": edit, "added": added}


def _edit(old: Piece, new: Piece) -> tuple[dict[str, str], int, str]:
    """Returns the new attributes, the UTF-16 units that stay, and the text that follows them."""
    same = old.text if new.text.startswith(old.text) else old.text[: shared_length(old.text, new.text)]
    return _shown_attributes(new), utf16_length(same), new.text[len(same) :]


def _shown_attributes(piece: Piece) -> dict[str, str]:
    return {name: shown(value) for name, value in piece.attributes.items()}
