"""Pairs each real wrong output with its correction: from a suite's cases, or from History."""

import json
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from threading import Event

from workbench.backends.protocol import Progress
from workbench.diagnosis.answer import joined
from workbench.diagnosis.faults import is_well_formed
from workbench.engine.finishing import settle
from workbench.evals.answers import as_written, right_reply
from workbench.evals.results import Result, first_attempt
from workbench.evals.runner import Pace, SuiteRunner
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.formats.in_use import call_format
from workbench.formats.thinking_switch import switch_variables
from workbench.lint.phrases import language_of
from workbench.messages import say
from workbench.prompt.compose import compose_conversation
from workbench.prompt.toolset import Toolset
from workbench.storage.store import Filter, Store
from workbench.training.pair_files import Pair
from workbench.types.diagnosis import Call
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo, Run
from workbench.types.rounds import Ending, Round

ENOUGH = 500
"""With fewer pairs than this, the user is told that they may be too few to train on."""
SAMPLES = 12
"""By default, each case is run this many times to collect wrong outputs."""

_VARIED_TEMPERATURE = 0.8
_LEAST_PROMPTS = 50
_MOST_SKEW = 0.15
_HISTORY_RUNS = 10_000
_DECLINE = ""
_DATA = "{}"
"""A pair's kind is the name of the tool that it calls, or one of these two, which no tool can be named."""
_IN_WORDS = {
    "prompt.examples": [],
    "prompt.tool_choice": "none",
    "remedies": {},
    "recovery": {"on_cut": "fail", "retries": 0},
    "decode": {"chat": {"temperature": 0, "max_tokens": 96, "stop": ["\n\n"]}},
}
"""The edits that make a preset answer in a short paragraph, with no tools on offer."""
_REFUSALS = {"en": "None of my tools can do that.", "zh": "我的工具做不到这件事。"}
"""These are the last resort for a case that expects no call, where the model gave no usable words of its own."""


@dataclass
class Harvest:
    """The pairs gathered so far, without duplicates."""

    sampled: int = 0
    """The number of outputs that were looked at, right or wrong."""
    uncorrected: int = 0
    """Wrong outputs for which no right answer is known."""
    declining_cases: float | None = None
    """The share of the suite's cases that expect no call. It is None for History."""
    _pairs: dict[str, Pair] = field(default_factory=dict)
    _kinds: Counter[str] = field(default_factory=Counter)
    _kind_by_prompt: dict[str, str] = field(default_factory=dict)

    @property
    def pairs(self) -> list[Pair]:
        return list(self._pairs.values())

    def add(self, preset: Preset, wrong: Run, right: str | None, kind: str) -> None:
        """Pairs a wrong run with its right reply. Where that is not known, it only counts the run as uncorrected."""
        rejected = wrong.text or joined(wrong.rounds).text  # A reply may have been cut while it still thought.
        if wrong.tool_calls:
            rejected += call_format(preset.prompt, wrong.model).write(wrong.tool_calls)
        if right is None:
            self.uncorrected += 1
        elif rejected.strip() != right:
            self.keep(_pair(preset, wrong.model, right, rejected), kind)

    def keep(self, pair: Pair, kind: str) -> None:
        key = pair.model_dump_json()
        if key not in self._pairs:
            self._pairs[key] = pair
            self._kinds[kind] += 1
            self._kind_by_prompt[pair.model_dump_json(include={"prompt", "tools"})] = kind

    def notes(self) -> list[str]:
        """Says how many pairs there are, and why they may be too few or too alike to train on."""
        count = len(self._pairs)
        prompts = len(self._kind_by_prompt)
        pairs_by_tool = {kind: number for kind, number in self._kinds.items() if kind not in (_DECLINE, _DATA)}
        notes: list[str] = [say("training.gathered", pairs=count, prompts=prompts, outputs=self.sampled)]
        if count < ENOUGH:
            notes.append(say("training.too_few", enough=ENOUGH))
        if prompts < _LEAST_PROMPTS:
            notes.append(say("training.few_prompts", least=_LEAST_PROMPTS))
        for tool, number in pairs_by_tool.items():
            if number > count / 2:
                notes.append(say("training.one_tool", count=number, tool=tool))
        if pairs_by_tool and not self._kinds[_DECLINE]:
            notes.append(say("training.no_decline"))
        # Training takes each prompt once, however many wrong replies it has.
        declining = list(self._kind_by_prompt.values()).count(_DECLINE) / max(prompts, 1)
        if self.declining_cases and declining > self.declining_cases + _MOST_SKEW:
            notes.append(say("training.skewed", pairs=declining, cases=self.declining_cases))
        if self.uncorrected:
            notes.append(say("training.uncorrected", count=self.uncorrected))
        return notes


def from_suite(
    preset: Preset,
    suite: Suite,
    cancel: Event,
    pace: Pace,
    samples: int = SAMPLES,
    held_out: Suite | None = None,
    *,
    keep_right: bool = False,
) -> Generator[Progress | Harvest]:
    """Yields progress, and last the pairs. Without `held_out`, the suite's own held-out half is left alone.

    With `keep_right`, a case that the model never got wrong is kept too, with its reply and no rejected one.
    """
    training = _training_cases(suite, held_out)
    if not len(training):
        raise InputError(about("suite", say("training.all_held_out")))
    with SuiteRunner(cancel, pace) as runner:
        presets = [_sampling(preset, number) for number in range(samples)]
        report = yield from runner.run(presets[0], training, say("training.samples", count=samples), presets)
        results: dict[str, list[Result]] = defaultdict(list)
        for result in report.evaluation.results():
            if not result.error:
                results[result.id].append(result)
        if report.first_error and not results:
            raise WorkbenchError(say("training.no_output", problem=report.first_error))
        need_no_words = {case.id for case in training if not _lacks_words(case, preset, runner.model, results[case.id])}
        in_words: dict[str, str] = {}
        if not cancel.is_set():
            in_words = yield from _answers_in_words(preset, training.without(need_no_words), runner)
        runner.finish()
    declining = sum(bool(case.expected and case.expected.kind == "no_call") for case in training)
    harvest = Harvest(declining_cases=declining / len(training))
    for case in training:
        applied = case.applied_to(preset)
        _gather(harvest, case, applied, runner.model, results[case.id], in_words.get(case.id))
        if keep_right and case.expected and results[case.id] and all(map(_is_flawless, results[case.id])):
            _keep_right_reply(harvest, case, applied, runner.model, results[case.id][0])
    yield harvest


def _training_cases(suite: Suite, held_out: Suite | None) -> Suite:
    """Returns the cases that may be learnt from, which are those that share no input with a held-out case."""
    training = suite
    if not held_out:
        training, held_out = suite.halves()
    held_out_inputs = {case.input for case in held_out}
    return training.without({case.id for case in training if case.input in held_out_inputs})


def from_history(wanted: Filter, held_out: Iterable[Case] = ()) -> Harvest:
    """Gathers pairs from stored runs whose first attempt was faulty, and that a repair or a retry then made usable."""
    harvest = Harvest()
    held_out_inputs = {case.input for case in held_out}
    for run in map(Run.read, Store().records(wanted, _HISTORY_RUNS)):
        if not run.preset or not run.rounds:
            continue
        if run.source == "replay" or run.preset.input in held_out_inputs:
            continue
        harvest.sampled += 1
        first = first_attempt(run)
        if not is_well_formed(first) and first.outcome != "failed":
            kind = run.calls[0].name if run.calls else _DATA
            harvest.add(run.preset, first, _repaired(run, run.preset), kind)
    return harvest


def correction_problem(pair: Pair, text: str) -> str:
    """Says what is wrong with this text as the pair's right reply. Returns "" if it is sound."""
    if not text.strip():
        return say("training.empty_correction")
    run = pair.blank_run()
    settle(run, Round(text=text), ending=Ending(cause="complete"))
    if is_well_formed(run):
        return ""
    return say("training.bad_correction", problem=run.findings[0].message if run.findings else run.verdict)


def _answers_in_words(preset: Preset, suite: Suite, runner: SuiteRunner) -> Generator[Progress, None, dict[str, str]]:
    """Returns, by case id, the model's own first paragraph when no tools are on offer.

    These serve as right replies, since a fixed refusal would teach the model to refuse chat.
    """
    if not len(suite):
        return {}
    without_tools = preset.edited(_IN_WORDS | {"prompt.contract": preset.prompt.wording.answer})
    report = yield from runner.run(without_tools, suite, say("training.in_words"))
    texts = {result.id: result.text.strip() for result in report.evaluation.results() if _is_flawless(result)}
    # A paragraph that ends in a colon only leads in to the answer.
    return {case_id: text for case_id, text in texts.items() if not text.endswith((":", "："))}


def _is_flawless(result: Result) -> bool:
    return result.passed and result.format_ok


def _lacks_words(case: Case, preset: Preset, model: ModelInfo, results: list[Result]) -> bool:
    """Says whether the case expects no call, and neither it nor a sample says what to write instead."""
    if not case.expected or case.expected.kind != "no_call":
        return False
    if right_reply(case, case.applied_to(preset), model):
        return False
    return bool(results) and not any(_is_flawless(result) for result in results)


def _gather(
    harvest: Harvest, case: Case, preset: Preset, model: ModelInfo, results: list[Result], in_words: str | None
) -> None:
    """Adds a pair for each faulty sample of one case. `in_words` is the model's answer to it with no tools on offer."""
    expected = case.expected
    right = right_reply(case, preset, model)
    if right is None and expected and not expected.wants_call:
        right = _own_words(results) or in_words or None
        if right is None and expected.kind == "no_call":
            right = _REFUSALS[language_of(preset)]
    harvest.sampled += len(results)
    for result in results:
        if _is_flawless(result):
            continue
        run = Store().find(result.run or "")
        if not run:
            continue
        correction = right
        if not correction and result.passed:
            correction = _repaired(run, preset)
        harvest.add(preset, run, correction, _kind_of_pair(case, run.calls, preset))


def _keep_right_reply(harvest: Harvest, case: Case, preset: Preset, model: ModelInfo, result: Result) -> None:
    """Calls are written out again, since a server may have taken them out of the text."""
    right = as_written(result.calls, preset, model) if result.calls else result.text.strip()
    if right:
        harvest.keep(_pair(preset, model, right, None), _kind_of_pair(case, result.calls, preset))


def _own_words(results: list[Result]) -> str:
    """Returns the text of the first flawless sample, or "". The model's own words keep its manner of speaking."""
    return next((result.text.strip() for result in results if _is_flawless(result)), "")


def _kind_of_pair(case: Case, made: list[Call], preset: Preset) -> str:
    calls = case.expected.calls if case.expected and case.expected.kind != "any_call" else made
    if calls:
        return calls[0].name
    return _DATA if preset.prompt.output_schema else _DECLINE


def _repaired(run: Run, preset: Preset) -> str | None:
    """Writes out the data or calls that the parser got from the run, which have passed the schema."""
    if run.outcome == "data":
        return json.dumps(run.data, ensure_ascii=False)
    return as_written(run.calls, preset, run.model) if run.calls else None


def _sampling(preset: Preset, number: int) -> Preset:
    """Returns the preset for one sample. It has no retries, which would hide a fault.

    The first sample is decoded as the preset says, and the others with more variety.
    """
    edits: dict[str, object] = {"recovery.retries": 0, "remedies.answer_after_decline": False}
    for name in ("chat", "tool"):
        decode = getattr(preset.decode, name)
        if decode and number > 0:
            edits[f"decode.{name}.temperature"] = max(decode.temperature or 0, _VARIED_TEMPERATURE)
            edits[f"decode.{name}.seed"] = max(decode.seed or 0, 0) + number
    return preset.edited(edits)


def _pair(preset: Preset, model: ModelInfo, right: str, wrong: str | None) -> Pair:
    prompt = preset.prompt
    conversation = compose_conversation(preset, Toolset.for_preset(preset), model)
    thinks = preset.decode_in_use().thinks
    switch = {} if thinks is None else switch_variables(prompt.template or model.template or "", on=thinks)
    return Pair(
        prompt=conversation.messages,
        chosen=[{"role": "assistant", "content": right}],
        rejected=[] if wrong is None else [{"role": "assistant", "content": wrong}],
        tools=conversation.tools,
        chat_template_kwargs=prompt.template_args | switch,
        chat_template=prompt.template,
    ).made_in(preset, model)
