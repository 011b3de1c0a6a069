"""The backend that a preset's settings name. Each kind is imported only when it is used."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from workbench.backends.protocol import Backend
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings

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
_BOOKKEEPING = {"margin", "input_price", "output_price"}

_latest_local: dict[str, Backend] = {}


def open_backend(settings: BackendSettings, api_key: str | None = None, *, to_run: bool = True) -> Backend:
    """The latest local model stays loaded between runs, and a server's probe is remembered.

    A backend that is only wanted for counting (`to_run=False`) does not push the loaded model out.
    """
    if settings.base_url and settings.lora:
        raise InputError("backend.lora: only the local backend loads an adapter; give it to the server as it starts")
    if settings.base_url:
        return _server(settings.model_dump_json(exclude=_BOOKKEEPING), api_key)
    from workbench.backends.local import LocalBackend

    key = settings.model_dump_json(include=_LOCAL_SETTINGS) + file_stamps(settings)
    backend = _latest_local.get(key) or LocalBackend(settings)
    if to_run and key not in _latest_local:
        _latest_local.clear()
        _latest_local[key] = backend
    return backend


def file_stamps(settings: BackendSettings) -> str:
    """Changes when the model's or the adapter's file is written again."""
    stamps = ""
    for file in (settings.model, settings.lora):
        with suppress(OSError, ValueError, RuntimeError):
            stamps += f" {Path(file).expanduser().stat().st_mtime_ns}" if file else ""
    return stamps


@lru_cache(maxsize=8)
def _server(settings: str, api_key: str | None) -> Backend:
    from workbench.backends.server import ServerBackend

    return ServerBackend(BackendSettings.model_validate_json(settings), api_key)
