"""This module says where the model's call stands in one reply: in the field, in the text, or nowhere."""

from dataclasses import dataclass
from typing import Literal

from workbench.checking.parsers.calling import TOOL_NAME, refusal_of
from workbench.diagnosis.answer import joined
from workbench.engine.reader import AnswerReader
from workbench.formats.builtin import FORMATS
from workbench.formats.call_format import CallFormat
from workbench.parsing.pieces import Block
from workbench.parsing.reader import read
from workbench.parsing.reading import Reading
from workbench.types.record import Run
from workbench.types.rounds import Round

Place = Literal["field", "text", "nearly_text", "broken", "lost", "refused", "nowhere"]
"""- field: the server gave the call in `tool_calls`.
- text: a well-formed call was left in the text.
- nearly_text: so was this, but it is not laid out as the template teaches, which a strict parser may demand.
- broken: the field holds a call without its name or its arguments, though the reply was not cut.
- lost: the model wrote enough for a call, and nothing came back.
- refused: the request got an error.
"""
_CALL_TOKENS = 8
"""No call of the tool is shorter than this."""


@dataclass(frozen=True)
class Sighting:
    run: Run
    place: Place
    written: str = ""
    """The call as it stands in the text."""

    @property
    def round(self) -> Round:
        return self.run.rounds[0]


def sight(run: Run, prompt: str | None) -> Sighting:
    """Returns where a run's call is. `prompt` shows how the model was told to write one, where that is known."""
    round_ = run.rounds[0]
    if refusal_of(run):
        return Sighting(run, "refused")
    rules = AnswerReader.for_run(run).rules_for(run)
    reading = read(joined(run.rounds), rules)
    has_ended = round_.ending.cause == "complete"
    calls = [block for block in reading.calls if _calls_the_tool(block)]
    if any(block.channel != "text" for block in calls):
        return Sighting(run, "field")
    if round_.tool_calls:
        # A call of some other tool is the model's own idea.
        is_of_the_tool = all(TOOL_NAME in call.name or not call.name for call in round_.tool_calls)
        return Sighting(run, "broken" if has_ended and is_of_the_tool else "nowhere")
    for block in calls:
        if _is_well_formed(block, reading, prompt):
            written = round_.text[block.start : block.end]
            return Sighting(run, "nearly_text" if _strays_from(rules.taught.calls, written) else "text", written)
    tokens = round_.usage.completion_tokens or 0
    is_empty = not (round_.text.strip() or round_.reasoning or round_.usage.reasoning_tokens)
    return Sighting(run, "lost" if has_ended and is_empty and tokens >= _CALL_TOKENS else "nowhere")


def _calls_the_tool(block: Block) -> bool:
    return block.whole and any(draft.name == TOOL_NAME for draft in block.drafts)


def _is_well_formed(block: Block, reading: Reading, prompt: str | None) -> bool:
    """Says whether the right parser would have taken this call, so that the model is not to blame."""
    if reading.refusals or block.fence or any(note.code for note in block.all_notes):
        return False
    if block.dialect:
        return True
    # Llama 3 and others write a call with no markers. A model that was shown some has merely left them out.
    was_shown_markers = any(known.opener and known.opener in (prompt or "") for known in FORMATS)
    has_words_around = any(note.code == "prose_outside_call" for _, note in reading.notes)
    return not was_shown_markers and not has_words_around


def _strays_from(taught: CallFormat | None, written: str) -> bool:
    return taught is not None and taught.start.strip() not in written
