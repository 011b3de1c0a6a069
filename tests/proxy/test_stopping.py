"""`workbench proxy` when it is told to stop, when its recorder dies, and when it has much to hand over."""

import asyncio
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

from tests.proxy.test_proxy import chat, counted, started
from tests.support.samples import REQUEST, stored
from tests.support.servers import DONE, Response, chunk
from workbench.messages import say
from workbench.proxy.pipe import PIECE_SIZE, packed, unpacked
from workbench.proxy.tap import Recorder
from workbench.storage.store import Store
from workbench.types.record import Run
from workbench.types.rounds import Round

pytestmark = pytest.mark.slow  # Each proxy is two new processes.

either_way = pytest.mark.parametrize("options", [[], ["--repair"]], ids=["recording", "repairing"])


def command_with(setup):
    """The command, after a line of Python that shrinks one of its limits."""
    return [sys.executable, "-c", f"{setup}; from workbench.cli import main; main()"]


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_listening(proxy):
    url = httpx2.URL(proxy.url)
    with socket.socket() as probe:
        return probe.connect_ex((url.host, url.port)) == 0


def streamed(proxy):
    return proxy.client.stream("POST", "/v1/chat/completions", json=REQUEST | {"stream": True})


def recorder_of(proxy):
    return int(subprocess.check_output(["pgrep", "-P", str(proxy.pid)]))


@either_way
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["sigterm", "ctrl-c"])
def test_a_signal_lets_requests_finish_refuses_new_ones_and_stores_the_runs(server, options, number):
    def parts():
        yield chunk("The first half, ")
        until(lambda: not is_listening(proxy))
        yield from (2.5, chunk("and the second."), chunk(finish="stop"), DONE)

    server.respond(lambda _: Response(parts()))
    with started(server, *options) as proxy:
        with streamed(proxy) as answer:
            proxy.send_signal(number)
            body = answer.read()
        proxy.wait(60)
    assert b"second." in body and body.endswith(DONE)
    (run,) = stored(1)
    assert (run.text, run.outcome) == ("The first half, and the second.", "text")
    assert "25 s for 1 request" in proxy.said and run.id in proxy.said and "Traceback" not in proxy.said


@either_way
@pytest.mark.parametrize("by", ["the deadline", "a second signal"])
def test_requests_that_do_not_finish_are_broken_off_and_stored(server, options, by):
    seconds = 0.2 if by == "the deadline" else 600
    command = command_with(f"from workbench.proxy import serving; serving.DRAIN_SECONDS = {seconds}")
    server.hang().send(chunk("Half of it "), then="stall")
    with started(server, *options, command=command) as proxy, ThreadPoolExecutor() as pool:
        unanswered = pool.submit(chat, proxy)
        assert server.stalled.wait(60)
        with streamed(proxy) as answer:
            pieces = answer.iter_text()
            next(text for text in pieces if "Half" in text)
            proxy.send_signal(signal.SIGINT)
            if by == "a second signal":
                until(lambda: not is_listening(proxy))
                proxy.send_signal(signal.SIGINT)
            with pytest.raises(httpx2.RemoteProtocolError):
                list(pieces)
        assert unanswered.result().status_code == 503
        proxy.wait(60)
    assert {(run.text, run.usable) for run in stored(2)} == {("", False), ("Half of it ", False)}
    assert "Traceback" not in proxy.said


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["sigterm", "ctrl-c"])
def test_a_locked_history_does_not_keep_the_proxy_from_stopping_and_gets_its_run_later(server, number):
    Store().summaries()
    server.reply("Hi.")
    with started(server, "--repair") as proxy, closing(sqlite3.connect(Store().path)) as db:
        db.execute("BEGIN IMMEDIATE")
        chat(proxy)
        proxy.send_signal(number)
        proxy.wait(60)
    assert say("proxy.still_storing", runs=1) in proxy.said and "Traceback" not in proxy.said
    assert stored(1)[0].text == "Hi."


def test_each_run_that_a_dead_recorder_held_is_lost_once(server):
    def parts():
        yield chunk("Before, ")
        until(lambda: counted(proxy).get("history lost"))
        yield from (chunk("and after."), chunk(finish="stop"), DONE)

    passed_through = {"x-workbench-repair": "off"}
    server.reply("Stored.").reply("Finished.").reply("Copied.").respond(lambda _: Response(parts()))
    with started(server, "--repair") as proxy:
        chat(proxy)
        until(lambda: counted(proxy).get("history stored"))
        dead = recorder_of(proxy)
        os.kill(dead, signal.SIGSTOP)
        chat(proxy)
        chat(proxy, headers=passed_through)
        with proxy.client.stream("POST", "/v1/chat/completions", json=REQUEST, headers=passed_through) as answer:
            os.kill(dead, signal.SIGKILL)
            assert b"and after." in answer.read()
        assert counted(proxy)["history lost"] == 3

        until(lambda: subprocess.run(["pgrep", "-P", str(proxy.pid)], capture_output=True).stdout)
        counted(proxy)  # Once this is answered, the new recorder has its pipe.
        server.reply("Stored again.")
        chat(proxy)
        until(lambda: counted(proxy)["history stored"] == 2)
        assert counted(proxy)["history lost"] == 3
    assert [run.text for run in stored(2)] == ["Stored again.", "Stored."]


def test_a_run_that_overflows_the_backlog_is_lost_once_and_never_stored(server):
    command = command_with("from workbench.proxy import tap; tap._MAX_BACKLOG_BYTES = 100_000")
    server.send(*[chunk("word " * 10_000)] * 20, chunk(finish="stop"), DONE)
    with started(server, "--repair", command=command) as proxy:
        recorder = recorder_of(proxy)
        os.kill(recorder, signal.SIGSTOP)
        try:
            assert chat(proxy, headers={"x-workbench-repair": "off"}).content.endswith(DONE)
        finally:
            os.kill(recorder, signal.SIGCONT)
        assert counted(proxy)["history lost"] == 1
        proxy.terminate()
        proxy.wait(60)
    assert stored(0) == [] and proxy.said.count("not stored") == 1


def test_an_endless_reply_past_the_size_limit_leaves_the_proxy_answering(server):
    def endless():
        while True:
            yield chunk("word " * 1000)

    limits = "from workbench.proxy import serving, tap; serving.DRAIN_SECONDS = 0.2; tap.MAX_BODY_BYTES = 2**20"
    server.respond(lambda _: Response(endless()))
    with started(server, "--repair", command=command_with(limits)) as proxy, ThreadPoolExecutor() as pool:

        def read_for_ever():
            headers = {"x-workbench-repair": "off"}
            with proxy.client.stream("POST", "/v1/chat/completions", json=REQUEST, headers=headers) as answer:
                for _ in answer.iter_raw():
                    pass

        reading = pool.submit(read_for_ever)
        (run,) = stored(1)
        assert run.rounds[0].signals.broke.code == "proxy.too_large"
        assert proxy.client.get("/health").status_code == 200
        proxy.terminate()
        proxy.wait(60)
        assert isinstance(reading.exception(), httpx2.RemoteProtocolError)


def large_run():
    text = "你好, 😀 " * 100_000
    chunks = [(number / 8, "text", 1) for number in range(20_000)]
    return Run(text=text, verdict=say("proxy.stopped"), rounds=[Round(text=text, raw=text * 3, chunks=chunks)])


def test_a_large_run_is_packed_in_small_pieces_and_comes_back_whole():
    run = large_run()
    pieces = packed(run)
    assert max(map(len, pieces)) <= 4 * PIECE_SIZE
    assert unpacked(pieces) == run and unpacked(pieces).verdict.code == "proxy.stopped"


def test_a_large_run_is_handed_over_in_the_background_and_one_that_cannot_be_is_lost():
    nested = {}
    for _ in range(5000):
        nested = {"deeper": nested}
    large = large_run()
    small = Run(text="Hi.")

    async def keep_all():
        recorder = Recorder(lines.append, store=True)
        async with recorder.running():
            for run in (large, Run(rounds=[Round(request=nested)]), small):
                recorder.keep(run, {})
        return recorder.metrics.page().body.decode()

    lines = []
    assert 'workbench_history_total{result="lost"} 1.0' in asyncio.run(keep_all())
    assert stored(2) == [large, small]
