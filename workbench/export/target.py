"""This module says where an export's requests go: to the preset's own backend, or to a server known by its profile."""

from dataclasses import dataclass, replace
from typing import Self

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.values import without
from workbench.backends.choose import unprobed_server
from workbench.backends.protocol import Backend
from workbench.backends.server.endpoint import Endpoint
from workbench.engine.planner import Ask
from workbench.host.scrubber import scrubbed
from workbench.messages import Message, say
from workbench.prompt.budget import with_room_to_answer
from workbench.prompt.turn import Turn
from workbench.types.preset import Preset
from workbench.types.profiles import PROFILES, ProfileName
from workbench.types.schemas import Json

_ONLY_FOR_DEBUGGING = {name for profile in PROFILES.values() for name in profile.always}
"""The workbench adds these fields to a server's requests for its own diagnosis, such as llama-server's `verbose`."""


@dataclass(frozen=True)
class Target:
    preset: Preset
    source: Backend
    """The preset's own backend."""
    backend: Backend
    """The backend for which the requests are written."""

    @classmethod
    def of(cls, preset: Preset, source: Backend, server: ProfileName | None) -> Self:
        if server is None or server in ("auto", source.model.backend):
            return cls(preset, source, source)
        elsewhere = preset.backend.model_copy(update={"base_url": "", "extra": {}, "context": None})
        return cls(preset, source, unprobed_server(elsewhere, server))

    @property
    def is_own(self) -> bool:
        """Says whether the requests are written for the preset's own backend."""
        return self.backend is self.source

    @property
    def base_url(self) -> str:
        """Returns the server's address, or a placeholder where that is not known."""
        if self.is_own and self.preset.backend.base_url:
            return self.preset.backend.base_url
        return "BASE_URL"

    @property
    def name(self) -> str:
        return self.backend.model.backend if self.backend.capabilities.transport else "llama.cpp"

    @property
    def how_to_send(self) -> Message:
        if not self.backend.capabilities.transport:
            return say("export.send_in_process")
        return say("export.send", url=Endpoint(self.base_url).url_for(CHAT, {}))

    def turn(self, ask: Ask) -> Turn:
        """Returns the turn to export, with no `auto` cap, which depends on the input, and no probabilities."""
        decode = ask.turn.decode
        if decode.max_tokens == "auto":
            decode = decode.model_copy(update={"max_tokens": None})
        elif decode.max_tokens:
            decode = with_room_to_answer(decode, decode.max_tokens)
        return replace(ask.whole_turn(), decode=decode, probabilities=False)

    def request(self, ask: Ask) -> Json:
        request = self.backend.request(self.turn(ask))
        unwanted_fields = _ONLY_FOR_DEBUGGING - self.preset.backend.extra.keys()
        request = without(request, *unwanted_fields)
        # The scrubber knows credentials by their names only among a request's fields.
        return scrubbed({"request": request})["request"]
