"""The child process takes jobs on standard input, answers on standard output, and ends when its input closes."""

import os
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event, Lock

from workbench.backends.local.child_protocol import ChildAnswer, ChildJob, Counting, Loading, Request, Scoring, encoded
from workbench.backends.scoring import Stopped, Walk
from workbench.types.errors import InputError, WorkbenchError

Send = Callable[[ChildAnswer], None]


class Worker:
    """Runs rounds one after another on one thread. Counting only reads the vocabulary, so it has its own thread."""

    def __init__(self) -> None:
        # Whatever a library prints must not land among the answers. So they go to a copy of standard output (1), which
        # is then pointed at standard error (2).
        self._answers = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        self._writing = Lock()
        self._cancels: dict[int, Event] = {}

    def serve(self) -> None:
        model_thread = ThreadPoolExecutor(1)
        counting_thread = ThreadPoolExecutor(1)
        for line in sys.stdin.buffer:
            job = ChildJob.model_validate_json(line)
            if job.kind != "cancel":
                self._cancels[job.number] = Event()
                thread = model_thread if job.kind in ("load", "round", "score") else counting_thread
                thread.submit(self._do, job)
            elif cancelled := self._cancels.get(job.number):
                cancelled.set()

    def _do(self, job: ChildJob) -> None:
        def send(answer: ChildAnswer) -> None:
            answer.number = job.number
            with self._writing:
                self._answers.write(encoded(answer).encode() + b"\n")
                self._answers.flush()

        try:
            handlers = {
                "load": self._load,
                "count": self._count,
                "check": self._check,
                "round": self._round,
                "score": self._score,
            }
            handlers[job.kind](job, send)
        except Exception as error:
            cause = str(error) if isinstance(error, WorkbenchError) else " ".join(repr(error).split())
            send(ChildAnswer(error=cause, blames_input=isinstance(error, InputError)))
        finally:
            del self._cancels[job.number]

    def _load(self, job: ChildJob, send: Send) -> None:
        # Imported inside the job, so that a broken installation is reported like any other failure.
        from workbench.backends.local.child.model import Model
        from workbench.backends.local.files.obtain import obtain

        def tell(message: str, fraction: float | None) -> None:
            send(ChildAnswer(progress=message, fraction=fraction))

        loading = Loading.model_validate_json(job.body)
        settings = loading.settings
        path = obtain(settings.model, settings.quantisation, tell, requantise=settings.requantise)
        self._model = Model(path, settings, tell, plain_kernels=loading.plain_kernels)
        send(ChildAnswer(loaded=self._model.describe()))

    def _count(self, job: ChildJob, send: Send) -> None:
        counting = Counting.model_validate_json(job.body)
        vocabulary = self._model.vocabulary
        counts = [len(vocabulary.tokenize(text)) for text in counting.texts]
        send(ChildAnswer(counts=counts, spelled=vocabulary.spell(counting.ids).decode(errors="ignore")))

    def _check(self, job: ChildJob, send: Send) -> None:
        """Tries the request's grammar. Making a `Guide` raises InputError if a round could not start with it."""
        from workbench.backends.local.child.guide import Guide

        Guide(self._model.vocabulary, Request.model_validate_json(job.body))
        send(ChildAnswer())

    def _round(self, job: ChildJob, send: Send) -> None:
        from workbench.backends.local.child.loop import TokenLoop

        request = Request.model_validate_json(job.body)
        TokenLoop(self._model, request, send, self._cancels[job.number]).run()

    def _score(self, job: ChildJob, send: Send) -> None:
        from workbench.backends.local.child.scoring import ModelOdds

        scoring = Scoring.model_validate_json(job.body)
        odds = ModelOdds(self._model, scoring.request, send, self._cancels[job.number])
        with suppress(Stopped):
            send(ChildAnswer(scores=Walk(scoring.fork, odds.next_tokens).scores()))


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        Worker().serve()
    finally:
        # Without waiting for the model's thread, which may be deep inside llama.cpp.
        os._exit(0)
