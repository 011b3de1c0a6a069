"""A real home with a history of version 7, a server check and its measurements. Every later release must open it whole.

The commands `proxy --repair`, `import --reply` and `check` made it, and a scripted server wrote the replies.
Never make it again: a new version gets a folder of its own.
"""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from workbench.backends.server import measured
from workbench.capture.corrections import roles_of
from workbench.storage import server_checks
from workbench.storage.conversations import Conversations
from workbench.storage.store import Filter, Store
from workbench.types.preset import BackendSettings
from workbench.types.record import Run

HOME = Path(__file__).parents[1] / "data" / "history-7"
STEPS = ["20261231-060158-98880115", "20261231-060159-89e08101", "20261231-060159-15a97ad0"]
REPAIRED = "20261231-060200-91248228"
TICKET = "import-c81f1b2d2a561653"
CHECK = "check-20261231-060206-49d2be9e"


@pytest.fixture(autouse=True)
def copied(home):
    shutil.copytree(HOME, home)


def lost_from(stored, opened, path=""):
    """The paths of the stored values that the opened ones lack or have changed. A later release may add keys."""
    if isinstance(stored, dict) and isinstance(opened, dict):
        absent = [f"{path}.{key}" for key in stored if key not in opened]
        kept = [key for key in stored if key in opened and key != "format"]
        return absent + [lost for key in kept for lost in lost_from(stored[key], opened[key], f"{path}.{key}")]
    if isinstance(stored, list) and isinstance(opened, list) and len(stored) == len(opened):
        return [lost for pair in zip(stored, opened, strict=True) for lost in lost_from(*pair, f"{path}[]")]
    return [] if stored == opened else [path]


def test_every_run_opens_with_all_that_was_stored():
    records = list(Store().records())
    assert len(records) == 16
    for record in records:
        assert lost_from(json.loads(record), json.loads(Run.read(record).model_dump_json())) == []


def test_the_conversation_keeps_its_steps_its_shared_text_and_its_loss():
    conversation = Conversations().get("bakery")
    assert conversation.runs == STEPS
    assert conversation.first_fault == STEPS[-1]
    assert list(conversation.steps[-1].lost) == [range(1, 3)]

    run = Store().get(STEPS[-1])
    orders = [message["content"] for message in run.rounds[0].request["messages"] if message["role"] == "user"]
    assert orders == [f"Order {number}: " + "bread " * 46 for number in range(3)]
    assert run.rounds[0].prompt_fit.lost == [(1, 3)]
    assert not run.whole


def test_the_repaired_reply_keeps_its_call_and_is_found():
    run = Store().get(REPAIRED)
    assert (run.capture.api, run.delivery.repairs) == ("responses", ["call_from_text"])
    assert [(call.name, call.arguments) for call in run.calls] == [("track_parcel", {"code": "PX-4471"})]
    assert [summary.id for summary in Store().summaries(Filter(search="parcel"))] == [REPAIRED]


def test_the_ticket_keeps_its_corrected_role():
    run = Store().get(TICKET)
    assert roles_of(run) == {(85, 132): "reply"}
    assert (run.outcome, run.text) == ("truncated", "The kettle is made of steel, and it holds about")


def test_the_check_opens_with_its_runs():
    result = server_checks.get(CHECK)
    stored = json.loads((HOME / "checks" / f"{CHECK}.json").read_text("utf-8"))
    assert lost_from(stored, json.loads(result.model_dump_json())) == []
    assert (result.named("failed"), result.named("passed")) == (["schema"], ["cap", "window", "prefill"])
    run_ids = [run_id for check in result.checks for run_id in check.runs]
    assert len(list(Store().find_each(run_ids))) == 11


def test_the_measurements_are_found_by_the_servers_address(monkeypatch):
    monkeypatch.setattr(measured, "_LIFETIME", timedelta(days=36_500))  # The file grows older than they last.
    facts = measured.recall(BackendSettings(base_url="http://127.0.0.1:39039/v1", model="m"))
    assert {fact.name: fact.value for fact in facts} == {"cap_name": "max_tokens", "window": 600, "prefill": "trailing"}
