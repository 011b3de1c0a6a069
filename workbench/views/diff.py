"""This module finds what differs between two runs: in their texts, their presets and their requests."""

import json
import re
from difflib import SequenceMatcher, unified_diff
from typing import Literal

from workbench.storage.preset_toml import to_toml
from workbench.types.errors import InputError
from workbench.types.prefix import shared_length
from workbench.types.preset import Preset
from workbench.types.record import Run

TextChange = tuple[Literal["same", "removed", "added"], str]

_WORD_OR_CHARACTER = re.compile(r" ?[A-Za-z0-9_]+|.", re.DOTALL)
_MOST_WORDS = 3000
"""Matching takes quadratic time. Beyond so many words, all after the common start is shown as removed and added."""


def text_changes(before: str, after: str) -> list[TextChange]:
    """Returns two texts as stretches that are the same, removed or added, word by word."""
    old = _WORD_OR_CHARACTER.findall(before)
    new = _WORD_OR_CHARACTER.findall(after)
    common = shared_length(old, new)
    changes: list[TextChange] = [("same", "".join(old[:common]))]
    old = old[common:]
    new = new[common:]
    if max(len(old), len(new)) > _MOST_WORDS:
        changes += [("removed", "".join(old)), ("added", "".join(new))]
    else:
        for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            old_words = "".join(old[old_start:old_end])
            new_words = "".join(new[new_start:new_end])
            if tag == "equal":
                changes.append(("same", old_words))
            else:
                changes += [("removed", old_words), ("added", new_words)]
    return [(kind, text) for kind, text in changes if text]


def line_changes(before: str, after: str, context: int = 1) -> list[TextChange]:
    """Returns the lines that differ, with `context` lines around them and an ellipsis before each group."""
    lines = list(unified_diff(before.split("\n"), after.split("\n"), n=context, lineterm=""))
    return [_line_change(line) for line in lines[2:]]  # The first two would name the files.


def _line_change(line: str) -> TextChange:
    if line.startswith("+"):
        return "added", line
    if line.startswith("-"):
        return "removed", line
    if line.startswith("@"):
        return "same", "…"
    return "same", line


def preset_changes(before: Preset | None, after: Preset | None) -> list[TextChange]:
    return line_changes(_as_text(before), _as_text(after))


def request_changes(before: Run, after: Run) -> list[TextChange]:
    return line_changes(_first_request(before), _first_request(after))


def _first_request(run: Run) -> str:
    request = run.rounds[0].request if run.rounds else {}
    return json.dumps(request, indent=1, ensure_ascii=False, sort_keys=True)


def _as_text(preset: Preset | None) -> str:
    if not preset:
        return ""
    try:
        return to_toml(preset)
    except InputError:  # It holds a null, which TOML lacks.
        return preset.model_dump_json(indent=1, exclude_defaults=True)
