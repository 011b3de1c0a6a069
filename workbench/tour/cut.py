"""This module records the story of a cut answer, and the first screen, which is that story's second run."""

from workbench import api
from workbench.host.files import write_text
from workbench.messages import Language, say
from workbench.tour.scenes import Beat, Scene, first_screen_file
from workbench.tour.takes import ONE_ROUND, last_words, preset_in, showing
from workbench.types.record import Run


def cut_scene(language: Language) -> Scene:
    """Records a reply that is cut, and the same one continued. The second is also written as the first screen."""
    preset = preset_in(language, "json-article")
    cut = showing("truncated", preset, ONE_ROUND)
    assert cut.preset
    joined = api.run(preset, seed=cut.preset.decode_in_use().seed, save=False)
    if joined.outcome != "data" or not joined.text.startswith(cut.text):
        raise SystemExit(f"The reply that was cut was not finished:\n{cut.text}\n{joined.text}")
    write_text(first_screen_file(language), joined.model_dump_json())
    return _told(cut, joined)


def _told(cut: Run, joined: Run) -> Scene:
    end = last_words(cut.text)
    rest = joined.text.removeprefix(cut.text)
    beats = [
        Beat(caption=say("tour.cut.fault"), run=cut, points_at={"reply": end}, result=say("tour.cut.broken")),
        Beat(caption=say("tour.cut.fix"), run=joined, points_at={"reply": rest}, result=say("tour.cut.whole")),
    ]
    return Scene(title=say("tour.cut.title"), optional=False, beats=beats)
