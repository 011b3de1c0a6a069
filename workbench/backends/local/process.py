"""This module starts the child process, sends it jobs, and hands each answer to the job that waits for it."""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread
from typing import IO

from workbench.backends.local.child_protocol import ChildAnswer, ChildJob, JobKind
from workbench.messages import say
from workbench.types.errors import WorkbenchError

AnswerQueue = SimpleQueue[ChildAnswer]

# By default a waiting thread spins for milliseconds, which slows the model tenfold once a browser wants a core too.
_SHORT_SPIN = {"GOMP_SPINCOUNT": "5000"}
_ENVIRONMENT = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_VERBOSITY": "error",
    "GGML_NO_BACKTRACE": "1",
    # NumPy's idle threads would compete with the model's.
    "OPENBLAS_NUM_THREADS": "1",
}
_LOG_TAIL_BYTES = 4096


class Child:
    """A handle that never blocks: threads do the reading and writing. The child exits when its input closes."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by the reading thread
        self._process = _spawn(self._log)
        self.pid = self._process.pid
        self._numbers = itertools.count(1)
        self._outbox: SimpleQueue[ChildJob | None] = SimpleQueue()
        self._waiting: dict[int, AnswerQueue] = {}
        self._ended = Event()
        self._last_words = ""
        """Once the child has ended, this says how, with the last line of its standard error."""
        Thread(target=self._read, name="model-reader", daemon=True).start()
        Thread(target=self._write, name="model-writer", daemon=True).start()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None and not self._ended.is_set()

    @property
    def met_illegal_instruction(self) -> bool:
        return self._process.poll() == -signal.SIGILL

    @contextmanager
    def job(self, kind: JobKind, body: str) -> Iterator[tuple[int, AnswerQueue]]:
        """Sends a job, and gives its number and its answers. If the child dies, the last answer says how."""
        number = next(self._numbers)
        answers = AnswerQueue()
        self._waiting[number] = answers
        if self._ended.is_set():
            answers.put(ChildAnswer(error=self._last_words))
        self._outbox.put(ChildJob(number=number, kind=kind, body=body))
        try:
            yield number, answers
        finally:
            del self._waiting[number]

    def cancel(self, number: int) -> None:
        self._outbox.put(ChildJob(number=number, kind="cancel"))

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            for job in iter(self._outbox.get, None):
                pipe.write(job.model_dump_json().encode() + b"\n")
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe, self._log:
            for line in pipe:
                if not line.endswith(b"\n"):
                    break
                answer = ChildAnswer.model_validate_json(line)
                if answers := self._waiting.get(answer.number):
                    answers.put(answer)
            self._last_words = self._how_it_ended()
        self._ended.set()
        self._outbox.put(None)
        for answers in list(self._waiting.values()):
            answers.put(ChildAnswer(error=self._last_words))

    def _how_it_ended(self) -> str:
        status = self._process.wait()
        if status >= 0:
            ending = say("local.exited", status=status)
        else:
            ending = say("local.killed", signal=-status, name=signal.strsignal(-status))
        log_size = self._log.seek(0, os.SEEK_END)
        self._log.seek(max(0, log_size - _LOG_TAIL_BYTES))
        tail = self._log.read().decode(errors="replace")
        last_line = tail.strip().rpartition("\n")[2]
        if not last_line:
            return ending
        return say("local.last_words", ending=ending, line=" ".join(last_line.split())[:300])


def _spawn(log: IO[bytes]) -> subprocess.Popen[bytes]:
    # The last entry is the folder that holds the `workbench` package.
    search_path = [*filter(None, sys.path), str(Path(__file__).parents[3])]
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "workbench.backends.local.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=_SHORT_SPIN | dict(os.environ) | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, search_path))},
            # Out of the terminal's group, so that Ctrl+C reaches the parent alone.
            process_group=0 if os.name == "posix" else None,
        )
    except OSError as error:
        raise WorkbenchError(say("local.start_failed", cause=str(error))) from None
