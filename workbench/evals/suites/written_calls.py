"""This module reads expected calls that were written as text. What looks like a call is read as one, or refused."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from workbench.engine.standalone import diagnose
from workbench.evals.suites.case import ExpectedCall
from workbench.messages import say
from workbench.types.schemas import Json, parameters_by_name, shortened

_NAME = re.compile(r"(?P<name>[^\W\d][\w.-]*)(?P<opener>[ \t]*\()?")
_SEPARATOR = re.compile(r"[\s,;+]*")
_STRING_OR_PARENTHESIS = re.compile(
    r"""
      "(?:\\.|[^"\\])*"
    | '(?:\\.|[^'\\])*'
    | [()]
    """,
    re.VERBOSE | re.DOTALL,
)
_CALL_OF_ANY_NAME = re.compile(
    r"""
      ^ \[? [A-Za-z_][\w.-]* \( \s* (?: \{ | \w+ \s* = )    # find(code=..., or find({...
    | < /? (?: tool_call | function ) \b                   # a call's marker
    """,
    re.VERBOSE,
)
_START_OF_ARGUMENTS = r"""
    (?: [(（]
      | [\s:：]* \{               # find: {"code": ...
      | [\s:：]+ \(? \w+ \s* =    # find code=..., or find (code=...
      | \s+ \( ["'{] )            # find ("P1")
"""
_POSITIONAL_CALL = re.compile(r"[A-Za-z_][\w.-]*\(.*\)", re.DOTALL)
_JSON_WORDS = {"true": True, "false": False, "null": None}


def calls_in(written: str, tools: list[Json]) -> list[ExpectedCall]:
    """Gives the calls, or none for plain words. Raises ValueError for what looks like a call and is not readable."""
    words = written.strip().strip("`").strip()
    offered = list(parameters_by_name(tools))
    with suppress(ValueError, SyntaxError, TypeError, MemoryError):
        return _listed_calls(words, offered)
    if calls := _calls_as_a_model_writes(written.strip(), tools):
        return calls
    if looks_like_a_call(words, offered):
        raise ValueError(say("cases.unreadable_call", text=shortened(words)))
    return []


def looks_like_a_call(words: str, offered: list[str]) -> bool:
    """Where no tool is on offer, `sqrt(2)` is an answer in words."""
    if _CALL_OF_ANY_NAME.search(words):
        return True
    if offered and _POSITIONAL_CALL.fullmatch(words):
        return True
    return any(re.search(rf"(?<!\w){re.escape(name)}{_START_OF_ARGUMENTS}", words, re.VERBOSE) for name in offered)


def _listed_calls(words: str, offered: list[str]) -> list[ExpectedCall]:
    """Reads names of tools, `find(code="P1")` and `find({"code": "P1"})`. Raises if there is anything else."""
    is_bracketed = words.startswith("[") and words.endswith("]")
    rest = words[1:-1].strip() if is_bracketed else words
    calls = []
    while rest:
        start = _NAME.match(rest)
        if not start or not (start["opener"] or start["name"] in offered):
            raise ValueError(rest)
        call = ExpectedCall(name=start["name"])
        end = start.end()
        if start["opener"]:
            end = _end_of_arguments(rest, start.end())
            call.arguments = _arguments(rest[start.end() : end - 1])
        calls.append(call)
        rest = _SEPARATOR.sub("", rest[end:], count=1)
    return calls


def _end_of_arguments(text: str, start: int) -> int:
    depth = 1
    for token in _STRING_OR_PARENTHESIS.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if not depth:
            return token.end()
    raise ValueError(text)


def _arguments(inside: str) -> Json:
    with suppress(ValueError):
        if isinstance(as_json := json.loads(inside), dict):
            return as_json
    match _JsonWords().visit(ast.parse(f"call({inside})", mode="eval").body):
        case ast.Call(args=[ast.Dict() as table], keywords=[]):
            arguments = ast.literal_eval(table)
        case ast.Call(args=[], keywords=keywords) if len({one.arg for one in keywords} - {None}) == len(keywords):
            arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
        case _:
            raise ValueError(inside)
    # Through JSON, a tuple becomes a list, and a set or bytes are refused.
    return dict(json.loads(json.dumps(arguments)))


class _JsonWords(ast.NodeTransformer):
    """Lets JSON's `true`, `false` and `null` stand among Python's literals."""

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _calls_as_a_model_writes(words: str, tools: list[Json]) -> list[ExpectedCall]:
    names = parameters_by_name(tools)
    if not any(name in words for name in names) and not _CALL_OF_ANY_NAME.search(words):
        return []
    found = diagnose(f"[{words}]" if words.endswith(")") else words, tools=tools or None)
    calls = found.calls if found.outcome == "calls" else []
    return [ExpectedCall(name=call.name, arguments=call.arguments) for call in calls]
