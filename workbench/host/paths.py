"""Where the user's data, the model cache and the shipped files live."""

import os
from pathlib import Path

import platformdirs

_APP = "llm-output-workbench"
_PACKAGE = Path(__file__).parents[1]
# A wheel holds presets and assets inside the package; a checkout keeps them beside it.
_SHIPPED = _PACKAGE if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent

PRESETS = _SHIPPED / "presets"
ASSETS = _SHIPPED / "assets"


def home() -> Path:
    """History and saved presets."""
    return Path(os.environ.get("WORKBENCH_HOME") or platformdirs.user_data_dir(_APP)).expanduser()


def cache() -> Path:
    """What can be fetched or made again: converted models and tiktoken's encodings."""
    return Path(os.environ.get("WORKBENCH_CACHE") or platformdirs.user_cache_dir(_APP)).expanduser()
