"""This module is the one place where a run gets its outcome and its verdict.

All the evidence is in the run: its rounds, what a report says of them, why recovery gave up, and what the proxy
delivered. Whoever learns more writes it there and finishes the run again.
"""

from collections.abc import Callable, Sequence

from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.stop_words import window_stated
from workbench.diagnosis.answer import answer_rounds
from workbench.diagnosis.counts import Limits
from workbench.diagnosis.endings import judge
from workbench.diagnosis.prompt_loss import mark_prompt_fit, shape_of
from workbench.diagnosis.reported import Ruling, ruling_on
from workbench.diagnosis.verdict import verdict
from workbench.engine.earlier_releases import recover_evidence
from workbench.engine.inventions import mark_invented_values
from workbench.engine.reader import AnswerReader, is_about_the_round
from workbench.engine.thoughts import count_thinking, moved
from workbench.messages import say
from workbench.parsing.cuts import cut_finding
from workbench.parsing.findings import finding
from workbench.parsing.reply import Reply
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Counts
from workbench.types.diagnosis import Diagnosis
from workbench.types.findings import KINDS
from workbench.types.inquiry import ProvenStop
from workbench.types.passing import PassedThrough
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Delivery, Run
from workbench.types.rounds import Ending, Round, Usage
from workbench.types.vocabulary import StageName

_CUT_MARKS = [code for code, kind in KINDS.items() if kind.marks_the_ending]
"""These findings mark the place where a round was cut off."""


def finish(run: Run, reader: AnswerReader | None = None) -> Diagnosis:
    """Sets the run's text, findings, outcome and verdict, and returns the parser's reading of its answer.

    Finishing a run again changes nothing, also after it was stored.
    """
    if not run.rounds:
        run.outcome = "truncated"
        run.verdict = verdict(run)
        return Diagnosis(outcome=run.outcome)
    recover_evidence(run)
    for round_ in run.rounds:
        mark_prompt_fit(round_, shape_of(run))
    reader = reader or AnswerReader.for_run(run)
    diagnosis = reader.read(run)
    _take_reading(run, diagnosis)
    _mark_proven_stop(run)
    ruling = ruling_on(run)
    _take_ruling(run, ruling)
    run.degraded = run.degraded and run.outcome == "invalid"
    was_schema_checked = not diagnosis.warnings and "schema" not in reader.rules.skip
    run.verdict = ruling.verdict or verdict(run, run.gave_up, checked=was_schema_checked)
    if ruling.caveats:
        run.verdict = say("common.sentences", sentences=[run.verdict, *ruling.caveats])
    _say_what_the_proxy_left(run)
    # A client of the repairing proxy may still be waiting. The recorder marks its run afterwards.
    if run.delivery or not reader.rules.unattended:
        mark_invented_values(run, reader)
    return diagnosis


def _take_reading(run: Run, diagnosis: Diagnosis) -> None:
    """Copies the parser's result into the run."""
    run.outcome = diagnosis.outcome
    run.calls = diagnosis.calls
    run.data = diagnosis.data
    run.stages = [moved(stage, run.thought) for stage in diagnosis.stages]
    run.warnings = list(dict.fromkeys(run.warnings + diagnosis.warnings))
    _share_findings(run, diagnosis)
    count_thinking(run)


def _take_ruling(run: Run, ruling: Ruling) -> None:
    """Corrects the parser's result by what a pasted report says of the reply, such as that it is missing."""
    if ruling.outcome:
        run.outcome = ruling.outcome
        run.calls = []
        run.data = None
    if ruling.hides_stages:
        run.stages = []
    for holder in (run, run.rounds[-1]):
        holder.findings = [found for found in holder.findings if found.code not in ruling.groundless]


def take_prompt_fits(run: Run, fits: Sequence[PromptFit | None]) -> None:
    """Gives a finished run what was learnt since about each round's prompt, and finishes it again if that matters."""
    has_changed = False
    for round_, fit in zip(run.rounds, fits, strict=True):
        if not fit:
            continue
        findings = round_.findings
        ending = round_.ending
        round_.prompt_fit = fit
        round_.budget.window = fit.window
        run.model.window = fit.window
        # "length" may mean the cap, the window or a server's limit. A repaired run has acted on its ending already.
        if not ending.certain and ending.cause in ("max_tokens", "server_limit") and not run.delivery:
            round_.findings = []
            judge_round(round_, estimate)
        mark_prompt_fit(round_, shape_of(run))
        has_changed = has_changed or round_.findings != findings or round_.ending != ending
    if has_changed:
        finish(run)


def take_proven_stop(run: Run, proof: ProvenStop) -> bool:
    """Finishes a run again with a search's evidence. Returns False if that does not explain the run's ending."""
    if len(run.rounds) != 1 or proof.text not in stops_sent(run.rounds[0].request):
        return False
    round_ = run.rounds[0]
    if run.outcome != "text" and not round_.ending.went_on:
        return False
    round_.ending = Ending(
        cause="stop_sequence",
        raw=round_.ending.raw,
        certain=proof.certain,
        evidence=say("endings.went_on_without_stop", stop=repr(proof.text)),
        stop=proof.text,
        went_on=True,
    )
    finish(run)
    return True


def _mark_proven_stop(run: Run) -> None:
    """Marks the cut by a stop string that a search has proven. The parser cannot see such a cut in plain words."""
    ending = run.rounds[-1].ending
    if ending.went_on and run.outcome == "text":
        end = len(run.text)
        message = say("endings.cut_by_proven_stop", stop=repr(ending.stop))
        run.findings = [*run.findings, finding("cut_by_stop", message, ending.evidence, (end, end))]
        run.outcome = "truncated"


def deliver(run: Run, delivery: Delivery) -> None:
    """Adds to a finished run what the repairing proxy gave its client."""
    run.delivery = delivery
    _say_what_the_proxy_left(run)


def pass_through(run: Run, passed_through: PassedThrough) -> None:
    """Adds to a finished run why the repairing proxy only forwarded it."""
    run.passed_through = passed_through
    _say_what_the_proxy_left(run)


def _say_what_the_proxy_left(run: Run) -> None:
    """Adds to the verdict what the repairing proxy did not do, and why."""
    sentences = [run.verdict]
    if run.delivery and run.delivery.failed:
        sentences.insert(0, say("proxy.repair_failed"))
    if run.passed_through:
        sentences.append(say("proxy.passed_through", why=run.passed_through.why))
    if run.without_preset:
        sentences.append(say("proxy.without_preset", why=run.without_preset))
    if len(sentences) > 1:
        run.verdict = say("common.sentences", sentences=sentences)


def settle(run: Run, round_: Round, *, ending: Ending | None = None) -> None:
    """Adds a round that is already filled in to the run, judges its ending, and finishes the run.

    `ending` replaces the one that the round's signals give.
    """
    round_.kept = (0, len(round_.text))
    judge_round(round_, estimate, ending)
    run.rounds.append(round_)
    finish(run)


def reread(stored: Run, skip: list[StageName]) -> Run:
    """Returns a copy of the run, read with these parser stages off. No model runs."""
    preset = stored.preset and stored.preset.edited({"parser.skip": skip})
    rounds = [round_.model_copy() for round_ in stored.rounds]
    run = stored.model_copy(update={"preset": preset, "rounds": rounds})
    finish(run, AnswerReader.for_run(run).skipping(skip))
    return run


def judge_round(
    round_: Round,
    count: Callable[[Sequence[str]], Counts],
    ending: Ending | None = None,
    *,
    answer: Reply | None = None,
) -> None:
    """Sets the ending, the findings about it, and the usage, with our own counts where the backend gave none.

    `answer` is what the round adds up to with those before it, whose structure shows whether it is whole.
    """
    budget = round_.budget
    if failure := round_.signals.failure:
        budget.window = window_stated(failure.message) or budget.window
    if ending is None:
        stops = stops_sent(round_.request)
        limits = Limits(budget.cap, budget.window, stops, budget.prompt or None, budget.exact, budget.auto)
        reply = answer or Reply(round_.text, round_.reasoning, round_.tool_calls, round_.in_reasoning)
        ending, findings = judge(round_.signals, limits, reply, len(round_.chunks))
        round_.findings += findings
    round_.ending = ending
    if cut := cut_finding(ending, "text", len(round_.text)):
        round_.findings.append(cut)
    round_.usage = _usage_of(round_, count)


def _usage_of(round_: Round, count: Callable[[Sequence[str]], Counts]) -> Usage:
    """Returns the backend's counts, completed with our own."""
    usage = (round_.signals.usage or Usage()).model_copy()
    if usage.prompt_tokens is None:
        usage.prompt_tokens = round_.budget.prompt
        usage.exact = False
    if usage.completion_tokens is None:
        calls = [call.name + call.arguments for call in round_.tool_calls]
        usage.completion_tokens = sum(count([round_.text, round_.reasoning, *calls]).tokens)
        usage.exact = False
    return usage


def _share_findings(run: Run, diagnosis: Diagnosis) -> None:
    """Gives each round of the answer the findings on its own text, so that they outlive a retry."""
    for placed in answer_rounds(run.rounds):
        findings = [found for found in placed.round.findings if is_about_the_round(found) or found.code in _CUT_MARKS]
        for found in diagnosis.findings:
            if found.code in _CUT_MARKS or found in findings:
                continue
            if found.channel == "text" and found.start is not None:
                if within_round := placed.to_round(found):
                    findings.append(within_round)
            elif placed.round is run.rounds[-1]:
                findings.append(found)
        placed.round.findings = findings
