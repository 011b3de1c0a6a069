"""Facts that stand in a few words, whatever surrounds them: `label: value`, a known sentence, an error line."""

import re
from collections.abc import Iterator

from pydantic.alias_generators import to_snake

from workbench.backends.apis.gemini import NUMBERED_REASONS
from workbench.backends.apis.stop_words import cause_of, meaning_of
from workbench.capture.facts.strings import TYPE_NAME
from workbench.capture.facts.vocabulary import CUES, KIND_OF_LABEL, LABEL, PHRASES, REASONS, SERVERS, plain
from workbench.types.record import Fact, Failure

_LABELLED = re.compile(
    rf"(?<![A-Za-z0-9_])(?:(?:(?-i:[A-Z]{{2,20}}_)|with|set)(?=max))?(?P<label>{LABEL})(?![A-Za-z0-9_])"
    # The label's own quotes or link, then a sign or a word that joins it to its value.
    r"""[\\"'`*\]]{0,4}+(?:\(http[^)\s]{1,200}\))?[ \t]{0,40}+"""
    r"(?:(?P<sign>[=-]>|→|(?<=\w)>|:=?|：|=(?!=)|\||\()|(?:(?:is |was )?set to|is|was|of|to|at|comes back as)\b"
    r"|[设改调]?置?[为是成到了])?(?:\n(?=[ \t]*+(?:string|int)\())?[ \t]{0,40}+"
    # What a language wraps a value in.
    rf"(?:{TYPE_NAME}|"
    r"\w{0,30}+[(\[{]\s{0,20}\W?(?:type|unified|value)\W{1,4}|[a-z]{1,30}+[(\[]\s{0,60}+)?"
    r"""(?P<quote>[\\"'`*<\[:]{0,4}+)(?P<value>\d{1,3}(?:[,_]\d{3})++(?!\d)|[\w./:-]{1,120}+)""",
    re.IGNORECASE | re.ASCII,
)
# These are everyday words too, so they count only as `label: known reason`.
_WEAK = ("finish", "finished", "reason")
_PLAIN_MEANINGS = ("length", "max_tokens", "context_full", "filtered", "stop", "complete")
_NOTHING = ("none", "null", "nil", "undefined")
_TABLE = re.compile(
    r"^\|?(?P<head>(?:[\w ]{1,40}+[,|\t]){2,40}+[\w ]{0,40}+)\n(?:[-:| ]++\n)?\|?(?P<row>.++)", re.MULTILINE
)
_CELL = re.compile(r"([^,|\t]*+)[,|\t]?")
_LINE = re.compile(r"[^\n]+")
_LOGGED_SETTING = re.compile(r"\bn_keep ?=")
_ERROR_CHARS = 1000


def labelled_facts(text: str) -> Iterator[Fact]:
    """Reasons, counts, limits and the model's name."""
    at = 0
    while found := _LABELLED.search(text, at):
        kind = KIND_OF_LABEL[plain(found["label"])]
        value = _reason(found) if kind == "reason" else _model(found) if kind == "model" else _count(found["value"])
        if value:
            yield Fact(kind=kind, value=value, start=found.start(), end=_end_of(found))
        at = found.end() if value else found.end("label")


def tabled_facts(text: str) -> Iterator[Fact]:
    """The same, where the labels head the columns of a table. Only its first row is read."""
    for table in _TABLE.finditer(text):
        heads, cells = (_CELL.finditer(text, *table.span(row)) for row in ("head", "row"))
        for head, cell in zip(heads, cells, strict=False):
            for fact in (
                labelled_facts(f"{head[1].strip()}: {cell[1].strip()}") if plain(head[1]) in KIND_OF_LABEL else ()
            ):
                yield fact.model_copy(update={"start": cell.start(1), "end": cell.end(1)})


def phrased_facts(text: str) -> Iterator[Fact]:
    """What errors and logs say outright."""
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
    """None where the paste points to several."""
    signs = [(name, found) for name, sign in SERVERS.items() if (found := sign.search(text))]
    return [
        Fact(kind="server", value=name, start=sign.start(), end=sign.end()) for name, sign in signs if len(signs) == 1
    ]


def error_facts(text: str) -> Iterator[Fact]:
    """Lines on which a server refuses."""
    for line in _LINE.finditer(text):
        error = CUES["error"].search(line[0]) or _named_refusal(line[0])
        if error and not CUES["handler"].match(line[0]) and not line[0].lstrip().startswith(("raise ", "at ")):
            start = line.start() + (0 if len(line[0]) <= _ERROR_CHARS else error.start())
            end = min(line.end(), start + _ERROR_CHARS)
            yield Fact(kind="error", value=text[start:end].strip(), start=start, end=end)


def failure_of(error: str) -> Failure:
    statuses = (found["status"] or found["named"] for found in CUES["error"].finditer(error))
    return Failure(message=error, status=next((int(status) for status in statuses if status), None))


def _named_refusal(line: str) -> re.Match[str] | None:
    refusal = None if _LOGGED_SETTING.search(line) else CUES["refusal"].search(line)
    return refusal if refusal and cause_of(Failure(message=line[:_ERROR_CHARS])) != "error" else None


def _only_mentions(text: str, at: int) -> bool:
    return bool(CUES["handler"].match(text[max(0, at - 200) : at].rpartition("\n")[2]))


def _end_of(labelled: re.Match[str]) -> int:
    """With the value's closing quote, and without a full stop."""
    end = labelled.start() + len(labelled[0].rstrip(".:"))
    return end + labelled.string.startswith(tuple(labelled["quote"]), end)


def _reason(found: re.Match[str]) -> str:
    label = plain(found["label"])
    written = found["value"].rstrip(".:").rpartition(".")[2].rpartition(":")[2]
    word = re.sub(r"^(finish_|stop_)?reason_", "", to_snake(written).replace("-", "_"))
    if word.isdecimal():
        return NUMBERED_REASONS.get(int(word), "") if label == "finishreason" else ""
    if word in _NOTHING:
        return ""
    known = written if meaning_of(written) != "unknown" else REASONS.get(word, word)
    if label in _WEAK:
        return known if found["sign"] and meaning_of(known) in _PLAIN_MEANINGS else ""
    if meaning_of(known) != "unknown":
        return known
    # A word that we do not know is a reason too, unless it is a variable, or vLLM's name for the stop string.
    is_literal = found["sign"] and (found["quote"] or written.isupper()) and label != "stopreason"
    return written if is_literal and written[:1].isalpha() else ""


def _model(found: re.Match[str]) -> str:
    name = found["value"].rstrip(".:")
    is_a_name = found["quote"].strip("\\") in ('"', "'", "`") or re.search(r"[-\d]", name)
    return name if found["sign"] in (":", "=", "：", "=>", "|") and is_a_name and name[:1].isalpha() else ""


def _count(written: str) -> str:
    digits = re.sub(r"[,_]", "", written).rstrip(".:")
    return digits if digits.isdecimal() and len(digits) < 10 else ""
