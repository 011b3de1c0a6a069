"""This module defines a round, which is one call to the model, with all that was seen of its budget and its ending."""

from typing import Literal

from pydantic import BaseModel, Field

from workbench.messages.stored import ModelWithMessages
from workbench.types.diagnosis import Finding, ToolCall
from workbench.types.prompt_fit import PromptFit
from workbench.types.schemas import Json
from workbench.types.vocabulary import Cause

RoundKind = Literal["first", "continue", "retry", "think", "route", "answer"]
"""Three of these come from remedies.

`route` picks a short list of tools, and `think` asks for a thought before the call. `answer` asks for a reply in words,
after the model declined to call a tool.
"""
Resume = Literal["tokens", "prefill", "ask"]
"""A cut reply is continued from its token ids, by sending its text as a prefill, or by asking the model to go on."""
Part = Literal["contract", "few-shot", "tools", "schema", "messages", "input", "re-sent", "template"]
"""These are the parts of a prompt, by which a `Budget` counts its tokens."""


class Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    """The count includes reasoning."""
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None
    """Prompt tokens that did not have to be evaluated again."""
    exact: bool = True
    """It is false where the backend gave no counts and these are the workbench's."""

    @property
    def is_all_reasoning(self) -> bool:
        """Nearly all is enough, since a few tokens go to the markers around it."""
        return bool(self.reasoning_tokens and self.reasoning_tokens >= 0.95 * (self.completion_tokens or 0))


class Failure(ModelWithMessages):
    """A failure is an HTTP error, an error event, or a crash of the local model."""

    message: str
    status: int | None = None
    code: str = ""
    param: str = ""
    retry_after: float | None = None


class Signals(ModelWithMessages):
    """Signals are what the backend saw of a round's end. They are only evidence: `Ending` is the verdict."""

    finish_reason: str | None = None
    native_reason: str | None = None
    """A more specific word beside it, such as OpenRouter's `native_finish_reason`."""
    matched_stop: str | int | None = None
    """The stop string or token id that the backend names."""
    window_full: bool | None = None
    refusal: str = ""
    done: bool = False
    """The stream's own end mark arrived, or the body was whole."""
    broke: str = ""
    """Why the connection failed or was given up."""
    timed_out: bool = False
    """The stream hung and was given up, as against one that dropped."""
    silence: float = 0
    """Seconds between the last byte and the end."""
    failure: Failure | None = None
    cancelled_by: Literal["user", "client"] | None = None
    usage: Usage | None = None


class Ending(ModelWithMessages):
    cause: Cause
    raw: str | None = None
    """The backend's own word."""
    by: Literal["user", "client", "server"] | None = None
    """Who cancelled."""
    certain: bool = True
    evidence: str = ""
    stop: str | None = None
    """The stop string that matched, where it is known."""
    went_on: bool = Field(False, exclude_if=lambda given: not given)
    """A rerun without the stop string went on, so the string cut the answer short."""


class Budget(ModelWithMessages):
    """A budget says where the window went, as counted before sending."""

    window: int | None = None
    margin: int = 0
    cap: int | None = None
    auto: bool = False
    """The cap is window - prompt - margin."""
    parts: dict[Part, int] = {}
    exact: bool = False
    counter: str = ""
    """What did the counting."""

    @property
    def prompt(self) -> int:
        return sum(self.parts.values())


class Seam(ModelWithMessages):
    """A seam says how a continuation met the text before it."""

    by: Resume
    kind: Literal["clean", "repeat", "restart", "new_turn", "unproven"] = "clean"
    """This says how the continuation began.

    `clean` goes straight on, `repeat` repeats the end of the earlier text, and `restart` starts the answer over.
    `new_turn` does not go on from the cut at all. With `unproven`, nothing shows that it fits.
    """
    echoed: int = 0
    """Characters in which the server only echoed the prefill."""
    repeated: int = Field(0, exclude_if=lambda given: not given)
    """Characters up to the end of the repeat that the model was asked for, which is the proof of the join."""
    note: str = ""

    @property
    def is_refused(self) -> bool:
        """Nothing of the round belongs to the answer."""
        return self.kind in ("new_turn", "unproven")


Chunk = tuple[float, str, int]
"""A chunk is a piece of the stream: the second in which it came, its channel, and how many characters it added.

It is a plain tuple because the garbage collector skips those. Named ones would stop every thread on a long reply.
"""


class Token(BaseModel):
    text: str
    logprob: float | None = None
    """It is None for a token that a grammar forced."""
    alternatives: list[tuple[str, float]] = []


Complaint = Literal["loop", "leak", "cut", "empty", "forgetting"]
Topic = Literal["access", "memory", "speed", "install"]


class Reported(BaseModel):
    """What a report leaves out of a round, or states about it, that the round's text and signals cannot show."""

    lacks_reply: bool = False
    """The report does not show the reply, so the empty text is not the model's."""
    nothing_came: bool = False
    """The report says that the server's response held no reply."""
    has_gaps: bool = False
    """The reporter left out a part of the reply."""
    json_left_open: bool = False
    """The reporter's JSON parser ran out of text."""
    prompt_dropped: bool = False
    """The server's log says that it shortened the prompt."""
    has_request: bool = False
    """The report shows the request itself, and not only some of its settings."""
    is_ticket: bool = Field(False, exclude_if=lambda given: not given)
    """A person put the report together, and may have shortened the reply."""
    lacks_ending: bool = Field(False, exclude_if=lambda given: not given)
    """Nothing in the report says how the reply ended."""
    is_excerpt: bool = Field(False, exclude_if=lambda given: not given)
    """The reporter picked some pieces out of a stream, so the text's end need not be the reply's."""
    is_guessed: bool = Field(False, exclude_if=lambda given: not given)
    """The text is the reply only by a guess at its role in the paste."""
    may_have_tools: bool = Field(False, exclude_if=lambda given: not given)
    """The request offered tools, or is not known to have offered none."""
    bad_arguments: bool = Field(False, exclude_if=lambda given: not given)
    """A parser refused a call's arguments, and not because they ended early."""
    complaint: Complaint | None = Field(None, exclude_if=lambda given: given is None)
    """The fault that the reporter's own words tell of. It is a suspicion, and no evidence of a cause."""
    is_disputed: bool = Field(False, exclude_if=lambda given: not given)
    """The reporter wanted another result, or calls this one broken without naming a fault."""
    topic: Topic | None = Field(None, exclude_if=lambda given: given is None)
    """What else the reporter's words are about."""


class Round(ModelWithMessages):
    """A round is one call to the model."""

    attempt: int = 1
    kind: RoundKind = "first"
    why: str = ""
    """What led to this round, unless it is the first."""
    request: Json = {}
    prompt: str | None = None
    """The rendered prompt, where the backend can show it."""
    prefill: str = ""
    """Text put in the model's mouth to start the attempt."""
    in_reasoning: bool = False
    """The chat template opened a reasoning block, so the text starts inside it."""
    thought_closed_at: int | None = Field(None, exclude_if=lambda given: given is None)
    """The thinking budget closed the thought at this many tokens, which is no cut. At 0, the prompt had closed it."""
    text: str = ""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    kept: tuple[int, int] = (0, 0)
    """The span of `text` that the join kept."""
    seam: Seam | None = None
    ending: Ending = Field(default_factory=lambda: Ending(cause="unknown", certain=False))
    signals: Signals = Field(default_factory=Signals)
    usage: Usage = Field(default_factory=Usage)
    budget: Budget = Field(default_factory=Budget)
    prompt_fit: PromptFit | None = Field(None, exclude_if=lambda given: given is None)
    """How the prompt fitted the window, and what it lost. It is None where nothing is known of that."""
    first_token_seconds: float | None = None
    seconds: float = 0
    chunks: list[Chunk] = []
    token_ids: list[int] = []
    """What a local model wrote, to resume from."""
    tokens: list[Token] = []
    remarks: list[str] = Field([], exclude_if=lambda given: not given)
    """A sentence for each choice of the model's that a remedy changed, such as a call that was held back."""
    raw: str = ""
    """The response body as it came."""
    findings: list[Finding] = []
    """Offsets are into this round's own channels."""
    reported: Reported | None = Field(None, exclude_if=lambda given: given is None)
    """It is set where the round comes from a report that shows it only in part."""

    @property
    def kept_text(self) -> str:
        start, end = self.kept
        return self.text[start:end]
