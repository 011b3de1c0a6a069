"""This module opens the backend that a preset's settings name. Each kind is imported only when it is used."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from workbench.backends.capabilities import LOCAL, Capabilities
from workbench.backends.protocol import Backend
from workbench.backends.server.knowledge import assumed, server_behind
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import BackendSettings
from workbench.types.profiles import GENERIC, PROFILES, ProfileName
from workbench.types.record import Run

_DEFAULTS = BackendSettings()
_LOCAL_SETTINGS = {
    "model",
    "quantisation",
    "requantise",
    "lora",
    "context",
    "threads",
    "gpu_layers",
    "stream",
    "timeout",
}
"""A change to one of these settings needs a new local backend, and so loads the model again."""
_BOOKKEEPING = {"margin", "input_price", "output_price"}
"""A server's backend does not use these settings, so presets that differ only in them share one backend."""

_latest_local: dict[str, Backend] = {}
"""This holds at most one backend, under a key made of its settings and the times of its files."""


def open_backend(settings: BackendSettings, api_key: str | None = None, *, to_run: bool = True) -> Backend:
    """Returns the settings' backend. The latest local model stays loaded, and a server's probe is remembered.

    A backend that is only wanted for counting (`to_run=False`) does not push the loaded model out.
    """
    if settings.base_url and settings.lora:
        raise InputError(about("backend.lora", say("backends.adapter_on_server")))
    if settings.base_url:
        return _server(settings.model_dump_json(exclude=_BOOKKEEPING), api_key)
    from workbench.backends.local import LocalBackend

    key = settings.model_dump_json(include=_LOCAL_SETTINGS) + file_stamps(settings)
    backend = _latest_local.get(key) or LocalBackend(settings)
    if to_run and key not in _latest_local:
        _latest_local.clear()
        _latest_local[key] = backend
    return backend


def capabilities_of(settings: BackendSettings) -> Capabilities:
    """Returns what the backend can do, as far as the settings tell. Nothing is loaded or contacted."""
    if not settings.base_url:
        return LOCAL
    return assumed(settings).capabilities(streams=settings.stream)


def capabilities_of_run(run: Run) -> Capabilities:
    """Returns what the backend that the run was made on can do."""
    if run.model.backend == "local":
        return LOCAL
    if run.model.backend not in PROFILES and run.preset and not run.capture:
        return capabilities_of(run.preset.backend)
    settings = run.preset.backend if run.preset else _DEFAULTS.model_copy(update={"model": run.model.name})
    return assumed(settings, _server_of(run)).capabilities(streams=settings.stream)


def _server_of(run: Run) -> str:
    """Returns the name of the run's server profile. A capture's server is recognised by its address or its reply."""
    if run.model.backend in PROFILES:
        return run.model.backend
    url = run.capture.url if run.capture else ""
    body = run.rounds[0].raw if run.rounds else ""
    return server_behind(url, body) or GENERIC.name


def unprobed_server(settings: BackendSettings, profile: ProfileName) -> Backend:
    """Returns a backend that shows what a kind of server would be sent. It has no key, and is not yet prepared."""
    from workbench.backends.server.backend import ServerBackend

    return ServerBackend(settings.model_copy(update={"profile": profile}))


def list_models(settings: BackendSettings, api_key: str | None) -> list[str]:
    """Returns the models that the settings' server offers. Raises WorkbenchError if it gives no list."""
    if not settings.base_url:
        raise InputError(about("backend.base_url", say("backends.no_server")))
    from workbench.backends.server.backend import ServerBackend

    return ServerBackend(settings, api_key).list_models()


def file_stamps(settings: BackendSettings) -> str:
    """Returns a text that changes when the model's or the adapter's file is written again."""
    stamps = ""
    for file in (settings.model, settings.lora):
        if not file:
            continue
        with suppress(OSError, ValueError, RuntimeError):
            changed_at = Path(file).expanduser().stat().st_mtime_ns
            stamps += f" {changed_at}"
    return stamps


@lru_cache(maxsize=8)
def _server(settings: str, api_key: str | None) -> Backend:
    """Returns the backend for these settings. They come as JSON, so that they can be a key of the cache."""
    from workbench.backends.server.backend import ServerBackend

    return ServerBackend(BackendSettings.model_validate_json(settings), api_key)
