"""A program written against the first release (commit dd41787): every public name, command and flag.

It passes there unchanged, and must pass on every later release. Add to it only by writing a file for a later release.
"""

import json
import threading
from typing import get_args

import httpx2
import pytest

import workbench as library
from tests.support.commands import records, serving, workbench
from tests.support.servers import free_port

TOOLS = [{"name": "track", "parameters": {"type": "object", "properties": {"code": {"type": "string"}}}}]
CALL = '<tool_call>{"name": "track", "arguments": {"code": "P1"}}</tool_call>'
CALLS = [{"name": "track", "arguments": {"code": "P1"}}]
RECORD_KEYS = {
    *("format", "id", "created", "source", "parent", "preset", "capture", "model", "verdict", "outcome", "degraded"),
    *("text", "reasoning", "tool_calls", "calls", "data", "findings", "stages", "warnings", "rounds"),
}
OPTIONS = {
    **{"profile": "vllm", "api_key_env": "MY_KEY", "context": 2048, "threads": 1, "gpu_layers": 0, "max_tokens": 9},
    **{"temperature": 0.5, "seed": 7, "stop": "END", "max_rounds": 1, "retries": 0},
}
SHIPPED = ["plain", "json-article", "tool-manual", "tool-contract", "tool-tuned"]


def ok(*arguments, status=0):
    done = workbench(*arguments)
    assert done.returncode == status, done.stderr
    return done


def lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture
def flags(server, monkeypatch):
    """Every model option that a server takes."""
    monkeypatch.setenv("MY_KEY", "key-of-the-first-release")
    named = [part for name, value in OPTIONS.items() for part in (f"--{name.replace('_', '-')}", value)]
    return ["--base-url", server.url, "--model", "m", *named, "--set", "decode.chat.top_p=0.25"]


def test_run_and_stream(server, flags):
    server.reply("The sea", finish="length", usage=(20, 9)).reply(" is wide.").reply("Hi").reply("Hi")
    options = OPTIONS | {"base_url": server.url, "model": "m", "lora": None, "settings": {"decode.chat.top_p": 0.25}}
    events = list(
        library.stream("plain", "Sea?", api_key="k" * 12, send_anyway=True, cancel=threading.Event(), **options)
    )
    run = events[-1].run
    assert isinstance(events[-1], library.Finished) and isinstance(run, library.Run)
    assert "".join(event.text for event in events if isinstance(event, library.Written)) == "The sea is wide."
    assert [event.round.kind for event in events if isinstance(event, library.RoundStarted)] == ["first", "continue"]
    ended = [event.round.ending.cause for event in events if isinstance(event, library.RoundEnded)]
    assert ended == ["max_tokens", "complete"]
    assert (run.outcome, run.usable, run.asked, run.rounds[0].kept_text) == ("text", True, "Sea?", "The sea")
    assert run.model_dump().keys() >= RECORD_KEYS
    assert library.Run.read(run.model_dump_json()).verdict == run.verdict
    sent = {"max_tokens": 9, "temperature": 0.5, "seed": 7, "stop": ["END"], "top_p": 0.25}
    assert server.requests[0].items() >= sent.items()

    preset = library.load_preset("plain").edited({"backend.base_url": server.url, "backend.model": "m"})
    assert library.run(preset, input="Hello").text == library.run(preset=preset).text == "Hi"
    assert library.Preset.checked(preset.model_dump()) == preset
    assert (preset.expects_call(), preset.profile_in_use(), preset.prompt.offered_tools()) == (False, "chat", [])


def test_the_other_names():
    kinds = library.Progress, library.RoundStarted, library.Written, library.Cleared, library.Updated
    assert {*kinds, library.RoundEnded, library.OtherChoice, library.Finished} <= set(get_args(library.Event))
    assert (library.Progress("Loading", 0.5).fraction, library.Written("text", "a").channel) == (0.5, "text")
    assert [library.load_preset(name + end).format for name in SHIPPED for end in ("", "-zh")] == [2] * 10
    assert issubclass(library.InputError, library.WorkbenchError) and str(library.InputError("mine")) == "mine"
    with pytest.raises(library.InputError):
        library.load_preset("no-such-preset")


def test_diagnose():
    found = library.diagnose(
        CALL.replace("tool_call", "go"),
        **{"finish_reason": "stop", "stop": ["END"], "tools": TOOLS, "tool_calls": None, "schema": None},
        **{"usage": {"completion_tokens": 9}, "max_tokens": 99, "reasoning": "Hm", "skip": ["code_fence"]},
        markers=["<go>", "</go>"],
    )
    assert isinstance(found, library.Diagnosis)
    assert (found.outcome, [call.model_dump() for call in found.calls], found.findings) == ("calls", CALLS, [])
    assert library.diagnose(text='{"a": 1}', schema={"type": "object"}).data == {"a": 1}


@pytest.mark.slow
def test_the_commands(server, flags, tmp_path, home):
    """One user's day. tests/data/release-1-home is what it left behind at the first release."""
    server.reply("Flour and", finish="length", usage=(20, 9)).reply(" yeast.")
    (made,) = records(ok("run", "plain", "--input", "What is in bread?", "--json", "--send-anyway", *flags))
    assert (made["text"], made["outcome"]) == ("Flour and yeast.", "text")
    assert records(ok("run", "--replay", made["id"], "--json"))[0]["text"] == made["text"]

    outputs = lines(tmp_path / "outputs.jsonl", [{"text": CALL, "tools": TOOLS, "finish_reason": "stop"}])
    assert records(ok("diagnose", outputs, "--json", "--skip", "code_fence"))[0]["calls"] == CALLS
    ok("export", "tool-contract", "--server", "llama-server", "-o", tmp_path / "deploy.json", *flags)
    assert json.loads((tmp_path / "deploy.json").read_text()).keys() >= {
        "request",
        "slot",
        "messages",
        "not_reproduced",
    }

    request = {"model": "m", "messages": [{"role": "user", "content": "Count."}], "max_tokens": 2}
    response = {"choices": [{"message": {"content": "One, two"}, "finish_reason": "length"}]}
    ticket = lines(tmp_path / "ticket.json", [{"request": request, "response": response}])
    (imported,) = records(ok("import", ticket, "--json", status=1))
    assert (imported["outcome"], imported["source"]) == ("truncated", "import")
    again = ["rerun", imported["id"], "--base-url", server.url, "--json"]
    server.reply("One, two", finish="length").reply("One, two, three.")
    assert [run["outcome"] for run in records(ok(*again, "-n", 2, status=1))] == ["truncated", "text"]
    server.reply("One, two, three.")
    assert records(ok(*again, "-n", 1, "--find-cause"))[0]["parent"] == imported["id"]

    ok("report", made["id"], "-o", tmp_path / "report.html", "--before", imported["id"], "--no-prompt")
    assert 'data-finding="cut_by_length' in (tmp_path / "report.html").read_text()
    for kind, sign in {"json": made["id"], "curl": "curl", "python": "import", "pytest": "def test_"}.items():
        ok("export-run", made["id"], "--as", kind, "--output", tmp_path / kind)
        assert sign in (tmp_path / kind).read_text()

    filters = ["--search", "bread", "--outcome", "text", "--cause", "max_tokens", "--finding", "cut_by_length"]
    listed = records(ok("runs", *filters, "--preset", "plain", "--source", "workbench", "--limit", 5, "--json"))
    assert [run["id"] for run in listed] == [made["id"]]
    assert records(ok("runs", "--model", "another", "--json")) == []
    ok("runs", "--delete", records(ok("runs", "--source", "replay", "--json"))[0]["id"])
    assert records(ok("runs", "--source", "replay", "--json")) == []

    cases = [{"input": f"Find P1, {n}", "tools": TOOLS, "calls": CALLS, "language": "en"} for n in range(12)]
    suite = lines(tmp_path / "parcels.jsonl", cases)
    server.reply(f"Sure! {CALL}", repeat=True)
    common = ["--sample", 8, "--language", "en", "--concurrency", 2, "--fresh", "--json", *flags, "--max-tokens", 99]
    gates = ["--min-format", 0, "--min-parsed", 1, "--min-correct", 1, "--max-truncated", 0]
    (report,) = records(ok("eval", "tool-contract", suite, *common, *gates, "--split", "all", "-o", tmp_path / "e.csv"))
    assert [report[key] for key in ("cases", "format_ok", "parsed", "correct")] == [8, 0, 8, 8]
    assert report["results"][0].keys() >= {"id", "outcome", "calls", "correct"}
    vary = ["--vary", "decode.tool.top_p=0.5,1", "--split", "all", "--output", tmp_path / "c.html"]
    (comparison,) = records(ok("compare", "tool-contract", suite, *vary, *common))
    assert [report["correct"] for report in comparison["reports"]] == [8, 8]
    budget = ["--name", "best", "--max-calls", 30, "--minutes", 5, "--quantise", "-o", tmp_path / "t.html"]
    ok("tune", "tool-contract", suite, *budget, *common)
    assert (home / "presets" / "best.toml").exists()

    held_out = lines(tmp_path / "held.jsonl", [{"input": "Hi", "calls": []}])
    pairs = ["-o", tmp_path / "pairs.jsonl", "--samples", 1, "--held-out", held_out, "--messages", "--concurrency", 2]
    ok("pairs", "tool-contract", suite, *pairs, *flags, "--max-tokens", 99)
    assert json.loads((tmp_path / "pairs.jsonl").read_text().split("\n")[0])["messages"][-1]["role"] == "assistant"


def test_train_and_lora_take_their_flags(tmp_path):
    """Training itself is slow, and has tests of its own."""
    flags = ["--model", "a/b", "--steps", 1, "--batch", 1, "--rank", 2, "--learning-rate", 0.1, "--seed", 1]
    assert "absent.jsonl" in ok("train", tmp_path / "absent.jsonl", "-o", tmp_path / "a.gguf", *flags, status=2).stderr
    assert "absent" in ok("run", "plain", "--model", tmp_path / "absent.gguf", "--lora", "absent.gguf", status=2).stderr


@pytest.mark.slow
def test_the_servers(server, flags):
    server.reply("Hi", repeat=True)
    with serving("proxy", "--upstream", server.url, "--port", 0, "--host", "127.0.0.1") as proxy:
        asked = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}
        answer = httpx2.post(f"{proxy.url}/v1/chat/completions", json=asked, trust_env=False).json()
        assert answer["choices"][0]["message"]["content"] == "Hi"
    (run,) = records(ok("run", "plain", "--json", *flags))
    place = ["--host", "127.0.0.1", "--port", free_port(), "--no-browser"]
    with serving("serve", "plain", *place, "--demo", "--replay", run["id"], *flags) as site:
        assert httpx2.get(site.url, trust_env=False, follow_redirects=True, timeout=60).status_code == 200
