"""The one way in which a round gets its ending, and a run its result."""

from collections.abc import Callable, Sequence

from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.stop_words import window_stated
from workbench.diagnosis.answer import answer_rounds
from workbench.diagnosis.counts import Limits
from workbench.diagnosis.endings import judge
from workbench.diagnosis.verdict import verdict
from workbench.engine.reader import AnswerReader, is_about_the_round
from workbench.messages import say
from workbench.parsing.cuts import cut_finding
from workbench.parsing.findings import finding
from workbench.parsing.reply import Reply
from workbench.prompt.estimate import estimate
from workbench.prompt.turn import Counts
from workbench.types.findings import KINDS
from workbench.types.inquiry import ProvenStop
from workbench.types.record import Delivery, Diagnosis, Ending, Finding, Round, Run, Usage
from workbench.types.vocabulary import StageName

_CUT_MARKS = [code for code, kind in KINDS.items() if kind.marks_the_ending]


def finish(run: Run, reader: AnswerReader | None = None, gave_up: str = "") -> Diagnosis:
    """Sets the run's text, findings, outcome and verdict from its rounds. Doing so again changes nothing.

    `gave_up` is a clause that says why a cut was not recovered.
    """
    if not run.rounds:
        run.outcome, run.verdict = "truncated", verdict(run)
        return Diagnosis(outcome=run.outcome)
    reader = reader or AnswerReader.for_run(run)
    diagnosis = reader.read(run)
    _share_findings(run, diagnosis)
    _mark_proven_stop(run)
    run.warnings = list(dict.fromkeys(run.warnings + diagnosis.warnings))
    run.degraded = run.degraded and run.outcome == "invalid"
    run.verdict = verdict(run, gave_up, checked=not diagnosis.warnings and "schema" not in reader.rules.skip)
    _say_if_not_repaired(run)
    return diagnosis


def take_proven_stop(run: Run, proof: ProvenStop) -> bool:
    """Finishes a run again with a search's evidence. False where the run has an ending that this does not explain."""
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
    """The parser sees no cut in plain words, so only the ending's evidence shows this one."""
    ending = run.rounds[-1].ending
    if ending.went_on and run.outcome == "text":
        end = len(run.text)
        message = say("endings.cut_by_proven_stop", stop=repr(ending.stop))
        run.findings = [*run.findings, finding("cut_by_stop", message, ending.evidence, (end, end))]
        run.outcome = "truncated"


def deliver(run: Run, delivery: Delivery) -> None:
    """Adds to a finished run what the repairing proxy gave its client."""
    run.delivery = delivery
    _say_if_not_repaired(run)


def _say_if_not_repaired(run: Run) -> None:
    if run.delivery and run.delivery.failed:
        run.verdict = say("common.sentences", sentences=[say("proxy.repair_failed"), run.verdict])


def settle(
    run: Run,
    round_: Round,
    reader: AnswerReader | None = None,
    *,
    ending: Ending | None = None,
    stated: Sequence[Finding] = (),
    gave_up: str = "",
) -> None:
    """Finishes a run with a round that is already filled in, such as a captured one.

    `ending` replaces the one that the round's signals give, and `stated` are findings that its source reports.
    """
    round_.kept = (0, len(round_.text))
    judge_round(round_, estimate, ending)
    round_.findings += [found.model_copy(update={"channel": "request"}) for found in stated]
    run.rounds.append(round_)
    finish(run, reader, gave_up)


def reread(stored: Run, skip: list[StageName]) -> Run:
    """A copy of the run, read with these parser stages off. No model runs."""
    preset = stored.preset and stored.preset.edited({"parser.skip": skip})
    run = stored.model_copy(update={"preset": preset, "rounds": [round_.model_copy() for round_ in stored.rounds]})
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
    reported = round_.signals.usage or Usage()
    if failure := round_.signals.failure:
        budget.window = window_stated(failure.message) or budget.window
    stops = stops_sent(round_.request)
    limits = Limits(budget.cap, budget.window, stops, budget.prompt or None, budget.exact, budget.auto)
    reply = Reply(round_.text, round_.reasoning, round_.tool_calls, round_.in_reasoning)
    round_.ending, findings = (
        (ending, []) if ending else judge(round_.signals, limits, answer or reply, len(round_.chunks))
    )
    round_.findings += findings
    if cut := cut_finding(round_.ending, "text", len(round_.text)):
        round_.findings.append(cut)
    counted: dict[str, int] = {}
    if reported.prompt_tokens is None:
        counted["prompt_tokens"] = budget.prompt
    if reported.completion_tokens is None:
        texts = [reply.text, reply.reasoning, *(call.name + call.arguments for call in reply.tool_calls)]
        counted["completion_tokens"] = sum(count(texts).tokens)
    round_.usage = reported.model_copy(update=counted | {"exact": reported.exact and not counted})


def _share_findings(run: Run, diagnosis: Diagnosis) -> None:
    """Gives each round of the answer the findings on its own text, so that they outlive a retry."""
    for placed in answer_rounds(run.rounds):
        own = [found for found in placed.round.findings if is_about_the_round(found) or found.code in _CUT_MARKS]
        for found in diagnosis.findings:
            if found.code in _CUT_MARKS or found in own:
                continue
            if found.channel == "text" and found.start is not None:
                own += filter(None, [placed.to_round(found)])
            elif placed.round is run.rounds[-1]:
                own.append(found)
        placed.round.findings = own
