"""This module tells how each conversation of a watched command went. Standard output is the command's alone."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlencode

from workbench.cli.terminal import tell
from workbench.conversations.assembly import conversation_of
from workbench.fixes.remedies import remedy
from workbench.fixes.window import window_advice
from workbench.messages import say
from workbench.storage.conversations import Conversations
from workbench.storage.store import Store
from workbench.types.conversation import Conversation

_REMEDIES_SHOWN = 3


class Verdicts(NamedTuple):
    has_any: bool
    are_clean: bool
    """There were calls, all were examined, none has a fault, and each conversation ends in a whole reply."""


def tell_verdicts(run_ids: Sequence[str], troubles: Sequence[str], page_url: str) -> Verdicts:
    """Tells the verdict on each conversation of these runs. `troubles` say what the proxy failed to record."""
    cleanness = [_tell_verdict(stored, run_ids=own, page_url=page_url) for stored, own in _conversations(run_ids)]
    for trouble in dict.fromkeys(troubles):
        tell(trouble)
    if troubles:
        tell(say("watch.incomplete"))
    elif not cleanness:
        tell(say("watch.no_call"))
    has_any = bool(cleanness)
    return Verdicts(has_any, are_clean=has_any and all(cleanness) and not troubles)


def _conversations(run_ids: Sequence[str]) -> Iterator[tuple[Conversation, list[str]]]:
    """Yields each stored conversation that has any of these runs, with those that it has."""
    watched = set(run_ids)
    told: set[str] = set()
    for run_id in run_ids:
        stored = None if run_id in told else Conversations().find(run_id)
        if stored:
            told.update(stored.runs)
            yield stored, [step for step in stored.runs if _is_among(step, watched)]


def _is_among(run_id: str, watched: set[str]) -> bool:
    """A reply's further choices are runs too, whose parent is the first."""
    return run_id in watched or Store().get(run_id).parent in watched


def _tell_verdict(stored: Conversation, run_ids: list[str], page_url: str) -> bool:
    """Tells one conversation's verdict, its fix and its link, and says whether it is proven clean."""
    # A second try of a command may join the conversation of the first, whose faults are not its own.
    other_steps = len(stored.steps) - len(run_ids)
    judged = conversation_of([Store().get(run_id) for run_id in run_ids]) if other_steps else stored
    tell(say("watch.conversation", id=stored.id, steps=len(judged.steps), verdict=judged.verdict))
    if other_steps:
        tell(say("watch.other_steps", count=other_steps))
    for mark in judged.marks:
        if mark.message != judged.verdict:
            tell(say("watch.mark", label=mark.label, message=mark.message))
    is_clean = not judged.first_fault and Store().get(run_ids[-1]).whole
    if not judged.first_fault and not is_clean:
        tell(say("watch.not_whole"))
    for advice in _fixes(judged):
        tell(say("cli.fix", fix=advice))
    if page_url:
        tell(say("watch.open", url=f"{page_url}?{urlencode({'conversation': stored.id})}"))
    return is_clean


def _fixes(conversation: Conversation) -> list[str]:
    """Returns what mends the first fault, then a window that holds every step, then what mends each mark."""
    fixes: list[str] = []
    first_fault = next((step for step in conversation.steps if step.is_faulty), None)
    largest = max(conversation.steps, key=lambda step: step.prompt_tokens)
    tightest = next((step for step in conversation.steps if step.loss), largest)
    for step in filter(None, [first_fault, tightest]):
        run = Store().get(step.run_id)
        if advice := window_advice(run, largest.prompt_tokens):
            fixes.append(advice.text)
        elif step is first_fault:
            fixes += [remedy(finding, run) for finding in run.findings[:_REMEDIES_SHOWN]]
    fixes += [mark.remedy for mark in conversation.marks]
    return list(dict.fromkeys(fixes))
