"""Pairs each real wrong output with its correction: from a suite's cases, or from History."""

import json
from collections import Counter, defaultdict
from collections.abc import Generator, Iterable
from dataclasses import dataclass, field
from threading import Event

from workbench.backends.protocol import Progress
from workbench.diagnosis.faults import is_well_formed
from workbench.engine.finishing import settle
from workbench.evals.answers import as_written, right_reply
from workbench.evals.results import Result, first_attempt
from workbench.evals.runner import Pace, SuiteRunner
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import Suite
from workbench.formats.in_use import call_format
from workbench.lint.phrases import language_of
from workbench.messages import say
from workbench.prompt.compose import compose_conversation
from workbench.prompt.toolset import Toolset
from workbench.storage.store import Filter, Store
from workbench.training.pair_files import Pair
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import Preset
from workbench.types.record import Ending, ModelInfo, Round, Run

ENOUGH = 500
SAMPLES = 12

_VARIED_TEMPERATURE = 0.8
_LEAST_PROMPTS = 50
_HISTORY_RUNS = 10_000
_DECLINE = ""
_DATA = "{}"
"""The kinds of pair that call no tool. No tool has such a name."""
_IN_WORDS = {
    "prompt.examples": [],
    "prompt.tool_choice": "none",
    "remedies": {},
    "recovery": {"on_cut": "fail", "retries": 0},
    "decode": {"chat": {"temperature": 0, "max_tokens": 96, "stop": ["\n\n"]}},
}
_REFUSALS = {"en": "None of my tools can do that.", "zh": "我的工具做不到这件事。"}


@dataclass
class Harvest:
    """The pairs gathered so far, without duplicates."""

    sampled: int = 0
    uncorrected: int = 0
    """Wrong outputs for which no right answer is known."""
    _pairs: dict[str, Pair] = field(default_factory=dict)
    _kinds: Counter[str] = field(default_factory=Counter)

    @property
    def pairs(self) -> list[Pair]:
        return list(self._pairs.values())

    def add(self, preset: Preset, wrong: Run, right: str | None, kind: str) -> None:
        rejected = wrong.text
        if wrong.tool_calls:
            rejected += call_format(preset.prompt, wrong.model).write(wrong.tool_calls)
        if right is None:
            self.uncorrected += 1
        elif rejected.strip() != right:
            pair = _pair(preset, wrong.model, right, rejected)
            if self._pairs.setdefault(pair.model_dump_json(), pair) is pair:
                self._kinds[kind] += 1

    def notes(self) -> list[str]:
        count = len(self._pairs)
        prompts = len({json.dumps(pair.prompt) for pair in self.pairs})
        calls = Counter({kind: number for kind, number in self._kinds.items() if kind not in (_DECLINE, _DATA)})
        notes: list[str] = [say("training.gathered", pairs=count, prompts=prompts, outputs=self.sampled)]
        if count < ENOUGH:
            notes.append(say("training.too_few", enough=ENOUGH))
        if prompts < _LEAST_PROMPTS:
            notes.append(say("training.few_prompts", least=_LEAST_PROMPTS))
        notes += [say("training.one_tool", count=most, tool=tool) for tool, most in calls.items() if most > count / 2]
        if calls and not self._kinds[_DECLINE]:
            notes.append(say("training.no_decline"))
        if self.uncorrected:
            notes.append(say("training.uncorrected", count=self.uncorrected))
        return notes


def from_suite(
    preset: Preset, suite: Suite, cancel: Event, pace: Pace, samples: int = SAMPLES, held_out: Suite | None = None
) -> Generator[Progress | Harvest]:
    """Yields progress, and last the pairs. Without `held_out`, the suite's own held-out half is left alone."""
    training, held_out = (suite, held_out) if held_out else suite.halves()
    inputs = {case.input for case in held_out}
    training = training.without({case.id for case in training if case.input in inputs})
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
        settled = {case.id for case in training if not _lacks_words(case, preset, runner.model, results[case.id])}
        in_words = {} if cancel.is_set() else (yield from _answers_in_words(preset, training.without(settled), runner))
        runner.finish()
    harvest = Harvest()
    for case in training:
        _gather(harvest, case, case.applied_to(preset), runner.model, results[case.id], in_words.get(case.id))
    yield harvest


def from_history(wanted: Filter, held_out: Iterable[Case] = ()) -> Harvest:
    """Runs whose first attempt was faulty, and that a repair or a retry then made usable."""
    harvest = Harvest()
    inputs = {case.input for case in held_out}
    for run in map(Run.read, Store().records(wanted, _HISTORY_RUNS)):
        if run.preset and run.rounds and run.source != "replay" and run.preset.input not in inputs:
            harvest.sampled += 1
            first = first_attempt(run)
            if not is_well_formed(first) and first.outcome != "failed":
                harvest.add(run.preset, first, _repaired(run, run.preset), run.calls[0].name if run.calls else _DATA)
    return harvest


def correction_problem(pair: Pair, text: str) -> str:
    """What is wrong with this text as the pair's right reply, or nothing."""
    if not text.strip():
        return say("training.empty_correction")
    run = pair.blank_run()
    settle(run, Round(text=text), ending=Ending(cause="complete"))
    if is_well_formed(run):
        return ""
    return say("training.bad_correction", problem=run.findings[0].message if run.findings else run.verdict)


def _answers_in_words(preset: Preset, suite: Suite, runner: SuiteRunner) -> Generator[Progress, None, dict[str, str]]:
    """By case: the model's own first paragraph with no tools on offer. A fixed refusal teaches it to refuse chat."""
    if not len(suite):
        return {}
    plain = preset.edited(_IN_WORDS | {"prompt.contract": preset.prompt.wording.answer})
    report = yield from runner.run(plain, suite, say("training.in_words"))
    texts = {one.id: one.text.strip() for one in report.evaluation.results() if one.passed and one.format_ok}
    return {case_id: text for case_id, text in texts.items() if not text.endswith((":", "："))}


def _lacks_words(case: Case, preset: Preset, model: ModelInfo, results: list[Result]) -> bool:
    """No call is right, and nothing yet says what to write instead."""
    if not case.expected or case.expected.kind != "no_call" or right_reply(case, case.applied_to(preset), model):
        return False
    return bool(results) and not any(result.passed and result.format_ok for result in results)


def _gather(
    harvest: Harvest, case: Case, preset: Preset, model: ModelInfo, results: list[Result], in_words: str | None
) -> None:
    expected = case.expected
    right = right_reply(case, preset, model)
    if right is None and expected and not expected.wants_call:
        # The model's own words keep its manner of speaking.
        right = next((result.text.strip() for result in results if result.passed and result.format_ok), "") or None
        right = right or in_words or (_REFUSALS[language_of(preset)] if expected.kind == "no_call" else None)
    harvest.sampled += len(results)
    for result in results:
        if not (result.passed and result.format_ok) and (run := Store().find(result.run or "")):
            calls = expected.calls if expected else run.calls
            kind = calls[0].name if calls else _DATA if preset.prompt.output_schema else _DECLINE
            harvest.add(preset, run, right or (_repaired(run, preset) if result.passed else None), kind)


def _repaired(run: Run, preset: Preset) -> str | None:
    """What the parser made of it, which has passed the schema."""
    if run.outcome == "data":
        return json.dumps(run.data, ensure_ascii=False)
    return as_written(run.calls, preset, run.model) if run.calls else None


def _sampling(preset: Preset, number: int) -> Preset:
    """The first sample is decoded as the preset says, and the others with more variety. No retry hides a fault."""
    edits: dict[str, object] = {"recovery.retries": 0, "remedies.answer_after_decline": False}
    for name in ("chat", "tool"):
        if number and (decode := getattr(preset.decode, name)):
            edits[f"decode.{name}.temperature"] = max(decode.temperature or 0, _VARIED_TEMPERATURE)
            edits[f"decode.{name}.seed"] = max(decode.seed or 0, 0) + number
    return preset.edited(edits)


def _pair(preset: Preset, model: ModelInfo, right: str, wrong: str) -> Pair:
    prompt = preset.prompt
    conversation = compose_conversation(preset, Toolset.for_preset(preset), model)
    return Pair(
        prompt=conversation.messages,
        chosen=[{"role": "assistant", "content": right}],
        rejected=[{"role": "assistant", "content": wrong}],
        tools=conversation.tools,
        chat_template_kwargs=prompt.template_args,
        chat_template=prompt.template,
    ).made_in(preset, model)
