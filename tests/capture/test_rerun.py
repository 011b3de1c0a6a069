import json
import random
from threading import Event

import pytest

from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, pair, response, searched, sse
from tests.support.samples import chunks as chunks_of
from tests.support.servers import Response, chunk, free_port
from workbench import api
from workbench.capture.importing import import_text
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending
from workbench.capture.rerun.shrink import Shrinking
from workbench.engine.finishing import reread
from workbench.fixes.remedies import remedy
from workbench.storage.store import Filter, Store

SIMPLE = {"model": "m", "messages": [{"role": "user", "content": "How do I bake bread?"}], "temperature": 0}
STEPS = "Here are the steps:\n\n1. Knead.\n\n2. Bake."


def answering(server, reply):
    """`reply` takes the request, and gives the text, the reason and perhaps the count."""

    def respond(body):
        text, finish, *count = reply(body)
        return Response([response(text, finish, {"completion_tokens": count[0]} if count else None)])

    server.respond(respond, repeat=True)


def codes(message):
    """Of a message and of those nested in it."""
    nested = [one for value in message.params.values() for one in (value if isinstance(value, list) else [value])]
    return {message.code}.union(*(codes(one) for one in nested if hasattr(one, "code")))


def results(search):
    return {trial.suspect: trial.result for trial in search.inquiry().trials}


def test_the_body_is_sent_unchanged_and_equal_replies_are_folded(server):
    (run,) = import_text(pair())
    server.reply("Half", finish="length").reply("Whole.").reply("Half", finish="length")
    done = workbench("rerun", run.id, "-n", 3, "--base-url", server.url, "--context", 32, "--json")
    assert [json.dumps(body) for body in server.requests] == [json.dumps(REQUEST)] * 3
    assert [(record["parent"], record["experiment"]) for record in records(done)] == [(run.id, True)] * 3
    assert "In 2 of 3 reruns, the reply was cut short; there were 2 different replies." in done.stderr
    assert done.returncode == 1


def test_any_parameter_can_be_changed_or_taken_out(server):
    server.reply("Whole.")
    changes = ["--param", "mirostat_tau=null", "--param", "a.b=[1]", "--set", "decode.chat.top_p=0.5", "--seed", 7]
    assert workbench("rerun", import_text(pair())[0].id, "--base-url", server.url, *changes).returncode == 0
    expected = {name: value for name, value in REQUEST.items() if name != "mirostat_tau"}
    assert server.requests == [expected | {"a": {"b": [1]}, "top_p": 0.5, "seed": 7}]


def test_another_apis_request_goes_to_its_own_route(server):
    request = {"model": "m", "system": "Be brief.", "messages": SIMPLE["messages"], "max_tokens": 4}
    reply = {"type": "message", "content": [{"type": "text", "text": "First"}], "stop_reason": "max_tokens"}
    server.route("/v1/messages", reply)
    done = workbench("rerun", import_text(pair(request, reply))[0].id, "--base-url", server.url, "--json")
    assert [seen.body for seen in server.seen if seen.path == "/v1/messages"] == [request]
    assert records(done)[0]["outcome"] == "truncated"


def test_a_cut_in_any_choice_counts(server):
    choices = [response("Hi", finish)["choices"][0] | {"index": at} for at, finish in enumerate(["stop", "length"])]
    server.send({"choices": choices})
    done = workbench("rerun", import_text(pair(REQUEST | {"n": 2}))[0].id, "--base-url", server.url)
    assert done.returncode == 1 and "In 1 of 1 reruns, the reply was cut short." in done.stdout


def test_an_imported_address_is_not_contacted_until_it_is_picked(server, tmp_path):
    server.reply("Hi", repeat=True)
    record = tmp_path / "run.json"
    record.write_text(api.run("plain", base_url=server.url, model="m", save=False).model_dump_json())
    server.seen.clear()
    runs = [*import_text(pair(url=f"{server.url}/chat/completions")), *import_text(record.read_text())]
    for source in (record, *(run.id for run in runs)):
        done = workbench("rerun", source)
        assert (done.returncode, server.seen) == (2, [])
        assert server.url in done.stderr


@pytest.mark.parametrize("trouble", ["dead port", 401, 500])
def test_a_rerun_that_got_no_answer_counts_neither_way(server, trouble):
    (dropped,) = import_text(pair(REQUEST | {"stream": True}, sse(chunks_of()[:3]).removesuffix("data: [DONE]\n\n")))
    url = (
        f"http://127.0.0.1:{free_port()}/v1" if trouble == "dead port" else server.error(trouble, "no", repeat=True).url
    )
    search = searched(dropped, 3, base_url=url)
    assert (search.faults, search.trials) == ([], [])
    assert [line.code for line in search.inquiry().conclusions] == ["rerun.could_not_test"]


def test_a_drop_and_the_reported_error_are_the_fault_come_back(server):
    (dropped,) = import_text(pair(REQUEST | {"stream": True}, sse(chunks_of()[:3]).removesuffix("data: [DONE]\n\n")))
    server.send(chunk("Half"), then="sever").error(429, "Slow down").reply("Whole.")
    repeats = Repeats(Sending.of(dropped, {"base_url": server.url}), 3)
    list(repeats.events(Event()))
    assert (len(repeats.showing("interrupted")), len(repeats.tests)) == (1, 2)

    (refused,) = import_text(pair(SIMPLE, {"error": {"message": "template failed at line 7"}}, status=500))
    server.error(500, "template failed at line 9").error(500, "out of memory")
    repeats = Repeats(Sending.of(refused, {"base_url": server.url}), 2)
    list(repeats.events(Event()))
    assert repeats.showing("interrupted") == repeats.tests == repeats.runs[:1]


@pytest.mark.parametrize(
    ("suspect", "breaks"),
    [
        ("cap", lambda body: body["max_tokens"] == 16),
        ("stop", lambda body: "stop" in body),
        ("streaming", lambda body: not body.get("stream")),
        ("tool_parser", lambda body: "tools" in body),
        ("history", lambda body: len(body["messages"]) > 2),
    ],
)
def test_the_one_change_that_removes_the_fault_is_named_and_stored(server, suspect, breaks):
    answering(server, lambda body: ("Hi", "length" if breaks(body) else "stop"))
    (run,) = import_text(pair(REQUEST | {"stop": ["END"]}))
    search = searched(run, 2, base_url=server.url)
    assert [name for name, result in results(search).items() if result == "removes"] == [suspect]
    assert f"rerun.cause.{suspect}" in codes(Store().get(run.id).inquiry.conclusions[0])


def test_an_error_is_no_cure_and_a_fault_that_stays_away_is_said_to(server):
    (run,) = import_text(pair())
    server.reply("Whole.").reply("Half", finish="length").error(400, "no", repeat=True)
    assert searched(run, base_url=server.url).inquiry().conclusions[0].code == "rerun.did_not_return"
    search = searched(run, base_url=server.url)
    assert {"rerun.no_single_change", "rerun.changes_untested"} <= codes(search.inquiry().conclusions[0])
    assert results(search)["cap"] == "untested"


@pytest.mark.parametrize("opening", ["Here are the steps:", "Sure, do this:"])
def test_a_stop_string_is_found_though_no_finding_shows_it(server, opening):
    answering(server, lambda body: (opening if "stop" in body else STEPS, "stop"))
    (run,) = import_text(pair(SIMPLE | {"stop": ["END", "\n\n"]}, response("Here are the steps:", "stop", None)))
    assert workbench("rerun", run.id, "--base-url", server.url, "--find-cause").returncode == 1
    inquiry = Store().get(run.id).inquiry
    assert (inquiry.same_reply, inquiry.fix.params) == (True, {"stop": repr("\n\n")})
    assert [trial.suspect for trial in inquiry.trials if trial.result == "removes"] == ["stop"]


@pytest.mark.parametrize(("opening", "certain"), [("Here are the steps:", True), ("These are the steps:", False)])
def test_a_proven_stop_string_is_in_the_verdict_and_stays_there(server, opening, certain):
    answering(server, lambda body: (opening if "stop" in body else f"{opening}\n\nMix it.", "stop"))
    ticket = pair(SIMPLE | {"stop": ["END", "\n\n"]}, response("Here are the steps:", "stop", None))
    (run,) = import_text(ticket)
    assert "seems to have ended" in run.verdict
    for _ in range(2):
        assert workbench("rerun", run.id, "--base-url", server.url, "--find-cause").returncode == 1
    for proven in (Store().get(run.id), *import_text(ticket), reread(Store().get(run.id), [])):
        assert proven.verdict == f"Incomplete: {'' if certain else 'probably '}cut by the stop string '\\n\\n'."
        assert (proven.outcome, proven.capture.possible, len(proven.inquiries)) == ("truncated", [], 2)
        assert [found.code for found in proven.findings] == ["cut_by_stop"]


def test_a_search_says_what_was_changed_for_it_and_erases_no_cause(server):
    answering(server, lambda body: ("Half", "length") if body["max_tokens"] < 100 else ("Whole.", "stop"))
    (run,) = import_text(pair(SIMPLE | {"max_tokens": 16}))
    search = ["rerun", run.id, "--base-url", server.url, "--find-cause"]
    workbench(*search)
    said = workbench(*search, "--param", "max_tokens=500").stdout
    assert "3 reruns with max_tokens=500" in said and "unchanged" not in said and "The cause is the cap" in said
    assert [search.names_a_cause for search in Store().get(run.id).inquiries] == [True, False]


def test_a_stop_string_is_found_where_the_reply_without_it_runs_into_the_cap(server):
    def reply(body):
        if "stop" in body:
            return "Here are the steps:", "stop", 5
        return (STEPS[:24], "length", 8) if body["max_tokens"] == 8 else (STEPS, "stop", 14)

    answering(server, reply)
    (run,) = import_text(
        pair(SIMPLE | {"stop": "\n\n", "max_tokens": 8}, response("Here are the steps:", "stop", None))
    )
    search = searched(run, base_url=server.url)
    assert (results(search)["stop"], results(search)["cap"]) == ("removes", "stays")
    assert {"rerun.advice.stop", "rerun.advice.cap"} <= codes(search.inquiry().fix)


@pytest.mark.parametrize(
    ("needed", "limit", "result", "advice"),
    [
        (1500, None, "removes", {"needed": 1500, "name": "max_tokens", "cap": 2304}),
        (1500, 2000, "removes", {"needed": 1500, "name": "max_tokens", "cap": 2000}),
        (5000, 2000, "moves", {"tokens": 2000}),
    ],
)
def test_the_cap_is_raised_for_as_long_as_the_cut_moves_with_it(server, needed, limit, result, advice):
    def respond(body):
        if (cap := body["max_tokens"]) > (limit or cap):
            return Response([{"error": {"message": f"max_tokens must be at most {limit}"}}], 400)
        text = " ".join(f"w{at}" for at in range(min(cap, needed)))
        return Response([response(text, "length" if cap < needed else "stop", {"completion_tokens": min(cap, needed)})])

    server.respond(respond, repeat=True)
    (run,) = import_text(pair(SIMPLE | {"max_tokens": 256}, response("w0 w1", "length", {"completion_tokens": 256})))
    search = searched(run, 2, base_url=server.url)
    assert results(search)["cap"] == result
    assert search.inquiry().conclusions[0].params["sentences"][1].params == advice


def bulky():
    properties = {name: {"type": "string", "description": "A field."} for name in ("a", "b", "odd")}
    parameters = {"type": "object", "properties": properties, "required": ["a", "odd"]}
    tools = [{"type": "function", "function": {"name": f"t{at}", "parameters": parameters}} for at in range(6)]
    turns = [{"role": ("user", "assistant")[at % 2], "content": f"Turn {at}. More words."} for at in range(15)]
    turns[6]["content"] = "Some words. The trigger is here. Other words."
    return SIMPLE | {"messages": turns, "tools": tools, "top_p": 0.9, "max_tokens": 16}


def has_the_fault(body):
    schemas = [tool["function"]["parameters"] for tool in body.get("tools", []) if tool["function"]["name"] == "t4"]
    return "trigger" in json.dumps(body["messages"]) and "odd" in json.dumps(schemas) and "top_p" in body


@pytest.mark.parametrize("rate", [1, 0.5])
def test_shrinking_leaves_just_what_the_fault_needs(server, rate):
    chance = random.Random(4)
    answering(
        server, lambda body: ("Hm</think>Yes." if has_the_fault(body) and chance.random() < rate else "Yes.", "stop")
    )
    (run,) = import_text(pair(bulky(), response("Hm</think>Yes.", "stop", None)))
    done = workbench("rerun", run.id, "--base-url", server.url, "--shrink", "--json")
    smallest = records(done)[-1]
    tool = {"name": "t4", "parameters": {"type": "object", "properties": {"odd": {"type": "string"}}}}
    assert smallest["rounds"][0]["request"] == {
        "model": "m",
        "messages": [{"role": "user", "content": "The trigger is here."}],
        "tools": [{"type": "function", "function": tool}],
        "top_p": 0.9,
    }
    assert [summary.id for summary in Store().summaries(Filter(parent=run.id))] == [smallest["id"]]
    assert f"curl {server.url}/chat/completions" in done.stderr


def test_shrinking_keeps_to_its_budget_and_says_so(server):
    answering(server, lambda body: ("Half", "length" if has_the_fault(body) else "stop"))
    shrinking = Shrinking(Sending.of(import_text(pair(bulky()))[0], {"base_url": server.url}), budget=9)
    list(shrinking.events(Event()))
    assert len(server.requests) == 9 and has_the_fault(shrinking.smallest.rounds[0].request)
    assert "rerun.shrink.unfinished" in codes(shrinking.summary())


def test_nothing_is_shrunk_without_an_answer(server):
    server.error(401, "no", repeat=True)
    done = workbench("rerun", import_text(pair())[0].id, "--base-url", server.url, "--shrink", "--json")
    assert (done.returncode, done.stdout, len(Store().summaries())) == (1, "", 1)


def test_a_local_rerun_uses_the_default_precision():
    (run,) = import_text(pair())
    assert Sending.of(run, {"model": "owner/name"}).settings.quantisation == "Q8_0"


def test_json_that_the_cap_left_open_has_the_caps_remedy():
    (run,) = import_text("finish_reason='length'\nJSONDecodeError: Unterminated string starting at: line 1")
    advice = {found.code: remedy(found, run).code for found in run.findings}
    assert advice == dict.fromkeys(["unfinished_structure", "cut_by_length"], "remedies.ending.max_tokens")
