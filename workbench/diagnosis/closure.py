"""Whether a reply shows by its own structure that it is whole, which outweighs a token count at the cap."""

import json

import regex

from workbench.formats.builtin import FORMATS, REASONING
from workbench.parsing.reply import Reply

_BRACKETS = tuple(zip("([{（【《「『", ")]}）】》」』", strict=True))
_QUOTES = ('"', "`", "“”„", "«»")
"""Each group opens and closes with its own marks, in either order, so a whole text has an even number of them."""
_CALL_MARKERS = [markers for one in FORMATS for markers in (one.each, one.section)]
_JSON_IN_MARKERS = regex.compile(
    r"""(?sx)
      <[^<>]{1,40}> (?P<json> .* ) <[^<>]{1,40}>     # any pair of markers, also a user's own
    | (?: <\|python_tag\|> | \[TOOL_CALLS\] (?: [^{]{1,120} \[ARGS\] )? )? (?P<json> .* )   # those that have no closer
    """
)
_LAST_MARKER = regex.compile(r"(?r)(?:<[^<>]{1,40}>)\Z")
_FENCE_LINE = regex.compile(r"(?m)^[ \t]*(?:```|~~~).*")
_SENTENCE_END = regex.compile(
    r"""(?rx)
    (?P<word> \S{0,24} )
    (?P<mark> \p{Sentence_Terminal} )
    [\p{Pe}\p{Pf}\p{Pi}"'*_]{0,4}           # closing quotes, brackets and emphasis
    [\s\p{So}\p{Sk}\u200d\ufe0f]{0,16} \Z   # emoji
    """
)
# What can stand before a full stop that ends no sentence.
_NO_LAST_WORD = regex.compile(
    r"""(?x)
      .* [\d.]                  # 12. and the last dot of ...
    | \W* (?: \p{LC} | [ivx]+ | [IVX]+ | [一二三四五六七八九十]+ )?   # a list's letter or numeral, or an initial
    | .* \w \. \w+              # e.g. and os.path.
    | \W* (?i: mrs? | ms | dr | prof | st | vs | cf | fig | approx | www | self )
    """
)


def shows_itself_whole(reply: Reply) -> bool:
    """Closed JSON, a call closed by its marker, or a closed block or finished sentence with nothing left open.

    A server may have closed a call in the `tool_calls` field itself, so such a call shows nothing.
    """
    answer = _after_thinking(reply)
    if reply.tool_calls or not answer:
        return False
    marked = _JSON_IN_MARKERS.fullmatch(answer)
    return bool(marked and _is_json(marked["json"])) or _closes_a_call(answer) or _is_finished_prose(answer)


def _after_thinking(reply: Reply) -> str:
    """Empty while the thinking is open."""
    text = reply.text.strip()
    for opener, closer in REASONING:
        if closer in text and (reply.in_reasoning or text.startswith(opener)):
            return text.partition(closer)[2].strip()
        if text.startswith(opener):
            return ""
    return "" if reply.in_reasoning and not reply.reasoning else text


def _is_json(text: str) -> bool:
    """Only an object or a list, because "12" may be the start of "1200"."""
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _closes_a_call(text: str) -> bool:
    """The text ends in the closer of a call, and no section of calls is open around it."""
    marker = _LAST_MARKER.search(text)
    if not marker or not any(one.closer.rstrip().endswith(marker[0]) for one in _CALL_MARKERS):
        return False
    sections = [one.section for one in FORMATS if one.section.opener]
    return all(text.count(opener.strip()) <= text.count(closer.strip()) for opener, closer in sections)


def _is_finished_prose(text: str) -> bool:
    pieces = _FENCE_LINE.split(text)
    if len(pieces) % 2 == 0:  # A fence is open.
        return False
    prose = "".join(pieces[::2])
    if _leaves_something_open(prose):
        return False
    ends_in_a_block = not pieces[-1]
    return ends_in_a_block or _ends_a_sentence(pieces[-1])


def _leaves_something_open(prose: str) -> bool:
    if any(prose.count(opener) > prose.count(closer) for opener, closer in (*_BRACKETS, *REASONING)):
        return True
    return any(sum(map(prose.count, marks)) % 2 for marks in _QUOTES) or prose.count("**") % 2 == 1


def _ends_a_sentence(text: str) -> bool:
    end = _SENTENCE_END.search(text[-80:])
    if not end:
        return False
    return end["mark"] not in ".．" or not _NO_LAST_WORD.fullmatch(end["word"])
