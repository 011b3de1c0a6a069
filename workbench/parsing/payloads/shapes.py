"""This module reads the payload at a position. Its first characters tell which shape it has, whatever the wrapper."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from workbench.formats import builtin
from workbench.formats.arguments import Syntax
from workbench.messages import say
from workbench.parsing.markers import Tag
from workbench.parsing.payloads.untyped import allowed_types, typed
from workbench.parsing.payloads.values import UnreadableError, ValueReader, read_alone
from workbench.parsing.payloads.xml import MarkedArguments
from workbench.parsing.pieces import Flaw, Payload, Span, WrittenCall, quoted
from workbench.parsing.source import CLOSING_FENCE, Source
from workbench.types.schemas import Json

NAME = r"[^\W\d][\w.-]{0,127}+"
PYTHON_LIST = rf"[\[［【]\s{{0,40}}(?P<callee>{NAME})[(（]"
"""The start of a list of Python calls, such as "[pay("."""
OPENING_FENCE = re.compile(r"`{3,}+[\w+-]{0,20}")

_NAME = re.compile(NAME)
_PYTHON = re.compile(rf"{PYTHON_LIST}|{NAME}[(（]")
_GEMMA = re.compile(rf"call[:：] ?(?P<name>{NAME})?")
_INDEX = re.compile(r"[:：]\d{0,9}")
_CALL_ID = re.compile(r"[\w-]{0,64}")
_SPARE_BRACKET = re.compile(r"\s{0,40}[}\]｝］]")
_LEFT_OUTSIDE = re.compile(
    r"""
      \s{0,40} [,，] \s{0,40}              # A further argument, as in ', "amount": 5': its comma,
      ["'“]? \w{1,64} ["'”]?               # its key,
      \s? [:：=] \s? ["'“\d\[{tfnTFN<-]    # and the first character of its value.
    | [^\n<{\[]{0,200} " \s? [}\]]         # The tail of a string, with the bracket after it.
    """,
    re.VERBOSE,
)
"""What follows a value that a misplaced bracket or quote ended too early."""


class CallKeys(NamedTuple):
    """These are the keys under which a JSON object holds a call's name and arguments."""

    name: str
    arguments: str
    """Empty if the call has no arguments."""


def read_payload(source: Source, start: int) -> Payload | None:
    """Returns the payload that begins at `start`, or None if no call begins there."""
    text = source.text
    tag = source.lexicon.at(text, start)
    if tag:
        return _function(source, tag) if tag.role == "function" else None
    if _PYTHON.match(text, start):
        return _python(source, start)
    if text.startswith(tuple("{[｛［【"), start):
        return as_calls(source, read_json(source, start))
    if gemma := _GEMMA.match(text, start):
        return _gemma(source, gemma)
    name = _NAME.match(text, start)
    if name and (name[0].isascii() or name[0] in source.schemas):
        return _named(source, name)
    return None


def read_json(source: Source, start: int) -> Payload:
    return with_tail(source, source.read(start, "JSON"))


def with_tail(source: Source, payload: Payload) -> Payload:
    """Returns the payload after a look at what follows it.

    Spare closing brackets become part of it. If more arguments follow, a misplaced bracket or quote ended it too early,
    and it is refused.
    """
    if payload.state != "whole":
        return payload
    end = payload.end
    while not source.tag(payload.end):
        spare = _SPARE_BRACKET.match(source.text, payload.end)
        if not spare:
            break
        payload.end = spare.end()
    if payload.end > end:
        message = say("parser.json.spare_bracket")
        payload.notes.append(Flaw("lenient_json", "lenient_json", source.skip_space(end), payload.end, message))
    if left_outside := _LEFT_OUTSIDE.match(source.text, payload.end):
        payload.refuse("lenient_json", say("parser.left_outside"), left_outside.span())
    return payload


def as_calls(source: Source, payload: Payload) -> Payload:
    """Reads a JSON value as one call or a list of them."""
    if payload.state != "whole":
        return payload
    position = payload.start
    for entry in _entries(payload.value):
        keys = call_keys(entry)
        if keys is None:
            return payload.refuse("schema_violation", say("parser.not_a_call"))
        name = entry[keys.name]
        name_at = source.text.find(name, position, payload.end)
        if name_at >= 0:
            position = name_at + len(name)
            span = (name_at, position)
        else:  # The name was written with escapes.
            position = payload.end
            span = (payload.start, payload.end)
        if not add_draft(source, payload, name, entry.get(keys.arguments), span):
            break
    return payload


def call_keys(entry: Any) -> CallKeys | None:
    """Returns the keys of a call, or None if this is no call.

    Any other key may be a misplaced argument, so it rules a call out.
    """
    if not isinstance(entry, dict):
        return None
    name = next((key for key in builtin.NAME_KEYS if isinstance(entry.get(key), str)), None)
    arguments = next((key for key in builtin.ARGUMENT_KEYS if key in entry), "")
    if name is None or entry.keys() - {name, arguments, *builtin.BOOKKEEPING_KEYS}:
        return None
    given = entry.get(arguments)
    is_definition = arguments == "parameters" and isinstance(given, dict) and {"type", "properties"} <= given.keys()
    return None if is_definition else CallKeys(name, arguments)


def looks_like_calls(source: Source, value: Any) -> bool:
    """Returns whether JSON with no markers around it has a call in it."""
    for entry in _entries(value):
        keys = call_keys(entry)
        if keys and (keys.arguments or entry[keys.name] in source.schemas):
            return True
        if isinstance(entry, dict) and "arguments" in entry and str(entry.get("name")) in source.schemas:
            return True
    return False


def _entries(value: Any) -> Iterator[Any]:
    """Yields the would-be calls of a JSON value, which is one or a list of them, each out of its envelope."""
    value = _unwrapped(value)
    entries = value if isinstance(value, list) else [value]
    return map(_unwrapped, entries)


def _unwrapped(value: Any) -> Any:
    """Returns what an envelope such as `{"function": ...}` holds. Any other value is returned as it is."""
    if not isinstance(value, dict):
        return value
    keys = value.keys() - set(builtin.BOOKKEEPING_KEYS)
    if len(keys) != 1:
        return value
    key = keys.pop()
    if key in builtin.ENVELOPE_KEYS and isinstance(value[key], dict | list):
        return value[key]
    return value


def add_draft(source: Source, payload: Payload, name: str, arguments: Any, span: Span) -> bool:
    """Adds a call to the payload and returns True, or refuses the payload and returns False."""
    if isinstance(arguments, str):
        try:
            arguments, repairs = read_alone(arguments, "JSON")
        except UnreadableError as error:
            payload.refuse("lenient_json", say("parser.string_not_json", cause=str(error)))
            return False
        message = say("parser.decoded_twice")
        payload.notes.append(Flaw("lenient_json" if repairs else None, "lenient_json", *span, message))
    if not isinstance(arguments, dict | None) or not name:
        payload.refuse("schema_violation", say("parser.needs_name"))
        return False
    payload.drafts.append(WrittenCall(source.tool_name(name), arguments or {}, span))
    return True


def _function(source: Source, tag: Tag) -> Payload:
    """Reads a call that opens with a marker such as "<function=pay>". Its arguments are JSON, or have markers."""
    closer = tag.marker.closer
    if source.text.startswith(("{", "｛", '"{'), source.skip_space(tag.end)):
        payload = json_arguments(source, tag.name, (tag.start, tag.end), tag.end)
        after = source.tag(payload.end)
        if after and after.role == "function_end":
            payload.notes += after.flaws()
            payload.end = after.end
        elif payload.state == "whole":
            payload.notes += missing_closer(source, closer, (tag.start, tag.end), payload.end)
    else:
        payload = MarkedArguments(source, tag.start, tag.name, tag.end).read(closer)
    if not source.is_half(tag):
        payload.notes += tag.flaws()
    return payload


def missing_closer(source: Source, closer: str, opener: Span, position: int) -> list[Flaw]:
    """Returns the flaw of a missing closer, unless a stop string accounts for it: servers remove what matched."""
    stops = [stop.strip() for stop in source.rules.stop if stop.strip()]
    if position >= source.end and any(closer.startswith(stop) or closer in stop for stop in stops):
        return []
    return [Flaw("missing_close_tag", "broken_tags", *opener, say("parser.never_closed", closer=closer))]


def json_arguments(source: Source, name: str, header: Span, position: int) -> Payload:
    """Reads the JSON arguments of a call whose name came first. DeepSeek V3 puts them in a code fence.

    `header` is the span of the name, or of the marker that holds it.
    """
    call_start, _ = header
    position = source.skip_space(position)
    if fence := OPENING_FENCE.match(source.text, position):
        position = source.skip_space(fence.end())
    # Nothing is left, or only the start of a fence.
    has_no_arguments_yet = position + 4 > source.end and not source.text[position : position + 4].strip("` \n")
    if has_no_arguments_yet:
        where = say("parser.before_arguments", name=quoted(name))
        return Payload(call_start, position).leave_open(len(source.text), where)
    payload = read_json(source, position)
    payload.start = call_start
    if payload.state == "whole":
        add_draft(source, payload, name, payload.value, header)
    if fence and (closer := CLOSING_FENCE.match(source.text, source.skip_space(payload.end))):
        payload.end = closer.end()
    return payload


def _named(source: Source, name: re.Match[str]) -> Payload | None:
    """Reads a call that begins with the tool's name, as those of Mistral, DeepSeek, Kimi and GLM do."""
    text = source.text
    start = name.start()
    index = _INDEX.match(text, name.end())
    position = index.end() if index else name.end()
    tag = source.tag(position)
    if tag and tag.role in ("key", "close") and not index:
        return MarkedArguments(source, start, name[0], position).read(None)
    flaws: list[Flaw] = []
    if tag and tag.role == "call_id":
        flaws += tag.flaws()
        position = _CALL_ID.match(text, tag.end).end()  # type: ignore[union-attr]
        tag = source.tag(position)
    if tag and tag.role == "separator" and not source.is_half(tag):
        flaws += tag.flaws()
        position = tag.end
        # DeepSeek V3 writes the word "function" before the separator, and the tool's name after it.
        if name[0] == "function" and (tool := _NAME.match(text, source.skip_space(position))):
            name = tool
            position = tool.end()
    elif not text.startswith(("{", "｛"), source.skip_space(position)):
        return None
    payload = json_arguments(source, name[0], name.span(), position)
    payload.start = start
    payload.notes += flaws
    # Kimi writes "functions.pay:0" before its argument marker, and at times only an id such as "call_1".
    is_kimi = tag is not None and "argument" in tag.marker.text
    if payload.drafts and is_kimi and not index and name[0] not in source.schemas:
        payload.refuse("unknown_tool", say("parser.id_for_name", name=quoted(name[0])), name.span())
    return payload


def bracketed_arguments(source: Source, name: str, header: Span, position: int, syntax: Syntax) -> Payload:
    """Reads the arguments of a call whose name came first, in a known syntax."""
    call_start, _ = header
    start = source.skip_space(position)
    if start >= source.end:
        return json_arguments(source, name, header, position)
    read = _keywords if syntax == "Python" else ValueReader.value
    payload = source.read(start, syntax, read)
    payload.start = call_start
    if payload.state != "whole":
        return payload
    is_call = add_draft(source, payload, name, payload.value, header)
    if is_call and syntax == "Gemma":
        _retype(source, payload)
    return payload


def _keywords(reader: ValueReader) -> Json:
    """Reads Python's keyword arguments, such as "(amount=5)"."""
    if reader.peek() != "(":
        raise UnreadableError(say("parser.json.no_call"))
    return reader.members(")", "=")


def _retype(source: Source, payload: Payload) -> None:
    """Gives strings the type that the schema asks for: FunctionGemma puts its string token around other values too."""
    name, arguments, _ = payload.drafts[0]
    for key, value in arguments.items():
        types = allowed_types(source.schemas.get(name, {}), key)
        if isinstance(value, str) and types and "string" not in types:
            arguments[key] = typed(value, types)
            payload.notes.append(Flaw(None, "schema", payload.start, payload.end, say("parser.typed", key=quoted(key))))


def _gemma(source: Source, header: re.Match[str]) -> Payload | None:
    """Reads a call such as "call:pay{amount:5}"."""
    name = header["name"]
    if not name or not source.text.startswith(("{", "｛"), source.skip_space(header.end())):
        return None
    payload = bracketed_arguments(source, name, header.span("name"), header.end(), "Gemma")
    payload.start = header.start()
    return with_tail(source, payload)


def _python(source: Source, start: int) -> Payload:
    """Reads "pay(amount=5)", or a list of such calls."""

    def call(reader: ValueReader) -> WrittenCall:
        reader.peek()
        name = _NAME.match(reader.text, reader.position)
        if not name:
            raise UnreadableError(say("parser.json.no_call"))
        reader.position = name.end()
        tool = name[0] if name[0] in source.schemas else name[0].removesuffix(".call")
        return WrittenCall(source.tool_name(tool), _keywords(reader), name.span())

    def calls(reader: ValueReader) -> list[WrittenCall]:
        return reader.items("]", lambda: call(reader)) if reader.peek() == "[" else [call(reader)]

    payload = source.read(start, "Python", calls)
    payload.drafts = payload.value or []
    payload.value = None
    return with_tail(source, payload)
