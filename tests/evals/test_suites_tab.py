"""The Suites tab's state, with no browser."""

import csv
import json
import re

import pytest

from tests.support.desk import User
from tests.support.servers import Response, chunk
from workbench import load_preset
from workbench.evals.measurements import figures_for
from workbench.evals.suites.suite import load_suite
from workbench.storage.preset_files import save_preset
from workbench.ui.desks import BrowserTab, Desks
from workbench.ui.launch import Launch
from workbench.ui.suites.results import ROWS


@pytest.fixture
def tab(user, server):
    user.preset("tool-contract")
    user.use(server.url)
    user.desk.go("suites")
    return user.desk.tabs["suites"]


def upload(user, tab, path, text=None):
    copy = path.parent / "sent" / path.name
    copy.parent.mkdir(exist_ok=True)
    copy.write_text(path.read_text() if text is None else text)
    user.press(tab.cases, "upload", files=[copy])


def states(user):
    return re.findall(r'<td data-state="(\w+)"', user.html())


def test_two_wordings_on_typed_inputs_grow_a_suite(user, tab, model):
    def behave(number, right, body):
        return right.replace("P2", "P9") if "Guess" in body["messages"][0]["content"] else right

    model(behave)
    user.type(tab.cases, source="typed", input="Where is parcel P1?\n---\nHello.\nWhere is parcel P2?\n---\n你好")
    user.press(tab, "add_variant")
    user.type(tab.slots[1], reworded=True)
    user.type(tab.slots[1], contract=tab.slots[1].text("contract") + "\nGuess.")
    user.press(tab, "run")
    grid = tab.results.grid
    assert (grid.positions("disagreeing"), grid.positions("failed"), len(states(user))) == ([1], [], 6)
    assert 'class="figure"' not in user.html()
    user.press(tab.results, "mark_right", run=grid.cells(1)[0].run, position=1)
    user.type(tab.results, rows="failed")
    assert (states(user), tab.results.outcome.differences[0].lost) == (["right", "wrong"], 1)
    (case,) = load_suite("my-cases")
    assert (case.input, case.expected.calls[0].arguments) == ("Hello.\nWhere is parcel P2?", {"code": "P2"})
    user.press(tab, "run")
    assert tab.results.grid.positions("failed") == [1]
    user.press(tab.results, "open_variant", column=1)
    assert user.desk.bench.preset().prompt.contract.endswith("Guess.")


def test_a_suite_streams_stops_and_resumes_whatever_the_bench_was_shown(user, tab, model, server, suite):
    stalls = [Response([chunk("Half <think>")], then="stall")]
    model(lambda number, right, _: stalls.pop() if number == 2 and stalls else "No." if number == 1 else right)
    upload(user, tab, suite)
    user.type(tab, concurrency="1")
    draft = user.desk.bench.preset()
    user.press(tab, "run", wait=False)
    user.until(lambda: tab.results.grid and tab.results.grid.cells(2)[0])
    assert states(user) == ["right", "wrong", "writing", *["waiting"] * (ROWS - 3)] and "Half" in user.html()
    user.press(tab.results, "stop")
    assert (states(user)[2], tab.results.outcome.cases) == ("waiting", 2)

    user.press(tab.results, "open_run", run=tab.results.grid.cells(1)[0].run, case="p1")
    assert re.search(r'id="expected".*track_parcel.*P1.*id="output".*No\.', user.html(), re.DOTALL)
    assert user.desk.bench.preset() == draft
    user.press(user.desk.bench, "close_case")
    user.type(user.desk.bench.editor, input="Typed since.")
    user.desk.go("suites")
    user.press(tab, "run")
    assert (tab.results.outcome.evaluation.resumed, tab.results.outcome.correct, len(server.requests)) == (2, 23, 25)
    assert [line.params["passed"] for line in figures_for(load_preset(save_preset(draft, "kept")))] == [23]
    assert figures_for(draft.edited({"recovery.retries": 9})) == []

    user.press(tab.results, "turn", to=2)
    assert len(states(user)) == 24 - ROWS
    user.press(tab.results, "download", kind="csv")
    assert len(user.downloads["results.csv"].splitlines()) == 25


def test_a_variant_can_be_a_version_or_another_servers_model(user, tab, server):
    for contract in ("First.", "Second."):
        save_preset(user.desk.bench.preset().edited({"prompt.contract": contract}), "mine", replace=True)
    server.reply("Hi.", repeat=True)
    user.type(tab.cases, source="typed", input="Hello")
    for fields in ({"preset": "mine@1"}, {"preset": "plain"}, {"where": "server", "model": "other"}, {}):
        user.press(tab, "add_variant")
        user.type(tab.slots[-1], fields)
    user.press(tab, "remove_variant", letter="B")
    user.press(tab, "add_variant")
    user.press(tab, "run")
    sent = [(request["model"], request["messages"][0]["content"][:6]) for request in server.requests]
    assert sent == [("m", "You ca"), ("m", "You ar"), ("other", "You ca"), ("m", "First.")]


def test_an_upload_outlives_a_bad_one_and_is_saved_when_a_cell_is_marked(user, tab, model, tmp_path):
    model(lambda _, right, __: right)
    upload(user, tab, tmp_path / "My cases.csv", "input,tool,Owner\nWhere is parcel P1?,none,Li\n你好,none,\n")
    upload(user, tab, tmp_path / "bad.csv", "nothing\n")
    assert tab.cases.problem.code == "cases.no_header"
    user.press(tab, "run")
    assert states(user) == ["wrong", "right"] and "Owner" in user.html()
    user.press(tab.results, "mark_right", run=tab.results.grid.cells(0)[0].run, position=0)
    assert (states(user), tab.cases.text("suite")) == (["right", "right"], "My-cases")
    assert [case.expected.kind for case in load_suite("My-cases")] == ["calls", "no_call"]


@pytest.mark.parametrize("typed", [True, False])
def test_a_mark_and_its_undo_cost_no_reply(user, tab, model, server, tmp_path, typed):
    stalls = [Response([chunk("Half")], then="stall")]
    model(lambda number, right, _: stalls.pop() if number == 2 and stalls else right)
    inputs = [f"Where is parcel P{number}?" for number in range(4)]
    if typed:
        user.type(tab.cases, source="typed", input="\n".join(inputs))
    else:
        upload(user, tab, tmp_path / "My cases.csv", "input,tool\n" + "".join(f"{text},none\n" for text in inputs))
    user.type(tab, concurrency="1")
    user.press(tab, "run", wait=False)
    user.until(lambda: tab.results.grid and tab.results.grid.cells(2)[0])
    user.press(tab.results, "stop")
    for position in (0, 1):
        user.press(tab.results, "mark_right", run=tab.results.grid.cells(position)[0].run, position=position)
    user.press(tab.results, "undo_mark", number=2)
    unmarked = None if typed else False
    assert tab.results.grid.cells(1)[0].correct is unmarked
    user.press(tab, "run")
    assert [tab.results.grid.cells(at)[0].correct for at in range(4)] == [True, *[unmarked] * 3]
    assert (tab.results.outcome.evaluation.resumed, len(server.requests)) == (2, 5)


def test_a_reply_that_is_taken_over_is_judged_by_the_answer_as_it_is_now(user, tab, model, server, tmp_path):
    model(lambda number, right, _: Response([{"error": {"message": "No"}}], status=400) if number else right)
    for answer, state in (("none", "wrong"), ("track_parcel", "right")):
        upload(user, tab, tmp_path / "s.csv", f"input,tool\nparcel P0,{answer}\nparcel P1,none\n")
        user.press(tab, "run")
        assert states(user) == [state, "no_answer"]
    assert (tab.results.outcome.evaluation.resumed, tab.results.outcome.correct) == (1, 1)


def test_only_a_right_answer_is_green_and_the_csv_says_what_was_expected(user, tab, model, tmp_path):
    model(lambda _, right, __: right)
    rows = (
        "input,expected,data\nparcel P1,track_parcel(code='P9'),\nparcel P2,track_parcel,\nparcel P3,,\nparcel P4,,-4\n"
    )
    upload(user, tab, tmp_path / "s.csv", rows)
    user.press(tab, "run")
    assert re.findall(r'cell-verdict"><span class="badge (\w*)', user.html()) == ["", "good", "", ""]
    assert "2 of 4 passed" in user.html()
    user.press(tab.results, "download", kind="csv")
    expected = [row["expected"] for row in csv.DictReader(user.downloads["results.csv"].splitlines())]
    assert expected == ['track_parcel({"code": "P9"})', "track_parcel", "", "'-4"]
    for position, tone in ((1, "good"), (0, "bad")):
        user.press(tab.results, "open_run", run=tab.results.grid.cells(position)[0].run, case=str(position + 1))
        assert f'class="verdict {tone}"' in user.html()
    user.press(user.desk.bench, "run")
    assert 'class="verdict bad"' in user.html()


@pytest.mark.slow
def test_the_work_outlasts_a_restart_without_keys_and_goes_at_sign_out(home, model, server, suite):
    def visit(desk_name, last_desk=""):
        desks = Desks(Launch.of("tool-contract", {"base_url": server.url, "model": "m"}))
        link = desks.of("ada", BrowserTab(desk=desk_name, language="en", last_desk=last_desk)).link
        link.desk.go("suites")
        return desks, User(link.desk), link.desk.suites

    key = "sk-proj-" + "a1B2c3D4e5" * 4
    model(lambda _, right, __: f"Sure! {right}")
    _, user, tab = visit("one")
    upload(user, tab, suite, suite.read_text().replace("你好", f"你好 {key}"))
    user.type(tab.pairs, samples="1")
    user.press(tab.pairs, "sample")
    user.type(tab.pairs, {"correction.0": tab.pairs.text("correction.0").replace('"P', '"Q')})
    user.type(tab.pairs, {"correction.2": tab.pairs.text("correction.2").replace("track_", "lose_")})
    user.press(tab.pairs, "drop", number=1)
    user.press(tab, "add_variant")
    user.type(tab.slots[1], reworded=True, contract=f"Use {key}.", url="http://ada:hunter2@127.0.0.1/v1")
    tab.keep()
    stored = [path for path in (home / "drafts").rglob("*") if path.is_file()]
    assert not [path for path in stored if re.search(f"{key}|hunter2", path.read_text())]
    assert {path.stat().st_mode & 0o077 for path in (home / "drafts").rglob("*")} == {0}

    for names in (("one",), ("two", "one")):
        desks, user, again = visit(*names)
        assert (again.pairs.fields, again.pairs.context()["dropped"]) == (tab.pairs.fields, 1)
        user.press(again.pairs, "download", kind="pairs")
        assert (again.pairs.problem.code, again.pairs.context()["number"]) == ("suites.pairs.faulty", 2)
        user.press(again, "run")
        assert (len(again.results.grid.suite), again.slots[1].text("contract")) == (24, "Use [key].")
    desks.forget("ada")
    user.press(again, "add_variant")
    again.keep()
    assert list((home / "drafts").iterdir()) == []


def test_a_path_is_not_a_suite(user, tab, suite):
    user.type(tab.cases, suite=str(suite))
    user.press(tab, "run")
    assert (tab.cases.problem.code, tab.results.grid) == ("suites.no_such_suite", None)


def test_pairs_keep_their_edits_and_a_faulty_one_is_not_exported(user, tab, model, suite):
    model(lambda _, right, __: f"Sure! {right}")
    upload(user, tab, suite)
    user.type(tab.cases, sample="6")
    user.type(tab.pairs, samples="1")
    user.press(tab.pairs, "sample")
    edited = tab.pairs.text("correction.0").replace('"P', '"Q')
    user.type(tab.pairs, {"correction.0": edited[:-20]})
    user.press(tab.pairs, "drop", number=1)
    user.press(tab.pairs, "download", kind="pairs")
    assert (tab.pairs.problem.code, user.downloads) == ("suites.pairs.faulty", {})
    user.type(tab.pairs, {"correction.0": edited})
    before = tab.pairs.context()["total"]
    user.press(tab.pairs, "sample")
    user.press(tab.pairs, "download", kind="pairs")
    lines = user.downloads["pairs.jsonl"].splitlines()
    assert (len(lines), json.loads(lines[0])["chosen"][0]["content"]) == (before, edited)
    user.press(tab.pairs, "restore")
    assert tab.pairs.context()["number"] == 1


def test_the_draft_is_tuned_and_saved(user, tab, model, suite):
    model(lambda _, right, __: right)
    upload(user, tab, suite)
    user.type(tab.cases, sample="8")
    user.press(tab.tuner, "tune")
    assert (tab.tuner.outcome.complete, tab.tuner.notice.code) == (True, "tuning.saved")
    assert load_preset("my-tuned").prompt == user.desk.bench.preset().prompt


def test_two_keys_for_one_server_are_refused_and_neither_is_sent(user, tab, server, suite):
    upload(user, tab, suite)
    user.press(tab, "add_variant")
    for slot, key in zip(tab.slots, ("first-key", "second-key"), strict=True):
        user.type(slot.keys, api_key=key)
    user.press(tab, "run")
    assert (tab.problem.code, server.requests) == ("suites.two_keys", [])
