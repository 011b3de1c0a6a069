"""For each kind of fault, the exported test is run before and after each fix that it names."""

import json
import re
import shlex

import pytest

from tests.proxy.conftest import running_proxy
from tests.support.samples import TOOLS, pair, response, searched
from tests.support.servers import Response
from tests.views.test_handing_on import passes
from workbench import api
from workbench.capture.importing import import_text
from workbench.host.notices import notices_to
from workbench.storage.preset_files import load_preset, save_preset
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.views.exports import export_run

ASKING = {"model": "m", "messages": [{"role": "user", "content": "Go on."}]}
CALL = '<tool_call>{"name": "f", "arguments": {}}</tool_call>'
WITH_TOOLS = {"tools": TOOLS}
AS_JSON = {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}}


def whole(text="Done.", usage=None):
    return response(text, "stop", usage)


def called():
    body = response(None, "tool_calls", None)
    body["choices"][0]["message"]["tool_calls"] = [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]
    return body


def serving(server, reply):
    server.respond(lambda body: Response([reply(body)]), repeat=True)
    return server


def changes_in(text):
    return shlex.split(re.search("CHANGES=(.*) pytest", text)[1])[0]


def stopping(body):
    return whole("That is one." if body.get("stop") else "That is one.\n\nThat is two.")


@pytest.mark.parametrize(
    ("asked", "faulty", "mended", "by_the_proxy"),
    [
        ({}, "<think>Hm.</think>Done.", whole(), True),
        ({}, "Done.<|im_end|>", whole(), True),
        ({}, "Assistant: Done.", whole(), False),
        ({}, "Done.<|im_end|> And more.", whole(), False),
        ({}, "", whole(), False),
        (WITH_TOOLS, CALL, called(), True),
        (WITH_TOOLS, f"<think>Hm.</think>{CALL}", called(), True),
        (WITH_TOOLS, f"Sure! {CALL}", called(), None),
        (WITH_TOOLS, f"For example:\n> {CALL}\nShall I?", called(), False),
        (AS_JSON, '```json\n{"a": 1}\n```', whole('{"a": 1}'), True),
        (AS_JSON, 'Here it is: {"a": 1}', whole('{"a": 1}'), True),
    ],
)
@pytest.mark.slow
def test_a_leaks_test_names_the_proxy_only_where_it_then_passes(
    server, monkeypatch, asked, faulty, mended, by_the_proxy
):
    replies = [whole(faulty)]
    serving(server, lambda _: replies[-1])
    text = export_run(import_text(pair(ASKING | asked, replies[0]))[0], "pytest")
    assert not passes(text, server, monkeypatch) and "CHANGES=" not in text
    with running_proxy(server.url, None, {}) as proxy:
        is_mended = passes(text, proxy, monkeypatch)
    assert ("proxy --repair" in text) == is_mended and by_the_proxy in (None, is_mended)
    replies.append(mended)
    assert passes(text, server, monkeypatch)


@pytest.mark.parametrize("cap", [8, 20])
def test_a_cuts_test_names_the_proxy_only_where_it_then_passes(server, monkeypatch, cap):
    def reply(body):
        is_cut = body["max_tokens"] <= cap
        return response("Half of", "length", {"completion_tokens": cap}) if is_cut else whole("Half of it.")

    request = ASKING | {"max_tokens": cap}
    text = export_run(import_text(pair(request, reply(request)))[0], "pytest")
    assert not passes(text, serving(server, reply), monkeypatch)
    assert passes(text, server, monkeypatch, CHANGES=changes_in(text))
    with running_proxy(server.url, None, {}) as proxy:
        assert passes(text, proxy, monkeypatch) == ("proxy --repair" in text) == (cap == 20)


def test_a_stop_at_a_sentences_end_has_a_test_once_it_is_proven(server, monkeypatch):
    request = ASKING | {"stop": "\n\n"}
    (run,) = import_text(pair(request, stopping(request)))
    with pytest.raises(InputError, match="Find the cause first"):
        export_run(run, "pytest")
    searched(run, base_url=serving(server, stopping).url)
    text = export_run(Store().get(run.id), "pytest")
    assert "proxy --repair" not in text and not passes(text, server, monkeypatch)
    assert passes(text, server, monkeypatch, CHANGES=changes_in(text))


@pytest.mark.parametrize("stop_from", ["preset", "option"])
def test_a_presets_stop_string(server, monkeypatch, stop_from):
    sound = load_preset("plain").edited({"backend.stream": False, "backend.base_url": server.url, "backend.model": "m"})
    stop = {"decode.chat.stop": ["\n\n"]}
    save_preset(sound.edited(stop if stop_from == "preset" else {}), "mine")
    serving(server, stopping)
    run = api.run("mine", settings=stop)
    searched(run)
    text = export_run(Store().get(run.id), "pytest", with_prompt=stop_from == "option")
    assert not passes(text, server, monkeypatch)
    save_preset(sound, "mine", replace=True)
    assert passes(text, server, monkeypatch, PRESET="mine")


def test_a_prompt_that_was_not_saved_is_in_the_test(server, monkeypatch):
    serving(server, lambda body: whole("Assistant: Hi." if "Leaky" in json.dumps(body) else "Hi."))
    sound = load_preset("plain").edited({"backend.stream": False, "backend.base_url": server.url, "backend.model": "m"})
    save_preset(sound, "mine")
    text = export_run(api.run("mine", settings={"prompt.contract": "Leaky."}), "pytest")
    assert [passes(text, server, monkeypatch), passes(text, server, monkeypatch, PRESET="mine")] == [False, True]


@pytest.mark.parametrize("fix", ["window", "history"])
def test_a_dropped_prompt(server, monkeypatch, fix):
    turns = [{"role": role, "content": "Many words are here. " * 500} for role in ("user", "assistant")]
    request = ASKING | {"messages": turns + ASKING["messages"]}
    windows = [512]

    def reply(body):
        counted = min(len(json.dumps(body["messages"])) // 4, windows[-1])
        return whole(usage={"prompt_tokens": counted, "completion_tokens": 2})

    (run,) = import_text(pair(request, reply(request)))
    searched(run, base_url=serving(server, reply).url)
    text = export_run(Store().get(run.id), "pytest")
    assert not passes(text, server, monkeypatch)
    if fix == "window":
        windows.append(32768)
    assert passes(text, server, monkeypatch, CHANGES=changes_in(text) if fix == "history" else "")


def test_a_window_that_the_test_cannot_set_is_refused():
    reply = {"model": "m", "message": {"role": "assistant", "content": "Half"}, "done": True, "done_reason": "length"}
    counts = {"prompt_eval_count": 12, "eval_count": 500}
    (run,) = import_text(pair(ASKING | {"options": {"num_ctx": 512}}, reply | counts))
    with pytest.raises(InputError, match="window"):
        export_run(run, "pytest")


def test_the_test_of_a_sound_run_says_that_it_only_guards(server, monkeypatch):
    said = []
    with notices_to(said.append):
        text = export_run(import_text(pair(ASKING, whole()))[0], "pytest")
    assert [notice.code for notice in said] == ["share.test_only_guards"] and "passes today" in text
    assert passes(text, serving(server, lambda _: whole()), monkeypatch)
