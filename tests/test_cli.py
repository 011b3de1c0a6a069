import os
import re
import subprocess
import sys

import pytest

from tests.support.commands import records, workbench
from tests.support.servers import free_port

CHINESE = re.compile(r"[\u4e00-\u9fff]")


@pytest.mark.slow
def test_help_imports_neither_gradio_nor_llama_cpp():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "workbench", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.split("\n")}
    assert "typer" in imported and "rerun" in done.stdout
    assert not imported & {"gradio", "llama_cpp", "openai", "torch", "plotly", "scipy"}


def test_a_cut_run_prints_its_record_and_exits_with_1(tiny_gguf):
    done = workbench("run", "plain", "--model", tiny_gguf, "--max-tokens", 4, "--max-rounds", 1, "--seed", 1, "--json")
    (record,) = records(done)
    assert (done.returncode, record["outcome"]) == (1, "truncated")
    assert [round_["ending"]["cause"] for round_ in record["rounds"]] == ["max_tokens"] * 2
    (replayed,) = records(workbench("run", "--replay", record["id"], "--json"))
    assert (replayed["text"], replayed["parent"]) == (record["text"], record["id"])


def test_a_server_that_is_down_is_a_failed_run():
    done = workbench("run", "plain", "--base-url", f"http://127.0.0.1:{free_port()}/v1", "--model", "m", "--json")
    assert (done.returncode, records(done)[0]["outcome"]) == (1, "failed")


def test_escape_codes_never_reach_the_terminal(server):
    server.reply("a\x1b]0;title\x07\x9b2Jb", repeat=True)
    options = ("--base-url", server.url, "--model", "m\x1b[2J")
    for done in (workbench("run", "plain", *options), workbench("run", "plain", *options, "--json"), workbench("runs")):
        assert done.returncode == 0
        assert not {*"\x1b\x07\x9b"} & {*(done.stdout + done.stderr)}


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "nonesuch"], "preset"),
        (["run", "plain", "--model", "missing.gguf"], "backend.model"),
        (["run", "plain", "--base-url", "localhost"], "backend.base_url"),
        (["run", "plain", "--max-tokens", "0"], "max_tokens"),
        (["import", "missing.har"], "missing.har"),
        (["report", "nonesuch", "-o", "x.html"], "nonesuch"),
        (["eval", "plain", "nonesuch"], "suite"),
        (["compare", "plain", "everyday", "--vary", "heat=1,2"], "heat"),
        (["run", "plain", "--var", "a=b"], "variables"),
        (["run", "plain", "--var", "a"], "--var"),
        (["run", "plain", "--result", "a"], "--after"),
        (["run", "--after", "nonesuch", "--input", "a"], "nonesuch"),
        (["run", "plain", "--retries", "many"], "--retries"),
        (["run", "plain", "--heat"], "--heat"),
        (["report"], "RUN"),
        (["train", "missing.jsonl", "-o", "x.gguf"], "missing.jsonl"),
    ],
)
def test_bad_input_gets_one_line_that_names_it_in_the_users_language(arguments, named, monkeypatch):
    monkeypatch.setenv("WORKBENCH_LANGUAGE", "zh")
    done = workbench(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert named in done.stderr
    assert CHINESE.search(done.stderr)


def test_chinese_changes_what_is_said_and_no_record(server, monkeypatch):
    server.reply("Once <|im_end|> upon", finish="length", repeat=True)
    command = ("run", "plain", "--base-url", server.url, "--model", "m", "--max-rounds", 0)
    (english,) = records(workbench(*command, "--json"))
    monkeypatch.setenv("WORKBENCH_LANGUAGE", "zh")
    (chinese,) = records(workbench(*command, "--json"))
    assert (chinese["verdict"], chinese["findings"]) == (english["verdict"], english["findings"])
    assert not CHINESE.search(workbench("runs", "--json").stdout)
    lines = (workbench(*command).stderr + workbench("runs").stdout).splitlines()
    assert len(lines) > 6
    assert [line for line in lines if not CHINESE.search(line) or re.search(r"[a-z]+ [a-z]+ [a-z]+", line)] == []


@pytest.mark.slow
def test_a_terminal_that_lacks_a_character_still_gets_the_reply(server):
    server.reply("It is 晴.")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = workbench("run", "plain", "--base-url", server.url, "--model", "m", env=ascii_only)
    assert (done.returncode, done.stdout) == (0, "It is \\u6674.\n")
