"""The steps of a tuning that are worked out from its results: the best bias, and the edits that Why suggests."""

from collections.abc import Generator

from workbench.backends.choose import capabilities_of
from workbench.backends.protocol import Backend, Progress
from workbench.evals.results import Result
from workbench.evals.suites.case import Case
from workbench.evals.tuning import margins
from workbench.evals.tuning.chooser import Chooser, part_of
from workbench.evals.tuning.edits import Edit
from workbench.evals.tuning.evidence import Bar
from workbench.evals.tuning.outcome import Tried
from workbench.evals.tuning.proposals import DROPPABLE, MOST_BIAS, bias_moved, propose
from workbench.evals.tuning.trials import Pairing
from workbench.evals.tuning.wrong_case import right_choices
from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.errors import WorkbenchError
from workbench.why.explaining import explain
from workbench.why.odds import missing
from workbench.why.parts import parts_of
from workbench.why.values import Explanation, Question, choice_name

_MOST_EXPLAINED = 3


def fit_bias(chooser: Chooser, typical: Case) -> Generator[Progress]:
    """Tries the call-or-decline bias that would pass the most cases."""
    best = chooser.best
    suite = chooser.suite
    model = chooser.model
    name = say("tuning.step.bias")
    has_declines = any(case.expected and case.expected.kind == "no_call" for case in suite)
    can_push = capabilities_of(best.preset.backend).one_step_bias and typical.applied_to(best.preset).expects_call()
    if chooser.ended or not (can_push and has_declines and chooser.faulty()):
        return
    forced = None
    if unknown := margins.to_force(best, suite):
        if not chooser.can_spend(name, chooser.cost(len(unknown) + len(suite))):
            return
        forcing = bias_moved(best.preset, typical, model, 2 * MOST_BIAS).applied_to(best.preset)
        forced = yield from chooser.run_step(forcing, part_of(suite, unknown), name, name)
        if not forced:
            return
    case_margins = margins.margins(best, forced, suite, model)
    move = margins.best_amount(case_margins) if case_margins else 0
    if move:
        yield from chooser.attempt(bias_moved(best.preset, typical, model, move), Bar(len(suite), is_fitted=True))
    else:
        chooser.steps.append(Tried(name=name, status="no gain", pairing=Pairing(judged=len(case_margins))))


def try_explained(chooser: Chooser, backend: Backend) -> Generator[Progress, None, str]:
    """Explains a few wrong choices, and tries the edits for each. Returns a note if the backend cannot explain."""
    explained: set[str] = set()
    tried: set[str] = set()
    while not chooser.ended and len(explained) < _MOST_EXPLAINED:
        # A kept edit may have mended the next case, so that is picked anew each time.
        wrong = [pair for pair in _wrong_choices(chooser) if pair[0].id not in explained]
        if not wrong:
            break
        case, result = wrong[0]
        explained.add(case.id)
        run = Store().find(result.run or "")
        asked = case.applied_to(chooser.best.preset)
        question = Question.of(run, asked) if run else Question(asked)
        if reason := missing(question, backend):
            return say("tuning.not_explained", reason=reason)
        try:
            explanation = yield from _explanation(chooser, question, case, backend)
        except WorkbenchError as error:
            return say("tuning.not_explained", reason=str(error))
        if not explanation:
            break
        for edit in propose(explanation, case, chooser.best.preset, chooser.model).edits:
            if _is_worth_a_step(edit, tried):
                tried.add(edit.title)
                yield from chooser.attempt(edit, Bar(len(chooser.suite), source=case.id))
    return ""


def _is_worth_a_step(edit: Edit, tried: set[str]) -> bool:
    # The bias that suits one case can do no better than the one that `fit_bias` found for all.
    return edit.kind != "move_bias" and edit.title not in tried


def _wrong_choices(chooser: Chooser) -> list[tuple[Case, Result]]:
    """Returns the cases whose reply was usable, but began with the wrong tool, or with none where one was due."""
    wrong = []
    for result in chooser.faulty():
        case = chooser.suite.find(result.id)
        if not case or result.passed or not result.parsed or not case.applied_to(chooser.best.preset).expects_call():
            continue
        made = choice_name(result.calls[0].name if result.calls else None)
        right = right_choices(case)
        if right and made not in right:
            wrong.append((case, result))
    return wrong


def _explanation(
    chooser: Chooser, question: Question, case: Case, backend: Backend
) -> Generator[Progress, None, Explanation | None]:
    """Measures the parts that an edit could drop. Returns None if the budget does not pay for that and one edit."""
    name = say("tuning.step.explain", id=case.id)
    kinds = [kind for kind in DROPPABLE if kind != "tool" or case.tools is None]
    parts = [part for part in parts_of(question.preset) if part.kind in kinds]
    # Each weighing reads the prompt once, much as a case does.
    weighings = len(parts) + 1
    if not chooser.can_spend(name, chooser.cost(weighings + len(chooser.suite))):
        return None
    explanation = None
    for event in explain(question, right_choices(case)[0], backend, chooser.halt, parts):
        if isinstance(event, Progress):
            yield event
        else:
            explanation = event
    chooser.budget.calls += weighings
    return None if chooser.was_halted(name) else explanation
