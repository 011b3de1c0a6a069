"""A run to be mended, and what its backend is able to do."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

from workbench.backends.protocol import Backend
from workbench.backends.server.profiles import PROFILES
from workbench.diagnosis.answer import answer_rounds
from workbench.export.target import unprobed_server
from workbench.prompt import steering
from workbench.prompt.turn import Turn
from workbench.types.preset import Decode, Preset, ProfileName
from workbench.types.record import Finding, Round, Run
from workbench.types.vocabulary import Code

_BARE_TURN = Turn([{"role": "user", "content": "?"}])


@dataclass(frozen=True)
class Fix:
    label: str
    """A button's text, with the new value in it."""
    why: str
    """What the edit does, and what it costs."""
    edits: dict[str, Any]
    """For `Preset.edited`."""
    code: Code | None = None
    """The finding that it mends. None where the fault is no finding, such as a call that never came."""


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
    def profile(self) -> str:
        return "decode.tool" if self.calling and self.preset.decode.tool else "decode.chat"

    @property
    def decode(self) -> Decode:
        return (self.preset.decode.tool if self.calling else None) or self.preset.decode.chat

    @property
    def local(self) -> bool:
        return not self.preset.backend.base_url

    @property
    def takes_prefill(self) -> bool:
        """A server may have been started without it, which shows where the run had to ask for a continuation."""
        asked = any(one.seam and one.seam.by == "ask" for one in self.run.rounds)
        had_to_ask = asked and self.preset.recovery.continue_by == "auto"
        return self.local or (self._server.resumes_by != "ask" and not had_to_ask)

    @property
    def takes_schema(self) -> bool:
        """Whether the backend can hold a reply to this preset's own tools or schema."""
        if self.local:
            return True
        prompt, tools = self.preset.prompt, self.preset.prompt.offered_tools()
        held_to = steering.constraint(self.preset.edited({"remedies.constrain": True}), tools)
        turn = replace(_BARE_TURN, constraint=held_to, tools=tools if prompt.tools_in == "field" else [])
        return "json_schema" in self._server.request(turn).get("response_format", {})

    @property
    def takes_tool_choice(self) -> bool:
        return not self.local and PROFILES[self._server.model.backend].tool_choice

    def takes(self, **settings: Any) -> bool:
        """Whether these fields of a Turn reach the model."""
        return self.local or self._server.request(replace(_BARE_TURN, **settings)) != self._server.request(_BARE_TURN)

    def found(self, code: Code) -> bool:
        return any(found.code == code for found in self.run.findings)

    @cached_property
    def _server(self) -> Backend:
        """The profile that the run found, where the preset left it to be detected."""
        detected = next((name for name in get_args(ProfileName) if name == self.run.model.backend), None)
        settings = self.preset.backend.model_copy(update={"extra": {}})
        return unprobed_server(settings, detected or settings.profile)
