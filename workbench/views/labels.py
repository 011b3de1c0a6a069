"""The names by which the page knows a preset's settings."""

import re

from workbench.messages import say
from workbench.messages.catalogue import catalogue
from workbench.types.errors import WorkbenchError, about, innermost


def label_of(path: str) -> str:
    """The label of the control that holds a dotted path. Anything else, such as a file's name, stays as it is."""
    parts = re.sub(r"^decode\.(chat|tool)\.", "decode.", path).split(".")
    codes = (f"setting.{'.'.join(parts[:length])}" for length in range(len(parts), 0, -1))
    return next((say(code) for code in codes if code in catalogue("en")), path)


def labelled(error: WorkbenchError) -> str:
    """The error's message, with a label in place of a setting's path."""
    subject, problem = innermost(str(error))
    return str(error) if label_of(subject) == subject else about(label_of(subject), problem)


def exactness(exact: bool) -> str:
    return say("view.exact" if exact else "view.estimated")
