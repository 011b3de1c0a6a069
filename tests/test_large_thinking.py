"""The thinking switch and budget on SmolLM3-3B, locally and through llama-server. `make test-large` runs these."""

import pytest

import workbench
from tests.support.servers import llama_server_with
from workbench.types.preset import Preset

pytestmark = [pytest.mark.slow, pytest.mark.large]

BUDGET = 8


def asking(backend):
    """/system_override keeps the template's long system prompt out, and /think overrides its switch."""
    settings = {
        "prompt.contract": "Think in <think> tags, then give only the number. /think /system_override",
        "input": "What is 17 + 25?",
        "decode.chat": {"temperature": 0, "max_tokens": 48},
        "recovery": {"max_rounds": 0, "retries": 0},
        "backend": backend,
    }
    return Preset().edited(settings)


def check_budget_and_switch(preset):
    limited = workbench.run(preset, thinking=BUDGET)
    assert limited.rounds[-1].thought_closed_at == BUDGET
    assert limited.reasoning.strip()
    assert "42" in limited.text
    assert "think>" not in limited.text
    off = workbench.run(preset, thinking="off")
    assert off.rounds[0].prompt.count("</think>") == 1
    assert not off.reasoning.strip()
    assert "42" in off.text


def test_locally(thinking_gguf):
    check_budget_and_switch(asking({"model": str(thinking_gguf), "context": 256}))


def test_through_llama_server(thinking_gguf, tmp_path):
    with llama_server_with(thinking_gguf, tmp_path, flags=("--threads", "2")) as url:
        check_budget_and_switch(asking({"base_url": url, "model": "smollm3", "timeout": 600}))
