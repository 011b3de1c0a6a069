"""This module applies every lint rule to a preset as it is edited, and words the faults as notes for the user."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.lint.checks import decoding, schemas, text, variables
from workbench.lint.checks import model as model_checks
from workbench.lint.checks.draft import Faults, LintedPreset
from workbench.messages import Message, say
from workbench.prompt.turn import Counts
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo


@dataclass(frozen=True)
class LintNote:
    """A note says what in a preset is likely to break the output, why, and what to do about it."""

    rule: str
    field: str
    """The note is about this dotted path of the preset. List items count from 0, as in `prompt.examples.0.output`."""
    message: Message
    why: Message
    fix: Message


RULES: tuple[Callable[[LintedPreset], Faults], ...] = (
    variables.undeclared_variable,
    text.manual,
    text.too_long,
    text.too_many_prohibitions,
    text.too_many_examples,
    text.role_names,
    text.unparsed_examples,
    schemas.fat_schema,
    decoding.stop_inside_call,
    decoding.closer_stop_with_several_calls,
    decoding.penalty_on_tool_turn,
    decoding.cap_below_examples,
    decoding.thinking_fills_cap,
    model_checks.template_clash,
    model_checks.control_tokens,
    model_checks.low_bit_quantisation,
    variables.early_variable,
)
"""A rule goes by its function's name, which is also its table in the `lint` catalogue."""


def lint(preset: Preset, model: ModelInfo, count: Callable[[Sequence[str]], Counts]) -> list[LintNote]:
    """Returns the notes on a preset. `model` may be empty, as it is before loading. Nothing is loaded or sent."""
    draft = LintedPreset(preset, model, count)
    notes = []
    for rule in RULES:
        name = rule.__name__
        for field, case, params in rule(draft):
            message = say(f"lint.{name}.{case}.message", **params)
            why = say(f"lint.{name}.why")
            fix = say(f"lint.{name}.{case}.fix", **params)
            notes.append(LintNote(name, field, message, why, fix))
    return notes
