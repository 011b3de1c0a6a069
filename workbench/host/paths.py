"""This module says where the user's data, the model cache and the shipped files live."""

import os
from pathlib import Path

import platformdirs

from workbench.host import privacy

_APP = "llm-output-workbench"
_PACKAGE = Path(__file__).parents[1]
# A wheel holds presets and assets inside the package; a checkout keeps them beside it.
_SHIPPED = _PACKAGE if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent

PRESETS = _SHIPPED / "presets"
ASSETS = _SHIPPED / "assets"


def home() -> Path:
    """Gives the folder of all that is stored. If it exists, it is first closed to the machine's other users."""
    folder = Path(os.environ.get("WORKBENCH_HOME") or platformdirs.user_data_dir(_APP)).expanduser()
    privacy.close_home(folder)
    return folder


def is_in_home(path: Path) -> bool:
    """Says whether a path lies in the home, as it is written or where its links lead."""
    folder = home()
    return path.absolute().is_relative_to(folder.absolute()) or path.resolve().is_relative_to(folder.resolve())


def cache() -> Path:
    """Gives the folder of what can be fetched or made again: converted models and tiktoken's encodings."""
    return Path(os.environ.get("WORKBENCH_CACHE") or platformdirs.user_cache_dir(_APP)).expanduser()
