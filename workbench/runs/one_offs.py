"""Settings that hold for one run alone: a branch's prefill, and the seed by which a fix can ask the same again.

The run's preset has them, since it says what was sent. `Run.laid_over` has the preset's own values beneath them.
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
    """None also for -1, which asks for a new seed each time."""
    seed = preset.decode_in_use().seed
    return None if seed is None or seed < 0 else seed


def is_left_to_chance(preset: Preset) -> bool:
    return seed_of(preset) is None and preset.decode_in_use().temperature != 0


def start(
    preset: Preset, laid_over: Json, backend: Backend, cancel: threading.Event, *, send_anyway: bool, parent: str | None
) -> Iterator[Event]:
    """Like `saving.start`, with a seed where the backend honours one. Raises InputError for a branch that is none."""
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
    """Earlier releases stored a branch without `laid_over`, so its parent has to tell what the preset's prefill was."""
    first = run
    while (parent := _branched_from(first)) is not None:
        first = parent
    own = first.own_preset
    if first is run or own is None:
        return run
    return run.model_copy(update={"laid_over": {PREFILL: own.remedies.prefill}})


def _branched_from(run: Run) -> Run | None:
    """The parent, if the run's prefill is the start of its reply and then an alternative to one of its tokens."""
    prefill = run.preset.remedies.prefill if run.preset else ""
    parent = Store().find(run.parent) if prefill and run.parent and not run.laid_over else None
    if not parent or not parent.preset or parent.created >= run.created or parent.preset.remedies.prefill == prefill:
        return None
    alternatives = {text for round_ in parent.rounds for token in round_.tokens for text, _ in token.alternatives}
    starts = [prefill.removesuffix(text) for text in alternatives if text and prefill.endswith(text)]
    return parent if any(map(parent.text.startswith, starts)) else None


def _check_branch(preset: Preset, backend: Backend) -> None:
    """Without its prefill, a branch would be the original request under another name."""
    if not backend.capabilities.takes_prefill:
        raise InputError(say("runs.branch_needs_prefill"))
    if Planner(preset, backend).first().turn.prefill != preset.remedies.prefill:
        raise InputError(say("runs.no_branch_after_result"))
