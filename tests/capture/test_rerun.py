import json
import os
import subprocess
import time
from contextlib import suppress
from threading import Event

import httpx2
import pytest

from tests.support import needs
from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, pair, response
from tests.support.servers import Response, free_port
from workbench import api
from workbench.capture.as_preset import as_preset
from workbench.capture.importing import import_text
from workbench.capture.rerun.causes import Search
from workbench.capture.rerun.repeats import Repeats
from workbench.capture.rerun.sending import Sending
from workbench.runs import saving

SIMPLE = {"model": "m", "messages": [{"role": "user", "content": "Name a colour."}], "temperature": 0}


def searched(run, samples=1, **options):
    search = Search(Repeats(Sending.of(run, options), samples))
    list(search.events(Event()))
    return search


def test_the_body_is_sent_unchanged_and_equal_replies_are_folded(server):
    (run,) = import_text(pair())
    server.reply("Half", finish="length").reply("Whole.").reply("Half", finish="length")
    done = workbench("rerun", run.id, "-n", 3, "--base-url", server.url, "--context", 32, "--json")
    assert [json.dumps(body) for body in server.requests] == [json.dumps(REQUEST)] * 3
    assert [record["parent"] for record in records(done)] == [run.id] * 3
    assert "cut in 2 of 3; 2 different replies" in done.stderr
    assert done.returncode == 1


def test_a_cut_in_any_choice_counts(server):
    choices = [response("Hi", finish)["choices"][0] | {"index": at} for at, finish in enumerate(["stop", "length"])]
    server.send({"choices": choices})
    done = workbench("rerun", import_text(pair(REQUEST | {"n": 2}))[0].id, "--base-url", server.url)
    assert done.returncode == 1 and "cut in 1 of 1" in done.stdout


def test_an_imported_address_is_not_contacted_until_it_is_picked(server, tmp_path):
    server.reply("Hi", repeat=True)
    record = tmp_path / "run.json"
    record.write_text(api.run("plain", base_url=server.url, model="m").model_dump_json().replace('"id":"2', '"id":"1'))
    server.seen.clear()
    runs = [*import_text(pair(url=f"{server.url}/chat/completions")), *import_text(record.read_text())]
    for source in (record, *(run.id for run in runs)):
        done = workbench("rerun", source)
        assert (done.returncode, server.seen) == (2, [])
        assert server.url in done.stderr


def test_a_run_of_ones_own_goes_back_to_its_backend(tiny):
    run = api.run(tiny, max_rounds=2)
    again = saving.result(Sending.of(run, {}).events(Event()))
    assert [(one.request, one.text) for one in again.rounds] == [(run.rounds[0].request, run.rounds[0].text)]


def test_a_capture_runs_on_the_local_model_and_opens_as_a_preset(tiny_gguf):
    (run,) = import_text(pair(REQUEST | {"max_tokens": 3, "temperature": 0}))
    local = saving.result(Sending.of(run, {"model": tiny_gguf}).events(Event()))
    assert "What's next?" in local.rounds[0].prompt
    assert (local.rounds[0].budget.cap, local.model.backend) == (3, "local")
    preset = as_preset(REQUEST)
    assert [message.role for message in preset.prompt.messages] == ["assistant", "tool"]
    assert (preset.backend.extra, preset.decode.chat.max_tokens) == ({"mirostat_tau": 4.5}, 16)


@pytest.mark.parametrize(
    ("thing", "breaks"),
    [
        ("cap", lambda body: body["max_tokens"] == 16),
        ("stop list", lambda body: "stop" in body),
        ("streaming", lambda body: not body.get("stream")),
        ("server's tool parser", lambda body: "tools" in body),
        ("history length", lambda body: len(body["messages"]) > 2),
    ],
)
def test_the_one_change_that_removes_the_fault_is_named(server, thing, breaks):
    server.respond(lambda body: Response([response("Hi", "length" if breaks(body) else "stop", None)]), repeat=True)
    search = searched(import_text(pair(REQUEST | {"stop": ["END"]}))[0], 2, base_url=server.url)
    assert [trial.thing for trial in search.trials if trial.removes("cut")] == [thing]
    assert search.conclusions()[0].startswith(f"The {thing} causes")


def test_an_error_is_no_cure_and_a_fault_that_stays_away_is_said_to(server):
    (run,) = import_text(pair())
    server.reply("Whole.").reply("Half", finish="length").error(400, "no", repeat=True)
    assert "did not return" in searched(run, base_url=server.url).conclusions()[0]
    assert "No single change" in searched(run, base_url=server.url).conclusions()[0]


def test_the_local_window_can_be_the_cause(tiny):
    run = api.run(tiny, "What is the capital of France?", context=30, max_tokens=64, send_anyway=True)
    assert searched(run).conclusions()[0].startswith("The window causes")


@pytest.fixture
def ollama(tiny_gguf, tmp_path):
    """Real Ollama with the tiny model and a window of 256, which stands for its small default."""
    program = needs.program("ollama", advice="install Ollama (conda-forge has a CPU build)")
    host = f"127.0.0.1:{free_port()}"
    settings = {"OLLAMA_HOST": host, "OLLAMA_CONTEXT_LENGTH": "256", "OLLAMA_NO_CLOUD": "1", "HOME": str(tmp_path)}
    environment = os.environ | settings
    (tmp_path / "Modelfile").write_text(f"FROM {tiny_gguf}\nPARAMETER num_thread 1\n")
    with (tmp_path / "log").open("wb") as log:
        process = subprocess.Popen([program, "serve"], env=environment, stdout=log, stderr=log)
    try:
        for _ in range(600):
            with suppress(httpx2.HTTPError):
                httpx2.get(f"http://{host}", trust_env=False)
                break
            time.sleep(0.1)
        subprocess.run([program, "create", "m"], cwd=tmp_path, env=environment, check=True, capture_output=True)
        yield f"http://{host}"
    finally:
        process.terminate()
        process.wait()


def test_ollamas_dropped_prompt_is_spotted_and_its_setting_named(ollama):
    filler = "The garden has roses, tulips and a small pond with frogs. " * 6
    earlier = [{"role": role, "content": filler} for _ in range(5) for role in ("user", "assistant")]
    request = SIMPLE | {"messages": earlier + SIMPLE["messages"], "max_tokens": 24, "stop": ["."]}
    answer = httpx2.post(f"{ollama}/v1/chat/completions", json=request, timeout=300, trust_env=False).json()
    (run,) = import_text(pair(request, answer))
    assert "prompt_dropped" in [found.code for found in run.findings]
    assert "OLLAMA_CONTEXT_LENGTH" in " ".join(run.capture.inferred)

    search = searched(run, base_url=f"{ollama}/v1")
    assert search.unchanged.runs[0].rounds[0].budget.window == 256
    assert search.conclusions()[0].startswith("The window causes the fault (prompt dropped)")
    assert "OLLAMA_CONTEXT_LENGTH=" in search.conclusions()[0]
    assert search.fixed_run().rounds[0].usage.prompt_tokens > 600

    native = {"model": "m", "prompt": "Tell a long story.", "options": {"num_predict": 5}}
    (again,) = import_text(f"curl {ollama}/api/generate -d '{json.dumps(native)}'")
    ending = saving.result(Sending.of(again, {"base_url": f"{ollama}/v1"}).events(Event())).rounds[0].ending
    assert (ending.cause, ending.certain) == ("max_tokens", True)
