"""This module downloads models from the Hugging Face hub, into the hub client's own cache."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, model_info, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils.tqdm import tqdm

from workbench.backends.local.files.checkpoint import INDEX, SIDE_FILES, read_config, weight_files
from workbench.backends.local.files.source import OnHub, Tell, hub_folder, refusal, split_parts
from workbench.messages import say
from workbench.types.errors import WorkbenchError, about
from workbench.types.preset import BackendSettings

_LISTING_SECONDS = 15
_NOT_FOR_US = (401, 403, 404)
"""The hub answers so for a repository that is missing, private or gated."""
_DEFAULT_QUANTISATION = BackendSettings().quantisation
_USUAL_TAGS = ("Q4_K_M", "Q8_0")
"""What llama.cpp looks for, in this order, when no tag is given."""
_NO_MODEL = re.compile(r"(mmproj|imatrix|mtp-|eagle3-|dflash-|dspark-)[^/]*$")
"""GGUF files that only go with a model: its image projector, its importance matrix, and draft models."""


class Repository:
    """A model on the hub. Where the hub cannot be reached, what was downloaded before stands in for it."""

    def __init__(self, source: OnHub) -> None:
        self._source = source
        self._repo = source.repo
        with self._plain_errors():
            self._files, self._online = self._listing()

    @property
    def is_checkpoint(self) -> bool:
        has_weights = INDEX in self._files or "model.safetensors" in self._files
        return has_weights and "config.json" in self._files and not (self._source.file or self._source.tag)

    def fetch(self, quantisation: str, tell: Tell) -> Path:
        """Downloads the model, and returns its GGUF file or the folder of its checkpoint."""
        if self.is_checkpoint:
            return self.fetch_checkpoint(tell)
        parts = [self._get(file, tell) for file in self._gguf_parts(quantisation)]
        return parts[0]

    def fetch_checkpoint(self, tell: Tell) -> Path:
        read_config(self._get("config.json", tell).parent)  # Refuse before the gigabytes.
        folder = self.fetch_side_files(tell)
        for file in weight_files(folder):
            self._get(file, tell)
        return folder

    def fetch_side_files(self, tell: Tell, names: tuple[str, ...] = SIDE_FILES) -> Path:
        """Downloads those of the named files that the checkpoint has, and returns its folder."""
        for file in names:
            if file in self._files:
                self._get(file, tell)
        return self._get("config.json", tell).parent

    def bytes_to_fetch(self, quantisation: str = _DEFAULT_QUANTISATION) -> int | None:
        """Returns the size of the weights that are not downloaded yet, or None if the hub does not say."""
        if not self.is_checkpoint:
            files = self._gguf_parts(quantisation)
        elif INDEX in self._files:
            files = weight_files(self._get(INDEX, lambda *_: None).parent)
        else:
            files = ["model.safetensors"]
        with self._plain_errors():
            urls = [hf_hub_url(self._repo, file) for file in files if not self._is_cached(file)]
            sizes = [get_hf_file_metadata(url, timeout=_LISTING_SECONDS).size for url in urls]
        if None in sizes:
            return None
        return sum(size for size in sizes if size)

    def gguf_template(self) -> str | None:
        """Returns the chat template, as the hub read it from the GGUF files."""
        with self._plain_errors():
            header = model_info(self._repo, expand=["gguf"], timeout=_LISTING_SECONDS).gguf or {}
        return header.get("chat_template")

    def _gguf_parts(self, quantisation: str) -> list[str]:
        return split_parts(self._source.file or choose_gguf(self._files, self._source, quantisation))

    def _get(self, file: str, tell: Tell) -> Path:
        if file not in self._files:
            raise refusal(say("models.file_missing", repo=self._repo, file=file))
        with self._plain_errors():
            bar = _progress_bar(file, tell)
            return Path(hf_hub_download(self._repo, file, local_files_only=not self._online, tqdm_class=bar))

    def _is_cached(self, file: str) -> bool:
        return isinstance(try_to_load_from_cache(self._repo, file), str)

    def _listing(self) -> tuple[list[str], bool]:
        """Returns the repository's files, and whether the hub answered."""
        try:
            files = model_info(self._repo, timeout=_LISTING_SECONDS).siblings or []
            return [file.rfilename for file in files], True
        except (httpx2.HTTPError, OSError):
            snapshots = hub_folder(self._repo) / "snapshots"
            names: set[str] = set()
            for snapshot in snapshots.glob("*"):
                names.update(file.relative_to(snapshot).as_posix() for file in snapshot.rglob("*"))
            cached = sorted(filter(self._is_cached, names))
            if not any(name.endswith((".gguf", ".safetensors")) for name in cached):
                raise
            return cached, False

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Turns the hub client's errors into the workbench's own, with a message for the user."""
        try:
            yield
        except HFValidationError:
            raise refusal(say("models.bad_hub_name", repo=repr(self._repo))) from None
        except (httpx2.HTTPError, ConnectionError) as error:
            status = error.response.status_code if isinstance(error, HfHubHTTPError) else None
            if status in _NOT_FOR_US:
                raise refusal(say("models.hub_refused", repo=self._repo, status=status)) from None
            cause = " ".join(str(error).split()) or type(error).__name__
            failure = say("models.download_failed", repo=self._repo, cause=cause)
            raise WorkbenchError(about("backend.model", failure)) from None


def choose_gguf(files: list[str], source: OnHub, quantisation: str) -> str:
    """Returns the file that llama.cpp would take. A `quantisation` other than the default is tried first."""
    models = sorted({split_parts(file)[0] for file in files if file.endswith(".gguf") and not _NO_MODEL.search(file)})
    if not models:
        raise refusal(say("models.no_weights", repo=source.repo))
    tags = list(_USUAL_TAGS)
    if source.tag:
        tags = [source.tag]
    elif quantisation != _DEFAULT_QUANTISATION:
        tags.insert(0, quantisation)
    for tag in tags:
        # Q4_0 must not match Q4_0_4_8, nor F16 match BF16.
        named = re.compile(rf"(?<![a-z0-9])f?{re.escape(tag)}[.-]", re.IGNORECASE)
        for model in models:
            if named.search(model):
                return model
    if source.tag:
        raise refusal(say("models.no_such_tag", repo=source.repo, tag=source.tag, files=models[:30]))
    return models[0]


def _progress_bar(file: str, tell: Tell) -> type[tqdm]:
    """Returns a progress bar for the hub's client that reports to `tell`, and draws nothing."""

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"disable": False, "file": io.StringIO(), "name": None}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

        def display(self, *_arguments: Any, **_options: Any) -> None:
            if self.total:
                message = say("models.downloading", file=file, done=self.n / 1e6, total=self.total / 1e6)
                tell(message, min(1, self.n / self.total))
            else:
                tell(say("models.downloading_unsized", file=file, done=self.n / 1e6), None)

    return Bar
