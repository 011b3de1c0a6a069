"""This module picks the JSON value that is the answer, for a reply in which `reader` found no call."""

import re

from workbench.messages import say
from workbench.parsing.pieces import Block, Flaw
from workbench.parsing.proof import is_sample
from workbench.parsing.reading import Reading
from workbench.parsing.reply import Reply
from workbench.parsing.source import NEARBY, WORD
from workbench.types.schemas import Json
from workbench.types.violations import violations

_OPENS_AS_JSON = re.compile(r'\[?\s*\{\s*"')
"""An object, or a list of objects, up to the quote of its first key."""


def pick_value(reading: Reading, reply: Reply, words: str) -> None:
    """Sets `reading.data` to the JSON value that is the answer, if there is one.

    A model with tools may instead open its reply with `[]` to say "no call". That goes into `reading.calls`, as a block
    with no drafts. `words` is the text with its reasoning and markup blanked out.
    """
    source = reading.source
    values = reading.layout.values
    if not values:
        return
    first = values[0]
    opens_reply = not WORD.search(words, 0, first.start)
    if _is_unfinished_answer(reading, reply, is_whole_reply=opens_reply and len(values) == 1):
        reading.data = values[-1]
    elif source.rules.schema is not None:
        _pick_data(reading, source.rules.schema)
    elif source.schemas and opens_reply and first.payloads[0].value in ([], {"tool_calls": []}):
        rest_of_line = source.line_after(first.end)[:NEARBY].partition("<")[0]
        if not WORD.search(rest_of_line):
            reading.calls = [first]


def _is_unfinished_answer(reading: Reading, reply: Reply, *, is_whole_reply: bool) -> bool:
    """Returns whether the last value is JSON that the reply leaves open, and no mere bracket in prose or a sample."""
    source = reading.source
    rules = source.rules
    last = reading.layout.values[-1]
    payload = last.payloads[0]
    opens_as_json = bool(_OPENS_AS_JSON.match(source.text, last.start))
    if payload.state != "open" or not (payload.sound or opens_as_json):
        return False
    if rules.schema is not None:
        return True
    if reply.ended_by_itself and is_sample(source, last):
        return False
    if is_whole_reply:
        return True
    if not (payload.sound and source.starts_line(last.start) and WORD.search(source.text, last.start)):
        return False
    request_is_known = rules.tools is not None or rules.unattended
    if reply.ended_by_itself and request_is_known:
        message = say("parser.may_be_unfinished")
        reading.layout.notes.append(Flaw("unfinished_structure", None, payload.end, payload.end, message))
        return False
    return True


def _pick_data(reading: Reading, schema: Json) -> None:
    """Sets `reading.data` to the value that fits the schema, and refuses a second one that fits too.

    Where none fits, or the only one that does stands inside a sentence, the longest value is taken to be the answer.
    """
    source = reading.source
    values = reading.layout.values
    fitting = _first_two_that_fit(values, schema)
    # JSON that cannot be read may be the answer, and the value that fits only an example.
    for block in values:
        if not block.whole and _OPENS_AS_JSON.match(source.text, block.start):
            reading.data = block
            return
    longest = max(values, key=lambda block: block.end - block.start)
    if not fitting:
        reading.data = longest
        return
    answer, *rivals = fitting
    is_inside_words = not (answer.fence or source.starts_line(answer.start))
    reading.data = longest if is_inside_words and not rivals else answer
    for rival in rivals:
        message = say("parser.rival_json")
        reading.refusals.append(("text", Flaw("schema_violation", None, rival.start, rival.end, message)))


def _first_two_that_fit(values: list[Block], schema: Json) -> list[Block]:
    """Returns up to two different values that fit the schema. Two are enough to show that the answer is unclear."""
    fitting: list[Block] = []
    for block in values:
        value = block.payloads[0].value
        is_repeat = bool(fitting) and value == fitting[0].payloads[0].value
        if block.whole and not is_repeat and not any(violations(value, schema)):
            fitting.append(block)
        if len(fitting) > 1:
            break
    return fitting
