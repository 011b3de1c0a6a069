"""This module keeps the HTML of each panel on show, so that a job's progress renders only the panels that show it."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from markupsafe import Markup


class _DrawnPanel(NamedTuple):
    html: Markup
    given: Mapping[str, Any]
    """The values that the panel around it passed in."""
    inner_panels: set[str]
    """The names of the panels that were drawn inside it, at any depth."""


class Canvas:
    """This is a cache of rendered panels, by name. A panel that is erased from it is rendered again when next drawn."""

    def __init__(self) -> None:
        self._drawn: dict[str, _DrawnPanel] = {}
        self._open_panels: list[set[str]] = []
        """For each panel that is being rendered now, the outermost first, the inner panels that it has so far."""

    @property
    def is_blank(self) -> bool:
        return not self._drawn

    def clear(self) -> None:
        self._drawn.clear()

    def erase(self, name: str) -> None:
        """Forgets one panel's HTML, and that of the panels around it. Those inside it are kept."""
        outer_panels = [other for other, drawn in self._drawn.items() if name in drawn.inner_panels]
        for stale in (name, *outer_panels):
            self._drawn.pop(stale, None)

    def erase_with_contents(self, name: str) -> None:
        """Forgets the HTML of a panel, of those around it and of those inside it."""
        drawn = self._drawn.get(name)
        inner_panels = drawn.inner_panels if drawn else set()
        for stale in (name, *inner_panels):
            self.erase(stale)

    def draw(self, name: str, given: Mapping[str, Any], render: Callable[[], Markup]) -> Markup:
        """Returns the panel's HTML. It calls `render` only if none is kept for the same `given` values."""
        drawn = self._drawn.get(name)
        if drawn is None or drawn.given != given:
            inner_panels: set[str] = set()
            self._open_panels.append(inner_panels)
            try:
                drawn = _DrawnPanel(render(), given, inner_panels)
            finally:
                self._open_panels.pop()
            self._drawn[name] = drawn
        if self._open_panels:
            self._open_panels[-1].update({name}, drawn.inner_panels)
        return drawn.html
