"""This panel of the Reproduce tab shows a paste part by part, and lets the user say what a part or a selection is."""

import hashlib
from collections.abc import Callable
from typing import Any

from workbench.capture.corrections import RoleCorrections, roles_of
from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.types.ticket import ROLES, Role
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.views.paste import Span, rows_of

_UNFOLDED_AT_ONCE = 10_000


class PasteParts(Panel):
    template = "reproduce/paste"

    def __init__(
        self, desk: Desk, name: str, subject: Callable[[], Run], apply: Callable[[RoleCorrections], None]
    ) -> None:
        super().__init__(desk, name)
        self._subject = subject
        self._apply = apply
        self.paste = ""
        """The paste with its keys blanked. Every span counts code points into it."""
        self._digest = ""
        self._unfolded: list[Span] = []
        self._earlier_roles: list[dict[Span, Role]] = []
        """The user's roles as they stood before each change, for Undo."""

    def target(self) -> str:
        return self._digest

    def show(self, paste: str) -> None:
        self.paste = paste
        self._digest = hashlib.sha256(paste.encode()).hexdigest()
        self._unfolded = []
        self._earlier_roles = []
        self.problem = None

    def context(self) -> dict[str, Any]:
        run = self._subject()
        assert run.capture
        return {
            "rows": rows_of(self.paste, run.capture, self._unfolded),
            "roles": ROLES if run.capture.parts else (),
            "can_undo": bool(self._earlier_roles or roles_of(run)),
        }

    def set(self, name: str, value: FieldValue) -> None:
        """Takes a choice from a part's list of roles. The list is named by the part's span, as in "12:80"."""
        start, _, end = name.partition(":")
        self.perform("mark", {"start": start, "end": end, "role": value})

    @action
    def mark(self, start: int, end: int, role: Role) -> None:
        """Gives a role to a part, or to any text that was selected."""
        self._check(start, end)
        if not self.paste[start:end].strip():
            raise InputError(say("reproduce.parts.nothing_selected"))
        before = roles_of(self._subject())
        self._apply({(start, end): role})
        if roles_of(self._subject()) != before:
            self._earlier_roles.append(before)

    @action
    @repeatable
    def undo(self) -> None:
        """Takes back the last change. Those from before this import are taken back all at once."""
        restored = self._earlier_roles[-1] if self._earlier_roles else {}
        self._apply({(0, len(self.paste)): None, **restored})
        self._earlier_roles = self._earlier_roles[:-1]

    @action
    def unfold(self, start: int, end: int) -> None:
        """Shows more of a folded span, at both of its ends."""
        self._check(start, end)
        self._unfolded.append((start, min(start + _UNFOLDED_AT_ONCE, end)))
        self._unfolded.append((max(end - _UNFOLDED_AT_ONCE, start), end))

    def _check(self, start: int, end: int) -> None:
        if not 0 <= start < end <= len(self.paste):
            raise InputError(say("page.stale_button"))
