"""Builds the presets that a comparison runs: several given ones, or one with a field varied."""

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
    """Returns the variants to compare, each with a label of its own. `vary` has the form FIELD=a,b,c.

    All are checked here, before any runs. Raises InputError.
    """
    labelled = [_labelled(preset) for preset in presets]
    if vary.strip():
        labelled = _with_each_value(labelled, vary)
    if len(labelled) > MOST_VARIANTS:
        raise InputError(about("vary", say("evals.vary.too_many", most=MOST_VARIANTS)))
    return _with_distinct_labels(labelled)


def _labelled(preset: Preset | Variant) -> Variant:
    if isinstance(preset, Variant):
        return preset
    return Variant(preset.name or say("evals.unnamed"), preset)


def _with_each_value(originals: list[Variant], vary: str) -> list[Variant]:
    """Returns a variant of each original for each value in FIELD=a,b,c."""
    field, _, values = (part.strip() for part in vary.partition("="))
    if not values:
        raise InputError(about("vary", say("evals.vary.form", given=vary)))
    varied = []
    for original in originals:
        for text in map(str.strip, values.split(",")):
            label = f"{field}={text}"
            if len(originals) > 1:
                label = qualified(original.label, label)
            varied.append(Variant(label, _varied(original.preset, field, text)))
    return varied


def _with_distinct_labels(labelled: list[Variant]) -> list[Variant]:
    """Numbers the variants that share a label."""
    labels = [variant.label for variant in labelled]
    distinct = []
    for number, (label, preset) in enumerate(labelled, 1):
        if labels.count(label) > 1:
            label = say("evals.numbered", label=label, number=number)
        distinct.append(Variant(label, preset))
    return distinct


def qualified(label: str, detail: str) -> str:
    """Returns a label with a detail that tells it from others of the same name."""
    return say("evals.qualified", label=label, detail=detail)


def with_examples(preset: Preset, count: int) -> Preset:
    """Returns the preset with only its first `count` examples switched on."""
    examples = [
        example.model_dump() | {"enabled": position < count} for position, example in enumerate(preset.prompt.examples)
    ]
    return preset.edited({"prompt.examples": examples})


def _varied(preset: Preset, field: str, text: str) -> Preset:
    """Returns the preset with one field set from text. `none` resets it to its default.

    A field may be named without its section, such as `retries` for `recovery.retries`.
    """
    if field in ("examples", "prompt.examples"):
        if not text.isdecimal() or int(text) > len(preset.prompt.examples):
            problem = say("evals.vary.examples", preset=preset.name, count=len(preset.prompt.examples), given=text)
            raise InputError(about("vary", problem))
        return with_examples(preset, int(text))
    variable = field.removeprefix("variables.")
    if variable in preset.variables:
        return preset.with_variables({variable: text})
    paths = _full_paths(preset, field)
    default = _default_at(paths[0])
    # For `tool_choice`, "none" is a value of its own.
    unsets = text.lower() == "none" and paths != ["prompt.tool_choice"]
    value = default if unsets else _read_like(default, text)
    if paths[0] in ("backend.model", "backend.base_url"):
        option = paths[0].removeprefix("backend.")
        return with_options(preset, cast(Options, {option: value}))
    edits = dict.fromkeys(paths, value)
    if paths == ["backend.quantisation"]:
        if not capabilities_of(preset.backend).loads_weights:
            raise InputError(about("vary", say("evals.vary.quantisation")))
        edits["backend.requantise"] = True
    return preset.edited(edits)


def _full_paths(preset: Preset, field: str) -> list[str]:
    """Returns the dotted paths that a field's name stands for. A decoding field has one in each profile."""
    if field in Decode.model_fields:
        return [f"decode.{profile}.{field}" for profile in ("chat", "tool") if getattr(preset.decode, profile)]
    for section, model in _SECTIONS.items():
        if field in model.model_fields:
            return [f"{section}.{field}"]
    return [field]


def _default_at(path: str) -> Any:
    value: Any = Preset()
    for name in path.split("."):
        value = getattr(value, name, None)
    return value


def _read_like(default: object, text: str) -> Any:
    """Reads text as a value of the default's type. A switch may be on or off, and a list is written a+b."""
    if isinstance(default, bool):
        return _SWITCH.get(text.lower(), typed(text))
    if isinstance(default, list):
        return [] if text.lower() == "off" else text.split("+")
    return text if isinstance(default, str) else typed(text)
