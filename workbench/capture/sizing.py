"""An estimate of where a captured request's window went."""

import json
from collections import Counter

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent, window_sent
from workbench.backends.apis.values import string, table, tables, text_of
from workbench.prompt.estimate import estimate
from workbench.types.record import Api, Budget, Part
from workbench.types.schemas import Json

_TOKENS_A_TURN = 4


def budget_of(request: Json, api: Api) -> Budget:
    shape = APIS[api]
    parts = Counter[Part]()
    turns = shape.messages(request)
    for number, turn in enumerate(turns, 1):
        role = turn.get("role", "user")
        is_input = number == len(turns) and role == "user"
        part: Part = "contract" if role in ("system", "developer") else "input" if is_input else "messages"
        parts[part] += sum(estimate(_texts(turn)).tokens)
    if tools := shape.setting(request, "tools"):
        parts["tools"] = estimate([json.dumps(tools, ensure_ascii=False)]).tokens[0]
    parts["template"] = _TOKENS_A_TURN * len(turns)
    window = window_sent(request) if shape.paths("window") else None
    return Budget(window=window, cap=cap_sent(request), parts=dict(+parts), counter=estimate([]).counter)


def _texts(turn: Json) -> list[str]:
    """Without media and earlier reasoning, which chat templates leave out."""
    functions = [table(call.get("function")) for call in tables(turn.get("tool_calls"))]
    return [text_of(turn.get("content")), *(string(value) for function in functions for value in function.values())]
