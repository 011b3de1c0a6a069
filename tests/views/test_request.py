"""A request is shown as its messages, and those that the model never saw are marked."""

import re

import pytest

from tests.support.lossy_runs import ROUTES, fitted, step
from workbench.views.html import render
from workbench.views.report import run_report
from workbench.views.request import shown_request

FIT = {"window": 256, "seen": 200, "lost": [(1, 4)]}
RESULTS = [("price", "3 pounds"), ("stock", "Nails.")]


def losses(html):
    return re.findall(r'data-message="\d+" data-loss="(\w+)"', html)


@pytest.mark.parametrize("api", ROUTES)
@pytest.mark.parametrize(("exact", "label"), [(True, "never seen · exact"), (False, "never seen · inferred")])
def test_the_lost_messages_are_labelled_on_every_api(api, exact, label):
    html = render("prompt", run=fitted(api, step(api, *RESULTS), exact=exact, **FIT))
    assert losses(html) == ["none", "whole", "whole", "whole", "none", "none"]
    assert html.count(label) == 3 and "<code>stock</code>" in html
    assert "&lt;b&gt;Ada" in html and "<b>Ada" not in html


def test_the_lost_start_of_one_message_is_marked():
    run = fitted("chat", step("chat", ("stock", "word " * 1000)), window=256, seen=256, lost=[(0, 3)], cut_inside=3)
    cut = shown_request(run, run.rounds[0]).stretches[-1].messages[-1]
    assert cut.loss == "part" and 0.7 < cut.seen_from / len(cut.text) < 0.8
    assert "the model read from about here" in render("prompt", run=run)


def test_a_long_request_is_folded_but_for_its_edges():
    run = fitted("chat", step("chat", *RESULTS * 100), window=256, seen=200, lost=[(1, 300)])
    stretches = shown_request(run, run.rounds[0]).stretches
    assert [message.number for stretch in stretches for message in stretch.messages] == list(range(1, 403))
    unfolded = {message.number for stretch in stretches if not stretch.is_folded for message in stretch.messages}
    assert {1, 2, 300, 301, 402} <= unfolded and len(unfolded) < 20


@pytest.mark.slow
def test_a_report_marks_the_request_unless_the_prompt_is_left_out():
    run = fitted("responses", step("responses", ("secret_tool", "word " * 1000)), **FIT | {"lost": [(1, 2)]})
    report = run_report(run)
    assert losses(report) == ["none", "whole", "none", "none"] and 'data-go="#request"' in report
    private = run_report(run, with_prompt=False)
    assert not losses(private) and "secret_tool" not in private and "OLLAMA_CONTEXT_LENGTH" in private
