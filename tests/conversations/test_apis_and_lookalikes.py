"""Conversations are found in each API, and runs that only look alike are kept apart."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from tests.conversations.test_threading import START, agent, chat, ids, threads
from tests.support.commands import workbench
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.engine.finishing import take_prompt_fits
from workbench.storage.conversations import Conversations
from workbench.storage.conversations_placing import add_conversations
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.prompt_fit import PromptFit
from workbench.types.record import Run


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "runs.sqlite")


class Chat:
    """Each API gives a user's turn, and for a call: the response, and the turns that send it back with a result."""

    path = "v1/chat/completions"
    field = "messages"

    def user(self, text, image):
        parts = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}] if image else []
        return {"role": "user", "content": [{"type": "text", "text": text}, *parts]}

    def call(self, call_id, arguments):
        call = {"id": call_id, "function": {"name": "look", "arguments": json.dumps(arguments)}}
        turn = {"role": "assistant", "tool_calls": [call]}
        body = {"choices": [{"message": turn, "finish_reason": "tool_calls"}]}
        return body, [turn, {"role": "tool", "tool_call_id": call_id, "content": "No."}]

    def answer(self, text):
        turn = {"role": "assistant", "content": text}
        return {"choices": [{"message": turn, "finish_reason": "stop"}]}, [turn]


class Anthropic(Chat):
    path = "v1/messages"

    def user(self, text, image):
        parts = [{"type": "image", "source": {"type": "base64", "data": image}}] if image else []
        return {"role": "user", "content": [*parts, {"type": "text", "text": text}]}

    def call(self, call_id, arguments):
        use = {"type": "tool_use", "id": call_id, "name": "look", "input": arguments}
        turn = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, use]}
        result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "No."}]}
        return turn | {"type": "message", "stop_reason": "tool_use"}, [turn, result]

    def answer(self, text):
        turn = {"role": "assistant", "content": [{"type": "text", "text": text}]}
        return turn | {"type": "message", "stop_reason": "end_turn"}, [turn]


class Ollama(Chat):
    path = "api/chat"

    def user(self, text, image):
        return {"role": "user", "content": text, "images": [image] if image else None}

    def call(self, call_id, arguments):
        turn = {"role": "assistant", "tool_calls": [{"function": {"name": "look", "arguments": arguments}}]}
        return {"message": turn, "done": True, "done_reason": "stop"}, [turn, {"role": "tool", "content": "No."}]

    def answer(self, text):
        turn = {"role": "assistant", "content": text}
        return {"message": turn, "done": True, "done_reason": "stop"}, [turn]


class Responses:
    path = "v1/responses"
    field = "input"

    def user(self, text, image):
        parts = [{"type": "input_image", "image_url": f"data:image/png;base64,{image}"}] if image else []
        return {"role": "user", "content": [{"type": "input_text", "text": text}, *parts]}

    def call(self, call_id, arguments):
        item = {"type": "function_call", "call_id": call_id, "name": "look", "arguments": json.dumps(arguments)}
        result = {"type": "function_call_output", "call_id": call_id, "output": "No."}
        return {"object": "response", "status": "completed", "output": [item]}, [item, result]

    def answer(self, text):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        return {"object": "response", "status": "completed", "output": [item]}, [item]


class Gemini:
    path = "v1beta/models/m:generateContent"
    field = "contents"

    def user(self, text, image):
        return {"role": "user", "parts": [{"text": text}, *([{"inlineData": {"data": image}}] if image else [])]}

    def call(self, call_id, arguments):
        turn = {"role": "model", "parts": [{"functionCall": {"name": "look", "args": arguments}}]}
        result = {"role": "user", "parts": [{"functionResponse": {"name": "look", "response": {"found": False}}}]}
        return {"candidates": [{"content": turn, "finishReason": "STOP"}]}, [turn, result]

    def answer(self, text):
        turn = {"role": "model", "parts": [{"text": text}]}
        return {"candidates": [{"content": turn, "finishReason": "STOP"}]}, [turn]


each_api = pytest.mark.parametrize(
    "api", [Chat(), Anthropic(), Ollama(), Responses(), Gemini()], ids=lambda api: type(api).__name__
)


def step(api, history, body, second):
    exchange = Exchange("proxy", f"http://localhost/{api.path}", {"model": "m", api.field: list(history)})
    exchange.response = [(0.0, json.dumps(body).encode())]
    exchange.started = START + timedelta(seconds=second)
    return runs_of(exchange, "proxy")[0]


def session(api, name, start, *, text="What is it?", images=("", ""), keeps=100):
    """Two questions, each answered after a call. Every session gets the same replies."""
    history = []
    runs = []
    for number, image in enumerate(images):
        history.append(api.user(text, image))
        for body, turns in (api.call(f"call_{name}_{number:04}", {"page": number}), api.answer(f"Page {number}.")):
            runs.append(step(api, history[-keeps:], body, start + len(runs)))
            history += turns
    return runs


@each_api
def test_an_agent_that_is_started_twice_has_two_conversations(store, api):
    sessions = [session(api, "a", 0), session(api, "b", 10)]
    store.save(*sessions[0], *sessions[1])
    assert threads(store) == sorted(map(ids, sessions))
    opened = Conversations(store).get(sessions[1][0].id)
    assert (opened.marks, opened.first_fault) == ([], None)
    assert [(message.role, message.tool) for message in opened.steps[1].messages][-1] == ("tool", "look")


@each_api
def test_a_shortened_history_stays_in_its_conversation(store, api):
    runs = session(api, "a", 0, images=[""] * 3, keeps=5)
    store.save(*runs)
    assert threads(store) == [ids(runs)]
    assert Conversations(store).get(runs[0].id).steps[-1].relation == "shortened"


@each_api
@pytest.mark.parametrize("text", ["What is it?", ""])
def test_images_tell_conversations_apart(store, api, text):
    cats = session(api, "a", 0, text=text, images=["Y2F0", "a2l0"])
    dogs = session(api, "b", 0, text=text, images=["ZG9n", "cHVw"])
    store.save(*(run for pair in zip(cats, dogs, strict=True) for run in pair))
    assert threads(store) == sorted([ids(cats), ids(dogs)])
    steps = Conversations(store).get(cats[0].id).steps
    assert [step.relation for step in steps] == ["next"] * 4
    assert [message.is_echo for message in steps[2].messages if message.role == "assistant"] == [True]


def said(*texts):
    """The last text is the user's."""
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, reversed(texts), strict=False)][::-1]


def reply(text):
    return {"role": "assistant", "content": text}


def system(text):
    return {"role": "system", "content": text}


def test_calls_that_share_examples_or_a_greeting_stay_apart(store):
    examples = ("Lovely.", "good", "Awful.", "bad")
    runs = [chat([system("Rate it."), *said(*examples, f"Film {n}.")], reply("bad"), n) for n in range(3)]
    runs.append(chat([system("Sell shoes."), *said("Hi.")], reply("How can I help?"), 4))
    runs.append(chat([system("Sell hats."), *said("How can I help?", "A cap.")], reply("Here."), 5))
    store.save(*runs)
    assert threads(store) == sorted([run.id] for run in runs)


def test_a_second_start_does_not_take_the_steps_of_the_first(store):
    first = chat([system("It is 12:00."), *said("Hi.")], reply("Hello."), 0)
    second = chat([system("It is 12:01."), *said("Hi.", "Hello.", "Bye.")], reply("Bye."), 60)
    again = chat([system("It is 12:01."), *said("Hi.")], reply("Hello."), 70)
    store.save(first, second, again)
    assert threads(store) == sorted([ids([first, second]), [again.id]])


def own(*texts, parent=None):
    preset = Preset.model_validate({"prompt": {"messages": said(*texts)[:-1]}, "input": texts[-1]})
    return Run(preset=preset, text="Hello.", outcome="text", parent=parent and parent.id)


def test_a_branch_on_the_bench_stays_beside_its_run(store):
    first = own("Hi.")
    second = own("Hi.", "Hello.", "Bye.", parent=first)
    again = own("Hi.")
    branch = own("Hi.", "Hello.", "Bye.", parent=second)
    store.save(first, second, again, branch)
    assert threads(store) == sorted([ids([first, second, branch]), [again.id]])


def test_a_suites_case_from_an_earlier_release_joins_no_conversation():
    first = own("Hi.")
    second = own("Hi.", "Hello.", "Bye.", parent=first)
    case = own("Hi.", "Hello.", "Bye.")
    with closing(sqlite3.connect(":memory:")) as db:
        add_conversations(db, [first, second, case, own("Hi.")])
        assert [number for (number,) in db.execute("SELECT conversation FROM steps ORDER BY number")] == [1, 1, 2, 3]


def test_a_warning_leads_only_where_there_is_no_fault(store):
    runs = agent("a", 3)
    take_prompt_fits(runs[1], [PromptFit(window=4096, sent=4050, seen=4050, exact=True, basis="rendered")])
    take_prompt_fits(runs[2], [PromptFit(window=4096, sent=5000, lost=[(1, 4)], exact=True, basis="rendered")])
    store.save(*runs[:2])
    (listed,) = Conversations(store).listed()
    assert listed.verdict.startswith("Step 2: ") and "nearly fills the window" in listed.verdict
    assert listed.first_fault is None
    store.save(runs[2])
    for found in (*Conversations(store).listed(), Conversations(store).get(listed.id)):
        assert found.verdict.startswith("Step 3 lost")
        assert found.first_fault == runs[2].id


@pytest.mark.parametrize("wrong", ["", "%", "1", "\udcff"])
def test_a_wrong_id_is_refused(store, wrong):
    store.save(*agent("a", 1))
    with pytest.raises(InputError):
        Conversations(store).delete(wrong)
    assert len(threads(store)) == 1


@pytest.mark.slow
def test_a_run_after_another_is_its_next_step(server):
    server.reply("Hello.").reply("Bye.")
    (first,) = Store().save(chat(said("Hi."), reply("Hello.")))
    for words in ("Again.", "Bye."):
        (listed,) = Conversations().listed()
        done = workbench("run", "--after", listed.latest_run, "--input", words, "--base-url", server.url)
        assert done.returncode == 0, done.stderr
    steps = Conversations().get(first.id).steps
    assert [(step.previous, step.relation) for step in steps] == [(None, "next"), (1, "next"), (2, "next")]
