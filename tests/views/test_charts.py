"""The Budget charts of a recorded run: 212 prompt tokens, cut at a cap of 64, and ended by 4 more."""

import pytest

from workbench.host import paths
from workbench.types.record import Run
from workbench.views.charts import growth_chart, window_chart


@pytest.fixture
def run():
    return Run.model_validate_json((paths.ASSETS / "recorded" / "first-screen.json").read_bytes())


def test_the_parts_of_each_round_fill_the_window(run):
    assert [sum(tokens) for tokens in zip(*(bar.x for bar in window_chart(run).data), strict=True)] == [8192, 8192]


def test_growth_shows_its_numbers_without_one_label_on_another(run):
    cap, window = growth_chart(run).data
    assert [label for label in cap.text if label] == ["64 / 64", "4 / 64"]
    assert not any(window.text) and "280 / 8,192" in window.name
