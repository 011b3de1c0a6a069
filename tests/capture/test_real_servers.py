"""A fault is made on a real server, imported as its client would report it, and traced to its cause."""

import json
from threading import Event

import httpx2
import pytest

from tests.support.ollama import OLLAMA_WINDOW
from tests.support.samples import REQUEST, pair, searched
from tests.support.servers import LLAMA_WINDOW
from workbench import api
from workbench.capture.importing import import_text
from workbench.capture.rerun.sending import Sending
from workbench.capture.rerun.shrink import Shrinking
from workbench.runs import saving
from workbench.storage.store import Store

FRANCE = {"role": "user", "content": "What is the capital of France?"}
ASKING = {"model": "m", "messages": [FRANCE], "temperature": 0}
FILLER = "The garden has roses, tulips and a small pond with frogs. "


@pytest.fixture(params=["llama_server", "ollama"])
def url(request, tiny_gguf):
    return request.getfixturevalue(request.param).removesuffix("/v1") + "/v1"


def reported(url, request):
    answer = httpx2.post(f"{url}/chat/completions", json=request, timeout=300, trust_env=False)
    return import_text(pair(request, answer.json(), status=answer.status_code))[0]


def cures(search):
    return [trial.suspect for trial in search.inquiry().trials if trial.result == "removes"]


def test_a_stop_string_is_named(url):
    run = reported(url, ASKING | {"stop": [" France"], "max_tokens": 24})
    assert run.usable and "Paris" not in run.text
    search = searched(run, base_url=url)
    assert cures(search) == ["stop"] and "' France'" in search.inquiry().fix
    assert "Paris" in Store().get(search.inquiry().fixed_run).text


def test_the_cap_is_named_with_what_the_answer_needs(url):
    search = searched(reported(url, ASKING | {"max_tokens": 3}), base_url=url)
    fixed = Store().get(search.inquiry().fixed_run)
    assert cures(search) == ["cap"]
    assert 3 < search.inquiry().fix.params["needed"] == fixed.rounds[0].usage.completion_tokens


def test_a_leak_comes_back_and_shrinks_to_the_turn_that_causes_it(url):
    """The model copies the stray closer from its own earlier turns."""
    turns = [*[FRANCE, {"role": "assistant", "content": "Easy</think>Paris."}] * 3, FRANCE]
    run = reported(url, ASKING | {"messages": turns, "max_tokens": 16, "stop": ["."]})
    assert "reasoning_leak" in [found.code for found in run.findings], run.text
    shrinking = Shrinking(Sending.of(run, {"base_url": url}), budget=9)
    list(shrinking.events(Event()))
    assert "reasoning_leak" in [found.code for found in shrinking.smallest.findings]
    assert len(shrinking.smallest.rounds[0].request["messages"]) < len(turns)


def test_llama_servers_full_window_is_named_with_its_flag(llama_server):
    earlier = [{"role": role, "content": FILLER * 45} for role in ("user", "assistant")]
    run = reported(llama_server, ASKING | {"messages": [*earlier, FRANCE], "max_tokens": 24, "stop": ["."]})
    assert (run.rounds[0].ending.cause, run.rounds[0].budget.window) == ("context_full", LLAMA_WINDOW)
    search = searched(run, base_url=llama_server)
    window = next(trial for trial in search.inquiry().trials if trial.suspect == "window")
    assert (cures(search), window.result) == (["history"], "skipped")
    assert "--ctx-size" in window.detail


def test_ollamas_dropped_prompt_is_spotted_and_a_larger_window_mends_it(ollama):
    earlier = [{"role": role, "content": FILLER * 6} for _ in range(4) for role in ("user", "assistant")]
    run = reported(f"{ollama}/v1", ASKING | {"messages": [*earlier, FRANCE], "max_tokens": 24, "stop": ["."]})
    assert "prompt_dropped" in [found.code for found in run.findings]
    assert "OLLAMA_CONTEXT_LENGTH" in " ".join(run.capture.inferred)
    search = searched(run, base_url=f"{ollama}/v1")
    assert search.unchanged.runs[0].rounds[0].budget.window == OLLAMA_WINDOW
    assert cures(search) == ["window", "history"]
    assert Store().get(search.inquiry().fixed_run).rounds[0].usage.prompt_tokens > 2 * OLLAMA_WINDOW


def test_ollamas_own_route_is_rerun(ollama):
    native = {"model": "m", "prompt": "Tell a long story.", "options": {"num_predict": 5}}
    (run,) = import_text(f"curl {ollama}/api/generate -d '{json.dumps(native)}'")
    ending = saving.result(Sending.of(run, {"base_url": f"{ollama}/v1"}).events(Event())).rounds[0].ending
    assert (ending.cause, ending.certain) == ("max_tokens", True)


def test_a_run_of_ones_own_goes_back_to_its_backend(tiny):
    run = api.run(tiny, max_rounds=2)
    again = saving.result(Sending.of(run, {}).events(Event()))
    assert [(one.request, one.text) for one in again.rounds] == [(run.rounds[0].request, run.rounds[0].text)]


def test_a_capture_runs_on_the_local_model(tiny_gguf):
    (run,) = import_text(pair(REQUEST | {"max_tokens": 3, "temperature": 0}))
    local = saving.result(Sending.of(run, {"model": tiny_gguf}).events(Event()))
    assert "What's next?" in local.rounds[0].prompt
    assert (local.rounds[0].budget.cap, local.model.backend) == (3, "local")


def test_the_local_window_can_be_the_cause(tiny):
    run = api.run(tiny, FRANCE["content"], context=30, max_tokens=64, send_anyway=True)
    assert cures(searched(run)) == ["window"]
