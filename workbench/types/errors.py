"""This module defines the errors that reach users as one line, without a traceback, and words their messages."""

from typing import NamedTuple

from pydantic import ValidationError

from workbench.messages import Message, say

_COMPLAINTS = {
    "common.no_such_setting": ("extra_forbidden",),
    "fields.missing": ("missing",),
    "fields.text": ("string_type", "string_unicode"),
    "fields.whole_number": ("int_type", "int_parsing", "int_from_float"),
    "fields.number": ("float_type", "float_parsing", "finite_number"),
    "fields.truth": ("bool_type", "bool_parsing"),
    "fields.list": ("list_type", "tuple_type"),
    "fields.table": ("dict_type", "model_type", "model_attributes_type"),
    "fields.empty": ("string_too_short",),
    "fields.choice": ("literal_error",),
    "fields.above": ("greater_than",),
    "fields.at_least": ("greater_than_equal",),
    "fields.below": ("less_than",),
    "fields.at_most": ("less_than_equal",),
}
"""Each message's code stands for these types of pydantic's errors."""
_CODE_OF_COMPLAINT = {kind: code for code, kinds in _COMPLAINTS.items() for kind in kinds}


class Complaint(NamedTuple):
    subject: str
    """The field, option or file to mend. It is empty if the message names none."""
    problem: str


class WorkbenchError(Exception):
    """Something failed for a reason that the message states in full."""

    @property
    def code(self) -> str:
        """The code of what is wrong, whichever field or file it is about."""
        problem = innermost(str(self)).problem
        return problem.code if isinstance(problem, Message) else ""


class InputError(WorkbenchError):
    """The user's input is at fault. The message starts with the field or file to mend: see `about`."""

    @property
    def field(self) -> str:
        """The field, option or file to mend, if the message names one."""
        return innermost(str(self)).subject


def about(subject: object, problem: str) -> Message:
    """Words a problem with a field, an option or a file, as `subject: problem`."""
    return say("common.about", subject=str(subject), problem=problem)


def innermost(message: str) -> Complaint:
    """Returns the last subject and the problem of a message that `about` made, also where several are nested."""
    subject = ""
    while isinstance(message, Message) and message.code == "common.about":
        subject = message.params["subject"]
        message = message.params["problem"]
    return Complaint(subject, message)


def name_the_field(error: ValidationError) -> str:
    """Returns pydantic's first complaint, as one line that starts with the field's dotted path."""
    first = error.errors()[0]
    path = ".".join(str(part) for part in first["loc"] if part != "[key]")
    context = first.get("ctx", {})
    if "expected" in context:
        context["expected"] = context["expected"].replace(" or ", ", ")
    code = _CODE_OF_COMPLAINT.get(first["type"])
    problem = say(code, **context) if code else str(context.get("error", first["msg"]))
    return about(path, problem) if path else problem
