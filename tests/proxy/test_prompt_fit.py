"""What the recorder learns of a prompt from a scripted server, and what it infers where the server tells nothing."""

import json
import time

import httpx2
import pytest

from tests.support.commands import serving, workbench
from tests.support.samples import pair, response
from tests.support.servers import Response
from workbench.backends.apis.registry import APIS
from workbench.capture.exchange import Exchange
from workbench.capture.importing import import_text
from workbench.capture.recording import runs_of
from workbench.capture.windows import Upstream, learn_window
from workbench.diagnosis.faults import all_codes, is_clean
from workbench.engine.finishing import finish
from workbench.messages import shown
from workbench.storage.store import Store
from workbench.types.record import Run

SYSTEM = {"role": "system", "content": "Be brief. " * 10}
THOUGHT = {"type": "thinking", "thinking": "Hm"}
SUMMARY = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]}


def turns(count, text="bread " * 46):
    """A system prompt and this many turns of about 50 tokens."""
    roles = ("user", "assistant")
    return [SYSTEM, *({"role": roles[number % 2], "content": f"{number} {text}"} for number in range(count))]


def changed(messages, index, **fields):
    return [message | fields if place == index else message for place, message in enumerate(messages)]


def with_picture(messages):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    return changed(messages, 1, content=[{"type": "text", "text": messages[1]["content"]}, picture])


def logged(count, seen):
    usage = {"prompt_tokens": seen, "completion_tokens": 2}
    reply = response(turns(count + 1)[-1]["content"], "stop", usage, f"chatcmpl-{count}")
    return pair({"model": "m", "messages": turns(count)}, reply)


def recorded(server, messages, seen, previous=None, later=None, reason="stop", **fields):
    url = f"{server.url}/chat/completions"
    reply = {"choices": [{"message": {"content": "Done."}, "finish_reason": reason}]}
    reply["usage"] = {"prompt_tokens": seen, "completion_tokens": 2}
    request = {"model": "m", "messages": messages, **fields}
    (run,) = runs_of(Exchange("", url, request, response=[(0, json.dumps(reply).encode())]), "proxy")
    learn_window(run, Upstream(url, {"authorization": "Bearer its-own-key"}, True, lambda: later), lambda _: previous)
    return run


def as_ollama(server, loaded=("m",)):
    server.route("/api/ps", {"models": [{"name": name, "context_length": 256} for name in loaded]})


def questions(server):
    return [seen.body for seen in server.seen if seen.path == "/api/chat"]


def test_a_prompt_that_grew_while_its_count_did_not_has_lost_its_first_messages(server):
    first = recorded(server, turns(3), 190)
    second = recorded(server, turns(5), 192, first)
    third = recorded(server, turns(7), 190, second)
    assert (is_clean(first), first.whole) == (True, True)
    assert (is_clean(second), second.whole, second.outcome) == (False, False, "text")
    assert [run.rounds[0].prompt_fit.lost for run in (second, third)] == [[(1, 3)], [(1, 5)]]
    assert second.verdict.startswith("The prompt lost the first 2 messages, among them the user's first request")
    assert shown(second.verdict, "zh").startswith("提示词丢失了最前面的 2 条消息")
    assert "messages 2 to 3" in second.findings[0].evidence
    assert "inferred" in second.findings[0].evidence

    again = Run.read(second.model_dump_json())
    finish(again)
    assert again.model_dump() == second.model_dump()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param((turns(3), 190), (turns(5), 290), id="it grew"),
        pytest.param((turns(1), 10), (turns(3), 10), id="a placeholder"),
        pytest.param((turns(3), 190), (turns(3), 190), id="a retry"),
        pytest.param((turns(5), 290), ([SYSTEM, *turns(7)[3:]], 290), id="shortened by the application"),
        pytest.param((turns(3, "面包" * 40), 190), (turns(5, "面包" * 40), 285), id="a good tokenizer for Chinese"),
        pytest.param((turns(1), 430), (turns(3), 525), id="the service adds text of its own"),
        pytest.param((with_picture(turns(3)), 1700), (with_picture(turns(5)), 1795), id="a picture"),
        pytest.param((with_picture(turns(3)), 440), (turns(5), 290), id="a picture was taken out"),
        pytest.param(
            (changed(turns(3), 2, signature="c2VhbGVk"), 400),
            (changed(turns(5), 2, signature="c2VhbGVk"), 290),
            id="sealed reasoning is no longer counted",
        ),
        pytest.param(
            (changed(turns(3), 0, content="Sell rolls. " * 200), 1100),
            (changed(turns(5), 0, content="Mend ovens. " * 200), 1000),
            id="handed to another agent",
        ),
    ],
)
def test_counts_that_have_another_explanation_mark_nothing(server, before, after):
    assert is_clean(recorded(server, *after, previous=recorded(server, *before)))


def test_a_schema_that_is_no_longer_sent_is_no_loss(server):
    first = recorded(server, turns(3), 390, response_format={"type": "json_schema", "json_schema": {"name": "a"}})
    assert is_clean(recorded(server, turns(5), 290, first))


def test_the_marks_end_once_the_window_is_raised(server):
    run = None
    marks = []
    for count, seen in [(3, 190), (5, 192), (7, 190), (9, 191), (11, 500), (13, 590)]:
        run = recorded(server, turns(count), seen, run)
        marks.append(not is_clean(run))
    assert marks == [False, True, True, True, False, False]


def test_a_window_that_the_model_has_outgrown_is_forgotten(server):
    as_ollama(server)
    assert recorded(server, turns(1), 90).rounds[0].budget.window == 256
    as_ollama(server, loaded=())
    runs = [recorded(server, turns(9), 500), recorded(server, turns(4), 240)]
    assert [(run.rounds[0].budget.window, all_codes(run)) for run in runs] == [(None, set())] * 2


@pytest.mark.parametrize("pastes", [[[0, 1, 2, 3]], [[3, 2, 1, 0]], [[0, 1], [2], [3]], [[0, 1, 2, 3]] * 2])
def test_a_log_is_weighed_step_by_step_too(pastes):
    lines = [logged(1, 90), logged(3, 190), logged(5, 192), logged(7, 190)]
    for numbers in pastes:
        import_text("\n".join(lines[number] for number in numbers))
    runs = [Store().get(summary.id) for summary in Store().summaries(limit=9)]
    marked = [run.rounds[0] for run in runs if "prompt_dropped" in all_codes(run)]
    lost = {len(round_.request["messages"]): round_.prompt_fit.lost for round_ in marked}
    assert (len(runs), lost) == (4, {6: [(1, 3)], 8: [(1, 5)]})


def test_the_command_ends_a_conversation_that_lost_something_with_the_fix():
    first, *_ = import_text(f"{logged(3, 190)}\n{logged(5, 192)}")
    assert "8192" in workbench("conversations", first.id).stdout.splitlines()[-1].replace(",", "")


@pytest.mark.slow
def test_a_repairing_proxy_that_stores_nothing_still_counts_the_finding(server):
    server.route("/v1/models", {"data": [{"id": "m", "max_model_len": 320}]})
    server.send(response("Done.", "stop", {"prompt_tokens": 290, "completion_tokens": 2}))
    line = 'workbench_findings_total{code="window_nearly_full"} 1.0'
    with serving("proxy", "--upstream", server.url, "--port", 0, "--repair", "--no-store") as proxy:
        httpx2.post(f"{proxy.url}/v1/chat/completions", json={"model": "m", "messages": turns(5)}, trust_env=False)
        deadline = time.monotonic() + 20
        page = ""
        while line not in page and time.monotonic() < deadline:
            time.sleep(0.05)
            page = httpx2.get(f"{proxy.url}/metrics", trust_env=False).text
    assert line in page
    assert Store().summaries() == []


def test_thoughts_that_the_template_takes_out_again_are_no_loss(server):
    messages = turns(5)
    messages[2] = messages[2] | {"reasoning": "hmm " * 200}
    assert is_clean(recorded(server, messages, 290, recorded(server, messages[:4], 390)))


def test_a_step_near_the_window_says_so_and_is_still_whole(server):
    server.route("/v1/models", {"data": [{"id": "m", "max_model_len": 320}]})
    far = recorded(server, turns(3), 190)
    near = recorded(server, turns(5), 290, far)
    assert (all_codes(far), far.rounds[0].budget.window) == (set(), 320)
    assert (all_codes(near), near.whole, is_clean(near)) == ({"window_nearly_full"}, True, True)
    assert {seen.headers["authorization"] for seen in server.seen} == {"Bearer its-own-key"}
    assert {seen.method for seen in server.seen} == {"GET"}


def test_the_learnt_window_explains_a_reply_that_was_cut(server):
    server.route("/v1/models", {"data": [{"id": "m", "max_model_len": 292}]})
    ending = recorded(server, turns(5), 290, reason="length", max_tokens=500).rounds[0].ending
    assert (ending.cause, ending.certain) == ("context_full", True)


def test_a_server_that_answers_instead_of_rendering_is_asked_once_and_for_one_token(server):
    as_ollama(server)
    server.route("/api/chat", {"message": {"content": "A"}, "done": True})
    runs = [recorded(server, turns(count), 240) for count in (9, 11)]
    assert [(run.rounds[0].prompt_fit.dropped, run.rounds[0].prompt_fit.exact) for run in runs] == [(True, False)] * 2
    assert [question["options"] for question in questions(server)] == [{"num_predict": 1}]


@pytest.mark.parametrize(
    ("loaded", "later"),
    [
        pytest.param((), None, id="unloaded"),
        pytest.param(("m",), {"model": "m", "options": {"num_ctx": 512}}, id="to be loaded with another window"),
        pytest.param(("m",), {"model": "other"}, id="to make way for another model"),
    ],
)
def test_no_question_would_load_a_model(server, loaded, later):
    as_ollama(server, loaded)
    recorded(server, turns(9), 240, later=later)
    assert questions(server) == []


@pytest.mark.parametrize("answer", [Response([{"error": "no"}], 500), Response([], None, then="sever"), ["odd"]])
def test_a_question_that_fails_leaves_the_counts_to_judge(server, answer):
    as_ollama(server)
    server.route("/api/chat", answer)
    assert is_clean(recorded(server, turns(3), 190))
    assert "prompt_dropped" in all_codes(recorded(server, turns(9), 240))


@pytest.mark.parametrize(
    ("api", "sent"),
    [
        ("ollama-chat", {"messages": [{"role": "assistant", "content": "Yes", "thinking": "Hm"}]}),
        ("anthropic", {"messages": [{"role": "assistant", "content": [THOUGHT, {"type": "text", "text": "Yes"}]}]}),
        ("responses", {"input": [SUMMARY, {"role": "assistant", "content": "Yes"}]}),
    ],
)
def test_earlier_reasoning_counts_as_prompt_but_is_not_sent_to_another_server(api, sent):
    said = {"role": "assistant", "content": "Yes"}
    assert APIS[api].messages(sent) == [said | {"reasoning": "Hm"}]
    assert APIS[api].as_chat(sent)["messages"] == [said]
