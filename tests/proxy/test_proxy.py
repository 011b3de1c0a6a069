import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from tests.support.commands import serving, workbench
from tests.support.samples import KEY, REQUEST, TEXT, chunks, response, sse, stored
from tests.support.servers import Response, chunk

STREAM = sse(chunks()).encode()


@pytest.fixture
def proxy(server):
    with serving("proxy", "--upstream", server.url, "--port", 0) as process:
        process.client = httpx2.Client(base_url=process.url, trust_env=False, timeout=60)
        yield process
        process.client.close()


def chat(proxy, **options):
    return proxy.client.post("/v1/chat/completions", json=REQUEST, **options)


def test_bytes_pass_unchanged_and_the_run_is_stored_without_its_key(proxy, server, home):
    server.send(STREAM[:101], STREAM[101:], headers={"X-Trace": "7"})
    answer = chat(proxy, headers={"Authorization": f"Bearer {KEY}"})
    assert (answer.content, answer.headers["x-trace"]) == (STREAM, "7")
    assert (server.requests, server.headers[0]["authorization"]) == ([REQUEST], f"Bearer {KEY}")
    (run,) = stored(1)
    assert (run.source, run.text, run.outcome, run.rounds[0].request) == ("proxy", TEXT, "truncated", REQUEST)
    assert not any(KEY.encode() in file.read_bytes() for file in home.iterdir())

    server.reply("Again", finish="length")
    assert "cut in 1 of 1" in workbench("rerun", run.id).stdout


def test_other_paths_errors_and_compressed_bodies_pass(proxy, server):
    server.route("/api/tags?x=1", {"models": []}).error(429, "Slow down", headers={"Retry-After": "3"})
    server.send(gzip.compress(json.dumps(response()).encode()), headers={"Content-Encoding": "gzip"})
    assert proxy.client.get("/api/tags?x=1").json() == {"models": []}
    refused = chat(proxy)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "3")
    assert chat(proxy).json() == response()
    assert [(run.outcome, run.text) for run in stored(2)] == [("truncated", TEXT), ("failed", "")]


@pytest.mark.parametrize(
    ("path", "part"), [("/api/chat", {"message": {"content": "Hi"}}), ("/api/generate", {"response": "Hi"})]
)
def test_ollamas_own_routes_are_stored(proxy, server, path, part):
    server.route(path, Response([json.dumps(part | {"done": True, "done_reason": "length"}).encode() + b"\n"]))
    proxy.client.post(path, json={"model": "m", "prompt": "?", "messages": [{"role": "user", "content": "?"}]})
    assert [(run.text, run.outcome) for run in stored(1)] == [("Hi", "truncated")]


def test_nothing_is_buffered_and_a_client_that_hangs_up_is_recorded(proxy, server):
    server.send(chunk("Half"), then="stall")
    with proxy.client.stream("POST", "/v1/chat/completions", json=REQUEST) as answer:
        assert next(answer.iter_raw()) == chunk("Half")
    (run,) = stored(1)
    assert (run.text, run.rounds[0].ending.cause, run.rounds[0].ending.by) == ("Half", "cancelled", "client")
    assert server.client_left.wait(10)


def test_a_broken_stream_stays_broken(proxy, server):
    server.send(chunk("Half"), then="sever")
    with pytest.raises(httpx2.RemoteProtocolError):
        chat(proxy)
    assert stored(1)[0].rounds[0].ending.cause == "dropped"


def test_a_store_that_cannot_be_written_breaks_no_request(proxy, server, home):
    home.write_text("a file where the folder should be")
    server.send(STREAM)
    assert chat(proxy).content == STREAM
    assert "not stored" in proxy.stderr.readline()


def test_finished_exchanges_survive_a_kill(proxy, server):
    server.send(STREAM, repeat=True)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: chat(proxy).content, range(20))) == {STREAM}
    proxy.kill()
    assert {run.text for run in stored(20)} == {TEXT}


@pytest.mark.parametrize("headers", [{"Host": "other.test"}, {"Origin": "http://other.test"}])
def test_other_sites_are_refused(proxy, server, headers):
    assert (chat(proxy, headers=headers).status_code, server.seen) == (403, [])


def test_off_loopback_it_needs_a_token(server, monkeypatch):
    monkeypatch.delenv("WORKBENCH_PASSWORD", raising=False)
    done = workbench("proxy", "--upstream", server.url, "--host", "0.0.0.0")
    assert done.returncode == 2 and "WORKBENCH_PASSWORD" in done.stderr
