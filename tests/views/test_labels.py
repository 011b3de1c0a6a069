"""The page builds some codes from a name, so no search of the source would find one that the catalogue lacks."""

from typing import get_args

import pytest

from workbench.messages.catalogue import catalogue
from workbench.types.findings import Layer
from workbench.types.preset import Wording
from workbench.types.rounds import Part, Resume, RoundKind
from workbench.types.vocabulary import Cause, Outcome, StageName
from workbench.views.conversation.outlook import Outlook

NAMES = {
    "view.outcome": get_args(Outcome),
    "view.cause": get_args(Cause),
    "view.layer": get_args(Layer),
    "view.stage": get_args(StageName),
    "view.kind": get_args(RoundKind),
    "view.resumed": get_args(Resume),
    "chart.part": get_args(Part),
    "setting.prompt.wording": Wording().model_dump(),
}


def test_every_name_has_a_label():
    assert {f"{group}.{name}" for group, names in NAMES.items() for name in names} - catalogue("en").keys() == set()


@pytest.mark.parametrize(
    ("used", "window", "turn"),
    [([100, 200], 450, 5), ([100, 200, 300], 300, 3), ([100, 100], 450, None), ([100, 200], None, None)],
)
def test_the_turn_in_which_the_window_fills(used, window, turn):
    assert Outlook(used, window).fills_in == turn
