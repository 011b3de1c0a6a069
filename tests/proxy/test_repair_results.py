"""Only a reply that was mended counts as repaired: in History, the monitor, the counts and the terminal."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.proxy.test_proxy import counted, started
from tests.support.commands import records, workbench
from tests.support.samples import stored
from workbench.capture import monitor
from workbench.proxy.metrics import increments
from workbench.storage.store import Filter, Store
from workbench.types.diagnosis import Call, ToolCall
from workbench.types.record import Delivery, Run
from workbench.types.rounds import Ending, Round, Usage
from workbench.views.exports import export_run

OLD_HOME = Path(__file__).parents[1] / "data" / "release-2-home"
"""Written by that release's `proxy --repair`. Each run's input says how its repair went."""

QUESTION = {"model": "m", "messages": [{"role": "user", "content": "How long is the lease?"}], "max_tokens": 16}


def inputs(**wanted):
    return {run.input for run in Store().summaries(Filter(**wanted))}


def run_with(delivery):
    first = Round(text="Words.", ending=Ending(cause="complete"))
    return Run(source="proxy", outcome="text", text="Words.", verdict="Whole.", rounds=[first], delivery=delivery)


def confirmed_run():
    request = {"messages": [{"role": "user", "content": "Where is my secret parcel?"}]}
    usage = Usage(prompt_tokens=70, completion_tokens=9)
    asked = Round(request=request, text="The call alone", usage=usage, ending=Ending(cause="complete"))
    calls = [ToolCall(id="a1b2c3d4e", name="track", arguments='{"id": 7}')]
    confirmed = [Call(name="track", arguments={"id": 7})]
    return run_with(Delivery(repairs=["call_from_text"], calls=calls, confirmation=asked, confirmed=confirmed))


@pytest.mark.slow
def test_a_reply_that_stays_cut_is_a_failed_repair_everywhere(server):
    server.reply("<think>Hm.</think>A year.")
    server.reply("The lease on the flat runs for", finish="length", usage=(10, 16)).error(500, "Down", repeat=True)
    with started(server, "--repair") as proxy:
        for _ in range(2):
            proxy.client.post("/v1/chat/completions", json=QUESTION)
        logged = [proxy.stderr.readline(), proxy.stderr.readline()]
        counts = counted(proxy)
    failed, mended = stored(2)
    assert logged[0].startswith(f"{mended.id} [repaired] ") and logged[1].startswith(f"{failed.id} [repair failed] ")
    repair_counts = {name: count for name, count in counts.items() if name.startswith("repair")}
    assert repair_counts == {"repairs reasoning": 1, "repair repaired": 1, "repair failed": 1}
    for result, run, mark in (("repaired", mended, "[repaired]"), ("failed", failed, "[repair failed]")):
        (line,) = workbench("runs", "--repair", result).stdout.splitlines()
        assert line.startswith(run.id) and mark in line


def test_a_failed_repair_is_never_green_even_if_its_reply_is_usable(user, desk):
    failed = run_with(Delivery(repairs=["feedback"], failed=True))
    mended = run_with(Delivery(repairs=["markup"]))
    Store().save(failed, mended, run_with(Delivery()))
    history = desk.tabs["history"]
    user.press(history, "open", run=failed.id)
    user.type(history, repair_failed=True)
    shown = user.html()
    assert re.findall('data-row="(.*?)"', shown) == [failed.id]
    assert 'data-result="failed"' in shown and not re.search(r'class="(badge|chip|verdict) good', shown)
    user.type(history, repaired=True)
    assert re.findall('data-row="(.*?)"', user.html()) == [mended.id]


def test_a_confirmation_is_shown_and_counts_in_the_cost(user, desk):
    (run,) = Store().save(confirmed_run())
    user.press(desk.tabs["history"], "open", run=run.id)
    panel = user.html().partition('id="repair"')[2]
    assert "1 more request, 70 prompt tokens, 9 output tokens" in panel
    assert "The call alone" in panel.partition('id="confirmation"')[2] and "track {" in panel
    counts = increments(run)
    assert {("extra_tokens", "prompt", 70), ("extra_tokens", "completion", 9)} <= set(counts)
    assert counts.count(("rounds", "complete", 1)) == 2


def test_a_confirmation_is_handed_on_without_its_prompt():
    assert "secret parcel" not in export_run(confirmed_run(), "json", with_prompt=False)


def test_the_failed_repairs_of_an_old_history_stop_counting_and_its_runs_have_their_calls(home):
    shutil.copytree(OLD_HOME, home)
    assert inputs(repaired=True) == {"continued", "call from text", "retried call"}
    assert inputs(repair_failed=True) == {"stayed cut", "continuation failed", "never valid"}
    (group,) = monitor.grouped(monitor.watched(Filter()), "model")
    assert (len(group.runs), group.repaired, group.repair_failed) == (7, 3, 3)

    runs = {run.asked: run for run in stored(7)}
    assert {name: run.delivery.calls for name, run in runs.items() if run.delivery.calls} == {
        "call from text": [ToolCall(name="track", arguments='{"id": "包裹-1"}')],
        "retried call": [ToolCall(id="call_2", name="track", arguments='{"id": "PX-1"}')],
    }
    cut = runs["stayed cut"].delivery
    assert (cut.failed, cut.repairs, cut.text) == (True, ["continued"], "The lease on the flat runs for a year and")
    listed = records(workbench("runs", "--repair", "failed", "--json"))
    assert [record["delivery"]["failed"] for record in listed] == [True] * 3


def test_an_old_exported_run_opens_as_the_same_run_in_history_does(home):
    shutil.copytree(OLD_HOME, home)
    with closing(sqlite3.connect(Store().path)) as db:
        exported = [Run.read(record) for (record,) in db.execute("SELECT record FROM records ORDER BY run DESC")]
    assert exported == stored(7)
