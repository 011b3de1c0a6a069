"""This module estimates where a captured request's window went, since no tokenizer is at hand."""

import json
from collections import Counter

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent, window_sent
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.prompt.estimate import estimate
from workbench.types.record import Api, Budget, Part
from workbench.types.schemas import Json

_TOKENS_A_TURN = 4
"""This estimates how many tokens a chat template adds around each message."""


def budget_of(request: Json, api: Api) -> Budget:
    """Returns a request's cap and window, with an estimate of the tokens in each part of its prompt."""
    shape = APIS[api]
    parts = Counter[Part]()
    turns = shape.messages(request)
    for number, turn in enumerate(turns, 1):
        part = _part_of(turn, is_last=number == len(turns))
        parts[part] += sum(estimate(_texts(turn)).tokens)
    if tools := shape.setting(request, "tools"):
        parts["tools"] = estimate([json.dumps(tools, ensure_ascii=False)]).tokens[0]
    parts["template"] = _TOKENS_A_TURN * len(turns)
    window = window_sent(request) if shape.paths("window") else None
    used_parts = {part: tokens for part, tokens in parts.items() if tokens}
    return Budget(window=window, cap=cap_sent(request), parts=used_parts, counter=estimate([]).counter)


def _part_of(turn: Json, *, is_last: bool) -> Part:
    role = turn.get("role", "user")
    if role in ("system", "developer"):
        return "contract"
    return "input" if is_last and role == "user" else "messages"


def _texts(turn: Json) -> list[str]:
    """Returns a turn's text and calls, without media and earlier reasoning, which chat templates leave out."""
    texts = [text_of(turn.get("content"))]
    for call in tables(turn.get("tool_calls")):
        function = table(call.get("function"))
        texts += map(string, function.values())
    return texts
