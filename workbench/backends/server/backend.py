"""The backend protocol, for a server."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from threading import Event
from time import monotonic

from workbench.backends.apis.failures import failure_in
from workbench.backends.apis.values import string, table, tables
from workbench.backends.protocol import Delta, Progress, Rendered, Report
from workbench.backends.server.counting import NoCount, ServerCounter
from workbench.backends.server.encodings import Loading, load_encoding
from workbench.backends.server.http import fetch
from workbench.backends.server.keys import checked_key, origin, without_key
from workbench.backends.server.probe import Probe, assumed, url_of
from workbench.backends.server.profiles import MODELS
from workbench.backends.server.requests import compose
from workbench.backends.server.streaming import stream_round
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Counts, Turn
from workbench.types.errors import WorkbenchError
from workbench.types.preset import BackendSettings
from workbench.types.record import ModelInfo, Resume
from workbench.types.schemas import Json

_PROBE_KEEPS_SECONDS = 30
_ENCODING_SECONDS = 3
_LIST_SECONDS = 10
_TOKENS_AROUND_A_MESSAGE = 4


class ServerBackend:
    """`api_key` is the only key that it sends; `keys.key_for` finds one in the environment."""

    def __init__(self, settings: BackendSettings, api_key: str | None = None) -> None:
        self._settings = settings
        self._key = checked_key(api_key)
        self._known = assumed(settings)
        self._probe_due = 0.0
        self._counter: ServerCounter | None = None
        self._tiktoken: Loading | None = None

    @property
    def model(self) -> ModelInfo:
        known = self._known
        ends = [known.end_token] if known.end_token else []
        return ModelInfo(
            name=self._settings.model,
            backend=known.profile.name,
            template=known.template,
            window=known.window,
            special_tokens=ends,
            end_tokens=ends,
        )

    @property
    def resumes_by(self) -> Resume:
        return "prefill" if self._known.takes_prefill else "ask"

    @property
    def echoes_prefill(self) -> bool | None:
        """None where it varies between builds, so that only the reply can tell."""
        way = self._known.profile.prefill
        return True if way and way.echoed_unless_streamed and not self._settings.stream else None

    def prepare(self, stop: Event) -> Iterator[Progress]:
        """A server that does not answer is no error here: the round fails, and so is recorded."""
        if monotonic() >= self._probe_due or (self._counter and self._counter.silent):
            yield Progress(f"Asking {origin(self._settings.base_url)} what it offers")
            self._probe(stop)
        if not self._tiktoken and not self._known.profile.tokenizer:
            may_download = self._known.profile.serves_openai_models
            self._tiktoken = loading = load_encoding(self._settings.model, may_download=may_download)
            deadline = monotonic() + _ENCODING_SECONDS
            while loading and not loading.done.wait(0.1) and not stop.is_set() and monotonic() < deadline:
                yield Progress("Loading tiktoken's encoding")

    def _probe(self, stop: Event) -> None:
        found = Probe(self._settings, self._key, stop).run()
        profile = found.profile
        if found.answered or not self._known.answered:
            self._known = found
        usable = profile.tokenizer if found.answered else None
        self._counter = ServerCounter(self._settings, self._key, usable) if usable else None
        # Ollama and LM Studio tell the window only once a request has loaded the model.
        settled = found.answered and (found.window or not profile.sign)
        self._probe_due = monotonic() + _PROBE_KEEPS_SECONDS if settled else 0

    def count(self, texts: Sequence[str]) -> Counts:
        with suppress(NoCount):
            if counter := self._counter:
                return Counts([counter.count(text) for text in texts], True, f"{self._known.profile.title}'s tokenizer")
        return self._count_here(texts)

    def _count_here(self, texts: Sequence[str]) -> Counts:
        if encoding := self._tiktoken and self._tiktoken.encoding:
            return Counts([len(encoding.encode_ordinary(text)) for text in texts], True, f"tiktoken {encoding.name}")
        return estimate(texts)

    def render(self, turn: Turn) -> Rendered:
        draft = compose(turn, self._settings, self._known)
        with suppress(NoCount):
            if counter := self._counter:
                text, tokens = counter.render(draft.body)
                return Rendered(text, tokens, exact=True, warnings=draft.warnings + _dropped_tools(turn, text))
        messages = [*turn.messages, *[{"content": turn.prefill}] * bool(turn.prefill and self._known.takes_prefill)]
        fields = [turn.tools, *(message.get("tool_calls") for message in messages)]
        texts = [string(message.get("content")) for message in messages]
        texts += [json.dumps(value, ensure_ascii=False) for value in fields if value]
        tokens = sum(self._count_here(texts).tokens) + _TOKENS_AROUND_A_MESSAGE * (len(messages) + 1)
        return Rendered(None, tokens, exact=False, warnings=draft.warnings)

    def request(self, turn: Turn) -> Json:
        return compose(turn, self._settings, self._known).body

    def stream(self, request: Json, stop: Event) -> Generator[Delta | Progress | Report]:
        url = f"{self._settings.base_url}/chat/completions"
        with closing(stream_round(url, self._key, request, self._settings.timeout, stop)) as items:
            for item in items:
                if stop.is_set() and (counter := self._counter):
                    counter.silent = True  # Stop must not wait for a stalled server to count the text.
                yield item

    def list_models(self) -> list[str]:
        """Raises WorkbenchError if the server gives no list."""
        url = url_of(self._settings, MODELS)
        answer = fetch(url, self._key, seconds=min(_LIST_SECONDS, self._settings.timeout))
        body = answer.json()
        entries = tables(body) or tables(table(body).get("data"))
        if names := sorted({string(entry.get("id")) for entry in entries} - {""}):
            return names
        why = answer.fault or ("the answer names none" if answer.status == 200 else f"HTTP {answer.status}")
        with suppress(ValueError, RecursionError):
            why += f", {failure_in(json.loads(answer.body)).message}" if answer.status != 200 else ""
        raise WorkbenchError(f"Cannot list the models at {url}: {' '.join(without_key(why, self._key).split())[:300]}")


def _dropped_tools(turn: Turn, prompt: str | None) -> list[str]:
    if prompt and turn.tools and not any(tool["function"]["name"] in prompt for tool in turn.tools):
        return ["The server's chat template drops the tools, so the model never sees them; put them in the prompt."]
    return []
