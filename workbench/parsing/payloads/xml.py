"""This module reads calls whose arguments stand between markers, as in Qwen3-Coder, DeepSeek's DSML and GLM."""

import re
from typing import Any

from workbench.formats.roles import Role
from workbench.messages import say
from workbench.parsing.markers import Tag
from workbench.parsing.payloads.untyped import typed_argument
from workbench.parsing.pieces import Flaw, Payload, WrittenCall, quoted
from workbench.parsing.source import NEARBY, Source

_KEY = re.compile(r"[^<＜【\n]{1,128}+")
_AFTER_A_VALUE = ("parameter", "key", "function_end", "close")


class _StoppedError(Exception):
    """The reader cannot go on. The payload already says why."""


class MarkedArguments:
    """This reader builds the payload of one call. `start` and `position` are where its name begins and ends."""

    def __init__(self, source: Source, start: int, name: str, position: int) -> None:
        self.source = source
        self.text = source.text
        self.position = position
        self.name = source.tool_name(name)
        self.name_span = (start, position)
        self.payload = Payload(start, position, "XML", ends_by_marker=True)
        self.arguments: dict[str, Any] = {}

    def read(self, own_closer: str | None) -> Payload:
        """Returns the payload. `own_closer` is the marker that ends the call itself, such as "</function>".

        It is None for GLM, where only the wrapper's closer, "</tool_call>", shows that no argument is missing.
        """
        try:
            tag = self.source.tag(self.position)
            while tag and tag.role in ("parameter", "key"):
                self._argument(tag)
                tag = self.source.tag(self.position)
            self._close(tag, own_closer)
        except _StoppedError:
            return self.payload
        self.payload.end = self.position
        self.payload.drafts = [WrittenCall(self.name, self.arguments, self.name_span)]
        return self.payload

    def _close(self, tag: Tag | None, own_closer: str | None) -> None:
        if not tag or tag.role not in ("function_end", "close") or self.source.is_half(tag):
            raise self._stuck(say("parser.no_argument"))
        if tag.role == "function_end":
            self._take(tag)
        elif own_closer:
            message = say("parser.inner_closer_missing", closer=own_closer)
            self.payload.notes.append(Flaw("missing_close_tag", "broken_tags", *self.name_span, message))

    def _argument(self, opener: Tag) -> None:
        self._take(opener)
        key = opener.name if opener.role == "parameter" else self._key()
        # Qwen puts each value on lines of its own. The others write it exactly.
        newline = self._line_break() if opener.marker.own_lines else ""
        closing_role: Role = "parameter_end" if opener.role == "parameter" else "value_end"
        closer = self._closer(key, closing_role, on_own_lines=bool(newline))
        span = (self.position, closer.start)
        written = self.text[slice(*span)].removeprefix(newline).removesuffix(newline)
        self._take(closer)
        spare = self.source.tag(self.position)
        if spare and spare.role == closer.role:
            raise self._stuck(say("parser.value_may_end_twice", key=quoted(key)))
        value = self._typed(key, written, opener.typed, span)
        if self.arguments.setdefault(key, value) != value:
            raise self._stuck(say("parser.two_values", key=quoted(key)))

    def _line_break(self) -> str:
        """Returns the line break that stands at the reader's position, or an empty string."""
        for line_break in ("\n", "\r\n"):
            if self.text.startswith(line_break, self.position):
                return line_break
        return ""

    def _key(self) -> str:
        """Reads GLM's key, and the markers between it and its value."""
        key = _KEY.match(self.text, self.position)
        if not key:
            raise self._stuck(say("parser.no_argument_name"))
        self.position = key.end()
        for role in ("key_end", "value"):
            tag = self.source.tag(self.position)
            if not tag or tag.role != role:
                raise self._stuck(say("parser.no_value_marker"))
            self._take(tag)
        return key[0].strip()

    def _closer(self, key: str, role: Role, on_own_lines: bool) -> Tag:
        """Returns the marker that ends a value.

        A closer counts only if more of the call's markers follow it. Any other is part of the value.
        """
        nested = 0
        for tag in self.source.tags(self.position, len(self.text)):
            if tag.role in ("parameter", "key"):
                if self._may_be_next_argument(tag, key):
                    nested += 1
            elif tag.role == role:
                if not nested and self._ends_value(tag, on_own_lines):
                    return tag
                nested = max(0, nested - 1)
        self.payload.leave_open(len(self.text), say("parser.inside_key", key=quoted(key)))
        raise _StoppedError

    def _may_be_next_argument(self, tag: Tag, key: str) -> bool:
        """Returns whether a marker inside a value may open another argument.

        If so, the next closer may be that argument's, and taking it would fold two values into one.
        """
        name = tag.name
        if tag.role == "key":
            written = _KEY.match(self.text, tag.end)
            after = self.source.tag(written.end()) if written else None
            return bool(after and after.role == "key_end")
        if self.name not in self.source.schemas or self.source.starts_line(tag.start):
            return True
        return name in self.source.properties(self.name) and name != key and name not in self.arguments

    def _ends_value(self, closer: Tag, on_own_lines: bool) -> bool:
        position = self.source.skip_space(closer.end)
        after = self.source.tag(position)
        inline = on_own_lines and not self.source.starts_line(closer.start)
        if inline and "\n" not in self.text[closer.end : position]:
            return False
        if after and after.role == closer.role:
            return closer.exact and not inline
        return bool(after and after.role in _AFTER_A_VALUE)

    def _typed(self, key: str, written: str, declared: str, span: tuple[int, int]) -> Any:
        """Returns the value with its type. `declared` is DSML's attribute, such as ' string="true"', or empty."""
        is_text = "true" in declared if declared else None
        value = typed_argument(written, self.source.schemas.get(self.name, {}), key, is_text=is_text)
        if value != written and not declared:
            self.payload.notes.append(Flaw(None, "schema", *span, say("parser.typed", key=quoted(key))))
        return value

    def _take(self, tag: Tag) -> None:
        self.payload.notes += tag.flaws()
        self.position = tag.end

    def _stuck(self, message: str) -> _StoppedError:
        """Records why the call cannot be read, and returns the error to raise.

        The call is broken if it is closed further on; otherwise it was never finished.
        """
        at = self.source.skip_space(self.position)
        for tag in self.source.tags(at, len(self.text)):
            if tag.role in ("close", "function_end", "open") and not self.source.is_half(tag):
                self.payload.end = tag.end if tag.role == "function_end" else tag.start
                self.payload.refuse("malformed_tag", message, (at, min(tag.start, at + NEARBY)))
                return _StoppedError()
        self.payload.leave_open(len(self.text), say("parser.inside_call", name=quoted(self.name)))
        return _StoppedError()
