"""The advice for a prompt that does not fit is that of the run's own server and API."""

import json

import pytest

from tests.support.lossy_runs import ROUTES, fitted, step
from workbench.fixes.remedies import remedy
from workbench.fixes.window import largest_prompt, window_advice
from workbench.messages import shown
from workbench.storage.store import Store

LOST = {"window": 2048, "sent": 3000, "sent_is_exact": True, "seen": 1900, "lost": [(1, 2)]}
LONG = "A line of the stock list. " * 300


def lossy(api="chat", **more):
    return fitted(api, step(api, ("stock", "Nails.")), **LOST | more)


@pytest.mark.parametrize(
    ("server", "api", "setting"),
    [
        ("ollama", "chat", "OLLAMA_CONTEXT_LENGTH=4096"),
        ("ollama", "responses", "OLLAMA_CONTEXT_LENGTH=4096"),
        ("ollama", "anthropic", "OLLAMA_CONTEXT_LENGTH=4096"),
        ("ollama", "ollama-chat", '"options": {"num_ctx": 4096}'),
        ("llama-server", "anthropic", "--ctx-size 4096 --parallel 1"),
        ("vllm", "chat", "--max-model-len 4096"),
        ("sglang", "chat", "--context-length 4096"),
        ("openrouter", "chat", ""),
    ],
)
def test_the_setting_is_that_of_the_server_and_the_api(server, api, setting):
    run = lossy(api, server=server)
    advice = window_advice(run)
    assert (advice.size, advice.setting) == (4096, setting)
    assert "096" in shown(advice.text, "zh") != advice.text
    assert [remedy(found, run) for found in run.findings] == [advice.text]


def test_the_native_setting_is_a_member_of_the_request():
    assert json.loads(f"{{{window_advice(lossy('ollama-chat')).setting}}}") == {"options": {"num_ctx": 4096}}


def test_the_size_holds_what_is_needed_and_its_reply():
    assert window_advice(lossy(), needed=8190).size == 16384


def test_an_early_step_is_advised_a_size_for_its_whole_conversation():
    early = lossy()
    later = fitted("chat", step("chat", ("stock", "Nails."), ("stock", LONG)), **LOST | {"sent": 9000})
    for run in (early, later):
        Store().save(run)
    assert window_advice(early, largest_prompt(early)).size == 16384


def test_the_size_is_no_more_than_the_model_was_trained_for():
    fits = window_advice(lossy(trained=3500))
    too_small = window_advice(lossy(trained=3500), needed=9000)
    none_larger = window_advice(lossy(trained=2048))
    assert (fits.size, too_small.size, none_larger.size) == (3500, 3500, None)
    assert ["trained for" in advice.text for advice in (fits, too_small, none_larger)] == [False, True, True]
    assert none_larger.setting == ""


def test_a_step_near_the_window_gets_advice_and_one_with_room_none():
    assert window_advice(lossy(lost=[], sent=1900)).size == 4096
    assert window_advice(lossy(lost=[], sent=900, seen=900)) is None


@pytest.mark.parametrize("api", ROUTES)
def test_one_large_result_is_named_and_two_are_not(api):
    fit = {"window": 1024, "seen": 1024, "lost": [(1, 2)]}
    one = window_advice(fitted(api, step(api, ("price", "3"), ("stock", LONG)), **fit))
    assert (one.result.tool, one.result.message) == ("stock", 5)
    assert one.result.room < 1024 < one.result.tokens and "stock (message 6)" in one.text
    assert window_advice(fitted(api, step(api, ("price", LONG), ("stock", LONG)), **fit)).result is None
