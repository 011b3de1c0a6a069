"""What runs share is stored once, comes out whole, and goes with the last run that holds it."""

import json
import random
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from importlib.resources import files

import pytest

from tests.support.commands import workbench
from tests.support.disk import on_disk
from tests.support.samples import KEY, REQUEST, response
from workbench import InputError, Preset
from workbench.capture.importing import import_text
from workbench.host.scrubber import Scrubber
from workbench.storage.ages import parse_age
from workbench.storage.record_parts import parts_of
from workbench.storage.store import Filter, Store
from workbench.types.record import Capture, Run
from workbench.types.rounds import Round

TABLES = ("runs", "records", "shared", "tags", "searched", "conversations", "steps", "step_records", "step_keys")


def prose(seed, words=200):
    chance = random.Random(seed)
    return " ".join(chance.randbytes(3).hex() + chance.choice(["", "", "", ".\n"]) for _ in range(words))


TOOLS = [{"name": f"tool_{number}", "description": prose(-number, 60)} for number in range(1, 31)]
TURNS = [{"role": ("user", "assistant")[number % 2], "content": prose(number)} for number in range(60)]


def sent(**request):
    return Run(rounds=[Round(request=request)])


def rendered(turns):
    return "".join(f"<|{turn['role']}|>\n{turn['content']}" for turn in turns)


def echoing(turns):
    echo = f"data: {json.dumps({'response': {'instructions': prose('system', 900), 'tools': TOOLS}})}\n\n"
    return Run(rounds=[Round(request={"input": turns}, raw=f"{echo}data: {len(turns)}\n\n{echo}")])


STEPS = {
    "chat": lambda turns: sent(messages=turns, tools=TOOLS),
    "gemini": lambda turns: sent(contents=[{"parts": [{"text": turn["content"]}]} for turn in turns]),
    "one long prompt": lambda turns: sent(prompt=rendered(turns)),
    "a new start at each step": lambda turns: sent(messages=[{"content": f"It is {len(turns)} o'clock"}, *turns]),
    "the last turns only": lambda turns: sent(messages=turns[-30:]),
    "echoed tools": echoing,
    "echoed token ids": lambda turns: Run(
        rounds=[
            Round(
                raw=json.dumps({"context": [int(word[:4], 16) for word in rendered(turns).split() if word[0] != "<"]})
            )
        ]
    ),
    "the Bench, in two rounds": lambda turns: Run(
        preset=Preset().edited({"prompt.messages": turns}),
        rounds=[Round(request={"messages": turns}, prompt=rendered(turns) + end) for end in ("", "Go on")],
    ),
}


def rows():
    with Store().reading() as db:
        return {table: db.execute(f"SELECT count(*) FROM {table}").fetchone()[0] for table in TABLES}


@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_conversation_takes_space_by_its_text_and_comes_out_whole(step):
    Store().save(Run())
    empty = Store().path.stat().st_size
    runs = Store().save(*(step(TURNS[:count]) for count in range(2, 61, 2)))
    records = [run.model_dump_json() for run in runs]
    assert Store().path.stat().st_size - empty < 5 * len(json.dumps(TURNS))
    assert list(Store().records(limit=30)) == records[::-1]
    assert list(Store().find_each([runs[3].id, "unknown", runs[0].id])) == [runs[3], runs[0]]


def any_value(chance, depth=0):
    texts = ["},{", "\\n", "\n", '"tools": [', '"prompt":"', "}]", "\0", "天气", " ", ",", '"', "x" * 5000, "1e400"]
    kind = chance.randrange(7 if depth < 3 else 3)
    if kind == 0:
        return chance.choice([None, True, 1, 1.0, -0.0, 1e21, 2**70, float("inf"), [], {}])
    if kind < 3:
        return "".join(chance.choices(texts, k=chance.randrange(12)))
    if kind < 5:
        return [any_value(chance, depth + 1) for _ in range(chance.randrange(6))]
    names = chance.sample(["raw", "rounds", "prompt", "request", "z", "a", "\0", ""], chance.randrange(6))
    return {name: any_value(chance, depth + 1) for name in names}


def test_any_record_comes_out_byte_for_byte_and_leaves_nothing_behind():
    chance = random.Random(24)
    rounds = [
        Round(request={"prompt": any_value(chance), "b": any_value(chance)}, raw=str(any_value(chance, 3)))
        for _ in range(60)
    ]
    runs = Store().save(*(Run(rounds=[round_], laid_over={"a": any_value(chance)}) for round_ in rounds))
    chance.shuffle(runs)
    while runs:
        assert sorted(Store().records()) == sorted(run.model_dump_json() for run in runs)
        assert Store().delete(run.id for run in runs[:20]) == 20
        del runs[:20]
    assert rows() == dict.fromkeys(TABLES, 0)


def test_a_body_of_unclosed_echoes_is_kept_as_it_is():
    body = '"tools": [' * 50_000
    assert json.loads(b"".join(parts_of({"raw": body}))) == {"raw": body}


def test_deleting_erases_what_no_other_run_holds(home):
    private = {"role": "user", "content": f"qzx天机密 {prose('private', 3000)}"}
    kept, gone = Store().save(sent(messages=TURNS), sent(messages=[*TURNS, private]))
    Store().update(gone.id, lambda run: run.warnings.append("its own reply"))
    traces = ["qzx天机密", "天机密".encode().hex()[2:], private["content"].split()[1500], "its own reply"]
    assert all(trace in on_disk(home) for trace in traces)
    before = Store().path.stat().st_size
    # An open connection keeps the write-ahead log from going by itself.
    with closing(sqlite3.connect(Store().path)) as other:
        other.execute("SELECT 1 FROM runs").fetchall()
        Store().update(gone.id, lambda run: run.warnings.append("changed"))
        Store().delete([gone.id])
        assert [trace for trace in traces if trace in on_disk(home)] == []
    assert Store().path.stat().st_size < before
    assert (Store().get(kept.id), Store().summaries(Filter(search="qzx"))) == (kept, [])


def test_a_replaced_run_leaves_no_text():
    (run,) = Store().save(sent(messages=TURNS[:9]))
    before = rows()
    Store().save(run.model_copy(update={"rounds": sent(messages=TURNS[20:]).rounds}))
    Store().save(run)
    assert rows()["shared"] == before["shared"]


def test_a_reader_gets_whole_runs_while_they_are_deleted():
    runs = Store().save(sent(messages=TURNS[:9]), sent(messages=TURNS[9:]))
    reading = Store().find_each(run.id for run in runs)
    first = next(reading)
    with closing(sqlite3.connect(Store().path)) as db, db:
        db.execute("DELETE FROM shared")
    assert [first, *reading] == runs


def test_a_search_needs_whole_words_and_not_only_their_trigrams():
    whole, _ = Store().save(Run(text="Die STRASSE abcde"), Run(text="abcd bcde"))
    assert [summary.id for summary in Store().summaries(Filter(search="ABCDE"))] == [whole.id]
    assert [summary.id for summary in Store().summaries(Filter(search="straße di"))] == [whole.id]


def test_a_search_sees_the_start_and_end_of_a_long_prompt_until_it_is_deleted():
    prompts = [f'{prose(1, 1300)} Früh"天气 {prose(2, 3000)} {late}\0 {prose(3, 1300)}' for late in ("yak", "zebu")]
    first, second = Store().save(*(sent(prompt=prompt) for prompt in prompts))

    def found(search):
        return [summary.id for summary in Store().summaries(Filter(search=search))]

    assert found('FRÜH"天') == found("天气") == [second.id, first.id]
    assert found("früh yak") == [first.id]
    Store().save(second)
    Store().delete([first.id])
    assert (found("früh zebu"), found("yak")) == ([second.id], [])
    Store().delete([second.id])
    assert rows() == dict.fromkeys(TABLES, 0)
    with Store().reading() as db:
        assert db.execute("SELECT rowid FROM trigrams(?)", (b"zeb".hex(),)).fetchall() == []


def test_the_dictionary_that_stored_runs_need_never_changes():
    dictionary = files("workbench.storage").joinpath("usual_record.txt").read_bytes()
    assert sha256(dictionary).hexdigest() == "2be800a0dd804a441ced1194a66c427535df24d4b7cd453f97c243bdf1d44556"


def test_a_key_is_blanked_in_messages_that_were_harmless_before():
    messages = [*TURNS, {"role": "user", "content": "Use plum7pie4tart"}, *TURNS]
    (first,) = Store().save(sent(messages=messages))
    (known,) = Store().save(sent(messages=messages), scrubber=Scrubber("plum7pie4tart"))
    labelled = sent(messages=[*messages, {"content": f"password: plum7pie4tart and {KEY}"}])
    labelled.capture = Capture()
    told = [Store().save(labelled)[0] for _ in range(2)]
    assert "plum7pie4tart" in first.model_dump_json()
    assert all(run.rounds[0].request["messages"][60]["content"] == "Use [key]" for run in (known, *told))
    assert all(KEY not in run.model_dump_json() for run in told)


def aged(days):
    return Run(created=datetime.now(UTC) - timedelta(days=days))


def test_runs_are_deleted_by_when_they_were_made():
    young, _, _ = Store().save(aged(29), aged(31), aged(400))
    assert Store().delete_older_than(parse_age("99999999w")) == 0
    assert Store().delete_older_than(parse_age("30d")) == 2
    assert [summary.id for summary in Store().summaries()] == [young.id]


def test_an_imported_run_is_as_old_as_its_log_says():
    entry = {"request": REQUEST, "response": response()}
    import_text(json.dumps(entry | {"timestamp": "2020-01-01T00:00:00Z"}))
    (undated,) = import_text(json.dumps(entry | {"response": response("Other", name="chatcmpl-2")}))
    assert Store().delete_older_than(parse_age("30d")) == 1
    assert [summary.id for summary in Store().summaries()] == [undated.id]


@pytest.mark.parametrize("age", ["", "30", "d", "0d", "-1d", "1M", "1y", "nand", "1e3d", "9" * 30 + "d", "٣d"])
def test_a_bad_age_is_refused(age):
    with pytest.raises(InputError) as refused:
        parse_age(age)
    assert refused.value.code == "storage.not_an_age"


@pytest.mark.slow
def test_the_command_deletes_by_age_and_refuses_what_could_delete_too_much():
    Store().save(aged(0), aged(2))
    for arguments in (["1"], ["1d", "--model", "m"]):
        refused = workbench("runs", "--delete-older-than", *arguments)
        assert refused.returncode == 2 and "--delete-older-than" in refused.stderr
    assert len(Store().summaries()) == 2
    assert "Deleted 1 run." in workbench("runs", "--delete-older-than", "36h").stderr


CHURNING = """
from tests.storage.test_shared_text import TURNS, Store, sent
for count in range(2, 40):
    (run,) = Store().save(sent(messages=TURNS[:count]))
    assert Store().get(run.id) == run
    assert Store().delete([run.id]) == 1
"""


@pytest.mark.slow
def test_processes_store_and_delete_the_same_text_at_once():
    processes = [subprocess.Popen([sys.executable, "-c", CHURNING]) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert rows() == dict.fromkeys(TABLES, 0)
