"""This module names a draft's examples and messages, so that a gesture cannot land on one that took another's place.

A name is the row's place and a digest of what it holds. So it means the same in every tab, and after a restart.
"""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.ui.bench.draft import Form
from workbench.ui.bench.drafts import Drafts


class Rows:
    def __init__(self, drafts: Drafts) -> None:
        self._drafts = drafts
        self._earlier_names: dict[str, set[str]] = {}
        """Each row's names before it was typed in, by its name now. The page is often a few keystrokes behind."""

    def name(self, blocks: str, index: int) -> str:
        """Returns the name of a row. `blocks` is the list that it is in: "examples" or "messages"."""
        return _names(self._drafts.current.form)[blocks, index]

    def has(self, name: str) -> bool:
        """Says whether a row of the current draft has this name, or had it before it was typed in."""
        names_now = _names(self._drafts.current.form).values()
        return any(name == now or name in self._earlier_names.get(now, ()) for now in names_now)

    @contextmanager
    def typing(self) -> Iterator[None]:
        """Lets each row that changes inside the block keep its earlier names."""
        before = _names(self._drafts.current.form)
        yield
        for place, name in _names(self._drafts.current.form).items():
            earlier = before.get(place, name)
            if earlier != name:
                self._earlier_names[name] = self._earlier_names.pop(earlier, set()) | {earlier}


def _names(form: Form) -> dict[tuple[str, int], str]:
    """Returns each row's name, by its list and its index."""
    names = {}
    for blocks in ("examples", "messages"):
        for index, row in enumerate(form["prompt"][blocks]):
            names[blocks, index] = f"{blocks} {index} {_digest(row)}"
    return names


def _digest(row: object) -> str:
    # `assets/js/controls.js` knows a digest by these 16 digits.
    return hashlib.sha256(json.dumps(row, sort_keys=True).encode()).hexdigest()[:16]
