"""This module loads tiktoken's encodings, to count tokens for OpenAI's models.

tiktoken downloads with no time-out, so each encoding loads on a thread that nobody has to wait for.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Thread

import tiktoken

from workbench.host import paths

_SOURCE = "https://openaipublic.blob.core.windows.net/encodings/{name}.tiktoken"


@dataclass
class EncodingLoad:
    done: Event = field(default_factory=Event)
    encoding: tiktoken.Encoding | None = None


_loads: dict[str, EncodingLoad] = {}


def load_encoding(model: str, *, may_download: bool) -> EncodingLoad | None:
    """Starts to load the model's encoding, once, and returns that load.

    It returns None unless the model is OpenAI's, and its encoding is cached or may be downloaded.
    """
    try:
        name = tiktoken.encoding_name_for_model(model.removeprefix("openai/"))
    except KeyError:
        return None
    folder = Path(os.environ.get("TIKTOKEN_CACHE_DIR") or paths.cache() / "tiktoken")
    url = _SOURCE.format(name=name)
    cached = folder / hashlib.sha1(url.encode()).hexdigest()  # This is how tiktoken names its files.
    if name not in _loads and (may_download or cached.exists()):
        os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)  # Its only setting for the folder.
        _loads[name] = EncodingLoad()
        Thread(target=_load, args=(name, _loads[name]), name="workbench-tiktoken", daemon=True).start()
    return _loads.get(name)


def _load(name: str, loading: EncodingLoad) -> None:
    try:
        with suppress(OSError, ValueError):
            loading.encoding = tiktoken.get_encoding(name)
    finally:
        loading.done.set()
