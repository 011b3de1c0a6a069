"""This module defines the run record: all that is needed to explain and replay a run. Raw text is never rewritten."""

import json
import re
import secrets
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator
from pydantic_core import from_json

from workbench.messages import say
from workbench.messages.stored import ModelWithMessages
from workbench.types.diagnosis import Call, Finding, Stage, ToolCall
from workbench.types.errors import InputError, name_the_field
from workbench.types.inquiry import Inquiry
from workbench.types.measured import MeasuredFact
from workbench.types.migrations import Migration, migrated
from workbench.types.passing import PassedThrough
from workbench.types.preset import Preset
from workbench.types.rounds import (
    Round,
)
from workbench.types.schemas import Json
from workbench.types.thought import Thought
from workbench.types.ticket import Role, TicketPart
from workbench.types.variables import fill
from workbench.types.vocabulary import USABLE, Cause, Outcome, Repair, RepairResult
from workbench.types.wholeness import is_whole

MIGRATIONS: tuple[Migration, ...] = ()
Api = Literal["chat", "ollama-chat", "ollama-generate", "responses", "anthropic", "gemini"]


class ModelInfo(BaseModel):
    name: str = ""
    backend: str = ""
    """`local`, or the server's profile."""
    quantisation: str | None = None
    adapter: str = Field("", exclude_if=lambda given: not given)
    """The name of the LoRA adapter's file, without its ending. With one, it counts as another model."""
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
        """The name without its folder or owner, the quantisation, and any adapter."""
        return f"{self._base_label} + {self.adapter}" if self.adapter else self._base_label

    @property
    def _base_label(self) -> str:
        file_name = re.split(r"[/\\]", self.name)[-1]
        name = re.sub(r"(?i)\.gguf$", "", file_name)
        if not self.quantisation or self.quantisation.lower() in name.lower():
            return name
        return f"{name} {self.quantisation}"

    def answers_to(self, label: str) -> bool:
        """Says whether a label names this model, however its file is spelt."""
        quantisation = _squeezed(self.quantisation or "")
        names = {_squeezed(name).removesuffix(quantisation) for name in (self._base_label, self.title) if name}
        return _squeezed(label) in {name + quantisation + _squeezed(self.adapter) for name in names}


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
    """The last attempt's answer: its rounds joined, prefill included, less the `thought` that opens it."""
    reasoning: str = ""
    thought: Thought | None = Field(None, exclude_if=lambda given: given is None)
    """Where `reasoning` stood in the rounds' text, if the workbench set it apart because no server was there."""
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
