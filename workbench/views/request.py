"""This module lays a request out as its messages, in any API, and marks those that the model never saw."""

import json
from itertools import groupby
from typing import Literal, NamedTuple

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.turns import json_text, names_of_results
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.diagnosis.faults import all_codes
from workbench.prompt.estimate import estimate
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.schemas import Json

Loss = Literal["none", "whole", "part"]

_AT_EACH_EDGE = 2
"""So many messages stay open at each end of a stretch."""
_LEAST_FOLDED = 6
"""Fewer messages than this are not worth a fold."""


class ShownMessage(NamedTuple):
    number: int
    """It counts from 1."""
    role: str
    tool: str
    """The tool whose result this is, if it is one."""
    text: str
    """Its words, then its calls, a line for each."""
    media: list[str]
    """The types of its parts that are not text."""
    loss: Loss
    seen_from: int = 0
    """In a message that lost a part, the model read from about this character on."""


class Stretch(NamedTuple):
    """These are neighbouring messages with the same loss. A browser does not lay out those that are folded."""

    messages: list[ShownMessage]
    is_folded: bool


class ShownRequest(NamedTuple):
    stretches: list[Stretch]
    message_count: int
    tools: list[str]
    definitions: str
    fit: PromptFit


def shown_request(run: Run, round_: Round) -> ShownRequest:
    """Returns a round's request, with long stretches folded."""
    shape = APIS[run.capture.api if run.capture else "chat"]
    turns = shape.messages(round_.request)
    fit = round_.prompt_fit or PromptFit()
    lost = set(fit.lost_indexes)
    tools = names_of_results(turns)
    messages = [
        ShownMessage(
            number=index + 1,
            role=string(turn.get("role")),
            tool=tools.get(index, ""),
            text=_text_of(turn),
            media=_media_in(turn),
            loss="whole" if index in lost else "none",
        )
        for index, turn in enumerate(turns)
    ]
    if fit.cut_inside is not None and 0 <= fit.cut_inside < len(messages):
        cut = messages[fit.cut_inside]
        messages[fit.cut_inside] = cut._replace(loss="part", seen_from=_seen_from(cut, messages, round_, fit))
    functions = shape.functions(round_.request) or []
    return ShownRequest(
        stretches=_in_stretches(messages),
        message_count=len(messages),
        tools=[string(function.get("name")) for function in functions],
        definitions="\n".join(json.dumps(function, ensure_ascii=False) for function in functions),
        fit=fit,
    )


def round_that_lost(run: Run) -> int | None:
    """Returns the index of the first round whose prompt lost something, or None if the run's lost nothing."""
    for index, round_ in enumerate(run.rounds):
        if any(finding.code == "prompt_dropped" for finding in round_.findings):
            return index
    return 0 if run.rounds and "prompt_dropped" in all_codes(run) else None


def _text_of(turn: Json) -> str:
    lines = [text_of(turn.get("content"))]
    for call in tables(turn.get("tool_calls")):
        function = table(call.get("function"))
        arguments = string(json_text(function.get("arguments", "")))
        lines.append(f"{string(function.get('name'))}({arguments})")
    return "\n".join(filter(None, lines))


def _media_in(turn: Json) -> list[str]:
    return [string(part.get("type")) for part in tables(turn.get("content")) if "text" not in part]


def _seen_from(cut: ShownMessage, messages: list[ShownMessage], round_: Round, fit: PromptFit) -> int:
    """Estimates where the model began to read a message, since a server keeps the end of a prompt that it cuts.

    It is 0 where the counts do not tell.
    """
    estimated = round_.budget.prompt
    if not fit.seen or not estimated:
        return 0
    beside = [message.text for message in messages if message.loss == "none" and message is not cut]
    own_tokens, *other_tokens = estimate([cut.text, *beside]).tokens
    if not fit.lost_tools:
        other_tokens.append(round_.budget.parts.get("tools", 0))
    # The server's count is brought to the scale of the estimates.
    seen = fit.seen * estimated / (fit.sent or estimated)
    kept_tokens = seen - sum(other_tokens)
    if not 0 < kept_tokens < own_tokens:
        return 0
    return int(len(cut.text) * (1 - kept_tokens / own_tokens))


def _in_stretches(messages: list[ShownMessage]) -> list[Stretch]:
    """Returns the messages in stretches. What stays open is the ends and the edges of each loss."""
    stretches = []
    for _, alike in groupby(messages, key=lambda message: message.loss):
        neighbours = list(alike)
        middle = neighbours[_AT_EACH_EDGE:-_AT_EACH_EDGE]
        if len(middle) < _LEAST_FOLDED:
            stretches.append(Stretch(neighbours, is_folded=False))
            continue
        stretches += [
            Stretch(neighbours[:_AT_EACH_EDGE], is_folded=False),
            Stretch(middle, is_folded=True),
            Stretch(neighbours[-_AT_EACH_EDGE:], is_folded=False),
        ]
    return stretches
