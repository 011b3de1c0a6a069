"""Stored runs hold the codes that their release used. This module says where those entries are today."""

import re

_RENAMED = {
    re.compile(r"parser\.label\.(\w+)"): r"findings.\1.label",
    re.compile(r"verdict\.server\.(\w+)"): r"findings.\1.verdict",
    re.compile(r"remedies\.(\w+)"): r"findings.\1.remedy",
    re.compile(r"advice\.generic\.window"): "advice.any.window",
    re.compile(r"advice\.generic\.parser"): "advice.any.calls_not_parsed",
    re.compile(r"advice\.([\w-]+)\.parser"): r"advice.\1.calls_not_parsed",
}

_PARSER_FLAGS = {
    "llama_server": "--jinja",
    "vllm": "--enable-auto-tool-choice --tool-call-parser",
    "sglang": "--tool-call-parser",
}
FORMER_WORDS = {
    "advice.generic.parser": _PARSER_FLAGS,
    "advice.llama-server.parser": {"setting": _PARSER_FLAGS["llama_server"]},
    "advice.vllm.parser": {"setting": _PARSER_FLAGS["vllm"]},
    "advice.sglang.parser": {"setting": _PARSER_FLAGS["sglang"]},
}
"""These words stood in an old entry itself, where today's has slots. A stored message has no parameters for them."""


def current_code(code: str) -> str:
    """Returns today's name for a code, which is the code itself unless its entry has moved."""
    for old_name, new_name in _RENAMED.items():
        match = old_name.fullmatch(code)
        if match:
            return match.expand(new_name)
    return code
