import random
from zoneinfo import ZoneInfo

import pytest

from tests.support.samples import pair, response
from workbench.capture import monitor
from workbench.capture.importing import import_text
from workbench.storage.store import Filter, Store, Summary
from workbench.views.trends import MEASURES, trend_chart


def summaries(cut, whole, model="small"):
    runs = import_text(f"{pair()}\n{pair(reply=response('Done.', 'stop', {'completion_tokens': 2}))}")
    first, second = (Summary.of(run)._replace(model=model) for run in runs)
    return [first] * cut + [second] * whole


def test_the_warning_needs_over_five_in_a_hundred():
    assert not monitor.alarms(summaries(5, 95), "model")
    assert not monitor.alarms(summaries(50, 49), "model")
    (alarm,) = monitor.alarms(summaries(6, 94), "model")
    assert alarm.params == {"name": "small", "share": 0.06, "calls": 100, "limit": 5}
    assert monitor.alarms(summaries(1, 19), "model", 0.01, 20)


def test_neither_experiments_nor_a_filter_on_cut_calls_change_the_rate():
    cut, whole = import_text(f"{pair()}\n{pair(reply=response('Done.', 'stop', None))}")
    Store().save(cut.model_copy(update={"id": "rerun", "experiment": True}))
    for wanted in (Filter(), Filter(outcome="truncated"), Filter(cause="max_tokens"), Filter(search="ready")):
        assert {run.id for run in monitor.watched(wanted)} == {cut.id, whole.id}
    assert monitor.watched(Filter(model="another")) == []


def test_a_log_is_traffic_and_a_ticket_is_not():
    logged = import_text(f"{pair()}\n{pair(reply=response('Done.', 'stop', None))}")
    import_text("content='Oak and' finish_reason='length'")
    import_text(pair(reply=response("Another")))
    import_text(pair())  # A call of the log stays one when it is also pasted alone.
    assert len(Store().summaries()) == 4
    assert {run.id for run in monitor.watched(Filter())} == {run.id for run in logged}


def test_a_chart_is_in_local_time():
    runs = [summaries(1, 0)[0]._replace(created="2026-01-05T20:30:00+00:00")]
    assert trend_chart(runs, "cut", "model", ZoneInfo("Asia/Shanghai")).data[0].x == ("01-06 04:30",)


def test_cut_answers_count_as_longer_than_they_seem():
    chance = random.Random(1)
    lengths = [(chance.randint(1, 1000), chance.choice([300, 5000])) for _ in range(4000)]
    length, _ = monitor.covering_length([(min(true, cap), true > cap) for true, cap in lengths])
    assert 984 <= length <= 996


def test_where_the_cap_hides_the_long_answers_it_says_so():
    suggestion = monitor.Group("", summaries(30, 70)).suggested_cap()
    assert (suggestion.code, suggestion.params) == (
        "history.cap.unknown",
        {"cap": 32, "share": pytest.approx(0.3), "length": 16},
    )


def test_charts_show_the_rate_and_keep_names_as_text():
    runs = summaries(1, 3, model="<a href=x>m</a>")
    (line,) = trend_chart(runs, "cut", "model").data
    assert (line.y, line.name) == ((0.25,), "&lt;a href=x&gt;m&lt;/a&gt;")
    assert all(trend_chart(runs, measure, "preset").data for measure in MEASURES)
