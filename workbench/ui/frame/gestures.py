"""This module holds the rule for all that a user does: it is done to the thing that was on show, and once.

The page may be behind the desk: a drawing is on its way, a duplicated tab has acted, or the server was restarted.
So each gesture says what it was made on. The panels go back to that thing, or the gesture is refused in words.
"""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from workbench.messages import say
from workbench.types.errors import InputError
from workbench.ui.frame.desk import Desk, FieldValue, PanelOnDesk


class Gesture(BaseModel):
    """This is one thing that the user did: an edit of a field or, where it has no `value`, a press of a button."""

    panel: str
    name: str
    value: FieldValue | None = None
    arguments: dict[str, Any] = {}
    uploads: list[Path] = []
    targets: dict[str, str] = {}
    """The `Panel.target` of each panel around the control, by the panel's name, the outermost first."""
    drawn_by: str = ""
    """The id of the desk that drew the control. It is empty if a restart would lose nothing that its panel needs."""
    is_repeat: bool = False
    """It is the second click of a double click, or the same press is still unanswered."""
    is_resent: bool = False
    """It is what a control holds, sent again to a server that was restarted."""
    is_secret: bool = False
    """It comes from a password box, so its text is not shown if the gesture is refused."""


def apply_gesture(desk: Desk, gesture: Gesture) -> None:
    """Carries the gesture out on the thing that it was made on, or has the desk say why it could not."""
    panel = desk.panels.get(gesture.panel)
    if panel and _adds_nothing(panel, gesture):
        return
    try:
        if panel is None:
            raise InputError(say("page.refused.gone"))
        _return_to_targets(desk, gesture)
    except InputError as error:
        _refuse(desk, gesture, error)
        return
    if gesture.value is None:
        desk.refusal = ""
        panel.perform(gesture.name, gesture.arguments | {"files": gesture.uploads})
    else:
        with panel.reporting():
            panel.set(gesture.name, gesture.value)


def _adds_nothing(panel: PanelOnDesk, gesture: Gesture) -> bool:
    """Says whether the gesture sets a value that the panel already has, or repeats a press by accident."""
    if gesture.is_resent:
        return gesture.value in (panel.value(gesture.name), panel.text(gesture.name))
    return gesture.is_repeat and not panel.may_repeat(gesture.name)


def _return_to_targets(desk: Desk, gesture: Gesture) -> None:
    """Makes each panel act on what it showed when the gesture was made. Raises InputError if one cannot."""
    # A field's gesture holds its whole value, but an action also rests on fields that a restart has emptied.
    if gesture.value is None and gesture.drawn_by not in ("", desk.id):
        raise InputError(say("page.refused.restarted"))
    for name, target in gesture.targets.items():
        if name not in desk.panels or not desk.panels[name].return_to(target):
            raise InputError(say("page.refused.gone"))


def _refuse(desk: Desk, gesture: Gesture, error: InputError) -> None:
    """Shows the refusal, with any text that was typed, so that the text is not lost."""
    desk.refusal = str(error)
    if isinstance(gesture.value, str) and gesture.value and not gesture.is_secret:
        desk.unplaced_texts[gesture.panel, gesture.name] = gesture.value
    desk.reveal("#refusal")
