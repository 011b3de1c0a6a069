"""This module reads the signs of a role: in the words that lead to a part, in a line's start, and in a whole text."""

import re
import tomllib
from pathlib import Path
from typing import NamedTuple

from workbench.capture.facts.vocabulary import CUES
from workbench.engine.pasted import read_pasted
from workbench.parsing.loops import loop_at_end, loops
from workbench.types.ticket import Role

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def _patterns(table: str) -> dict[str, re.Pattern[str]]:
    flags = re.IGNORECASE | re.ASCII | re.VERBOSE
    return {name: re.compile(written, flags) for name, written in _TABLES[table].items()}


_LABELS = _patterns("labels")
LINES = _patterns("lines")
TURNS = _patterns("turns")

OPENS_JSON = re.compile(r'\s*+ (?: (?:\[\s*+)? \{ | \[ ) \s*+ "', re.VERBOSE)  # {" or [{" or ["
SESSION_PROMPTS = (">>> ", "$ ")
_NAMED_ROLES: tuple[Role, ...] = ("prompt", "code", "log", "error")
_SENTENCE_BREAK = re.compile(r"\n | [.!?][ ] | [。！？](?=.)", re.VERBOSE)
_AT_THE_END = re.compile(r"(?:[ ]\w+){0,2}\W{0,8} | [^\x00-\x7f]{0,5}\W?", re.ASCII | re.VERBOSE)  # " is this:"
_HTML_TAG = re.compile(r"</?\w+>")
_WORDS = re.compile(
    r"""
    (?<![\w-]) [^\W\d_]++ [,:]? [ ] [^\W\d_]++ (?![\w:=-])  # two words in a row: Sure, here
    | [\u3040-\u9fff]{2}                                    # or two Chinese or Japanese characters
    """,
    re.VERBOSE,
)
_TAG_OR_JSON = re.compile(r'<\W{0,2}\w | \{\s*"', re.VERBOSE)  # <think, <|end or {"
_MAY_BE_MARKUP = re.compile(r'<\W{0,2}\w | \{\s*["\'] | \[\s*["A-Z] | \[\w+\(', re.VERBOSE)  # those, or [TOOL_CALLS]
_REFERENCE = re.compile(r"`[^`\n]++`|https?://")
_LEAST_REFERENCES = 2
_AS_A_PERSON_WRITES = {"tag_as_example", "prose_outside_call", "lenient_json"}
"""A reporter's own settings in JSON may have these findings, so they are no sign of a model."""
_STUCK_MARKS = ("!", "?", "@")
"""A model whose numbers have overflowed writes one of these for ever."""
_LEAD_CHARS = 200
_SAMPLE_CHARS = 2000
"""A text's role is told from so many characters at each of its ends."""


class Label(NamedTuple):
    """A label is what the reporter's words say of the part that follows them."""

    role: Role
    is_explicit: bool = True
    is_reasoning: bool = False


def label_in(words: str) -> Label | None:
    """Returns what the last sentence of these words announces. Of several things, it is the one named last."""
    sentence = _SENTENCE_BREAK.split(_HTML_TAG.sub("", words[-_LEAD_CHARS:]).rstrip())[-1]
    if _last_end("both", sentence):
        return None
    if _names_the_wanted(sentence):
        return Label("wanted")
    if _last_end("pointing", sentence):
        return Label("prompt")
    ends = {role: _last_end(role, sentence) for role in _NAMED_ROLES}
    role = max(ends, key=ends.__getitem__)
    reply_end = _last_end("reply", sentence)
    if ends[role] and ends[role] >= reply_end and _AT_THE_END.fullmatch(sentence, ends[role]):
        result_end = _last_end("result", sentence)
        is_a_circumstance = (reply_end or result_end) and _last_end("circumstance", sentence) >= ends[role]
        if role in ("log", "error") or not (is_a_circumstance or result_end > ends[role]):
            return Label(role)
    if reply_end:
        return Label("reply")
    return Label("reply", is_explicit=False) if _last_end("result", sentence) else None


def _names_the_wanted(sentence: str) -> bool:
    """Says whether a sentence ends on what was wanted, unlike "I want tools, and the reply is:"."""
    wanted_end = _last_end("wanted", sentence)
    if _last_end("denied", sentence) >= wanted_end:
        return False
    clause_start = _last_end("clause", sentence)
    if clause_start > wanted_end and re.search(r"\w", sentence[clause_start:]):
        return False
    return wanted_end > _last_end("contrast", sentence)


def turn_in(text: str, start: int, end: int) -> int:
    """Returns where the reporter turns from what they wanted to what they got, or else `end`."""
    is_shown = not text[start : start + 1].isalpha() and not text.startswith("- ", start)
    turn = None if is_shown else _LABELS["contrast"].search(text, start, end)
    return turn.start() if turn else end


def names_the_reasoning(name: str) -> bool:
    return bool(_last_end("reasoning", name))


def _last_end(cue: str, sentence: str) -> int:
    return max((found.end() for found in _LABELS[cue].finditer(sentence)), default=0)


def has_markup(text: str) -> bool:
    """Says whether a text holds a call, a model's marker, or JSON that is left open."""
    if len(text) > 2 * _SAMPLE_CHARS:
        return has_markup(text[:_SAMPLE_CHARS]) or has_markup(text[-_SAMPLE_CHARS:])
    if not _MAY_BE_MARKUP.search(text):
        return False
    diagnosis = read_pasted(text)
    codes = {found.code for found in diagnosis.findings}
    if diagnosis.outcome in ("text", "data"):
        return bool(codes - _AS_A_PERSON_WRITES)
    return True


def is_a_loop(text: str) -> bool:
    """Says whether a text repeats itself near its end, as no person's writing does."""
    return next(loops(text[-_SAMPLE_CHARS:]), None) is not None


def ends_in_a_loop(line: str) -> bool:
    """Says whether one line ends stuck on a few words or a mark, unlike a masked key or a progress bar."""
    loop = loop_at_end(line)
    if not loop:
        return False
    unit = line[loop.start : loop.start + loop.unit]
    return unit in _STUCK_MARKS or is_prose(unit * 2)


def is_prose(text: str) -> bool:
    """Says whether a text is in sentences, unlike a list of versions or an application's own apology."""
    return bool(_WORDS.search(text, 0, _SAMPLE_CHARS)) and not is_no_reply(text)


def is_no_reply(text: str) -> bool:
    """Says whether a text only stands where a reply would, as "(empty)" or "200 OK" does."""
    words = text[:_SAMPLE_CHARS].strip()
    return words in ("None", "null", "undefined", "...", "_No response_") or bool(CUES["no_reply"].fullmatch(words))


def is_a_report(text: str, *, wary: bool) -> bool:
    """Says whether the reporter speaks in a text. Where `wary`, a mere remark is enough."""
    sample = text[:_SAMPLE_CHARS]
    # Only the words before JSON and tags count, since a call may well mention an error.
    words = _TAG_OR_JSON.split(sample, maxsplit=1)[0]
    if CUES["complaint"].search(words):
        return True
    # A reporter names code and links to things, sentence after sentence.
    is_technical = len(_REFERENCE.findall(sample)) >= _LEAST_REFERENCES
    return wary and (is_technical or (words == sample and bool(CUES["remark"].search(words))))
