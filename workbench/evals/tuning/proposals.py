"""Turns the explanation of a wrong choice into edits that are worth trying."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.backends.choose import capabilities_of
from workbench.evals.answers import right_calls, right_reply
from workbench.evals.suites.case import Case
from workbench.evals.tuning.edits import AddExample, Changes, DropPart, Edit, ReorderTools, SetValues, position_among
from workbench.evals.tuning.trials import is_example, reaches
from workbench.messages import Language, say, shown
from workbench.prompt import steering
from workbench.prompt.compose import compose_conversation
from workbench.prompt.toolset import Toolset
from workbench.types.preset import Example, ExampleCall, Preset
from workbench.types.record import ModelInfo
from workbench.types.schemas import parameters_by_name, shortened
from workbench.why.parts import parts_of
from workbench.why.values import NO_CALL, Explanation, Part, choice_name

DROPPABLE = ("contract", "tool", "example")
"""The kinds of part that belong to a preset. The messages and the input are the case's."""
MOST_BIAS = 100
_MOST_DROPS = 3
_BIAS_TO_SPARE = 1
"""The bias moves this much past even odds, since decoding weighs single tokens and the odds add many up."""


@dataclass
class Proposals:
    edits: list[Edit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Why an edit that a user would expect is not among them."""


def propose(explanation: Explanation, case: Case, preset: Preset, model: ModelInfo) -> Proposals:
    """Returns the edits for a case that made the wrong choice. `preset` does not have the case applied to it."""
    if explanation.chosen == explanation.expected:
        return Proposals(notes=[say("edits.not_offered.right_choice")])
    proposer = _Proposer(explanation, case, preset, model)
    edits = [*proposer.drops(), *proposer.reordering(), *proposer.example(), *proposer.bias()]
    return Proposals(edits, list(dict.fromkeys(proposer.notes)))


def example_of(case: Case, preset: Preset, model: ModelInfo) -> Example | None:
    """Returns a case of one turn as an example, if its right answer is known in full or is to make no call."""
    applied = case.applied_to(preset)
    calls = right_calls(case, applied)
    reply = right_reply(case, applied, model)
    if case.messages or (calls is None and not reply):
        return None
    alone = applied.edited({"prompt.examples": [], "prompt.messages": []})
    question = compose_conversation(alone, Toolset.for_preset(alone), model).messages[-1]["content"]
    if calls is None:
        return Example(input=question, output=reply or "")
    # Calls are kept as values, so that they follow the format in use.
    if calls:
        return Example(input=question, output="", calls=[ExampleCall(**call.model_dump()) for call in calls])
    # These words serve where the format declines in words.
    language: Language = "zh" if case.language == "zh" else "en"
    return Example(input=question, output=shown(say("edits.decline"), language), calls=[])


def neutral_bias(model: ModelInfo) -> Changes:
    """Returns the remedies that switch the bias on for this model, without the amounts that were tuned on another."""
    amounts = ("bias_amount", "bias_per_doubling", "bias_per_doubt", "bias_to_arguments")
    return {"bias": "call_or_decline", "bias_model": model.label} | dict.fromkeys(amounts, 0)


def bias_moved(preset: Preset, case: Case, model: ModelInfo, by: float) -> Edit:
    """Returns the edit that pushes this model further towards calling, or towards declining if `by` is negative.

    A bias that already acts on the case keeps its kind and its other amounts.
    """
    present = 0.0
    values: Changes = {"bias": preset.remedies.bias, "bias_model": model.label}
    if steering.bias(case.applied_to(preset), model):
        present = preset.remedies.bias_amount
    else:
        values = neutral_bias(model)
    amount = round(max(-MOST_BIAS, min(MOST_BIAS, present + by)), 2)
    changes = {f"remedies.{name}": value for name, value in (values | {"bias_amount": amount}).items()}
    direction = "to_calling" if by > 0 else "to_declining"
    title = say(f"edits.title.bias_{direction}", old=present, new=amount)
    return SetValues.of("move_bias", title, changes, preset, ("backend.model", "backend.quantisation"))


class _Proposer:
    """Each method yields the edits of one kind, and notes why there are none where a user would wonder."""

    def __init__(self, explanation: Explanation, case: Case, preset: Preset, model: ModelInfo) -> None:
        self.notes: list[str] = []
        self._explanation = explanation
        self._case = case
        self._preset = preset
        self._model = model
        self._applied = case.applied_to(preset)
        self._tools = list(parameters_by_name(preset.prompt.offered_tools()))
        self._brings_tools = case.tools is not None

    def drops(self) -> Iterator[Edit]:
        """Drops each of the few parts that pull hardest towards the wrong choice."""
        misleading = [part for part in self._explanation.parts if part.sways and (part.effect or 0) > 0]
        edits = [self._drop(part) for part in misleading if part.kind in DROPPABLE]
        yield from [edit for edit in edits if edit][:_MOST_DROPS]

    def _drop(self, part: Part) -> Edit | None:
        # The explanation's words have the case's values in their variables, and the edit needs the preset's own.
        with_case_values = self._preset.model_copy(update={"variables": self._applied.variables})
        position = position_among(parts_of(with_case_values), part)
        text = shortened(part.text)
        if position is not None:
            title = say(f"edits.title.drop_{part.kind}", text=text, tool=part.tool)
            own_part = parts_of(self._preset)[position]
            edit = DropPart("drop_example" if part.kind == "example" else "drop_sentence", title, own_part)
            if reaches(self._case, self._preset, edit.applied_to(self._preset)):
                return edit
        if part.kind == "tool" and self._brings_tools:
            self.notes.append(say("edits.not_offered.own_tools"))
        else:
            self.notes.append(say("edits.not_offered.own_sentence", text=text))
        return None

    def reordering(self) -> Iterator[Edit]:
        """Puts the expected tool first, or last if it is first already. If none is expected, moves the chosen one."""
        if len(self._applied.prompt.offered_tools()) < 2:
            return
        if self._brings_tools:
            self.notes.append(say("edits.not_offered.own_tools"))
            return
        expected = self._explanation.expected
        choice = self._explanation.chosen if expected == NO_CALL else expected
        moved = next((name for name in self._tools if choice_name(name) == choice), None)
        if moved is None:
            return
        others = [name for name in self._tools if name != moved]
        is_first = self._tools[0] == moved
        is_last = self._tools[-1] == moved
        goes_first = is_last if expected == NO_CALL else not is_first
        if goes_first:
            yield ReorderTools("reorder_tools", say("edits.title.tool_first", tool=moved), (moved, *others))
        else:
            yield ReorderTools("reorder_tools", say("edits.title.tool_last", tool=moved), (*others, moved))

    def example(self) -> Iterator[Edit]:
        if is_example(self._case, self._preset):
            return
        example = example_of(self._case, self._preset, self._model)
        if not example:
            self.notes.append(say("edits.not_offered.turns" if self._case.messages else "edits.not_offered.values"))
            return
        called = {call.name for call in example.calls or []}
        if foreign := sorted(called.difference(self._tools)):
            self.notes.append(say("edits.foreign_example", tools=foreign))
        title = say("edits.title.add_example", text=shortened(self._applied.filled().input))
        edit = AddExample("add_example", title, example, frozenset(called.intersection(self._tools)))
        if edit.fits(self._preset):
            yield edit

    def bias(self) -> Iterator[Edit]:
        """Moves the bias far enough to turn the choice. It has no say in which tool is called."""
        explanation = self._explanation
        if NO_CALL not in (explanation.chosen, explanation.expected):
            return
        if not capabilities_of(self._preset.backend).one_step_bias:
            self.notes.append(say("edits.not_offered.no_bias"))
            return
        logprobs = explanation.odds.logprobs
        calling = math.fsum(math.exp(logprob) for name, logprob in logprobs.items() if name != NO_CALL)
        if not calling or not math.isfinite(logprobs[NO_CALL]):
            return
        lead = math.log(calling) - logprobs[NO_CALL]
        direction = -1 if explanation.expected == NO_CALL else 1
        shortfall = max(0, -direction * lead)
        by = direction * (shortfall + _BIAS_TO_SPARE)
        edit = bias_moved(self._preset, self._case, self._model, round(by, 1))
        if edit.fits(self._preset):
            yield edit
