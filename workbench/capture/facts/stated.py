"""This module finds the facts that stand in a few words: `label: value`, a known sentence, or an error line.

It ignores what surrounds them. `reading` later drops those that stand inside a prompt or a reply.
"""

import re
from collections.abc import Iterator

from pydantic.alias_generators import to_snake

from workbench.backends.apis.gemini import NUMBERED_REASONS
from workbench.backends.apis.stop_words import cause_of, meaning_of
from workbench.capture.facts.strings import TYPE_NAME
from workbench.capture.facts.vocabulary import CUES, KIND_OF_LABEL, LABEL, PHRASES, REASONS, SERVERS, bare_label
from workbench.types.record import Fact
from workbench.types.rounds import Failure

_LABELLED = re.compile(
    rf"""
    (?<![A-Za-z0-9_])
    (?: (?: (?-i:[A-Z]{{2,20}}_) | with | set ) (?=max) )?      # the start of LLM_MAX_TOKENS or withMaxTokens
    (?P<label>(?-x:{LABEL})) (?![A-Za-z0-9_])                   # finish_reason
    [\\"'`*\]]{{0,4}}+ (?:\(http[^)\s]{{1,200}}\))?             # the label's own quotes or link
    [ \t]{{0,40}}+
    (?:                                                         # what joins it to its value:
        (?P<sign> [=-]> | → | (?<=\w)> | :=? | ： | =(?!=) | \| | \( )
        | (?: (?:is[ ]|was[ ])?set[ ]to | is | was | of | to | at | comes[ ]back[ ]as ) \b
        | [设改调]?置?[为是成到了]
    )?
    (?: \n (?=[ \t]*+(?:string|int)\() )?                       # PHP prints the value on the next line
    [ \t]{{0,40}}+
    (?:                                                         # what a language wraps a value in:
        {TYPE_NAME}
        | \w{{0,30}}+ [(\[{{] \s{{0,20}} \W? (?:type|unified|value) \W{{1,4}}   # Reason(value=
        | [a-z]{{1,30}}+ [(\[] \s{{0,60}}+                                      # Some(
    )?
    (?P<quote>[\\"'`*<\[:]{{0,4}}+)
    (?P<value>
        \d{{1,3}} (?:[,_]\d{{3}})++ (?!\d)                      # 4,096
        | [\w./:-]{{1,120}}+                                    # length, 256 or qwen3:8b
    )
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
# These are everyday words too, so they count only as `label: known reason`.
_WEAK_LABELS = ("finish", "finished", "reason")
_PLAIN_MEANINGS = ("length", "max_tokens", "context_full", "filtered", "stop", "complete")
"""After one of the weak labels, only a reason with one of these meanings counts."""
_NOTHING = ("none", "null", "nil", "undefined")
_TABLE = re.compile(
    r"""
    ^\|? (?P<head> (?:[\w ]{1,40}+[,|\t]){2,40}+ [\w ]{0,40}+ ) \n  # | model | finish_reason |
    (?: [-:| ]++ \n )?                                              # |-------|---------------|
    \|? (?P<row>.++)                                                # | gpt-4 | length        |
    """,
    re.MULTILINE | re.VERBOSE,
)
_REASON_PREFIX = re.compile(r"^(finish_|stop_)?reason_")  # the start of finish_reason_stop
_CELL = re.compile(r"([^,|\t]*+)[,|\t]?")
_LINE = re.compile(r"[^\n]+")
_LOGGED_SETTING = re.compile(r"\bn_keep ?=")
_ERROR_CHARS = 1000


def labelled_facts(text: str) -> Iterator[Fact]:
    """Yields the reasons, counts, limits and model names that follow a label."""
    at = 0
    while labelled := _LABELLED.search(text, at):
        kind = KIND_OF_LABEL[bare_label(labelled["label"])]
        if kind == "reason":
            value = _reason(labelled)
        elif kind == "model":
            value = _model(labelled)
        else:
            value = _count(labelled["value"])
        if value:
            yield Fact(kind=kind, value=value, start=labelled.start(), end=_end_of(labelled))
            at = labelled.end()
        else:
            at = labelled.end("label")


def tabled_facts(text: str) -> Iterator[Fact]:
    """Yields the facts whose labels head the columns of a table. Only its first row is read."""
    for table in _TABLE.finditer(text):
        heads = _CELL.finditer(text, *table.span("head"))
        cells = _CELL.finditer(text, *table.span("row"))
        for head, cell in zip(heads, cells, strict=False):
            if bare_label(head[1]) not in KIND_OF_LABEL:
                continue
            for fact in labelled_facts(f"{head[1].strip()}: {cell[1].strip()}"):
                yield fact.model_copy(update={"start": cell.start(1), "end": cell.end(1)})


def phrased_facts(text: str) -> Iterator[Fact]:
    """Yields what errors and logs say outright, in sentences that the vocabulary knows."""
    for kind, phrase in PHRASES:
        for found in phrase.finditer(text):
            if _only_mentions(text, found.start()):
                continue
            if kind:
                yield Fact(kind=kind, value=found[0], start=found.start(), end=found.end())
            for name, value in found.groupdict().items():
                if value:
                    yield Fact(kind=name, value=value, start=found.start(name), end=found.end(name))


def server_facts(text: str) -> list[Fact]:
    """Returns the one server that the paste points to, or no fact where it points to several."""
    facts = []
    for name, pattern in SERVERS.items():
        if sign := pattern.search(text):
            facts.append(Fact(kind="server", value=name, start=sign.start(), end=sign.end()))
    return facts if len(facts) == 1 else []


def error_facts(text: str) -> Iterator[Fact]:
    """Yields the lines on which a server refuses. Of a long line, only the part from the error on is kept."""
    for line in _LINE.finditer(text):
        error = CUES["error"].search(line[0]) or _named_refusal(line[0])
        if not error or _is_code(line[0]):
            continue
        start = line.start()
        if len(line[0]) > _ERROR_CHARS:
            start += error.start()
        end = min(line.end(), start + _ERROR_CHARS)
        yield Fact(kind="error", value=text[start:end].strip(), start=start, end=end)


def failure_of(error: str) -> Failure:
    """Returns an error line as a failure, with the first HTTP status that it names."""
    for cue in CUES["error"].finditer(error):
        status = cue["status"] or cue["named"]
        if status:
            return Failure(message=error, status=int(status))
    return Failure(message=error, status=None)


def _is_code(line: str) -> bool:
    """Whether a line handles or raises an error, or is a frame of a stack trace."""
    return bool(CUES["handler"].match(line)) or line.lstrip().startswith(("raise ", "at "))


def _named_refusal(line: str) -> re.Match[str] | None:
    """Returns the words by which a server refuses a request, if the line also tells why, as with a full window."""
    if _LOGGED_SETTING.search(line):
        return None
    refusal = CUES["refusal"].search(line)
    if refusal and cause_of(Failure(message=line[:_ERROR_CHARS])) != "error":
        return refusal
    return None


def _only_mentions(text: str, at: int) -> bool:
    """Whether the phrase at `at` stands in code that would handle the error, which then need not have happened."""
    line_so_far = text[max(0, at - 200) : at].rpartition("\n")[2]
    return bool(CUES["handler"].match(line_so_far))


def _end_of(labelled: re.Match[str]) -> int:
    """Returns where a labelled value ends: with its closing quote, and without a full stop."""
    end = labelled.start() + len(labelled[0].rstrip(".:"))
    has_closing_quote = labelled.string.startswith(tuple(labelled["quote"]), end)
    return end + 1 if has_closing_quote else end


def _reason(labelled: re.Match[str]) -> str:
    """Returns the finish reason that follows a label, or "" where the word there is none."""
    label = bare_label(labelled["label"])
    qualified = labelled["value"].rstrip(".:")  # FinishReason.LENGTH or FinishReason::Length
    written = qualified.rpartition(".")[2].rpartition(":")[2]
    word = _REASON_PREFIX.sub("", to_snake(written).replace("-", "_"))
    if word.isdecimal():
        return NUMBERED_REASONS.get(int(word), "") if label == "finishreason" else ""
    if word in _NOTHING:
        return ""
    reason = written
    if meaning_of(reason) == "unknown":
        reason = REASONS.get(word, word)
    if label in _WEAK_LABELS:
        is_beyond_doubt = labelled["sign"] and meaning_of(reason) in _PLAIN_MEANINGS
        return reason if is_beyond_doubt else ""
    if meaning_of(reason) != "unknown":
        return reason
    # A word that we do not know is a reason too, unless it is a variable, or vLLM's name for the stop string.
    is_literal = labelled["sign"] and (labelled["quote"] or written.isupper())
    if is_literal and label != "stopreason" and written[:1].isalpha():
        return written
    return ""


def _model(labelled: re.Match[str]) -> str:
    """Returns the model's name that follows a label, or "" where the word there may be a variable or prose."""
    name = labelled["value"].rstrip(".:")
    if labelled["sign"] not in (":", "=", "：", "=>", "|") or not name[:1].isalpha():
        return ""
    is_quoted = labelled["quote"].strip("\\") in ('"', "'", "`")
    has_a_version = re.search(r"[-\d]", name)
    return name if is_quoted or has_a_version else ""


def _count(written: str) -> str:
    digits = re.sub(r"[,_]", "", written).rstrip(".:")
    return digits if digits.isdecimal() and len(digits) < 10 else ""
