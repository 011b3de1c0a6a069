"""Any OpenAI-compatible server. The backend loads on first use, so that `keys` can be imported without `openai`."""

from typing import TYPE_CHECKING

__all__ = ["ServerBackend"]

if TYPE_CHECKING:
    from workbench.backends.server.backend import ServerBackend
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        from workbench.backends.server.backend import ServerBackend

        return ServerBackend
