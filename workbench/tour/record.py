"""This program records the tour and the first screen on real models: `python -m workbench.tour.record [SCENE...]`."""

import json
import sys
from collections.abc import Callable
from threading import Event
from typing import Any

from workbench import api
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.evals.compare import Comparison, compare
from workbench.evals.runner import Pace
from workbench.evals.suites.suite import load_suite
from workbench.evals.variants import variants
from workbench.host.files import write_text
from workbench.messages import say
from workbench.storage.preset_files import shipped_preset
from workbench.tour.scenes import Beat, Scene, first_screen_file, shipped_folder
from workbench.tour.ticket import ticket_scene
from workbench.types.record import Run

_SUITE_CASES = 40
_SEEDS = 5
_ONE_ROUND = {"recovery.on_cut": "fail", "recovery.retries": 0}
"""These settings switch off continuing and retrying, so that the fault stays in view."""


def _showing(sign: str, preset: str, **edits: Any) -> Run:
    """Runs a shipped preset with a few seeds, and returns the first run whose outcome or finding is `sign`."""
    for seed in range(1, _SEEDS + 1):
        run = api.run(shipped_preset(preset), seed=seed, settings=edits)
        codes = [finding.code for finding in run.findings]
        if sign == run.outcome or sign in codes:
            return run
    raise SystemExit(f"No run of {preset} showed {sign}. The last said: {run.verdict}")


def _cut() -> Scene:
    """Records a reply that is cut, and the same one continued. The second is also written as the first screen."""
    cut = _showing("truncated", "json-article", **_ONE_ROUND)
    joined = _showing("data", "json-article")
    write_text(first_screen_file("en"), joined.model_dump_json())
    beats = [Beat(caption=say("tour.cut.fault"), run=cut), Beat(caption=say("tour.cut.fix"), run=joined)]
    return Scene(title=say("tour.cut.title"), optional=False, beats=beats)


def _leak() -> Scene:
    """Records a call that leaks into the text, its fix, and a comparison of presets on a suite."""
    leaky = _showing("tag_as_example", "tool-manual", **_ONE_ROUND)
    fixed = _showing("calls", "tool-contract")
    tuned = shipped_preset("tool-tuned")
    alike = _ONE_ROUND | {"backend": tuned.backend.model_dump(), "decode.tool.seed": 1}
    presets = [preset.edited(alike) for preset in (shipped_preset("tool-manual"), tuned)]
    suite = load_suite("everyday").narrowed(language="en")
    without_tools = {case.id for case in suite if not case.tools}
    suite = suite.without(without_tools).narrowed(sample=_SUITE_CASES)
    *_, comparison = compare(variants(presets), suite, Event(), Pace())
    assert isinstance(comparison, Comparison)
    beats = [
        Beat(caption=say("tour.leak.fault"), run=leaky),
        Beat(caption=say("tour.leak.fix"), run=fixed),
        Beat(caption=say("tour.leak.proof", cases=_SUITE_CASES), comparison=comparison),
    ]
    return Scene(title=say("tour.leak.title"), optional=False, beats=beats)


def _lie() -> Scene:
    """Stages a server that reports "stop" for a reply that was really cut at the cap."""
    real = _showing("truncated", "plain", **_ONE_ROUND, **{"decode.chat.max_tokens": 32})
    round_ = real.rounds[0]
    position = 0
    events: list[tuple[float, object]] = []
    for seconds, _, chars in round_.chunks:
        piece = round_.text[position : position + chars]
        events.append((seconds, {"choices": [{"delta": {"content": piece}}]}))
        position += chars
    usage = round_.usage.model_dump(include={"prompt_tokens", "completion_tokens"})
    events.append((round_.seconds, {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}))
    request = {"model": real.model.label, "messages": [{"role": "user", "content": real.asked}], "max_tokens": 32}
    stream = [(seconds, f"data: {json.dumps(body)}\n\n".encode()) for seconds, body in events]
    (run,) = runs_of(Exchange("staged stream", request=request, response=stream), "import")
    beat = Beat(caption=say("tour.lie.fault"), run=run, staged=say("tour.lie.staged"))
    return Scene(title=say("tour.lie.title"), beats=[beat])


def _other_leaks() -> Scene:
    """Stages three more kinds of leak, each by a prefill that starts the reply with the fault."""
    starts = {
        "fullwidth_symbols": "＜tool_call＞",
        "tag_as_example": "For example, a call would look like this: <tool_call>",
        "reasoning_leak": "The user wants to track a parcel.</think>\n",
    }
    beats = []
    for code, start in starts.items():
        run = _showing(code, "tool-contract", **_ONE_ROUND, **{"remedies.prefill": start})
        beats.append(Beat(caption=say(f"tour.leaks.{code}"), run=run, staged=say("tour.leaks.staged")))
    return Scene(title=say("tour.leaks.title"), beats=beats)


def _stop() -> Scene:
    """Stages a call that a stop string cuts at its first closing brace."""
    run = _showing("cut_by_stop", "tool-contract", **_ONE_ROUND, **{"decode.tool.stop": ["}"]})
    beat = Beat(caption=say("tour.stop.fault"), run=run, staged=say("tour.stop.staged"))
    return Scene(title=say("tour.stop.title"), beats=[beat])


def _half() -> Scene:
    """Stages half a call, by a cap that is a few tokens short of the whole one."""
    whole = _showing("calls", "tool-contract")
    cap = len(whole.rounds[0].token_ids) - 8
    run = _showing("truncated", "tool-contract", **_ONE_ROUND, **{"decode.tool.max_tokens": cap})
    beat = Beat(caption=say("tour.half.fault"), run=run, staged=say("tour.half.staged"))
    return Scene(title=say("tour.half.title"), beats=[beat])


_SCENES: dict[str, Callable[[], Scene]] = {
    "1-cut": _cut,
    "2-leak": _leak,
    "3-ticket": ticket_scene,
    "4-lie": _lie,
    "5-leaks": _other_leaks,
    "6-stop": _stop,
    "7-half": _half,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or _SCENES:
        print(f"Recording {name}", flush=True)
        write_text(shipped_folder("en") / f"{name}.json", _SCENES[name]().model_dump_json())
