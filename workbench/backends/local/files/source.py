"""This module finds what `backend.model` names, and what of it is on disk. It never touches the network."""

import hashlib
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from workbench.host import paths
from workbench.messages import say
from workbench.types.errors import InputError, about

Tell = Callable[[str, float | None], None]
"""Takes a progress message and its fraction."""

_WORD = r"\w[\w.-]{0,95}"
_HUB_NAME = re.compile(
    rf"""
    (?P<repo> {_WORD} / {_WORD} )       # owner/name
    (?: : (?P<tag> {_WORD} )            # owner/name:Q4_K_M
      | / (?P<file> .+ \.gguf )         # owner/name/folder/model.gguf
    )?
    """,
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
# This matches the end of model-00001-of-00003.gguf.
_SPLIT = re.compile(r"-\d{5}-of-(?P<count>\d{5})\.gguf$")


def refusal(cause: str) -> InputError:
    """Returns an error, for the caller to raise, that blames the setting `backend.model`."""
    return InputError(about("backend.model", cause))


def unconvertible(cause: str) -> InputError:
    return refusal(say("models.use_a_gguf", cause=cause))


@dataclass(frozen=True)
class OnHub:
    """This is a model's name on the hub. A `tag` such as Q4_K_M, or a `file`, picks one GGUF of the repository."""

    repo: str
    tag: str | None
    file: str | None


def locate(model: str) -> Path | OnHub:
    """Returns the file or folder if it exists, or else the name on the hub. Raises InputError if it is neither."""
    try:
        path = Path(model).expanduser()
        if path.exists():
            return path.absolute()
    except (OSError, RuntimeError) as error:
        cause = str(getattr(error, "strerror", error))
        raise refusal(say("models.cannot_open", model=repr(model[:200]), cause=cause)) from None
    name = _HUB_NAME.fullmatch(model)
    if not name or _is_meant_as_path(name, path):
        raise refusal(say("models.no_such_model", model=repr(model[:200])))
    return OnHub(**name.groupdict())


def _is_meant_as_path(name: re.Match[str], path: Path) -> bool:
    """Whether a text in the shape of a hub name is rather the path of a missing file, such as `models/a.gguf`."""
    if name["repo"].lower().endswith(".gguf") or ".." in name.string:
        return True
    return bool(name["file"]) and path.parent.is_dir()


def split_parts(file: str) -> list[str]:
    """Returns all the files of a split GGUF, given any of them. A whole file is its own only part."""
    split = _SPLIT.search(file)
    if not split:
        return [file]
    stem = file[: split.start()]
    count = split["count"]
    parts = [f"{stem}-{part:05}-of-{count}.gguf" for part in range(1, int(count) + 1)]
    return parts or [file]


@dataclass(frozen=True)
class Slot:
    """The place in the cache for one model at one quantisation."""

    folder: Path

    @property
    def converted(self) -> Path:
        return self.folder / f"{self.folder.name}.gguf"

    @property
    def pointer(self) -> Path:
        """The path of a text file that says where a downloaded GGUF lies in the hub's own cache."""
        return self.folder / "downloaded.txt"

    @property
    def scratch(self) -> Path:
        """Unfinished files. Only the holder of the lock writes here."""
        return self.folder / "unfinished"

    def lock(self) -> FileLock:
        return FileLock(self.folder / "lock")

    def finished(self) -> Path | None:
        """Returns the GGUF file that is ready to load, if there is one."""
        if self.converted.is_file():
            return self.converted
        if self.pointer.is_file():
            parts = [Path(part) for part in split_parts(self.pointer.read_text("utf-8"))]
            return parts[0] if all(part.is_file() for part in parts) else None
        return None


def slot_for(source: Path | OnHub, quantisation: str) -> Slot:
    if isinstance(source, OnHub):
        owner, name = source.repo.split("/")
        variant = quantisation
        if source.file:
            variant = _digest(source.file)
        elif source.tag:
            variant = f"tag-{source.tag.upper()}"
        return Slot(paths.cache() / "models" / owner / f"{name}-{variant}")
    # A folder that was edited, as by more training, is converted afresh.
    held = source.iterdir() if source.is_dir() else [source]
    files = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in held if file.is_file()]
    state = _digest(repr((source.resolve(), sorted(files))))
    return Slot(paths.cache() / "models" / "from-folders" / f"{source.name[:60]}-{state}-{quantisation}")


def hub_folder(repo: str) -> Path:
    """Returns the repo's place in the hub's own cache."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")


def clear_leftovers(source: Path | OnHub) -> None:
    """Removes what killed set-ups left behind. Running ones hold their locks, and are left alone."""
    for scratch in paths.cache().glob("models/*/*/unfinished"):
        with suppress(OSError), Slot(scratch.parent).lock().acquire(blocking=False):
            shutil.rmtree(scratch)
    if isinstance(source, OnHub):
        # The hub's client never resumes these, nor removes them.
        folder = hub_folder(source.repo)
        for part in folder.glob("blobs/*.incomplete"):
            lock = FileLock(folder.parent / ".locks" / folder.name / f"{part.name.partition('.')[0]}.lock")
            with suppress(OSError), lock.acquire(blocking=False):
                part.unlink()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
