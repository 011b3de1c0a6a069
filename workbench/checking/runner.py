"""This module plans a server check and carries it out. The command and the page both follow its events."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from threading import Event
from typing import Self

from workbench.backends.protocol import Progress
from workbench.checking.obstacles import CannotTest
from workbench.checking.session import Session, Share
from workbench.checking.table import CHECKS
from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.storage import server_checks
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import BackendSettings
from workbench.types.server_check import CHECK_NAMES, LONG_PROMPT, Check, CheckName, Conclusion, ServerCheck, Spending


@dataclass(frozen=True)
class Plan:
    """A plan says which checks will be made of which server, and the most that they will use. It sends nothing."""

    settings: BackendSettings
    names: tuple[CheckName, ...]
    long_prompt: int

    @classmethod
    def of(cls, settings: BackendSettings, only: Sequence[str] = (), long_prompt: int = LONG_PROMPT) -> Self:
        """Raises InputError if the settings name no server, or `only` names a check that does not exist."""
        if not settings.base_url:
            raise InputError(about("base_url", say("check.no_server")))
        for name in only:
            if name not in CHECKS:
                raise InputError(about("only", say("check.no_such_check", name=name, names=CHECK_NAMES)))
        names = tuple(name for name in CHECK_NAMES if name in (only or CHECKS))
        return cls(settings, names, long_prompt)

    def share_of(self, name: CheckName) -> Spending:
        return CHECKS[name].most(self.long_prompt, is_alone="answers" not in self.names)

    @property
    def most(self) -> Spending:
        shares = [self.share_of(name) for name in self.names]
        return Spending(requests=sum(share.requests for share in shares), tokens=sum(share.tokens for share in shares))

    @property
    def announcement(self) -> str:
        return say("check.plan", requests=self.most.requests, tokens=self.most.tokens)


def check_server(plan: Plan, key: str | None, stop: Event) -> Generator[Progress | Check | ServerCheck]:
    """Yields progress, each check as it is concluded, and last the whole, which is stored even after `stop`."""
    settings = plan.settings
    session = Session(settings, key, stop, plan.long_prompt)
    yield from session.backend.prepare(stop)
    for done, name in enumerate(plan.names):
        if not session.halted_by:
            message = say("check.progress", name=name, number=done + 1, count=len(plan.names))
            yield Progress(message, done / len(plan.names))
        session.found[name] = scrubbed(_make(name, plan.share_of(name), session))
        yield session.found[name]
    checks = list(session.found.values())
    result = ServerCheck(
        base_url=settings.base_url,
        model=settings.model,
        server=session.profile.name,
        verdict=_verdict(checks, session),
        checks=checks,
        measured=list(session.measured.values()),
        planned=plan.most,
        used=session.used,
        interrupted=session.halted_by is not None,
    )
    try:
        server_checks.save(result)
    except WorkbenchError as error:
        # A full disk must not cost the user the result.
        not_saved = say("check.verdict.not_saved", verdict=result.verdict, why=str(error))
        result = result.model_copy(update={"verdict": not_saved})
    yield result


def _make(name: CheckName, most: Spending, session: Session) -> Check:
    left_in_plan = most.tokens + min(session.share.tokens, 0)  # What one check overran is taken from the next.
    session.share = Share(most.requests, left_in_plan, [])
    try:
        session.raise_if_halted()
        conclusion = CHECKS[name].check(session)
    except CannotTest as cause:
        conclusion = Conclusion.could_not_test(cause.evidence, cause.fix)
    return Check(name=name, runs=session.share.runs, **dict(conclusion))


def _verdict(checks: list[Check], session: Session) -> str:
    """Returns one sentence on the whole, which leads with the first fault."""
    failed = [check for check in checks if check.state == "failed"]
    passed = [check for check in checks if check.state == "passed"]
    untested = [check.name for check in checks if check.state == "could_not_test"]
    if failed:
        names = [check.name for check in failed]
        return say("check.verdict.failed", names=names, evidence=failed[0].evidence)
    if not passed:
        return say("check.verdict.untested", cause=checks[0].evidence)
    if session.halted_by:
        return say("check.verdict.interrupted", passed=len(passed), cause=session.halted_by.evidence)
    if untested:
        return say("check.verdict.passed_in_part", passed=len(passed), names=untested)
    return say("check.verdict.passed", passed=len(passed))
