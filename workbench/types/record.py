"""This module defines the run record: all that is needed to explain and replay a run. Raw text is never rewritten."""

import json
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator
from pydantic_core import from_json

from workbench.messages import say
from workbench.messages.stored import ModelWithMessages
from workbench.types.errors import InputError, name_the_field
from workbench.types.findings import Code, Layer
from workbench.types.inquiry import Inquiry
from workbench.types.measured import MeasuredFact
from workbench.types.migrations import Migration, migrated
from workbench.types.passing import PassedThrough
from workbench.types.preset import Preset
from workbench.types.prompt_fit import PromptFit
from workbench.types.schemas import Json
from workbench.types.ticket import Role, TicketPart
from workbench.types.variables import fill
from workbench.types.vocabulary import USABLE, Cause, Outcome, Repair, RepairResult, StageName
from workbench.types.wholeness import is_whole

MIGRATIONS: tuple[Migration, ...] = ()

RoundKind = Literal["first", "continue", "retry", "think", "route", "answer"]
"""Three of these come from remedies.

`route` picks a short list of tools, and `think` asks for a thought before the call. `answer` asks for a reply in words,
after the model declined to call a tool.
"""
Resume = Literal["tokens", "prefill", "ask"]
"""A cut reply is continued from its token ids, by sending its text as a prefill, or by asking the model to go on."""
Api = Literal["chat", "ollama-chat", "ollama-generate", "responses", "anthropic", "gemini"]
Part = Literal["contract", "few-shot", "tools", "schema", "messages", "input", "re-sent", "template"]
"""These are the parts of a prompt, by which a `Budget` counts its tokens."""


class Finding(ModelWithMessages):
    code: Code
    message: str
    layer: Layer
    evidence: str = ""
    channel: str = "text"
    """`text`, `reasoning`, `tool_calls.N` or `request`."""
    start: int | None = None
    """Code points into the channel. A point, such as a cut, has `start == end`."""
    end: int | None = None


class Stage(ModelWithMessages):
    """A stage is one step of the parser's fallback chain."""

    name: StageName
    status: Literal["passed", "failed", "skipped"]
    reason: str
    input: str = ""
    output: str = ""
    changes: list[str] = []
    channel: str = "text"
    start: int | None = None
    end: int | None = None


class Call(BaseModel):
    """This is a call as the parser hands it back: the model finished it, and meant it. `ToolCall` is the raw kind."""

    name: str
    arguments: Json


class ToolCall(BaseModel):
    """This is an entry of the `tool_calls` field, as it came."""

    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass(frozen=True)
class Parts:
    """These are the parts of a reply's text, such as its reasoning and its words, as far as they can be proved.

    Whoever passes the reply on builds it from them.
    """

    reasoning: str = ""
    start: int = 0
    """Where the words begin in the text."""
    words: str = ""
    """The text, less the reasoning that opens it and the token that ends it."""
    words_beside_calls: str = ""
    json_text: str = ""
    """The JSON that was asked for, as it is written."""
    calls_in_text: bool = False
    """The model set out to call a tool in the text, whether or not the call is whole and valid."""
    left_open: bool = False
    """The reply ends inside a call, or inside JSON that was asked for."""
    unconfirmed: Sequence[Call] = ()
    """Valid calls that would be handed back if the model gave them alone."""
    may_be_reasoning: bool = False
    """The text closes a reasoning block that it never opened, as with a lone `</think>`.

    What stands before that would be reasoning, if the chat template were known to have opened the block.
    """


class Diagnosis(ModelWithMessages):
    """A diagnosis is the parser's reading of one reply."""

    outcome: Outcome
    calls: list[Call] = []
    data: Any = None
    findings: list[Finding] = []
    stages: list[Stage] = []
    declined: bool = False
    """The reply is an empty list of calls."""
    whole: bool = False
    """The reply is usable, not empty, and known to be whole. The public `diagnose` sets it."""
    warnings: list[str] = []
    """What could not be checked, such as a part of a schema."""
    parts: Parts = Field(default_factory=Parts, exclude=True, repr=False)

    def __eq__(self, other: object) -> bool:
        """The parts are not stored, so a diagnosis that is read back equals the one that was written."""
        if not isinstance(other, Diagnosis):
            return False
        no_parts = {"parts": None}
        return (vars(self) | no_parts) == (vars(other) | no_parts)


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


Complaint = Literal["loop", "leak", "cut", "empty"]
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


class ModelInfo(BaseModel):
    name: str = ""
    backend: str = ""
    """`local`, or the server's profile."""
    quantisation: str | None = None
    template: str | None = None
    window: int | None = None
    trained_window: int | None = Field(None, exclude_if=lambda given: given is None)
    """The largest window that the model was trained for, where the server tells that."""
    special_tokens: list[str] = []
    """The control tokens that the chat template uses."""
    end_tokens: list[str] = []
    title: str = ""
    """What the model's file calls itself."""
    family: str = Field("", exclude_if=lambda given: not given)
    """Its architecture and base name, where the server tells them. The name that it is served under may be any."""
    takes_tools: bool = Field(True, exclude_if=lambda given: given)
    """It is false where the server says that this model cannot be sent a `tools` field."""
    measured: list[MeasuredFact] = Field([], exclude_if=lambda given: not given)
    """What a check measured of this model on this server, as far as it is in force."""

    @property
    def label(self) -> str:
        """The name without its folder or owner, and the quantisation."""
        file_name = re.split(r"[/\\]", self.name)[-1]
        name = re.sub(r"(?i)\.gguf$", "", file_name)
        if not self.quantisation or self.quantisation.lower() in name.lower():
            return name
        return f"{name} {self.quantisation}"

    def answers_to(self, label: str) -> bool:
        """Says whether a label names this model, however its file is spelt."""
        quantisation = _squeezed(self.quantisation or "")
        names = {_squeezed(name).removesuffix(quantisation) for name in (self.label, self.title) if name}
        return _squeezed(label) in {name + quantisation for name in names}


def _squeezed(name: str) -> str:
    """Returns only the letters and digits of a name, in lower case."""
    return re.sub(r"[\W_]", "", name.lower())


class Fact(BaseModel):
    """A fact is something that a pasted report states, such as a finish reason or a cap."""

    kind: str
    value: str
    start: int | None = None
    """Code points into the paste, which is not stored. None for a fact that the user typed."""
    end: int | None = None
    role: Role | None = Field(None, exclude_if=lambda role: not role)
    """The role of the part that states it. In `words`, it is only what the reporter claims."""
    guessed: bool = Field(False, exclude_if=lambda given: not given)
    """It is a reply only by a guess at its part's role, and so proves nothing."""


class Capture(ModelWithMessages):
    """A capture says where an imported or proxied exchange came from, and how far it can be trusted."""

    form: str = ""
    """What was handed in, such as "HAR file"."""
    api: Api = "chat"
    """The shape of the request and the response. `chat` is OpenAI's chat completions."""
    url: str = ""
    """The address has no keys. It is only ever shown: nothing is sent there until the user picks it."""
    known: list[str] = []
    inferred: list[str] = []
    ask: list[str] = []
    """What to ask the reporter for."""
    facts: list[Fact] = []
    parts: list[TicketPart] = Field([], exclude_if=lambda parts: not parts)
    """The parts of the paste with their roles. A log of many calls has none."""
    possible: list[Cause] = []
    """The causes that the evidence leaves open."""
    set_aside: list[str] = Field([], exclude_if=lambda kinds: not kinds)
    """The kinds of fact that the paste states, and that the user took out."""
    from_log: bool = Field(False, exclude_if=lambda given: not given)
    """It was imported with a log of many calls. A call that is handed in alone was picked for its fault."""
    log_id: str = Field("", exclude_if=lambda given: not given)
    """The call's id in the system whose log it came from. Such a log may leave out any setting of the request."""


class Delivery(BaseModel):
    """A delivery is what the repairing proxy gave its client. Without the proxy, it would have got the first round."""

    repairs: list[Repair] = []
    """What was done to the reply. Where the repair `failed`, these include what was only tried."""
    failed: bool = False
    """The reply had a fault that the proxy set out to mend, and the client did not get it mended."""
    text: str = ""
    calls: list[ToolCall] = []
    finish_reason: str | None = None
    """It is None where the client got an error, or had hung up."""
    confirmation: Round | None = None
    """The request that asked the model whether it meant a call that stood among words."""
    confirmed: list[Call] = []
    """The calls that the model then gave alone."""

    @property
    def mended(self) -> list[Repair]:
        """The repairs that count. A failed one has none."""
        return [] if self.failed else self.repairs

    @property
    def result(self) -> RepairResult | None:
        """The result is None where the reply was left as it came, with nothing to mend."""
        if self.failed:
            return "failed"
        return "repaired" if self.repairs else None


class Links(BaseModel):
    """Links tie a run to a conversation, where its messages alone might not."""

    conversation: str = ""
    """The name that the application gave, in the header `x-workbench-conversation`."""
    trace: str = ""
    """The id of its trace, from a log or from the header `traceparent`."""
    response: str = ""
    """The reply's id, which a later `previous_response_id` names. It is needed only where no round's `raw` shows it."""
    alone: bool = False
    """The run belongs to no conversation, though its messages may come from one, as those of a suite's case do."""


def _last_text(request: Json) -> str:
    """Returns the last text of a request's conversation, under whichever keys its API holds that."""
    value = request.get("messages") or request.get("prompt") or request.get("input") or request.get("contents")
    while value and isinstance(value, list | dict):
        if isinstance(value, list):
            value = value[-1]
        else:
            value = value.get("content") or value.get("parts") or value.get("text")
    return value if isinstance(value, str) else ""


def _new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


class Run(ModelWithMessages):
    format: Literal[1] = 1
    id: str = Field(default_factory=_new_id)
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    source: Literal["workbench", "replay", "import", "proxy"] = "workbench"
    parent: str | None = None
    experiment: bool = False
    """The run looks into another, as a rerun or a trial does. History does not count it as traffic."""
    links: Links = Field(default_factory=Links, exclude_if=lambda given: given == Links())
    preset: Preset | None = None
    laid_over: Json = Field({}, exclude_if=lambda given: not given)
    """Some settings were overridden for this run alone, such as a branch's prefill.

    `preset` holds the overriding values. This holds the values that they replaced, by dotted path.
    """
    preset_file: str = ""
    """Where the preset was read from, if it was given by its path."""
    capture: Capture | None = None
    """It is set where the request is somebody else's: on a capture, and on a rerun of one."""
    delivery: Delivery | None = None
    passed_through: PassedThrough | None = Field(None, exclude_if=lambda given: given is None)
    """Why the repairing proxy forwarded this exchange as it was."""
    without_preset: str = Field("", exclude_if=lambda given: not given)
    """Why the proxy could not apply its preset to this request."""
    inquiry: Inquiry | None = None
    """What Find the cause found out about this run: the latest search that named a cause, or else the latest."""
    other_inquiries: list[Inquiry] = Field([], exclude_if=lambda searches: not searches)
    model: ModelInfo = Field(default_factory=ModelInfo)
    verdict: str = ""
    outcome: Outcome = "failed"
    degraded: bool = False
    """The retries ran out on an invalid reply, so its text is offered as a plain reply."""
    gave_up: str = Field("", exclude_if=lambda given: not given)
    """Why a cut was not recovered, as a clause of the verdict."""
    text: str = ""
    """The last attempt's answer: its rounds joined, prefill included."""
    reasoning: str = ""
    tool_calls: list[ToolCall] = []
    calls: list[Call] = []
    data: Any = None
    findings: list[Finding] = []
    stages: list[Stage] = []
    warnings: list[str] = []
    """What the set-up did not honour, such as a parameter that the server ignores."""
    rounds: list[Round] = []

    @property
    def own_preset(self) -> Preset | None:
        """The preset without what held for this run alone."""
        return self.preset.edited(self.laid_over) if self.preset and self.laid_over else self.preset

    @property
    def usable(self) -> bool:
        return self.outcome in USABLE

    @property
    def reports_a_left_call(self) -> bool:
        """A ticket or a log shows a call in the text. Its application never ran it, however valid it is."""
        reported = self.rounds[-1].reported if self.rounds else None
        if not reported or not reported.may_have_tools:
            return False
        return any(finding.code == "call_not_parsed" for finding in self.findings)

    @property
    def whole(self) -> bool:
        """The answer is usable, not empty, and known to be whole.

        A text that is only guessed to be it is not. Nor is a reported call that its application got as text.
        """
        reported = self.rounds[-1].reported if self.rounds else None
        if (reported and reported.is_guessed) or self.reports_a_left_call:
            return False
        return is_whole(
            outcome=self.outcome,
            codes=[finding.code for finding in self.findings],
            cause=self.rounds[-1].ending.cause if self.rounds else "unknown",
            text=self.text,
            data=self.data,
        )

    @property
    def inquiries(self) -> list[Inquiry]:
        """Every search for the cause, beginning with the one that speaks for the run."""
        return [self.inquiry, *self.other_inquiries] if self.inquiry else self.other_inquiries

    @property
    def extra_rounds(self) -> list[Round]:
        """Every request after the first, with the one in which the proxy had a call confirmed."""
        confirmation = self.delivery.confirmation if self.delivery else None
        return [*self.rounds[1:], confirmation] if confirmation else self.rounds[1:]

    @property
    def asked(self) -> str:
        """The input, or a captured request's last message."""
        if self.preset:
            return fill(self.preset.input, self.preset.variables)
        if self.rounds:
            return _last_text(self.rounds[0].request)
        return ""

    @classmethod
    def read(cls, record: str) -> Self:
        """Reads a run from JSON. Raises InputError, naming the cause."""
        try:
            values = from_json(record)
            if not isinstance(values, dict) or not {"format", "rounds"} <= values.keys():
                raise ValueError(say("storage.lacks_keys"))
            return cls.model_validate(values)
        except ValueError as error:
            problem = name_the_field(error) if isinstance(error, ValidationError) else str(error)
            raise InputError(say("storage.not_a_record", problem=problem)) from None

    @model_validator(mode="wrap")
    @classmethod
    def _up_to_date(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(given, dict):
            return validate(given)
        values = migrated(given, MIGRATIONS) if "format" in given else dict(given)
        lost = Json()
        if isinstance(values.get("preset"), dict):
            values["preset"], lost = Preset.stored(values["preset"])
        run = validate(values)
        if run.delivery and isinstance(values["delivery"], dict) and "failed" not in values["delivery"]:
            _complete_old_delivery(run, run.delivery)
        run.warnings += [say("storage.lost_setting", path=path, value=repr(value)) for path, value in lost.items()]
        return run


def _complete_old_delivery(run: Run, delivery: Delivery) -> None:
    """Infers from the run what earlier releases did not store: whether a repair failed, and the client's calls."""
    met_a_stop_string = any(finding.code == "cut_by_stop" for finding in run.findings)
    ended_well = run.usable or (delivery.finish_reason == "stop" and met_a_stop_string)
    cut_again = delivery.finish_reason == "length" and len(run.rounds) > 1
    delivery.failed = bool(delivery.repairs) and (cut_again or not ended_well)
    client_got_calls = bool(run.tool_calls) or "call_from_text" in delivery.repairs
    if delivery.calls or not client_got_calls:
        return
    # The calls from the text came first, and their ids were not stored.
    from_text = len(run.calls) - len(run.tool_calls)
    ids = [""] * from_text + [call.id for call in run.tool_calls]
    for call_id, call in zip(ids, run.calls, strict=False):
        arguments = json.dumps(call.arguments, ensure_ascii=False)
        delivery.calls.append(ToolCall(id=call_id, name=call.name, arguments=arguments))
