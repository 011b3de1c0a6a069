"""This module gives stored steps their whole texts back. They keep only the start of each; the runs have the rest."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from workbench.conversations.step_record import KEPT_CHARS
from workbench.conversations.transcript import Said, Transcript
from workbench.types.conversation import ShownCall, Step, StepMessage
from workbench.types.record import Run

FindRun = Callable[[str], Run | None]


def with_whole_texts(steps: Sequence[Step], find_run: FindRun) -> list[Step]:
    """Returns the steps with whole messages, replies and calls. One whose run is gone stays as it is.

    A request holds the messages of the steps that it goes on from, so the last run of a chain often serves for all.
    """
    whole = []
    later_requests: dict[int, Sequence[Said]] = {}
    """For a step's number, the messages of a request that goes on from it."""
    for step in reversed(steps):
        request = later_requests.pop(step.number, [])
        filled = _filled(step, request, _echo_in(request, step), is_own=False)
        if filled is None and (run := find_run(step.run_id)):
            transcript = Transcript(run)
            request = transcript.messages
            reply = Said("assistant", transcript.reply.text, tuple(transcript.reply.calls))
            filled = _filled(step, request, reply, is_own=True)
        whole.append(filled or step)
        if step.relation == "next" and step.previous:
            later_requests[step.previous] = request
    return whole[::-1]


def _echo_in(request: Sequence[Said], step: Step) -> Said | None:
    """Returns the message after the step's own, which sends its reply back."""
    place = step.messages[-1].place + 1 if step.messages else len(request)
    return request[place] if place < len(request) and request[place].role == "assistant" else None


def _filled(step: Step, request: Sequence[Said], reply: Said | None, *, is_own: bool) -> Step | None:
    """Returns None if a text is missing. `is_own` says that the request and the reply are the step's own."""
    messages = []
    for message in step.messages:
        said = request[message.place] if message.place < len(request) else None
        # A conversation goes on though its system prompt changes, so a later one is no proof of this one.
        if message.role == "system" and not is_own:
            said = None
        messages.append(_whole(message, said, is_own=is_own))
    as_message = StepMessage(0, "assistant", step.reply, step.reply_chars, step.reply_tokens, calls=step.calls)
    whole_reply = _whole(as_message, reply, is_own=is_own)
    if whole_reply is None or None in messages:
        return None
    return replace(
        step,
        messages=list(filter(None, messages)),
        reply=whole_reply.text,
        reply_chars=whole_reply.chars,
        calls=whole_reply.calls,
    )


def _whole(message: StepMessage, said: Said | None, *, is_own: bool) -> StepMessage | None:
    may_have_cut_calls = any(len(call.arguments) >= KEPT_CHARS for call in message.calls)
    if message.is_echo or (message.chars == len(message.text) and not may_have_cut_calls):
        return message
    if said is None or not (is_own or _is_the_same(message, said)):
        return None
    calls = [ShownCall(call.name, call.arguments) for call in said.calls]
    return message._replace(text=said.text, chars=len(said.text), calls=calls)


def _is_the_same(message: StepMessage, said: Said) -> bool:
    calls = [ShownCall(call.name, call.arguments[:KEPT_CHARS]) for call in said.calls]
    return said.text.startswith(message.text) and len(said.text) == message.chars and calls == list(message.calls)
