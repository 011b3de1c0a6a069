"""A newcomer's first run shows a real leak and its fix, with no download but the default model."""

import pytest

from tests.support.desk import User, new_desk
from workbench.diagnosis.faults import has_leak, is_clean
from workbench.host import paths
from workbench.storage.preset_files import shipped_preset
from workbench.types.preset import Preset

WIDE_MARGIN = 1.0
"""The lead in log-probability that a deciding token must have, so that another processor's rounding changes nothing."""


@pytest.mark.parametrize("name", sorted(file.stem for file in paths.PRESETS.glob("*.toml")))
def test_no_shipped_preset_needs_another_download(name):
    backend, default = shipped_preset(name).backend, Preset().backend
    assert (backend.model, backend.quantisation) == (default.model, default.quantisation)


def least_margin(run, until):
    """The closest choice between two tokens, from the start of the reply to the end of `until`."""
    written = ""
    margins = []
    for token in run.rounds[0].tokens:
        (_, best), (_, second), *_ = token.alternatives
        margins.append(best - second)
        written += token.text
        if until in written:
            return min(margins)
    raise AssertionError(f"{until} is not in {written}")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tool-manual", "tool-manual-zh"])
def test_the_first_run_leaks_and_the_first_button_mends_it(name):
    user = User(new_desk(name, settings={"probabilities": True}))
    bench = user.desk.bench
    user.press(bench, "run", wait=False)
    for job in user.desk.jobs.running:
        job.wait(600)  # The first run may have to download and convert the model.
    user.wait()
    leaky = bench.view.run
    assert has_leak(leaky), leaky.text
    assert least_margin(leaky, until="<call") > WIDE_MARGIN

    user.press(bench.view, "fix", run=leaky.id, index=0)
    mended = bench.view.run
    assert (bench.view.previous, is_clean(mended)) == (leaky, True), mended.text
    assert [(call.name, call.arguments) for call in mended.calls] == [("track_parcel", {"code": "PX-4471"})]
    assert least_margin(mended, until="</tool_call>") > WIDE_MARGIN
