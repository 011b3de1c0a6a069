"""This module defines what the parser is given: a reply, and the rules to read it by."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from workbench.formats.call_format import CallFormat
from workbench.formats.in_use import declared_format, model_format
from workbench.formats.model_format import UNTAUGHT, ModelFormat
from workbench.parsing.markers import Lexicon, lexicon
from workbench.types.call_limits import NO_LIMITS, CallLimits
from workbench.types.diagnosis import Call, ToolCall
from workbench.types.preset import Prompt
from workbench.types.record import ModelInfo
from workbench.types.schemas import Json
from workbench.types.vocabulary import StageName


@dataclass(frozen=True)
class Reply:
    """A reply is what the model wrote, in the fields in which the server sent it."""

    text: str
    reasoning: str = ""
    tool_calls: Sequence[ToolCall] = ()
    in_reasoning: bool = False
    """The chat template opened a reasoning block, so `text` starts inside it."""
    reasoned_unseen: bool = False
    """The server's counts show that the output was reasoning, whether or not it sent that text."""
    ended_by_itself: bool = False
    """The ending is known, and is no cut. The parser sets this from the ending that it is given."""

    def channels(self) -> dict[str, str]:
        """Returns each text of the reply under the name by which a finding points into it."""
        calls = {f"tool_calls.{index}": call.arguments for index, call in enumerate(self.tool_calls)}
        return {"text": self.text, "reasoning": self.reasoning} | calls


@dataclass(frozen=True)
class Rules:
    """The rules are what is known of the request and the model, as far as it bears on reading a reply."""

    tools: list[Json] | None = None
    """The offered tools, already validated. It is None if they are not known, and empty if none was offered."""
    schema: Json | None = None
    stop: Sequence[str] = ()
    declared: CallFormat | None = None
    """A format that the user describes, to read besides the built-in ones."""
    taught: ModelFormat = UNTAUGHT
    """What the model's chat template teaches, to read besides them too."""
    as_taught: bool = True
    """The markers that the template itself puts around answers are no fault."""
    no_server: bool = False
    """No server was there to set reasoning apart, so thinking between the model's own markers is no fault."""
    server_parses: bool = False
    """A server got the tools in its `tools` field, so it should have taken the calls out of the text."""
    call_required: bool = False
    skip: Collection[StageName] = ()
    """The parser's stages that are switched off."""
    special_tokens: Sequence[str] = ()
    """The model's own control tokens, besides the well-known ones."""
    limits: CallLimits = NO_LIMITS
    given: Sequence[str] = ()
    """The request's user and tool messages. A call that stands in one of them is a quotation."""
    instructions: Sequence[str] = ()
    """The system messages that an application wrote."""
    unattended: bool = False
    """A call is run with nobody looking at it first, as behind the proxy, so it needs further proof."""
    confirmed: Sequence[Call] = ()
    """The calls that the model gave alone when it was asked whether it meant them."""

    def for_prompt(self, prompt: Prompt, model: ModelInfo | None) -> Self:
        """Returns these rules with the formats that a preset's replies may come in."""
        taught = model_format(prompt, model)
        native = prompt.call.format == "native"
        declared = None if native and taught.calls else declared_format(prompt)
        return replace(self, declared=declared, taught=taught, as_taught=native)

    @property
    def lexicon(self) -> Lexicon:
        return lexicon(self.declared, self.taught, tuple(self.special_tokens))
