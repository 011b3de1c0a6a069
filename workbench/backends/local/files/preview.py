"""This module tells what can be known of a model before its weights are downloaded or loaded."""

import importlib.util
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from workbench.backends.local.files.checkpoint import TEMPLATE_FILES, chat_templates
from workbench.backends.local.files.source import OnHub, locate, refusal, slot_for, split_parts
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import BackendSettings

# The presets' own models, so that the page can open without asking the hub anything.
_WEIGHTS_BYTES = {
    "ibm-granite/granite-4.0-350m": 704_786_224,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 269_060_552,
    "HuggingFaceTB/SmolLM2-360M-Instruct": 723_674_912,
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": 3_422_777_952,
}


def installation_problem() -> str:
    """Returns why no local model can run here and what to do about it, or an empty text."""
    return "" if importlib.util.find_spec("llama_cpp") else say("local.not_installed")


def is_at_hand(settings: BackendSettings) -> bool:
    """Whether the model loads with nothing to install, download or convert."""
    with suppress(InputError, OSError):
        if installation_problem():
            return False
        return bool(_gguf_on_disk(locate(settings.model), settings.quantisation))
    return False


def download_size(settings: BackendSettings, *, ask_hub: bool = False) -> int | None:
    """Returns the bytes that a run would download first, or None if unknown. Only `ask_hub` uses the network."""
    try:
        if settings.base_url or installation_problem():
            return 0
        source = locate(settings.model)
        if not isinstance(source, OnHub) or _gguf_on_disk(source, settings.quantisation):
            return 0
        from huggingface_hub import try_to_load_from_cache

        from workbench.backends.local.files.hub import Repository

        needed = split_parts(source.file or "model.safetensors")
        if not source.tag and all(isinstance(try_to_load_from_cache(source.repo, file), str) for file in needed):
            return 0
        if settings.model in _WEIGHTS_BYTES:
            return _WEIGHTS_BYTES[settings.model]
        return Repository(source).bytes_to_fetch(settings.quantisation) if ask_hub else None
    except InputError:
        return 0
    except (WorkbenchError, OSError, ValueError):
        return None


def chat_template(model: str) -> str | None:
    """Returns the template that the model is prompted with when it has tools. No weights are fetched."""
    source = locate(model)
    if isinstance(source, OnHub):
        from workbench.backends.local.files.hub import Repository

        repository = Repository(source)
        if repository.is_checkpoint:
            source = repository.fetch_side_files(lambda *_: None, TEMPLATE_FILES)
        elif downloaded := _gguf_on_disk(source, BackendSettings().quantisation):
            source = downloaded
        else:
            return repository.gguf_template()
    templates = chat_templates(source) if source.is_dir() else _gguf_templates(source, source.stat().st_mtime_ns)
    return templates.get("tool_use") or templates.get("default")


@lru_cache(8)
def _gguf_templates(file: Path, _modified: int) -> dict[str, str]:
    """Returns the file's templates by name. `_modified` keeps the cache from answering for an older file."""
    from gguf import GGUFReader

    try:
        fields = GGUFReader(split_parts(str(file))[0]).fields
    except (OSError, ValueError, IndexError, KeyError):
        raise refusal(say("local.cannot_load", path=str(file), cause=say("local.not_gguf"))) from None
    keys = {"default": "tokenizer.chat_template", "tool_use": "tokenizer.chat_template.tool_use"}
    return {name: str(fields[key].contents()) for name, key in keys.items() if key in fields}


def _gguf_on_disk(source: Path | OnHub, quantisation: str) -> Path | None:
    if isinstance(source, Path) and source.is_file():
        return source
    return slot_for(source, quantisation).finished()
