"""The edits that an explanation suggests: which are proposed, how they are counted, and how one is applied."""

import json
import math
from dataclasses import replace
from threading import Event

import pytest

from tests.support.commands import records
from tests.support.samples import response
from tests.support.servers import Response
from tests.support.suites import TOOL
from workbench import load_preset
from workbench.evals.runner import Pace, evaluate
from workbench.evals.suites.case import Case, Expected
from workbench.evals.suites.suite import load_suite
from workbench.evals.tuning.evidence import Bar
from workbench.evals.tuning.proposals import propose
from workbench.evals.tuning.trials import Pairing
from workbench.evals.tuning.tried_edits import TriedEdits, try_edits
from workbench.evals.tuning.wrong_case import preset_behind
from workbench.prompt import steering
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo
from workbench.why.parts import parts_of
from workbench.why.values import Explanation, Odds

NOTE = {"name": "save_note", "description": "Save a note. Good for parcels too.", "parameters": {"type": "object"}}
MISLEADING = "Never look up parcels."
REFUSED = Response([{"error": {"message": "no"}}], 401)


def call(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def tracking(number, **more):
    calls = [{"name": "track_parcel", "arguments": {"code": f"P{number}"}}]
    return {"id": f"p{number}", "input": f"Where is P{number}?", "calls": calls} | more


def write_suite(path, *rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return load_suite(path)


def explanation(asked, effects=(), chosen="save_note", expected="track_parcel", odds=(0.2, 0.7, 0.1)):
    """An explanation in which leaving out each of the texts in `effects` helps by 3."""
    parts = [replace(part, effect=3 if part.text in effects else 0) for part in parts_of(asked)]
    logprobs = dict(zip(("track_parcel", "save_note", "none"), map(math.log, odds), strict=True))
    return Explanation(chosen=chosen, expected=expected, rival=chosen, odds=Odds(logprobs), parts=parts)


def tried_on(suite, preset, case, effects=(MISLEADING,), stop=None):
    asked = case.applied_to(preset)
    *_, last = try_edits(explanation(asked, effects), asked, preset, suite, stop or Event(), Pace())
    return last


def by_kind(tried):
    return {trial.edit.kind: trial for trial in tried.edits}


@pytest.fixture
def preset(server, home):
    """On this server the misleading sentence spoils P1 and P2 unless there is an example, and keeps P3 right."""

    def respond(body):
        system, *turns = (message["content"] for message in body["messages"])
        number = int(turns[-1].strip("?").rpartition("P")[2])
        if number == 9 and MISLEADING not in system:
            return REFUSED
        is_misled = MISLEADING in system and len(turns) == 1
        is_wrong = is_misled if number in (1, 2) else number == 3 and MISLEADING not in system
        reply = call("save_note") if is_wrong else call("track_parcel", code=f"P{number}")
        return Response([response(reply, "stop", None)])

    server.respond(respond, repeat=True)
    prompt = {"contract": f"Be brief. {MISLEADING} Reply with a <tool_call>.", "tools": json.dumps([NOTE, TOOL])}
    backend = {"base_url": server.url, "model": "m"}
    return Preset.checked(
        {"name": "mine", "prompt": prompt, "backend": backend, "decode": {"chat": {"temperature": 0}}}
    )


def test_each_edit_comes_with_what_it_mends_and_breaks(preset, tmp_path):
    twin = tracking(1, id="twin", input="where  is P1?")
    suite = write_suite(tmp_path / "s.jsonl", tracking(1), twin, tracking(2), tracking(3), tracking(9))
    tried = tried_on(suite, preset, suite[0])
    drop = by_kind(tried)["drop_sentence"]
    assert (drop.pairing.mends, drop.pairing.breaks, drop.pairing.no_answer) == (["p1", "twin", "p2"], ["p3"], ["p9"])
    assert drop.sentence == "mends 3, breaks 1; this case is mended"
    assert drop.changes == {"prompt.contract": "Be brief. Reply with a <tool_call>."}
    example = by_kind(tried)["add_example"]
    assert (example.pairing.mends, example.pairing.examples, example.fate) == (["p2"], ["p1", "twin"], "example")
    assert by_kind(tried)["reorder_tools"].fate == "still_wrong"
    assert tried.edits[0] is drop and not tried.complete

    later = by_kind(tried_on(suite, example.edit.applied_to(preset), suite[2]))["drop_sentence"]
    assert (later.pairing.examples, later.pairing.judged) == (["p1", "twin"], 2)


def test_known_results_are_not_sent_again_and_own_tools_are_left_alone(preset, server, tmp_path):
    own = tracking(2, tools=[NOTE, TOOL], system="Notes are best.")
    suite = write_suite(tmp_path / "s.jsonl", tracking(1), own, tracking(4))
    *_, report = evaluate(preset, suite, Event(), Pace())
    tried = tried_on(suite, preset, suite[0])
    assert by_kind(tried)["reorder_tools"].pairing.unreached == 1
    assert [note.params["count"] for note in tried.notes if note.code == "edits.recalled"] == [3]
    assert len(server.requests) == 3 + 3 + 2 + 3
    assert tried_on(suite, preset, suite[0]).complete and len(server.requests) == 11

    run = Store().find(list(report.evaluation.results())[1].run)
    assert preset_behind(run.id, run.preset).prompt == preset.prompt
    tried = tried_on(suite, preset, suite[1], effects=("Notes are best.", "Good for parcels too."))
    assert list(by_kind(tried)) == ["add_example"]
    assert {"edits.not_offered.own_tools", "edits.not_offered.own_sentence"} <= {note.code for note in tried.notes}


def test_without_a_suite_the_run_is_tried_alone_and_never_as_its_own_example(preset):
    tried = tried_on(None, preset, Case(id="x", input="Where is P1?"))
    assert {kind: trial.fate for kind, trial in by_kind(tried).items()} == {
        "drop_sentence": "mended",
        "reorder_tools": "still_wrong",
    }
    assert tried.notes[0].code == "edits.scope.alone"


def test_a_run_outside_the_suite_is_not_counted_in_it(preset, tmp_path):
    suite = write_suite(tmp_path / "s.jsonl", tracking(4))
    drop = by_kind(tried_on(suite, preset, Case(id="x", input="Where is P1?")))["drop_sentence"]
    assert (drop.fate, drop.pairing.mends, drop.pairing.judged) == ("mended", [], 1)


def test_an_edit_that_was_stopped_is_not_offered(preset, tmp_path):
    suite = write_suite(tmp_path / "s.jsonl", tracking(1), tracking(2))
    asked = suite[0].applied_to(preset)
    stop = Event()
    for event in try_edits(explanation(asked, [MISLEADING]), asked, preset, suite, stop, Pace()):
        if isinstance(event, TriedEdits) and event.edits:
            stop.set()
    assert (len(event.edits), event.planned, event.stopped, event.complete) == (1, 3, True, False)


def test_edits_apply_one_after_another_and_refuse_a_preset_that_they_no_longer_fit(preset, tmp_path):
    case = write_suite(tmp_path / "s.jsonl", tracking(1))[0]
    found = explanation(case.applied_to(preset), ["Be brief.", MISLEADING, "Good for parcels too."])
    edits = propose(found, case, preset, ModelInfo()).edits
    edited = preset
    for edit in edits:
        edited = edit.applied_to(edited)
    assert edited.prompt.contract == "Reply with a <tool_call>."
    assert json.loads(edited.prompt.tools) == [TOOL, NOTE | {"description": "Save a note."}]
    assert edited.prompt.examples[0].calls[0].arguments == {"code": "P1"}
    for edit in edits:
        with pytest.raises(InputError, match="no longer fits"):
            edit.applied_to(edited)
    assert not edits[-1].fits(preset.edited({"prompt.tools": json.dumps([NOTE])}))


@pytest.mark.parametrize(("present", "expected"), [("off", "none"), ("call_or_decline", "track_parcel")])
def test_the_bias_moves_as_far_as_the_odds_ask(preset, present, expected):
    model = ModelInfo()
    changes = {"backend.base_url": "", "remedies.bias": present, "remedies.bias_per_doubling": 0.5}
    local = preset.edited(changes)
    declines = expected == "none"
    case = Case(id="x", input="Hello", expected=Expected(kind="no_call" if declines else "any_call"))
    odds = (0.45, 0.45, 0.1) if declines else (0.05, 0.05, 0.9)
    found = explanation(local, chosen="save_note" if declines else "none", expected=expected, odds=odds)
    edit = propose(found, case, local, model).edits[-1]
    before = steering.bias(case.applied_to(local), model)
    after = steering.bias(case.applied_to(edit.applied_to(local)), model)
    moved = after.amount - (before.amount if before else 0)
    assert moved == pytest.approx((-1 if declines else 1) * (math.log(9) + 1), abs=0.05)
    assert not edit.fits(local.edited({"backend.model": "another"}))


@pytest.mark.parametrize(
    ("mends", "breaks", "bar", "is_kept"),
    [
        (1, 0, Bar(4), True),
        (1, 0, Bar(50), False),
        (1, 0, Bar(50, is_rescue=True), True),
        (2, 0, Bar(50), True),
        (2, 0, Bar(50, is_fitted=True), False),
        (2, 0, Bar(50, source="0"), False),
        (3, 1, Bar(50), False),
        (4, 1, Bar(50), True),
        (9, 8, Bar(50), False),
    ],
)
def test_tuning_keeps_no_step_that_chance_explains(mends, breaks, bar, is_kept):
    pairing = Pairing(mends=list(map(str, range(mends))), breaks=["x"] * breaks)
    assert bar.is_cleared_by(pairing) == is_kept


@pytest.fixture
def misled(server, tmp_path):
    """A preset, a suite and the flags of a server that gives odds. One sentence makes it choose the wrong tool."""
    lead = '<tool_call>{"name": "'

    def respond(body):
        is_misled = "Good for parcels too." in json.dumps(body)
        if not body.get("logprobs"):
            reply = call("save_note") if is_misled else call("track_parcel")
            return Response([response(reply, "stop", None)])
        share = 0.9 if is_misled else 0.1
        has_begun = body["messages"][-1]["content"].endswith(lead)
        odds = {"save_note": share, "track_parcel": 0.99 - share} if has_begun else {lead: 0.9, "Hi": 0.1}
        top = [{"token": token, "logprob": math.log(odds[token])} for token in odds]
        return Response([{"choices": [{"logprobs": {"content": [{"top_logprobs": top}]}}]}])

    server.respond(respond, repeat=True)
    # The sentence comes first in its description, so that slim tools keep it.
    note = NOTE | {"description": "Good for parcels too. Save a note."}
    (tmp_path / "p.toml").write_text(f"[prompt]\ntools = '{json.dumps([note, TOOL])}'\n")
    write_suite(tmp_path / "s.jsonl", *(tracking(n, calls=[{"name": "track_parcel"}]) for n in range(8)))
    flags = ("--base-url", server.url, "--model", "m", "--profile", "sglang", "--temperature", 0, "--json")
    return tmp_path / "p.toml", tmp_path / "s.jsonl", *flags


def test_the_command_prints_the_tried_edits_and_saves_the_chosen_one(workbench, misled):
    (report,) = records(workbench("eval", *misled, "--sample", 2))
    asked = ("why", report["results"][0]["run"], "--expect", "track_parcel")
    done = workbench(*asked, "--suite", misled[1], "--apply", 1)
    assert done.returncode == 0
    assert "1. Drop “Good for parcels too.” from save_note: mends 8, breaks 0; this case is mended" in done.stdout
    assert load_preset("p-edited").prompt.offered_tools()[0]["function"]["description"] == "Save a note."
    assert workbench(*asked, "--apply", 9).returncode == 2


@pytest.mark.slow
def test_tuning_explains_a_wrong_choice_and_keeps_the_edit_that_mends_others(workbench, server, misled):
    (tuning,) = records(workbench("tune", *misled))
    (kept,) = [step for step in tuning["steps"] if step["status"] == "kept"]
    choosing, held_out = load_suite(misled[1]).halves()
    assert kept["name"] == "Drop “Good for parcels too.” from save_note"
    assert kept["pairing"]["mends"] == [case.id for case in choosing]
    assert (tuning["before"]["correct"], tuning["after"]["correct"]) == (0, 4)
    weighings = 1 + len(["Good for parcels too.", "Save a note."])
    assert tuning["calls"] == weighings + sum("logprobs" not in request for request in server.requests)
    assert not any(case.input in str(server.requests[:-8]) for case in held_out)


@pytest.mark.slow
def test_why_tries_its_edits_on_a_real_model_and_saves_one(workbench, tiny_gguf, tmp_path):
    greetings = [{"id": text, "input": text, "calls": []} for text in ("Hello", "Thanks")]
    write_suite(tmp_path / "s.jsonl", *greetings)
    (tmp_path / "p.toml").write_text(
        f"[prompt]\ntools = '{json.dumps([TOOL])}'\n[prompt.call]\nas_list = true\n"
        "[remedies]\nconstrain = true\nbias = 'call_or_decline'\nbias_amount = 30\n[recovery]\nmax_rounds = 0\n"
    )
    options = ("--model", tiny_gguf, "--threads", 1, "--max-tokens", 48, "--temperature", 0, "--json")
    (report,) = records(workbench("eval", tmp_path / "p.toml", tmp_path / "s.jsonl", *options))
    asked = ("why", report["results"][0]["run"], "--expect", "none", "--suite", tmp_path / "s.jsonl", "--json")
    (found,) = records(workbench(*asked, "--apply", 2, "--name", "moved"))
    bias = next(edit for edit in found["edits"] if edit["kind"] == "move_bias")
    assert (bias["number"], bias["this_case"], bias["breaks"]) == (2, "mended", [])
    assert load_preset("moved").remedies.bias_amount == bias["changes"]["remedies.bias_amount"] < 30
