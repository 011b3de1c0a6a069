"""This module says what the engine asks of a backend: it streams one round, reports what it saw, and judges nothing."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from threading import Event
from typing import Protocol

from workbench.backends.capabilities import Capabilities
from workbench.formats.patterns import Markers
from workbench.prompt.turn import ClosedThought, Counts, Turn
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Api, ModelInfo
from workbench.types.rounds import Signals, Token
from workbench.types.schemas import Json


@dataclass(frozen=True)
class Progress:
    """A step of long set-up work, or a wait."""

    message: str
    fraction: float | None = None


@dataclass(frozen=True)
class Delta:
    """Whole characters added to one channel: `text`, `reasoning` or `tool_calls.N` (the arguments)."""

    channel: str
    text: str
    call_name: str = ""
    """The text that this adds to the name of the channel's tool call."""
    call_id: str = ""
    tokens: Sequence[Token] = ()
    choice: int = 0


@dataclass(frozen=True)
class Report:
    """The last item of a round: one for each choice."""

    signals: Signals
    token_ids: Sequence[int] = ()
    """What the model wrote in this round, less any end token."""
    raw: str = ""
    """A server's response as it came, or the local model's `RoundCost` as JSON."""
    choice: int = 0
    window: int | None = None
    """The window, from a server that tells it only once the round has loaded the model."""
    prompt_fit: PromptFit | None = None
    """How the prompt fitted the window, from a server that may trim it in silence."""
    thought_closed_at: int | None = None
    """The thinking budget closed the thought at this many tokens."""
    remarks: Sequence[str] = ()
    """A sentence for each choice of the model's that a remedy changed."""


@dataclass(frozen=True)
class ThinkingPlan:
    """This is what a server's request does about thinking, and what it leaves to whoever watches the reply."""

    markers: Markers | None = None
    is_open: bool = False
    """The prompt ends inside a thought."""
    closed: ClosedThought | None = None
    """The request holds this thought as a prefill."""
    sends_budget: bool = False
    can_close: bool = False
    """A further request could bring the thought back, closed."""


@dataclass(frozen=True)
class Rendered:
    """A turn as the model will read it."""

    text: str | None
    """The whole prompt, or None where the backend cannot show it."""
    tokens: int
    exact: bool
    in_reasoning: bool = False
    """The template leaves a reasoning block open."""
    warnings: list[str] = field(default_factory=list)
    """What the template drops, and what the backend will ignore."""
    thinking_is_off: bool = False
    """The prompt is seen to keep the model from thinking."""
    thinking_plan: ThinkingPlan | None = None
    """It is None where the backend keeps the thinking budget in its own loop."""


class Backend(Protocol):
    """A backend runs rounds on one model, and one instance serves many runs and threads.

    Making one is instant, and touches neither disk nor network.
    """

    @property
    def model(self) -> ModelInfo:
        """What is known of the model so far."""

    @property
    def capabilities(self) -> Capabilities:
        """What the backend is known to be able to do so far."""

    def prepare(self, stop: Event) -> Iterator[Progress]:
        """Downloads, loads or probes. It is quick once that is done, and returns early on `stop`.

        Raises InputError for a bad setting, and WorkbenchError for a set-up that failed.
        """

    def count(self, texts: Sequence[str]) -> Counts:
        """Counts the tokens in each text. It never waits for a running round; before `prepare` it estimates."""

    def render(self, turn: Turn) -> Rendered:
        """Renders and counts a whole turn, prefill included, as `count` does. Raises InputError for a bad template."""

    def request(self, turn: Turn) -> Json:
        """Returns the exact request, without keys. Raises InputError for a constraint that cannot be compiled."""

    def stream(self, request: Json, stop: Event, api: Api = "chat") -> Generator[Delta | Progress | Report]:
        """Send a request of `api` unchanged. Always ends with a Report, within half a second of `stop`; never raises.

        While nothing arrives it yields an empty text Delta about every 0.1 s, so that callers stay responsive.
        Closing the generator ends the round.
        """
