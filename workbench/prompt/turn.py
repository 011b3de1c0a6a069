"""A `Turn` holds one round's prompt and settings, in terms that no backend owns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from workbench.formats.call_format import CallFormat
from workbench.formats.patterns import Markers
from workbench.types.preset import Decode
from workbench.types.schemas import Json


@dataclass(frozen=True)
class Constraint:
    """The shape that decoding must keep to: JSON that fits `schema`, or calls in a format."""

    schema: Json
    """For calls, this describes a JSON list of the same calls, since servers can constrain JSON but no markers."""
    form: CallFormat | None = None
    parameters: dict[str, Json] = field(default_factory=dict)
    """The tools that may be called, each with the schema of its arguments."""
    may_decline: bool = False

    @property
    def or_words(self) -> bool:
        """Whether a reply that does not start as a call is left free, since the format declines in words."""
        return self.may_decline and self.form is not None and self.form.decline is None


@dataclass(frozen=True)
class Bias:
    """A push on the one step that decides whether the reply starts with `toward`."""

    amount: float
    toward: str
    against: str | None = None
    """The step is where the reply forks between this and `toward`. Without it, the step is the first."""
    per_doubt: float = 0
    """A call is drafted first, and loses this much times the model's doubt of its least likely token."""
    to_arguments: float = 0
    """An optional argument whose value is in `user_text` is written, if it is less than this behind closing."""
    closer: str = ""
    """The marker at which the draft of a call ends."""
    user_text: str = ""


@dataclass(frozen=True)
class ClosedThought:
    """A thought that is put in the model's mouth, so that it goes on with the answer. It may be empty."""

    markers: Markers
    text: str = ""
    tokens: int = 0


@dataclass(frozen=True)
class Turn:
    messages: list[Json]
    decode: Decode = field(default_factory=Decode)
    """`max_tokens` is a number or None by the time that a backend sees it."""
    tools: list[Json] = field(default_factory=list)
    """For the server's `tools` field or the chat template. Tools written into the prompt are in `messages`."""
    tool_choice: Literal["auto", "required", "none"] = "auto"
    after_tool_result: bool = False
    """The model is free to answer in words, whatever call the preset demands."""
    template: str = ""
    template_args: Json = field(default_factory=dict)
    closed_thought: ClosedThought | None = None
    """It stands before the prefill, and is no part of the reply's text."""
    prefill: str = ""
    """Text that the reply starts with. The backend streams only what follows, though a server may echo it."""
    resume_ids: Sequence[int] = ()
    """Tokens that the model already wrote after the prefill, where the backend resumes by `tokens`."""
    resume_chars: int = 0
    """How many characters of those tokens were already streamed; the rest was held back and comes now."""
    constraint: Constraint | None = None
    """Holds for the whole reply, prefill and resumed tokens included, like `bias`."""
    bias: Bias | None = None
    probabilities: bool = False


@dataclass(frozen=True)
class Counts:
    tokens: list[int]
    exact: bool
    counter: str
    """What counted, in a few words."""
