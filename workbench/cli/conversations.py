"""The command `conversations`, which lists stored conversations, shows one step by step, or deletes one."""

import json
from itertools import islice
from typing import Annotated

import typer

from workbench.cli.model_options import JsonFlag
from workbench.cli.terminal import print_json, show, tell
from workbench.conversations.wording import part_label
from workbench.fixes.window import window_advice
from workbench.messages import say
from workbench.storage.conversations import Conversations, Listed
from workbench.storage.store import Store
from workbench.types.conversation import Conversation
from workbench.types.errors import InputError, about

_LISTED = 50


def conversations(
    conversation_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A conversation's id, or that of any of its runs.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=2**31, metavar="N", help="Default: 50, or all with --json.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete this conversation, with all its runs.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List conversations, the latest first, or show the steps of one."""
    stored = Conversations()
    if conversation_id is None and delete:
        raise InputError(about("ID", say("conversations.cli.name_one")))
    if conversation_id is None:
        _list(stored, limit, as_json=as_json)
    elif delete:
        tell(say("cli.deleted", count=stored.delete(conversation_id)))
    elif as_json:
        _print_object(stored.get(conversation_id))
    else:
        _show_steps(stored.get(conversation_id))


def _list(stored: Conversations, limit: int | None, *, as_json: bool) -> None:
    held = (listed for listed in stored.each() if not listed.is_alone)
    for listed in islice(held, limit if as_json else limit or _LISTED):
        if as_json:
            _print_object(listed)
        else:
            show(say("conversations.cli.listed", id=listed.id, count=listed.steps, verdict=listed.verdict))


def _print_object(conversation: Conversation | Listed) -> None:
    fields = {name: getattr(conversation, name) for name in ("id", "runs", "verdict", "first_fault")}
    print_json(json.dumps(fields, ensure_ascii=False))


def _show_steps(conversation: Conversation) -> None:
    show(conversation.verdict)
    for step in conversation.steps:
        tokens = say(f"conversations.cli.{'counted' if step.is_counted else 'estimated'}", count=step.prompt_tokens)
        show(say("conversations.cli.step", number=step.number, id=step.run_id, tokens=tokens, verdict=step.verdict))
    for mark in conversation.marks:
        show(say("conversations.verdict.sentences", sentences=[mark.message, mark.remedy]))
    parts = [
        say("conversations.cli.part", part=part_label(large.part), tokens=large.tokens)
        for large in conversation.largest
    ]
    if parts:
        show(say("conversations.cli.largest", parts=parts))
    first_loss = next((step for step in conversation.steps if step.loss), None)
    run = Store().find(first_loss.run_id) if first_loss else None
    if run and (advice := window_advice(run, max(step.prompt_tokens for step in conversation.steps))):
        show(advice.text)
