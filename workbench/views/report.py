"""This module writes one HTML file that opens offline: a run with its fix, a conversation, or a suite's figures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from workbench.capture.answer import answer_to
from workbench.capture.rerun.faults import faults
from workbench.diagnosis.faults import is_clean
from workbench.fixes.offers import fixes
from workbench.fixes.setup.in_runs import setup_fix
from workbench.host import paths
from workbench.host.scrubber import AlreadyScrubbed, scrubbed
from workbench.messages import say
from workbench.storage.store import Filter, Store
from workbench.types.conversation import Conversation
from workbench.types.record import Run
from workbench.views.charts import run_charts
from workbench.views.conversation.private import without_prompts
from workbench.views.conversation.thread import Thread
from workbench.views.conversation.whole import with_whole_texts
from workbench.views.html import render
from workbench.views.private import to_hand_on

_MOST_CHILDREN = 100


class _Pair(NamedTuple):
    before: Run
    after: Run


def run_report(run: Run, before: Run | None = None, *, with_prompt: bool = True) -> str:
    """Returns a page that shows the run, beside `before` or else beside the run that it fixes or that fixed it."""
    pair = _Pair(before, run) if before else _with_its_fix(run)
    is_the_fix = pair and pair.after is run
    offered = [] if is_the_fix else fixes(run)[:3]
    on_the_server = None if is_the_fix else setup_fix(run)
    # The runs are replaced by their shareable copies, so that the page cannot show anything private from them.
    run = to_hand_on(run, with_prompt=with_prompt)
    inquiry = run.inquiry
    if pair:
        pair = _Pair(to_hand_on(pair.before, with_prompt=with_prompt), to_hand_on(pair.after, with_prompt=with_prompt))
        earlier_inquiry = pair.before.inquiry
        if not inquiry and earlier_inquiry and earlier_inquiry.fixed_run == run.id:
            inquiry = earlier_inquiry
    body = render(
        "report",
        run=run,
        pair=pair,
        inquiry=inquiry,
        offered=offered if with_prompt else [],
        setup_fix=on_the_server,
        answer=None if is_the_fix else answer_to(run),
        with_prompt=with_prompt,
        charts=_drawn(run_charts(run)),
    )
    return document(run.verdict, body)


def conversation_report(conversation: Conversation, *, with_prompt: bool = True) -> str:
    """Returns a page with a stored conversation's verdict, its fix, its chart and every step."""
    store = Store()

    def shareable_run(run_id: str) -> Run | None:
        run = store.find(run_id)
        return to_hand_on(run, with_prompt=with_prompt) if run else None

    # The size to set is worked out from the whole request, and quotes nothing of it but a tool's name.
    window_fix = Thread(conversation, store.find).window_fix
    if with_prompt:
        conversation = replace(conversation, steps=with_whole_texts(conversation.steps, shareable_run))
    else:
        conversation = without_prompts(conversation)
        window_fix = replace(window_fix, result=None) if window_fix else None
    thread = Thread(conversation, shareable_run)
    body = render(
        "thread/report",
        thread=thread,
        drawn_steps=thread.drawn(0, len(conversation.steps)),
        window_fix=window_fix,
        with_prompt=with_prompt,
    )
    return document(say("thread.report_title", id=conversation.id), body, with_plotly=False)


def page_of(title: str, html: str, figures: Sequence[go.Figure]) -> str:
    """Returns a page with the figures under `html`, which a template has rendered."""
    return document(title, Markup(html) + _drawn(figures))


def _with_its_fix(run: Run) -> _Pair | None:
    """Returns the run paired with the stored run that fixed it, or with the one that it fixes."""
    store = Store()
    if run.inquiry and run.inquiry.fixed_run:
        fixed = store.find(run.inquiry.fixed_run)
        if fixed:
            return _Pair(run, fixed)
    parent = store.find(run.parent) if run.parent else None
    if parent and _fixes(run, parent):
        return _Pair(parent, run)
    if run.other_inquiries and not run.inquiry:
        return None  # Its reruns rested on facts that were since corrected.
    for child in _children(run):
        if _fixes(child, run):
            return _Pair(run, child)
    return None


def _children(run: Run) -> Iterator[Run]:
    return map(Run.read, Store().records(Filter(parent=run.id), _MOST_CHILDREN))


def _fixes(after: Run, before: Run) -> bool:
    """Whether `after` shows a fix for `before`.

    The same request coming out well is luck, and no fix. So is a change with which the fault came back too.
    """
    if before.inquiry and before.inquiry.fixed_run == after.id:
        return True
    if not before.rounds or not is_clean(after):
        return False
    had_nothing_to_fix = is_clean(before) and not faults(before)
    if had_nothing_to_fix or _asks_the_same(after, before):
        return False
    repeats = (child for child in _children(before) if _was_answered(child) and _asks_the_same(child, after))
    return all(map(is_clean, repeats))


def _was_answered(run: Run) -> bool:
    return bool(run.rounds) and run.outcome != "failed" and run.rounds[-1].ending.cause != "cancelled"


def _asks_the_same(one: Run, other: Run) -> bool:
    return one.rounds[0].request == other.rounds[0].request and one.preset == other.preset


def _drawn(figures: Sequence[go.Figure]) -> Markup:
    settings = {"displayModeBar": False}
    return Markup("").join(
        Markup(figure.to_html(full_html=False, include_plotlyjs=False, config=settings, default_height="auto"))
        for figure in figures
    )


def document(title: str, body: str, *, with_plotly: bool = True) -> str:
    """Returns a whole page around `body`, which a template has rendered, with its styles inside and without keys."""
    style = "\n".join(_asset(name) for name in ("design.css", "run.css", "reproduce.css", "thread.css", "check.css"))
    page = render("document", title=title, body=Markup(body), style=Markup(style), script=Markup(_asset("js/panel.js")))
    # Plotly's script goes in last, so that it is not searched for keys.
    safe_page = scrubbed(str(page))
    plotly_script = f"<script>{get_plotlyjs()}</script>" if with_plotly else ""
    return AlreadyScrubbed(safe_page.replace("</head>", f"{plotly_script}\n</head>", 1))


def _asset(name: str) -> str:
    return (paths.ASSETS / name).read_text(encoding="utf-8")
