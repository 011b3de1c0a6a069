"""Reads the payload at a position. Its first characters tell which shape it has, whatever the wrapper."""

import re
from typing import Any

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
OPENING_FENCE = re.compile(r"`{3,}+[\w+-]{0,20}")

_NAME = re.compile(NAME)
_PYTHON = re.compile(rf"{PYTHON_LIST}|{NAME}[(（]")
_GEMMA = re.compile(rf"call[:：] ?({NAME})?")
_INDEX = re.compile(r"[:：]\d{0,9}")
_CALL_ID = re.compile(r"[\w-]{0,64}")
_SPARE_BRACKET = re.compile(r"\s{0,40}[}\]｝］]")
_LEFT_OUTSIDE = re.compile(
    r"""\s{0,40}[,，]\s{0,40}["'“]?\w{1,64}["'”]?\s?[:：=]\s?["'“\d\[{tfnTFN<-]|[^\n<{\[]{0,200}"\s?[}\]]"""
)


def read_payload(source: Source, start: int) -> Payload | None:
    """None if no call begins here."""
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
    return _named(source, name) if name and (name[0].isascii() or name[0] in source.schemas) else None


def read_json(source: Source, start: int) -> Payload:
    return with_tail(source, source.read(start, "JSON"))


def with_tail(source: Source, payload: Payload) -> Payload:
    """Takes in spare brackets, and refuses a payload that a misplaced bracket or quote ended too early."""
    if payload.state != "whole":
        return payload
    end = payload.end
    while not source.tag(payload.end) and (spare := _SPARE_BRACKET.match(source.text, payload.end)):
        payload.end = spare.end()
    if payload.end > end:
        message = say("parser.json.spare_bracket")
        payload.notes.append(Flaw("lenient_json", "lenient_json", source.skip_space(end), payload.end, message))
    if rest := _LEFT_OUTSIDE.match(source.text, payload.end):
        payload.refuse("lenient_json", say("parser.left_outside"), rest.span())
    return payload


def as_calls(source: Source, payload: Payload) -> Payload:
    """Reads a JSON value as one call or a list of them."""
    if payload.state != "whole":
        return payload
    value = _unwrapped(payload.value)
    position = payload.start
    for entry in map(_unwrapped, value if isinstance(value, list) else [value]):
        keys = call_keys(entry)
        if keys is None:
            return payload.refuse("schema_violation", say("parser.not_a_call"))
        name = entry[keys[0]]
        found = source.text.find(name, position, payload.end)
        position = found + len(name) if found >= 0 else payload.end
        span = (found, position) if found >= 0 else (payload.start, payload.end)
        if not add_draft(source, payload, name, entry.get(keys[1]), span):
            break
    return payload


def call_keys(entry: Any) -> tuple[str, str] | None:
    """The keys of a call's name and arguments. Any other key may be a misplaced argument, so it rules a call out."""
    if not isinstance(entry, dict):
        return None
    name = next((key for key in builtin.NAME_KEYS if isinstance(entry.get(key), str)), None)
    arguments = next((key for key in builtin.ARGUMENT_KEYS if key in entry), "")
    if name is None or entry.keys() - {name, arguments, *builtin.BOOKKEEPING_KEYS}:
        return None
    given = entry.get(arguments)
    is_definition = arguments == "parameters" and isinstance(given, dict) and {"type", "properties"} <= given.keys()
    return None if is_definition else (name, arguments)


def looks_like_calls(source: Source, value: Any) -> bool:
    """Whether JSON with no markers around it has a call in it."""
    value = _unwrapped(value)
    for entry in map(_unwrapped, value if isinstance(value, list) else [value]):
        keys = call_keys(entry)
        if keys and (keys[1] or entry[keys[0]] in source.schemas):
            return True
        if isinstance(entry, dict) and "arguments" in entry and str(entry.get("name")) in source.schemas:
            return True
    return False


def _unwrapped(value: Any) -> Any:
    if isinstance(value, dict):
        keys = value.keys() - set(builtin.BOOKKEEPING_KEYS)
        if len(keys) == 1 and (key := keys.pop()) in builtin.ENVELOPE_KEYS and isinstance(value[key], dict | list):
            return value[key]
    return value


def add_draft(source: Source, payload: Payload, name: str, arguments: Any, span: Span) -> bool:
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
    """Nothing, if a stop string accounts for it: servers remove what matched."""
    stops = [stop.strip() for stop in source.rules.stop if stop.strip()]
    if position >= source.end and any(closer.startswith(stop) or closer in stop for stop in stops):
        return []
    return [Flaw("missing_close_tag", "broken_tags", *opener, say("parser.never_closed", closer=closer))]


def json_arguments(source: Source, name: str, header: Span, position: int) -> Payload:
    """The arguments of a call whose name came first. DeepSeek V3 fences them."""
    position = source.skip_space(position)
    if fence := OPENING_FENCE.match(source.text, position):
        position = source.skip_space(fence.end())
    if not source.text[position : position + 4].strip("` \n") and position + 4 > source.end:
        return Payload(header[0], position).leave_open(
            len(source.text), say("parser.before_arguments", name=quoted(name))
        )
    payload = read_json(source, position)
    payload.start = header[0]
    if payload.state == "whole":
        add_draft(source, payload, name, payload.value, header)
    if fence and (closer := CLOSING_FENCE.match(source.text, source.skip_space(payload.end))):
        payload.end = closer.end()
    return payload


def _named(source: Source, name: re.Match[str]) -> Payload | None:
    """Mistral, DeepSeek, Kimi and GLM all begin with the tool's name."""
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
        if name[0] == "function" and (real := _NAME.match(text, source.skip_space(position))):
            name = real
            position = real.end()
    elif not text.startswith(("{", "｛"), source.skip_space(position)):
        return None
    payload = json_arguments(source, name[0], name.span(), position)
    payload.start = start
    payload.notes += flaws
    if payload.drafts and tag and "argument" in tag.marker.text and not (index or name[0] in source.schemas):
        payload.refuse("unknown_tool", say("parser.id_for_name", name=quoted(name[0])), name.span())
    return payload


def bracketed_arguments(source: Source, name: str, header: Span, position: int, syntax: Syntax) -> Payload:
    """The arguments of a call whose name came first, in a known syntax."""
    start = source.skip_space(position)
    if start >= source.end:
        return json_arguments(source, name, header, position)
    read = _keywords if syntax == "Python" else ValueReader.value
    payload = source.read(start, syntax, read)
    payload.start = header[0]
    if payload.state == "whole" and add_draft(source, payload, name, payload.value, header) and syntax == "Gemma":
        _retype(source, payload)
    return payload


def _keywords(reader: ValueReader) -> Json:
    if reader.peek() != "(":
        raise UnreadableError(say("parser.json.no_call"))
    return reader.members(")", "=")


def _retype(source: Source, payload: Payload) -> None:
    """FunctionGemma puts its string token around other values too."""
    name, arguments, _ = payload.drafts[0]
    for key, value in arguments.items():
        types = allowed_types(source.schemas.get(name, {}), key)
        if isinstance(value, str) and types and "string" not in types:
            arguments[key] = typed(value, types)
            payload.notes.append(Flaw(None, "schema", payload.start, payload.end, say("parser.typed", key=quoted(key))))


def _gemma(source: Source, header: re.Match[str]) -> Payload | None:
    if not header[1] or not source.text.startswith(("{", "｛"), source.skip_space(header.end())):
        return None
    payload = bracketed_arguments(source, header[1], header.span(1), header.end(), "Gemma")
    payload.start = header.start()
    return with_tail(source, payload)


def _python(source: Source, start: int) -> Payload:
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
