"""This module reads the tour's scenes, the shipped ones first, and adds and removes those of the user."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, ValidationError

from workbench.backends.choose import capabilities_of
from workbench.backends.local import is_at_hand
from workbench.evals.compare import Comparison
from workbench.host import paths, privacy
from workbench.host.files import read_text, write_text
from workbench.host.scrubber import scrubbed
from workbench.messages import Language, say
from workbench.messages.stored import ModelWithMessages
from workbench.storage.store import MAX_RECORD_BYTES
from workbench.tour.figure import Figure
from workbench.tour.wording import reworded
from workbench.types.errors import InputError, WorkbenchError, about, name_the_field
from workbench.types.record import Run

_SHIPPED = paths.ASSETS / "recorded" / "tour"
_TITLE_CHARS = 40

Part = Literal["prompt", "asked", "reply", "paste", "terminal", "lost"]
"""These are the texts that a beat may show. `prompt` is the system prompt, and `lost` a conversation's lost message."""


class Beat(ModelWithMessages):
    """One step of a scene: a figure, a conversation, or a run with its paste or its search for a cause."""

    caption: str
    points_at: dict[Part, str] = Field(default_factory=dict)
    """What the caption speaks of: for a part, the last place where it has this text, or all of it if that is empty."""
    run: Run | None = None
    conversation: list[Run] = Field(default_factory=list)
    """The runs of a conversation's steps, in order."""
    figure: Figure | None = None
    comparison: Comparison | None = None
    """Two evaluations of a suite. They are shown as the figure of their correct answers."""
    paste: str = ""
    """The ticket that the run was read from."""
    terminal: str = ""
    """Commands and what they printed, to stand under the run or the conversation."""
    result: str = ""
    """What came of the step, to stand in place of the run's or the conversation's verdict."""
    staged: str = ""
    """How the fault was brought about, where the model did not make it unaided."""


class Scene(ModelWithMessages):
    format: Literal[1] = 1
    title: str
    optional: bool = True
    """The tour numbers its main scenes. An optional one gets a smaller button, with no number."""
    beats: list[Beat] = Field(min_length=1)


class TourFiles(NamedTuple):
    scenes: list[Scene]
    unread: list[str]
    """Why each file that is no scene was left out."""
    own: dict[str, Scene]
    """Those of the scenes that the user added, by the name of their file."""


def shipped_folder(language: Language) -> Path:
    return _SHIPPED / language


def first_screen_file(language: Language) -> Path:
    """Returns where the run that fills the first screen is kept."""
    ending = "" if language == "en" else f"-{language}"
    return _SHIPPED.parent / f"first-screen{ending}.json"


def read_tour(language: Language = "en") -> TourFiles:
    """Reads the scenes. One that was not recorded in this language is shown as it was recorded in English."""
    shipped = {path.name: path for each in ("en", language) for path in (_SHIPPED / each).glob("*.json")}
    unread: list[str] = []
    scenes = _read_each([shipped[name] for name in sorted(shipped)], unread)
    own = _read_each(sorted(_own_folder().glob("*.json")), unread)
    return TourFiles([*map(_in_todays_words, scenes.values()), *own.values()], unread, own)


def _in_todays_words(scene: Scene) -> Scene:
    """Takes a shipped scene's words from the catalogue, so that a caption can change without a new recording."""
    beats = [
        beat.model_copy(update={name: reworded(getattr(beat, name)) for name in ("caption", "result", "staged")})
        for beat in scene.beats
    ]
    return scene.model_copy(update={"title": reworded(scene.title), "beats": beats})


def removed_scenes() -> dict[str, Scene]:
    """Returns the scenes that can be put back, by the name of their file."""
    return _read_each(sorted(_removed_folder().glob("*.json")), unread=[])


def _own_folder() -> Path:
    return paths.home() / "tour"


def _removed_folder() -> Path:
    return _own_folder() / "removed"


def _read_each(files: list[Path], unread: list[str]) -> dict[str, Scene]:
    """Returns the scenes by the name of their file, and adds to `unread` why any file is no scene."""
    scenes = {}
    for path in files:
        try:
            scenes[path.name] = _read(path, path.lstat().st_mtime_ns)
        except InputError as error:
            unread.append(str(error))
    return scenes


@lru_cache(maxsize=64)
def _read(path: Path, _changed: int) -> Scene:
    """Reads one scene. `_changed` is the file's time, so that the cache lets an edited file be read again."""
    try:
        return Scene.model_validate_json(read_text(path, MAX_RECORD_BYTES, "strict"))
    except ValidationError as error:
        raise InputError(about(path.name, say("tour.not_a_scene", problem=name_the_field(error)))) from None


def add_scene(run: Run, caption: str) -> None:
    folder = _own_folder()
    caption = caption.strip()
    with _changing(folder):
        privacy.make_folder(folder)
    beat = Beat(caption=caption or run.verdict, run=run)
    scene = Scene(title=caption[:_TITLE_CHARS] or run.id, beats=[beat])
    # A new run's id serves as a file name, since the same run may be added twice.
    new_id = Run().id
    write_text(folder / f"{new_id}.json", scrubbed(scene).model_dump_json())


def remove_scene(name: str) -> str:
    """Sets one of the user's scenes aside, and returns the name by which it can be put back."""
    return _move(_file_in(_own_folder(), name), _removed_folder())


def put_back_scene(name: str) -> str:
    """Returns a removed scene to the tour, and returns its name there."""
    return _move(_file_in(_removed_folder(), name), _own_folder())


def delete_scene(name: str) -> None:
    """Deletes a removed scene for good."""
    with _changing(_removed_folder()):
        _file_in(_removed_folder(), name).unlink()


def _file_in(folder: Path, name: str) -> Path:
    """The name comes from a page, so it is looked up among the folder's files and never joined to a path."""
    for path in folder.glob("*.json"):
        if path.name == name:
            return path
    raise InputError(say("tour.own.gone"))


def _move(file: Path, folder: Path) -> str:
    """Moves a file without replacing another, and returns its new name."""
    target = folder / file.name
    with _changing(folder):
        privacy.make_folder(folder)
        while target.exists():
            target = target.with_stem(f"{target.stem}+")
        file.rename(target)
    return target.name


@contextmanager
def _changing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkbenchError(say("tour.not_saved", folder=str(folder), problem=error.strerror)) from None


def why_not_live(beat: Beat) -> str:
    """Returns why the beat cannot be run again on this computer, or an empty text if it can."""
    run = beat.run
    if beat.conversation:
        return say("tour.not_live.conversation")
    if not run:
        return say("tour.not_live.suite")
    if not run.preset or run.source != "workbench" or not capabilities_of(run.preset.backend).loads_weights:
        return say("tour.not_live.server")
    return "" if is_at_hand(run.preset.backend) else say("tour.not_live.no_model")
