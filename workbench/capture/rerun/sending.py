"""Sending a run's first request again, with no recovery, defaults or budget refusal to hide its fault."""

import re
import threading
from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import Self

from workbench.backends.apis.reader import model_in
from workbench.backends.choose import open_backend
from workbench.backends.protocol import Backend, Report
from workbench.capture.as_preset import as_preset, request_of
from workbench.capture.redact import BLANK
from workbench.capture.rerun.changes import with_setting
from workbench.capture.sizing import budget_of
from workbench.diagnosis.answer import PREPARING
from workbench.diagnosis.request import cap_sent
from workbench.engine.events import Event
from workbench.engine.planner import Planner
from workbench.engine.reader import AnswerReader
from workbench.engine.replay import alone, unsent
from workbench.engine.round_stream import RoundItems
from workbench.runs import saving
from workbench.types.errors import InputError
from workbench.types.options import Options, with_options
from workbench.types.preset import DEFAULT_MODEL, BackendSettings, Preset
from workbench.types.record import Api, Capture, Round, Run
from workbench.types.schemas import Json

_ROUTE = re.compile(r"(/chat/completions|/api/chat|/api/generate)/?(\?.*)?$")
_NATIVE_ROUTES = {"ollama-chat": "/api/chat", "ollama-generate": "/api/generate"}
_DECODE_OPTIONS = ("max_tokens", "temperature", "seed", "stop")


def captured_server(run: Run) -> str:
    """The base URL that a run's request went to, as far as it says. Only ever a suggestion, for an imported run."""
    if run.preset and not run.capture:
        return run.preset.backend.base_url
    url = run.capture.url if run.capture else ""
    root = _ROUTE.sub("", url if "://" in url or not url else f"http://{url}")
    return root + "/v1" if re.search(r"/api/(chat|generate)", url) else root


def route_of(request: Json, api: Api) -> str:
    return _NATIVE_ROUTES.get(api, "/chat/completions" if "messages" in request else "/completions")


def is_own(run: Run) -> bool:
    """Whether it was the user who chose this run's backend."""
    return run.source in ("workbench", "proxy")


@dataclass(frozen=True)
class Sending:
    """A request, and the backend that was picked for it."""

    original: Run
    request: Json
    api: Api
    settings: BackendSettings
    key: str | None = None
    change: str = ""
    """How the request differs from the original's."""

    @classmethod
    def of(cls, run: Run, options: Options, *, trusted: bool = True) -> Self:
        """It has no key yet. Only what `options` name is changed. Raises InputError if they pick no backend."""
        request, kind = request_of(run)
        settings = _settings(run, request, options, trusted=trusted and is_own(run))
        if settings.base_url and run.model.backend == "local":
            raise InputError(
                "base_url: this run's request is for the local model; run its preset on the server instead"
            )
        changes = {name: value for name in _DECODE_OPTIONS if (value := options.get(name)) is not None}
        checked = with_options(Preset(), options).decode.chat
        for name in changes:
            request = with_setting(request, kind, name, None if changes[name] == "auto" else getattr(checked, name))
        if settings.base_url and options.get("model") and settings.model != model_in(request):
            request, changes["model"] = request | {"model": settings.model}, settings.model
        return cls(run, request, kind, settings, None, ", ".join(f"{name} {value}" for name, value in changes.items()))

    @property
    def backend(self) -> Backend:
        return open_backend(self.settings, self.key)

    @property
    def is_local(self) -> bool:
        return not self.settings.base_url

    def events(self, cancel: threading.Event) -> Generator[Event]:
        """One run, which is stored with the original as its parent."""
        original = self.original
        capture = original.capture and Capture(form="rerun", api=self.api, url=self._url())
        preset = original.preset and original.preset.model_copy(update={"backend": self.settings})
        new = Run(parent=original.id, preset=preset, capture=capture)
        return saving.saved(new, self._events(new, cancel))

    def _events(self, new: Run, cancel: threading.Event) -> Generator[Event]:
        backend, first = self.backend, self.original.rounds[0]
        yield from backend.prepare(cancel)
        new.model = backend.model
        round_ = self._round(new, backend) if not cancel.is_set() else unsent(first)
        round_.kind, round_.why = "first", f"Run {self.original.id}, sent again "
        round_.why += f"with one change: {self.change}." if self.change else "unchanged."
        new.warnings += [f"The request holds {BLANK} where a key was removed."] * (BLANK in str(self.request))
        reader = AnswerReader.of(Preset()) if first.kind in PREPARING else AnswerReader.for_run(self.original)
        yield from alone(new, round_, reader, backend, self._source(new, round_, backend, cancel))

    def _round(self, new: Run, backend: Backend) -> Round:
        if self.is_local and self.original.model.backend != "local":
            planner = Planner(as_preset(self.request).model_copy(update={"backend": self.settings}), backend)
            round_, new.warnings = planner.round(planner.first(), "first")
            return round_
        round_ = unsent(self.original.rounds[0])
        if self.request != round_.request and not self.is_local:
            round_.budget, round_.prompt = budget_of(self.request, self.api, None, ""), None
        round_.request, budget = self.request, round_.budget
        budget.auto, budget.cap = budget.auto and budget.cap == cap_sent(self.request), cap_sent(self.request)
        budget.window = self._asked_window() or backend.model.window
        return round_

    def _source(self, new: Run, round_: Round, backend: Backend, cancel: threading.Event) -> RoundItems:
        if self.is_local:
            yield from backend.stream(round_.request, cancel)
            return
        from workbench.backends.server.streaming import stream_round

        for item in stream_round(self._url(), self.key, round_.request, self.settings.timeout, cancel):
            if isinstance(item, Report) and backend.model.backend == "ollama" and not self._asked_window():
                # Ollama tells its window only while the model is loaded, and each request may load it anew.
                round_.budget.window = new.model.window = self._loaded_window(cancel)
            yield item

    def _asked_window(self) -> int | None:
        return budget_of({"options": self.request.get("options")}, self.api, None, "").window

    def _loaded_window(self, cancel: threading.Event) -> int | None:
        from workbench.backends.server.probe import Probe

        return Probe(self.settings, self.key, cancel).run().window

    def _url(self) -> str:
        base, route = self.settings.base_url, route_of(self.request, self.api)
        return base and (base.removesuffix("/v1") if self.api in _NATIVE_ROUTES else base) + route

    def changed(self, change: str, request: Json | None = None, api: Api | None = None) -> Self:
        return replace(self, change=change, request=request or self.request, api=api or self.api)


def _settings(run: Run, request: Json, options: Options, *, trusted: bool) -> BackendSettings:
    server = captured_server(run)
    if not trusted and not options.get("base_url") and not options.get("model"):
        named = f" It names {server}, which is not contacted unless you do." if server else ""
        raise InputError(f"backend: pick one for this imported run, by --base-url URL or --model PATH.gguf.{named}")
    if trusted and run.preset:
        own = run.preset.backend
    else:
        server = server * trusted
        on_server = options.get("base_url") or server
        model = model_in(request) or "unnamed" if on_server else run.model.name if trusted else DEFAULT_MODEL
        own = Preset().edited({"backend": {"base_url": server, "model": model, "margin": 0}}).backend
    return with_options(Preset(backend=own), options).backend
