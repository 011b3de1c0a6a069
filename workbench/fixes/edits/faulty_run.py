"""This module defines what every edit takes and gives: the run that is to be mended, and a fix."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from workbench.backends.capabilities import Capabilities
from workbench.backends.choose import capabilities_of_run
from workbench.backends.server.knowledge import assumed
from workbench.backends.server.requests import ServerRequest
from workbench.diagnosis.answer import answer_rounds
from workbench.engine.recovery import trusts_prefill
from workbench.fixes.remedies import last_round_with
from workbench.formats import in_use
from workbench.formats.call_format import CallFormat
from workbench.messages import Message, say
from workbench.prompt import steering
from workbench.prompt.turn import Turn
from workbench.types.diagnosis import Finding
from workbench.types.findings import Code
from workbench.types.preset import Decode, Preset
from workbench.types.profiles import PROFILES
from workbench.types.record import Run
from workbench.types.rounds import Failure, Round
from workbench.types.schemas import Json

Edits = dict[str, Any]

_BARE_TURN = Turn([{"role": "user", "content": "?"}])


@dataclass(frozen=True)
class Fix:
    """A fix is a set of edits to a preset, which the page offers as a button."""

    name: str
    """The fix's sentences are the table of this name in the `fixes` catalogue."""
    edits: Edits
    """These are the new values by dotted path, as `Preset.edited` takes them."""
    params: dict[str, Any] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()
    """These sentences say what else to know in this case."""
    code: Code | None = None
    """The fix mends this finding. It is None where the fault is no finding, such as a call that never came."""

    @property
    def label(self) -> Message:
        """This is the button's text, with the new value in it."""
        return say(f"fixes.{self.name}.label", **self.params)

    @property
    def why(self) -> Message:
        """This says what the edit does, and what it costs."""
        explanation = say(f"fixes.{self.name}.why", **self.params)
        return say("common.sentences", sentences=[explanation, *self.notes])


@dataclass(frozen=True)
class FaultyRun:
    """This is a run with one of its faults picked out. It answers the questions that several edits ask."""

    run: Run
    preset: Preset
    findings: list[Finding] = field(default_factory=list)
    """These findings are to be mended. They all have one code."""

    @cached_property
    def rounds(self) -> list[Round]:
        """These rounds make up the answer. If none does, the last round stands for them."""
        rounds = [placed.round for placed in answer_rounds(self.run.rounds)]
        return rounds or self.run.rounds[-1:]

    @cached_property
    def round(self) -> Round:
        """This is the last round that has the fault, or else the last of all."""
        if not self.findings:
            return self.rounds[-1]
        return last_round_with(self.findings[0].code, self.rounds)

    @property
    def failure(self) -> Failure | None:
        return self.round.signals.failure

    @cached_property
    def in_words(self) -> bool:
        """This is true if the answer is the plain reply that follows a decline."""
        return self.rounds[0].kind == "answer"

    @cached_property
    def calling(self) -> bool:
        """This is true if the answer was meant to be a call."""
        return not self.in_words and self.preset.expects_call()

    @cached_property
    def wants_data(self) -> bool:
        """This is true if the answer was meant to be JSON under the preset's schema."""
        return not self.in_words and not self.calling and bool(self.preset.prompt.output_schema.strip())

    @property
    def decode(self) -> Decode:
        return self.preset.decode.chat if self.in_words else self.preset.decode_in_use()

    def decode_edits(self, **values: object) -> Edits:
        """Returns edits that set these values in the decode profile that wrote the answer."""
        profile = "chat" if self.in_words else self.preset.profile_in_use()
        return {f"decode.{profile}.{name}": value for name, value in values.items()}

    @cached_property
    def format(self) -> CallFormat:
        return in_use.call_format(self.preset.prompt, self.run.model)

    @cached_property
    def tools_in_field(self) -> bool:
        return in_use.tools_in(self.preset.prompt, self.run.model) == "field"

    @cached_property
    def backend(self) -> Capabilities:
        return capabilities_of_run(self.run)

    @property
    def server_reads_calls(self) -> bool:
        return self.tools_in_field and self.backend.parses_calls

    @property
    def takes_prefill(self) -> bool:
        """This is true if the backend takes a prefill, and nothing in this run says otherwise.

        A server may have been started without support for it. That shows where the run had to ask the model to go on.
        """
        asked = any(round_.seam and round_.seam.by == "ask" for round_ in self.run.rounds)
        had_to_ask = asked and self.preset.recovery.continue_by == "auto"
        return self.backend.takes_prefill and trusts_prefill(self.run) and not had_to_ask

    @property
    def takes_schema(self) -> bool:
        """This is true if the backend can hold a reply to this preset's own tools or schema."""
        if self.backend.grammar:
            return True
        tools = self.preset.prompt.offered_tools()
        constrained = self.preset.edited({"remedies.constrain": True})
        constraint = steering.constraint(constrained, tools, self.run.model)
        request = self._request(constraint=constraint, tools=tools if self.tools_in_field else [])
        return "json_schema" in request.get("response_format", {})

    def takes(self, **settings: Any) -> bool:
        """Returns whether these fields of a Turn reach the model.

        The local model takes them all. A server takes them if they change the request that it would be sent.
        """
        return not self.backend.transport or self._request(**settings) != self._request()

    def found(self, code: Code) -> bool:
        return any(finding.code == code for finding in self.run.findings)

    def _request(self, **settings: Any) -> Json:
        """Returns the body that the run's server would be sent for a bare turn with these settings."""
        server = self.preset.backend.model_copy(update={"extra": {}})
        backend_name = self.run.model.backend
        known = assumed(server, backend_name if backend_name in PROFILES else "")
        turn = replace(_BARE_TURN, **settings)
        return ServerRequest(turn, server, known).body
