"""Logs that are read record by record. The head and the batches are made small, so that a few calls are a large log."""

import json
import random
from threading import Event

import pytest

from benchmarks.bulk_import import FORMS, calls, pair, span, write
from tests.support import samples
from tests.support.commands import records, workbench
from tests.support.disk import on_disk
from workbench.capture.bulk import batches, layout, reading, source
from workbench.capture.bulk.records import Record, records_across_lines
from workbench.capture.importing import import_events, import_text
from workbench.diagnosis.faults import all_codes
from workbench.host.notices import notices_to
from workbench.storage.store import Store
from workbench.types.errors import InputError, innermost


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(layout, "HEAD_CHARS", 6000)
    monkeypatch.setattr(batches, "BATCH_CALLS", 3)
    monkeypatch.setattr(reading, "_STILL_OPEN", 2)
    monkeypatch.setattr(source, "_PIECE_CHARS", 500)


def summary_of(given, **more):
    *_, summary = import_events(given, **more)
    return summary


def otlp(*spans):
    opening, _, between, closing = FORMS["otlp"]
    return opening + between.join(spans) + closing


@pytest.mark.parametrize("form", FORMS)
def test_a_log_is_stored_in_batches_and_only_once(form, tmp_path):
    write(tmp_path / "log.json", form, 10)
    *progress, summary = import_events(tmp_path / "log.json")
    assert [event.calls for event in progress] == [3, 6, 9, 10]
    assert progress[-1].share == 1
    assert (summary.calls, summary.conversations, summary.clean, summary.known) == (10, 2, 10, 0)
    assert summary.all_whole and not summary.paste
    assert summary_of(tmp_path / "log.json").known == 10
    assert len(Store().summaries()) == 10


def test_a_call_has_the_same_id_in_a_short_log_and_in_a_long_one():
    lines = [samples.pair()] * 12
    short = {run.id for run in import_text("\n".join(lines[:3]))}
    long = {run.id for run in import_text("\n".join(lines))}
    assert len(long) == 12 and short < long


def test_an_array_inside_an_object_is_read_record_by_record():
    summary = summary_of('{"version": 2, "calls": [' + ",".join(map(pair, calls(10))) + "]}")
    assert (summary.calls, summary.clean, summary.paste) == (10, 10, None)


def test_a_span_that_was_exported_twice_is_one_call():
    spans = [span(call) for call in calls(4)]
    summary = summary_of(otlp(*spans, *spans))
    assert (summary.calls, summary.known) == (4, 0)


@pytest.mark.parametrize("line_of", [pair, lambda call: otlp(span(call))], ids=["pairs", "otlp"])
@pytest.mark.parametrize(
    "bad", ['{"request": {"model": oops}}', '{"resourceSpans": [{"sco', 'no"}', '{"a":' + "[" * 999]
)
def test_a_bad_line_loses_no_other(line_of, bad):
    lines = [line_of(call) for call in calls(8)]
    said = []
    with notices_to(said.append):
        summary = summary_of("\n".join([bad, *lines[:5], bad, *lines[5:]]))
    assert (summary.calls, summary.clean, summary.bad_lines) == (8, 8, 2)
    assert "1, 7" in said[0]


def test_an_array_with_an_item_on_each_line_loses_only_its_bad_item():
    lines = [pair(call) for call in calls(10)]
    lines[2] = '{"request": oops}'
    summary = summary_of("[\n" + ",\n".join(lines) + "\n]\n")
    assert (summary.calls, summary.bad_lines) == (9, 1)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_value_that_breaks_off_keeps_the_calls_before_and_is_not_whole(indent):
    text = json.dumps(json.loads(otlp(*map(span, calls(4)))), indent=indent)
    summary = summary_of(text[:-300])
    assert (summary.calls, summary.bad_lines, summary.all_whole) == (3, 1, False)


def test_streams_and_prefixed_lines_in_a_long_log_are_paired():
    entry = f"12:00:01 INFO sent {json.dumps(samples.REQUEST)}\n{samples.sse(samples.chunks())}"
    runs = import_text(entry * 8)
    assert [(run.text, run.rounds[0].request) for run in runs] == [(samples.TEXT, samples.REQUEST)] * 8


def test_a_key_stays_blanked_in_later_batches(home):
    named = samples.pair(headers={"x-api-key": "Zq81xLm0pTT4"})
    quoted = samples.pair(reply=samples.response("It is Zq81xLm0pTT4.", "stop", None))
    runs = import_text("\n".join([named, *map(pair, calls(10)), quoted]))
    assert "Zq81" not in on_disk(home) + "".join(run.model_dump_json() for run in runs)


def test_a_key_that_is_named_late_is_erased_from_earlier_batches_and_not_stored_again(home):
    quoted = samples.pair(reply=samples.response("It is Zq81xLm0pTT4.", "stop", None))
    named = samples.pair(headers={"x-api-key": "Zq81xLm0pTT4"})
    log = "\n".join([quoted, *map(pair, calls(10)), named])
    runs = import_text(log)
    assert len(runs) == 12
    assert "zq81" not in (on_disk(home) + "".join(run.model_dump_json() for run in runs)).lower()
    for _ in import_events(log):
        assert "zq81" not in on_disk(home).lower()


def test_a_key_that_a_reply_names_is_blanked_earlier_in_its_batch():
    replies = ["It is Zq81xLm0pTT4.", 'Set api_key = "Zq81xLm0pTT4".']
    lines = [samples.pair(reply=samples.response(reply, "stop", None)) for reply in replies]
    runs = import_text("\n".join([*lines, *map(pair, calls(10))]))
    assert "Zq81" not in "".join(run.model_dump_json() for run in runs)


@pytest.mark.parametrize("order", [list, reversed], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("losing", [2, 3])
def test_a_loss_is_inferred_across_batches(order, losing, monkeypatch):
    steps = list(calls(5))
    steps[losing:] = [steps[losing]._replace(prompt_tokens=60)]
    monkeypatch.setattr(batches, "BATCH_CALLS", 1)
    stored = []
    summary = summary_of(otlp(*map(span, order(steps))), on_run=stored.append)
    assert [run.text for run in stored if "prompt_dropped" in all_codes(run)] == [steps[losing].reply]
    assert [(fault.code, fault.runs) for fault in summary.faults] == [("prompt_dropped", 1)]


def test_a_stopped_import_keeps_what_it_counted_and_can_go_on():
    log = otlp(*map(span, calls(10)))
    stop = Event()
    events = import_events(log, stop)
    next(events)
    stop.set()
    *_, summary = events
    assert summary.stopped and not summary.all_whole
    assert 3 <= summary.calls == len(Store().summaries()) < 10
    assert summary_of(log).known == summary.calls


@pytest.mark.parametrize("seed", range(20))
def test_records_are_the_same_wherever_the_text_is_split(seed):
    chance = random.Random(seed)
    item = {"cost": float("nan"), "seed": 2**64, "top_p": 0.1, "text": '天 "a": NaN, }]', "data": [{"a": None}]}
    text = json.dumps({"meta": [{"b": 1}], "data": [item, item]}, ensure_ascii=False, indent=chance.choice([None, 1]))
    cuts = sorted(chance.sample(range(1, len(text)), 30))
    pieces = [(1, text[start:end]) for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert list(records_across_lines(pieces, ["data.item"])) == [Record(1, item | {"cost": None})] * 2


EVENTS = [{"timestamp": at, "level": "info", "text": "It began"} for at in range(400)]


@pytest.mark.parametrize(
    ("name", "text", "seems"),
    [
        ("", json.dumps({"resourceMetrics": []}), "otlp_metrics"),
        ("", json.dumps({"data": [{"traceID": "a", "spans": []}]}), "jaeger"),
        ("", "\n".join(map(json.dumps, EVENTS[:5])), "records"),
        ("", "\n".join(map(json.dumps, EVENTS)), "records"),
        ("", json.dumps(EVENTS, indent=1), "records"),
        ("", json.dumps({"rows": [{"said": "Hi", "finish_reason": "length"}] * 5}), "records"),
        ("settings.json", json.dumps({"theme": "dark"}), "object"),
        ("calls.csv", "prompt,reply\nHi,Hello\n", "table"),
    ],
    ids=lambda value: value[:20],
)
def test_a_structured_file_that_is_not_understood_is_refused_by_name(name, text, seems):
    with pytest.raises(InputError) as raised:
        import_text(text, name)
    assert innermost(str(raised.value))[1].params["seems"].code == f"bulk.seems.{seems}"
    assert str(raised.value).startswith(name) and not Store().summaries()


@pytest.mark.parametrize("name", ["", "reply.json"])
@pytest.mark.parametrize(
    "text", ['{"content": "Oak and", "finish_reason": "length"}', '[{"id": 1}, {"id": 2}, {"id": 3}, {"title": "Oa']
)
def test_a_snippet_of_one_reply_is_still_a_ticket(text, name):
    assert [run.outcome for run in import_text(text, name)] == ["truncated"]


@pytest.mark.slow
def test_the_command_sums_up_first_and_lists_only_faulty_runs(tmp_path):
    write(tmp_path / "trace.json", "otlp", 50)
    done = workbench("import", tmp_path / "trace.json")
    lines = done.stdout.splitlines()
    assert lines[0] == "50 calls in 10 conversations: 49 clean, 1 faulty."
    assert "cut_by_length" in lines[2] and "max_tokens" in lines[3]
    assert [line for line in lines if line.startswith("import-")] == lines[-1:]
    assert done.returncode == 1
    assert len(records(workbench("import", "-", "--json", input=(tmp_path / "trace.json").read_text()))) == 50


@pytest.mark.slow
def test_the_command_answers_a_ticket_and_takes_a_corrected_reply(tmp_path):
    (tmp_path / "ticket.txt").write_text("It stops, with finish_reason: length\n\nOak and ash\nand then the\n\nWhy?\n")
    (record,) = records(workbench("import", tmp_path / "ticket.txt", "--reply", "3-4", "--json"))
    assert record["text"] == "Oak and ash\nand then the"
    assert record["answer"]["reply"] in workbench("import", tmp_path / "ticket.txt").stdout
    assert [run.id for run in import_text(json.dumps(record))] == [record["id"]]
    assert workbench("import", tmp_path / "ticket.txt", "--reply", "3-40").returncode == 2
