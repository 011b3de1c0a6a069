"""A finding's row, its code and its sentences agree, so that whoever adds one is told what is missing."""

from typing import get_args

import pytest

from workbench import Run
from workbench.messages import LANGUAGES, shown
from workbench.messages.catalogue import catalogue
from workbench.types.findings import KINDS, Code


def test_each_code_has_a_row():
    assert set(get_args(Code)) == set(KINDS)


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_row_has_its_sentences(language):
    needed = {f"findings.{code}.{key}" for code in KINDS for key in ("label", "remedy")}
    needed |= {f"findings.{code}.verdict" for code, kind in KINDS.items() if kind.family == "server"}
    assert needed - catalogue(language).keys() == set()


@pytest.mark.parametrize(
    ("stored", "current"),
    [
        ("parser.label.malformed_tag", "findings.malformed_tag.label"),
        ("verdict.server.prompt_dropped", "findings.prompt_dropped.verdict"),
        ("remedies.code_fence", "findings.code_fence.remedy"),
        ("remedies.ending.filtered", "remedies.ending.filtered"),
    ],
)
def test_a_run_stored_by_an_earlier_release_still_shows_in_chinese(stored, current):
    run = Run.model_validate({"verdict": "As it was.", "said": {"verdict": {"code": stored, "params": {}}}})
    assert shown(run.verdict, "zh") == catalogue("zh")[current]
