"""This module records the story of a cut answer, and the first screen, which is that story's second run."""

from workbench.host.files import write_text
from workbench.messages import Language, say
from workbench.tour.scenes import Beat, Scene, first_screen_file
from workbench.tour.takes import ONE_ROUND, preset_in, showing

_LAST_CHARS = 12


def cut_scene(language: Language) -> Scene:
    """Records a reply that is cut, and the same one continued. The second is also written as the first screen."""
    preset = preset_in(language, "json-article")
    cut = showing("truncated", preset, ONE_ROUND)
    joined = showing("data", preset)
    if not joined.text.startswith(cut.text):
        raise SystemExit(f"The continued reply is not the one that was cut:\n{cut.text}\n{joined.text}")
    write_text(first_screen_file(language), joined.model_dump_json())
    beats = [
        Beat(caption=say("tour.cut.fault"), run=cut, points_at={"reply": cut.text[-_LAST_CHARS:]}),
        Beat(caption=say("tour.cut.fix"), run=joined, points_at={"reply": joined.text.removeprefix(cut.text)}),
    ]
    return Scene(title=say("tour.cut.title"), optional=False, beats=beats)
