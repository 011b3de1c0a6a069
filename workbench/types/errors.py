"""The errors that reach users as one line, without a traceback."""

from pydantic import ValidationError

from workbench.messages import Message, say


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
        subject, message = message.params["subject"], message.params["problem"]
    return subject, message


def name_the_field(error: ValidationError) -> str:
    """Pydantic's first complaint, as one line that starts with the field's dotted path."""
    first = error.errors()[0]
    path = ".".join(str(part) for part in first["loc"])
    raised = first.get("ctx", {}).get("error", first["msg"])
    problem = say("common.no_such_setting") if first["type"] == "extra_forbidden" else str(raised)
    return about(path, problem) if path else problem
