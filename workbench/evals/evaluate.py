"""The runner's earlier names, until their last users have moved."""

from collections.abc import Generator, Iterable, Sequence
from threading import Event

from workbench.backends.protocol import Progress
from workbench.evals.journal import open_journal
from workbench.evals.runner import CONCURRENCY, Pace, SuiteRunner
from workbench.evals.suites.suite import Suite
from workbench.evals.summary import EvaluationReport
from workbench.types.preset import Preset

__all__ = ["CONCURRENCY", "Pace", "finish", "run_cases"]


def finish(reports: Iterable[EvaluationReport]) -> None:
    with open_journal() as journal:
        for one in reports:
            journal.finish(one.evaluation)


def run_cases(
    preset: Preset, suite: Suite, cancel: Event, pace: Pace, label: str, samples: Sequence[Preset] = ()
) -> Generator[Progress, None, EvaluationReport]:
    with SuiteRunner(cancel, pace) as runner:
        return (yield from runner.run(preset, suite, label, samples))
