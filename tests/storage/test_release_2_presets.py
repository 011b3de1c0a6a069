"""Presets as they were written for the second release, and a preset and a draft that it saved itself."""

import shutil
from pathlib import Path

import pytest

from workbench import load_preset
from workbench.host import paths
from workbench.ui.bench.draft_file import DraftFile
from workbench.ui.bench.drafts import Drafts
from workbench.ui.launch import Launch

FILES = Path(__file__).parents[1] / "data" / "release-2-presets"
FIRST_DEFAULT = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_0")
SECOND_DEFAULT = ("ibm-granite/granite-4.0-350m", "Q8_0")


def model_of(preset):
    return preset.backend.model, preset.backend.quantisation


@pytest.mark.parametrize(
    ("file", "model"),
    [
        ("bare.toml", SECOND_DEFAULT),
        ("saved.toml", SECOND_DEFAULT),
        ("format.toml", FIRST_DEFAULT),
        ("model.toml", ("HuggingFaceTB/SmolLM2-135M-Instruct", "Q8_0")),
        ("format-and-model.toml", ("HuggingFaceTB/SmolLM2-135M-Instruct", "Q4_0")),
    ],
)
def test_a_preset_runs_on_the_model_that_it_ran_on_then(file, model):
    assert model_of(load_preset(FILES / file)) == model


def test_unsaved_drafts_open_with_their_edits_and_models_at_every_start():
    shutil.copytree(FILES / "drafts", paths.home() / "drafts")
    for _ in range(2):
        drafts = Drafts(Launch.of("", {}))
        DraftFile("tab", drafts).read()
        edited = drafts.by_name["plain"].preset()
        assert (edited.input, edited.decode.chat.max_tokens) == ("法国的首都是哪里？", 33)
        assert model_of(edited) == SECOND_DEFAULT
        imported = drafts.current.preset()
        assert imported.prompt.contract == "Be brief."
        assert model_of(imported) == FIRST_DEFAULT
