"""Real files of the second release, which every later one must open whole. Granite 4.0 350M wrote the replies."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.storage.test_formats import holds
from workbench import load_preset
from workbench.messages import shown
from workbench.runs.turns import thread
from workbench.storage.preset_versions import versions
from workbench.storage.store import Filter, Store


@pytest.fixture(autouse=True)
def old_home(home):
    shutil.copytree(Path(__file__).parents[1] / "data" / "format-2", home)


def test_a_conversation_opens_whole():
    with closing(sqlite3.connect(Store().path)) as db:
        records = [json.loads(record) for (record,) in db.execute("SELECT record FROM records ORDER BY run")]
    latest, _ = Store().summaries(Filter(traffic=True))
    turns = thread(Store().get(latest.id))
    assert holds([turn.model_dump(mode="json") for turn in turns], records)
    assert [turn.outcome for turn in turns] == ["calls", "text"]
    assert shown(latest.verdict, "zh") != latest.verdict


def test_a_preset_opens_with_its_versions():
    presets = [load_preset(version.source) for version in versions("support")]
    assert [preset.variables["parcel"] for preset in presets] == ["QT-9020", "PX-4471"]
    assert load_preset("support").backend.model == "ibm-granite/granite-4.0-350m"
