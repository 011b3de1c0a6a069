"""The backend that a preset's settings name. Each kind is imported only when it is used."""

from functools import lru_cache

from workbench.backends.protocol import Backend
from workbench.preset import BackendSettings

_LOCAL_SETTINGS = {"model", "quantisation", "context", "threads", "gpu_layers", "stream", "timeout"}


def open_backend(settings: BackendSettings, api_key: str | None = None) -> Backend:
    """The latest local model stays loaded between runs, and a server's probe is remembered."""
    if settings.base_url:
        return _server(settings.model_dump_json(), api_key)
    return _local(settings.model_dump_json(include=_LOCAL_SETTINGS))


@lru_cache(maxsize=1)
def _local(settings: str) -> Backend:
    from workbench.backends.local import LocalBackend

    return LocalBackend(BackendSettings.model_validate_json(settings))


@lru_cache(maxsize=8)
def _server(settings: str, api_key: str | None) -> Backend:
    from workbench.backends.server import ServerBackend

    return ServerBackend(BackendSettings.model_validate_json(settings), api_key)
