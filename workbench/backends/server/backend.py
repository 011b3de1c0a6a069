"""`ServerBackend` fulfils the backend protocol over HTTP: it probes the server, counts with it and streams from it."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from threading import Event
from time import monotonic

from workbench.backends.apis.failures import failure_in
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.values import count, string, table, tables
from workbench.backends.protocol import Delta, Progress, Rendered, Report
from workbench.backends.scoring import Fork, Scores, Stopped, Walk
from workbench.backends.server.counting import NoCount, ServerCounter
from workbench.backends.server.encodings import EncodingLoad, load_encoding
from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.http import HttpAnswer, fetch
from workbench.backends.server.keys import checked_key, origin
from workbench.backends.server.knowledge import Knowledge
from workbench.backends.server.known_server import KnownServer
from workbench.backends.server.measured import recall, with_measured
from workbench.backends.server.probe import Probe
from workbench.backends.server.scoring import ServerOdds
from workbench.backends.server.streaming import stream_round
from workbench.backends.tool_names import drops_tools
from workbench.backends.window.gauge import Gauge
from workbench.backends.window.sizes import tokens_seen
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Counts, Turn
from workbench.types.errors import WorkbenchError
from workbench.types.preset import BackendSettings
from workbench.types.profile import MODELS
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Api
from workbench.types.schemas import Json, shortened

_PROBE_KEEPS_SECONDS = 30
_ENCODING_SECONDS = 3
_LIST_SECONDS = 10


class ServerBackend(KnownServer):
    """`api_key` is the only key that it sends; `keys.key_for` finds one in the environment.

    A check turns `uses_measured` off, so that it owes nothing to the check before it.
    """

    def __init__(self, settings: BackendSettings, api_key: str | None = None, *, uses_measured: bool = True) -> None:
        super().__init__(settings)
        self._uses_measured = uses_measured
        self._told = self.known
        """What is known without any check."""
        self._endpoint = Endpoint(settings.base_url, checked_key(api_key))
        self._gauge = Gauge(self._endpoint, settings.model)
        self._probe_due = 0.0
        self._counter: ServerCounter | None = None
        self._tiktoken: EncodingLoad | None = None

    def prepare(self, stop: Event) -> Iterator[Progress]:
        """Probes the server unless that was done lately, and loads a tiktoken encoding if it cannot count.

        A server that does not answer is no error here: the round fails, and so is recorded.
        """
        if monotonic() >= self._probe_due or (self._counter and self._counter.silent):
            yield Progress(say("backends.asking", server=origin(self.settings.base_url)))
            self._probe(stop)
        self._learn(self._told)
        if not self._tiktoken and not self.capabilities.exact_counts:
            yield from self._load_encoding(stop)

    def _learn(self, told: Knowledge) -> None:
        self._told = told
        facts = recall(self.settings, told) if self._uses_measured else []
        self.known = with_measured(told, facts)

    def _load_encoding(self, stop: Event) -> Iterator[Progress]:
        """Starts to load tiktoken's encoding for the model, if it has one, and waits a little for it."""
        may_download = self.known.profile.serves_openai_models
        loading = load_encoding(self.settings.model, may_download=may_download)
        self._tiktoken = loading
        if not loading:
            return
        deadline = monotonic() + _ENCODING_SECONDS
        while not loading.done.wait(0.1):
            if stop.is_set() or monotonic() >= deadline:
                return
            yield Progress(say("backends.loading_encoding"))

    def _probe(self, stop: Event) -> None:
        probed = Probe(self.settings, self._endpoint.key, stop).run()
        # What a server has told us is kept while it does not answer.
        if probed.answered or not self._told.answered:
            self._told = probed
        tokenizer = probed.profile.tokenizer
        if probed.answered and tokenizer:
            self._counter = ServerCounter(self.settings.model, self._endpoint, tokenizer)
        else:
            self._counter = None
        self._probe_due = monotonic() + _PROBE_KEEPS_SECONDS if probed.answered else 0

    def count(self, texts: Sequence[str]) -> Counts:
        with suppress(NoCount):
            if counter := self._counter:
                name = say("backends.tokenizer", server=self.known.profile.title)
                tokens = [counter.count(text) for text in texts]
                return Counts(tokens, exact=True, counter=name)
        return self.count_here(texts)

    def count_here(self, texts: Sequence[str]) -> Counts:
        encoding = self._tiktoken.encoding if self._tiktoken else None
        if not encoding:
            return estimate(texts)
        tokens = [len(encoding.encode_ordinary(text)) for text in texts]
        return Counts(tokens, exact=True, counter=f"tiktoken {encoding.name}")

    def render(self, turn: Turn) -> Rendered:
        with suppress(NoCount):
            if counter := self._counter:
                request = self.composed(turn)
                text, tokens = counter.render(request.body)
                if drops_tools(text, turn.tools):
                    request.warnings.append(say("backends.warning.template_drops_tools"))
                return request.rendered(text, tokens, exact=True)
        return super().render(turn)

    def stream(self, request: Json, stop: Event, api: Api = "chat") -> Generator[Delta | Progress | Report]:
        settings = self.settings
        shape = APIS[api]
        with closing(stream_round(self._endpoint, shape, settings.model, request, settings.timeout, stop)) as items:
            for item in items:
                counter = self._counter
                if counter and stop.is_set():
                    counter.silent = True  # Stop must not wait for a stalled server to count the text.
                yield self._weighed(item, request, shape, stop) if isinstance(item, Report) else item

    def score(self, turn: Turn, fork: Fork, stop: Event) -> Generator[Progress, None, Scores | None]:
        yield from ()  # A server has no queue of ours to wait in.
        try:
            return Walk(fork, ServerOdds(self, self._endpoint, turn, stop).next_tokens).scores()
        except Stopped:
            return None

    def _weighed(self, report: Report, request: Json, shape: ApiShape, stop: Event) -> Report:
        """Returns the report with the window that its round had, and with how the prompt fitted that."""
        profile = self.known.profile
        asked = count(shape.setting(request, "window"))
        declared = self.settings.context
        if not report.signals.finish_reason or report.signals.failure or stop.is_set():
            return replace(report, window=asked)
        if profile.loads_on_request:
            # Each request may load the model anew, with another window.
            told = Probe(self.settings, self._endpoint.key, stop).window(profile)
            if told and not asked and not declared:
                self._learn(replace(self._told, window=told))
            report = replace(report, window=asked or (None if declared else told))
        else:
            told = None if declared else self.known.window
            report = replace(report, window=asked)
        seen = tokens_seen(report.signals.usage)
        if not told:
            return replace(report, prompt_fit=PromptFit(window=declared, seen=seen) if declared and seen else None)
        fit = self._gauge.measure(profile, request, shape, window=told, seen=seen, stop=stop)
        return replace(report, prompt_fit=fit)

    def list_models(self) -> list[str]:
        """Returns the names of the server's models. Raises WorkbenchError if the server gives no list."""
        answer = fetch(self._endpoint, MODELS, seconds=min(_LIST_SECONDS, self.settings.timeout))
        body = answer.json()
        entries = tables(body) or tables(table(body).get("data"))
        names = {string(entry.get("id")) for entry in entries}
        names.discard("")
        if names:
            return sorted(names)
        url = self._endpoint.url_of(MODELS)
        raise WorkbenchError(say("backends.cannot_list", url=url, why=self._why_no_list(answer)))

    def _why_no_list(self, answer: HttpAnswer) -> str:
        if not answer.status or answer.status == 200:
            return answer.fault or say("backends.no_models_named")
        why = f"HTTP {answer.status}"
        with suppress(ValueError, RecursionError):
            failure = failure_in(json.loads(answer.body))
            message = Scrubber(self._endpoint.key).text(failure.message)
            why += ", " + shortened(message)
        return why
