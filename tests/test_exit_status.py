"""Exit status 0 needs a reply that is not empty and is known to be whole, and in a suite an answer to every case."""

import json
import re

import pytest

from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, TOOLS, pair, response
from tests.support.servers import Response
from tests.support.suites import parcels
from workbench.capture.importing import import_text

REFUSED = Response([{"error": {"message": "no"}}], 401)
CALL = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'


@pytest.mark.parametrize(
    ("text", "status"), [("Yes.", 0), ("", 1), (" \n", 1), ("<think>Hm.</think>", 1), ("<|im_end|>", 1)]
)
@pytest.mark.slow
def test_every_command_gives_one_reply_the_same_status(server, tmp_path, text, status):
    server.reply(text, repeat=True)
    flags = ("--base-url", server.url, "--model", "m")
    (tmp_path / "line.jsonl").write_text(json.dumps({"text": text, "finish_reason": "stop"}))
    (tmp_path / "pair.json").write_text(pair(REQUEST, response(text, "stop", None)))
    ran = workbench("run", "plain", *flags, "--json")
    others = [
        workbench("run", "--replay", records(ran)[0]["id"]),
        workbench("diagnose", tmp_path / "line.jsonl"),
        workbench("import", tmp_path / "pair.json"),
        workbench("rerun", import_text(pair())[0].id, *flags),
        workbench("compare", "plain", "--vary", "temperature=0,1", "--input", "Well?", *flags),
    ]
    assert [done.returncode for done in (ran, *others)] == [status] * 6


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ({"text": "The total is twelve."}, 1),
        ({"text": "12", "schema": {"type": "integer"}}, 1),
        ({"text": "12", "schema": {"type": "integer"}, "finish_reason": "stop"}, 0),
        ({"text": '{"total": 12}', "schema": {"type": "object"}}, 0),
        ({"text": '{"total": 12}'}, 0),
        ({"text": CALL, "tools": TOOLS}, 0),
        ({"text": "<tool_call>[]</tool_call>", "tools": TOOLS}, 0),
        ({"text": "Up to here", "finish_reason": "stop", "stop": ["END"]}, 0),
    ],
)
def test_with_no_known_ending_only_a_closed_structure_is_whole(tmp_path, line, status):
    (tmp_path / "line.jsonl").write_text(json.dumps(line))
    done = workbench("diagnose", tmp_path / "line.jsonl")
    assert (done.returncode, "Nothing shows that this reply is whole" in done.stdout) == (status, bool(status))


def test_a_pasted_reply_with_no_ending_is_not_known_to_be_whole():
    assert workbench("import", "-", input="The model answered:\n\n> The total is twelve.\n").returncode == 1


def test_a_suite_that_was_hardly_answered_fails_and_shows_no_full_marks(model, tmp_path):
    flags = model(lambda number, right, _: REFUSED if number else right)
    suite = parcels(tmp_path / "suite.jsonl", 20, 0)
    done = workbench("eval", "tool-contract", suite, *flags, "-o", tmp_path / "report.html")
    assert done.returncode == 1 and "100.0%" not in done.stdout
    assert re.search(r"Correct +≥ 5\.0% \(0–100\)", done.stdout)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert '<span class="figure">≥ 5.0%</span>' in page and "1 of 20 passed" in page
    assert workbench("eval", "tool-contract", suite, *flags, "--min-correct", 0.01).returncode == 1


def test_an_empty_reply_passes_no_case(server, tmp_path):
    server.reply("", repeat=True)
    rows = [{"id": "open", "input": "Hello"}, {"id": "no-call", "input": "Hello again", "calls": []}]
    (tmp_path / "suite.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = workbench("eval", "plain", tmp_path / "suite.jsonl", "--base-url", server.url, "--model", "m", "--json")
    (report,) = records(done)
    assert (done.returncode, report["empty"], report["passed"], report["parsed"]) == (1, 2, 0, 0)
    assert "2 of 2 cases got an empty reply" in done.stderr
