"""Going on from a reply, with a user's turn or with tool results."""

import json

import pytest

from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, pair, response
from tests.support.servers import call
from workbench import InputError, Preset, run
from workbench.capture.importing import import_text
from workbench.runs.turns import next_turn, thread
from workbench.storage.store import Store

TOOLS = [{"name": "track", "parameters": {"type": "object", "properties": {"code": {"type": "string"}}}}]
WRITTEN = '<tool_call>{"name": "track", "arguments": {"code": "A"}}</tool_call>'


@pytest.fixture
def bot(server):
    backend = {"base_url": server.url, "model": "m", "profile": "vllm"}
    prompt = {"contract": "Be brief.", "tools": json.dumps(TOOLS), "tools_in": "field"}
    decode = {"chat": {"temperature": 0.7}, "tool": {"temperature": 0}}
    return Preset.checked({"input": "Where is A?", "backend": backend, "prompt": prompt, "decode": decode})


def after(earlier, *flags):
    (record,) = records(workbench("run", "--after", earlier, *flags, "--json"))
    return record


def said(request):
    return [(message["role"], message.get("content") or "") for message in request["messages"]]


def test_results_answer_the_calls_in_order_and_a_user_turn_follows(server, bot):
    server.reply(call("track", '{"code": "A"}'), call("track", '{"code": "B"}', 1, "call_2"), finish="tool_calls")
    server.reply("A is here, and B is lost.")
    server.reply("You are welcome.")
    first = run(bot)
    second = after(first.id, "--result", "here", "--result", "lost")
    third = after(second["id"], "--input", "Thanks.")
    assert (second["parent"], third["parent"]) == (first.id, second["id"])
    assert said(server.requests[2]) == [
        *(("system", "Be brief."), ("user", "Where is A?"), ("assistant", ""), ("tool", "here"), ("tool", "lost")),
        *(("assistant", "A is here, and B is lost."), ("user", "Thanks.")),
    ]
    asked, *answers = server.requests[1]["messages"][2:]
    assert (
        [one["id"] for one in asked["tool_calls"]] == [one["tool_call_id"] for one in answers] == ["call_1", "call_2"]
    )
    assert [request["temperature"] for request in server.requests] == [0, 0.7, 0]


def test_a_call_in_the_text_is_sent_back_once_with_its_canned_result(server, bot):
    server.reply(WRITTEN)
    server.reply("In Leeds.")
    changes = {"prompt.tools_in": "system", "variables": {"city": "Leeds"}, "tool_results": {"track": "in {{city}}"}}
    after(run(bot.edited(changes)).id)
    *_, reply, result = said(server.requests[1])
    assert reply == ("assistant", WRITTEN)
    assert result[1].endswith("in Leeds")


def test_what_was_said_is_not_filled_again(server, bot):
    server.reply("Do you mean {{b}}?", repeat=True)
    changes = {"input": "{{a}}", "prompt.contract": "{{b}}", "variables": {"a": "{{b}}", "b": "old"}}
    after(run(bot.edited(changes)).id, "--input", "Yes, {{b}}.", "--var", "a=new", "--var", "b=new")
    assert [text for _, text in said(server.requests[1])] == ["new", "{{b}}", "Do you mean {{b}}?", "Yes, new."]


def test_an_imported_run_goes_on_only_at_a_backend_that_the_user_picks(server):
    server.reply("Then rest.")
    (imported,) = import_text(pair(REQUEST | {"max_tokens": 99}, response("Bake it.", "stop")))
    assert workbench("run", "--after", imported.id, "--input", "And then?").returncode == 2
    record = after(imported.id, "--input", "And then?", "--base-url", server.url)
    (sent,) = server.requests
    assert said(sent) == [*said(REQUEST), ("assistant", "Bake it."), ("user", "And then?")]
    assert (sent["model"], sent["max_tokens"], sent["tools"]) == ("small", 99, REQUEST["tools"])
    assert [turn.id for turn in thread(Store().get(record["id"]))] == [imported.id, record["id"]]


def test_the_server_in_somebody_elses_record_file_is_not_contacted(server, bot, tmp_path):
    server.reply("Here.", repeat=True)
    (tmp_path / "run.json").write_text(run(bot, save=False).model_dump_json())
    assert workbench("run", "--after", tmp_path / "run.json", "--input", "Thanks.").returncode == 2
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("reply", "finish", "input", "results", "code"),
    [
        ("It is in", "length", "Go on.", [], "runs.cannot_go_on"),
        (WRITTEN.replace("track", "wipe"), "stop", "", ["a"], "runs.cannot_go_on"),
        (WRITTEN, "stop", "", ["a", "b"], "runs.results_differ"),
        (WRITTEN, "stop", "Well?", [], "runs.results_differ"),
        ("Here.", "stop", "", ["a"], "runs.results_differ"),
        ("Here.", "stop", " ", [], "runs.nothing_to_add"),
    ],
)
def test_a_turn_that_cannot_follow_is_bad_input(server, bot, reply, finish, input, results, code):
    server.reply(reply, finish=finish)
    with pytest.raises(InputError) as refused:
        next_turn(run(bot, max_rounds=0, retries=0), input, results)
    assert refused.value.code == code


def test_a_thread_passes_over_a_turn_that_was_tried_again(server, bot):
    server.reply("Fine.", repeat=True)
    first = run(bot)
    second = run(next_turn(first, "And B?"), parent=first)
    fixed = run(second.preset, seed=1, parent=second)
    third = run(next_turn(fixed, "And C?"), parent=fixed)
    assert [turn.id for turn in thread(third)] == [first.id, fixed.id, third.id]
