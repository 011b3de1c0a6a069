"""Reports and exports, each opened or run as its receiver would."""

import json
import os
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, pair, response
from workbench import api
from workbench.capture.importing import import_text
from workbench.storage.store import Store
from workbench.views.exports import export_run

AWKWARD = "</script><img src=x onerror=window.ran=1>${window.ran=1} {{7*7}} '''\"\"\" $(touch ran)\nREQUEST\n\x1b[2J"
ASKING = REQUEST | {"messages": [{"role": "user", "content": f"SECRETPROMPT {AWKWARD}"}], "user": "SECRETPROMPT"}


def executed(command, text, name, tmp_path, server):
    (tmp_path / name).write_text(text, encoding="utf-8")
    environment = os.environ | {"BASE_URL": server.url, "API_KEY": "from-the-environment", "no_proxy": "127.0.0.1"}
    done = subprocess.run([*command, name], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert not (tmp_path / "ran").exists() and "\x1b" not in text
    return done


@pytest.mark.parametrize(("form", "command", "name"), [("curl", ["sh"], "x.sh"), ("python", [sys.executable], "x.py")])
@pytest.mark.parametrize("stream", [True, False])
def test_a_script_sends_the_very_request(server, tmp_path, form, command, name, stream):
    request = ASKING | {"stream": stream}
    (run,) = import_text(pair(request, url="http://127.0.0.1:9/$(touch${IFS}ran)'/v1/chat/completions"))
    server.reply("The reply")
    done = executed(command, workbench("export-run", run.id, "--as", form).stdout, name, tmp_path, server)
    assert (done.returncode, server.requests) == (0, [request]), done.stderr
    assert server.headers[0]["authorization"] == "Bearer from-the-environment"
    assert "The reply" in done.stdout


@pytest.mark.parametrize("own", [True, False], ids=["preset", "capture"])
def test_the_regression_test_fails_until_the_fault_is_gone(server, tmp_path, own):
    server.reply("Half", finish="length").reply("Half", finish="length").reply("Whole.")
    run = api.run("plain", AWKWARD, base_url=server.url, model="m", max_rounds=0)
    text = export_run(run if own else import_text(pair(ASKING))[0], "pytest")
    statuses = [
        executed([sys.executable, "-m", "pytest"], text, "test_x.py", tmp_path, server).returncode for _ in "12"
    ]
    assert statuses == [1, 0]


def test_a_local_run_exports_as_a_chat_request(tiny, server, tmp_path):
    server.reply("Hi")
    executed(["sh"], export_run(api.run(tiny), "curl"), "x.sh", tmp_path, server)
    assert (server.requests[0]["messages"][-1]["content"], server.requests[0]["max_tokens"]) == (tiny.input, 12)


def test_the_record_imports_again_whole(tiny, tmp_path):
    run = api.run(tiny, AWKWARD, max_rounds=2, settings={"probabilities": True})
    workbench("export-run", run.id, "-o", tmp_path / "run.json")
    Store().delete([run.id])
    assert records(workbench("import", tmp_path / "run.json", "--json")) == [
        json.loads(run.model_dump_json()) | {"source": "import"}
    ]


def test_a_report_of_a_bare_body_opens_offline_and_runs_no_model_text(page, tmp_path):
    (run,) = import_text(json.dumps(response(AWKWARD) | {"model": AWKWARD}))
    workbench("report", run.id, "-o", tmp_path / "report.html")
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".js-plotly-plot .bars").first).to_be_visible()
    expect(page.locator("#output [data-finding~=cut_by_length]")).to_be_visible()
    assert page.locator("#output").text_content() == AWKWARD
    assert (page.evaluate("window.ran"), len(asked)) == (None, 1)


def test_a_report_can_leave_out_the_prompt_on_both_sides_of_a_fix(llama_server, tmp_path):
    settings = {"prompt.contract": "SECRETPROMPT", "decode.chat.stop": ["."]}
    options = {"base_url": llama_server, "model": "m", "temperature": 0, "max_rounds": 0, "settings": settings}
    cut = api.run("plain", "SECRETPROMPT. What is the capital of France?", max_tokens=1, **options)
    assert workbench("rerun", cut.id, "--max-tokens", 200).returncode == 0
    for flags, shown in (([], True), (["--no-prompt"], False)):
        workbench("report", cut.id, "-o", tmp_path / "report.html", *flags)
        html = (tmp_path / "report.html").read_text(encoding="utf-8")
        assert "Before and after the fix" in html
        assert ("SECRETPROMPT" in html) == shown
