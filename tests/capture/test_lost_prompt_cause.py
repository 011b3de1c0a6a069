"""Find the cause, and the exported test, for a step whose prompt lost something."""

import json

import httpx2
import pytest

from tests.support.commands import serving as running
from tests.support.lossy_runs import ROUTES, in_api, step
from tests.support.samples import pair, response, searched, stored
from tests.support.servers import Response, free_port
from tests.views.test_handing_on import passes
from workbench.capture.importing import import_text
from workbench.capture.rerun.room import with_last_turn
from workbench.capture.rerun.sending import Sending
from workbench.storage.store import Store
from workbench.types.preset import BackendSettings
from workbench.types.record import Run
from workbench.views.exports import export_run

LONG = "A line of the stock list. " * 1000
FILLER = "The garden has roses, tulips and a small pond with frogs. "


def results(search):
    return {trial.suspect: trial.result for trial in search.inquiry().trials}


def trimming(server, request, windows):
    """Imports a request from a server that cuts each prompt to the last of `windows`."""

    def reply(body):
        counted = min(len(json.dumps(body["messages"])) // 4, windows[-1])
        return response("Done.", "stop", {"prompt_tokens": counted, "completion_tokens": 2})

    server.respond(lambda body: Response([reply(body)]), repeat=True)
    return import_text(pair(request, reply(request)))[0]


def test_where_no_request_sets_the_window_the_result_is_proven_and_the_setting_named(server):
    run = trimming(server, step("chat", ("stock", LONG)), [1024])
    search = searched(run, base_url=server.url, profile="vllm", context=1024)
    tried = {suspect: result for suspect, result in results(search).items() if result != "skipped"}
    assert tried == {"unchanged": "stays", "tool_result": "removes"}
    (conclusion,) = search.inquiry().conclusions
    assert "stock (message 4)" in conclusion and "--max-model-len" in conclusion


def test_a_rerun_without_a_count_proves_nothing(server):
    turns = [{"role": role, "content": LONG} for role in ("user", "assistant")]
    request = in_api("chat", [*turns, {"role": "user", "content": "Well?"}])

    def reply(body):
        usage = {"prompt_tokens": 512, "completion_tokens": 2} if len(body["messages"]) > 2 else None
        return response("Done.", "stop", usage)

    server.respond(lambda body: Response([reply(body)]), repeat=True)
    search = searched(import_text(pair(request, reply(request)))[0], base_url=server.url)
    assert results(search)["history"] != "removes" and not search.inquiry().fixed_run


@pytest.mark.parametrize("api", ROUTES)
def test_a_shorter_history_never_begins_at_a_tools_result(api):
    assert with_last_turn(Sending(Run(), step(api, ("stock", "Nails.")), api, BackendSettings())) is None


def test_the_exported_test_fails_while_a_larger_window_is_still_too_small(server, monkeypatch):
    windows = [1024]
    text = export_run(trimming(server, step("chat", ("stock", LONG)) | {"num_ctx": 9}, windows), "pytest")
    windows.append(4096)
    assert not passes(text, server, monkeypatch)
    windows.append(8192)
    assert passes(text, server, monkeypatch)


@pytest.mark.parametrize("api", ROUTES)
def test_on_ollama_a_larger_window_loses_nothing(ollama, api):
    first = {"role": "user", "content": "My name is Ada."}
    filler = [{"role": role, "content": FILLER * 5} for _ in range(2) for role in ("assistant", "user")]
    last = [{"role": "assistant", "content": "I see."}, {"role": "user", "content": "What is my name?"}]
    port = free_port()
    with running("proxy", "--upstream", f"{ollama}/v1", "--port", port):
        request = in_api(api, [first, *filler, *last])
        httpx2.post(f"http://127.0.0.1:{port}{ROUTES[api]}", json=request, timeout=300, trust_env=False)
        (run,) = stored(1)
    assert run.rounds[0].prompt_fit.dropped
    inquiry = searched(run).inquiry()
    fixed = Store().get(inquiry.fixed_run)
    assert fixed.rounds[0].usage.prompt_tokens > 256 and fixed.text
    assert "prompt_dropped" not in [found.code for found in fixed.findings]
    assert "nothing was lost" in inquiry.conclusions[0], inquiry.conclusions
    assert ("OLLAMA_CONTEXT_LENGTH" in inquiry.fix) == (api != "ollama-chat")
    test = export_run(Store().get(run.id), "pytest")
    assert "OLLAMA_CONTEXT_LENGTH" in test and "# To apply the fix: CHANGES" not in test
