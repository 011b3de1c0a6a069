"""This module says what each marker of a format does, which is all that the tolerant parser needs of it."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from workbench.formats.arguments import Tagged
from workbench.formats.call_format import CallFormat
from workbench.formats.patterns import Markers, filled, markers_in

# The roles, by example: open and close are <tool_call> and </tool_call>; function is <function=pay>; parameter is
# <parameter=city>; key and value are <arg_key> and <arg_value>; separator is [ARGS]; call_id is [CALL_ID]; think is
# <think>; header and message are Harmony's <|channel|> and <|message|>; token is any other control token. A role with
# "_end" closes its namesake.
Role = Literal[
    "open",
    "close",
    "function",
    "function_end",
    "parameter",
    "parameter_end",
    "key",
    "key_end",
    "value",
    "value_end",
    "separator",
    "call_id",
    "think",
    "think_end",
    "header",
    "message",
    "token",
]


class Wrapper(NamedTuple):
    """A wrapper is a pair of markers around calls. `dialect` is the name of the format that it comes from."""

    dialect: str
    opener: str
    closer: str
    needs_closer: bool = True


class Marker(NamedTuple):
    """A marker is a fixed text of a format, with the role that it has there."""

    text: str
    """`{}` stands for a name."""
    role: Role
    wrapper: Wrapper | None = None
    closer: str = ""
    """The marker that ends a function."""
    own_lines: bool = False
    """The line breaks around a parameter's value are no part of it."""


def markers_of(form: CallFormat) -> Iterator[Marker]:
    """Yields each marker of the format with its role."""
    for opener, closer in form.wrappers or [Markers()]:
        wrapper = Wrapper(form.name, opener, closer or form.end, needs_closer=bool(closer))
        if wrapper.opener:
            yield Marker(wrapper.opener, "open", wrapper)
        if wrapper.closer:
            yield Marker(wrapper.closer, "close", wrapper)
    if not form.declared:
        if isinstance(form.arguments, Tagged):
            yield from _argument_markers(form.arguments.around)
        yield from _call_markers(form)


def _call_markers(form: CallFormat) -> Iterator[Marker]:
    closers = markers_in(form.each.closer)
    for text in markers_in(form.each.opener):
        if "{name}" in text and closers:
            yield Marker(filled(text, name="{}"), "function", closer=closers[0])
            yield Marker(closers[0], "function_end")
        elif f"{text}{{id}}" in form.each.opener:
            yield Marker(text, "call_id")
    around = " ".join([*form.section, *form.each, form.separator])
    for text in markers_in(around):
        if "{" not in text:
            yield Marker(text, "separator")


def _argument_markers(around: Markers) -> Iterator[Marker]:
    match markers_in(around.opener), markers_in(around.closer):
        case [opener], [closer] if "{key}" in opener:
            untyped = re.sub(r' \w+="\{type\}"', "", opener)
            yield Marker(filled(untyped, key="{}"), "parameter", own_lines=around.opener.endswith("\n"))
            yield Marker(closer, "parameter_end")
        case [key, key_end, value], [value_end]:
            yield Marker(key, "key")
            yield Marker(key_end, "key_end")
            yield Marker(value, "value")
            yield Marker(value_end, "value_end")
