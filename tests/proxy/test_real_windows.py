"""On real servers, exactly the steps whose prompt lost something are marked."""

import httpx2
import pytest

from tests.support.agent_steps import APIS, SYSTEM, conversation, counted, request_in, two_ollamas
from tests.support.commands import records, serving, workbench
from tests.support.samples import stored
from tests.support.servers import LLAMA_WINDOW
from workbench.diagnosis.faults import all_codes, is_clean

pytestmark = pytest.mark.slow

WINDOW = 128
TOO_LONG = {"role": "user", "content": "Count the loaves on the shelf. " * 20}


@pytest.fixture(scope="module")
def ollamas(tiny_gguf, tmp_path_factory):
    with two_ollamas(tiny_gguf, tmp_path_factory.mktemp("windows"), WINDOW) as both:
        yield both


def in_order(count):
    return stored(count)[::-1]


@pytest.mark.parametrize(("apis", "options"), [(APIS, []), (["chat"], ["--repair"])])
def test_ollama_marks_exactly_the_steps_that_lost_something(ollamas, apis, options):
    small, large = ollamas
    steps = list(conversation(seed=1, steps=4))
    counted(small.url, "chat", steps[0])
    loads = small.log.read_text().count("starting runner")
    steps.append([*steps[0], {"role": "assistant", "content": "Yes."}, TOO_LONG])
    # The APIs take turns at each step, so that the servers have most prompts in their caches.
    sent = [(api, messages) for messages in steps for api in apis]
    with serving("proxy", "--upstream", f"{small.url}/v1", "--port", 0, *options) as proxy:
        seen = [counted(proxy.url, api, messages) for api, messages in sent]
        runs = in_order(len(sent))
    whole = [counted(large.url, api, messages) for api, messages in sent]
    for place, api in enumerate(apis):
        own = slice(place, None, len(apis))
        assert_marked_exactly(large, api, steps, runs[own], seen[own], whole[own])
    assert small.log.read_text().count("starting runner") == loads > 0


def assert_marked_exactly(large, api, steps, runs, seen, whole):
    truth = [read < sent for read, sent in zip(seen, whole, strict=True)]
    assert set(truth[:-1]) == {True, False}
    assert ["prompt_dropped" in all_codes(run) for run in runs] == truth
    assert {run.rounds[0].budget.window for run in runs} == {WINDOW}

    fit = runs[-2].rounds[0].prompt_fit
    kept = [message for index, message in enumerate(steps[-2]) if index not in fit.lost_indexes]
    assert fit.exact
    assert counted(large.url, api, kept) == seen[-2]
    assert "the user's first request" in runs[-2].verdict

    fit = runs[-1].rounds[0].prompt_fit
    assert (fit.lost, fit.cut_inside, fit.lost_tools, fit.exact) == ([(0, 3)], 3, True, True)


def test_a_stream_without_counts_is_judged_too_and_a_full_window_is_no_loss(ollamas):
    small, large = ollamas
    one_word = counted(large.url, "chat", [SYSTEM, {"role": "user", "content": "a"}])
    steps = [[SYSTEM, {"role": "user", "content": "a" + " a" * (WINDOW - one_word + more)}] for more in (-60, 0, 1)]
    with serving("proxy", "--upstream", f"{small.url}/v1", "--port", 0) as proxy:
        for number, messages in enumerate(steps, 1):
            path, body = request_in("chat", messages, stream=True)
            httpx2.post(proxy.url + path, json=body, trust_env=False, timeout=300)
            runs = in_order(number)
    about_the_prompt = [all_codes(run) & {"prompt_dropped", "window_nearly_full"} for run in runs]
    assert about_the_prompt[0] == set()
    assert ["prompt_dropped" in codes for codes in about_the_prompt] == [False, False, True]


def test_a_run_of_our_own_that_lost_its_start_says_so(ollamas):
    small, _ = ollamas
    options = ["--base-url", f"{small.url}/v1", "--model", "m", "--max-tokens", 2, "--max-rounds", 0, "--json"]
    done = workbench("run", "plain", "--input", TOO_LONG["content"], "--send-anyway", *options)
    assert done.returncode == 1, done.stderr
    assert "the start of the last message" in records(done)[0]["verdict"]


def test_llama_server_is_counted_by_its_tokenizer_and_refuses_what_does_not_fit(llama_server):
    lengths = (5, int(LLAMA_WINDOW * 0.9), LLAMA_WINDOW)
    with serving("proxy", "--upstream", llama_server, "--port", 0) as proxy:
        for words in lengths:
            body = {"model": "m", "messages": [{"role": "user", "content": " a" * words}], "max_tokens": 1}
            httpx2.post(f"{proxy.url}/v1/chat/completions", json=body, trust_env=False, timeout=300)
        short, near, refused = in_order(3)
    assert {run.rounds[0].budget.window for run in (short, near, refused)} == {LLAMA_WINDOW}
    assert not any("prompt_dropped" in all_codes(run) for run in (short, near, refused))
    assert ["window_nearly_full" in all_codes(run) for run in (short, near)] == [False, True]
    fit = near.rounds[0].prompt_fit
    assert (fit.basis, fit.sent) == ("tokenizer", fit.seen)
    assert refused.rounds[0].ending.cause == "context_full"
    assert not is_clean(refused)
