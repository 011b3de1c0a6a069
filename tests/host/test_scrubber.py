"""No key reaches the store, a file or the terminal, and what is sent keeps it."""

import json
from collections import deque
from urllib.parse import quote

import pytest
from plotly.offline import get_plotlyjs

import workbench as product
from tests.support.commands import records, workbench
from tests.support.disk import on_disk
from tests.support.samples import KEY, REQUEST, URL, pair, response
from workbench.capture.importing import import_text
from workbench.host.files import write_text
from workbench.host.scrubber import Scrubber, remember, scrubbed
from workbench.messages import say, shown
from workbench.storage.preset_files import load_preset, save_preset
from workbench.storage.store import Store
from workbench.views.report import page_of

SHAPELESS = "Zq81xLm0/pTT4+vv"


@pytest.fixture(autouse=True)
def no_key_in_use(monkeypatch):
    monkeypatch.setattr("workbench.host.scrubber._keys_in_use", deque())


@pytest.mark.parametrize("key", [KEY, SHAPELESS], ids=["by its shape", "in use"])
def test_a_key_typed_anywhere_is_sent_and_kept_nowhere(server, home, monkeypatch, key):
    monkeypatch.setenv("MY_KEY", SHAPELESS)
    server.reply("Fine.", repeat=True)
    settings = {"prompt.contract": f"Use {key}", "prompt.template_args.note": key, "backend.extra.user": key}
    flags = [part for path, value in settings.items() for part in ("--set", f"{path}={value}")]
    flags += ["--base-url", server.url, "--model", f"m-{key}", "--api-key-env", "MY_KEY", "--profile", "vllm"]
    ran = workbench("run", "plain", "--input", f"密钥是{key}。", *flags, "--json")
    assert json.dumps(server.requests[0]).count(key) == 5
    run_id = records(ran)[0]["id"]
    assert "[key]" in workbench("presets", "plain", "--save-as", "mine", *flags).stderr
    workbench("export-run", run_id, "--as", "pytest", "-o", home / "test_it.py")
    printed = [ran, workbench("runs", "--json"), workbench("runs"), workbench("export", "plain", *flags)]
    assert [done.returncode for done in printed] == [0] * 4
    assert key not in on_disk(home) + "".join(done.stdout + done.stderr for done in printed)
    assert load_preset("mine").prompt.contract == "Use [key]"


def test_a_key_in_the_extra_fields_is_blanked_wherever_it_turns_up(server, home):
    server.error(401, f"{SHAPELESS} has expired")
    extra = {"gateway": {"api_key": SHAPELESS}, "eos_token": "<|end_of_text_1|>", "session_id": "chat-20260101"}
    run = product.run("plain", base_url=server.url, model="m", settings={"backend.extra": extra})
    assert server.requests[0]["gateway"] == {"api_key": SHAPELESS}
    assert Store().get(run.id).preset.backend.extra == extra | {"gateway": {"api_key": "[key]"}}
    assert SHAPELESS not in on_disk(home) + run.model_dump_json() + shown(run.verdict, "zh")
    server.reply("Fine.")
    assert "runs.key_was_removed" in [warning.code for warning in product.run(run.preset).warnings]


def test_an_evaluation_keeps_and_prints_no_key(server, home, tmp_path):
    server.reply("Fine.")
    (tmp_path / "cases.jsonl").write_text(json.dumps({"input": f"Is {KEY} right?"}))
    flags = ("--base-url", server.url, "--model", "m", "--set", f"backend.extra.auth_token={SHAPELESS}")
    done = workbench("eval", "plain", tmp_path / "cases.jsonl", *flags, "--json")
    assert (records(done)[0]["parsed"], server.requests[0]["auth_token"]) == (1, SHAPELESS)
    assert [key for key in (KEY, SHAPELESS) if key in on_disk(home) + done.stdout] == []


def test_a_key_in_a_path_is_not_stored(home):
    preset = load_preset("plain").edited({"backend.base_url": f"http://127.0.0.1:9/{KEY}/v1"})
    assert load_preset(save_preset(preset, "mine", f"# {KEY}\n")).backend.base_url == "http://127.0.0.1:9/[key]/v1"
    assert KEY not in on_disk(home)


def test_a_key_that_a_cut_splits_is_blanked_and_the_spans_still_hold(server, home):
    server.reply("The key is ", KEY[:9], finish="length")
    server.reply(KEY[9:], " as asked.<|im_end|>")
    run = product.run("plain", base_url=server.url, model="m", profile="vllm")
    stored = Store().get(run.id)
    assert run.text == f"The key is {KEY} as asked.<|im_end|>"
    assert KEY[9:] not in on_disk(home)
    (leak,) = (found for found in stored.findings if found.code == "special_token_leak")
    assert stored.text[leak.start : leak.end] == "<|im_end|>"
    assert "".join(round_.kept_text for round_ in stored.rounds) == stored.text


def test_the_headers_of_an_mcp_tool_are_not_stored(home):
    headers = {"X-Acme-Access": SHAPELESS, "Authorization": "hunter", "Accept": "application/json"}
    (run,) = import_text(pair(REQUEST | {"tools": [{"type": "mcp", "server_label": "a", "headers": headers}]}))
    blanked = headers | {"X-Acme-Access": "[key]", "Authorization": "[key]"}
    assert Store().get(run.id).rounds[0].request["tools"][0]["headers"] == blanked
    assert SHAPELESS not in on_disk(home)


def test_a_key_from_one_entrys_header_is_blanked_in_anothers_message(home):
    def entry(text, headers):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]})
        request = {"url": URL, "headers": headers, "postData": {"text": body}}
        return {"request": request, "response": {"status": 200, "content": {"text": json.dumps(response())}}}

    entries = [entry(f"Is {SHAPELESS} right?", []), entry("Hello", [{"name": "api-key", "value": SHAPELESS}])]
    assert sorted(run.asked for run in import_text(json.dumps({"log": {"entries": entries}}))) == [
        "Hello",
        "Is [key] right?",
    ]
    assert SHAPELESS not in on_disk(home)


@pytest.mark.parametrize("others", [0, 300])
def test_every_spelling_of_a_known_key_is_blanked(others):
    scrubber = Scrubber(SHAPELESS)
    scrubber.learn_headers({f"x-{number}-key": f"other-key-{number:06}" for number in range(others)})
    spellings = [quote(SHAPELESS, safe=""), SHAPELESS.replace("/", "\\/"), SHAPELESS.replace("+", "\\u002B")]
    assert scrubber.text(" ".join(spellings)) == "[key] [key] [key]"


def test_a_message_keeps_its_code_without_the_key():
    clean = scrubbed(say("common.about", subject="a", problem=KEY))
    assert (clean.code, shown(clean, "zh")) == ("common.about", "a：[key]")


def test_ordinary_content_is_left_as_it_is():
    tools = [{"name": "log_in", "parameters": {"properties": {"password": {"type": "string", "default": "x"}}}}]
    preset = load_preset("plain").edited(
        {
            "input": "Is my task-management-app sk-learn-compatible? My password: hunter2024. Set API_KEY=YOUR_KEY.",
            "prompt.tools": json.dumps(tools),
            "prompt.examples": [{"calls": [{"name": "log_in", "arguments": {"request": {"password": "hunter2024"}}}]}],
            "variables": {"token": "abc123456789xyz"},
        }
    )
    assert scrubbed(preset) is preset


def test_a_report_loses_a_key_that_its_chart_script_also_spells_and_keeps_the_script(tmp_path):
    remember(key := "0123456789abcdef")
    write_text(tmp_path / "report.html", page_of(f"Title {key}", f"<p>{key}</p>", []))
    before, script, after = (tmp_path / "report.html").read_bytes().decode().partition(get_plotlyjs())
    assert key in script and key not in before + after
    assert "<p>[key]</p>" in after
