"""Runs that are stored in any order, among those of other conversations, find their own."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.conversations.assembly import conversation_of
from workbench.engine.finishing import take_prompt_fits
from workbench.storage.conversations import Conversations
from workbench.storage.store import Filter, Store
from workbench.types.prompt_fit import PromptFit

START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "runs.sqlite")


def recorded(route, request, body, second=0, headers=None):
    exchange = Exchange("proxy", f"http://localhost/v1/{route}", {"model": "m", **request}, headers or {})
    exchange.response = [(0.0, json.dumps(body).encode())]
    exchange.started = START + timedelta(seconds=second)
    return runs_of(exchange, "proxy")[0]


def chat(messages, reply, second=0, headers=None):
    choice = {"message": reply, "finish_reason": "tool_calls" if "tool_calls" in reply else "stop"}
    body = {"choices": [choice], "usage": {"prompt_tokens": 40 * len(messages), "completion_tokens": 9}}
    return recorded("chat/completions", {"messages": list(messages)}, body, second, headers)


def calling(call_id, arguments):
    call = {"id": call_id, "type": "function", "function": {"name": "look", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def agent(name, steps, *, keeps=100, clock=False, loops=False, headers=None):
    """Every agent has the same system prompt and question, and sends its calls back spaced otherwise."""
    history = [{"role": "user", "content": "Where is my order?"}]
    runs = []
    for step in range(steps):
        system = {"role": "system", "content": f"It is {step} o'clock." if clock else "Help."}
        arguments = {"for": name, "page": 0 if loops else step}
        call_id = f"call_{name}_{step:04}"
        runs.append(chat([system, *history[-keeps:]], calling(call_id, json.dumps(arguments)), step, headers))
        history.append(calling(call_id, json.dumps(arguments, indent=1)))
        history.append({"role": "tool", "tool_call_id": call_id, "content": [{"type": "text", "text": "Not yet."}]})
    return runs


def ids(runs):
    return [run.id for run in runs]


def threads(store):
    return sorted(listed.runs for listed in Conversations(store).listed())


@pytest.mark.parametrize("seed", range(6))
def test_interleaved_agents_are_told_apart_in_any_order_of_storing(store, seed):
    agents = [agent("a", 5), agent("b", 5), agent("c", 5, keeps=4), agent("d", 4, clock=True)]
    runs = [run for steps in agents for run in steps]
    random.Random(seed).shuffle(runs)
    store.save(*runs, *runs[:3])
    assert threads(store) == sorted(map(ids, agents))
    for steps in agents:
        assert Conversations(store).get(steps[2].id) == conversation_of(steps)


def test_a_retry_stays_and_an_experiment_does_not(store):
    runs = agent("a", 3)
    retry = agent("a", 3)[2]
    experiment = agent("a", 3)[2].model_copy(update={"experiment": True})
    store.save(*runs, retry, experiment)
    opened = Conversations(store).get(runs[0].id)
    assert opened.runs == ids([*runs, retry])
    assert [step.relation for step in opened.steps] == ["next", "next", "next", "retry"]
    assert [step.prompt_tokens for step in opened.steps] == [80, 160, 240, 240]
    assert [listed.runs for listed in Conversations(store).listed(Filter(traffic=True))] == [opened.runs]


def test_a_deleted_step_leaves_the_others_together_with_its_messages(store):
    runs = agent("a", 4)
    store.save(*runs)
    store.delete([runs[1].id])
    opened = Conversations(store).get(runs[0].id)
    assert [message.place for message in opened.steps[1].messages] == [2, 3, 4, 5]
    assert [call.name for call in opened.steps[1].messages[2].calls] == ["look"]
    assert Conversations(store).delete(opened.id) == 3
    assert threads(store) == []


def test_a_name_joins_and_parts_and_a_trace_joins(store):
    named = [agent("a", 2, headers={"X-Workbench-Conversation": name}) for name in ("one", "two")]
    trace = {"traceparent": f"00-{'4b' * 16}-{'0f' * 8}-01"}
    reply = {"role": "assistant", "content": "Yes."}
    traced = [chat([{"role": "user", "content": f"Is it {n}?"}], reply, n, trace) for n in range(2)]
    store.save(named[0][0], named[1][0], named[0][1], named[1][1], *traced)
    assert threads(store) == sorted(map(ids, [*named, traced]))
    assert Conversations(store).get("two").runs == ids(named[1])


def test_a_response_is_continued_by_its_id(store):
    runs = []
    for step in range(3):
        output = [{"type": "message", "content": [{"type": "output_text", "text": "Fine."}]}]
        body = {"id": f"resp_{step}", "object": "response", "status": "completed", "output": output}
        earlier = {"previous_response_id": f"resp_{step - 1}"} if step else {}
        runs.append(recorded("responses", {"input": "Go on.", **earlier}, body, step))
    store.save(*reversed(runs))
    assert threads(store) == [ids(runs)]


def test_what_shows_across_steps_is_marked():
    def marks(runs):
        return [(mark.code, list(mark.steps)) for mark in conversation_of(runs).marks]

    assert marks(agent("a", 4)) == []
    assert marks(agent("a", 4, loops=True)) == [("repeated_call", [1, 2, 3, 4])]
    assert marks(agent("a", 3, clock=True)) == [("changing_start", [2, 3])]
    runs = agent("a", 2)
    runs[1].rounds[0].request["messages"].pop()
    assert marks(runs) == [("unanswered_call", [2])]


def test_the_verdict_names_the_first_loss(store):
    runs = agent("a", 4)
    take_prompt_fits(runs[3], [PromptFit(window=4096, sent=5000, lost=[(1, 4)], exact=True, basis="rendered")])
    store.save(*runs)
    (listed,) = Conversations(store).listed()
    assert listed.verdict == "Step 4 lost the first 3 messages, among them the user's first request."
    assert listed.first_fault == runs[3].id


def test_words_beside_a_call_in_the_servers_field_are_no_fault():
    asked = [{"role": "user", "content": "Where is my order?"}]
    announced = chat(asked, calling("call_a", "{}") | {"content": "Let me check."})
    leaked = chat(asked, {"role": "assistant", "content": 'Let me check. <tool_call>{"name": "look"}</tool_call>'})
    assert conversation_of([announced]).first_fault is None
    assert conversation_of([leaked]).first_fault == leaked.id
