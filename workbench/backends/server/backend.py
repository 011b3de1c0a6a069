"""The backend protocol, for a server."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from threading import Event
from time import monotonic

from workbench.backends.apis.failures import failure_in
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.values import count, string, table, tables
from workbench.backends.protocol import Delta, Progress, Rendered, Report
from workbench.backends.server.counting import NoCount, ServerCounter
from workbench.backends.server.encodings import EncodingLoad, load_encoding
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import fetch
from workbench.backends.server.keys import checked_key, origin
from workbench.backends.server.known_server import KnownServer
from workbench.backends.server.probe import Probe
from workbench.backends.server.streaming import stream_round
from workbench.backends.tool_names import drops_tools
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Counts, Turn
from workbench.types.errors import WorkbenchError
from workbench.types.preset import BackendSettings
from workbench.types.profile import MODELS
from workbench.types.record import Api
from workbench.types.schemas import Json, shortened

_PROBE_KEEPS_SECONDS = 30
_ENCODING_SECONDS = 3
_LIST_SECONDS = 10


class ServerBackend(KnownServer):
    """`api_key` is the only key that it sends; `keys.key_for` finds one in the environment."""

    def __init__(self, settings: BackendSettings, api_key: str | None = None) -> None:
        super().__init__(settings)
        self._endpoint = Endpoint(settings.base_url, checked_key(api_key))
        self._probe_due = 0.0
        self._counter: ServerCounter | None = None
        self._tiktoken: EncodingLoad | None = None

    def prepare(self, stop: Event) -> Iterator[Progress]:
        """A server that does not answer is no error here: the round fails, and so is recorded."""
        if monotonic() >= self._probe_due or (self._counter and self._counter.silent):
            yield Progress(say("backends.asking", server=origin(self.settings.base_url)))
            self._probe(stop)
        if not self._tiktoken and not self.capabilities.exact_counts:
            may_download = self.known.profile.serves_openai_models
            self._tiktoken = loading = load_encoding(self.settings.model, may_download=may_download)
            deadline = monotonic() + _ENCODING_SECONDS
            while loading and not loading.done.wait(0.1) and not stop.is_set() and monotonic() < deadline:
                yield Progress(say("backends.loading_encoding"))

    def _probe(self, stop: Event) -> None:
        found = Probe(self.settings, self._endpoint.key, stop).run()
        profile = found.profile
        if found.answered or not self.known.answered:
            self.known = found
        usable = profile.tokenizer if found.answered else None
        self._counter = ServerCounter(self.settings.model, self._endpoint, usable) if usable else None
        self._probe_due = monotonic() + _PROBE_KEEPS_SECONDS if found.answered else 0

    def count(self, texts: Sequence[str]) -> Counts:
        with suppress(NoCount):
            if counter := self._counter:
                name = say("backends.tokenizer", server=self.known.profile.title)
                return Counts([counter.count(text) for text in texts], True, name)
        return self.count_here(texts)

    def count_here(self, texts: Sequence[str]) -> Counts:
        if encoding := self._tiktoken and self._tiktoken.encoding:
            return Counts([len(encoding.encode_ordinary(text)) for text in texts], True, f"tiktoken {encoding.name}")
        return estimate(texts)

    def render(self, turn: Turn) -> Rendered:
        with suppress(NoCount):
            if counter := self._counter:
                request = self.composed(turn)
                text, tokens = counter.render(request.body)
                if drops_tools(text, turn.tools):
                    request.warnings.append(say("backends.warning.template_drops_tools"))
                return Rendered(text, tokens, exact=True, warnings=request.warnings)
        return super().render(turn)

    def stream(self, request: Json, stop: Event, api: Api = "chat") -> Generator[Delta | Progress | Report]:
        settings = self.settings
        shape = APIS[api]
        with closing(stream_round(self._endpoint, shape, settings.model, request, settings.timeout, stop)) as items:
            for item in items:
                if stop.is_set() and (counter := self._counter):
                    counter.silent = True  # Stop must not wait for a stalled server to count the text.
                if isinstance(item, Report):
                    asked = count(shape.setting(request, "window"))
                    item = replace(item, window=asked or self._loaded_window(item, stop))
                yield item

    def _loaded_window(self, report: Report, stop: Event) -> int | None:
        """Each request may load the model anew, with another window."""
        profile = self.known.profile
        came_to_an_end = report.signals.finish_reason
        if not profile.loads_on_request or self.settings.context or not came_to_an_end or stop.is_set():
            return None
        window = Probe(self.settings, self._endpoint.key, stop).window(profile)
        self.known = replace(self.known, window=window or self.known.window)
        return window

    def list_models(self) -> list[str]:
        """Raises WorkbenchError if the server gives no list."""
        answer = fetch(self._endpoint, MODELS, seconds=min(_LIST_SECONDS, self.settings.timeout))
        body = answer.json()
        entries = tables(body) or tables(table(body).get("data"))
        if names := sorted({string(entry.get("id")) for entry in entries} - {""}):
            return names
        why = answer.fault or say("backends.no_models_named")
        if answer.status and answer.status != 200:
            why = f"HTTP {answer.status}"
            with suppress(ValueError, RecursionError):
                why += ", " + shortened(Scrubber(self._endpoint.key).text(failure_in(json.loads(answer.body)).message))
        raise WorkbenchError(say("backends.cannot_list", url=self._endpoint.url_of(MODELS), why=why))
