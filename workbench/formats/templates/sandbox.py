"""This module renders Jinja templates. A template is not trusted, so it runs in a process with its own limits."""

import atexit
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import Any

from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.schemas import Json

SECONDS = 3
_LONGEST_SOURCE = 1_000_000
_LONGEST_TEXT = 50_000_000
_MEMORY = 2**30


class BadTemplateError(InputError):
    """The template does not compile, or refuses what it was given."""


class TooCostlyError(InputError):
    """The template passed a limit of time or size, so no other input is worth trying."""


class _Worker:
    """The rendering process starts on first use, and again after a template has ended it."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Starts afresh without ending the process. A forked child needs this, since that process is its parent's."""
        self._lock = Lock()
        self._process: subprocess.Popen[str] | None = None

    def ask(self, question: Json) -> Json | None:
        """Returns the worker's answer, or None if the process ended before it gave one."""
        line = json.dumps(question, default=str)
        with self._lock:
            answer = ""
            try:
                answer = self._exchange(line)
            finally:
                if not answer:
                    self.close()
        return dict(json.loads(answer)) if answer else None

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()

    def _exchange(self, line: str) -> str:
        if not self._process or self._process.poll() is not None:
            script = Path(__file__).with_name("worker.py")
            limits = map(str, (SECONDS, _LONGEST_TEXT, _MEMORY))
            command = [sys.executable, "-P", str(script), *limits]
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
        assert self._process.stdin and self._process.stdout
        print(line, file=self._process.stdin, flush=True)
        return self._process.stdout.readline()


_WORKER = _Worker()
atexit.register(_WORKER.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WORKER.forget)


def check(source: str) -> None:
    """Raises InputError if the template does not compile."""
    if source:
        render(source, None)


def render(source: str, variables: Mapping[str, Any] | None) -> str:
    """Returns the rendered text; without variables it only compiles. Raises InputError if the template fails."""
    if len(source) > _LONGEST_SOURCE:
        raise TooCostlyError(say("formats.template_too_long", limit=_LONGEST_SOURCE))
    answer = _WORKER.ask({"source": source, "variables": variables})
    if answer is None:
        raise TooCostlyError(say("formats.template_too_slow", seconds=SECONDS))
    if "too_large" in answer:
        raise TooCostlyError(say("formats.template_too_large"))
    if "error" in answer:
        cause = " ".join(answer["error"].encode(errors="replace").decode().split())[:300]
        if "line" in answer:
            raise BadTemplateError(say("formats.template_syntax", line=answer["line"], cause=cause))
        raise BadTemplateError(say("formats.template_failed", cause=cause))
    return str(answer["text"])
