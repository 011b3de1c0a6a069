"""Real files with presets of format 2, which every later release must open whole. SmolLM2 135M wrote the reply."""

import json
from pathlib import Path

import pytest

from tests.storage.test_formats import holds
from workbench import load_preset
from workbench.storage.store import load_run

FILES = Path(__file__).parents[1] / "data" / "preset-format-2"


@pytest.mark.parametrize("file", ["by-hand.toml", "saved.toml"])
def test_a_preset_opens_on_the_default_model_of_its_format(file):
    preset = load_preset(FILES / file)
    assert (preset.backend.model, preset.backend.quantisation) == ("ibm-granite/granite-4.0-350m", "Q8_0")
    assert (preset.input, preset.decode.chat.max_tokens) == ("What is in bread?", 12)


def test_a_run_opens_whole():
    record = json.loads((FILES / "run.json").read_text(encoding="utf-8"))
    assert record["preset"]["format"] == 2
    assert holds(load_run(str(FILES / "run.json")).model_dump(mode="json"), record)
