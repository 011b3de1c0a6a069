"""This module tells where a call stands in a reply: in a quotation, a list item or code, or beside a question.

Everything here goes by Markdown and punctuation, so it holds in any language.
"""

import re
from collections.abc import Iterator
from typing import Literal

from workbench.parsing.pieces import Span

Container = Literal["quotation", "list_item", "code"]

_LIST_MARKER = r"""
    (?: [-*+–—][ \t]                                          # "- "
      | [•‣⁃・･·\u25a0-\u25ff\u2460-\u24ff\u2776-\u2793]        # Bullets, shapes and numbers in circles.
      | [(*]{0,2} \d{1,3} [.)] (?!\d)                         # "1.", "**1.**", but not "1.5"
      | \(? (?: [^\W\d_] | [ivx]{2,4} | [IVX]{2,4} ) [.)][ \t]  # A letter of any alphabet, or "ii. "
      | [（(]? [\d一二三四五六七八九十]{1,3} [、．）)]             # "1、", "（一）"
    )
"""
_LIST_ITEM = re.compile(rf"^[ \t]*+{_LIST_MARKER}", re.VERBOSE | re.MULTILINE)
_QUOTED_LINE = re.compile(r"[ \t]*+[>＞|]")
"""A block quotation, or a row of a table."""
_TABLE_RULE = re.compile(r"^[ \t:|]*+-++[ \t:]*+\|[ \t:|-]*+$", re.MULTILINE)
"""The line under a table's head, such as "|---|:--|"."""
_COMMENT_SIGN = re.compile(r"[ \t]*+(?:\#|//|--|/\*)[ \t]*+")
_OUTER_FENCE_LINE = re.compile(
    r"""
    ^ [ ]{0,3}
    (?P<marks> ~{3,}+ | `{4,}+ )   # "~~~" or "````",
    (?P<label> [^`\n]*+ ) $        # and perhaps "markdown".
    """,
    re.MULTILINE | re.VERBOSE,
)
_CLOSES_SAMPLE = re.compile(
    r"""
    (?: \s*+ </\w++> ){0,3}?                                  # After a few other closing tags,
    \s*+ (?: </ (?:blockquote|q|code|pre|samp|kbd) > | --> )  # HTML ends a quotation, a sample or a comment.
    """,
    re.IGNORECASE | re.VERBOSE,
)
_QUOTE_MARKS = '"“”„«»「」『』'
_SINGLE_QUOTE_MARKS = tuple("'‘’‚‹›")
_CODE_INDENT = 4
_LIST_INDENT = 2
_CODE = re.compile(r"```.*?```|`[^`\n]*+`", re.DOTALL)
_QUESTION = re.compile(
    rf"""
      \? (?! [A-Za-z0-9_{_QUOTE_MARKS}'’] )   # Not as in "page?id=3", and not the end of a quoted question.
    | [？﹖︖؟՞፧¿‽⁇⁈⁉❓❔\u037e] (?! [{_QUOTE_MARKS}] )
    | (?<= [Ά-ώ] ) ;                          # Greek is typed with a semicolon.
    """,
    re.VERBOSE,
)


def container_of(before: str, after: str) -> Container | None:
    """Returns what holds a call that stands between these two texts, if anything does."""
    earlier_lines, _, line = before.rpartition("\n")
    previous_line = earlier_lines.rpartition("\n")[2]
    if _QUOTED_LINE.match(line) or previous_line.lstrip().startswith(">") or _is_in_quote_marks(before, after):
        return "quotation"
    if "|" in line and _TABLE_RULE.search(earlier_lines):
        return "quotation"
    if _LIST_ITEM.match(line) or _continues_a_list_item(earlier_lines, line):
        return "list_item"
    if _is_indented_code(earlier_lines, line) or _COMMENT_SIGN.fullmatch(line) or _CLOSES_SAMPLE.match(after):
        return "code"
    return None


def outer_fences(words: str) -> Iterator[Span]:
    """Yields what stands between tildes, or between four or more backticks, which may hold other fences."""
    opener = None
    for line in _OUTER_FENCE_LINE.finditer(words):
        if opener is None:
            opener = line
        elif line["marks"].startswith(opener["marks"]) and not line["label"].strip():
            yield opener.end(), line.start()
            opener = None
    if opener:
        yield opener.end(), len(words)


def asks_a_question(words: str) -> bool:
    """Returns whether the words have a question mark outside code."""
    return bool(_QUESTION.search(_CODE.sub(" ", words)))


def _is_indented_code(earlier_lines: str, line: str) -> bool:
    is_indented = line.expandtabs().startswith(" " * _CODE_INDENT)
    return is_indented and bool(earlier_lines.strip())


def _is_in_quote_marks(before: str, after: str) -> bool:
    if before.rstrip().endswith(_SINGLE_QUOTE_MARKS) and after.lstrip().startswith(_SINGLE_QUOTE_MARKS):
        return True
    if before.strip() and after.startswith((*_QUOTE_MARKS, *_SINGLE_QUOTE_MARKS, "》")):
        return True
    # Languages disagree on which mark opens, so marks are only counted.
    is_open = sum(map(before.count, _QUOTE_MARKS)) % 2 == 1
    opens_just_before = before.rstrip().endswith(tuple(_QUOTE_MARKS))
    closes_later = any(mark in after for mark in _QUOTE_MARKS)
    return is_open and (opens_just_before or closes_later)


def _continues_a_list_item(earlier_lines: str, line: str) -> bool:
    """Returns whether the call is indented under an item, or the item on the line above leads into it."""
    previous_line = earlier_lines.rpartition("\n")[2]
    if _LIST_ITEM.match(previous_line) and previous_line.rstrip().endswith((":", "：")):
        return True
    is_indented = line.isspace() and len(line.expandtabs()) >= _LIST_INDENT
    return is_indented and bool(_LIST_ITEM.search(earlier_lines))
