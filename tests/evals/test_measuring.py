"""`eval`, `compare` and `tune`, as commands."""

import csv
import subprocess
from collections import Counter
from threading import Barrier

import pytest

from tests.support.commands import COMMAND, records
from tests.support.disk import on_disk
from tests.support.samples import KEY, response
from tests.support.servers import Response, llama_server_with
from tests.support.suites import parcels
from workbench import load_preset
from workbench.evals.compare import Comparison
from workbench.evals.suites.suite import load_suite
from workbench.evals.tuning.margins import Margin, best_amount


def test_each_kind_of_result_is_counted_where_it_belongs(workbench, few, model, tmp_path):
    def behave(number, right, body):
        retried = "cannot be used" in body["messages"][-1]["content"]
        return {
            0: f"=1+1 Sure! {right}",
            1: right if retried else right.replace("track_", "find_"),
            2: right.replace("P2", "P9"),
            3: Response([{"error": {"message": "no"}}], 400),
        }.get(number, right)

    outputs = ("-o", tmp_path / "r.csv", "-o", tmp_path / "r.html")
    done = workbench("eval", "tool-contract", few, *model(behave), "--json", "--min-parsed", 0.99, *outputs)
    (report,) = records(done)
    assert [report[name] for name in ("cases", "format_ok", "parsed", "correct", "errors")] == [8, 5, 7, 6, 1]
    assert (report["rescued"]["retry 1"], sum(report["rescued"].values())) == (1, 2)
    assert [report["languages"][name]["correct"] for name in ("en", "zh")] == [4, 2]
    assert [result["id"] for result in report["results"] if not result["correct"]] == ["p2", "p3"]
    assert (done.returncode, report["complete"], report["results"][3]["state"]) == (1, False, "no_answer")
    with (tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        assert next(csv.DictReader(file))["text"].startswith("'=1+1")
    assert "wrong_answer" in (tmp_path / "r.html").read_text(encoding="utf-8")


def test_requests_overlap_and_back_off_on_429(workbench, few, model):
    together, tries = Barrier(4, timeout=60), Counter()

    def behave(number, right, _):
        tries[number] += 1
        if number < 4 and tries[number] == 1:
            together.wait()
            return Response([{"error": {"message": "slow down"}}], 429, {"Retry-After": "0"})
        return right

    done = workbench("eval", "tool-contract", few, *model(behave), "--concurrency", 4, "--min-correct", 1)
    assert (done.returncode, sum(tries.values())) == (0, 10)


@pytest.mark.slow
def test_after_a_kill_finished_cases_are_not_run_again(workbench, few, model, server):
    tries = Counter()

    def behave(number, right, _):
        tries[number] += 1
        return Response([], then="stall") if (number, tries[number]) == (3, 1) else right

    arguments = ["eval", "tool-contract", str(few), *model(behave), "--concurrency", "1", "--json"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.DEVNULL) as first:
        assert server.stalled.wait(120)
        first.kill()
    (report,) = records(workbench(*arguments))
    assert (report["correct"], [number for number, count in tries.items() if count > 1]) == (8, [3])


def test_a_comparison_tells_a_real_difference_from_noise(workbench, model, tmp_path):
    flags = model(lambda number, right, body: "No." if number < {0: 7, 0.5: 6, 1: 0}[body["temperature"]] else right)
    asked = ("compare", "tool-contract", parcels(tmp_path / "s.jsonl", 7, 0), *flags, "--vary", "temperature=0,0.5,1")
    comparison = Comparison(**records(workbench(*asked, "--json"))[0])
    slight, clear = comparison.differences
    assert (slight.gained, slight.lost, slight.judgement, [flip.id for flip in slight.flips]) == (1, 0, "noise", ["p6"])
    assert (clear.gained, clear.lost, clear.judgement, comparison.conclusions()) == (7, 0, "better", [clear.sentence])


def test_typed_inputs_need_no_suite_and_each_reply_is_printed(workbench, server, tmp_path):
    server.respond(
        lambda body: Response(
            [response(f"{len(body['messages'])} for {body['messages'][-1]['content']}", "stop", None)]
        ),
        repeat=True,
    )
    asked = (
        "compare",
        "plain",
        "tool-contract",
        "--input",
        "one",
        "--input",
        "two",
        "--base-url",
        server.url,
        "--model",
        "m",
    )
    replies = [f"{count} for {text}" for text in ("one", "two") for count in (2, 8)]
    done = workbench(*asked, "-o", tmp_path / "r.html")
    assert all(reply in (tmp_path / "r.html").read_text(encoding="utf-8") for reply in replies)
    assert (done.returncode, [line for line in done.stdout.split("\n") if line in replies]) == (0, replies)
    (found,) = records(workbench(*asked, "--json"))
    assert [[result["text"] for result in report["results"]] for report in found["reports"]] == [
        replies[::2],
        replies[1::2],
    ]
    assert workbench("compare", "plain", "--input", "one").returncode == 2


def test_a_column_sets_a_variable_and_an_unknown_one_is_named(workbench, server, tmp_path):
    (tmp_path / "p.toml").write_text('input = "Where is {{parcel}}?"\n[variables]\nparcel = "P0"\n')
    (tmp_path / "s.csv").write_text("parcel,Owner,contains\nP1,Li,Looe\n")
    flags = ("--base-url", server.reply("In Looe.").url, "--model", "m", "--min-correct", 1)
    done = workbench("eval", tmp_path / "p.toml", tmp_path / "s.csv", *flags)
    assert (done.returncode, server.requests[0]["messages"][-1]["content"]) == (0, "Where is P1?")
    assert "Owner" in done.stderr


def test_no_key_is_stored_or_exported(workbench, few, model, home, tmp_path):
    flags = (*model(lambda _, right, __: right), "--set", f'backend.extra={{api_key = "{KEY}"}}', "--sample", 2)
    done = workbench("eval", "tool-contract", few, *flags, "--json", "-o", tmp_path / "r.html")
    assert done.returncode == 0
    assert KEY not in done.stdout + (tmp_path / "r.html").read_text(encoding="utf-8") + on_disk(home)


def test_quantisations_are_made_from_a_full_precision_file(workbench, tiny_gguf, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    options = ("plain", "plain-questions", "--sample", 1, "--max-tokens", 2, "--max-rounds", 0, "--json")
    workbench("eval", *options, "--model", "HuggingFaceTB/SmolLM2-135M-Instruct", "--set", "backend.quantisation=F16")
    (full,) = tmp_path.glob("cache/**/*.gguf")
    assert workbench("compare", *options, "--model", full, "--vary", "quantisation=Q4_0,Q4_0_HIGH").returncode == 0
    low, high = (next(tmp_path.glob(f"cache/**/*-{name}.gguf")).stat().st_size for name in ("Q4_0", "Q4_0_HIGH"))
    assert low < high < full.stat().st_size
    assert workbench("compare", *options, "--model", tiny_gguf, "--vary", "quantisation=Q4_0,Q8_0").returncode != 0


def test_tuning_keeps_only_what_helps_and_reports_on_unseen_cases(workbench, few, model, server):
    flags = model(lambda _, right, body: right if body["temperature"] == 0 else "No.")
    (tuning,) = records(workbench("tune", "tool-manual", few, *flags, "--temperature", 0.7, "--json"))
    assert [step["name"] for step in tuning["steps"] if step["status"] == "kept"] == ["greedy decoding"]
    assert (tuning["before"]["correct"], tuning["after"]["correct"], tuning["after"]["cases"]) == (1, 4, 4)
    assert load_preset("tool-manual-best").decode_in_use().temperature == 0
    while_choosing = str(server.requests[:-8])
    assert not any(case.input in while_choosing for case in load_suite(few).halves()[1])


@pytest.mark.parametrize(("takes_tools", "status"), [(True, "kept"), (False, "refused")])
def test_the_models_own_format_is_tried_first(workbench, model, tmp_path, takes_tools, status):
    refusal = Response([{"error": {"message": "This model does not support tools."}}], 400)
    flags = model(lambda _, right, body: "No." if "tools" not in body else right if takes_tools else refusal)
    cases = parcels(tmp_path / "s.jsonl", 8, 0)
    (tuning,) = records(done := workbench("tune", "tool-contract", cases, *flags, "--max-calls", 20, "--json"))
    assert (done.returncode, tuning["steps"][1]["status"], tuning["after"]["correct"]) == (0, status, 4 * takes_tools)
    assert (load_preset("tool-contract-best").prompt.call.format == "native") == takes_tools


def test_tuning_keeps_to_its_budget(workbench, suite, model, server):
    (tuning,) = records(workbench("tune", "tool-manual", suite, *model(lambda *_: "No."), "--max-calls", 30, "--json"))
    assert tuning["calls"] == len(server.requests) <= 30
    assert tuning["after"] and tuning["steps"][-1]["status"] == "over budget"


def test_a_real_model_is_tuned_in_its_own_format_and_its_bias_is_tried(workbench, tiny_gguf, tmp_path):
    options = ("--model", tiny_gguf, "--threads", 1, "--max-tokens", 32, "--max-rounds", 0, "--json")
    (tuning,) = records(workbench("tune", "tool-tuned", parcels(tmp_path / "s.jsonl", 4, 4), *options))
    assert tuning["complete"] and any("bias" in step["said"]["name"]["code"] for step in tuning["steps"])


def test_the_bias_parts_the_calls_from_the_declines():
    seen = [Margin(5, True, False), Margin(4, True, False), Margin(2, False, True), Margin(1, False, True)]
    assert best_amount(seen) == -3


def test_a_real_server_with_several_slots_answers_as_with_one(workbench, tiny_gguf, tmp_path):
    with llama_server_with(tiny_gguf, tmp_path, slots=4) as url:
        options = ("plain", "plain-questions", "--base-url", url, "--model", "m", "--sample", 8, "--temperature", 0)
        options += ("--stop", ".", "--max-tokens", 24, "--max-rounds", 0, "--json")
        one, four = (records(workbench("eval", *options, "--concurrency", count))[0] for count in (1, 4))
    assert (four["cases"], four["errors"]) == (8, 0)
    assert four["correct"] >= one["correct"] - 1 >= 2
