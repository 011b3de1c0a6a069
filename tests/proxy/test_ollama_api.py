"""What is particular to `--repair` on Ollama's /api/chat."""

import json
from functools import partial

import ollama
import pytest

from tests.proxy.apis.ollama_chat import lines, piece, play, read, sdk
from tests.proxy.apis.script import Script
from tests.proxy.replies import QUESTION, TOOLS
from tests.support.ollama import running_ollama
from tests.support.servers import Response
from workbench.proxy.repair import exchange
from workbench.types.preset import Preset

LEAK = '<tool_call>{"name": "track", "arguments": {"code": "PX-4471"}}</tool_call>'
CALL = ("track", {"code": "PX-4471"})
UNPARSED = {"error": "error parsing tool call: raw='{\"code\":', err=unexpected end of JSON input"}
ASKED = {"model": "m", "messages": QUESTION}
LOADING = {"keep_alive": "1h", "think": True, "options": {"num_ctx": 8192, "num_gpu": 0, "num_predict": 40}}

both_ways = pytest.mark.parametrize("stream", [True, False])


def scripted(server, *scripts):
    for script in scripts:
        server.respond(partial(play, script))


def post(proxy, **fields):
    return proxy.http.post(f"{proxy.root}/api/chat", json=ASKED | fields)


def objects_of(response):
    return [json.loads(line) for line in response.text.splitlines()]


def as_ollama(server):
    """Makes the server answer the probe as Ollama does."""
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "library"}]})
    server.route("/api/ps", {"models": [{"name": "m", "model": "m", "context_length": 256}]})


@pytest.mark.parametrize("streaming", [{}, {"stream": None}, {"stream": False}])
def test_a_clean_reply_and_its_request_pass_with_every_field(server, repairing, streaming):
    script = Script(["It is ", "on its way."], reasoning="Look it up.", calls=[CALL])
    scripted(server, script)
    fields = LOADING | streaming | {"tools": TOOLS, "logprobs": True}
    response = post(repairing(server.url), **fields)
    sent = [part if isinstance(part, dict) else json.loads(part) for part in play(script, fields).parts]
    assert objects_of(response) == sent
    assert response.headers["content-type"] == ("application/json" if len(sent) == 1 else "application/x-ndjson")
    assert server.requests == [ASKED | fields]


@both_ways
def test_a_tool_loop_runs_on_a_call_that_was_written_as_text(server, repairing, stream):
    scripted(server, Script(["<think>Look it up.</think>", LEAK[:20], LEAK[20:]]), Script(["In Leeds."]))
    client = sdk(repairing(server.url).root)
    reply = client.chat("m", QUESTION, tools=TOOLS, stream=stream)
    parts = [part.message for part in reply] if stream else [reply.message]
    (call,) = [call for part in parts for call in part.tool_calls or []]
    assert (call.function.name, call.function.arguments) == CALL
    assert "".join(part.content for part in parts) == ""
    thinking = "".join(part.thinking or "" for part in parts)
    assert thinking == "Look it up."

    called = ollama.Message(role="assistant", thinking=thinking, tool_calls=[call])
    result = {"role": "tool", "tool_name": "track", "content": "Leeds"}
    assert client.chat("m", [*QUESTION, called, result], tools=TOOLS).message.content == "In Leeds."
    assert server.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == CALL[1]


@both_ways
def test_a_retry_keeps_the_model_loaded_and_ends_once_with_the_sums(server, repairing, stream):
    cut = Script([LEAK[:40]], reasoning="First try.", ending="length", usage=(11, 40))
    scripted(server, cut, Script([], reasoning="Second try.", calls=[CALL], usage=(11, 20)))
    seen = [{"role": "user", "content": "Where is this parcel?", "images": ["aGk="]}]
    objects = objects_of(post(repairing(server.url), **LOADING, messages=seen, tools=TOOLS, stream=stream))
    assert [entry["done"] for entry in objects] == [False] * (len(objects) - 1) + [True]
    sums = {"prompt_eval_count": 22, "eval_count": 60, "total_duration": 1800, "eval_duration": 1000}
    assert objects[-1].items() >= (sums | {"done_reason": "stop", "model": "big"}).items()
    calls = [call for entry in objects for call in entry["message"].get("tool_calls", [])]
    assert calls == [{"id": "call_0", "function": {"index": 0, "name": "track", "arguments": CALL[1]}}]
    thinking = "".join(entry["message"].get("thinking", "") for entry in objects)
    assert thinking == ("First try." if stream else "Second try.")

    first, second = server.requests
    assert second["options"].pop("num_predict") > first["options"].pop("num_predict")
    assert second == first


@pytest.mark.parametrize("unlimited", [-1, -2])
def test_a_request_without_a_cap_gets_none(server, repairing, unlimited):
    scripted(server, Script([LEAK[:40]], ending="length", usage=(11, 300)), Script([LEAK]))
    body = ASKED | {"tools": TOOLS, "options": {"num_predict": unlimited}, "stream": False}
    assert read(repairing(server.url).root, body).calls == [CALL]
    assert [request["options"]["num_predict"] for request in server.requests] == [unlimited] * 2


@pytest.mark.parametrize("upstream", ["url", "root"])
def test_a_cut_is_continued_without_the_format_and_within_the_requests_own_window(server, repairing, upstream):
    as_ollama(server)
    start = '{"city": "Leeds", "note": "It left the depot '
    scripted(server, Script([start], ending="length", usage=(900, 40)), Script(['today."}'], usage=(940, 4)))
    proxy = repairing(getattr(server, upstream), trust_seams=True)
    assert read(proxy.root, ASKED | LOADING | {"format": "json", "stream": True}).text == start + 'today."}'
    first, second = server.requests
    assert (first["format"], second.get("format")) == ("json", None)
    assert second["messages"][-1] == {"role": "assistant", "content": start}
    assert proxy.run().rounds[1].budget.window == 8192


@pytest.mark.parametrize(
    ("stream", "failure"),
    [
        (False, Response([UNPARSED], 500)),
        (True, Response([UNPARSED], 500)),
        (True, lines(piece(thinking="Hm."), UNPARSED)),
    ],
)
def test_a_call_that_ollama_could_not_parse_is_asked_for_again(server, repairing, stream, failure):
    server.respond(lambda _: failure)
    scripted(server, Script([], calls=[CALL]))
    assert read(repairing(server.url).root, ASKED | {"tools": TOOLS, "stream": stream}).calls == [CALL]
    assert len(server.requests[1]["messages"]) > len(QUESTION)


def test_an_error_in_the_stream_reaches_the_client_as_it_came(server, repairing):
    sent = [piece(content="It is "), {"error": "the runner stopped"}]
    server.respond(lambda _: lines(*sent), repeat=True)
    assert objects_of(post(repairing(server.url))) == sent


def test_an_ending_without_a_reason_waits_for_the_call(server, repairing):
    server.respond(lambda _: lines(piece(content=LEAK), piece() | {"done": True, "eval_count": 9}), repeat=True)
    objects = objects_of(post(repairing(server.url), tools=TOOLS))
    assert [entry["done"] for entry in objects] == [False, True]


def test_the_sdk_hears_from_the_proxy_while_a_call_is_held(server, repairing, monkeypatch):
    monkeypatch.setattr(exchange, "KEEP_ALIVE_SECONDS", 0.02)
    ending = piece() | {"done": True, "done_reason": "stop"}
    server.respond(lambda _: lines(piece(content=LEAK[:30]), 0.3, piece(content=LEAK[30:]), ending))
    *waiting, called, _ = sdk(repairing(server.url).root).chat("m", QUESTION, tools=TOOLS, stream=True)
    assert {(part.message.content, part.done) for part in waiting} == {("", False)}
    assert called.message.tool_calls[0].function.name == "track"


def test_an_empty_chat_only_loads_the_model(server, repairing):
    loaded = piece() | {"done": True, "done_reason": "load"}
    server.send(loaded)
    assert post(repairing(server.url), messages=[]).json() == loaded
    assert server.requests == [ASKED | {"messages": []}]


def test_a_presets_settings_go_into_options_and_the_clients_turns_stay_as_written(server, repairing):
    as_ollama(server)
    scripted(server, Script(["In Leeds."]))
    decode = {"temperature": 0.1, "top_k": 7, "min_p": 0.2, "repetition_penalty": 1.2, "stop": ["END"]}
    preset = Preset.checked(
        {"prompt": {"contract": "Be brief.", "tools_in": "field"}, "decode": {"chat": decode, "tool": decode}}
    )
    function = {"name": "track", "arguments": CALL[1]}
    called = {"role": "assistant", "thinking": "Look it up.", "tool_calls": [{"function": function}]}
    turns = [*QUESTION, called, {"role": "tool", "tool_name": "track", "content": "Leeds"}]
    own_options = {"num_ctx": 8192, "num_predict": -1, "temperature": 0.9, "mirostat": 1}
    post(repairing(server.url, preset), **LOADING | {"options": own_options}, messages=turns, tools=TOOLS)
    (sent,) = server.requests
    system = sent["messages"].pop(0)
    assert system["content"].startswith("Be brief.")
    options = own_options | {"temperature": 0.1, "top_k": 7, "min_p": 0.2, "repeat_penalty": 1.2, "stop": ["END"]}
    assert sent == ASKED | LOADING | {"messages": turns, "tools": TOOLS, "options": options}


@pytest.mark.slow
def test_a_tool_loop_and_a_cut_in_front_of_real_ollama(tiny_gguf, tmp_path, repairing):
    # This template takes tools, and Ollama finds no call in what the model writes, since it looks for other markers.
    template = '''TEMPLATE """{{ range .Tools }}{{ end }}{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<call>{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", \
"arguments": {{ .Function.Arguments }}}{{ end }}</call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""'''
    # A schema makes so small a model write the call.
    arguments = {"type": "object", "properties": {"code": {"const": "PX-4471"}}, "required": ["code"]}
    call = {"type": "object", "properties": {"name": {"const": "track"}, "arguments": arguments}}
    options = {"temperature": 0, "num_ctx": 512, "num_predict": 48}
    with running_ollama(tiny_gguf, tmp_path, modelfile=template) as served:
        proxy = repairing(served.url, max_rounds=1, retries=1)
        body = ASKED | {"tools": TOOLS, "options": options, "stream": True}
        leaking = body | {"format": call | {"required": ["name", "arguments"]}}
        direct = read(served.url, leaking)
        assert (direct.calls, json.loads(direct.text)["name"]) == ([], "track")
        loads = served.log.read_text().count("starting runner")
        assert read(proxy.root, leaking).calls == [CALL]
        assert proxy.run().delivery.repairs == ["call_from_text"]

        called = {"role": "assistant", "tool_calls": [{"function": {"name": "track", "arguments": CALL[1]}}]}
        result = {"role": "tool", "tool_name": "track", "content": "It is in Leeds."}
        turns = [*QUESTION, called, result, {"role": "user", "content": "Write a long story about this parcel."}]
        story = read(proxy.root, body | {"messages": turns, "options": options | {"num_predict": 16}})
        rounds = proxy.run().rounds
        assert len(rounds) > 1
        assert story.text.startswith(rounds[0].text)
        # If the continuation cannot be joined, the first reply stands as it came, with its own counts.
        counted = rounds[:1] if story.text == rounds[0].text else rounds
        assert story.usage[1] == sum(round_.usage.completion_tokens for round_ in counted)
        assert served.log.read_text().count("starting runner") == loads > 0
