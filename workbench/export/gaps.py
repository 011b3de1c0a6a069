"""This module lists what an exported request cannot carry.

A gap is a setting that the server lacks, or a remedy that is the application's own work.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

from workbench.backends.apis.values import without
from workbench.engine import routing
from workbench.engine.planner import Ask, Planner
from workbench.engine.recovery import way_to_continue
from workbench.export.target import Target
from workbench.formats.in_use import call_format
from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.prompt import steering
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Bias, Turn
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.types.schemas import Json
from workbench.types.vocabulary import StageName

# This gives, for each field of a `Turn`, the preset's setting that it comes from.
_TURN_SETTINGS = {
    "tools": "prompt.tools",
    "prefill": "remedies.prefill",
    "constraint": "remedies.constrain",
    "bias": "remedies.bias",
    "tool_choice": "prompt.tool_choice",
    "template": "prompt.template",
    "template_args": "prompt.template_args",
}
_LENIENT: tuple[StageName, ...] = ("broken_tags", "code_fence", "bare_json", "symbols", "lenient_json")
"""These stages of the parser accept text that a strict reader in the application would refuse."""


def gaps(planner: Planner, target: Target, ask: Ask, toolset: Toolset, thought_slot: str) -> Iterator[Json]:
    """Yields every gap of the exported request. `ask` is the preset's first round."""
    preset = planner.preset
    turn = target.turn(ask)
    yield from _not_honoured(preset, target, turn)
    yield from _around_the_request(preset, target, ask)
    yield from _thinking_budget(preset, target, turn)
    yield from _other_rounds(planner, target, ask, toolset, thought_slot)
    yield from _reading(preset, target, turn, toolset)
    yield from _after_a_cut(preset, target)
    yield from _retries(preset)


def _gap(setting: str, reason: str, kind: str = "application", **details: object) -> Json:
    """Returns one gap. Its `kind` is "server" for what the server does not honour, and otherwise "application"."""
    return {"setting": setting, "kind": kind, "reason": reason, **details}


def _not_honoured(preset: Preset, target: Target, turn: Turn) -> Iterator[Json]:
    """Yields the backend's own warnings, each under the setting that causes it.

    That setting is found by rendering the turn without each in turn. If none removes the warning, it is `backend`.
    """
    warnings = dict.fromkeys(target.backend.render(turn).warnings, "backend")
    if warnings:
        for setting, plainer_turn in _without_each_setting(preset, turn).items():
            remaining = target.backend.render(plainer_turn).warnings
            for warning in warnings.keys() - set(remaining):
                warnings[warning] = setting
    for warning, setting in warnings.items():
        yield _gap(setting, warning, "server")
    for warning in steering.bias_warnings(preset, target.source.model):
        yield _gap("remedies.bias", warning, "server")
    if turn.bias and target.backend.capabilities.one_step_bias:
        yield from _of_the_bias(turn.bias)


def _of_the_bias(bias: Bias) -> Iterator[Json]:
    yield _gap("remedies.bias", say("export.gap.bias"), amount=bias.amount, toward=bias.toward, against=bias.against)
    if bias.per_doubt:
        yield _gap("remedies.bias_per_doubt", say("export.gap.per_doubt"), amount=bias.per_doubt)
    if bias.to_arguments:
        yield _gap("remedies.bias_to_arguments", say("export.gap.to_arguments"), amount=bias.to_arguments)


def _without_each_setting(preset: Preset, turn: Turn) -> dict[str, Turn]:
    """Returns, for each setting that the turn uses, the same turn with that setting at its default."""
    blank = Turn([])
    turns = {}
    for name in turn.decode.model_dump(exclude_defaults=True):
        decode = turn.decode.model_copy(update={name: getattr(blank.decode, name)})
        turns[f"decode.{preset.profile_in_use()}.{name}"] = replace(turn, decode=decode)
    for name, setting in _TURN_SETTINGS.items():
        default = getattr(blank, name)
        if getattr(turn, name) != default:
            turns[setting] = replace(turn, **{name: default})
    return turns


def _around_the_request(preset: Preset, target: Target, ask: Ask) -> Iterator[Json]:
    """Yields what the application has to fill in: the model, extra fields, credentials and the cap."""
    extra = preset.backend.extra if target.source.capabilities.transport else {}
    if not target.is_own:
        yield _gap("backend.model", say("export.gap.model"))
    if extra and not target.is_own:
        yield _gap("backend.extra", say("export.gap.foreign_fields"), fields=[*extra])
    elif scrubbed({"extra": extra}) != {"extra": extra}:
        yield _gap("backend.extra", say("export.gap.credentials"))
    if ask.turn.decode.max_tokens == "auto":
        limits = {"window": target.backend.model.window, "output_limit": target.backend.capabilities.output_limit}
        setting = f"decode.{preset.profile_in_use()}.max_tokens"
        yield _gap(setting, say("export.gap.auto_cap"), "application", **limits, margin=preset.backend.margin)


def _thinking_budget(preset: Preset, target: Target, turn: Turn) -> Iterator[Json]:
    """Yields how the application has to close the thought, where no field of the request does that."""
    limit = turn.decode.thought_limit
    if not limit:
        return
    setting = f"decode.{preset.profile_in_use()}.thinking"
    plan = target.backend.render(turn).thinking_plan
    if not plan:
        yield _gap(setting, say("thinking.export_in_process"), tokens=limit)
    elif plan.can_close:
        yield _gap(setting, say("thinking.export_second_request"), tokens=limit)


def _other_rounds(planner: Planner, target: Target, ask: Ask, toolset: Toolset, thought_slot: str) -> Iterator[Json]:
    """Yields the remedies that need a further request, each with that request."""
    preset = planner.preset
    remedies = preset.remedies
    wording = preset.prompt.wording
    request = target.request
    if not preset.expects_call():
        return
    if remedies.route and len(toolset.shown) > routing.MAX_TOOLS:
        first = request(routing.ask(Planner(preset, target.backend), toolset))
        yield _gap("remedies.route", say("export.gap.route"), request=first)
    if remedies.think_first:
        thinking = ask.conversation.instructed(wording.think)
        calling = replace(ask, conversation=thinking.followed_by(thought_slot, wording.after_thinking))
        first = request(planner.plain(thinking))
        then = request(calling)
        yield _gap("remedies.think_first", say("export.gap.think"), request=first, slot=thought_slot, then=then)
    if remedies.answer_after_decline and preset.prompt.tool_choice == "auto":
        yield _gap("remedies.answer_after_decline", say("export.gap.answer"), request=request(planner.in_words()))
    if preset.decode.tool:
        after_result = request(planner.plain(ask.conversation))
        parameters = without(after_result, "messages", "prompt", "tools", "tool_choice")
        yield _gap("decode.chat", say("export.gap.after_result"), parameters=parameters)


def _reading(preset: Preset, target: Target, turn: Turn, toolset: Toolset) -> Iterator[Json]:
    """Yields what the application has to do in order to read the reply."""
    closer = call_format(preset.prompt, target.source.model).closer
    if turn.prefill and target.backend.capabilities.takes_prefill:
        yield _gap("remedies.prefill", say("export.gap.prefill"))
    if toolset.shown and closer in turn.decode.stop:
        setting = "remedies.stops" if "closer" in preset.remedies.stops else f"decode.{preset.profile_in_use()}.stop"
        yield _gap(setting, say("export.gap.closer", closer=closer))
    if toolset.shown and toolset.slimmed:
        yield _gap("remedies.slim_tools", say("export.gap.slimming"))
    stages = [stage for stage in get_args(StageName) if stage not in preset.parser.skip]
    wants_structure = bool(toolset.shown or preset.prompt.output_schema.strip())
    reads_leniently = any(stage in _LENIENT for stage in stages)
    if wants_structure and reads_leniently:
        yield _gap("parser", say("export.gap.parser"), stages=stages)


def _after_a_cut(preset: Preset, target: Target) -> Iterator[Json]:
    """Yields what the application has to do with a reply that was cut off."""
    recovery = preset.recovery
    wording = preset.prompt.wording
    details: Json = {}
    if recovery.on_cut == "continue" and recovery.max_rounds:
        by = way_to_continue(Run(), recovery, target.backend.capabilities)
        details = {"max_rounds": recovery.max_rounds}
        if by == "ask":
            details["wording"] = wording.request_to_continue("{last_words}")
        then = say(f"export.cut.continue_by_{by}")
    elif recovery.on_cut == "retry" and recovery.retries:
        then = say("export.cut.retry")
        details = {"retries": recovery.retries}
    else:
        then = say("export.cut.fail")
    yield _gap("recovery.on_cut", say("export.gap.cut", then=then), **details)


def _retries(preset: Preset) -> Iterator[Json]:
    """Yields how the application has to ask again, if a retry of the preset's can ever be triggered."""
    recovery = preset.recovery
    can_be_invalid = bool(preset.prompt.offered_tools() or preset.prompt.output_schema.strip())
    can_be_triggered = any(can_be_invalid or trigger != "invalid" for trigger in recovery.retry_on)
    if not recovery.retries or not can_be_triggered:
        return
    details: Json = {"retries": recovery.retries, "on": recovery.retry_on}
    if recovery.feedback:
        steps = [say("export.retry.with_feedback")]
        details["wording"] = preset.prompt.wording.feedback
    else:
        steps = [say("export.retry.blind")]
    if recovery.degrade:
        steps.append(say("export.retry.degrade"))
    yield _gap("recovery.retries", say("common.sentences", sentences=steps), **details)
