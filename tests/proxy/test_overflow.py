"""A prompt that the server would cut in silence is marked, or on proof refused, before it is sent."""

import json

import anthropic
import httpx2
import ollama as ollama_sdk
import openai
import pytest

from tests.proxy.conftest import running_proxy
from tests.support.agent_steps import APIS, SYSTEM, TEMPLATE_WITH_TOOLS, counted, request_in
from tests.support.commands import serving
from tests.support.ollama import running_ollama
from tests.support.samples import stored
from tests.support.servers import Response
from workbench.proxy.overflow import CUT_HEADER, is_hosted

REPLY = {"choices": [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]}


def history(turns, words=50):
    roles = ("user", "assistant")
    return [SYSTEM, *({"role": roles[n % 2], "content": f"{n} " + "bread " * words} for n in range(turns))]


class Trimming:
    """Makes a scripted server trim as Ollama does, at one token a word. It has no window until a request loads it."""

    def __init__(self, server, window=256):
        self.window = window
        self._models = []
        server.route("/api/ps", lambda _: {"models": self._models})
        server.route("/api/chat", self._chat)
        server.send(REPLY, repeat=True)

    def _chat(self, request):
        window = request.get("options", {}).get("num_ctx", self.window)
        self._models = [{"name": "m", "context_length": window}]
        texts = [message["content"] for message in request["messages"]]
        while request.get("truncate", True) and len(texts) > 2 and len(" ".join(texts).split()) > window:
            del texts[1]
        if request.get("_debug_render_only"):
            return {"_debug_info": {"rendered_template": " ".join(texts)}}
        if request.get("truncate") is False and len(" ".join(texts).split()) > window:
            return Response([{"error": "the input length exceeds the context length"}], 400)
        return {"message": {"role": "assistant", "content": "Hi."}, "done": True, "done_reason": "stop"}


def send(proxy, messages, api="chat", headers=None, stream=False, **fields):
    path, body = request_in(api, messages, stream=stream)
    return proxy.http.post(proxy.url.removesuffix("/v1") + path, json=body | fields, headers=headers)


@pytest.fixture
def refusing(server):
    with running_proxy(server.url, None, {}, on_overflow="refuse") as proxy:
        yield proxy


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("api", "words"),
    [
        ("chat", '"code":"context_length_exceeded"'),
        ("responses", '"code":"context_length_exceeded"'),
        ("anthropic", '"message":"prompt is too long'),
        ("ollama-chat", '{"error":"the input length exceeds the context length'),
    ],
)
def test_the_very_first_request_is_refused_in_its_own_apis_words(server, refusing, api, words, stream):
    Trimming(server)
    reply = send(refusing, history(9), api, stream=stream)
    assert reply.status_code == 400
    assert words in reply.text
    assert "tokens > 256 maximum" in reply.text
    assert reply.headers[CUT_HEADER].startswith("exact; window=256; tokens=")
    assert all(seen.body.get("_debug_render_only") for seen in server.seen if seen.body)


def test_a_client_that_takes_only_a_stream_gets_a_failed_response(server, refusing):
    Trimming(server)
    reply = send(refusing, history(9), "responses", {"accept": "text/event-stream"}, stream=True)
    last = json.loads(reply.text.rpartition("data: ")[2])
    assert (reply.status_code, last["type"]) == (200, "response.failed")
    assert last["response"]["error"]["code"] == "context_length_exceeded"


def test_a_prompt_that_fits_passes_also_after_the_window_was_raised(server, refusing):
    trimming = Trimming(server)
    assert [send(refusing, history(1, words)).status_code for words in (248, 249)] == [200, 400]
    assert send(refusing, history(9), "ollama-chat", options={"num_ctx": 1024}).status_code == 200
    assert send(refusing, history(9)).status_code == 400
    trimming.window = 1024
    reply = send(refusing, history(9))
    assert (reply.status_code, CUT_HEADER in reply.headers) == (200, False)


def test_a_prompt_far_below_a_known_window_costs_no_request(server, refusing):
    Trimming(server, 4096)
    send(refusing, history(9))
    server.seen.clear()
    send(refusing, history(15))
    assert [seen.path for seen in server.seen] == ["/v1/chat/completions"]


def test_marking_leaves_the_reply_as_it_is(server):
    Trimming(server)
    with running_proxy(server.url, None, {}, on_overflow="mark") as proxy:
        reply = send(proxy, history(9))
    assert (reply.json(), reply.headers[CUT_HEADER].split(";")[0]) == (REPLY, "exact")


def test_a_suspicion_is_never_refused_and_an_error_is_no_silent_cut(server, refusing):
    server.route("/v1/models", {"data": [{"id": "m", "max_model_len": 256}]})
    server.send(REPLY).error(400, "too long")
    answered = send(refusing, history(9))
    failed = send(refusing, history(9))
    assert (answered.status_code, answered.headers[CUT_HEADER].split(";")[0]) == (200, "suspected")
    assert (failed.status_code, CUT_HEADER in failed.headers) == (400, False)


def test_a_client_can_take_the_cut(server, refusing):
    Trimming(server)
    assert send(refusing, history(9), headers={"x-workbench-repair": "off"}).status_code == 200
    assert send(refusing, history(9), "ollama-chat", truncate=True).status_code == 200


def test_services_on_the_internet_are_told_from_servers_of_ones_own():
    hosted = ["https://api.openai.com/v1", "https://ollama.com", "https://api.groq.com/openai/v1"]
    own = ["http://localhost:11434", "https://10.0.0.5", "https://gpu.internal", "http://gpu.example.com:11434"]
    assert [url for url in hosted + own if is_hosted(httpx2.URL(url))] == hosted


@pytest.mark.slow
def test_on_ollama_each_sdk_gets_its_error_and_history_has_the_fix(tiny_gguf, tmp_path):
    long = history(9)
    with (
        running_ollama(tiny_gguf, tmp_path / "ollama", 256, TEMPLATE_WITH_TOOLS) as served,
        serving("proxy", "--upstream", f"{served.url}/v1", "--port", 0, "--on-overflow", "refuse") as proxy,
    ):
        sdk = openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="none")
        with pytest.raises(openai.BadRequestError, match="context_length_exceeded"):
            sdk.chat.completions.create(model="m", messages=long, stream=True)
        with pytest.raises(openai.BadRequestError, match="context_length_exceeded"):
            sdk.responses.create(model="m", input=long)
        messages = anthropic.Anthropic(base_url=proxy.url, api_key="none").messages
        with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 256 maximum"):
            messages.create(model="m", messages=long[1:], max_tokens=1)
        with pytest.raises(ollama_sdk.ResponseError, match="exceeds the context length"):
            list(ollama_sdk.Client(proxy.url).chat("m", history(1, 400), stream=True))
        path, body = request_in("responses", long, stream=True)
        httpx2.post(proxy.url + path, json=body, headers={"accept": "text/event-stream"}, trust_env=False)
        runs = stored(5)
        assert 'cut_prompts_total{action="refused"} 5' in httpx2.get(f"{proxy.url}/metrics", trust_env=False).text
        # Each API fills the window to the last token, and then goes one over.
        for api in APIS:
            room = 256 - counted(proxy.url, api, [SYSTEM, {"role": "user", "content": "a"}])
            assert counted(proxy.url, api, [SYSTEM, {"role": "user", "content": "a" + " a" * room}]) == 256
            with pytest.raises(httpx2.HTTPStatusError, match="400"):
                counted(proxy.url, api, [SYSTEM, {"role": "user", "content": "a" + " a" * (room + 1)}])
    for run in runs:
        assert (run.rounds[0].ending.cause, run.rounds[0].budget.window) == ("context_full", 256)
        assert run.model.backend == "ollama"
