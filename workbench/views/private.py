"""A run as it may be handed on: without keys, and if wanted without the prompt's text."""

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.shape import SAMPLING
from workbench.backends.apis.values import values_at, with_value
from workbench.host.scrubber import scrubbed
from workbench.types.preset import Preset
from workbench.types.record import Api, Run
from workbench.types.schemas import Json

LEFT_OUT = "[left out]"

_HARMLESS = ("model", "max_tokens", "window", "stop", *SAMPLING)
_QUOTES_THE_PASTE = ("excerpt", "error")


def to_hand_on(run: Run, *, with_prompt: bool) -> Run:
    """Without the prompt, only what is known to be harmless stays, since any other field may hold its words."""
    run = scrubbed(run)
    if with_prompt:
        return run
    run = run.model_copy(deep=True, update={"preset_file": ""})
    run.model.template = None
    if preset := run.preset:
        settings = preset.backend.model_copy(update={"extra": {}})
        run.preset = Preset(
            name=preset.name, backend=settings, decode=preset.decode, recovery=preset.recovery, remedies=preset.remedies
        ).edited({"input": LEFT_OUT})
    if run.capture:
        run.capture.facts = [fact for fact in run.capture.facts if fact.kind not in _QUOTES_THE_PASTE]
    for round_ in run.rounds:
        round_.request = _settings_of(round_.request, run.capture.api if run.capture else "chat")
        round_.prompt, round_.raw = None, ""
    return run


def _settings_of(request: Json, api: Api) -> Json:
    shape, kept = APIS[api], {name: value for name, value in request.items() if isinstance(value, int | float)}
    for path in (path for name in _HARMLESS for path in shape.paths(name)):
        for value in values_at(request, [path]):
            kept = with_value(kept, path, value)
    return shape.with_setting(kept, "messages", [{"role": "user", "content": LEFT_OUT}]) if request else {}
