"""This program records the tour and the first screen on real models, in English and in Chinese.

Run `python -m workbench.tour.record [SCENE...]`, where `1-cut` names a scene in both languages and `zh/1-cut` in one.
"""

import sys
from collections.abc import Callable

from workbench.host.files import write_text
from workbench.messages import LANGUAGES, Language
from workbench.tour.agent import agent_scene
from workbench.tour.cut import cut_scene
from workbench.tour.leak import leak_scene
from workbench.tour.scenes import Scene, shipped_folder
from workbench.tour.short_scenes import half_scene, lie_scene, other_leaks_scene, stop_scene
from workbench.tour.ticket import ticket_scene

_SCENES: dict[str, Callable[[Language], Scene]] = {
    "1-cut": cut_scene,
    "2-leak": leak_scene,
    "3-agent": agent_scene,
    "4-lie": lie_scene,
    "5-leaks": other_leaks_scene,
    "6-stop": stop_scene,
    "7-half": half_scene,
    "8-ticket": ticket_scene,
}


def record(wanted: list[str]) -> None:
    """Records the scenes that are named, or all of them."""
    for name in wanted or _SCENES:
        only_in, _, scene = name.rpartition("/")
        if scene not in _SCENES or only_in not in ("", *LANGUAGES):
            raise SystemExit(f"There is no scene {name}. The scenes are {', '.join(_SCENES)}.")
        for language in LANGUAGES:
            if only_in in ("", language):
                print(f"Recording {language}/{scene}", flush=True)
                folder = shipped_folder(language)
                folder.mkdir(exist_ok=True)
                write_text(folder / f"{scene}.json", _SCENES[scene](language).model_dump_json())


if __name__ == "__main__":
    record(sys.argv[1:])
