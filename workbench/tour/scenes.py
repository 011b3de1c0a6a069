"""The tour's scenes: the shipped ones, then those that the user added."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from workbench.backends.local import is_at_hand
from workbench.evals.compare import Comparison
from workbench.host import paths
from workbench.host.files import read_text, write_text
from workbench.storage.store import MAX_RECORD_BYTES
from workbench.types.errors import InputError, WorkbenchError, name_the_field
from workbench.types.record import Run

SHIPPED = paths.ASSETS / "recorded" / "tour"


class Beat(BaseModel):
    """One step of a scene: a run, or the figures of a suite."""

    caption: str
    run: Run | None = None
    comparison: Comparison | None = None
    staged: str = ""
    """How the fault was brought about, where the model did not make it unaided."""


class Scene(BaseModel):
    format: Literal[1] = 1
    title: str
    optional: bool = True
    beats: list[Beat]


def scenes() -> list[Scene]:
    return [_read(path) for folder in (SHIPPED, paths.home() / "tour") for path in sorted(folder.glob("*.json"))]


def add_scene(run: Run, caption: str) -> None:
    folder = paths.home() / "tour"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WorkbenchError(f"The scene could not be saved in {folder}: {error.strerror}") from None
    scene = Scene(title=caption.strip()[:40] or run.id, beats=[Beat(caption=caption.strip() or run.verdict, run=run)])
    write_text(folder / f"{Run().id}.json", scene.model_dump_json())


def why_not_live(beat: Beat) -> str:
    run = beat.run
    if not run:
        return "A suite takes minutes: run it from the Suites tab."
    if not run.preset or run.source != "workbench" or run.preset.backend.base_url:
        return "This run did not come from the local model."
    return "" if is_at_hand(run.preset.backend) else "The model is not on this machine yet: run it once on the Bench."


def _read(path: Path) -> Scene:
    try:
        return Scene.model_validate_json(read_text(path, MAX_RECORD_BYTES))
    except ValidationError as error:
        raise InputError(f"{path}: not a scene of this version of the workbench: {name_the_field(error)}") from None
