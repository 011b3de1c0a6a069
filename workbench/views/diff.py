"""What differs between two runs."""

import json
import re
from difflib import SequenceMatcher, unified_diff
from typing import Literal

from workbench.storage.preset_files import to_toml
from workbench.types.errors import InputError
from workbench.types.prefix import shared_length
from workbench.types.preset import Preset
from workbench.types.record import Run

TextChange = tuple[Literal["same", "removed", "added"], str]

_MOST_WORDS = 3000
"""Matching is quadratic, so beyond this the texts are compared as a common start and two rests."""


def text_changes(before: str, after: str) -> list[TextChange]:
    old, new = (re.findall(r" ?[A-Za-z0-9_]+|.", text, re.DOTALL) for text in (before, after))
    common = shared_length(old, new)
    changes: list[TextChange] = [("same", "".join(old[:common]))]
    old = old[common:]
    new = new[common:]
    if max(len(old), len(new)) > _MOST_WORDS:
        changes += [("removed", "".join(old)), ("added", "".join(new))]
    else:
        for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
            gone = "".join(old[i:j])
            come = "".join(new[k:m])
            changes += [("same", gone)] if tag == "equal" else [("removed", gone), ("added", come)]
    return [change for change in changes if change[1]]


def line_changes(before: str, after: str, context: int = 1) -> list[TextChange]:
    lines = list(unified_diff(before.split("\n"), after.split("\n"), n=context, lineterm=""))[2:]
    return [
        ("added" if line[0] == "+" else "removed" if line[0] == "-" else "same", "…" if line[0] == "@" else line)
        for line in lines
    ]


def preset_changes(before: Preset | None, after: Preset | None) -> list[TextChange]:
    return line_changes(_as_text(before), _as_text(after))


def request_changes(before: Run, after: Run) -> list[TextChange]:
    requests = (run.rounds[0].request if run.rounds else {} for run in (before, after))
    old, new = (json.dumps(request, indent=1, ensure_ascii=False, sort_keys=True) for request in requests)
    return line_changes(old, new)


def _as_text(preset: Preset | None) -> str:
    try:
        return to_toml(preset) if preset else ""
    except InputError:  # It holds a null, which TOML lacks.
        return preset.model_dump_json(indent=1, exclude_defaults=True) if preset else ""
