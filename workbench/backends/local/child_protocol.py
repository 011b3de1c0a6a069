"""These models pass between the parent process and the child: one JSON object a line, with its job's number."""

import json
from typing import Literal

from pydantic import BaseModel, Field

from workbench.backends.scoring import Fork, Scores
from workbench.messages.stored import ModelWithMessages
from workbench.types.preset import BackendSettings, Decode, Section
from workbench.types.rounds import Signals, Token, Usage

END_TOKENS_KEY = "workbench.end_token_ids"
"""GGUF has room for three end tokens; a converted model lists all of its own under this key."""

JobKind = Literal["load", "count", "check", "round", "score", "cancel"]


class Push(Section):
    """A `Bias`, as a request holds it."""

    amount: float
    toward: str
    against: str | None = None
    per_doubt: float = 0
    to_arguments: float = 0
    closer: str = ""
    user_text: str = ""
    after: str = ""
    """The closer of the reasoning. The push applies to the text that follows it."""
    if_opened: str = ""
    """The opener of the reasoning, if the model may choose whether to reason.

    The push waits for `after` only in a reply that starts with this. If it is empty, the push always waits.
    """


class ThoughtRule(Section):
    """How the thought that opens a reply is known, and when it is closed. No stop string matches inside it."""

    opener: str = Field(min_length=1)
    closer: str = Field(min_length=1)
    already_open: bool = False
    limit: int | None = Field(None, ge=0)


class Request(Decode):
    """One round. Only what differs from the defaults is written out."""

    prompt: str = Field(min_length=1)
    prefill: str = ""
    resume_ids: list[int] = Field(default_factory=list)
    resume_chars: int = Field(0, ge=0)
    grammar: str = ""
    """In llguidance's Lark syntax."""
    bias: Push | None = None
    thought: ThoughtRule | None = None
    probabilities: bool = False


class Scoring(BaseModel):
    """This asks for the odds of each way in which the reply to a request may begin."""

    request: Request
    fork: Fork


class Loading(BaseModel):
    settings: BackendSettings
    plain_kernels: bool
    """Leave out the kernels that need the weights rearranged for this processor, such as those for AMX."""


class Loaded(ModelWithMessages):
    """What the parent needs to know of the model."""

    path: str
    title: str
    quantisation: str | None
    window: int
    template: str | None
    tool_template: str | None
    bos: str
    eos: str
    adds_bos: bool
    end_tokens: list[str]
    control_tokens: list[str]
    marker_ids: dict[str, int]
    """The tokens that a grammar must name by id: control tokens, and added ones in angle brackets."""
    warnings: list[str]


class RoundCost(BaseModel):
    """What a round has cost so far. It is kept as the round's `raw`."""

    evaluated: int = 0
    """Tokens that went through the model."""
    batches: int = 0
    """How often the model ran: once for each token that it chose."""
    seconds: float = 0
    model_seconds: float = 0
    mask_seconds: float = 0
    call_margin: float | None = None
    """By how many logits a call was likelier than no call, at the deciding step and before the bias was added.

    What `per_doubt` took from a drafted call is already taken off.
    """
    thought_closed_at: int | None = Field(None, exclude_if=lambda given: given is None)
    held_back: str = ""
    """The end of the text, withheld because it may be the start of a stop string."""


class Output(ModelWithMessages):
    """What a round wrote since its last Output. With `signals`, the round is over."""

    text: str = ""
    ids: list[int] = []
    tokens: list[Token] = []
    usage: Usage | None = None
    signals: Signals | None = None
    work: RoundCost = RoundCost()
    remarks: list[str] = []
    """What the second look has changed in the whole round so far."""


class ChildJob(BaseModel):
    number: int
    kind: JobKind
    body: str = ""
    """JSON: a `Loading`, a `Counting`, a `Request` or a `Scoring`."""


class Counting(BaseModel):
    texts: list[str]
    ids: list[int] = []
    """Tokens to spell out."""


class ChildAnswer(ModelWithMessages):
    """An answer sets only the fields that suit its job. One with none set is a sign of life."""

    number: int = 0
    progress: str = ""
    fraction: float | None = None
    error: str = ""
    blames_input: bool = False
    loaded: Loaded | None = None
    counts: list[int] = []
    spelled: str = ""
    output: Output | None = None
    scores: Scores | None = None


def encoded(message: BaseModel) -> str:
    """Returns the message as JSON. A lone surrogate, which UTF-8 cannot hold, becomes a question mark."""
    return json.dumps(message.model_dump(), ensure_ascii=False).encode(errors="replace").decode()
