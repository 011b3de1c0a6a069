"""What users really bring is read, and what is past a limit is refused, both within 2 GB of memory."""

import itertools
import json
import resource

import pytest

from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, TEXT, URL, chunks, sse
from tests.support.servers import Response, chunk
from workbench import diagnose

MB = 2**20
SLOW_PATTERN, BAIT = "^(a|aa)+$", "a" * 80 + "!"


def capped(*arguments):
    return workbench(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2048 * MB, 2048 * MB)))


def test_a_har_of_100_mb_is_read(tmp_path):
    # One emoji makes Python keep four bytes for each character of the file.
    script = {"request": {"url": "http://127.0.0.1:9/app.js"}, "response": {"content": {"text": "😀" + "f(x);" * MB}}}
    chat = {
        "request": {"url": URL, "postData": {"text": json.dumps(REQUEST)}},
        "response": {"status": 200, "content": {"text": sse(chunks())}},
    }
    with (tmp_path / "page.har").open("w", encoding="utf-8", newline="\r\n") as file:
        json.dump({"log": {"entries": [script] * 20 + [chat]}}, file, ensure_ascii=False, indent=2)
    (record,) = records(capped("import", tmp_path / "page.har", "--json"))
    assert (record["text"], record["outcome"]) == (TEXT, "truncated")


@pytest.mark.parametrize(
    ("arguments", "name", "limit"),
    [
        (["import"], "a.har", "128 MB"),
        (["run"], "a.toml", "4 MB"),
        (["diagnose"], "a.jsonl", "32 MB"),
        (["eval", "plain"], "a.csv", "8 MB"),
        (["train", "-o", "unused.gguf"], "a.jsonl", "256 MB"),
        (["export-run"], "a.json", "256 MB"),
    ],
)
def test_a_huge_file_is_refused_with_its_limit(arguments, name, limit, tmp_path):
    with (tmp_path / name).open("wb") as file:
        file.truncate(3000 * MB)
    done = capped(*arguments, tmp_path / name)
    assert done.returncode == 2 and limit in done.stderr


@pytest.mark.parametrize(
    ("arguments", "name", "start"),
    [
        (["import"], "a.json", '{"request": {"messages": '),
        (["run"], "a.toml", "input = "),
        (["diagnose"], "a.jsonl", '{"text": "", "tools": '),
        (["eval", "plain"], "a.jsonl", '{"input": '),
        (["train", "-o", "unused.gguf"], "a.jsonl", '{"prompt": '),
    ],
)
def test_deep_nesting_is_refused(arguments, name, start, tmp_path):
    (tmp_path / name).write_text(start + "[" * MB + "]" * MB)
    done = capped(*arguments, tmp_path / name)
    assert done.returncode == 2 and "nested too deeply" in done.stderr


@pytest.mark.parametrize(
    ("part", "said"),
    [(chunk("".join(map(str, range(5000)))), "4,000,000 characters"), (b"x" * MB, "line of the response")],
    ids=["text", "one line"],
)
def test_a_stream_that_never_ends_is_given_up(server, part, said):
    server.respond(lambda _: Response(itertools.repeat(part)))
    done = capped("run", "plain", "--base-url", server.url, "--model", "m", "--json")
    (record,) = records(done)
    assert done.returncode == 1 and said in record["rounds"][-1]["ending"]["evidence"]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"items": {"pattern": SLOW_PATTERN}}, [BAIT]),
        ({"items": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW_PATTERN}}, [BAIT]),
        ({"patternProperties": {SLOW_PATTERN: {}}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW_PATTERN: {}}}, {BAIT: 1}),
        ({"unevaluatedProperties": False, "allOf": [{"patternProperties": {SLOW_PATTERN: {}}}]}, {BAIT: 1}),
    ],
)
def test_no_pattern_hangs_a_check(schema, value):
    result = diagnose(json.dumps(value), finish_reason="stop", schema=schema)
    assert result.outcome == "invalid" and "took too long" in result.findings[0].message


@pytest.mark.parametrize(
    ("value", "fault"),
    [({"x.1": 1, "enum": "a"}, None), ({"x.1": "a"}, "not of type"), ({"x.1": 9}, "maximum"), ({"y": 1}, "'^x'")],
)
def test_timed_patterns_still_decide_which_properties_fit(value, fault):
    patterns = {"^x": {"type": "integer"}, r"\d$": {"maximum": 5}}
    schema = {"properties": {"enum": {"pattern": "a"}}, "patternProperties": patterns, "additionalProperties": False}
    result = diagnose(json.dumps(value), finish_reason="stop", schema=schema)
    assert fault in result.findings[0].message if fault else result.outcome == "data"


def test_a_reference_is_never_fetched(server):
    server.route("/schema", {"type": "object"})
    result = diagnose("{}", finish_reason="stop", schema={"$ref": f"{server.root}/schema"})
    assert result.outcome == "invalid" and "does not point inside" in result.findings[0].message
    assert not server.seen
