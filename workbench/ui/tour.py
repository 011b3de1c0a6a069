"""This module is the Tour tab. It shows recorded scenes one step at a time, and can run any step live."""

from itertools import accumulate
from typing import Any

from workbench.backends.choose import open_backend
from workbench.messages import Message, say
from workbench.runs import saving
from workbench.tour.display import display_of
from workbench.tour.scenes import (
    Beat,
    Scene,
    TourFiles,
    delete_scene,
    put_back_scene,
    read_tour,
    remove_scene,
    removed_scenes,
    why_not_live,
)
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.ui.bench_access import BenchAccess
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.ui.run.view import RunView
from workbench.views.marks import Piece, pieces
from workbench.views.paste import rows_of

_PLAIN_LABELS = {
    "view.mark.seam": "tour.mark.continued",
    "view.mark.prefill": "tour.mark.prefill",
    "view.cause.max_tokens": "tour.mark.cut_by_cap",
    "findings.schema_violation.label": "tour.mark.wrong_form",
    "findings.prompt_dropped.label": "tour.mark.lost",
}
"""These marks carry an engineer's words elsewhere. A room gets plainer ones."""


class Tour(Panel):
    template = "tour/tab"

    def __init__(self, desk: Desk, bench: BenchAccess) -> None:
        super().__init__(desk, "tour", speed="1")
        self.view = RunView(desk, "tour.run", bench, share=False)
        self.place = 0
        """The index of the step on show, counted through all scenes. A step is one `Beat` of a scene."""
        self.is_live = False
        self.just_removed = ""
        """The name of the scene that was removed last, until the tour moves on."""

    def context(self) -> dict[str, Any]:
        tour = self._tour()
        steps = _steps(tour.scenes)
        place = self._place_in(tour)
        scene, beat = steps[place]
        starts = _starts(tour.scenes)
        # The main stories are counted as one tour, and each other scene by itself.
        in_stories = [at for at, (each, _) in enumerate(steps) if not each.optional]
        in_scene = [at for at, (each, _) in enumerate(steps) if each is scene]
        counted = in_scene if scene.optional else in_stories
        display = display_of(beat)
        capture = beat.run.capture if beat.run else None
        return {
            "pasted": rows_of(beat.paste, capture) if capture and beat.paste else [],
            "stories": [(each, start) for each, start in starts if not each.optional],
            "extras": [(each, start) for each, start in starts if each.optional],
            "scene": scene,
            "own_name": next((name for name, own in tour.own.items() if own is scene), ""),
            "removed": removed_scenes(),
            "beat": beat,
            "display": display,
            "reply": _plainly_marked(display.run) if display.run else [],
            "place": place,
            "progress": say("tour.place", step=counted.index(place) + 1, steps=len(counted)),
            "stories_end": place == in_stories[-1],
            "unread": tour.unread,
            "not_live": why_not_live(beat),
        }

    @action
    def go(self, place: int) -> None:
        self.view.stop()
        last_place = len(_steps(self._tour().scenes)) - 1
        self.place = max(0, min(place, last_place))
        self.is_live = False
        self.just_removed = ""

    @action
    def step(self, by: int) -> None:
        self.go(self._place_in(self._tour()) + by)

    @action
    def remove(self, name: str) -> None:
        start = self._start_of_own(name)
        removed_as = remove_scene(name)
        self.go(start - 1)
        self.just_removed = removed_as

    @action
    def put_back(self, name: str) -> None:
        self.go(self._start_of_own(put_back_scene(name)))

    @action
    def delete(self, name: str) -> None:
        delete_scene(name)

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

    def _tour(self) -> TourFiles:
        return read_tour(self.desk.language)

    def _start_of_own(self, name: str) -> int:
        tour = self._tour()
        for scene, start in _starts(tour.scenes):
            if scene is tour.own.get(name):
                return start
        raise InputError(say("tour.own.gone"))

    def _beat(self) -> Beat:
        tour = self._tour()
        _, beat = _steps(tour.scenes)[self._place_in(tour)]
        return beat

    def _place_in(self, tour: TourFiles) -> int:
        """Returns the place of the step on show. Another tab may have removed the scene that `place` was in."""
        return min(self.place, len(_steps(tour.scenes)) - 1)


def _plainly_marked(run: Run) -> list[Piece]:
    marked = []
    for attributes, text in pieces(run):
        label = attributes.get("data-label")
        plain = _PLAIN_LABELS.get(_code_of(label))
        marked.append(Piece(attributes | {"data-label": say(plain)} if plain else attributes, text))
    return marked


def _code_of(label: object) -> str:
    """Returns the code that a mark is known by: that of a cut's cause, of its only finding, or of its own label."""
    if not isinstance(label, Message):
        return ""
    match label.params:
        case {"cause": Message() as inner} | {"labels": [Message() as inner]}:
            return inner.code
    return label.code


def _steps(scenes: list[Scene]) -> list[tuple[Scene, Beat]]:
    return [(scene, beat) for scene in scenes for beat in scene.beats]


def _starts(scenes: list[Scene]) -> list[tuple[Scene, int]]:
    """Returns each scene with the place of its first step."""
    places = accumulate((len(scene.beats) for scene in scenes), initial=0)
    return list(zip(scenes, places, strict=False))
