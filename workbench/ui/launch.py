"""What the page starts with."""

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
    replay: Run | None
    demo: bool = False
    is_specific: bool = False
    """The command named a preset or gave options."""
    has_password: bool = False

    @classmethod
    def of(cls, preset: str, options: Options, replay: str | None = None, *, demo: bool = False) -> Self:
        recorded = load_run(str(RECORDED))
        assert recorded.preset
        chosen = with_options(load_preset(preset or recorded.preset.name), options)
        is_specific = bool(preset or replay) or any(value not in (None, [], {}) for value in options.values())
        return cls(chosen, options, recorded, load_run(replay) if replay else None, demo, is_specific)
