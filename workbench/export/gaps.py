"""What a request cannot carry: settings that the server lacks, and remedies that are the application's own work."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import get_args

from workbench.engine import routing
from workbench.engine.planner import Ask, Planner
from workbench.export.target import Target, without_secrets
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Turn
from workbench.types.preset import Preset
from workbench.types.record import Resume
from workbench.types.schemas import Json
from workbench.types.vocabulary import StageName

_TURN_SETTINGS = {
    "prefill": "remedies.prefill",
    "constraint": "remedies.constrain",
    "bias": "remedies.bias",
    "tool_choice": "prompt.tool_choice",
    "template": "prompt.template",
    "template_args": "prompt.template_args",
    "probabilities": "probabilities",
}
_CONTINUING: dict[Resume, str] = {
    "tokens": "go on decoding from the same token ids",
    "prefill": "send the request again with the text so far as the prefill, and drop any echo of it",
    "ask": "append the text so far as an assistant message and `wording` as a user message, and trim any repeat",
}
_LENIENT: tuple[StageName, ...] = ("broken_tags", "code_fence", "bare_json", "symbols", "lenient_json")


def gaps(planner: Planner, target: Target, ask: Ask, toolset: Toolset, thought_slot: str) -> Iterator[Json]:
    preset, turn = planner.preset, target.turn(ask)
    yield from _not_honoured(preset, target, turn)
    yield from _around_the_request(preset, target, ask)
    yield from _other_rounds(planner, target, ask, toolset, thought_slot)
    yield from _reading(preset, target, turn, toolset)
    yield from _recovery(preset, target)


def _gap(setting: str, reason: str, kind: str = "application", **details: object) -> Json:
    return {"setting": setting, "kind": kind, "reason": reason, **details}


def _not_honoured(preset: Preset, target: Target, turn: Turn) -> Iterator[Json]:
    """The backend's own warnings. Each belongs to the setting without which it goes away."""
    warnings = dict.fromkeys(target.backend.render(turn).warnings, "backend")
    blank, unset = Turn([]), {}
    for name in turn.decode.model_dump(exclude_defaults=True):
        decode = turn.decode.model_copy(update={name: getattr(blank.decode, name)})
        unset[f"decode.{preset.profile_in_use()}.{name}"] = replace(turn, decode=decode)
    for name, setting in _TURN_SETTINGS.items():
        if getattr(turn, name) != getattr(blank, name):
            unset[setting] = replace(turn, **{name: getattr(blank, name)})
    for setting, without in unset.items() if warnings else ():
        warnings |= dict.fromkeys(warnings.keys() - {*target.backend.render(without).warnings}, setting)
    for warning, setting in warnings.items():
        yield _gap(setting, warning, "server")
    if turn.bias and target.in_process:
        how = "Add `amount` to the logit of the token that leads to `toward`, on the one step that decides."
        yield _gap("remedies.bias", f"llama.cpp's own logit bias acts on every step. {how}", **asdict(turn.bias))


def _around_the_request(preset: Preset, target: Target, ask: Ask) -> Iterator[Json]:
    settings = preset.backend
    if not target.is_own:
        yield _gap("backend.model", "Set `request.model` to the name by which this server knows the model.")
    if settings.extra and settings.base_url and not target.is_own:
        yield _gap("backend.extra", "These fields were for another server, and are left out.", fields=[*settings.extra])
    elif settings.base_url and without_secrets(settings.extra) != settings.extra:
        yield _gap("backend.extra", "Fields that look like credentials are left out. Add them in the application.")
    if ask.turn.decode.max_tokens == "auto":
        reason = '"auto" is window - prompt - margin, so `request` has no cap: work it out for each input.'
        setting = f"decode.{preset.profile_in_use()}.max_tokens"
        yield _gap(setting, reason, window=target.backend.model.window, margin=settings.margin)


def _other_rounds(planner: Planner, target: Target, ask: Ask, toolset: Toolset, thought_slot: str) -> Iterator[Json]:
    preset, remedies, wording = planner.preset, planner.preset.remedies, planner.preset.prompt.wording
    request = target.request
    if not preset.expects_call():
        return
    if remedies.route and len(toolset.shown) > routing.MAX_TOOLS:
        reason = "Send this `request` first, and then offer only the tools that its reply names, if it names any."
        yield _gap("remedies.route", reason, request=request(routing.ask(Planner(preset, target.backend), toolset)))
    if remedies.think_first:
        thinking = ask.conversation.instructed(wording.think)
        calling = replace(ask, conversation=thinking.followed_by(thought_slot, wording.after_thinking))
        reason = "In place of the one request, send this `request`, put its reply in `slot`, and send `then`."
        first = request(planner.plain(thinking))
        yield _gap("remedies.think_first", reason, request=first, slot=thought_slot, then=request(calling))
    if remedies.answer_after_decline and preset.prompt.tool_choice == "auto":
        reason = "When the reply is an empty list of calls, send this `request` to get an answer in words."
        yield _gap("remedies.answer_after_decline", reason, request=request(planner.in_words()))
    if preset.decode.tool:
        chat = request(planner.plain(ask.conversation))
        parameters = {name: value for name, value in chat.items() if name not in ("messages", "prompt", "tools")}
        parameters.pop("tool_choice", None)
        reason = "After a tool's result, use these `parameters`, with no prefill and no constraint to a call."
        yield _gap("decode.chat", reason, parameters=parameters)


def _reading(preset: Preset, target: Target, turn: Turn, toolset: Toolset) -> Iterator[Json]:
    closer = preset.prompt.call.closer.strip()
    if turn.prefill and target.backend.resumes_by != "ask":
        yield _gap("remedies.prefill", "Put the prefill in front of the reply, unless the server echoed it.")
    if toolset.shown and closer in turn.decode.stop:
        setting = "remedies.stops" if "closer" in preset.remedies.stops else f"decode.{preset.profile_in_use()}.stop"
        yield _gap(setting, f"A stop string is stripped from the reply, so accept a whole call without {closer}.")
    if toolset.shown and toolset.slimmed:
        yield _gap("remedies.slim_tools", "Map each call back by `tools.map`, and check it against `tools.original`.")
    stages = [stage for stage in get_args(StageName) if stage not in preset.parser.skip]
    if (toolset.shown or preset.prompt.output_schema.strip()) and {*stages} & {*_LENIENT}:
        reason = "The workbench read replies leniently, by these `stages`. A stricter parser will reject more of them. "
        yield _gap("parser", reason + "Repair syntax only, and never a reply that was cut.", stages=stages)


def _recovery(preset: Preset, target: Target) -> Iterator[Json]:
    recovery, wording = preset.recovery, preset.prompt.wording
    cut = "A reply is cut if the reason says so, its tokens reach the cap, or no reason comes."
    if recovery.on_cut == "continue" and recovery.max_rounds:
        by = "ask" if recovery.continue_by == "ask" else target.backend.resumes_by
        details = {"wording": wording.ask_to_continue} if by == "ask" else {}
        reason = f"{cut} To continue, {_CONTINUING[by]}. If the rounds run out, it is still cut."
        yield _gap("recovery.on_cut", reason, max_rounds=recovery.max_rounds, **details)
    elif recovery.on_cut == "retry" and recovery.retries:
        yield _gap("recovery.on_cut", f"{cut} Send it again with twice the cap.", retries=recovery.retries)
    else:
        yield _gap("recovery.on_cut", f"{cut} Treat that as a failure.")
    can_be_invalid = bool(preset.prompt.offered_tools() or preset.prompt.output_schema.strip())
    if recovery.retries and {*recovery.retry_on} - (set() if can_be_invalid else {"invalid"}):
        how = "append it as an assistant message, then `wording` as a user message, with the fault for {problem}"
        reason = f"On a reply that matches `on`, {how if recovery.feedback else 'send the request again'}."
        reason += (
            " Raise any seed by one." + " After the last retry, offer the text as a plain reply." * recovery.degrade
        )
        details = {"wording": wording.feedback} if recovery.feedback else {}
        yield _gap("recovery.retries", reason, retries=recovery.retries, on=recovery.retry_on, **details)
