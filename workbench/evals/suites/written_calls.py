"""This module reads expected calls that were written as text. What looks like a call is read as one, or refused."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from workbench.engine.pasted import read_pasted
from workbench.evals.suites.case import ExpectedCall
from workbench.messages import say
from workbench.types.schemas import Json, parameters_by_name, shortened

_NAME = re.compile(
    r"""
    (?P<name> [^\W\d] [\w.-]* )    # find, or parcels.find
    (?P<opener> [ \t]* \( )?       # the parenthesis that opens its arguments
    """,
    re.VERBOSE,
)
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
"""It matches `find("P1")`."""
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
    """Says whether the words set out to be a call. Where no tool is on offer, `sqrt(2)` is an answer in words."""
    if _CALL_OF_ANY_NAME.search(words):
        return True
    if offered and _POSITIONAL_CALL.fullmatch(words):
        return True
    return any(re.search(rf"(?<!\w){re.escape(name)}{_START_OF_ARGUMENTS}", words, re.VERBOSE) for name in offered)


def _listed_calls(words: str, offered: list[str]) -> list[ExpectedCall]:
    """Reads names of tools, `find(code="P1")` and `find({"code": "P1"})`. Raises if there is anything else."""
    is_bracketed = words.startswith("[") and words.endswith("]")
    unread = words[1:-1].strip() if is_bracketed else words
    calls = []
    while unread:
        head = _NAME.match(unread)
        if not head:
            raise ValueError(unread)
        if not head["opener"] and head["name"] not in offered:
            raise ValueError(unread)
        call = ExpectedCall(name=head["name"])
        end = head.end()
        if head["opener"]:
            end = _end_of_arguments(unread, head.end())
            call.arguments = _arguments(unread[head.end() : end - 1])
        calls.append(call)
        unread = _SEPARATOR.sub("", unread[end:], count=1)
    return calls


def _end_of_arguments(text: str, start: int) -> int:
    """Returns the position after the parenthesis that closes the arguments which begin at `start`."""
    depth = 1
    for token in _STRING_OR_PARENTHESIS.finditer(text, start):
        if token[0] == "(":
            depth += 1
        elif token[0] == ")":
            depth -= 1
        if not depth:
            return token.end()
    raise ValueError(text)


def _arguments(inside: str) -> Json:
    """Reads what stands between a call's parentheses: one JSON or Python object, or keyword arguments."""
    with suppress(ValueError):
        as_json = json.loads(inside)
        if isinstance(as_json, dict):
            return as_json
    expression = ast.parse(f"call({inside})", mode="eval").body
    match _JsonWords().visit(expression):
        case ast.Call(args=[ast.Dict() as table], keywords=[]):
            arguments = ast.literal_eval(table)
        case ast.Call(args=[], keywords=keywords) if _are_named_once(keywords):
            arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in keywords}
        case _:
            raise ValueError(inside)
    # Through JSON, a tuple becomes a list, and a set or bytes are refused.
    return dict(json.loads(json.dumps(arguments)))


def _are_named_once(keywords: list[ast.keyword]) -> bool:
    """Says whether no name is given twice, and no argument is an unnamed `**table`."""
    names = {keyword.arg for keyword in keywords if keyword.arg is not None}
    return len(names) == len(keywords)


class _JsonWords(ast.NodeTransformer):
    """Lets JSON's `true`, `false` and `null` stand among Python's literals."""

    def visit_Name(self, node: ast.Name) -> Any:
        return ast.Constant(_JSON_WORDS[node.id]) if node.id in _JSON_WORDS else node


def _calls_as_a_model_writes(words: str, tools: list[Json]) -> list[ExpectedCall]:
    """Reads calls in any form that the parser knows from models, such as `<tool_call>` tags."""
    names = parameters_by_name(tools)
    if not any(name in words for name in names) and not _CALL_OF_ANY_NAME.search(words):
        return []
    # The parser knows calls in Python's style as a list in brackets.
    reply = f"[{words}]" if words.endswith(")") else words
    diagnosis = read_pasted(reply, tools)
    calls = diagnosis.calls if diagnosis.outcome == "calls" else []
    return [ExpectedCall(name=call.name, arguments=call.arguments) for call in calls]
