"""The proxy's option that deletes runs by their age."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.proxy.test_proxy import chat, started
from tests.proxy.test_stopping import until
from tests.support.commands import workbench
from workbench.proxy import expiry
from workbench.storage.store import Store
from workbench.types.record import Run


def stored_days_ago(days):
    (run,) = Store().save(Run(created=datetime.now(UTC) - timedelta(days=days)))
    return run.id


@pytest.mark.slow
@pytest.mark.parametrize(("options", "stays"), [([], True), (["--delete-older-than", "30d"], False)])
def test_an_old_run_goes_only_if_that_is_asked_for(server, options, stays):
    old, recent = stored_days_ago(31), stored_days_ago(29)
    server.reply("Hi.")
    with started(server, *options) as proxy:
        chat(proxy)
        until(lambda: len(Store().summaries()) == 2 + stays and bool(Store().find(old)) == stays)
    assert Store().find(recent)


def test_deleting_goes_on_while_the_proxy_serves(monkeypatch):
    monkeypatch.setattr(expiry, "_LONGEST_PAUSE", timedelta(0))
    monkeypatch.setattr(expiry, "_SHORTEST_PAUSE", timedelta(milliseconds=20))
    lines = []
    stored_days_ago(2)
    with expiry.deleting_old_runs(timedelta(days=1), lines.append):
        until(lambda: lines)
        stored_days_ago(2)
        until(lambda: len(lines) == 2)
    assert lines == ["Deleted 1 old run."] * 2 and not Store().summaries()


def test_a_bad_age_deletes_nothing(server):
    old = stored_days_ago(400)
    done = workbench("proxy", "--upstream", server.url, "--delete-older-than", "30")
    assert done.returncode == 2 and "--delete-older-than" in done.stderr and Store().find(old)
