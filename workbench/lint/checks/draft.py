"""A preset being edited, with what several rules need worked out once."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from workbench.engine.reader import AnswerReader
from workbench.prompt.turn import Counts
from workbench.types.preset import Decode, Preset
from workbench.types.record import ModelInfo


class Fault(NamedTuple):
    field: str
    message: str
    fix: str


Faults = Iterator[Fault]


class LintedPreset:
    def __init__(self, preset: Preset, model: ModelInfo, count: Callable[[Sequence[str]], Counts]) -> None:
        self.preset, self.prompt, self.model, self.count = preset, preset.prompt, model, count
        reader = AnswerReader.of(preset)
        self.rules, self.toolset = reader.rules, reader.toolset
        self.tools, self.schema = reader.toolset.original, reader.rules.schema
        self.structured = bool(self.tools) or self.schema is not None
        self.examples = {
            f"prompt.examples.{index}": example for index, example in enumerate(self.prompt.examples) if example.enabled
        }
        # The profile that writes calls, whichever turn is on the bench now.
        self.profile = "decode.tool" if self.tools and preset.decode.tool else "decode.chat"
        self.decode: Decode = (preset.decode.tool if self.tools else None) or preset.decode.chat


def in_tokens(number: int, counts: Counts) -> str:
    return f"{'' if counts.exact else 'about '}{number:,} tokens"


def example_name(field: str) -> str:
    return f"Example {int(field.split('.')[2]) + 1}"
