"""Downloads from the Hugging Face hub, into its own cache."""

import io
import re
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache
from huggingface_hub.errors import HfHubHTTPError, HFValidationError
from huggingface_hub.utils.tqdm import tqdm

from workbench.backends.local.files.checkpoint import INDEX, SIDE_FILES, read_config, weight_files
from workbench.backends.local.files.source import OnHub, Tell, hub_folder, refusal, split_parts
from workbench.types.errors import WorkbenchError

_LISTING_SECONDS = 15
_NOT_FOR_US = (401, 403, 404)


def fetch(source: OnHub, quantisation: str, tell: Tell) -> Path:
    """A GGUF file, or the folder of a checkpoint."""
    tell(f"Looking up {source.repo}", None)
    try:
        files, online = _listing(source.repo)

        def get(file: str) -> Path:
            if file not in files:
                raise refusal(f"{source.repo} has no file {file}")
            return Path(hf_hub_download(source.repo, file, local_files_only=not online, tqdm_class=_bar(file, tell)))

        is_checkpoint = "config.json" in files and (INDEX in files or "model.safetensors" in files)
        if source.file or source.tag or not is_checkpoint:
            first, *_ = map(get, split_parts(source.file or _choose(files, source, quantisation)))
            return first
        folder = get("config.json").parent
        read_config(folder)  # Refuse before the gigabytes.
        for file in SIDE_FILES:
            if file in files:
                get(file)
        for file in weight_files(folder):
            get(file)
        return folder
    except HFValidationError:
        raise refusal(f"{source.repo!r} is not a valid hub name") from None
    except httpx2.HTTPError as error:
        if isinstance(error, HfHubHTTPError) and (status := error.response.status_code) in _NOT_FOR_US:
            raise refusal(
                f"{source.repo} is no file or folder here, and the hub answered {status} for it; "
                "check the name, and set HF_TOKEN if the model is private or gated"
            ) from None
        cause = " ".join(str(error).split()) or type(error).__name__
        raise WorkbenchError(f"backend.model: {source.repo} could not be downloaded: {cause}") from None


def _listing(repo: str) -> tuple[list[str], bool]:
    """The repo's files, and whether the hub answered. If not, those that were downloaded before."""
    try:
        return [file.rfilename for file in model_info(repo, timeout=_LISTING_SECONDS).siblings or []], True
    except (httpx2.HTTPError, OSError):
        snapshots = hub_folder(repo) / "snapshots"
        names = {file.relative_to(one).as_posix() for one in snapshots.glob("*") for file in one.rglob("*")}
        cached = sorted(name for name in names if isinstance(try_to_load_from_cache(repo, name), str))
        if not any(name.endswith((".gguf", ".safetensors")) for name in cached):
            raise
        return cached, False


def _choose(files: list[str], source: OnHub, quantisation: str) -> str:
    ggufs = sorted({split_parts(file)[0] for file in files if file.lower().endswith(".gguf") and "mmproj" not in file})
    if not ggufs:
        wanted = "no GGUF file" if source.tag else "neither a GGUF file nor config.json with safetensors weights"
        raise refusal(f"{source.repo} holds {wanted}")
    tag = source.tag or quantisation
    # Q4_0 must not match Q4_0_4_8, nor F16 match BF16.
    named = re.compile(rf"(?<![a-z0-9])f?{re.escape(tag)}(?!\w)", re.IGNORECASE)
    matching = [file for file in ggufs if named.search(file)]
    if len(matching) == 1:
        return matching[0]
    if len(ggufs) == 1 and not source.tag:
        return ggufs[0]
    raise refusal(
        f"{source.repo} has {len(matching) or 'no'} {tag} files; "
        f"name one as {source.repo}/FILE, from: {', '.join((matching or ggufs)[:30])}"
    )


def _bar(file: str, tell: Tell) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options |= {"disable": False, "file": io.StringIO(), "name": None}
            super().__init__(*arguments, **options)  # type: ignore[no-untyped-call]

        def display(self, *_arguments: Any, **_options: Any) -> None:
            of = f" of {self.total / 1e6:,.0f}" if self.total else ""
            tell(f"Downloading {file}: {self.n / 1e6:,.0f}{of} MB", min(1, self.n / self.total) if self.total else None)

    return Bar
