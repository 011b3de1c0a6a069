"""A server check keeps to its plan, stores what it did, and never passes a server that it could not test."""

import json
from threading import Event, Thread

import pytest

from tests.checking.plain_server import PLAIN, PlainServer, checked
from tests.support.commands import workbench
from tests.support.servers import Response, chunk
from workbench.checking.obstacles import CannotTest
from workbench.checking.session import Session, Share
from workbench.messages import shown
from workbench.storage import server_checks
from workbench.storage.store import Filter, Store
from workbench.types.preset import BackendSettings
from workbench.types.server_check import CHECK_NAMES

KEY = "sk-abcdefghijklmnopqrstuvwxyz0123456789"
ONLY_PLAIN = ("--only", ",".join(PLAIN))


@pytest.mark.parametrize(
    ("status", "message", "cause"),
    [
        (401, f"Incorrect API key provided: {KEY}", "key"),
        (403, "Forbidden", "key"),
        (404, "The model `m` does not exist.", "model"),
        (404, "Not Found", "address"),
        (429, "Slow down", "rate_limit"),
        (503, "Loading model", "unavailable"),
    ],
)
def test_an_obstacle_is_the_cause_of_every_check_after_one_request(server, status, message, cause):
    server.error(status, message, repeat=True)
    result = checked(server.url, (), key=KEY)
    assert result.named("could_not_test") == list(CHECK_NAMES)
    assert {check.evidence.code for check in result.checks} == {f"check.obstacle.{cause}"}
    assert len(server.requests) == 1
    assert KEY not in result.model_dump_json()


def test_a_server_that_is_down_or_hangs_is_not_tested(server):
    server.hang()
    assert checked(server.url, (), timeout=0.2).checks[-1].evidence.code == "check.obstacle.hangs"
    server.close()
    assert checked(server.url, ()).checks[-1].evidence.code == "check.obstacle.down"


def test_a_server_that_only_gives_errors_passes_nothing(server):
    server.error(500, "Out of memory", repeat=True)
    result = checked(server.url, ())
    assert result.state == "could_not_test"
    assert "Out of memory" in result.verdict


def test_stop_keeps_what_was_found_and_is_no_pass(server):
    server.respond(PlainServer()).respond(PlainServer()).hang()
    stop = Event()
    Thread(target=lambda: server.stalled.wait(10) and stop.set()).start()
    result = checked(server.url, stop=stop)
    assert (result.named("passed"), result.state) == (["answers"], "could_not_test")
    assert len(server.requests) == 3
    assert server_checks.get(result.id) == result


def test_runs_are_stored_and_are_no_traffic(server):
    server.respond(PlainServer(), repeat=True)
    result = checked(server.url)
    stored = list(Store().find_each(run_id for check in result.checks for run_id in check.runs))
    assert [run.rounds[0].request for run in stored] == server.requests
    assert Store().summaries(Filter(traffic=True)) == []
    assert "通过" in shown(server_checks.latest(server.url, "m").verdict, "zh")


@pytest.mark.parametrize("share", [Share(0, 1000, []), Share(1, 50, [])])
def test_nothing_is_sent_past_the_plan(server, share):
    session = Session(BackendSettings(base_url=server.url), None, Event(), 1000)
    session.share = share
    with pytest.raises(CannotTest):
        session.ask("Hello", cap=64, why="")
    assert server.requests == []


def test_an_endless_reply_is_hung_up_on_within_the_plan(server):
    server.respond(lambda _: Response([chunk(" word")] * 3000, then="stall"), repeat=True)
    result = checked(server.url)
    assert "cap" in result.named("failed")
    assert all(request["stream"] for request in server.requests)
    assert result.used.tokens <= result.planned.tokens


@pytest.mark.slow
def test_the_command_announces_prints_reports_and_shows_again(server, tmp_path):
    server.route("/v1/models", {"data": [{"id": "m"}]})
    server.respond(PlainServer(stops="ignored"), repeat=True)
    assert workbench("check", "--base-url", server.url, "--plan").returncode == 0
    assert server.seen == []

    done = workbench("check", "--base-url", server.url, *ONLY_PLAIN, "--json", "--report", tmp_path / "report.html")
    result = json.loads(done.stdout)
    assert done.returncode == 1
    assert done.stderr.startswith("This sends at most")
    assert [check["state"] for check in result["checks"]] == ["passed", "passed", "failed", "passed"]
    assert result["checks"][2]["runs"][0] in (tmp_path / "report.html").read_text()

    again = workbench("check", "--show", "last")
    assert (again.returncode, again.stdout.splitlines()[-1]) == (1, result["verdict"])
    assert workbench("check", "--base-url", server.url, "--only", "cap").returncode == 0
    assert "is forgotten" in workbench("check", "--base-url", server.url, "--forget").stderr


@pytest.mark.slow
def test_bad_input_sends_nothing(server, tmp_path):
    for wrong in (["--only", "caps"], ["--timeout", "0"], ["--show", "../x"], ["--report", tmp_path / "no" / "r.html"]):
        assert workbench("check", "--base-url", server.url, "--model", "m", *wrong).returncode == 2
    assert workbench("check").returncode == 2
    assert server.seen == []
