"""This module tells whether a reply's own structure shows it to be whole, which outweighs a token count at the cap."""

import json

import regex

from workbench.formats.builtin import FORMATS, REASONING
from workbench.parsing.reply import Reply

_BRACKETS = tuple(zip("([{（【《「『", ")]}）】》」』", strict=True))
_QUOTES = ('"', "`", "“”„", "«»")
"""Each group opens and closes with its own marks, in either order, so a whole text has an even number of them."""
_CALL_MARKERS = [markers for call_format in FORMATS for markers in (call_format.each, call_format.section)]
_JSON_WITH_ANY_MARKERS = regex.compile(
    r"""(?sx)
      <[^<>]{1,40}> (?P<json> .* ) <[^<>]{1,40}>     # any pair of markers, also a user's own
    | (?: <\|python_tag\|> | \[TOOL_CALLS\] (?: [^{]{1,120} \[ARGS\] )? )?   # an opener that has no closer, or none,
      (?P<json> .* )                                                        # so bare JSON matches too
    """
)
# In the patterns below, (?r) searches backwards from the end of the text.
_LAST_MARKER = regex.compile(r"(?r)(?:<[^<>]{1,40}>)\Z")  # Such as "</tool_call>".
_FENCE_LINE = regex.compile(r"(?m)^[ \t]*(?:```|~~~).*")
_SENTENCE_END = regex.compile(
    r"""(?rx)
    (?P<word> \S{0,24} )
    (?P<mark> \p{Sentence_Terminal} )
    [\p{Pe}\p{Pf}\p{Pi}"'*_]{0,4}           # closing quotes, brackets and emphasis
    [\s\p{So}\p{Sk}\u200d\ufe0f]{0,16} \Z   # emoji
    """
)
# A full stop after one of these words need not end a sentence.
_NUMBER_OR_ABBREVIATION = regex.compile(
    r"""(?x)
      .* [\d.]                  # 12. and the last dot of ...
    | \W* (?: \p{LC} | [ivx]+ | [IVX]+ | [一二三四五六七八九十]+ )?   # a list's letter or numeral, or an initial
    | .* \w \. \w+              # e.g. and os.path.
    | \W* (?i: mrs? | ms | dr | prof | st | vs | cf | fig | approx | www | self )
    """
)


def shows_itself_whole(reply: Reply) -> bool:
    """Returns whether the reply is closed JSON, a closed call, or finished prose with nothing left open.

    A server may have closed a call in the `tool_calls` field itself, so such a call shows nothing.
    """
    answer = _after_thinking(reply)
    if reply.tool_calls or not answer:
        return False
    marked = _JSON_WITH_ANY_MARKERS.fullmatch(answer)
    if marked and _is_json(marked["json"]):
        return True
    return _closes_a_call(answer) or _is_finished_prose(answer)


def _after_thinking(reply: Reply) -> str:
    """Returns the text that follows the model's thinking, which is empty while the thinking is open."""
    text = reply.text.strip()
    for opener, closer in REASONING:
        if closer in text and (reply.in_reasoning or text.startswith(opener)):
            _, _, answer = text.partition(closer)
            return answer.strip()
        if text.startswith(opener):
            return ""
    # The template opened the thinking, and no closer came. So the text is still thinking, unless the server
    # moved the thinking to a field of its own and left only the answer here.
    is_all_thinking = reply.in_reasoning and not reply.reasoning
    return "" if is_all_thinking else text


def _is_json(text: str) -> bool:
    """Returns whether the text is an object or a list. A number proves nothing: "12" may be the start of "1200"."""
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False


def _closes_a_call(text: str) -> bool:
    """Returns whether the text ends in the closer of a call, with no section of calls open around it."""
    last_marker = _LAST_MARKER.search(text)
    if not last_marker:
        return False
    if not any(markers.closer.rstrip().endswith(last_marker[0]) for markers in _CALL_MARKERS):
        return False
    sections = [call_format.section for call_format in FORMATS if call_format.section.opener]
    return all(text.count(opener.strip()) <= text.count(closer.strip()) for opener, closer in sections)


def _is_finished_prose(text: str) -> bool:
    pieces = _FENCE_LINE.split(text)  # Prose and code take turns, and prose comes first.
    ends_inside_a_fence = len(pieces) % 2 == 0
    if ends_inside_a_fence:
        return False
    prose = "".join(pieces[::2])
    if _leaves_something_open(prose):
        return False
    ends_with_a_fence = not pieces[-1]
    return ends_with_a_fence or _ends_a_sentence(pieces[-1])


def _leaves_something_open(prose: str) -> bool:
    """Returns whether a bracket, a thinking tag, a quotation or bold type is opened and never closed."""
    for opener, closer in (*_BRACKETS, *REASONING):
        if prose.count(opener) > prose.count(closer):
            return True
    for marks in _QUOTES:
        if sum(prose.count(mark) for mark in marks) % 2 == 1:
            return True
    return prose.count("**") % 2 == 1


def _ends_a_sentence(text: str) -> bool:
    end = _SENTENCE_END.search(text[-80:])
    if not end:
        return False
    if end["mark"] in ".．":
        return not _NUMBER_OR_ABBREVIATION.fullmatch(end["word"])
    return True
