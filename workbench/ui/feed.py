"""The marked output as a log that only grows, since Gradio sends just the new end of a string."""

import json
import secrets
from os.path import commonprefix

from workbench.record import Run
from workbench.views.marks import Piece, pieces


class Feed:
    """Each line says how many pieces stay, how the last of them changes, and which follow. output.js applies it."""

    def __init__(self) -> None:
        self._id, self._log = secrets.token_hex(6), ""
        self._shown: list[Piece] = []

    def update(self, run: Run) -> None:
        old, new = self._shown, pieces(run)
        if old == new:
            return
        same = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
        record: list[object] = [same, None, "", new[same:]]
        if same < min(len(old), len(new)) and old[same].attributes == new[same].attributes:
            kept = commonprefix([old[same].text, new[same].text])  # noqa: RUF071 - these are no paths
            # JavaScript counts UTF-16 units.
            record = [same + 1, len(kept.encode("utf-16-le")) // 2, new[same].text[len(kept) :], new[same + 1 :]]
        self._log += json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n"
        self._shown = new

    @property
    def value(self) -> dict[str, str]:
        return {"id": self._id, "log": self._log}
