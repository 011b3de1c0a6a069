"""Continuing, retrying and giving up, through the public API."""

import json
import threading

import pytest

import workbench
from tests.support.servers import LLAMA_WINDOW, call
from workbench.storage.store import Store

GOOD = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'
BAD = GOOD.replace("code", "id")


def on(server, preset="plain", settings=None, **options):
    return workbench.run(preset, base_url=server.url, model="m", settings=settings, **options)


def codes(run):
    return [found.code for found in run.findings]


@pytest.mark.parametrize(
    "question", ["Tell a long story about a lighthouse.", "请重复这句话十次：鹦鹉螺在蔚蓝的海里游。"]
)
def test_four_local_rounds_equal_one(tiny, question):
    prefill = {"remedies.prefill": "鹦鹉螺鹦鹉螺鹦鹉螺鹦鹉螺" * (not question.isascii())}
    whole = workbench.run(tiny, question, max_tokens=48, settings=prefill)
    joined = workbench.run(tiny, question, max_tokens=12, max_rounds=3, settings=prefill)
    assert (joined.text, len(joined.rounds), joined.outcome) == (whole.text, 4, "truncated")
    assert "\ufffd" not in joined.text


def test_a_real_server_is_continued_by_prefill(llama_server):
    options = {"base_url": llama_server, "model": "m", "temperature": 0}
    whole = workbench.run("plain", max_tokens=20, max_rounds=0, **options)
    joined = workbench.run("plain", max_tokens=10, max_rounds=1, **options)
    assert (joined.text, joined.rounds[1].seam.by, joined.model.window) == (whole.text, "prefill", LLAMA_WINDOW)
    assert joined.rounds[0].budget.prompt == joined.rounds[0].usage.prompt_tokens
    assert "seam_repeat" not in codes(joined)


def test_a_repeated_tail_is_trimmed_and_marked(server):
    server.reply("The yeast feeds on the sugar in the", finish="length").reply("on the sugar in the dough.")
    run = on(server)
    assert (run.text, run.outcome) == ("The yeast feeds on the sugar in the dough.", "text")
    assert "seam_repeat" in codes(run)
    assert server.requests[1]["messages"][-1]["role"] == "user"


def test_text_that_rightly_repeats_is_kept(server):
    server.reply("[0, 0, 0, ", finish="length").reply("0, 0, 0]")
    assert on(server).text == "[0, 0, 0, 0, 0, 0]"


def test_a_restart_is_marked(server):
    start = "Bread rises because yeast turns sugar into gas"
    server.reply(start, finish="length").reply(f"{start}, which the dough traps.")
    run = on(server)
    assert run.text == f"{start}, which the dough traps."
    assert {"seam_restart", "seam_repeat"} & set(codes(run))


def test_running_out_of_rounds_stays_truncated(server):
    server.reply("one ", finish="length").reply("two ", finish="length")
    run = on(server, max_rounds=1)
    assert (run.outcome, run.text, run.calls) == ("truncated", "one two ", [])
    assert Store().get(run.id) == run


def test_joined_json_is_checked_against_its_schema(server):
    server.reply('{"title": "Tomatoes", "sum', finish="length").reply('mary": "Sun."}')
    run = on(server, "json-article", retries=0)
    assert (run.outcome, run.data) == ("invalid", None)
    assert "schema_violation" in codes(run)


def test_a_cut_in_the_field_is_retried_with_a_larger_cap(server):
    server.reply(call("track_parcel", '{"code": "PX'), finish="length")
    server.reply(call("track_parcel", '{"code": "PX-4471"}'), finish="tool_calls")
    run = on(server, "tool-contract", {"prompt.tools_in": "field"}, max_tokens=8)
    assert [request["max_tokens"] for request in server.requests] == [8, 136]
    assert run.calls[0].arguments == {"code": "PX-4471"}


@pytest.mark.parametrize("feedback", [True, False])
def test_a_retry_shows_the_fault_unless_it_is_blind(server, feedback):
    server.reply(BAD).reply(GOOD)
    run = on(server, "tool-contract", {"recovery.feedback": feedback})
    assert (run.outcome, [round_.kind for round_ in run.rounds]) == ("calls", ["first", "retry"])
    assert (BAD in [message["content"] for message in server.requests[1]["messages"]]) == feedback


def test_after_two_retries_it_degrades(server, caplog):
    server.reply(BAD, repeat=True)
    run = on(server, "tool-contract")
    assert (run.outcome, run.degraded, len(run.rounds), run.calls) == ("invalid", True, 3, [])
    assert "degrades" in caplog.text


def test_an_http_error_is_not_retried(server):
    server.error(500, "boom", repeat=True)
    assert (on(server).outcome, len(server.requests)) == ("failed", 1)


def test_a_prompt_with_no_budget_is_refused_unless_sent_anyway(server):
    server.reply("Hi")
    with pytest.raises(workbench.InputError, match=r"input \d+.*window of 300"):
        on(server, input="word " * 400, context=300)
    assert not server.requests
    assert on(server, input="word " * 400, context=300, send_anyway=True).text == "Hi"


def test_thinking_comes_first_as_a_pass_of_its_own(server):
    server.reply("track_parcel fits.").reply(GOOD)
    run = on(server, "tool-contract", {"remedies.think_first": True})
    assert ([round_.kind for round_ in run.rounds], run.text, run.findings) == (["think", "first"], GOOD, [])


def test_many_tools_are_routed_and_slim_names_map_back(server):
    tools = ", ".join(f'{{"name": "shop.tool_{number}", "description": "Does {number}."}}' for number in range(12))
    server.reply("tool_7").reply('<tool_call>{"name": "tool_7", "arguments": {}}</tool_call>')
    run = on(
        server, "tool-contract", {"prompt.tools": f"[{tools}]", "remedies.route": True, "remedies.slim_tools": True}
    )
    assert run.calls[0].name == "shop.tool_7"
    assert "tool_3" not in server.requests[1]["messages"][0]["content"]


def test_the_bias_grows_with_the_number_of_tools(tiny):
    tools = json.dumps([{"name": name} for name in "abcd"])
    remedies = {"bias": "first_token", "bias_amount": -3, "bias_per_doubling": 1.25}
    run = workbench.run(tiny, max_tokens=1, settings={"prompt.tools": tools, "remedies": remedies})
    assert run.rounds[0].request["bias"]["amount"] == -0.5


def test_stopping_a_stalled_server_keeps_the_text(server):
    server.reply("Half of", finish=None, then="stall")
    cancel = threading.Event()
    for event in workbench.stream("plain", base_url=server.url, model="m", cancel=cancel):
        if isinstance(event, workbench.Written):
            cancel.set()
    assert (event.run.text, event.run.outcome, event.run.rounds[0].ending.by) == ("Half of", "truncated", "user")


@pytest.mark.parametrize("name", ["tool-tuned", "tool-tuned-zh"])
def test_the_tuned_preset_keeps_even_a_tiny_model_in_format(tiny_gguf, name):
    run = workbench.run(name, model=tiny_gguf, threads=1)
    assert run.usable and not run.findings
    assert any("bias was tuned on" in warning for warning in run.warnings) == (name == "tool-tuned")
