"""A fix, and the run that it is to mend."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from workbench.backends.capabilities import Capabilities
from workbench.backends.choose import capabilities_of_run
from workbench.backends.server.knowledge import assumed
from workbench.backends.server.profiles import PROFILES
from workbench.backends.server.requests import ServerRequest
from workbench.diagnosis.answer import answer_rounds
from workbench.engine.recovery import trusts_prefill
from workbench.formats import in_use
from workbench.formats.call_format import CallFormat
from workbench.messages import Message, say
from workbench.prompt import steering
from workbench.prompt.turn import Turn
from workbench.types.findings import Code
from workbench.types.preset import Decode, Preset
from workbench.types.record import Failure, Finding, Round, Run
from workbench.types.schemas import Json

Edits = dict[str, Any]

_BARE_TURN = Turn([{"role": "user", "content": "?"}])


@dataclass(frozen=True)
class Fix:
    name: str
    """Its table in the `fixes` catalogue."""
    edits: Edits
    """For `Preset.edited`."""
    params: dict[str, Any] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()
    """What else to know in this case."""
    code: Code | None = None
    """The finding that it mends. None where the fault is no finding, such as a call that never came."""

    @property
    def label(self) -> Message:
        """A button's text, with the new value in it."""
        return say(f"fixes.{self.name}.label", **self.params)

    @property
    def why(self) -> Message:
        """What the edit does, and what it costs."""
        return say("common.sentences", sentences=[say(f"fixes.{self.name}.why", **self.params), *self.notes])


@dataclass(frozen=True)
class FaultyRun:
    run: Run
    preset: Preset
    findings: list[Finding] = field(default_factory=list)
    """Those to mend. They all have one code."""

    @cached_property
    def rounds(self) -> list[Round]:
        return [placed.round for placed in answer_rounds(self.run.rounds)] or self.run.rounds[-1:]

    @cached_property
    def round(self) -> Round:
        """The last round that has the fault, else the last."""
        codes = {found.code for found in self.findings}
        faulty = [one for one in self.rounds if any(found.code in codes for found in one.findings)]
        return (faulty or self.rounds)[-1]

    @property
    def failure(self) -> Failure | None:
        return self.round.signals.failure

    @cached_property
    def in_words(self) -> bool:
        """The answer is the plain reply that follows a decline."""
        return self.rounds[0].kind == "answer"

    @cached_property
    def calling(self) -> bool:
        return not self.in_words and self.preset.expects_call()

    @cached_property
    def wants_data(self) -> bool:
        return not self.in_words and not self.calling and bool(self.preset.prompt.output_schema.strip())

    @property
    def decode(self) -> Decode:
        return self.preset.decode.chat if self.in_words else self.preset.decode_in_use()

    def decode_edits(self, **values: object) -> Edits:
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
        """A server may have been started without it, which shows where the run had to ask for a continuation."""
        asked = any(one.seam and one.seam.by == "ask" for one in self.run.rounds)
        had_to_ask = asked and self.preset.recovery.continue_by == "auto"
        return self.backend.takes_prefill and trusts_prefill(self.run) and not had_to_ask

    @property
    def takes_schema(self) -> bool:
        """Whether the backend can hold a reply to this preset's own tools or schema."""
        if self.backend.grammar:
            return True
        tools = self.preset.prompt.offered_tools()
        held_to = steering.constraint(self.preset.edited({"remedies.constrain": True}), tools, self.run.model)
        request = self._request(constraint=held_to, tools=tools if self.tools_in_field else [])
        return "json_schema" in request.get("response_format", {})

    def takes(self, **settings: Any) -> bool:
        """Whether these fields of a Turn reach the model. Only a transport can lose them."""
        return not self.backend.transport or self._request(**settings) != self._request()

    def found(self, code: Code) -> bool:
        return any(found.code == code for found in self.run.findings)

    def _request(self, **settings: Any) -> Json:
        server = self.preset.backend.model_copy(update={"extra": {}})
        known = assumed(server, self.run.model.backend if self.run.model.backend in PROFILES else "")
        return ServerRequest(replace(_BARE_TURN, **settings), server, known).body
