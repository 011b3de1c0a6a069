"""This module records the story of a leaking call: a newcomer's first run, its first fix, and both on a suite."""

from workbench import api
from workbench.diagnosis.faults import has_leak, is_clean
from workbench.evals.results import Result
from workbench.evals.suites.case import Case
from workbench.evals.suites.suite import load_suite
from workbench.fixes.offers import fixes
from workbench.messages import Language, say
from workbench.tour.figure import Figure
from workbench.tour.scenes import Beat, Scene
from workbench.tour.takes import preset_in, showing
from workbench.types.preset import Preset


def leak_scene(language: Language) -> Scene:
    """Records one model throughout. Nothing differs between before and after but the fix that is offered first."""
    manual = preset_in(language, "tool-manual")
    leaky = showing("prose_outside_call", manual)
    mended = manual.edited(fixes(leaky)[0].edits)
    fixed = showing("calls", mended)
    if not is_clean(fixed):
        raise SystemExit(f"The first fix did not mend the leak:\n{fixed.text}")

    cases = list(load_suite("shop-questions").narrowed(language=language))
    leaked_before, right_before = _judged(manual, cases)
    leaked_after, right_after = _judged(mended, cases)
    labels = (say("tour.leak.before"), say("tour.leak.after"))
    pairs = list(zip(leaked_before, leaked_after, strict=True))
    figure = Figure.of_pairs(say("tour.leak.leaked"), labels, pairs, more_is_better=False, model=leaky.model.label)
    proof = say("tour.leak.figure", cases=len(cases), before=sum(right_before), after=sum(right_after))
    sample = manual.prompt.contract.splitlines()[-1]
    beats = [
        Beat(
            caption=say("tour.leak.fault"),
            run=leaky,
            points_at={"prompt": sample, "reply": ""},
            result=say("tour.leak.leaks"),
        ),
        Beat(caption=say("tour.leak.fix"), run=fixed, points_at={"reply": ""}, result=say("tour.leak.clean")),
        Beat(caption=proof, figure=figure),
    ]
    return Scene(title=say("tour.leak.title"), optional=False, beats=beats)


def _judged(preset: Preset, cases: list[Case]) -> tuple[list[bool], list[bool]]:
    """Returns for each case whether its reply leaked, and whether it made the right call."""
    runs = [api.run(case.applied_to(preset), save=False) for case in cases]
    results = [Result.of(case, run, seconds=0) for case, run in zip(cases, runs, strict=True)]
    return [has_leak(run) for run in runs], [result.passed for result in results]
