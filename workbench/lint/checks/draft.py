"""This module defines what every lint rule takes and yields: the preset being edited, and a fault in it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.formats.in_use import call_format
from workbench.messages import Message, say
from workbench.prompt.compose import example_output
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Counts
from workbench.types.preset import Example, Preset
from workbench.types.record import ModelInfo


class LintFault(NamedTuple):
    """A rule yields one of these for each place that it objects to, and `notes` words it."""

    field: str
    case: str
    """This picks one of the rule's messages, `lint.RULE.CASE`. A rule with only one calls it "any"."""
    params: dict[str, Any]


Faults = Iterator[LintFault]


class LintedPreset:
    """This holds a preset with what several rules need, worked out once.

    `typed` is the preset as it was written, and `preset` has its variables filled in.
    """

    def __init__(self, preset: Preset, model: ModelInfo, count: Callable[[Sequence[str]], Counts]) -> None:
        self.typed = preset
        # The rules are about the turn that writes calls. A turn with an input is one, so a blank stands in for none.
        with_input = preset.model_copy(update={"input": preset.input or " "})
        self.preset = with_input.filled()
        self.prompt = self.preset.prompt
        self.model = model
        self.count = count
        self.toolset = Toolset.for_preset(preset)
        self.format = call_format(self.prompt, model)
        self.tools = self.toolset.original
        self.schema = self.prompt.wanted_schema()
        self.structured = bool(self.tools) or self.schema is not None
        """This is true if the reply is to be a call, or JSON under a schema."""
        self.decode = self.preset.decode_in_use()
        self.decode_path = f"decode.{self.preset.profile_in_use()}"
        self.examples = self._enabled_examples()

    def _enabled_examples(self) -> dict[int, Example]:
        """Returns the examples that are on, by their index in the preset, each with its calls written out."""
        examples = {}
        for index, example in enumerate(self.prompt.examples):
            if example.enabled:
                output = example_output(example, self.toolset, self.format)
                examples[index] = example.model_copy(update={"output": output})
        return examples


def texts_of(preset: Preset) -> dict[str, str]:
    """Returns each text that may hold variables, by its field, in the order in which the model reads them."""
    texts = {"prompt.contract": preset.prompt.contract}
    for index, example in enumerate(preset.prompt.examples):
        if example.enabled:
            texts[f"prompt.examples.{index}.input"] = example.input
            texts[f"prompt.examples.{index}.output"] = example.output
    for index, message in enumerate(preset.prompt.messages):
        if not message.verbatim:
            texts[f"prompt.messages.{index}.content"] = message.content
    return texts | {"input": preset.input}


def in_tokens(number: int, counts: Counts) -> Message:
    """Returns "12 tokens", or "about 12 tokens" if the counts are estimates."""
    return say("lint.tokens", count=number) if counts.exact else say("lint.about_tokens", count=number)
