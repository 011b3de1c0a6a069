"""Where requests are to go: the preset's own backend, or a server that is known by its profile alone."""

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
from workbench.prompt.turn import Turn
from workbench.types.preset import Preset
from workbench.types.profiles import PROFILES, ProfileName
from workbench.types.schemas import Json

_ONLY_FOR_DEBUGGING = {name for profile in PROFILES.values() for name in profile.always}


@dataclass(frozen=True)
class Target:
    preset: Preset
    source: Backend
    backend: Backend

    @classmethod
    def of(cls, preset: Preset, source: Backend, server: ProfileName | None) -> Self:
        if server is None or server in ("auto", source.model.backend):
            return cls(preset, source, source)
        elsewhere = preset.backend.model_copy(update={"base_url": "", "extra": {}, "context": None})
        return cls(preset, source, unprobed_server(elsewhere, server))

    @property
    def is_own(self) -> bool:
        return self.backend is self.source

    @property
    def base_url(self) -> str:
        """A placeholder where the server's address is not known."""
        return (self.is_own and self.preset.backend.base_url) or "BASE_URL"

    @property
    def name(self) -> str:
        return self.backend.model.backend if self.backend.capabilities.transport else "llama.cpp"

    @property
    def how_to_send(self) -> Message:
        if not self.backend.capabilities.transport:
            return say("export.send_in_process")
        return say("export.send", url=Endpoint(self.base_url).url_for(CHAT, {}))

    def turn(self, ask: Ask) -> Turn:
        """An `auto` cap depends on the input, so it is left out. Probabilities are only for debugging."""
        decode = ask.turn.decode
        decode = decode.model_copy(update={"max_tokens": None}) if decode.max_tokens == "auto" else decode
        return replace(ask.whole_turn(), decode=decode, probabilities=False)

    def request(self, ask: Ask) -> Json:
        request = self.backend.request(self.turn(ask))
        request = without(request, *_ONLY_FOR_DEBUGGING - self.preset.backend.extra.keys())
        # The scrubber knows credentials by their names only among a request's fields.
        return scrubbed({"request": request})["request"]
