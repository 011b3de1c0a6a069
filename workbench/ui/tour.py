"""This module is the Tour tab. It shows recorded scenes one step at a time, and can run any step live."""

from typing import Any

from workbench.backends.choose import open_backend
from workbench.messages import say
from workbench.runs import saving
from workbench.tour.scenes import Beat, Scene, read_tour, why_not_live
from workbench.types.errors import InputError
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.view import RunView
from workbench.views.paste import rows_of


class Tour(Panel):
    template = "tour"

    def __init__(self, desk: Desk, bench: BenchAccess) -> None:
        super().__init__(desk, "tour", speed="4")
        self.view = RunView(desk, "tour.run", bench, share=False)
        self.place = 0
        """The index of the step on show, counted through all scenes. A step is one `Beat` of a scene."""
        self.is_live = False

    def context(self) -> dict[str, Any]:
        scenes, unread = read_tour()
        steps = _steps(scenes)
        place = min(self.place, len(steps) - 1)
        # Each scene starts at the place that follows all the steps of the scenes before it.
        starts = [sum(len(scene.beats) for scene in scenes[:number]) for number in range(len(scenes))]
        scene, beat = steps[place]
        capture = beat.run.capture if beat.run else None
        return {
            "pasted": rows_of(beat.paste, capture) if capture and beat.paste else [],
            "starts": list(zip(scenes, starts, strict=True)),
            "scene": scene,
            "beat": beat,
            "place": place,
            "steps": len(steps),
            "unread": unread,
            "not_live": why_not_live(beat),
        }

    @action
    def go(self, place: int) -> None:
        self.view.stop()
        last_place = len(_steps(read_tour().scenes)) - 1
        self.place = max(0, min(place, last_place))
        self.is_live = False

    @action
    def step(self, by: int) -> None:
        self.go(self.place + by)

    @action
    def warm(self) -> None:
        """Loads the step's model, if it is on this machine, so that a live run starts at once."""
        beat = self._beat()
        preset = beat.run.preset if beat.run else None
        if preset and not why_not_live(beat):
            self.start(say("tour.run_live"), lambda stop: open_backend(preset.backend).prepare(stop))

    @action
    def live(self) -> None:
        beat = self._beat()
        preset = beat.run.preset if beat.run else None
        reason = why_not_live(beat)
        if reason or preset is None:
            raise InputError(reason)
        self.is_live = True
        self.view.play(say("tour.run_live"), lambda stop: saving.start(preset, open_backend(preset.backend), stop))

    def _beat(self) -> Beat:
        steps = _steps(read_tour().scenes)
        _, beat = steps[min(self.place, len(steps) - 1)]
        return beat


def _steps(scenes: list[Scene]) -> list[tuple[Scene, Beat]]:
    return [(scene, beat) for scene in scenes for beat in scene.beats]
