"""This module compares a preset with the call format that the model's chat template teaches.

It reports where the preset contradicts that format, and the edits that end the contradiction.
"""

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
from workbench.types.record import ModelInfo
from workbench.types.rounds import Ending
from workbench.types.schemas import parameters_by_name

_COMPLETE = Ending(cause="complete")
_CHINESE = re.compile("[\u4e00-\u9fff]")


@dataclass(frozen=True)
class FormatReport:
    """This report says what a model's chat template teaches, and where a preset departs from it."""

    takes_tools: bool = False
    takes_system: bool = False
    example: str | None = None
    """This is a call as the template writes it."""
    several: bool = False
    """This is true if one reply may hold several calls."""
    reasoning: Markers | None = None
    end_of_turn: str | None = None
    problems: list[str] = field(default_factory=list)
    contradictions: list[str] = field(default_factory=list)
    """Where the preset asks for or shows another format."""
    edits: dict[str, Any] = field(default_factory=dict)
    """The changes for `Preset.edited` that use the model's own format. Empty if there is none, or nothing to change."""

    @classmethod
    def of(cls, taught: ModelFormat) -> Self:
        problems: list[str] = [say("prompt.no_template_shown")] if taught is UNTAUGHT else list(taught.problems)
        if taught.example:
            parsed = parse(Reply(taught.example), Rules(taught=taught), _COMPLETE)
            if parsed.findings or not parsed.calls:
                problems.append(say("prompt.example_unreadable"))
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
    """Returns the report on the model's format. It never raises: an unreadable template is one of the problems."""
    source = preset.prompt.template
    if not source and model:
        source = model.template or ""
    try:
        taught = learn(source, preset.prompt.template_args) if source else UNTAUGHT
    except InputError as error:
        return FormatReport(problems=[say("common.sentence", clause=str(error))])
    report = FormatReport.of(taught)
    if model and not model.takes_tools:
        report = replace(report, takes_tools=False, problems=[say("advice.refuses_tools"), *report.problems])
    if not (taught.calls and preset.prompt.offered_tools()):
        return report
    comparison = _Comparison(preset, model, taught, taught.calls)
    return replace(report, contradictions=list(comparison.contradictions()), edits=comparison.edits())


def contradictions(preset: Preset, model: ModelInfo | None) -> list[str]:
    return inspect_format(preset, model).contradictions


class _Comparison:
    """A preset beside the format that its model was trained on."""

    def __init__(self, preset: Preset, model: ModelInfo | None, taught: ModelFormat, native: CallFormat) -> None:
        self.preset = preset
        self.prompt = preset.prompt
        self.taught = taught
        self.native = native
        self.asked = in_use.call_format(self.prompt, model)
        self.rules = Rules(declared=in_use.declared_format(self.prompt), taught=taught)

    def contradictions(self) -> Iterator[str]:
        remedies = self.preset.remedies
        # The preset's format reaches the model only through a prompt that lists the tools, a constraint or a bias.
        is_imposed = self.prompt.tools_in != "field" or remedies.constrain or remedies.bias != "off"
        if is_imposed and _squeezed(self.asked.sample) != _squeezed(self.native.sample):
            yield say("prompt.asks_other_format", asked=self.asked.sample, own=self.native.sample)
        if self._other_calls(self.prompt.contract):
            yield say("prompt.contract_shows_other")
        written = [example for example in self.prompt.examples if example.enabled and example.calls is None]
        count = sum(1 for example in written if self._other_calls(example.output))
        if count:
            yield say("prompt.examples_show_other", count=count)
        if self._has_other_prefill():
            yield say("prompt.prefill_is_other")

    def edits(self) -> dict[str, Any]:
        prompt = self.prompt
        if prompt.call.format == "native" and not any(self.contradictions()):
            return {}
        edits: dict[str, Any] = {}
        if prompt.call.format != "native":
            edits["prompt.call.format"] = "native"
        if self.taught.takes_tools and prompt.tools_in != "field":
            edits["prompt.tools_in"] = "field"
        contract = self._contract()
        if contract != prompt.contract:
            edits["prompt.contract"] = contract
        old_examples = [example.model_dump() for example in prompt.examples]
        new_examples = [self._example(example).model_dump() for example in prompt.examples]
        if new_examples != old_examples:
            edits["prompt.examples"] = new_examples
        if self._has_other_prefill():
            edits["remedies.prefill"] = ""
        return edits

    def _other_calls(self, text: str) -> list[Block]:
        """Returns the calls in a text that do not begin as the model's own do."""
        native_starts = [_squeezed(self.native.start)]
        if self.native.decline:
            native_starts.append(_squeezed(self.native.decline))
        others = []
        for block in scan(Source(text, self.rules)).blocks:
            is_call = block.payloads[0].syntax != "words"
            written = _squeezed(text[block.start : block.end])
            if is_call and not written.startswith(tuple(native_starts)):
                others.append(block)
        return others

    def _has_other_prefill(self) -> bool:
        """Whether the prefill begins a call in the preset's format, in a way that the model's own format does not."""
        declared = self.rules.declared
        if not declared:
            return False
        prefill = _squeezed(self.preset.remedies.prefill)
        begins_call = prefill.startswith(declared.opener or ("{", "["))
        native_start = _squeezed(self.native.start)
        fits_native = native_start.startswith(prefill) or prefill.startswith(native_start)
        return begins_call and not fits_native

    def _contract(self) -> str:
        """Returns the contract with calls and markers as the model writes them. All the user's own words stay."""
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
        """Returns a block of the contract in the model's format.

        A worked example keeps its values, and any other call becomes `{call}`, the slot for the model's own sample.
        """
        # A whole block with no call in it is the contract's way to decline.
        if block.whole and not block.drafts:
            return self.native.decline or self._worded(say("prompt.declining_in_words"))
        calls = parse(Reply(self.prompt.contract[block.start : block.end]), self.rules, _COMPLETE).calls
        offered = parameters_by_name(self.prompt.offered_tools())
        is_worked_example = any(call.name in offered and call.arguments for call in calls)
        return self.native.write(calls) if is_worked_example else "{call}"

    def _with_own_markers(self, text: str) -> str:
        """Returns the text with the model's opener and closer, or words for them, in place of the preset's."""
        declared = in_use.declared_format(self.prompt)
        counterparts = {
            declared.closer: self.native.closer.strip() or self._worded(say("prompt.end_of_call")),
            declared.opener: self.native.opener.strip() or self._worded(say("prompt.start_of_call")),
        }
        for marker, counterpart in counterparts.items():
            # A marker with no letter, such as a bracket, also stands in the text for other reasons.
            has_letter = any(char.isalpha() for char in marker)
            if has_letter and marker not in self.native.sample:
                text = text.replace(marker.strip(), counterpart)
        return text

    def _worded(self, words: Message) -> str:
        return _in_language_of(self.prompt.contract, words)

    def _example(self, example: Example) -> Example:
        """Returns the example with its calls as data, to be written in whichever format is in use."""
        if example.calls is not None:
            return example
        parsed = parse(Reply(example.output), self.rules, _COMPLETE)
        if not (parsed.calls or parsed.declined):
            return example
        among_words = self._among_its_words(example.output)
        if among_words is not None:
            return example.model_copy(update={"output": among_words})
        calls = [call.model_dump() for call in parsed.calls]
        output = "" if calls else _in_language_of(example.input, say("prompt.no_tool_fits"))
        return Example.model_validate(example.model_dump() | {"calls": calls, "output": output})

    def _among_its_words(self, output: str) -> str | None:
        """Returns the output with each call in the model's format, or None if it holds nothing besides calls."""
        words = output
        rewritten = output
        blocks = self._other_calls(output)
        for block in reversed(blocks):
            calls = parse(Reply(output[block.start : block.end]), self.rules, _COMPLETE).calls
            rewritten = rewritten[: block.start] + self.native.write(calls) + rewritten[block.end :]
            words = words[: block.start] + words[block.end :]
        return rewritten.strip() if blocks and words.strip() else None


def _in_language_of(text: str, words: Message) -> str:
    return shown(words, "zh" if _CHINESE.search(text) else "en")


def _squeezed(text: str) -> str:
    """Returns the text without any white space, so that two layouts of one call compare equal."""
    return "".join(text.split())
