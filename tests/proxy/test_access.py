"""Who may reach the proxy besides this machine's own programs: named hosts, and named origins in a real browser."""

import os

import httpx2
import pytest

from tests.proxy.apis.messages import answering, text
from tests.support.commands import serving, workbench
from tests.support.samples import stored
from tests.support.servers import Response, ScriptedServer
from workbench.host.allowed import Allowed, host_patterns, origin_patterns
from workbench.types.errors import InputError

CHAT = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
REPLY = {"choices": [{"message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}]}
FETCH = """async ([url, body]) => {
    const headers = {"content-type": "application/json", authorization: "Bearer open-sesame", "x-stainless-os": "x"};
    try {
        const reply = await fetch(url, {method: "POST", headers, body: JSON.stringify(body)});
        return [(await reply.json()).choices[0].message.content, reply.headers.has("x-workbench-run")];
    } catch (error) {
        return error.name;
    }
}"""


@pytest.mark.parametrize(
    ("setting", "taken", "refused"),
    [
        ("desktop", ["app://obsidian.md", "tauri://localhost", "file://"], ["http://localhost", "null", ""]),
        ("http://localhost:*", ["http://localhost", "http://localhost:3000"], ["http://localhost.example.com"]),
        ("HTTPS://Chat.example:443/, app://.", ["https://chat.example", "app://."], ["https://chat-example"]),
        ("https://*.example.com", ["https://a.b.example.com"], ["https://badexample.com", "http://a.example.com"]),
    ],
)
def test_an_origin_is_matched_whole(setting, taken, refused):
    allowed = Allowed(origins=origin_patterns([setting]))
    assert list(filter(allowed.has_origin, taken + refused)) == taken


@pytest.mark.parametrize("value", ["*", "null", "https://*", "*://*", "localhost:3000", "http://localhost/chat"])
def test_what_names_no_origin_is_refused(value):
    with pytest.raises(InputError):
        origin_patterns([value])


def test_a_host_is_matched_whole():
    allowed = Allowed(hosts=host_patterns(["*.internal,my_proxy:7870"]))
    names = ["host.docker.internal", "my_proxy", "internal.example.com", "xinternal"]
    assert list(filter(allowed.has_host, names)) == names[:2]


@pytest.mark.slow
def test_named_hosts_and_origins_pass_and_a_refusal_names_the_setting(server):
    assert "--allow-host" in workbench("proxy", "--upstream", server.url, "--allow-host", "*").stderr
    server.send(REPLY, repeat=True)
    environment = os.environ | {"WORKBENCH_ALLOW_HOSTS": "a.example,host.docker.internal"}
    with serving("proxy", "--upstream", server.url, "--port", 0, "--allow-origin", "desktop", env=environment) as proxy:

        def sent(**headers):
            return httpx2.post(f"{proxy.url}/v1/chat/completions", json=CHAT, headers=headers, trust_env=False)

        assert sent(host="host.docker.internal:7870").json() == REPLY
        assert sent(origin="app://obsidian.md").headers["access-control-allow-origin"] == "app://obsidian.md"
        by_host = sent(host="b.example", origin="app://obsidian.md")
        by_origin = sent(origin="http://localhost:3000")
    assert (by_host.status_code, by_origin.status_code, len(server.requests)) == (403, 403, 2)
    assert "--allow-host" in by_host.text
    assert "--allow-origin" in by_origin.text
    assert not any("origin" in headers for headers in server.headers)


@pytest.mark.slow
def test_in_a_browser_only_the_named_page_gets_a_reply(server, browser):
    server.send(REPLY, headers={"Access-Control-Allow-Origin": "*"}, repeat=True)
    site = ScriptedServer().route("*", Response([b"<p>A chat</p>"], headers={"content-type": "text/html"}))
    options = ["--upstream", server.url, "--port", 0, "--repair", "--allow-origin", site.root]
    tab = browser.new_page()
    results = []
    with serving("proxy", *options, env=os.environ | {"WORKBENCH_PASSWORD": "open-sesame"}) as proxy:
        for address in (site.root, site.root.replace("127.0.0.1", "localhost")):
            tab.goto(address)
            results.append(tab.evaluate(FETCH, [f"{proxy.url}/v1/chat/completions", CHAT]))
    site.close()
    assert results == [["Hi.", True], "TypeError"]
    assert len(server.requests) == 1


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--repair"], ["--on-overflow", "mark"]], ids=["repairing", "looking out"])
def test_the_password_as_an_api_key_admits_and_never_reaches_the_server(server, options):
    server.respond(answering(text("Hi.")), repeat=True)
    long_turn = {"role": "user", "content": "Is it open-sesame-42 now? " * 300}
    long_chat = CHAT | {"messages": [long_turn], "max_tokens": 50}
    environment = os.environ | {"WORKBENCH_PASSWORD": "open-sesame-42"}
    offers = [
        {"x-api-key": "open-sesame-42"},
        {"authorization": "Bearer open-sesame-42"},
        {"authorization": "Bearer open-sesame-42", "x-api-key": "servers-key"},
        {"x-api-key": "wrong"},
    ]
    with serving("proxy", "--upstream", server.url, "--port", 0, *options, env=environment) as proxy:
        url = f"{proxy.url}/v1/messages"
        replies = [httpx2.post(url, json=long_chat, headers=headers, trust_env=False) for headers in offers]
        runs = stored(3)  # By then the recorder has asked the server its own questions.
    assert [reply.status_code for reply in replies] == [200, 200, 200, 401]
    assert server.headers[-1]["x-api-key"] == "servers-key"
    assert any(not seen.is_scripted for seen in server.seen)
    assert not any("open-sesame-42" in run.model_dump_json() for run in runs)
    assert not any("open-sesame-42" in str(seen.headers) for seen in server.seen)
