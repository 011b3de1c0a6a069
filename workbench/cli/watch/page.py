"""This module serves the page beside a watched command. It gets its own process, so it never holds up the proxy."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from threading import Thread
from typing import Self

from workbench.cli.terminal import tell
from workbench.types.errors import WorkbenchError
from workbench.types.options import Options

_START = f"from {__name__} import serve_for_parent; serve_for_parent()"


class PageProcess:
    """The page's process starts on entering, and ends on leaving or when this one dies."""

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            # Gradio reads this as it is imported.
            env={**os.environ, "GRADIO_ANALYTICS_ENABLED": "False"},
            # The terminal's Ctrl+C is for the command.
            start_new_session=True,
        )
        return self

    def wait_for_url(self) -> str:
        """Returns the page's URL once it serves, or nothing if it could not start."""
        assert self._process.stdout
        return str(self._process.stdout.readline()).strip()

    def wait(self) -> None:
        self._process.wait()

    def __exit__(self, *_: object) -> None:
        with self._process, suppress(ProcessLookupError):
            if self._process.returncode is None:
                os.killpg(self._process.pid, signal.SIGTERM)


def serve_for_parent() -> None:
    """This is the page's process. It writes its URL to standard output, and lives until standard input is closed."""
    Thread(target=_end_with_parent, daemon=True).start()
    # Nothing else may get into the pipe, which is read only once.
    to_parent = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    from workbench.ui.launch import Launch
    from workbench.ui.server import serve_page

    def announce(url: str) -> None:
        os.write(to_parent, f"{url}\n".encode())

    try:
        serve_page(Launch.of("", Options()), "127.0.0.1", None, open_browser=False, on_ready=announce)
    except WorkbenchError as error:
        tell(str(error))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpgrp(), signal.SIGTERM)
