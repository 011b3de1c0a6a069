"""This module runs shipped presets for the tour's recordings, and makes sure that a run shows what its scene tells."""

import re
from typing import Any

from workbench import api
from workbench.messages import Language
from workbench.storage.preset_files import shipped_preset
from workbench.types.preset import Preset
from workbench.types.record import Run

ONE_ROUND = {"recovery.on_cut": "fail", "recovery.retries": 0}
"""These settings switch off continuing and retrying, so that the fault stays in view."""
_SEEDS = 5
_LAST_CHARS = 16


def preset_in(language: Language, name: str) -> Preset:
    """Returns the shipped preset that asks its question in this language."""
    return shipped_preset(name if language == "en" else f"{name}-{language}")


def showing(sign: str, preset: Preset, edits: dict[str, Any] | None = None) -> Run:
    """Runs a preset with a few seeds, and returns the first run whose outcome or finding is `sign`."""
    edited = preset.edited(edits or {})
    is_greedy = edited.decode_in_use().temperature == 0
    for seed in range(1, 2 if is_greedy else _SEEDS + 1):
        run = api.run(edited, seed=seed, save=False)
        codes = [finding.code for finding in run.findings]
        if sign == run.outcome or sign in codes:
            return run
    raise SystemExit(f"No run of {preset.name} showed {sign}. The last said: {run.verdict}\n{run.text}")


def last_words(text: str) -> str:
    """Returns the end of a text, for a caption to point at. It starts after a space or a Chinese stop, if it can."""
    end = text[-_LAST_CHARS:]
    *_, whole_words = re.split("[ ，。]", end, maxsplit=1)
    return whole_words or end
