"""Where requests are to go: the preset's own backend, or a server that is known by its profile alone."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

from workbench.backends.protocol import Backend
from workbench.engine.planner import Ask, Planner
from workbench.preset import BackendSettings, Preset, Profile
from workbench.prompt.turn import Turn
from workbench.schemas import Json

_SECRET = re.compile(r"api[_-]?key|authorization|secret|password|(?:access|auth|api)[_-]?token|^(?:key|token)$", re.I)
_IN_PROCESS = (
    "Tokenise `request.prompt` with special tokens parsed and no start token added, append `request.prefill`, and "
    "sample with the other fields. `request.grammar` is for llguidance, in its Lark syntax."
)


def unprobed_server(settings: BackendSettings, profile: Profile) -> Backend:
    """It has no key and is never prepared, so it contacts nothing."""
    from workbench.backends.server import ServerBackend

    return ServerBackend(settings.model_copy(update={"profile": profile}), None)


@dataclass(frozen=True)
class Target:
    preset: Preset
    """With its own input, by which an `auto` cap is worked out."""
    source: Backend
    backend: Backend

    @classmethod
    def of(cls, preset: Preset, source: Backend, server: Profile | None) -> Self:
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

    def turn(self, ask: Ask, slot: str) -> Turn:
        """Another server's window is unknown, so there an `auto` cap is left out."""
        turn = replace(ask.turn, messages=ask.conversation.messages, tools=ask.conversation.tools)
        if turn.decode.max_tokens != "auto":
            return turn
        cap = self._auto_cap(ask, slot) if self.is_own else None
        return replace(turn, decode=turn.decode.model_copy(update={"max_tokens": cap}))

    def request(self, turn: Turn) -> Json:
        """Without any extra field that looks like a credential."""
        extra = self.preset.backend.extra
        request = self.backend.request(turn)
        kept = {name: value for name, value in request.items() if name not in extra}
        return kept | without_secrets({name: value for name, value in request.items() if name in extra})

    def _auto_cap(self, ask: Ask, slot: str) -> int | None:
        earlier = self.preset.prompt.messages
        sample = self.preset.input or (earlier[-1].content if earlier else "")
        messages = [one | {"content": one["content"].replace(slot, sample)} for one in ask.conversation.messages]
        filled = replace(ask, conversation=replace(ask.conversation, messages=messages))
        return Planner(self.preset, self.source).round(filled, "first")[0].budget.cap


def without_secrets(fields: Json) -> Json:
    return {name: _cleaned(value) for name, value in fields.items() if not _SECRET.search(name)}


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(inner) for inner in value]
    return without_secrets(value) if isinstance(value, dict) else value
