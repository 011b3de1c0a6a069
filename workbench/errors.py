"""The errors that reach users as one line, without a traceback."""

from pydantic import ValidationError


class WorkbenchError(Exception):
    """Something failed for a reason that the message states in full."""


class InputError(WorkbenchError):
    """The user's input is at fault. The message starts with the field or file to mend."""


def name_the_field(error: ValidationError) -> str:
    """Pydantic's first complaint, as one line that starts with the field's dotted path."""
    first = error.errors()[0]
    path = ".".join(str(part) for part in first["loc"])
    message = "no such setting" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
    return f"{path}: {message}" if path else message
