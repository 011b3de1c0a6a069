"""This panel of the Reproduce tab shows a paste part by part, and lets the user say what a part or a selection is."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.capture.corrections import Corrections, RoleCorrections, corrections_of, roles_of
from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.types.ticket import ROLES, Role
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable
from workbench.views.paste import Span, rows_of

_UNFOLDED_AT_ONCE = 10_000


class _Choices(NamedTuple):
    """This is what a change of role replaces, and Undo brings back."""

    roles: dict[Span, Role]
    typed_reply: list[str] | None


class PasteParts(Panel):
    template = "reproduce/paste"

    def __init__(
        self, desk: Desk, name: str, subject: Callable[[], Run], apply: Callable[[Corrections, RoleCorrections], None]
    ) -> None:
        super().__init__(desk, name)
        self._subject = subject
        self._apply = apply
        self.paste = ""
        """The paste with its keys blanked. Every span counts code points into it."""
        self._digest = ""
        self._unfolded: list[Span] = []
        self._earlier: list[_Choices] = []
        """The user's choices as they stood before each change, for Undo."""

    def target(self) -> str:
        return self._digest

    def show(self, paste: str) -> None:
        self.paste = paste
        self._digest = hashlib.sha256(paste.encode()).hexdigest()
        self._unfolded = []
        self._earlier = []
        self.problem = None

    def context(self) -> dict[str, Any]:
        run = self._subject()
        assert run.capture
        return {
            "rows": rows_of(self.paste, run.capture, self._unfolded),
            "roles": ROLES if run.capture.parts else (),
            "can_undo": bool(self._earlier or roles_of(run)),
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
        before = self._choices()
        # A reply that was typed into the form would outrank this one.
        self._apply({"reply": None} if role == "reply" else {}, {(start, end): role})
        if self._choices() != before:
            self._earlier.append(before)

    @action
    @repeatable
    def undo(self) -> None:
        """Takes back the last change. Those from before this import are taken back all at once."""
        restored = self._earlier[-1] if self._earlier else _Choices({}, None)
        typed = {} if restored.typed_reply is None else {"reply": restored.typed_reply}
        self._apply(typed, {(0, len(self.paste)): None, **restored.roles})
        self._earlier = self._earlier[:-1]

    @action
    def unfold(self, start: int, end: int) -> None:
        """Shows more of a folded span, at both of its ends."""
        self._check(start, end)
        self._unfolded.append((start, min(start + _UNFOLDED_AT_ONCE, end)))
        self._unfolded.append((max(end - _UNFOLDED_AT_ONCE, start), end))

    def _choices(self) -> _Choices:
        run = self._subject()
        return _Choices(roles_of(run), corrections_of(run).get("reply"))

    def _check(self, start: int, end: int) -> None:
        if not 0 <= start < end <= len(self.paste):
            raise InputError(say("page.stale_button"))
