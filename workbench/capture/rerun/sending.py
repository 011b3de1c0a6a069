"""This module sends a run's first request again, with no recovery, defaults or budget refusal to hide its fault."""

import json
import threading
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from workbench.backends.apis.reader import model_in
from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import cap_sent
from workbench.backends.apis.values import with_value
from workbench.backends.choose import capabilities_of, capabilities_of_run, open_backend
from workbench.backends.protocol import Backend
from workbench.capture.as_preset import as_preset, request_of
from workbench.capture.sizing import budget_of
from workbench.diagnosis.answer import PREPARING
from workbench.engine.events import Event
from workbench.engine.planner import Planner
from workbench.engine.reader import AnswerReader
from workbench.engine.replay import unsent
from workbench.engine.resend import play_alone
from workbench.host.scrubber import BLANK
from workbench.messages import say
from workbench.runs import saving
from workbench.storage.store import Store
from workbench.types.errors import InputError, about
from workbench.types.options import Options, with_options
from workbench.types.preset import DEFAULT_MODEL, BackendSettings, Decode, Preset
from workbench.types.record import Api, Capture, Run
from workbench.types.rounds import Round
from workbench.types.schemas import Json


def captured_server(run: Run) -> str:
    """Returns the base URL that a run's request went to. For an imported run it is only a suggestion."""
    if not run.capture:
        return run.preset.backend.base_url if run.preset else ""
    url = run.capture.url
    if url and "://" not in url:
        url = f"http://{url}"
    return APIS[run.capture.api].base_url_of(url)


def is_own(run: Run) -> bool:
    """Whether it was the user who chose this run's backend."""
    return run.source in ("workbench", "proxy")


def was_made_here(run: Run) -> bool:
    """Whether the user chose the backend of a run that may come from a record file, which can claim any source.

    History must hold the run, or the one that it replays, as the user's own and with the same address and file.
    """
    store = Store()
    stored = store.find(run.id)
    while stored and stored.source == "replay":
        stored = store.find(stored.parent or "")
    if not stored or not is_own(stored):
        return False
    return (captured_server(stored), stored.preset_file) == (captured_server(run), run.preset_file)


def parameters_in(assignments: Iterable[str], field: str) -> Json:
    """Reads texts such as `top_p=0.5`. A value is JSON, or else text. Raises InputError about `field`."""
    parameters: Json = {}
    for assignment in filter(str.strip, assignments):
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals or not name:
            raise InputError(about(field, say("rerun.no_assignment", given=assignment)))
        parameters[name] = value
        with suppress(ValueError, RecursionError):
            parameters[name] = json.loads(value)
    return parameters


@dataclass(frozen=True)
class Sending:
    """A sending is a request together with the backend that was picked for it."""

    original: Run
    request: Json
    api: Api
    settings: BackendSettings
    key: str | None = None
    change: str = ""
    """This tells the user how the request differs from the original's. It is empty if it does not."""
    stores: bool = True
    """If this is false, the reruns are not saved in History."""

    @classmethod
    def of(cls, run: Run, options: Options, parameters: Json | None = None, *, trusted: bool = True) -> Self:
        """Returns a sending of the run's request, with no key yet. Only what is named is changed.

        `parameters` go by OpenAI's names, or by their dotted path in the request. None takes one out.
        Raises InputError if `options` pick no backend.
        """
        request, api = request_of(run)
        settings = backend_for(run, request, options, trusted=trusted and is_own(run))
        # A backend with a transport is a server, reached over HTTP. The local model has none.
        has_transport = capabilities_of(settings).transport
        if has_transport and not capabilities_of_run(run).transport:
            raise InputError(about("base_url", say("rerun.request_is_local")))
        changes = _decoding_in(options) | (parameters or {})
        if has_transport and options.get("model") and settings.model != model_in(request):
            changes["model"] = settings.model
        return cls(run, request, api, settings).with_parameters(changes)

    @property
    def backend(self) -> Backend:
        return open_backend(self.settings, self.key)

    def changed(self, change: str, request: Json | None = None, api: Api | None = None) -> Self:
        return replace(self, change=change, request=request or self.request, api=api or self.api)

    def with_parameters(self, parameters: Mapping[str, Any]) -> Self:
        request = self.request
        shape = APIS[self.api]
        for name, value in parameters.items():
            if name == "stream":
                request = shape.with_streaming(request, on=bool(value))
            elif "." in name:
                request = with_value(request, name, value)
            else:
                request = shape.with_setting(request, name, value)
        assignments = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in parameters.items()]
        return self.changed(", ".join(assignments), request)

    def events(self, cancel: threading.Event) -> Generator[Event]:
        """Sends the request once, and yields the events of a new run whose parent is the original."""
        original = self.original
        base_url = self.settings.base_url
        url = ""
        if base_url:
            url = APIS[self.api].url(base_url, {"model": self.settings.model} | self.request)
        capture = None
        if original.capture:
            capture = Capture(form=say("capture.form.rerun"), api=self.api, url=url)
        preset = None
        if original.preset:
            preset = original.preset.model_copy(update={"backend": self.settings})
        new = Run(parent=original.id, preset=preset, capture=capture, experiment=True)
        events = self._events(new, cancel)
        return saving.saved(new, events) if self.stores else events

    def _events(self, new: Run, cancel: threading.Event) -> Generator[Event]:
        backend = self.backend
        first = self.original.rounds[0]
        yield from backend.prepare(cancel)
        new.model = backend.model
        round_ = unsent(first) if cancel.is_set() else self._round(new, backend)
        round_.kind = "first"
        round_.why = say("rerun.why.unchanged", run=self.original.id)
        if self.change:
            round_.why = say("rerun.why.changed", run=self.original.id, change=self.change)
        if BLANK in str(self.request):
            new.warnings.append(say("rerun.key_was_removed", blank=BLANK))
        if first.kind in PREPARING:
            reader = AnswerReader.of(Preset())
        elif new.preset:
            reader = AnswerReader.for_run(self.original)
        else:
            reader = AnswerReader.for_request(self.request, APIS[self.api])
        yield from play_alone(new, round_, reader, backend, backend.stream(round_.request, cancel, self.api))

    def _round(self, new: Run, backend: Backend) -> Round:
        """Returns the round to send. A server's request is planned anew for a local model."""
        has_transport = backend.capabilities.transport
        if not has_transport and capabilities_of_run(self.original).transport:
            preset = as_preset(self.request, self.api).model_copy(update={"backend": self.settings})
            planner = Planner(preset, backend)
            round_, new.warnings = planner.round(planner.first(), "first")
            return round_
        round_ = unsent(self.original.rounds[0])
        estimated = budget_of(self.request, self.api)
        if self.request != round_.request and has_transport:
            round_.budget = estimated
            round_.prompt = None
        round_.request = self.request
        budget = round_.budget
        budget.auto = budget.auto and budget.cap == cap_sent(self.request)
        budget.cap = cap_sent(self.request)
        budget.window = estimated.window or backend.model.window
        return round_


def _decoding_in(options: Options) -> Json:
    """Returns the decoding parameters that the options name, checked as a preset's would be."""
    named = {name for name, value in options.items() if value is not None}
    settings = options.get("settings") or {}
    named |= {path.rpartition(".")[2] for path in settings if path.startswith("decode.")}
    if "thinking" in named:  # It is no field of a request.
        raise InputError(about("thinking", say("thinking.not_in_rerun")))
    preset = with_options(Preset(), options | {"variables": None})
    decode = preset.decode.tool or preset.decode.chat
    values = {name: getattr(decode, name) for name in Decode.model_fields if name in named}
    return {name: None if value == "auto" else value for name, value in values.items()}


def backend_for(run: Run, request: Json, options: Options, *, trusted: bool) -> BackendSettings:
    """Returns the backend for a rerun. Only a `trusted` run's own address is used without being asked for."""
    server = captured_server(run)
    if not trusted and not options.get("base_url") and not options.get("model"):
        problem = say("rerun.pick_backend_not", server=server) if server else say("rerun.pick_backend")
        raise InputError(about("backend", problem))
    if trusted and run.preset:
        backend = run.preset.backend
    else:
        base_url = server if trusted else ""
        if options.get("base_url") or base_url:
            model = model_in(request) or run.model.name or "unnamed"
        else:
            model = run.model.name if trusted else DEFAULT_MODEL
        backend = Preset().edited({"backend.base_url": base_url, "backend.model": model, "backend.margin": 0}).backend
    return with_options(Preset(backend=backend), options | {"variables": None}).backend
