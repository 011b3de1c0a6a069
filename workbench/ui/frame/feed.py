"""The marked output, sent to the browser as changes: a long stream then costs little, and a selection in it stays."""

import secrets
from typing import Any

from workbench.messages import language, shown
from workbench.types.prefix import shared_length
from workbench.types.record import Run
from workbench.views.marks import Piece, pieces


class Feed:
    def __init__(self, run: Run | None = None) -> None:
        self._id = secrets.token_hex(8)
        self._pieces = pieces(run) if run else []
        self._sent: tuple[str, list[Piece]] = "", []
        self._revision = 0

    @property
    def revision(self) -> str:
        return f"{self._id}-{language()}-{self._revision}"

    def update(self, run: Run) -> None:
        if (new := pieces(run)) != self._pieces:
            self._pieces = new
            self._revision += 1

    def append(self, channel: str, text: str) -> None:
        """Shows plain text at once. Its marks, and any other text, come with the next `update`."""
        if self._pieces and (last := self._pieces[-1]).attributes == {"data-channel": channel}:
            self._pieces = [*self._pieces[:-1], last._replace(text=last.text + text)]
            self._revision += 1

    def since(self, revision: str) -> dict[str, Any]:
        """What output.js must do to the revision that it shows: keep some pieces, edit the next, and add the rest."""
        follows = revision == self._sent[0] and revision.startswith(f"{self._id}-{language()}")
        old = self._sent[1] if follows else []
        new = self._pieces
        self._sent = self.revision, new
        kept = shared_length(old, new)
        edit = _edit(old[kept], new[kept]) if kept < min(len(old), len(new)) else None
        added = [(_worded(piece), piece.text) for piece in new[kept + bool(edit) :]]
        return {"revision": self.revision, "fresh": not follows, "kept": kept, "edit": edit, "added": added}


def _edit(old: Piece, new: Piece) -> tuple[dict[str, str], int, str]:
    """The new attributes, the UTF-16 units that stay, and the text that follows them."""
    same = old.text if new.text.startswith(old.text) else old.text[: shared_length(old.text, new.text)]
    return _worded(new), len(same.encode("utf-16-le", "surrogatepass")) // 2, new.text[len(same) :]


def _worded(piece: Piece) -> dict[str, str]:
    return {name: shown(value) for name, value in piece.attributes.items()}
