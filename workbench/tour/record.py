"""Records the tour and the first screen again, on real models: `python -m workbench.tour.record [SCENE...]`."""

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
from workbench.storage.preset_files import shipped_preset
from workbench.tour.scenes import SHIPPED, Beat, Scene
from workbench.types.errors import WorkbenchError
from workbench.types.record import Run

_SUITE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_SUITE_CASES = 20
_SEEDS = 5
_ONE_ROUND = {"recovery.on_cut": "fail", "recovery.retries": 0}


def _showing(sign: str, preset: str, **edits: Any) -> Run:
    """The first run, of a few seeds, that has this outcome or finding."""
    for seed in range(1, _SEEDS + 1):
        run = api.run(shipped_preset(preset), seed=seed, settings=edits)
        if sign in (run.outcome, *(found.code for found in run.findings)):
            return run
    raise WorkbenchError(f"No run of {preset} showed {sign}. The last said: {run.verdict}")


def _cut() -> Scene:
    cut, joined = _showing("truncated", "json-article", **_ONE_ROUND), _showing("data", "json-article")
    write_text(SHIPPED.parent / "first-screen.json", joined.model_dump_json())
    beats = [
        Beat(caption="The app asks for an article as JSON. The cap ends it half-way, and half is of no use.", run=cut),
        Beat(caption="The workbench goes on from the very token where it was cut, then checks the whole.", run=joined),
    ]
    return Scene(title="Cut by the cap", optional=False, beats=beats)


def _leak() -> Scene:
    leaky, fixed = _showing("tag_as_example", "tool-manual", **_ONE_ROUND), _showing("calls", "tool-contract")
    beats = [
        Beat(
            caption="This prompt explains the format like a manual. The model explains it back, and calls nothing.",
            run=leaky,
        ),
        Beat(
            caption="The same model and question, with a short contract and three examples: the call alone.", run=fixed
        ),
    ]
    return Scene(title="A leak, and its fix", optional=False, beats=beats)


def _suite() -> Scene:
    edits = {"backend.model": _SUITE_MODEL, "recovery.retries": 0, "decode.tool.seed": 1, "decode.chat.seed": 1}
    presets = [shipped_preset(name).edited(edits) for name in ("tool-contract", "tool-tuned")]
    suite = load_suite("everyday").narrowed(language="en")
    suite = suite.without({case.id for case in suite if case.output_schema}).narrowed(sample=_SUITE_CASES)
    *_, comparison = compare(variants(presets), suite, Event(), Pace(fresh=True))
    assert isinstance(comparison, Comparison)
    caption = "One good answer proves nothing. Here are the same cases before and after tuning, on a smaller model."
    return Scene(title="Before and after tuning", optional=False, beats=[Beat(caption=caption, comparison=comparison)])


def _lie() -> Scene:
    real = _showing("truncated", "plain", **_ONE_ROUND, **{"decode.chat.max_tokens": 32})
    round_, at, events = real.rounds[0], 0, list[tuple[float, object]]()
    for seconds, _, chars in round_.chunks:
        events.append((seconds, {"choices": [{"delta": {"content": round_.text[at : at + chars]}}]}))
        at += chars
    usage = round_.usage.model_dump(include={"prompt_tokens", "completion_tokens"})
    events.append((round_.seconds, {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}))
    request = {"model": real.model.label, "messages": [{"role": "user", "content": real.asked}], "max_tokens": 32}
    stream = [(seconds, f"data: {json.dumps(body)}\n\n".encode()) for seconds, body in events]
    (run,) = runs_of(Exchange("staged stream", request=request, response=stream), "import")
    caption = "The server says that the answer is finished. Its own token count shows that the cap cut it."
    staged = "The text and the counts are the model's; the ending was rewritten as “stop”."
    return Scene(title="A stream that lies", beats=[Beat(caption=caption, run=run, staged=staged)])


def _other_leaks() -> Scene:
    starts = {
        "fullwidth_symbols": ("＜tool_call＞", "Full-width brackets look right, and break a strict parser."),
        "tag_as_example": (
            "For example, a call would look like this: <tool_call>",
            "A call that is only shown is not run.",
        ),
        "reasoning_leak": ("The user wants to track a parcel.</think>\n", "Thinking has spilt into the answer."),
    }
    staged = "The first characters were put in the model's mouth; it wrote the rest."
    beats = [
        Beat(
            caption=caption,
            run=_showing(code, "tool-contract", **_ONE_ROUND, **{"remedies.prefill": start}),
            staged=staged,
        )
        for code, (start, caption) in starts.items()
    ]
    return Scene(title="The other leaks", beats=beats)


def _stop() -> Scene:
    run = _showing("cut_by_stop", "tool-contract", **_ONE_ROUND, **{"decode.tool.stop": ["}"]})
    caption = "A stop string matches inside the call, so its closing tag never comes."
    return Scene(
        title="A stop string cuts a call", beats=[Beat(caption=caption, run=run, staged="“}” was set as a stop.")]
    )


def _half() -> Scene:
    whole = _showing("calls", "tool-contract").rounds[0]
    cap = len(whole.token_ids) - 8
    run = _showing("truncated", "tool-contract", **_ONE_ROUND, **{"decode.tool.max_tokens": cap})
    caption = "A repair tool would close this call and track the wrong parcel. The parser hands back nothing."
    return Scene(
        title="Half a call", beats=[Beat(caption=caption, run=run, staged="The cap was set to fall in the value.")]
    )


_SCENES: dict[str, Callable[[], Scene]] = {
    "1-cut": _cut,
    "2-leak": _leak,
    "3-suite": _suite,
    "4-lie": _lie,
    "5-leaks": _other_leaks,
    "6-stop": _stop,
    "7-half": _half,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or _SCENES:
        print(f"Recording {name}", flush=True)
        write_text(SHIPPED / f"{name}.json", _SCENES[name]().model_dump_json())
