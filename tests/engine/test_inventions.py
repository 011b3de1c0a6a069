"""A value that the conversation never gave is marked where it stands, and nothing else follows from the mark."""

import json

import pytest

from tests.engine.test_finishing import conclusion, stored_and_finished_again
from tests.proxy.test_proxy import started
from tests.support.commands import workbench
from tests.support.samples import stored
from tests.support.scripted import ScriptedBackend, field_call
from tests.support.servers import call
from workbench import InputError, load_preset
from workbench.capture.paste import read_paste
from workbench.capture.recording import runs_of
from workbench.diagnosis.faults import is_clean
from workbench.parsing.reply import Reply

ASKED = [{"role": "user", "content": "Where is my parcel?"}]
TOOLS = load_preset("tool-native").prompt.offered_tools()
MADE_UP = '{"code": "123456"}'


def written(code):
    return "<tool_call>" + json.dumps({"name": "track_parcel", "arguments": {"code": code}}) + "</tool_call>"


def marked(run):
    channels = Reply(run.text, run.reasoning, run.tool_calls).channels()
    return [
        channels[found.channel][found.start : found.end] for found in run.findings if found.code == "invented_value"
    ]


def imported(**request):
    message = {"role": "assistant", "tool_calls": [{"function": {"name": "track_parcel", "arguments": MADE_UP}}]}
    response = {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    paste = json.dumps({"request": {"model": "m", "messages": ASKED, "tools": TOOLS} | request, "response": response})
    (exchange,) = read_paste(paste).exchanges
    (run,) = runs_of(exchange, "import")
    assert run.outcome == "calls"
    return run


@pytest.mark.parametrize(("code", "shown"), [("123456", "123456"), ("", '""'), ("包裹77", "\\u5305\\u88f977")])
def test_the_value_is_marked_and_the_run_is_as_clean_as_with_a_given_one(code, shown):
    run = ScriptedBackend().reply(written(code)).run("tool-contract", "Where is my parcel?", retries=2)
    sound = ScriptedBackend().reply(written("PX-7")).run("tool-contract", "Where is PX-7?")
    assert (marked(run), sound.findings) == ([shown], [])
    assert (run.verdict, run.whole, is_clean(run), len(run.rounds)) == (sound.verdict, True, True, 1)
    assert conclusion(stored_and_finished_again(run)) == conclusion(run)


def test_each_of_several_calls_has_its_own_place():
    text = written("77") + written("7") + written("77")
    run = ScriptedBackend().reply(text).run("tool-contract", "Track 7.", settings={"prompt.call.several": True})
    assert [found.start for found in run.findings] == [text.index("77"), text.rindex("77")]


@pytest.mark.parametrize(
    ("settings", "evidence"),
    [
        ({}, ["No message"]),
        ({"prompt.contract": "The customer's parcel is 123456."}, []),
        ({"variables": {"parcel": "123456"}}, []),
        ({"prompt.messages": [{"role": "tool", "content": '{"parcel": 123456}', "tool_call_id": "a"}]}, []),
        ({"prompt.examples": [{"input": "Find 123456.", "output": written("123456")}]}, ["It stands "]),
    ],
)
def test_all_of_the_conversation_gives_values_and_an_example_does_not(settings, evidence):
    backend = ScriptedBackend().reply(field_call("track_parcel", MADE_UP), finish="tool_calls")
    run = backend.run("tool-native", "Where is my parcel?", settings=settings)
    assert [found.evidence[:10] for found in run.findings] == evidence


def test_an_import_is_marked_only_where_all_that_the_model_was_told_is_known():
    picture = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}]}
    assert marked(imported()) == ["123456"]
    assert marked(imported(messages=[picture, *ASKED])) == []
    assert marked(imported(previous_response_id="resp_1")) == []
    assert marked(imported(tools=None)) == []


def test_no_retry_can_be_asked_for_on_it():
    with pytest.raises(InputError, match="invented_value"):
        load_preset("tool-native").edited({"recovery.retry_on": ["invented_value"]})


def test_the_terminal_shows_it_and_exits_with_zero(server):
    server.reply(written("123456"))
    flags = "--base-url", server.url, "--model", "m"
    done = workbench("run", "tool-contract", "--input", "Where is my parcel?", *flags)
    assert done.returncode == 0
    assert 'does not seem to give "123456" for code' in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--repair",)])
def test_the_proxy_hands_the_call_on_and_records_the_mark(server, flags):
    server.reply(call("track_parcel", MADE_UP), finish="tool_calls")
    with started(server, *flags) as proxy:
        reply = proxy.client.post("/v1/chat/completions", json={"model": "m", "messages": ASKED, "tools": TOOLS})
        (run,) = stored(1)
    assert reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == MADE_UP
    assert (marked(run), is_clean(run), len(server.requests)) == (["123456"], True, 1)
