"""This module holds what the page starts with: the preset and the options that the command was given."""

from dataclasses import dataclass
from typing import Self

from workbench.host import paths
from workbench.storage.preset_files import load_preset
from workbench.storage.store import load_run
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset
from workbench.types.record import Run

RECORDED = paths.ASSETS / "recorded" / "first-screen.json"


@dataclass(frozen=True)
class Launch:
    preset: Preset
    options: Options
    """They also override each preset that is opened later."""
    recorded: Run
    """The run that ships with the workbench, and fills the first screen."""
    replay: Run | None
    """The stored run that the command asked to replay."""
    demo: bool = False
    is_specific: bool = False
    """Whether the command named a preset or a run to replay, or gave options. These then win over stored drafts."""
    has_password: bool = False

    @classmethod
    def of(cls, preset: str, options: Options, replay: str | None = None, *, demo: bool = False) -> Self:
        recorded = load_run(str(RECORDED))
        assert recorded.preset
        chosen = with_options(load_preset(preset or recorded.preset.name), options)
        has_options = any(value not in (None, [], {}) for value in options.values())
        is_specific = bool(preset or replay or has_options)
        run_to_replay = load_run(replay) if replay else None
        return cls(chosen, options, recorded, run_to_replay, demo, is_specific)
