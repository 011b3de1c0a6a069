"""This module defines what a reply holds, whatever its ending. `reader` fills it in, and `parser` judges it."""

from dataclasses import dataclass, field

from workbench.parsing.pieces import Block, Flaw, Layout, WrittenCall
from workbench.parsing.proof import Opening
from workbench.parsing.source import Source
from workbench.types.thought import Thought

MOST_PER_KIND = 20
"""At most this many findings of one code are reported, and other lists of faults stop at the same length."""


@dataclass(slots=True)
class Reading:
    """A reading holds the calls or data that a reply means, and the faults around them."""

    source: Source
    channels: dict[str, str]
    """Each text of the reply by its name: "text", "reasoning", and "tool_calls.0" and so on for the server's calls."""
    layout: Layout
    opening: Opening
    thought: Thought | None = None
    """The model's own thinking, which is no fault: see `thoughts`."""
    calls: list[Block] = field(default_factory=list)
    data: Block | None = None
    """The JSON that was asked for, or JSON that the reply leaves open."""
    notes: list[tuple[str, Flaw]] = field(default_factory=list)
    """The faults that do not keep a call from being used, each with its channel."""
    refusals: list[tuple[str, Flaw]] = field(default_factory=list)
    """Why whole calls or data cannot be used."""
    unchecked: list[str] = field(default_factory=list)
    """What their schemas ask for that could not be checked."""
    answered: bool = False
    """The reply holds more than reasoning and markup."""
    unconfirmed: list[WrittenCall] = field(default_factory=list)
    """These calls are valid, but are held back until the model confirms that it meant them."""

    @property
    def ends_in_reasoning(self) -> bool:
        """Returns whether the text stops in its reasoning.

        A marker that follows some of the answer is the answer's own text, and leaves nothing open.
        """
        return self.layout.still_reasoning and not self.answered

    @property
    def blocks(self) -> list[Block]:
        """Returns the blocks that the model meant: its calls, or else its data."""
        if self.calls:
            return self.calls
        return [self.data] if self.data else []

    @property
    def drafts(self) -> list[WrittenCall]:
        """Returns the calls. Some servers fill the field and leave the same call in the text: it counts once."""
        in_text: list[WrittenCall] = []
        in_field: list[WrittenCall] = []
        for block in self.calls:
            if block.channel == "text":
                in_text += block.drafts
            else:
                in_field += block.drafts
        if not in_field:
            return in_text
        known = {repr(draft.name_and_arguments) for draft in in_field}
        return [draft for draft in in_text if repr(draft.name_and_arguments) not in known] + in_field
