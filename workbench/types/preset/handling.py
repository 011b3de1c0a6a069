"""These sections say what is done about a faulty reply: how it is prevented, read and recovered from."""

from typing import Literal, get_args

from pydantic import Field, field_validator

from workbench.messages import say
from workbench.types.findings import RETRIED_CODES
from workbench.types.preset.section import Section
from workbench.types.vocabulary import Outcome, StageName


class Recovery(Section):
    on_cut: Literal["continue", "retry", "fail"] = "continue"
    continue_by: Literal["auto", "ask"] = "auto"
    """`auto` takes the best way that the backend has: token ids, then prefill, then asking."""
    trust_seams: bool = False
    """Join a continuation without proof that it fits, to see what an application that does so would get."""
    max_rounds: int = Field(3, ge=0, le=1000)
    """The most continuations after the first round."""
    retries: int = Field(2, ge=0, le=100)
    retry_on: list[str] = ["invalid"]
    """Outcomes and finding codes that earn a new attempt."""
    feedback: bool = True
    """Show the model its output and the finding. Otherwise retry blind."""
    degrade: bool = True
    """When the retries run out, the text is offered as a plain reply. The outcome stays `invalid`."""

    @field_validator("retry_on")
    @classmethod
    def _triggers_exist(cls, triggers: list[str]) -> list[str]:
        for trigger in triggers:
            if trigger not in get_args(Outcome) + RETRIED_CODES:
                raise ValueError(say("presets.not_a_trigger", trigger=trigger))
        return triggers


class Remedies(Section):
    """Each remedy is off at its default."""

    slim_tools: bool = False
    """Tools are shown as short signatures with flat parameters."""
    route: bool = False
    """Where there are many tools, a first round picks a short list of them."""
    stops: list[Literal["closer", "end_token", "blank_line"]] = []
    prefill: str = ""
    bias: Literal["off", "first_token", "call_or_decline"] = "off"
    bias_amount: float = Field(2, ge=-100, le=100)
    """This is added to the logit of calling; negative favours declining."""
    bias_per_doubling: float = Field(0, ge=-10, le=10)
    """This is added for each doubling of the tools: among several, a model is less sure even of the right one."""
    bias_per_doubt: float = Field(0, ge=0, le=100, exclude_if=lambda given: not given)
    """A call is drafted first, and loses this much times the model's doubt of its least likely token, from 0 to 1."""
    bias_to_arguments: float = Field(0, ge=0, le=100, exclude_if=lambda given: not given)
    """This is added to the logit of writing an optional argument, if its value is in the user's words."""
    bias_model: str = ""
    """The model that the amount was tuned on. On any other, the bias is off."""
    think_first: bool = False
    constrain: bool = False
    """The reply is held to the tools or the schema: by a grammar locally, and by `response_format` on a server."""
    answer_after_decline: bool = False
    """When the model declines with an empty list of calls, it is asked for a reply in words."""


class Parser(Section):
    skip: list[StageName] = []
