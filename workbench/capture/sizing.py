"""An estimate of where a captured request's window went."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from workbench.backends.apis.values import table
from workbench.diagnosis.request import cap_sent, window_sent
from workbench.prompt.estimate import estimate
from workbench.types.record import Api, Budget, Failure, Part
from workbench.types.schemas import Json

_FIELDS: dict[str, Part] = {
    "system": "contract",
    "instructions": "contract",
    "systemInstruction": "contract",
    "system_instruction": "contract",
    "prompt": "input",
}
_TURN_FIELDS = ("messages", "input", "contents")
# Labels, media, and earlier reasoning, which chat templates leave out.
_NOT_READ = re.compile(
    r"role|type|(.*_)?id|image.*|.*audio|source|file.*|inline_?data|cache_control|.*signature|encrypted_content"
    r"|reasoning.*|thinking|data",
    re.IGNORECASE,
)
_TOKENS_A_TURN = 4
_STATED_WINDOW = re.compile(
    r"""(?:maximum context length is|"n_ctx": ?|context (?:size|length) \(|maximum model length (?:of|is)"""
    r"|tokens > |tokens allowed \() ?(\d{3,8})\b"
)


def budget_of(request: Json, api: Api, failure: Failure | None, raw: str) -> Budget:
    parts: Counter[Part] = Counter()
    for part, value in _parts(request):
        parts[part] += sum(estimate(list(_texts(value))).tokens)
    if tools := request.get("tools") or request.get("functions"):
        parts["tools"] = estimate([json.dumps(tools, ensure_ascii=False)]).tokens[0]
    parts["template"] = _TOKENS_A_TURN * len(_turns(request))
    stated = _STATED_WINDOW.search(raw) if failure else None
    window = int(stated[1]) if stated else window_sent(request) if api.startswith("ollama") else None
    return Budget(window=window, cap=cap_sent(request), parts=dict(+parts), counter=estimate([]).counter)


def _turns(request: Json) -> list[Any]:
    turns: Any = next((request[name] for name in _TURN_FIELDS if request.get(name)), [])
    return turns if isinstance(turns, list) else [turns]


def _parts(request: Json) -> Iterator[tuple[Part, Any]]:
    yield from ((part, request[name]) for name, part in _FIELDS.items() if name in request)
    turns = _turns(request)
    for number, turn in enumerate(turns, 1):
        role = table(turn).get("role", "user")
        is_input = number == len(turns) and role == "user"
        yield "contract" if role in ("system", "developer") else "input" if is_input else "messages", turn


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([item for name, item in value.items() if not _NOT_READ.fullmatch(name)])
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
