"""Where requests are to go: the preset's own backend, or a server that is known by its profile alone."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from workbench.backends.protocol import Backend
from workbench.engine.planner import Ask
from workbench.prompt.turn import Turn
from workbench.types.preset import BackendSettings, Preset, ProfileName
from workbench.types.schemas import Json

_SECRET = re.compile(
    r"authorization|secret|password|credential|(?:api|access|auth|bearer|hf|session)[_-]?token$|key$|^token$", re.I
)
_IN_PROCESS = (
    "Tokenise `request.prompt` with special tokens parsed and no start token added, append `request.prefill`, and "
    "sample with the other fields. `request.grammar` is for llguidance, in its Lark syntax."
)


def unprobed_server(settings: BackendSettings, profile: ProfileName) -> Backend:
    """It has no key and is never prepared, so it contacts nothing."""
    from workbench.backends.server import ServerBackend

    return ServerBackend(settings.model_copy(update={"profile": profile}), None)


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
    def in_process(self) -> bool:
        return self.is_own and not self.preset.backend.base_url

    @property
    def name(self) -> str:
        return "llama.cpp" if self.in_process else self.backend.model.backend

    @property
    def how_to_send(self) -> str:
        url = self.preset.backend.base_url if self.is_own else "<base URL>"
        return _IN_PROCESS if self.in_process else f"POST `request` as JSON to {url}/chat/completions."

    def turn(self, ask: Ask) -> Turn:
        """An `auto` cap depends on the input, so it is left out."""
        decode = ask.turn.decode
        decode = decode.model_copy(update={"max_tokens": None}) if decode.max_tokens == "auto" else decode
        return replace(ask.whole_turn(), decode=decode)

    def request(self, ask: Ask) -> Json:
        """Without any extra field that looks like a credential."""
        request, extra = self.backend.request(self.turn(ask)), self.preset.backend.extra
        passed_through = {name: value for name, value in request.items() if name in extra}
        return {name: value for name, value in request.items() if name not in extra} | without_secrets(passed_through)


def without_secrets(fields: Json) -> Json:
    """A schema's `properties` only name fields, so they stay."""
    return {
        name: value if name == "properties" else _cleaned(value)
        for name, value in fields.items()
        if not _SECRET.search(name)
    }


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(inner) for inner in value]
    return without_secrets(value) if isinstance(value, dict) else value
