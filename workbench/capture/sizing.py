"""This module estimates where a captured request's window went, since no tokenizer is at hand."""

from collections import Counter

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent, window_sent
from workbench.backends.window.sizes import INSTRUCTING_ROLES, TOKENS_A_TURN, texts_of, tools_text
from workbench.prompt.estimate import estimate
from workbench.types.record import Api
from workbench.types.rounds import Budget, Part
from workbench.types.schemas import Json


def budget_of(request: Json, api: Api) -> Budget:
    """Returns a request's cap and window, with an estimate of the tokens in each part of its prompt."""
    shape = APIS[api]
    parts = Counter[Part]()
    turns = shape.messages(request)
    for number, turn in enumerate(turns, 1):
        part = _part_of(turn, is_last=number == len(turns))
        parts[part] += sum(estimate(texts_of(turn)).tokens)
    parts["tools"] = estimate([tools_text(request, shape)]).tokens[0]
    parts["template"] = TOKENS_A_TURN * len(turns)
    window = window_sent(request) if shape.paths("window") else None
    used_parts = {part: tokens for part, tokens in parts.items() if tokens}
    return Budget(window=window, cap=cap_sent(request), parts=used_parts, counter=estimate([]).counter)


def _part_of(turn: Json, *, is_last: bool) -> Part:
    role = turn.get("role", "user")
    if role in INSTRUCTING_ROLES:
        return "contract"
    return "input" if is_last and role == "user" else "messages"
