"""The errors that reach users as one line, without a traceback."""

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


class WorkbenchError(Exception):
    """Something failed for a reason that the message states in full."""

    @property
    def code(self) -> str:
        """The code of what is wrong, whichever field or file it is about."""
        return problem.code if isinstance(problem := innermost(str(self))[1], Message) else ""


class InputError(WorkbenchError):
    """The user's input is at fault. The message starts with the field or file to mend: see `about`."""

    @property
    def field(self) -> str:
        """The field, option or file to mend, if the message names one."""
        return innermost(str(self))[0]


def about(subject: object, problem: str) -> Message:
    """A problem with a field, an option or a file, as `subject: problem`."""
    return say("common.about", subject=str(subject), problem=problem)


def innermost(message: str) -> tuple[str, str]:
    """The last subject and the problem of a message that `about` made, also where several are nested."""
    subject = ""
    while isinstance(message, Message) and message.code == "common.about":
        subject = message.params["subject"]
        message = message.params["problem"]
    return subject, message


def name_the_field(error: ValidationError) -> str:
    """Pydantic's first complaint, as one line that starts with the field's dotted path."""
    first = error.errors()[0]
    path = ".".join(str(part) for part in first["loc"] if part != "[key]")
    context = first.get("ctx", {})
    if "expected" in context:
        context["expected"] = context["expected"].replace(" or ", ", ")
    code = next((code for code, kinds in _COMPLAINTS.items() if first["type"] in kinds), None)
    problem = say(code, **context) if code else str(context.get("error", first["msg"]))
    return about(path, problem) if path else problem
