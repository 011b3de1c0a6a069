"""On real servers, a wrong set-up is named, and the setting that the check prints mends it."""

import pytest

from benchmarks.setup_table import SETUPS, TINY
from benchmarks.setups import Servers, outcome, trial

_BY_NAME = {setup.name: setup for setup in SETUPS}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama-end-token-shown", "llama-name-as-template", "ollama-silent-cut"])
def test_the_printed_setting_mends_a_real_server(name, tiny_gguf, tmp_path):
    setup = _BY_NAME[name]
    with Servers(tmp_path, {TINY: tiny_gguf}) as servers:
        row = trial(servers, setup)
    assert outcome(setup, row) == "mended", row
    assert (row["before"]["exit"], row["after"]["exit"]) == (1, 0)
