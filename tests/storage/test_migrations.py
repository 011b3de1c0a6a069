"""What was stored opens after the formats have moved on."""

import json
import tomllib

import pytest

from tests.storage.old_histories import old_history
from tests.support.disk import on_disk
from tests.support.samples import KEY, pair
from workbench import InputError, Preset, Run, WorkbenchError, load_preset
from workbench.capture.importing import import_text
from workbench.storage import database
from workbench.storage.preset_files import parse_preset, preset_path, save_preset
from workbench.storage.store import Filter, Store
from workbench.types import preset as presets
from workbench.types.migrations import migrated

SMOLLM2 = ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "Q4_0")
CREATE, WIDEN = "CREATE TABLE t (a); INSERT INTO t VALUES (1)", "ALTER TABLE t ADD COLUMN b"


def rows(path, migrations):
    with database.connected(path, migrations) as db:
        return db.execute("SELECT * FROM t").fetchall()


def test_a_database_takes_each_missing_step_once(tmp_path):
    steps = [CREATE, WIDEN, lambda db: db.execute("UPDATE t SET a = a + 1, b = 'x'")]
    assert rows(tmp_path / "a", steps[:1]) == [(1,)]
    assert rows(tmp_path / "a", steps) == rows(tmp_path / "a", steps) == rows(tmp_path / "new", steps) == [(2, "x")]


def test_a_step_that_fails_leaves_the_version_before_it(tmp_path):
    with pytest.raises(WorkbenchError):
        rows(tmp_path / "a", [CREATE, f"{WIDEN}; DELETE FROM t; SELECT * FROM nonesuch"])
    assert rows(tmp_path / "a", [CREATE]) == [(1,)]


def test_values_take_each_missing_step_in_order():
    steps = [lambda values: values | {"n": values["n"] + "a"}, lambda values: values | {"n": values["n"] + "b"}]
    assert [migrated({"format": found, "n": ""}, steps) for found in (1, 2, 3)] == [
        {"format": 3, "n": letters} for letters in ("ab", "b", "")
    ]
    with pytest.raises(InputError) as refused:
        migrated({"format": 4}, steps)
    assert refused.value.code == "storage.newer_format"


def test_a_record_opens_when_presets_have_gained_or_lost_a_setting():
    preset = load_preset("plain").edited({"prompt.examples": [{"input": "a"}]})
    record = Run(preset=preset, text="Hello").model_dump(mode="json")
    del record["preset"]["variables"]
    record["preset"]["prompt"]["examples"][0]["weight"] = 2
    record["preset"]["remedies"] |= {"bias": "every_token"}
    run = Run.read(json.dumps(record))
    assert (run.preset, run.text) == (preset, "Hello")
    lost = {warning.params["path"]: warning.params["value"] for warning in run.warnings}
    assert lost == {"prompt.examples.0.weight": "2", "remedies.bias": "'every_token'"}


@pytest.mark.parametrize(
    ("text", "ran_on"),
    [
        ("format = 1", SMOLLM2),
        ("format = 1\n[backend]\nmodel = 'a/b'", ("a/b", "Q4_0")),
        ("format = 1\n[backend]\nquantisation = 'F16'", (SMOLLM2[0], "F16")),
        ("format = 2", (presets.DEFAULT_MODEL, "Q8_0")),
        ("format = 2\n[backend]\nmodel = 'a/b'", ("a/b", "Q8_0")),
        ("input = 'Hello'", (presets.DEFAULT_MODEL, Preset().backend.quantisation)),
    ],
)
def test_a_preset_keeps_the_model_that_it_ran_on(text, ran_on):
    preset = parse_preset(text, "p.toml")
    for backend in (preset.backend, load_preset(save_preset(preset, "p", text)).backend):
        assert (backend.model, backend.quantisation) == ran_on
    assert tomllib.loads(preset_path("p").read_text())["format"] == preset.format == 2


def test_the_reruns_of_an_old_history_are_not_traffic():
    (call,) = import_text(pair())
    call.source = "proxy"
    rerun = Run(parent=call.id, capture=call.capture.model_copy(update={"form": "rerun"}))
    Store().save(call, rerun, Run(source="replay"))
    with old_history() as db:
        drops = [f"ALTER TABLE runs DROP COLUMN {column}" for column in ("experiment", "repairs", "said")]
        db.executescript(";".join([*drops, "DELETE FROM tags WHERE tag LIKE 'traffic:%'", "PRAGMA user_version = 1"]))
    assert [summary.id for summary in Store().summaries(Filter(traffic=True))] == [call.id]
    assert [summary.id for summary in Store().summaries() if summary.experiment] == [rerun.id]


def test_the_tickets_of_an_old_history_are_not_traffic_and_its_logs_are():
    import_text("content='Oak and' finish_reason='length'")
    import_text(pair(url="http://127.0.0.1:9/v1/chat/completions", status=201))
    logged = import_text(f"{pair()}\n{pair()}")
    with old_history() as db:
        db.execute("UPDATE records SET record = json_remove(record, '$.capture.from_log')")
        db.execute("INSERT OR IGNORE INTO tags SELECT 'traffic:True', number FROM runs")
        db.execute("PRAGMA user_version = 4")
    assert [Store().get(summary.id) for summary in Store().summaries(Filter(traffic=True))] == logged


def test_the_keys_in_an_old_history_are_taken_out(home):
    typed, plain = Run(preset=Preset(input="My key is PLACE.")), Run(preset=Preset(input="Hello"))
    Store().save(typed, plain)
    with old_history() as db:
        for table, column in (("records", "record"), ("runs", "input"), ("words", "text")):
            db.execute(f"UPDATE {table} SET {column} = replace({column}, 'PLACE', ?)", (KEY,))
        db.execute("PRAGMA user_version = 2")
    assert [summary.input for summary in Store().summaries()] == ["Hello", "My key is [key]."]
    assert (Store().get(typed.id).asked, Store().get(plain.id)) == ("My key is [key].", plain)
    assert KEY not in on_disk(home)
