"""`workbench proxy` as a command: what passes through, and what its recorder stores and counts."""

import gzip
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import serving, workbench
from tests.support.disk import on_disk
from tests.support.samples import KEY, REQUEST, TEXT, chunks, response, sse, stored
from tests.support.servers import Response, chunk

STREAM = sse(chunks()).encode()


pytestmark = pytest.mark.slow  # Each proxy is two new processes.


@contextmanager
def started(server, *options, **more):
    with (
        serving("proxy", "--upstream", server.url, "--port", 0, *options, **more) as process,
        httpx2.Client(base_url=process.url, trust_env=False, timeout=60) as process.client,
    ):
        yield process


@pytest.fixture
def proxy(server):
    with started(server) as process:
        yield process


def counted(proxy):
    families = text_string_to_metric_families(proxy.client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.value]
    return {f"{one.name.split('_')[1]} {next(iter(one.labels.values()))}": one.value for one in samples}


def chat(proxy, **options):
    return proxy.client.post("/v1/chat/completions", json=REQUEST, **options)


def test_bytes_pass_unchanged_and_the_run_is_stored_without_its_key(proxy, server, home):
    server.send(STREAM[:101], STREAM[101:], headers={"X-Trace": "7"})
    answer = chat(proxy, headers={"Authorization": f"Bearer {KEY}"})
    assert (answer.content, answer.headers["x-trace"]) == (STREAM, "7")
    assert (server.requests, server.headers[0]["authorization"]) == ([REQUEST], f"Bearer {KEY}")
    (run,) = stored(1)
    assert (run.source, run.text, run.outcome, run.rounds[0].request) == ("proxy", TEXT, "truncated", REQUEST)
    assert KEY not in on_disk(home)

    server.reply("Again", finish="length")
    workbench("rerun", run.id)
    assert server.requests == [REQUEST, REQUEST]


def test_other_paths_and_apis_errors_and_compressed_bodies_pass(proxy, server):
    server.route("/api/tags?x=1", {"models": []}).error(429, "Slow down", headers={"Retry-After": "3"})
    server.send(gzip.compress(json.dumps(response()).encode()), headers={"Content-Encoding": "gzip"})
    assert proxy.client.get("/api/tags?x=1").json() == {"models": []}
    refused = chat(proxy)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "3")
    assert chat(proxy).json() == response()
    assert [(run.outcome, run.text) for run in stored(2)] == [("truncated", TEXT), ("failed", "")]

    server.route("/health", {"from": "the server"})
    assert proxy.client.get("/health").json() == {"from": "the server"}
    for path, part in {"/api/chat": {"message": {"content": "Hi"}}, "/api/generate": {"response": "Hi"}}.items():
        server.route(path, Response([json.dumps(part | {"done": True, "done_reason": "length"}).encode() + b"\n"]))
        proxy.client.post(path, json={"model": "m", "prompt": "?", "messages": [{"role": "user", "content": "?"}]})
    assert [(run.text, run.outcome) for run in stored(4)[:2]] == [("Hi", "truncated")] * 2


def test_nothing_is_buffered_and_a_stream_that_either_side_breaks_stays_broken(proxy, server):
    server.send(chunk("Half"), then="stall")
    with proxy.client.stream("POST", "/v1/chat/completions", json=REQUEST) as answer:
        assert next(answer.iter_raw()) == chunk("Half")
    (run,) = stored(1)
    assert (run.text, run.rounds[0].ending.cause, run.rounds[0].ending.by) == ("Half", "cancelled", "client")
    assert server.client_left.wait(10)

    server.send(chunk("Half"), then="sever")
    with pytest.raises(httpx2.RemoteProtocolError):
        chat(proxy)
    assert stored(2)[0].rounds[0].ending.cause == "dropped"


def test_a_store_that_cannot_be_written_breaks_no_request(server, home):
    home.write_text("a file where the folder should be")
    server.reply("Hi.").send(STREAM)
    with started(server, "--repair") as proxy:
        assert chat(proxy).json()["choices"][0]["message"]["content"] == "Hi."
        assert proxy.client.post("/v1/chat/completions", json=REQUEST | {"n": 2}).content == STREAM
        proxy.stderr.readline(), proxy.stderr.readline()
        assert counted(proxy)["history lost"] == 2


def test_a_repaired_run_is_stored_under_the_name_in_the_header_and_counted(server, home):
    server.reply(f"Key {KEY[8:]} opens the door and", finish="length", usage=(90, 16))
    server.reply("opens the door and more.", usage=(120, 2)).send(STREAM)
    loads = "import sys; from workbench.cli import main; sys.modules.update(gradio=None, llama_cpp=None); main()"
    with started(server, "--repair", "--max-rounds", 1, command=[sys.executable, "-c", loads]) as proxy:
        repaired = chat(proxy, headers={"Authorization": f"Bearer {KEY[8:]}"})
        passed = proxy.client.post("/v1/chat/completions", json=REQUEST | {"n": 2})
        proxy.stderr.readline(), proxy.stderr.readline()
        counts = counted(proxy)
        assert proxy.client.get("/health", headers={"Host": "proxy.test"}).status_code == 200
        assert {chat(proxy, headers={name: "other.test"}).status_code for name in ("Host", "Origin")} == {403}
    other, run = stored(2)
    assert [answer.headers["x-workbench-run"] for answer in (repaired, passed)] == [run.id, other.id]
    assert (run.source, run.rounds[0].request, run.delivery.repairs, other.delivery) == (
        "proxy",
        REQUEST,
        ["continued"],
        None,
    )
    assert KEY[8:] not in on_disk(home)
    expected = {"rounds max_tokens": 2, "repairs continued": 1, "extra prompt": 120, "history stored": 2}
    assert {name: counts[name] for name in expected} == expected


@pytest.mark.parametrize("value", ["off", "OFF"])
def test_a_header_passes_one_request_through(server, value):
    server.send(STREAM).reply("<think>Hm.</think>Yes.")
    with started(server, "--repair") as proxy:
        passed = chat(proxy, headers={"X-Workbench-Repair": value})
        (run,) = stored(1)
        repaired = chat(proxy)
    assert (passed.content, server.requests[0]) == (STREAM, REQUEST)
    assert (run.id, run.text, run.delivery) == (passed.headers["x-workbench-run"], TEXT, None)
    assert "x-workbench-repair" not in server.headers[0]
    assert repaired.json()["choices"][0]["message"]["content"] == "Yes."


def test_without_a_store_there_are_counts_and_no_text(server, home):
    server.send(STREAM)
    with started(server, "--no-store") as proxy:
        assert "x-workbench-run" not in chat(proxy).headers
        while not (counts := counted(proxy)):
            time.sleep(0.05)
    assert (counts["requests truncated"], home.exists(), proxy.said) == (1, False, "")


def test_finished_exchanges_survive_a_kill(proxy, server):
    server.send(STREAM, repeat=True)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: chat(proxy).content, range(20))) == {STREAM}
    proxy.kill()
    assert {run.text for run in stored(20)} == {TEXT}


@pytest.mark.parametrize("options", [["--retries", 1], ["--repair", "--retries", -1], ["--repair", "--preset", "?"]])
def test_a_bad_option_is_refused(server, options):
    assert workbench("proxy", "--upstream", server.url, *options).returncode == 2


def test_off_loopback_it_needs_a_token(server, monkeypatch):
    monkeypatch.delenv("WORKBENCH_PASSWORD", raising=False)
    done = workbench("proxy", "--upstream", server.url, "--host", "0.0.0.0")
    assert done.returncode == 2 and "WORKBENCH_PASSWORD" in done.stderr
