"""This module recovers the evidence that earlier releases kept only in a run's verdict.

Without it, a run that they stored would be concluded differently when it is finished again.
"""

from collections.abc import Iterator

from workbench.messages import Message, say
from workbench.types.record import Run
from workbench.types.rounds import Reported

_REPORTED_BY_CODE = {
    "capture.verdict.nothing_came": Reported(nothing_came=True),
    "capture.verdict.no_reply": Reported(lacks_reply=True),
    "capture.verdict.only_a_reason": Reported(lacks_reply=True),
    "capture.verdict.ask_for_reply": Reported(lacks_reply=True),
    "capture.verdict.ask_for_server_log": Reported(lacks_reply=True),
    "capture.verdict.only_a_request": Reported(lacks_reply=True, has_request=True),
    "capture.verdict.prompt_dropped": Reported(lacks_reply=True, prompt_dropped=True),
    "capture.verdict.has_gaps": Reported(has_gaps=True),
    "capture.verdict.cannot_check": Reported(has_gaps=True),
}
_GAVE_UP_CODES = ("engine.gave_up.", "capture.verdict.log_ends")


def recover_evidence(run: Run) -> None:
    """Sets `gave_up` and the last round's `reported` from the codes in the verdict, unless they are set."""
    messages = list(_messages_in(run.verdict))
    clauses = [message for message in messages if message.code.startswith(_GAVE_UP_CODES)]
    if clauses and not run.gave_up:
        run.gave_up = say("common.clauses", clauses=clauses)
    last = run.rounds[-1]
    if last.reported:
        return
    for message in messages:
        if message.code == "capture.verdict.unfinished_json":
            # A run keeps the parser's stages only if it shows a reply.
            last.reported = Reported(json_left_open=True, lacks_reply=not run.stages)
        elif message.code in _REPORTED_BY_CODE:
            last.reported = _REPORTED_BY_CODE[message.code].model_copy()


def _messages_in(value: object) -> Iterator[Message]:
    """Yields a message, and every message among its parameters."""
    if isinstance(value, Message):
        yield value
        yield from _messages_in(list(value.params.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _messages_in(item)
