"""On real servers, a wrong set-up is named, and the setting that the check prints mends it."""

import pytest

from benchmarks.setup_table import SETUPS, TINY
from benchmarks.setups import Servers, outcome, trial
from tests.support.commands import records, workbench
from workbench.messages import say

_BY_NAME = {setup.name: setup for setup in SETUPS}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama-end-token-shown", "llama-name-as-template", "ollama-silent-cut"])
def test_the_printed_setting_mends_a_real_server(name, tiny_gguf, tmp_path):
    setup = _BY_NAME[name]
    with Servers(tmp_path, {TINY: tiny_gguf}) as servers:
        row = trial(servers, setup)
    assert outcome(setup, row) == "mended", row
    assert (row["before"]["exit"], row["after"]["exit"]) == (1, 0)


def test_the_template_for_a_prefill_is_in_the_turns_that_ollama_renders(ollama):
    [result] = records(workbench("check", "--base-url", f"{ollama}/v1", "--model", "m", "--only", "prefill", "--json"))
    [prefill] = result["checks"]
    assert "<|im_start|>" in prefill["setting"]
    assert say("advice.modelfile.turns_unknown") not in prefill["fix"]
