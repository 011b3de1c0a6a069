"""This module handles one-offs, which are settings that hold for one run alone.

There are two: a branch's prefill, and a seed by which a fix can ask the same again. A branch is a run that keeps the
start of another's reply, and takes an alternative to one of its tokens.

The run's preset has the one-offs, since it says what was sent. `Run.laid_over` has the values that they replaced.
"""

import secrets
import threading
from collections.abc import Iterator

from workbench.backends.protocol import Backend
from workbench.engine.events import Event
from workbench.engine.planner import Planner
from workbench.messages import say
from workbench.runs import saving
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json

PREFILL = "remedies.prefill"
_SEEDS = 1_000_000


def seed_path(preset: Preset) -> str:
    return f"decode.{preset.profile_in_use()}.seed"


def seed_of(preset: Preset) -> int | None:
    """Returns the preset's fixed seed. It is None also for -1, which asks for a new seed each time."""
    seed = preset.decode_in_use().seed
    return None if seed is None or seed < 0 else seed


def is_left_to_chance(preset: Preset) -> bool:
    """Says whether the preset samples without a fixed seed, so that its reply cannot be had again."""
    return seed_of(preset) is None and preset.decode_in_use().temperature != 0


def start(
    preset: Preset, laid_over: Json, backend: Backend, cancel: threading.Event, *, send_anyway: bool, parent: str | None
) -> Iterator[Event]:
    """Starts a run as `saving.start` does, and adds a seed where the backend honours one.

    Raises InputError for a branch whose prefill would not be sent.
    """
    is_branch = PREFILL in laid_over
    if backend.capabilities.transport and (is_branch or is_left_to_chance(preset)):
        yield from backend.prepare(cancel)  # Only the server can say of which kind it is.
    if is_branch:
        _check_branch(preset, backend)
    if is_left_to_chance(preset) and backend.capabilities.honours_seed:
        laid_over = laid_over | {seed_path(preset): preset.decode_in_use().seed}
        preset = preset.edited({seed_path(preset): secrets.randbelow(_SEEDS)})
    yield from saving.start(preset, backend, cancel, send_anyway=send_anyway, parent=parent, laid_over=laid_over)


def with_branch_told(run: Run) -> Run:
    """Returns the run with `laid_over` filled in, if it is a branch that an earlier release stored without it.

    The run from which the first branch was made tells what the preset's own prefill was.
    """
    root = run
    while (parent := _branched_from(root)) is not None:
        root = parent
    root_preset = root.own_preset
    if root is run or root_preset is None:
        return run
    return run.model_copy(update={"laid_over": {PREFILL: root_preset.remedies.prefill}})


def _branched_from(run: Run) -> Run | None:
    """Returns the run's parent if the run is a branch of it that has no `laid_over`."""
    prefill = run.preset.remedies.prefill if run.preset else ""
    if not prefill or not run.parent or run.laid_over:
        return None
    parent = Store().find(run.parent)
    if not parent or not parent.preset or parent.created >= run.created:
        return None
    if parent.preset.remedies.prefill == prefill:
        return None
    return parent if _branches_off(prefill, parent) else None


def _branches_off(prefill: str, parent: Run) -> bool:
    """Returns whether the prefill is the start of the parent's reply, and then an alternative to one of its tokens."""
    alternatives: set[str] = set()
    for round_ in parent.rounds:
        for token in round_.tokens:
            alternatives.update(text for text, _ in token.alternatives if text)
    starts = [prefill.removesuffix(text) for text in alternatives if prefill.endswith(text)]
    return any(parent.text.startswith(start) for start in starts)


def _check_branch(preset: Preset, backend: Backend) -> None:
    """Raises InputError unless the prefill will be sent. Without it, a branch would only repeat the request."""
    if not backend.capabilities.takes_prefill:
        raise InputError(say("runs.branch_needs_prefill"))
    first_ask = Planner(preset, backend).first()
    if first_ask.turn.prefill != preset.remedies.prefill:
        raise InputError(say("runs.no_branch_after_result"))
