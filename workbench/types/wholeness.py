"""This module says when a reply is proved whole. Exit status 0, a passing exported test and a green badge ask here.

A usable outcome says only that nothing is known against a reply. This asks for evidence in its favour.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from workbench.types.findings import Code
from workbench.types.vocabulary import USABLE, Cause, Outcome

_MEANT_ENDINGS: tuple[Cause, ...] = ("complete", "stop_sequence")
_DECLINE = re.compile(
    r"""
    [<\[] \S{1,40} \s*+  # a marker, such as <tool_call> or [TOOL_CALLS]
    \[ \s*+ \] \s*+      # an empty list of calls
    ( \S{1,40} [>\]] )?  # perhaps a closer, such as </tool_call>
    """,
    re.VERBOSE,
)


def is_whole(*, outcome: Outcome, codes: Collection[Code], cause: Cause, text: str, data: Any) -> bool:
    """The reply is usable and not empty, and its ending or its own closed structure shows that no part is missing.

    A reply to a prompt that lost something is not the whole answer, however well it ends. `codes` are those of its
    findings, and `cause` is that of its ending.
    """
    if outcome not in USABLE or "empty_output" in codes or "prompt_dropped" in codes:
        return False
    if outcome == "calls":
        return True
    if not text.strip():
        return False
    if cause in _MEANT_ENDINGS:
        return True
    if outcome == "data":
        # A bare number has no closing mark: 12 may be the start of 1200.
        return isinstance(data, bool) or not isinstance(data, int | float)
    return _is_closed_json(text) or bool(_DECLINE.fullmatch(text.strip()))


def _is_closed_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
