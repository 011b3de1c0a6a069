"""A preset being edited, with what several rules need worked out once."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.formats.in_use import call_format
from workbench.messages import Message, say
from workbench.prompt.compose import example_output
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Counts
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo


class LintFault(NamedTuple):
    field: str
    case: str
    """Which of the rule's messages applies."""
    params: dict[str, Any]


Faults = Iterator[LintFault]


class LintedPreset:
    """`preset` has its variables filled in, and `typed` is the preset as it was written."""

    def __init__(self, preset: Preset, model: ModelInfo, count: Callable[[Sequence[str]], Counts]) -> None:
        # With an input, the turn is one that writes calls, whichever turn is on the bench now.
        self.typed = preset
        self.preset = preset.model_copy(update={"input": preset.input or " "}).filled()
        self.prompt = self.preset.prompt
        self.model = model
        self.count = count
        self.toolset, self.format = Toolset.for_preset(preset), call_format(self.prompt, model)
        self.tools, self.schema = self.toolset.original, self.prompt.wanted_schema()
        self.structured = bool(self.tools) or self.schema is not None
        self.decode, self.decode_path = self.preset.decode_in_use(), f"decode.{self.preset.profile_in_use()}"
        self.examples = {
            index: example.model_copy(update={"output": example_output(example, self.toolset, self.format)})
            for index, example in enumerate(self.prompt.examples)
            if example.enabled
        }
        """By their place in the preset, each with its calls written out."""


def texts_of(preset: Preset) -> dict[str, str]:
    """Each text that may hold variables, by its field, in the order in which the model reads them."""
    texts = {"prompt.contract": preset.prompt.contract}
    for index, example in enumerate(preset.prompt.examples):
        if example.enabled:
            texts |= {f"prompt.examples.{index}.{side}": getattr(example, side) for side in ("input", "output")}
    for index, message in enumerate(preset.prompt.messages):
        if not message.verbatim:
            texts[f"prompt.messages.{index}.content"] = message.content
    return texts | {"input": preset.input}


def in_tokens(number: int, counts: Counts) -> Message:
    return say("lint.tokens", count=number) if counts.exact else say("lint.about_tokens", count=number)
