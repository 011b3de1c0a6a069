"""A `Profile` describes a kind of server: what it takes, and where it tells of itself. The rows are in `profiles`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from workbench.types.schemas import Json

ModelFact = Literal[
    "window",
    "trained_window",
    "output_limit",
    "template",
    "end_token",
    "ignores_end",
    "closes_reply",
    "refuses_tools",
    "family",
]
"""`closes_reply` means that the chat template ends a prefill and opens a new turn, so that it cannot be continued."""

MODELS = "models"
"""The one path that is below the base URL. The others are below the server's root."""


@dataclass(frozen=True)
class Lookup:
    """A lookup is a small request whose JSON answer tells one fact about the chosen model."""

    path: str
    field: str = ""
    """The fact is at this dotted path of the answer. In the list at MODELS, the path starts at the model's entry."""
    reader: str = ""
    """Where no one field holds the fact, the function of this name in `backends/server/lookups.py` works it out."""
    posts_model: bool = False
    """The request is a POST that names the model."""


@dataclass(frozen=True)
class Tokenizer:
    """Where a server counts tokens, and how it is asked."""

    path: str
    text_field: str
    plain: Json
    """The fields that keep a start token out of the count of a text."""
    template_path: str = ""
    """The path that renders messages. Without it, `path` takes them and `detokenize_path` turns the ids into text."""
    detokenize_path: str = ""


@dataclass(frozen=True)
class Prefill:
    """What makes a server go on with a last assistant message."""

    request: Json = field(default_factory=dict)
    """The fields to add to the request. `message` has those to add to the assistant message."""
    message: Json = field(default_factory=dict)
    base_url_ends: str = ""
    """The server takes a prefill only at a base URL with this ending."""
    echoed_unless_streamed: bool = False
    """A reply that is not streamed begins with the prefill again."""
    doubtful: bool = False
    """The server accepts a prefill, but may answer it as a finished turn and not say so."""
    follows_cue: bool = False
    """It is put after the template's opening of a reply, and so after any opener of a thought that stands there."""


@dataclass(frozen=True)
class ThinkingControl:
    """How a server is told to think. Fields go by their dotted paths in the request."""

    on: Json | None = None
    """The fields that switch thinking on, or None if none are known. Template arguments are preferred."""
    off: Json | None = None
    budget: str = ""
    """The field that limits the thought's tokens."""
    with_budget: Json = field(default_factory=dict)
    least_budget: int = 1
    by_prefill: bool = False
    """The model reads a prefill as raw text, so that one can hold a closed thought."""


@dataclass(frozen=True)
class Profile:
    """A profile says how one kind of server is recognised, what it takes, and what it can be asked."""

    name: str
    """Presets and `--profile` choose it by this name."""
    title: str
    """Messages call the server by this name."""
    advice: str = "hosted"
    """The table in `fixes/setup/settings.py` that holds its setting for each fault of a set-up."""

    address: str = ""
    """A pattern for its base URLs, without the scheme."""
    owners: tuple[str, ...] = ()
    """Its `owned_by` in the list of models."""
    sign: Lookup | None = None
    """Something that only this kind of server answers."""
    traces: str = ""
    """A pattern for what it leaves in a captured exchange's URL or body."""

    names: Mapping[str, str] = field(default_factory=dict)
    """Its names for decode parameters, where they are not ours."""
    lacks: tuple[str, ...] = ()
    """Decode parameters that it refuses or ignores, and `logprobs`."""
    doubtful: tuple[str, ...] = ()
    """Parameters that are sent, but may do nothing."""
    top_p_with_temperature: bool = True
    """It takes both in one request. If not, `top_p` is left out where a temperature is sent."""
    hidden_defaults: Mapping[str, float] = field(default_factory=dict)
    """The values that it gives to decode parameters which a request leaves out."""
    max_stops: int | None = None
    """The most stop strings that it takes, or None for any number."""
    stops_cut_reasoning: bool = False
    """By its design, a stop string also ends a reply inside the reasoning. A check says so, and does not fail it."""
    output_limit: int | None = None
    """The most tokens that it writes in one reply, where no lookup in `facts` tells that."""
    prefill: Prefill | None = None
    """How it is made to go on with a last assistant message, or None if it cannot."""
    formats: Literal["schema", "object schema", "json only", "none"] = "schema"
    """What `response_format` can hold a reply to. An `object schema` has a plain object at its root."""
    tool_choices: tuple[str, ...] = ("none", "required")
    """The values of `tool_choice` that it honours, besides "auto"."""
    parses_forced_calls: bool = True
    """A call that `tool_choice` requires goes through its tool parser, and so shows that the parser works."""
    any_tool_name: bool = False
    """It takes any name for a tool. If not, an unusual name is sent in a plain spelling."""
    logprobs_with_streamed_tools: bool = True
    """It takes `logprobs` in a streamed request that has tools."""
    earlier_reasoning: Literal["refused", "taken", "required"] = "refused"
    """`reasoning_content` in the assistant's earlier messages. Where it is required, it is so after a call."""
    earlier_call: Json = field(default_factory=dict)
    """Fields that it requires in each call of the earlier messages."""
    takes_grammar: bool = False
    """A request's `grammar`, in GBNF, holds the whole reply, with its reasoning."""
    parts_reasoning: Json = field(default_factory=dict)
    """The fields with which one request has the reasoning set apart, however the server was started."""
    thinking: ThinkingControl = ThinkingControl()
    takes_template: bool = False
    """A request may bring its own chat template."""
    takes_template_args: bool = False
    """A request may bring arguments for the chat template."""
    own_template_args: tuple[str, ...] = ()
    """Template arguments that it takes as fields of the request."""
    always: Json = field(default_factory=dict)
    """These fields are added to every request, to make it say more about an ending."""

    facts: Mapping[ModelFact, tuple[Lookup, ...]] = field(default_factory=dict)
    """Where to look each one up, best place first."""
    loads_on_request: bool = False
    """It tells the window only once a request has loaded the model."""
    window_per_request: bool = False
    """A request may set the size of the context window."""
    previews_prompt: bool = False
    """It can render a chat on /api/chat without answering it, both as it trims it and whole."""
    tokenizer: Tokenizer | None = None
    """Where it counts tokens exactly, or None if it cannot."""
    completion_path: str = ""
    """Where it goes on from a rendered prompt and token ids, and lists the likeliest next tokens with their ids."""
    serves_openai_models: bool = False
    """A name such as gpt-4o means OpenAI's model, so its tiktoken encoding is worth downloading."""
