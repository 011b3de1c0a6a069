import subprocess

import pytest

import workbench
from tests.support.commands import COMMAND
from workbench.storage.store import Store


def stored():
    (summary,) = Store().summaries()
    return Store().get(summary.id)


@pytest.mark.slow
def test_a_round_that_ended_outlives_a_kill(server):
    server.reply("Once upon", finish="length")
    server.reply(" a time", finish=None, then="stall")
    with subprocess.Popen([*COMMAND, "run", "plain", "--base-url", server.url, "--model", "m"]) as process:
        assert server.stalled.wait(120)
        process.kill()
    run = stored()
    assert (run.text, run.outcome, len(run.rounds)) == ("Once upon", "truncated", 1)
    assert "runs.unfinished" in [warning.code for warning in run.warnings]


def test_the_finished_run_replaces_what_was_stored_on_the_way(server):
    server.reply("Once upon", finish="length")
    server.reply(" a time.")
    run = workbench.run("plain", base_url=server.url, model="m", profile="vllm", max_tokens=2)
    assert stored().model_dump() == run.model_dump()
    assert (run.text, run.warnings) == ("Once upon a time.", [])


def test_a_run_whose_caller_walks_away_is_stored(server):
    server.reply("Once upon", finish=None, then="stall")
    events = workbench.stream("plain", base_url=server.url, model="m")
    next(event for event in events if isinstance(event, workbench.Written))
    events.close()
    assert (stored().text, stored().rounds[0].ending.cause) == ("Once upon", "cancelled")
