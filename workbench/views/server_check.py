"""This module shows a server check: what leads its result on the page, and the report for whoever runs the server."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.profiles import GENERIC, PROFILES
from workbench.types.server_check import Check, CheckName, ServerCheck
from workbench.views.html import render
from workbench.views.report import document


class Mending(NamedTuple):
    """A mending is one fix, with all the checks that ask for it."""

    names: list[CheckName]
    fix: str
    setting: str
    remove: list[str]


class Summary(NamedTuple):
    """This is what leads a result, beside its verdict."""

    state: str
    """The result's state, or `passed_in_part`, which is not green, since something is left unproven."""
    mendings: list[Mending]
    server: str
    """The kind of server in words. It is empty for one that was not recognised."""


def summary(result: ServerCheck) -> Summary:
    has_gaps = result.state == "passed" and bool(result.named("could_not_test"))
    # Where some check failed, what would make another one testable can wait.
    leading = [check for check in result.checks if check.state == result.state]
    profile = PROFILES.get(result.server, GENERIC)
    return Summary(
        state="passed_in_part" if has_gaps else result.state,
        mendings=[] if result.state == "passed" else _mendings(leading),
        server="" if profile is GENERIC else profile.title,
    )


def check_report(result: ServerCheck) -> str:
    """Returns one HTML file with the verdict, the fixes, and each check with its stored runs."""
    run_ids = [run_id for check in result.checks for run_id in check.runs]
    runs = {run.id: scrubbed(run) for run in Store().find_each(run_ids)}
    result = scrubbed(result)
    body = render("check/report", result=result, summary=summary(result), runs=runs)
    return document(say("bench.check.report_title", model=result.model), body, with_plotly=False)


def _mendings(checks: Sequence[Check]) -> list[Mending]:
    """Returns each fix once, since one wrong setting often fails several checks."""
    by_fix: dict[tuple[str, ...], Mending] = {}
    for check in checks:
        if check.fix or check.setting:
            key = (check.fix, check.setting, *check.remove)
            mending = by_fix.setdefault(key, Mending([], check.fix, check.setting, check.remove))
            mending.names.append(check.name)
    return list(by_fix.values())
