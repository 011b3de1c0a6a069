"""`Capabilities` says what a backend can do. Other code asks this, and never which backend it has."""

from dataclasses import dataclass

from workbench.types.rounds import Resume


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """Each field says something of one backend. The defaults are those of a server about which nothing is known."""

    resumes_by: Resume = "ask"
    """How it best goes on from a cut: from the very `tokens`, from the text as a `prefill`, or by an `ask` in words."""
    echoes_prefill: bool | None = None
    """Whether a reply starts with a copy of the prefill. None where only the reply can tell."""
    prefill_is_doubtful: bool = False
    """It accepts a prefill, but may answer it as a finished turn and not say so."""
    grammar: bool = False
    """It can constrain a whole reply, markers and prefill included."""
    one_step_bias: bool = False
    """It can apply a `Bias`, which changes the logits only at the step that decides how the reply starts."""
    scores: bool = False
    """It gives the odds of the tokens after a prefill, and so is a `scoring.Scorer`."""
    limits_thinking: bool = False
    """A number in `thinking` can be honoured: by its own loop or setting, or by a prefill of the closed thought."""
    exact_counts: bool = False
    """It counts tokens with the model's own tokenizer."""
    honours_seed: bool = False
    tool_choice: bool = True
    """It makes a call when the request's `tool_choice` requires one."""
    parses_calls: bool = True
    """It has a tool parser of its own, which should move calls from the text to the `tool_calls` field."""
    sets_window: bool = False
    """`backend.context` sets the window, and does not only declare it."""
    window_per_request: bool = False
    """A request can bring its own window: see `apis.registry.with_window`."""
    output_limit: int | None = None
    """The largest cap that the model is sure to accept, where that is less than its window."""
    loads_weights: bool = False
    """The workbench downloads, quantises and loads the model and its adapter."""
    concurrent: bool = True
    """It can run several rounds at once."""
    transport: bool = True
    """Requests go over HTTP as chat completions, so keys, streaming, time-outs and extra fields apply."""
    advice: str = "generic"
    """The table of `fixes/setup/settings.py` that says how this backend is set up."""

    @property
    def takes_prefill(self) -> bool:
        return self.resumes_by != "ask"


LOCAL = Capabilities(
    resumes_by="tokens",
    echoes_prefill=False,
    grammar=True,
    one_step_bias=True,
    scores=True,
    limits_thinking=True,
    exact_counts=True,
    honours_seed=True,
    tool_choice=False,
    parses_calls=False,
    sets_window=True,
    loads_weights=True,
    concurrent=False,
    transport=False,
    advice="local",
)
