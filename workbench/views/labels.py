"""This module gives the names by which the page knows a preset's settings."""

import re

from workbench.messages import say
from workbench.messages.catalogue import catalogue
from workbench.types.errors import WorkbenchError, about, innermost


def label_of(path: str) -> str:
    """Returns the label of the control that holds a dotted path. Anything else, such as a file's name, stays as is."""
    parts = re.sub(r"^decode\.(chat|tool)\.", "decode.", path).split(".")
    while parts:
        code = "setting." + ".".join(parts)
        if code in catalogue("en"):
            return say(code)
        parts.pop()
    return path


def labelled(error: WorkbenchError) -> str:
    """Returns the error's message, with a label in place of a setting's path."""
    subject, problem = innermost(str(error))
    label = label_of(subject)
    return str(error) if label == subject else about(label, problem)


def exactness(exact: bool) -> str:
    return say("view.exact" if exact else "view.estimated")
