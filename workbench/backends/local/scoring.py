"""This module follows a scoring job from the parent's side."""

import time
from queue import Empty
from threading import Event

from workbench.backends.local.child_protocol import Scoring, encoded
from workbench.backends.local.process import Child
from workbench.backends.local.relay import TICK
from workbench.backends.scoring import Scores
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError


def scores_from(child: Child, scoring: Scoring, timeout: float, stop: Event) -> Scores | None:
    """Returns the child's scores, or None if stopped. Raises WorkbenchError if it fails or falls silent."""
    with child.job("score", encoded(scoring)) as (number, answers):
        heard = time.monotonic()
        try:
            while not stop.is_set():
                try:
                    answer = answers.get(timeout=TICK)
                except Empty:
                    silence = time.monotonic() - heard
                    if silence > timeout:
                        child.kill()
                        raise WorkbenchError(say("local.silent", seconds=silence)) from None
                    continue
                heard = time.monotonic()
                if answer.error:
                    raise InputError(answer.error) if answer.blames_input else WorkbenchError(answer.error)
                if answer.scores:
                    return answer.scores
        finally:
            child.cancel(number)
    return None
