"""This module puts the package's readers together: a paste becomes its facts, one list for each reply in it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from workbench.capture.facts.code import WrittenRequest, request_in
from workbench.capture.facts.notation import read_all
from workbench.capture.facts.objects import ObjectFacts
from workbench.capture.facts.stated import error_facts, labelled_facts, phrased_facts, server_facts, tabled_facts
from workbench.capture.facts.vocabulary import CUES
from workbench.types.record import Fact

MAX_PASTE_CHARS = 4 * 2**20
REPLY_KINDS = ("reply", "piece", "reasoning", "call", "parsed_call")
"""These kinds of fact hold what the model wrote.

A `piece` is the text of one chunk of a stream. A `call` has its arguments as text, and a `parsed_call` has them as an
object, which a library may have repaired.
"""

LEFT_OUT_LINE = re.compile(
    rf"""
    ^[ \t]*+ (?: data:[ ]? | \#[ ]? | //[ ]? )?     # an event or a comment may hold it
    (?-x:{CUES["elision"].pattern})                 # ...
    [^\n{{"]{{0,60}}$                               # 40 more chunks
    """,
    re.MULTILINE | re.VERBOSE,
)

_REMARK = re.compile(
    r"""
    ^[^\W\d] [^\n{]{3,400}+     # a line of words: Here are the last chunks
    (?<=[.:!?。：！？])$        # that ends as a sentence does
    """,
    re.MULTILINE | re.VERBOSE,
)
_ENDINGS = ("reason", "prompt_tokens", "output_tokens")
"""A server gives these at the end of a reply, so they show which printed objects are responses."""
SETTINGS = ("cap", "window", "stop", "model", "server")
_LEAST_PIECES = 3
"""It takes so many different reply texts for a paste to be read as one stream."""


@dataclass
class PasteFacts:
    facts: list[Fact]
    """They are in the order of the paste."""
    written: WrittenRequest | None
    """This is the request that the paste spells out in code, if it does."""


def read_facts(text: str, request: tuple[int, int] | None = None) -> PasteFacts:
    """Returns the facts of a paste, whatever part they stand in, in time that is in proportion to its length.

    `request` is the span of a request that another reader found.
    """
    stated = _stated_facts(text, request)
    outermost = read_all(text)
    objects = ObjectFacts(sorted(fact.start or 0 for fact in stated if fact.kind in _ENDINGS))
    objects.read(outermost)
    if any(fact.kind == "reply" for fact in objects.facts):
        stated = [fact for fact in stated if fact.kind != "reply"]  # An error only repeats it, and less exactly.
    reply_spans = [_span(fact) for fact in [*objects.facts, *stated] if fact.kind in REPLY_KINDS]
    facts = [*objects.facts, *_outside(stated, [*objects.sent, *reply_spans])]
    written = request_in(text, outermost)
    if written and _holds_a_reason(written, facts):
        written = None
    return PasteFacts(sorted(facts, key=_span), written)


def as_a_stream(text: str, facts: list[Fact]) -> list[Fact]:
    """Returns the facts with many replies as the pieces of one stream, and with what the paste leaves out of it."""
    facts = _with_pieces(facts)
    if not any(fact.kind == "piece" for fact in facts):
        return facts
    return sorted([*facts, *_gaps(text, facts), *_excerpt(text)], key=_span)


def by_reply(facts: Sequence[Fact]) -> list[list[Fact]]:
    """Returns a list of facts for each reply, if each has its own reason, as in "this works, and this fails"."""
    starts = _starts_of_replies(facts)
    reason_starts = [_start(fact) for fact in facts if fact.kind == "reason"]
    if len(starts) < 2 or len(reason_starts) < len(starts):
        return [list(facts)]
    if reason_starts[0] < starts[0]:  # The paste gives each reason before its reply.
        starts = sorted({reason_starts[bisect_left(reason_starts, start) - 1] for start in starts})
    groups: list[list[Fact]] = [[] for _ in starts]
    for fact in facts:
        index = max(0, bisect_right(starts, _start(fact)) - 1)
        groups[index].append(fact)
    # A reply that does not state a setting, such as the cap, takes it from the reply before.
    for earlier, group in pairwise(groups):
        unstated = set(SETTINGS) - {fact.kind for fact in group}
        inherited = {fact.kind: fact for fact in earlier if fact.kind in unstated}
        group[:0] = inherited.values()
    return groups


def _starts_of_replies(facts: Sequence[Fact]) -> list[int]:
    """Returns where each reply starts. One that is shown twice in a row counts once."""
    replies = [fact for fact in facts if fact.kind == "reply"]
    return [_start(next(copies)) for _, copies in groupby(replies, key=lambda fact: fact.value)]


def _stated_facts(text: str, request: tuple[int, int] | None) -> list[Fact]:
    """Returns the facts that labels, tables, known sentences and error lines give."""
    phrased = list(phrased_facts(text))
    dropped_prompts = [_span(fact) for fact in phrased if fact.kind == "prompt_dropped"]
    errors = _outside(error_facts(text), dropped_prompts)
    request_spans = [request] if request else []
    worded = _outside([*phrased, *errors, *server_facts(text)], request_spans)
    labelled = [*labelled_facts(text), *tabled_facts(text)]
    if any(fact.kind == "reason" for fact in labelled):
        worded = [fact for fact in worded if fact.kind != "reason"]  # A phrase gives one less surely.
    return [*labelled, *worded]


def _holds_a_reason(written: WrittenRequest, facts: Sequence[Fact]) -> bool:
    """Whether what was read as a request holds a finish reason. It is then a result, such as an agent's state."""
    start, end = written.span
    return any(start <= _start(fact) < end for fact in facts if fact.kind == "reason")


def _outside(facts: Iterable[Fact], spans: Sequence[tuple[int, int]]) -> list[Fact]:
    """Returns the facts outside the spans, since what a prompt or a reply says about errors is no evidence."""
    ordered = sorted(spans)
    starts = [start for start, _ in ordered]
    # Spans may nest, so each entry is the furthest end of any span up to there.
    ends = list(accumulate((end for _, end in ordered), max))

    def is_inside(fact: Fact) -> bool:
        start, end = _span(fact)
        # An error takes up a whole line, so any overlap counts. Another fact must start inside.
        reach = end - 1 if fact.kind == "error" else start
        at = bisect_right(starts, reach) - 1
        return at >= 0 and start < ends[at]

    return [fact for fact in facts if fact.kind in REPLY_KINDS or not is_inside(fact)]


def _with_pieces(facts: list[Fact]) -> list[Fact]:
    """Returns the facts, with many different replies and at most one reason read as the pieces of one stream."""
    texts = {fact.value for fact in facts if fact.kind == "reply"}
    if len(texts) < _LEAST_PIECES or sum(fact.kind == "reason" for fact in facts) > 1:
        return facts
    return [fact.model_copy(update={"kind": "piece"}) if fact.kind == "reply" else fact for fact in facts]


def _gaps(text: str, facts: Sequence[Fact]) -> list[Fact]:
    """Returns the lines such as `...` between a stream's first piece and its last reason."""
    pieces = [fact for fact in facts if fact.kind == "piece"]
    reasons = [fact for fact in facts if fact.kind == "reason"]
    _, start = _span(pieces[0])
    end = _start(reasons[-1]) if reasons else len(text)
    lines = LEFT_OUT_LINE.finditer(text, start, end)
    return [Fact(kind="elision", value=line[0].strip(), start=line.start(), end=line.end()) for line in lines]


def _excerpt(text: str) -> list[Fact]:
    """Returns the remark that makes a stream an excerpt, if there is one.

    A reporter who shows some events, and does not say that the stream ended too soon, has picked them out.
    """
    remarks = [line for line in _REMARK.finditer(text) if not CUES["machine"].search(line[0])]
    words = "\n".join(line for line in text.splitlines() if "{" not in line and not line.startswith("event:"))
    if remarks and not CUES["cut"].search(words):
        return [Fact(kind="excerpt", value=remarks[0][0], start=remarks[0].start(), end=remarks[0].end())]
    return []


def _span(fact: Fact) -> tuple[int, int]:
    return fact.start or 0, fact.end or 0


def _start(fact: Fact) -> int:
    return fact.start or 0
