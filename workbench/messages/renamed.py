"""Stored runs hold the codes that their release used. This module says where those entries are today."""

import re

_RENAMED = {
    re.compile(r"parser\.label\.(\w+)"): r"findings.\1.label",
    re.compile(r"verdict\.server\.(\w+)"): r"findings.\1.verdict",
    re.compile(r"remedies\.(\w+)"): r"findings.\1.remedy",
    re.compile(r"advice\.generic\.window"): "advice.any.window",
    re.compile(r"advice\.([\w-]+)\.parser"): r"advice.\1.calls_not_parsed",
}


def current_code(code: str) -> str:
    """Returns today's name for a code, which is the code itself unless its entry has moved."""
    for old_name, new_name in _RENAMED.items():
        match = old_name.fullmatch(code)
        if match:
            return match.expand(new_name)
    return code
