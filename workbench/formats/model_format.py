"""A `ModelFormat` holds all that a chat template teaches about its model's replies. `learning` fills it in."""

from dataclasses import dataclass

from workbench.formats.call_format import CallFormat
from workbench.formats.patterns import NO_MARKERS, Markers


@dataclass(frozen=True)
class ModelFormat:
    """A model format is what one chat template shows of how its model writes calls, reasoning and answers."""

    calls: CallFormat | None = None
    example: str | None = None
    """A reply with one call, as the model writes it."""
    reasoning: Markers | None = None
    opens_reasoning: bool = False
    """The prompt ends inside a reasoning block."""
    answer: Markers = NO_MARKERS
    """What the template writes around an answer in words."""
    after_reasoning: str = ""
    """What it writes between the reasoning's closer and the rest of the reply."""
    end_of_turn: str = ""
    takes_tools: bool = False
    takes_system: bool = False
    takes_calls: bool = False
    """It renders the `tool_calls` of earlier turns."""
    system_hides_format: bool = False
    """It tells the model how to write a call only when there is no system message."""
    problems: tuple[str, ...] = ()
    """These sentences tell the user what the template lacks, or what could not be learnt from it."""


UNTAUGHT = ModelFormat()
"""This stands in where no template is known."""
