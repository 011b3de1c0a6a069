"""This module records the tour's four short scenes. Each fault in them is brought about, and its step says how."""

import json

from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.messages import Language, say
from workbench.tour.scenes import Beat, Scene
from workbench.tour.takes import ONE_ROUND, last_words, preset_in, showing
from workbench.types.rounds import Round

_LIE_CAPS: dict[Language, int] = {"en": 24, "zh": 32}
_FAULTS: dict[Language, dict[str, str]] = {
    "en": {
        "fullwidth_symbols": "＜tool_call＞",
        "tag_as_example": "For example, a call would look like this:",
        "reasoning_leak": "The user wants to track a parcel.</think>",
    },
    "zh": {
        "fullwidth_symbols": "＜tool_call＞",
        "tag_as_example": "例如，调用可以写成这样：",
        "reasoning_leak": "用户想查询包裹。</think>",
    },
}


def lie_scene(language: Language) -> Scene:
    """Stages a server that reports "stop" for a reply that was really cut at the cap."""
    cap = _LIE_CAPS[language]
    decoding = {"decode.chat.max_tokens": cap, "decode.chat.temperature": 0}
    real = showing("truncated", preset_in(language, "plain"), ONE_ROUND | decoding)
    messages = [{"role": "user", "content": real.asked}]
    request = {"model": real.model.label, "messages": messages, "max_tokens": cap}
    exchange = Exchange("staged stream", request=request, response=_stream_that_says_stop(real.rounds[0]))
    (run,) = runs_of(exchange, "import")
    beat = Beat(
        caption=say("tour.lie.fault"),
        run=run,
        points_at={"reply": last_words(run.text)},
        result=say("tour.lie.result"),
        staged=say("tour.lie.staged"),
    )
    return Scene(title=say("tour.lie.title"), beats=[beat])


def _stream_that_says_stop(round_: Round) -> list[tuple[float, bytes]]:
    """Returns the round as a server would stream it, with its real times and counts."""
    position = 0
    events: list[tuple[float, object]] = []
    for seconds, _, chars in round_.chunks:
        piece = round_.text[position : position + chars]
        events.append((seconds, {"choices": [{"delta": {"content": piece}}]}))
        position += chars
    usage = round_.usage.model_dump(include={"prompt_tokens", "completion_tokens"})
    events.append((round_.seconds, {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}))
    return [(seconds, f"data: {json.dumps(body)}\n\n".encode()) for seconds, body in events]


def other_leaks_scene(language: Language) -> Scene:
    """Stages three more kinds of leak, each by a prefill that starts the reply with the fault."""
    preset = preset_in(language, "tool-contract")
    beats = []
    for code, fault in _FAULTS[language].items():
        # The call is begun too, since after such a start the model often writes none.
        opener = "" if code == "fullwidth_symbols" else "\n<tool_call>"
        run = showing(code, preset, ONE_ROUND | {"remedies.prefill": f'{fault}{opener}\n{{"name":'})
        caption = say(f"tour.leaks.{code}")
        beats.append(Beat(caption=caption, run=run, points_at={"reply": fault}, staged=say("tour.leaks.staged")))
    return Scene(title=say("tour.leaks.title"), beats=beats)


def stop_scene(language: Language) -> Scene:
    """Stages a call that a stop string cuts at its first closing brace."""
    run = showing("cut_by_stop", preset_in(language, "tool-contract"), ONE_ROUND | {"decode.tool.stop": ["}"]})
    beat = Beat(
        caption=say("tour.stop.fault"),
        run=run,
        points_at={"reply": last_words(run.text)},
        result=say("tour.stop.result"),
        staged=say("tour.stop.staged"),
    )
    return Scene(title=say("tour.stop.title"), beats=[beat])


def half_scene(language: Language) -> Scene:
    """Stages half a call, by a cap that falls inside the parcel's code."""
    preset = preset_in(language, "tool-contract")
    whole = showing("calls", preset, {"probabilities": True})
    code = whole.calls[0].arguments["code"]
    written = ""
    cap = 0
    for token in whole.rounds[0].tokens:
        if code in written + token.text:
            break
        written += token.text
        cap += 1
    run = showing("truncated", preset, ONE_ROUND | {"decode.tool.max_tokens": cap})
    _, _, half_code = run.text.rpartition('"')
    beat = Beat(
        caption=say("tour.half.fault"),
        run=run,
        points_at={"asked": code, "reply": half_code},
        result=say("tour.half.result"),
        staged=say("tour.half.staged"),
    )
    return Scene(title=say("tour.half.title"), beats=[beat])
