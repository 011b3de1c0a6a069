"""What a model's chat template teaches, where a preset contradicts it, and the edits that end the contradiction."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from workbench.formats import in_use
from workbench.formats.call_format import CallFormat
from workbench.formats.learning import learn
from workbench.formats.model_format import UNTAUGHT, ModelFormat
from workbench.formats.patterns import Markers
from workbench.messages import Message, say, shown
from workbench.parsing.parser import parse
from workbench.parsing.pieces import Block
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.scanning.scanner import scan
from workbench.parsing.source import Source
from workbench.prompt.sentences import without_tools_slot
from workbench.types.errors import InputError
from workbench.types.preset import Example, Preset
from workbench.types.record import Ending, ModelInfo
from workbench.types.schemas import parameters_by_name

_COMPLETE = Ending(cause="complete")
_CHINESE = re.compile("[\u4e00-\u9fff]")


@dataclass(frozen=True)
class FormatReport:
    takes_tools: bool = False
    takes_system: bool = False
    example: str | None = None
    several: bool = False
    reasoning: Markers | None = None
    end_of_turn: str | None = None
    problems: list[str] = field(default_factory=list)
    contradictions: list[str] = field(default_factory=list)
    """Where the preset asks for or shows another format."""
    edits: dict[str, Any] = field(default_factory=dict)
    """For `Preset.edited`, to use the model's own format. Empty if there is none, or nothing to change."""

    @classmethod
    def of(cls, taught: ModelFormat) -> Self:
        problems: list[str] = [say("prompt.no_template_shown")] if taught is UNTAUGHT else list(taught.problems)
        if taught.example:
            found = parse(Reply(taught.example), Rules(taught=taught), _COMPLETE)
            problems += [say("prompt.example_unreadable")] if found.findings or not found.calls else []
        return cls(
            takes_tools=taught.takes_tools,
            takes_system=taught.takes_system,
            example=taught.example,
            several=bool(taught.calls and taught.calls.several),
            reasoning=taught.reasoning,
            end_of_turn=taught.end_of_turn or None,
            problems=problems,
        )


def inspect_format(preset: Preset, model: ModelInfo | None) -> FormatReport:
    """Never raises: a template that cannot be read is one of the report's problems."""
    source = preset.prompt.template or (model.template if model else None)
    try:
        taught = learn(source, preset.prompt.template_args) if source else UNTAUGHT
    except InputError as error:
        return FormatReport(problems=[say("common.sentence", clause=str(error))])
    report = FormatReport.of(taught)
    if not (taught.calls and preset.prompt.offered_tools()):
        return report
    comparison = _Comparison(preset, model, taught, taught.calls)
    return replace(report, contradictions=list(comparison.contradictions()), edits=comparison.edits())


def contradictions(preset: Preset, model: ModelInfo | None) -> list[str]:
    return inspect_format(preset, model).contradictions


class _Comparison:
    """A preset beside the format that its model was trained on."""

    def __init__(self, preset: Preset, model: ModelInfo | None, taught: ModelFormat, own: CallFormat) -> None:
        self.preset = preset
        self.prompt = preset.prompt
        self.taught = taught
        self.own = own
        self.asked = in_use.call_format(self.prompt, model)
        self.rules = Rules(declared=in_use.declared_format(self.prompt), taught=taught)

    def contradictions(self) -> Iterator[str]:
        remedies = self.preset.remedies
        is_imposed = self.prompt.tools_in != "field" or remedies.constrain or remedies.bias != "off"
        if is_imposed and _squeezed(self.asked.sample) != _squeezed(self.own.sample):
            yield say("prompt.asks_other_format", asked=self.asked.sample, own=self.own.sample)
        if self._other_calls(self.prompt.contract):
            yield say("prompt.contract_shows_other")
        written = [example for example in self.prompt.examples if example.enabled and example.calls is None]
        if count := sum(bool(self._other_calls(example.output)) for example in written):
            yield say("prompt.examples_show_other", count=count)
        if self._has_other_prefill():
            yield say("prompt.prefill_is_other")

    def edits(self) -> dict[str, Any]:
        prompt = self.prompt
        wanted = {
            "prompt.call.format": (prompt.call.format, "native"),
            "prompt.tools_in": (prompt.tools_in, "field" if self.taught.takes_tools else prompt.tools_in),
            "prompt.contract": (prompt.contract, self._contract()),
            "prompt.examples": (
                [example.model_dump() for example in prompt.examples],
                [self._example(example).model_dump() for example in prompt.examples],
            ),
        }
        edits = {path: new for path, (old, new) in wanted.items() if old != new}
        if prompt.call.format == "native" and not any(self.contradictions()):
            return {}
        return edits | {"remedies.prefill": ""} if self._has_other_prefill() else edits

    def _other_calls(self, text: str) -> list[Block]:
        """The calls in a text that do not begin as the model's own do."""
        own = [_squeezed(self.own.start), *([_squeezed(self.own.decline)] if self.own.decline else [])]
        blocks = scan(Source(text, self.rules)).blocks
        calls = (block for block in blocks if block.payloads[0].syntax != "words")
        return [block for block in calls if not _squeezed(text[block.start : block.end]).startswith(tuple(own))]

    def _has_other_prefill(self) -> bool:
        prefill = _squeezed(self.preset.remedies.prefill)
        own = _squeezed(self.own.start)
        begins_call = bool(self.rules.declared and prefill.startswith(self.rules.declared.opener or ("{", "[")))
        return begins_call and not (own.startswith(prefill) or prefill.startswith(own))

    def _contract(self) -> str:
        """With calls and markers as the model writes them. None of the user's own words is taken out."""
        contract = self.prompt.contract
        pieces = []
        done = 0
        for block in self._other_calls(contract):
            pieces.append(self._with_own_markers(contract[done : block.start]))
            pieces.append(self._in_own_format(block))
            done = block.end
        rewritten = "".join(pieces) + self._with_own_markers(contract[done:])
        return without_tools_slot(rewritten) if self.taught.takes_tools else rewritten

    def _in_own_format(self, block: Block) -> str:
        """A worked example keeps its values, and any other call becomes the slot for the model's own sample."""
        if block.whole and not block.drafts:
            return self.own.decline or self._worded(say("prompt.declining_in_words"))
        calls = parse(Reply(self.prompt.contract[block.start : block.end]), self.rules, _COMPLETE).calls
        offered = parameters_by_name(self.prompt.offered_tools())
        is_worked_example = any(call.name in offered and call.arguments for call in calls)
        return self.own.write(calls) if is_worked_example else "{call}"

    def _with_own_markers(self, text: str) -> str:
        declared = in_use.declared_format(self.prompt)
        counterparts = {
            declared.closer: self.own.closer.strip() or self._worded(say("prompt.end_of_call")),
            declared.opener: self.own.opener.strip() or self._worded(say("prompt.start_of_call")),
        }
        for marker, own in counterparts.items():
            # A marker with no letter, such as a bracket, also stands in the text for other reasons.
            if marker not in self.own.sample and any(map(str.isalpha, marker)):
                text = text.replace(marker.strip(), own)
        return text

    def _worded(self, words: Message) -> str:
        return shown(words, "zh" if _CHINESE.search(self.prompt.contract) else "en")

    def _example(self, example: Example) -> Example:
        """With its calls as data, to be written in whichever format is in use."""
        if example.calls is not None:
            return example
        found = parse(Reply(example.output), self.rules, _COMPLETE)
        if not (found.calls or found.declined):
            return example
        if (among_words := self._among_its_words(example.output)) is not None:
            return example.model_copy(update={"output": among_words})
        words = shown(say("prompt.no_tool_fits"), "zh" if _CHINESE.search(example.input) else "en")
        calls = [call.model_dump() for call in found.calls]
        return Example.model_validate(example.model_dump() | {"calls": calls, "output": "" if calls else words})

    def _among_its_words(self, output: str) -> str | None:
        """The output with each call in the model's format. None if it holds nothing besides calls."""
        words = rewritten = output
        blocks = self._other_calls(output)
        for block in reversed(blocks):
            calls = parse(Reply(output[block.start : block.end]), self.rules, _COMPLETE).calls
            rewritten = rewritten[: block.start] + self.own.write(calls) + rewritten[block.end :]
            words = words[: block.start] + words[block.end :]
        return rewritten.strip() if blocks and words.strip() else None


def _squeezed(text: str) -> str:
    return "".join(text.split())
