"""The presets that a comparison runs: several given ones, or one with a field varied."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from workbench.backends.choose import capabilities_of
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.options import Options, typed, with_options
from workbench.types.preset import BackendSettings, Decode, Preset, Prompt, Recovery, Remedies, Section

MOST_VARIANTS = 24

_SECTIONS: dict[str, type[Section]] = {
    "remedies": Remedies,
    "backend": BackendSettings,
    "recovery": Recovery,
    "prompt": Prompt,
}
_SWITCH = {"on": True, "off": False}


class Variant(NamedTuple):
    label: str
    preset: Preset


def variants(presets: Sequence[Preset | Variant], vary: str = "") -> list[Variant]:
    """`vary` is FIELD=a,b,c. All are checked before any runs, and each gets a label of its own. Raises InputError."""
    found = [one if isinstance(one, Variant) else Variant(one.name or say("evals.unnamed"), one) for one in presets]
    if vary.strip():
        field, _, listed = (part.strip() for part in vary.partition("="))
        if not listed:
            raise InputError(about("vary", say("evals.vary.form", given=vary)))
        found = [
            Variant(
                qualified(name, f"{field}={text}") if found[1:] else f"{field}={text}", _varied(preset, field, text)
            )
            for name, preset in found
            for text in map(str.strip, listed.split(","))
        ]
    if len(found) > MOST_VARIANTS:
        raise InputError(about("vary", say("evals.vary.too_many", most=MOST_VARIANTS)))
    labels = [label for label, _ in found]
    return [
        Variant(say("evals.numbered", label=label, number=number) if labels.count(label) > 1 else label, preset)
        for number, (label, preset) in enumerate(found, 1)
    ]


def qualified(label: str, detail: str) -> str:
    return say("evals.qualified", label=label, detail=detail)


def with_examples(preset: Preset, count: int) -> Preset:
    examples = [one.model_dump() | {"enabled": at < count} for at, one in enumerate(preset.prompt.examples)]
    return preset.edited({"prompt.examples": examples})


def _varied(preset: Preset, field: str, text: str) -> Preset:
    """A field may go by its last name alone. `none` unsets it."""
    if field in ("examples", "prompt.examples"):
        if not text.isdecimal() or int(text) > len(preset.prompt.examples):
            problem = say("evals.vary.examples", preset=preset.name, count=len(preset.prompt.examples), given=text)
            raise InputError(about("vary", problem))
        return with_examples(preset, int(text))
    if (name := field.removeprefix("variables.")) in preset.variables:
        return preset.with_variables({name: text})
    section = next((name for name, model in _SECTIONS.items() if field in model.model_fields), "")
    paths = [f"{section}.{field}" if section else field]
    if field in Decode.model_fields:
        paths = [f"decode.{profile}.{field}" for profile in ("chat", "tool") if getattr(preset.decode, profile)]
    default: Any = Preset()
    for name in paths[0].split("."):
        default = getattr(default, name, None)
    value = default if text.lower() == "none" and paths != ["prompt.tool_choice"] else _like(default, text)
    if paths[0] in ("backend.model", "backend.base_url"):
        return with_options(preset, cast(Options, {paths[0].removeprefix("backend."): value}))
    requantise = {"backend.requantise": True} if paths == ["backend.quantisation"] else {}
    if requantise and not capabilities_of(preset.backend).loads_weights:
        raise InputError(about("vary", say("evals.vary.quantisation")))
    return preset.edited(dict.fromkeys(paths, value) | requantise)


def _like(default: object, text: str) -> Any:
    if isinstance(default, bool):
        return _SWITCH.get(text.lower(), typed(text))
    if isinstance(default, list):
        return [] if text.lower() == "off" else text.split("+")
    return text if isinstance(default, str) else typed(text)
