"""Stalled, endless and absent servers, and where a key may go."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.support.disk import on_disk
from tests.support.servers import Response, ScriptedServer, chunk, free_port
from workbench import api
from workbench.backends.server import streaming
from workbench.backends.server.keys import key_for
from workbench.runs import saving
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings

KEY = "sk-test/0123456789+abcdef"
PATIENCE = 20
"""Far below the time-out of 120 s, and far above what a busy machine needs."""


def stopped_while_stalled(server, run, **options):
    cancel = Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, cancel=cancel, max_rounds=3, **options)
        assert server.stalled.wait(PATIENCE)
        cancel.set()
        return running.result(PATIENCE)


def test_stop_keeps_the_text_and_hangs_up(server):
    server.reply("Yeast ", "makes", finish=None, then="stall")
    cancel, events = Event(), []
    for event in api.stream("plain", base_url=server.url, model="m", cancel=cancel):
        events.append(event)
        if getattr(event, "text", "") == "makes":
            cancel.set()
    result = saving.result(events)
    (round_,) = result.rounds
    assert (result.text, result.outcome) == ("Yeast makes", "truncated")
    assert (round_.ending.cause, round_.ending.by) == ("cancelled", "user")
    assert server.client_left.wait(PATIENCE)


def test_stop_before_any_header(server, run):
    server.hang()
    assert stopped_while_stalled(server, run).rounds[0].ending.cause == "cancelled"
    assert server.client_left.wait(PATIENCE)


def test_stop_while_the_server_is_asked_what_it_is(server, run):
    server.route("*", Response([], None, then="stall"))
    assert stopped_while_stalled(server, run, profile="auto").rounds == []
    assert len(server.seen) == 1


def test_after_stop_a_stalled_server_is_not_asked_to_count(server):
    server.route("/tokenize", {"tokens": [1, 2]}).reply("Yeast", finish=None, then="stall")
    cancel = Event()
    for event in api.stream("plain", base_url=server.url, model="m", profile="vllm", cancel=cancel):
        if getattr(event, "text", "") == "Yeast":
            cancel.set()
    assert server.seen[-1].path == "/v1/chat/completions"


@pytest.mark.parametrize(("then", "hung"), [("stall", True), ("sever", False)])
def test_a_stream_that_hangs_is_told_from_one_that_dropped(server, run, then, hung):
    server.reply("Yeast", finish=None, then=then)
    (round_,) = run(settings={"backend.timeout": 0.5}).rounds
    assert (round_.text, round_.ending.cause, round_.signals.timed_out) == ("Yeast", "dropped", hung)


def test_a_stream_left_open_after_its_reason_is_complete(server, run):
    server.reply("Yeast.", then="stall")
    assert run(settings={"backend.timeout": 0.5}).outcome == "text"


def test_endless_keep_alives_are_given_up(server, run, monkeypatch):
    monkeypatch.setattr(streaming, "_KEEP_ALIVE_TIMEOUTS", 2)
    server.respond(lambda _: Response(itertools.cycle([b": waiting\n\n", 0.01])))
    signals = run(settings={"backend.timeout": 0.4}).rounds[0].signals
    assert (signals.broke.code, signals.timed_out) == ("backends.stream.only_keep_alives", True)


@pytest.mark.parametrize(("words", "limit"), [(1, "pieces"), (10_000, "characters")])
def test_an_endless_reply_is_given_up_and_not_continued(server, run, monkeypatch, words, limit):
    monkeypatch.setattr(streaming, "MAX_PIECES", 500)
    monkeypatch.setattr(streaming, "MAX_CHARS", 100_000)
    server.respond(lambda _: Response(itertools.repeat(chunk("la " * words))), repeat=True)
    result = run(max_rounds=3)
    (round_,) = result.rounds
    assert (result.outcome, round_.ending.cause, round_.ending.by) == ("truncated", "cancelled", "client")
    assert round_.signals.broke.code == f"backends.stream.too_many_{limit}"
    assert server.client_left.wait(PATIENCE)


def test_a_server_that_has_filled_the_buffers_learns_that_the_client_left(server, run, monkeypatch):
    """Whether the client has just emptied its buffer is a race, so it is run many times."""
    monkeypatch.setattr(streaming, "MAX_CHARS", 100_000)
    server.respond(lambda _: Response(itertools.repeat(chunk("la " * 10_000))), repeat=True)
    for _ in range(15):
        server.client_left.clear()
        run(save=False)
        assert server.client_left.wait(PATIENCE)


def test_an_address_where_nothing_listens_names_the_field(run):
    result = run(base_url=f"http://127.0.0.1:{free_port()}/v1")
    assert (result.outcome, result.rounds[0].ending.cause) == ("failed", "error")
    assert result.rounds[0].signals.failure.message.code == "backends.stream.unreachable"
    assert [found.layer for found in result.findings] == ["transport"]


@pytest.mark.parametrize(
    "url",
    [
        "localhost:8080",
        "ftp://127.0.0.1/v1",
        "http://",
        "http://127.0.0.1:99999",
        "http://[::1",
        "http://u:p@127.0.0.1",
    ],
)
def test_a_malformed_address_is_one_line(run, url):
    with pytest.raises(InputError, match=r"\Abackend\.base_url: [^\n]+\Z"):
        run(base_url=url)


def test_a_web_page_is_no_answer(server, run):
    server.send(b"<html><body>Welcome</body></html>", headers={"Content-Type": "text/html"})
    result = run()
    assert result.outcome == "failed"
    assert result.rounds[0].signals.failure.message.code == "backends.reply.foreign"


def test_openais_variables_reach_no_other_server(server, run, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret\nAuthorization: Bearer secret")
    server.reply("Yeast.")
    assert run(profile="auto").outcome == "text"
    assert not [seen for seen in server.seen if "secret" in str(seen) or "authorization" in seen.headers]


def test_the_named_variable_is_sent(server, run, monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")
    server.reply("Yeast.")
    run(api_key_env="MY_KEY", profile="auto")
    assert {seen.headers["authorization"] for seen in server.seen} == {f"Bearer {KEY}"}


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.openai.com/v1", KEY),
        ("https://API.openai.com:443/v1", KEY),
        ("http://api.openai.com/v1", None),
        ("https://api.openai.com.example/v1", None),
        ("https://api.deepseek.com", None),
    ],
)
def test_a_vendors_usual_variable_belongs_to_its_own_origin(monkeypatch, url, key):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("DEEPSEEK_API_KEY", raising=False)
    assert key_for(BackendSettings(base_url=url)) == key


@pytest.mark.parametrize(("name", "said"), [("OPENAI_API_KEY", "for_another_server"), ("NO_SUCH_KEY", "not_set")])
def test_a_variable_that_cannot_be_used_is_named(server, run, monkeypatch, name, said):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with pytest.raises(InputError) as refusal:
        run(api_key_env=name)
    assert (refusal.value.field, refusal.value.code) == ("backend.api_key_env", f"backends.key.{said}")
    assert server.seen == []


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(server, run, status):
    elsewhere = ScriptedServer()
    try:
        moved = Response([], status, {"Location": f"{elsewhere.url}/chat/completions"})
        server.route("*", moved).respond(lambda _: moved)
        result = run(api_key=KEY)
    finally:
        elsewhere.close()
    assert elsewhere.seen == []
    assert result.rounds[0].signals.failure.message.code == "backends.reply.redirect"


@pytest.mark.parametrize(
    ("status", "parts"),
    [
        (401, [{"error": {"message": f"Incorrect key {KEY}", "code": KEY, "param": KEY}}]),
        (401, [json.dumps({"error": f"Bad key {KEY}"}).replace("/", r"\/").encode()]),
        (500, [b"Bearer " + KEY[:9].encode(), KEY[9:].encode()]),
        (400, [{"error": "x" * 3990 + KEY}]),
        (200, [chunk(f"Your key is {KEY}"), chunk(finish=KEY)]),
    ],
)
def test_an_echoed_key_is_neither_shown_nor_stored(server, run, home, status, parts):
    server.send(*parts, status=status)
    record = run(api_key=KEY, save=True).model_dump_json().encode()
    stored = on_disk(home).encode()
    assert b"[key]" in record
    assert not [part for part in (b"sk-test", b"0123456789+") if part in record + stored]


def test_a_placeholder_key_leaves_the_models_words_alone(server, run):
    server.reply("Install ollama first.")
    assert run(api_key="ollama").text == "Install ollama first."
