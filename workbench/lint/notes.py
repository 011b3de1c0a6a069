"""Notes on a preset as it is edited: what is likely to break the output, before anything is run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from workbench.lint.checks import decoding, schemas, text
from workbench.lint.checks import model as model_checks
from workbench.lint.checks.draft import Faults, LintedPreset
from workbench.prompt.turn import Counts
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo


@dataclass(frozen=True)
class LintNote:
    rule: str
    field: str
    """The preset's dotted path. List items count from 0, as in `prompt.examples.0.output`."""
    message: str
    why: str
    fix: str


RULES: dict[Callable[[LintedPreset], Faults], str] = {
    text.manual: "A small model imitates what it reads: told about a format, it talks about the format.",
    text.too_long: "A small model keeps to fewer of its rules as the prompt grows, and the window has less room left.",
    text.too_many_prohibitions: "Each one names what it forbids, and a long list dilutes the few that matter.",
    text.too_many_examples: "The form is learnt from the first few. More cost tokens, and their values get copied.",
    text.role_names: "The model copies the role name into its reply, or goes on to write the user's next turn.",
    text.unparsed_examples: "The model copies an example's faults as faithfully as its form.",
    schemas.fat_schema: "A small model loses its way in a large schema, and echoes it instead of filling it in.",
    decoding.stop_inside_call: "A stop string matches anywhere, so it ends the answer before it is whole.",
    decoding.closer_stop_with_several_calls: "The reply ends at its first call, and the others are lost unseen.",
    decoding.penalty_on_tool_turn: "A call must repeat quotes, braces, its tag and the user's values, and a penalty "
    "pushes the model away from all of them.",
    decoding.cap_below_examples: "Answers come out about as long as the examples, so they will be cut.",
    model_checks.template_clash: "The model was trained on its template's tags. It mixes two forms, or takes a marker "
    "for the edge of a turn.",
    model_checks.control_tokens: "The tokenizer reads it as the real token, so it ends a turn or starts a false one.",
    model_checks.low_bit_quantisation: "Rounding shifts close choices between tokens, and one wrong token breaks a "
    "tag or the JSON.",
}
"""Each rule, which goes by its function's name, and why it matters."""


def lint(preset: Preset, model: ModelInfo, count: Callable[[Sequence[str]], Counts]) -> list[LintNote]:
    """`model` may be empty, as it is before loading. Nothing is loaded or sent."""
    draft = LintedPreset(preset, model, count)
    return [
        LintNote(rule.__name__, fault.field, fault.message, why, fault.fix)
        for rule, why in RULES.items()
        for fault in rule(draft)
    ]
