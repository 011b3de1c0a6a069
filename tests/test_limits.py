"""What users really bring is read, and what is past a limit is refused, both within 2 GB of memory."""

import itertools
import json
import resource

import pytest

from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, TEXT, URL, chunks, sse
from tests.support.servers import Response, chunk

MB = 2**20

pytestmark = pytest.mark.slow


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
        (["eval", "plain"], "a.csv", "64 MB"),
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
