"""This module walks the blocks of a paste, and gives each stretch the role that its form or its label shows.

A stretch that could be the reply is only a candidate here. `roles` picks among them.
"""

import re
from dataclasses import dataclass

from workbench.capture.facts.vocabulary import CUES
from workbench.capture.parts.blocks import Block, Span, blocks_of
from workbench.capture.parts.cues import (
    LINES,
    OPENS_JSON,
    SESSION_PROMPTS,
    Label,
    is_a_report,
    label_in,
    names_the_reasoning,
    turn_in,
)
from workbench.capture.parts.shapes import Landmarks, Shape, shapes_of
from workbench.types.ticket import Role

_LEADING_LABEL = re.compile(
    r"""
    (?:
        \[?\d [^\n{]{1,200}? [a-z]: (?=[ ]\[?\{)        # 12:00:01 INFO reply: before JSON
        | \|?[ ]? \w{1,30}+ [ ]*+ \|                    # | output |
        | [^\n:：{<(]{1,200}+ [:：] (?!//) [*_]{0,2}    # **The model said:**
    )
    [ \t]*+
    """,
    re.VERBOSE,
)
_MOST_WORDS_IN_A_NAME = 4
_ROLE_OF_SHAPE: dict[Shape, Role] = {"code": "code", "error": "error", "log": "log", "printed": "log", "rule": "log"}
_OPENS_AN_OBJECT = re.compile(r"\s*+[\w.]{0,80}+[ ]?[({\[]")  # Choice(
_PRINTS_THE_REPLY = re.compile(r"[.$](?:content|text)\W{0,2}$", re.IGNORECASE)  # print(message.content)
_SENTENCE = re.compile(r"[^\W\d_]++(?:,?[ ][^\W\d_]++){3}|[\u3040-\u9fff]{4}")  # four words in a row


@dataclass
class Stretch:
    start: int
    end: int
    role: Role
    """For a candidate, this is the role that it keeps if it is not the reply."""
    guessed: bool = False
    is_candidate: bool = False
    label: Label | None = None
    is_set_apart: bool = False
    """It stands in a fence or a quote, or is indented, so the reporter is showing it and not saying it."""
    is_among_logs: bool = False


class Walk:
    """A walk keeps the label of the current heading, and that of the words just before the current line."""

    def __init__(self, text: str, landmarks: Landmarks) -> None:
        self.stretches: list[Stretch] = []
        self._text = text
        self._landmarks = landmarks
        self._section: Label | None = None
        self._lead: Label | None = None
        self._code_prints_the_reply = False
        for block in blocks_of(text):
            self._read(block)

    def _read(self, block: Block) -> None:
        start, _ = block.lines[0]
        _, end = block.lines[-1]
        if block.kind == "rest":
            is_prose = bool(self.stretches) and self.stretches[-1].role == "words"
            self.stretches.append(Stretch(start, end, "words" if is_prose else "log", guessed=True))
            return
        if block.kind == "heading" and not self._label_of_line(start, end):
            self._section = label_in(self._text[start:end])
            self._lead = self._section
            self.stretches.append(Stretch(start, end, "words"))
            return
        is_indented = all(self._text.startswith("    ", line_start) for line_start, _ in block.lines)
        is_set_apart = block.kind in ("fence", "quote") or is_indented
        shapes = shapes_of(self._text, block, self._landmarks)
        lines = _Lines(block.lines, shapes, is_set_apart, is_fenced=block.kind == "fence")
        at = 0
        while at < len(shapes):
            at = self._read_from(lines, at)
        if block.kind == "fence":
            self._lead = None

    def _read_from(self, lines: "_Lines", at: int) -> int:
        """Adds the stretch that starts on a line, and returns the line after it."""
        start, end = lines.spans[at]
        shape = lines.shapes[at]
        label = self._lead
        own = self._label_of_line(start, end) if shape != "code" else None
        if own and not (label and label.role == "wanted" and lines.is_fenced and own[0].role == "reply"):
            label, value_start = own
            self._add(start, value_start, "log" if lines.is_fenced else "words")
            start = value_start
            shape = "facts" if self._landmarks.facts.touch(start, end) else "text"
        elif not label and self._section and self._section.role == "wanted":
            label = self._section
        if label and self._mutes(label, lines, shape, (start, end)):
            return self._read_muted(label, lines, at, start)
        if shape == "facts" and (text_end := self._end_before_facts(start, end)):
            self._add_candidate(start, text_end, label, lines)
            self._add(text_end, end, "log")
            return at + 1
        if shape == "text":
            return self._read_text(label, lines, at, start)
        self._add(start, end, self._role_of(shape, lines, (start, end)))
        if shape != "rule":
            self._lead = self._lead_after(shape, lines, (start, end))
        return at + 1

    def _mutes(self, label: Label, lines: "_Lines", shape: Shape, line: Span) -> bool:
        """Says whether a label makes a line no evidence of the reply. A printed response outweighs "my request"."""
        if label.role == "wanted":
            return True
        if label.role != "prompt" or self._landmarks.requests.touch(*line):
            return False
        is_on_its_line = self._text[line[0] - 1 : line[0]] != "\n"
        if shape != "text" and not (shape == "facts" and (lines.is_set_apart or is_on_its_line)):
            return False
        return not self._landmarks.replies.touch(line[0], lines.spans[-1][1]) and not lines.has_logs

    def _read_muted(self, label: Label, lines: "_Lines", at: int, start: int) -> int:
        """Adds a prompt or a wanted result, which goes on to the block's end or to the next label."""
        following = at + 1
        while following < len(lines.spans) and not self._ends_muted(label, lines, following):
            following += 1
        end = lines.spans[following - 1][1]
        self._lead = None if lines.is_fenced else self._announced(start, end)
        turn = turn_in(self._text, start, end) if label.role == "wanted" and not lines.is_set_apart else end
        self.stretches.append(Stretch(start, turn, label.role, is_set_apart=lines.is_set_apart))
        if turn < end:
            self._add(turn, end, "words")
        return following

    def _ends_muted(self, label: Label, lines: "_Lines", at: int) -> bool:
        own = self._label_of_line(*lines.spans[at])
        if lines.is_fenced:
            return label.role == "prompt" and own is not None
        is_other_output = label.role == "prompt" and lines.shapes[at] != "text"
        return bool(own or is_other_output or self._introduces(*lines.spans[at]))

    def _read_text(self, label: Label | None, lines: "_Lines", at: int, start: int) -> int:
        """Adds lines of plain text. A reply may hold code, so only a fact or a log's line ends one that is shown."""
        opening = self._text[start : start + 80].lstrip()
        is_announced = label is not None and label.role == "reply" and label.is_explicit
        is_shown = bool(opening.startswith("<") or OPENS_JSON.match(opening)) or (is_announced and lines.is_set_apart)
        if label and label.is_reasoning:
            is_shown = False  # The answer follows under a label of its own.
        following = at + 1
        while following < len(lines.spans) and self._goes_on(lines, following, is_shown=is_shown):
            following += 1
        end = lines.spans[following - 1][1]
        holds_the_facts = following < len(lines.spans) and self._is_one_object(start, lines, following)
        is_lead_in = not lines.is_fenced and not is_shown and self._introduces(start, end)
        if holds_the_facts:
            self._add(start, end, "log")
        elif is_lead_in and not (label and self._is_output(start, end)):
            self._add(start, end, "words")
        else:
            self._add_candidate(start, end, label, lines)
        self._lead = None if lines.is_fenced or is_shown else self._announced(start, end)
        return following

    def _is_output(self, start: int, end: int) -> bool:
        """Says whether a line that ends in a colon is itself what came out, as "Here are the steps:" may be."""
        return not self._text[end : end + 80].strip() and not label_in(self._text[start:end])

    def _goes_on(self, lines: "_Lines", at: int, *, is_shown: bool) -> bool:
        span = lines.spans[at]
        shape = lines.shapes[at]
        if is_shown:
            is_a_footer = shape == "rule" and self._text.startswith("=", span[0])
            is_evidence = self._landmarks.facts.touch(*span) or self._landmarks.requests.touch(*span)
            return not (is_evidence or is_a_footer or shape == "log" or self._text.startswith(SESSION_PROMPTS, span[0]))
        if shape != "text" or self._label_of_line(*span):
            return False
        return lines.is_fenced or not self._introduces(*lines.spans[at - 1])

    def _is_one_object(self, start: int, lines: "_Lines", following: int) -> bool:
        """Says whether the text from `start` is the top of an object, whose fields go on to state facts."""
        line_start, line_end = lines.spans[following]
        is_a_field = self._text.startswith((" ", "\t", '"', "'"), line_start)
        has_facts = self._landmarks.facts.touch(line_start, line_end)
        return is_a_field and has_facts and bool(_OPENS_AN_OBJECT.match(self._text, start))

    def _end_before_facts(self, start: int, end: int) -> int | None:
        """Returns where a text ends that has facts noted after it, as in `The capital is (finish_reason=length)`."""
        before = self._text[start : self._landmarks.outcomes.first_in(start, end) or start].rstrip()
        if before.endswith(("(", "（", "|", ",", "[")) and not _OPENS_AN_OBJECT.match(before):
            return start + len(before[:-1].rstrip())
        return None

    def _label_of_line(self, start: int, end: int) -> tuple[Label, int] | None:
        """Returns the label with which a line starts, and where the value after it starts."""
        found = _LEADING_LABEL.match(self._text, start, end)
        if not found or found.end() == end or self._landmarks.facts.touch(start, found.end()):
            return None
        name = found[0].strip("|#/*_-: \t：")
        label = Label("reply", is_reasoning=True) if names_the_reasoning(name) else label_in(name)
        if not label or self._landmarks.replies.touch(found.end(), found.end() + 2) or name.startswith(('"', "'")):
            return None
        if label.role == "reply":
            return (label, found.end()) if CUES["reply_label"].search(name + ":") or _is_a_name(name) else None
        names_a_prompt = label.role == "prompt" and label_in(name.split()[-1]) == label
        return (label, found.end()) if _is_a_name(name) and (names_a_prompt or label.role == "wanted") else None

    def _introduces(self, start: int, end: int) -> bool:
        """Says whether words end by pointing to what follows: with a colon, or as a name such as "Output"."""
        words = self._text[max(start, end - 200) : end].rpartition("\n")[2].strip("*_ \t")
        if words.endswith((":", "：")):
            return True
        if _is_a_name(words) and OPENS_JSON.match(self._text, end, end + 80):
            return bool(label_in(words))
        is_a_title = words[:1].isupper() or " " not in words
        return (
            is_a_title
            and _is_a_name(words)
            and words.replace(" ", "").isalpha()
            and words.isascii()
            and bool(label_in(words))
        )

    def _announced(self, start: int, end: int) -> Label | None:
        """Returns the label that the reporter's words give to what follows. A mere mention is no explicit label."""
        introduces = self._introduces(start, end)
        is_before_a_fence = self._text[end : end + 20].lstrip("> \n").startswith(("```", "~~~"))
        label = label_in(self._text[max(start, end - 200) : end]) if introduces or is_before_a_fence else None
        if not label:
            return None
        if introduces:
            # "It gives" is as good as "the reply is", after code that prints the reply.
            return Label("reply") if label.role == "reply" and self._code_prints_the_reply else label
        return Label("reply", is_explicit=False) if label.role == "reply" else None

    def _role_of(self, shape: Shape, lines: "_Lines", line: Span) -> Role:
        if shape in ("facts", "error") and self._is_said(lines, line):
            return "words"
        return _ROLE_OF_SHAPE.get(shape, "log")

    def _is_said(self, lines: "_Lines", line: Span) -> bool:
        """Says whether a line that states a fact is the reporter's own sentence, and not a program's."""
        if lines.is_fenced or self._landmarks.replies.touch(*line) or self._landmarks.errors.touch(*line):
            return False
        words = self._text[line[0] : line[0] + 400].partition("\n")[0]
        if LINES["error"].match(words):
            return False  # An exception's message may well read like a sentence.
        return not _OPENS_AN_OBJECT.match(words) and bool(_SENTENCE.search(words) or is_a_report(words, wary=False))

    def _lead_after(self, shape: Shape, lines: "_Lines", line: Span) -> Label | None:
        start, end = line
        if shape == "code":
            # What follows a request, or a statement that prints the reply, is likely to be its output.
            prints = _PRINTS_THE_REPLY.search(self._text, max(start, end - 20), end)
            self._code_prints_the_reply |= bool(prints)
            return Label("reply", is_explicit=False) if prints or self._landmarks.requests.touch(*line) else None
        return None if lines.is_fenced else self._announced(start, end)

    def _add(self, start: int, end: int, role: Role) -> None:
        self.stretches.append(Stretch(start, end, role))

    def _add_candidate(self, start: int, end: int, label: Label | None, lines: "_Lines") -> None:
        role: Role = "log" if lines.is_fenced else "words"
        if lines.is_fenced and "code" in lines.kinds and not lines.has_logs:
            is_indented = lines.shapes[0] == "code" and self._text.startswith("  ", start)
            role = "code" if is_indented or self._landmarks.requests.touch(start, lines.spans[-1][1]) else role
        is_named = label is not None and label.role != "reply" and lines.is_set_apart
        if label and is_named:
            role = label.role
        stretch = Stretch(start, end, role, guessed=lines.is_fenced and not is_named, is_candidate=True, label=label)
        stretch.is_set_apart = lines.is_set_apart
        is_a_session = self._text.startswith(SESSION_PROMPTS, lines.spans[0][0])
        is_in_a_program = lines.is_fenced and lines.shapes[0] == "code" and not is_a_session
        stretch.is_among_logs = lines.has_logs or is_in_a_program
        self.stretches.append(stretch)


class _Lines:
    """These are the lines of one block, with their shapes."""

    def __init__(self, spans: list[Span], shapes: list[Shape], is_set_apart: bool, *, is_fenced: bool) -> None:
        self.spans = spans
        self.shapes = shapes
        self.kinds = set(shapes)
        self.is_set_apart = is_set_apart
        self.is_fenced = is_fenced
        self.has_logs = bool(self.kinds & {"log", "error"})


def _is_a_name(words: str) -> bool:
    return len(words.split()) <= _MOST_WORDS_IN_A_NAME
