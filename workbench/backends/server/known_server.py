"""`KnownServer` is the part of a server's backend that needs no connection: its model, capabilities and requests."""

import json
from collections.abc import Sequence

from workbench.backends.apis.values import tables, text_of
from workbench.backends.capabilities import Capabilities
from workbench.backends.protocol import Rendered
from workbench.backends.server.knowledge import assumed
from workbench.backends.server.requests import ServerRequest
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Counts, Turn
from workbench.types.preset import BackendSettings
from workbench.types.record import ModelInfo
from workbench.types.schemas import Json

_TOKENS_AROUND_A_MESSAGE = 4


class KnownServer:
    """A subclass adds `prepare`, which improves what is `known`, and `stream`."""

    def __init__(self, settings: BackendSettings) -> None:
        self.settings = settings
        self.known = assumed(settings)

    @property
    def model(self) -> ModelInfo:
        return self.known.model(self.settings.model)

    @property
    def capabilities(self) -> Capabilities:
        return self.known.capabilities(streams=self.settings.stream)

    def count(self, texts: Sequence[str]) -> Counts:
        return self.count_here(texts)

    def count_here(self, texts: Sequence[str]) -> Counts:
        """Counts without asking the server."""
        return estimate(texts)

    def render(self, turn: Turn) -> Rendered:
        request = self.composed(turn)
        messages = tables(request.body["messages"])
        fields = [turn.tools, *(message.get("tool_calls") for message in messages)]
        texts = [text_of(message.get("content")) for message in messages]
        texts += [json.dumps(value, ensure_ascii=False) for value in fields if value]
        overhead = _TOKENS_AROUND_A_MESSAGE * (len(messages) + 1)  # The reply opens one more message.
        tokens = sum(self.count_here(texts).tokens) + overhead
        return request.rendered(None, tokens, exact=False)

    def request(self, turn: Turn) -> Json:
        return self.composed(turn).body

    def composed(self, turn: Turn) -> ServerRequest:
        return ServerRequest(turn, self.settings, self.known)
