"""This module presents a reading as the chain of stages that users see: what each got, changed and gave, and why.

The stages do not run one after another. The reply is read first, and each stage's account is worked out from that.
"""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from workbench.messages import say
from workbench.parsing.pieces import SURROGATE, Block, Flaw, Payload, Span
from workbench.parsing.reading import MOST_PER_KIND, Reading
from workbench.parsing.reply import Rules
from workbench.types.diagnosis import Stage
from workbench.types.vocabulary import StageName

MOST_CHARS = 50_000

# With the strict stage off, the tolerant one after it does its work.
_STANDS_IN: dict[StageName, StageName] = {"exact_tags": "broken_tags", "strict_json": "lenient_json"}


@dataclass(frozen=True, slots=True)
class _Step:
    """A step is one stage's account, before it is clipped and stored as a `Stage`."""

    status: Literal["passed", "failed", "skipped"]
    reason: str
    input: str = ""
    output: str = ""
    blocks: Sequence[Block] = ()


def printable(text: str) -> str:
    """Returns the text without halves of surrogate pairs, which cannot be stored or sent."""
    return SURROGATE.sub("\ufffd", text) if SURROGATE.search(text) else text


def missed(reading: Reading, skip: Collection[StageName]) -> set[StageName]:
    """Returns the stages that are switched off, though this reply cannot be read without them."""
    if not skip or not reading.blocks:
        return set()
    needed: set[StageName] = {"reasoning"} if reading.layout.reasoning else set()
    for block in reading.blocks:
        needed.update(note.stage for note in block.all_notes if note.stage and note.stage != "schema")
        if block.channel != "text":
            needed.add("tool_calls_field")
        elif block.dialect:
            needed.add("exact_tags")
        elif block.fence:
            needed.add("code_fence")
        elif reading.calls or any(note.code == "prose_outside_call" for _, note in reading.notes):
            needed.add("bare_json")
        if any(payload.syntax == "JSON" for payload in block.payloads):
            needed.add("strict_json")
    return {stage for stage in needed if stage in skip and _STANDS_IN.get(stage, stage) in skip}


def stages(reading: Reading, rules: Rules) -> list[Stage]:
    """Returns every stage in order. The chain stops at the first that is needed but switched off."""
    chain = _Chain(reading, rules)
    blockers = missed(reading, rules.skip)
    results: list[Stage] = []
    stopped_at = None
    for name in get_args(StageName):
        step: _Step = getattr(chain, name)()
        changes = chain.changes(name)
        if name in blockers:
            stopped_at = stopped_at or name
            step = _Step("skipped", say("stages.needed"), step.input, "", step.blocks)
            changes = []
        elif stopped_at:
            step = _Step("skipped", say("stages.not_reached", stage=stopped_at))
            changes = []
        elif name in rules.skip:
            step = _Step("skipped", say("stages.off"), step.input)
            changes = []
        results.append(_stage(name, step, changes, reading))
    return results


def _stage(name: StageName, step: _Step, changes: list[str], reading: Reading) -> Stage:
    channel = step.blocks[0].channel if step.blocks else "text"
    spans: list[Span]
    if name == "reasoning":
        spans = reading.layout.reasoning
    else:
        spans = [(block.start, block.end) for block in step.blocks if block.channel == channel]
    size = len(reading.channels[channel])
    return Stage(
        name=name,
        status=step.status,
        reason=printable(step.reason),
        input=_clipped(step.input),
        output=_clipped(step.output),
        changes=[printable(change) for change in changes],
        channel=channel,
        start=min(spans[0][0], size) if spans else None,
        end=min(spans[-1][1], size) if spans else None,
    )


def _clipped(text: str) -> str:
    excess = len(text) - MOST_CHARS
    if excess > 0:
        text = f"{text[:MOST_CHARS]}… (+{excess:,})"
    return printable(text)


def _without_spans(text: str, spans: list[Span]) -> str:
    kept = []
    position = 0
    for start, end in spans:
        kept.append(text[position:start])
        position = end
    return "".join(kept) + text[position:]


def _is_fenced(block: Block) -> bool:
    return bool(block.fence) or any(note.code == "code_fence" for note in block.notes)


class _Chain:
    """The chain has one method for each stage, named after it, which says how that stage went."""

    def __init__(self, reading: Reading, rules: Rules) -> None:
        self.reading = reading
        self.rules = rules
        self.blocks = reading.blocks
        self.text = reading.channels["text"]
        self.answer = _without_spans(self.text, reading.layout.reasoning)
        self.tagged = [block for block in self.blocks if block.dialect and block.channel == "text"]
        self.payloads = [payload for block in self.blocks for payload in block.payloads]
        self.notes: dict[StageName | None, list[tuple[Block, Flaw]]] = {}
        for block in self.blocks:
            for note in block.all_notes:
                self.notes.setdefault(note.stage, []).append((block, note))
        self.narrowed = "\n".join(self._narrowed(block, payload) for block in self.blocks for payload in block.payloads)
        values = [{"name": draft.name, "arguments": draft.arguments} for draft in reading.drafts]
        self.parsed = json.dumps(self.payloads[0].value if reading.data else values, ensure_ascii=False)
        self.problem = next((payload for payload in self.payloads if payload.problem), None)

    def changes(self, name: StageName) -> list[str]:
        if name == "reasoning":
            spans = self.reading.layout.reasoning[:MOST_PER_KIND]
            return [say("stages.set_aside", at=start, count=end - start) for start, end in spans]
        notes = self.notes.get(name, [])
        changes: list[str] = [
            say("stages.change", at=note.start, change=note.message) for _, note in notes[:MOST_PER_KIND]
        ]
        if len(notes) > MOST_PER_KIND:
            changes.append(say("stages.more", count=len(notes) - MOST_PER_KIND))
        return changes

    def reasoning(self) -> _Step:
        if self.reading.ends_in_reasoning:
            return _Step("failed", say("stages.never_closed"), self.text, self.answer)
        if self.reading.layout.reasoning:
            return _Step("passed", say("stages.thinking"), self.text, self.answer)
        return _Step("skipped", say("stages.no_thinking"), self.text, self.text)

    def tool_calls_field(self) -> _Step:
        blocks = [block for block in self.blocks if block.channel != "text"]
        if not blocks:
            return _Step("skipped", say("stages.no_field"))
        written = self._written(blocks)
        return _Step("passed", say("stages.field"), written, written, blocks)

    def exact_tags(self) -> _Step:
        if not self.tagged:
            came_in_field = bool(self.blocks) and self.blocks[-1].channel != "text"
            if self.reading.data or came_in_field:
                return _Step("skipped", say("stages.no_markers_due"), self.answer)
            shown = any(note.code == "tag_as_example" for _, note in self.reading.notes)
            reason = say("stages.markers_shown") if shown else say("stages.no_markers")
            return _Step("skipped" if self.rules.tools == [] else "failed", reason, self.answer)
        if flaw := self._tag_flaw():
            return _Step("failed", flaw, self.answer, "", self.tagged)
        dialects = list(dict.fromkeys(block.dialect for block in self.tagged))
        return _Step(
            "passed", say("stages.exact", dialects=dialects), self.answer, self._written(self.tagged), self.tagged
        )

    def _tag_flaw(self) -> str:
        """Returns the first thing that is wrong with the markers, or an empty string."""
        for _, note in self.notes.get("broken_tags", []):
            return note.message
        for _, note in self.notes.get("symbols", []):
            # A single character is a symbol inside a payload. Anything longer is a marker.
            is_wide_marker = len(note.becomes or "") > 1
            if is_wide_marker:
                return note.message
        return say("stages.ends_before_closer") if self.tagged[-1].payloads[-1].state == "open" else ""

    def broken_tags(self) -> _Step:
        if not self.tagged:
            return _Step("skipped", say("stages.nothing_to_mend"))
        if not self._tag_flaw() and "exact_tags" not in self.rules.skip:
            return _Step("skipped", say("stages.markers_sound"))
        if self.tagged[-1].payloads[-1].state == "open":
            return _Step("failed", say("stages.unfinished"), self.answer, "", self.tagged)
        reason = say("stages.close_enough")
        return _Step("passed", reason, self.answer, self._written(self.tagged), self.tagged)

    def code_fence(self) -> _Step:
        blocks = [block for block in self.blocks if _is_fenced(block)]
        if not blocks:
            return _Step("skipped", say("stages.no_fence"))
        return _Step("passed", say("stages.fence"), self.answer, self._written(blocks), blocks)

    def bare_json(self) -> _Step:
        if blocks := [block for block in self.blocks if not block.dialect and not block.fence]:
            return _Step("passed", say("stages.bare"), self.answer, self._written(blocks), blocks)
        if self.blocks:
            return _Step("skipped", say("stages.found_earlier"))
        if self.rules.tools == [] and self.rules.schema is None:
            return _Step("skipped", say("stages.nothing_asked"), self.answer)
        return _Step("failed", say("stages.nothing_meant"), self.answer)

    def symbols(self) -> _Step:
        if "symbols" not in self.notes:
            return _Step("skipped", say("stages.no_symbols"), self.narrowed, self.narrowed)
        reason = say("stages.narrowed")
        return _Step("passed", reason, self._written(self.blocks), self.narrowed, self.blocks)

    def strict_json(self) -> _Step:
        if not self.blocks:
            return _Step("skipped", say("stages.nothing_to_parse"))
        if self.problem:
            return _Step("failed", _why(self.problem), self.narrowed, "", self.blocks)
        if "lenient_json" in self.notes:
            _, repair = self.notes["lenient_json"][0]
            return _Step("failed", repair.message, self.narrowed, "", self.blocks)
        syntaxes = list(dict.fromkeys(payload.syntax for payload in self.payloads))
        return _Step("passed", say("stages.parses", syntaxes=syntaxes), self.narrowed, self.parsed, self.blocks)

    def lenient_json(self) -> _Step:
        if self.problem:
            return _Step("failed", _why(self.problem), self.narrowed, "", self.blocks)
        if "lenient_json" in self.notes or (self.blocks and "strict_json" in self.rules.skip):
            return _Step("passed", say("stages.mended"), self.narrowed, self.parsed, self.blocks)
        return _Step("skipped", say("stages.no_repair"))

    def schema(self) -> _Step:
        if not self.blocks or self.problem:
            return _Step("skipped", say("stages.nothing_whole"))
        if self.reading.refusals:
            _, refusal = self.reading.refusals[0]
            return _Step("failed", refusal.message, self.parsed, "", self.blocks)
        if self.reading.calls and self.rules.tools is None:
            return _Step("skipped", say("stages.tools_unknown"), self.parsed, self.parsed, self.blocks)
        if unchecked := self.reading.unchecked:
            reason = say("stages.partly_checked", unchecked=unchecked)
        else:
            reason = say("stages.calls_fit") if self.reading.calls else say("stages.json_fits")
        return _Step("passed", reason, self.parsed, self.parsed, self.blocks)

    def _written(self, blocks: list[Block]) -> str:
        """Returns the payloads as the model wrote them, each on its own line."""
        lines = []
        for block in blocks:
            text = self.reading.channels[block.channel]
            lines += [text[payload.start : payload.end] for payload in block.payloads]
        return "\n".join(lines)

    def _narrowed(self, block: Block, payload: Payload) -> str:
        """Returns a payload's text with ASCII symbols in place of the full-width ones."""
        text = self.reading.channels[block.channel]
        parts = []
        position = payload.start
        wide_symbols = [note for note in payload.notes if note.stage == "symbols"]
        for note in sorted(wide_symbols, key=lambda note: note.start):
            parts += [text[position : note.start], note.becomes or ""]
            position = note.end
        return "".join(parts) + text[position : payload.end]


def _why(payload: Payload) -> str:
    assert payload.problem
    if payload.state == "open":
        return say("stages.left_open", where=payload.problem.message)
    return payload.problem.message
