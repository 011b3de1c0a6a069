"""Puts the readers together: a paste becomes its facts, one list for each reply that it shows."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from workbench.capture.facts.code import WrittenRequest, request_in
from workbench.capture.facts.notation import read_all
from workbench.capture.facts.objects import ObjectFacts
from workbench.capture.facts.passages import plain_reply
from workbench.capture.facts.stated import error_facts, labelled_facts, phrased_facts, server_facts, tabled_facts
from workbench.capture.facts.vocabulary import CUES
from workbench.types.record import Fact

MAX_PASTE_CHARS = 4 * 2**20
REPLY_KINDS = ("reply", "piece", "reasoning", "call", "parsed_call")

LEFT_OUT_LINE = re.compile(
    rf"^[ \t]*+(?:data: ?|# ?|// ?)?(?:{CUES['elision'].pattern})[^\n{{\"]{{0,60}}$", re.MULTILINE
)

_REMARK = re.compile(r"^[^\W\d][^\n{]{3,400}+(?<=[.:!?。：！？])$", re.MULTILINE)
_ENDINGS = ("reason", "prompt_tokens", "output_tokens")
SETTINGS = ("cap", "window", "stop", "model", "server")
_LEAST_PIECES = 3


@dataclass
class PasteFacts:
    facts: list[Fact]
    """In the order of the paste."""
    written: WrittenRequest | None


def read_facts(text: str, request: tuple[int, int] | None = None, *, wants_reply: bool = True) -> PasteFacts:
    """`request` is the span of one that another reader found. Takes time in proportion to the text."""
    phrased = list(phrased_facts(text))
    errors = _outside(error_facts(text), [_span(fact) for fact in phrased if fact.kind == "prompt_dropped"])
    said = _outside([*phrased, *errors, *server_facts(text)], [request] if request else [])
    labelled = [*labelled_facts(text), *tabled_facts(text)]
    has_reason = any(fact.kind == "reason" for fact in labelled)  # A phrase gives one less surely.
    outermost = read_all(text)
    stated = [*labelled, *(fact for fact in said if fact.kind != "reason" or not has_reason)]
    objects = ObjectFacts(sorted(fact.start or 0 for fact in stated if fact.kind in _ENDINGS))
    objects.read(outermost)
    if any(fact.kind == "reply" for fact in objects.facts):
        stated = [fact for fact in stated if fact.kind != "reply"]  # An error only repeats it, and less exactly.
    quoted = [_span(fact) for fact in [*objects.facts, *stated] if fact.kind in REPLY_KINDS]
    facts = [*objects.facts, *_outside(stated, [*objects.sent, *quoted])]
    # A history that holds a reason is a result, such as an agent's state, and no request.
    written = request_in(text, outermost)
    if written and any(fact.kind == "reason" and written.span[0] <= _span(fact)[0] < written.span[1] for fact in facts):
        written = None
    if wants_reply and not any(fact.kind in REPLY_KINDS for fact in facts):
        evidence = sorted(_span(fact) for fact in facts if fact.kind not in ("model", "server"))
        request_end = max((*(written.span if written else ()), *(request or ())), default=None)
        if reply := plain_reply(text, evidence, request_end):
            facts = [reply, *_outside(facts, [_span(reply)])]
    facts = _with_pieces(sorted(facts, key=_span))
    return PasteFacts(sorted([*facts, *_gaps(text, facts), *_excerpt(text, facts)], key=_span), written)


def by_reply(facts: Sequence[Fact]) -> list[list[Fact]]:
    """Where each of several replies has its own reason, as in "this works, and this fails", they are told apart."""
    replies = [fact for fact in facts if fact.kind == "reply"]
    places = [_span(fact)[0] for at, fact in enumerate(replies) if not at or fact.value != replies[at - 1].value]
    reasons = [_span(fact)[0] for fact in facts if fact.kind == "reason"]
    if len(places) < 2 or len(reasons) < len(places):
        return [list(facts)]
    if reasons[0] < places[0]:
        places = sorted({reasons[bisect_left(reasons, place) - 1] for place in places})
    groups: list[list[Fact]] = [[] for _ in places]
    for fact in facts:
        groups[max(0, bisect_right(places, _span(fact)[0]) - 1)].append(fact)
    for earlier, group in pairwise(groups):
        own = {fact.kind for fact in group}
        group[:0] = {fact.kind: fact for fact in earlier if fact.kind in SETTINGS and fact.kind not in own}.values()
    return groups


def _outside(facts: Iterable[Fact], spans: Sequence[tuple[int, int]]) -> list[Fact]:
    """What a prompt or a reply says about errors and limits is no evidence."""
    ordered = sorted(spans)
    starts = [start for start, _ in ordered]
    ends = list(accumulate((end for _, end in ordered), max))

    def is_inside(fact: Fact) -> bool:
        start, end = _span(fact)
        at = bisect_right(starts, end - 1 if fact.kind == "error" else start) - 1
        return at >= 0 and start < ends[at]

    return [fact for fact in facts if fact.kind in REPLY_KINDS or not is_inside(fact)]


def _with_pieces(facts: list[Fact]) -> list[Fact]:
    """Many different texts with at most one reason among them are the pieces of one stream."""
    texts = {fact.value for fact in facts if fact.kind == "reply"}
    if len(texts) < _LEAST_PIECES or sum(fact.kind == "reason" for fact in facts) > 1:
        return facts
    return [fact.model_copy(update={"kind": "piece"}) if fact.kind == "reply" else fact for fact in facts]


def _gaps(text: str, facts: Sequence[Fact]) -> list[Fact]:
    """Lines such as `...` between the pieces of a stream."""
    first = next((fact for fact in facts if fact.kind == "piece"), None)
    last = next((fact for fact in reversed(facts) if fact.kind == "reason"), None)
    lines = LEFT_OUT_LINE.finditer(text, _span(first)[1], _span(last)[0] if last else len(text)) if first else ()
    return [Fact(kind="elision", value=line[0].strip(), start=line.start(), end=line.end()) for line in lines]


def _excerpt(text: str, facts: Sequence[Fact]) -> list[Fact]:
    """A reporter who shows some events, and does not say that the stream ended too soon, has picked them out."""
    remarks = [line for line in _REMARK.finditer(text) if not CUES["machine"].search(line[0])]
    words = "\n".join(line for line in text.splitlines() if "{" not in line and not line.startswith("event:"))
    if remarks and any(fact.kind == "piece" for fact in facts) and not CUES["cut"].search(words):
        return [Fact(kind="excerpt", value=remarks[0][0], start=remarks[0].start(), end=remarks[0].end())]
    return []


def _span(fact: Fact) -> tuple[int, int]:
    return fact.start or 0, fact.end or 0
