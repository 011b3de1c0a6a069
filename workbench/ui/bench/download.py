"""This module finds out how much a run would download, and asks the hub in a job where only that can say."""

import threading
from collections.abc import Iterator

from workbench.backends.local import download_size
from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel

_TYPING_SECONDS = 1.5


class UnannouncedDownload(InputError):
    """The button that was pressed would download a model, and did not say so."""


class DownloadSizes(Panel):
    """This is a panel only so that it can own the job that asks the hub. It is never drawn."""

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "bench.download")
        self._asked: tuple[str, str] | None = None
        self._answer: int | None = None

    def refuse_any(self, settings: BackendSettings) -> None:
        """Raises UnannouncedDownload unless the model is known to be on this machine."""
        size = self.of(settings)
        if size is None:
            raise UnannouncedDownload(say("bench.would_download_unknown", model=settings.model))
        if size:
            raise UnannouncedDownload(say("bench.would_download", model=settings.model, gigabytes=size / 1e9))

    def of(self, settings: BackendSettings) -> int | None:
        """Returns the bytes that a run would download: 0 for none, and None until the hub has answered.

        Where the size is not known here, it starts a job that asks the hub once typing has paused.
        """
        known_size = download_size(settings)
        if known_size is not None:
            self._asked = None
            self.stop()
            return known_size

        def ask(stop: threading.Event) -> Iterator[int | None]:
            if not stop.wait(_TYPING_SECONDS):
                yield download_size(settings, ask_hub=True)

        def take(size: int | None) -> None:
            self._answer = size

        wanted = (settings.model, settings.quantisation)
        if self._asked != wanted:
            self._asked = wanted
            self._answer = None
            self.start(say("bench.asking_size"), ask, take)
        return self._answer
