"""This module holds what the page starts with: the preset and the options that the command was given."""

from dataclasses import dataclass, replace
from typing import Self

from workbench.messages import Language
from workbench.storage.preset_files import load_preset
from workbench.storage.store import load_run
from workbench.tour.scenes import first_screen_file
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset
from workbench.types.record import Run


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
    opens_the_recorded_preset: bool = False
    """Whether the command named neither a preset nor a run to replay."""

    @classmethod
    def of(cls, preset: str, options: Options, replay: str | None = None, *, demo: bool = False) -> Self:
        recorded = load_run(str(first_screen_file("en")))
        assert recorded.preset
        chosen = with_options(load_preset(preset or recorded.preset.name), options)
        has_options = any(value not in (None, [], {}) for value in options.values())
        is_specific = bool(preset or replay or has_options)
        run_to_replay = load_run(replay) if replay else None
        return cls(
            chosen,
            options,
            recorded,
            run_to_replay,
            demo,
            is_specific,
            opens_the_recorded_preset=not (preset or replay),
        )

    def in_language(self, language: Language) -> Self:
        """Returns the launch with the first screen of this language, unless the command said what to open."""
        file = first_screen_file(language)
        if not (self.opens_the_recorded_preset and file.exists()):
            return self
        recorded = load_run(str(file))
        assert recorded.preset
        if recorded.id == self.recorded.id:
            return self
        return replace(self, recorded=recorded, preset=with_options(load_preset(recorded.preset.name), self.options))
