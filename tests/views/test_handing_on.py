"""Reports and exports, each opened or run as its receiver would."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.commands import records, workbench
from tests.support.samples import REQUEST, pair, response, searched
from tests.support.servers import Response, chunk
from workbench import api
from workbench.capture.importing import import_text
from workbench.storage.preset_files import load_preset, save_preset
from workbench.storage.store import Store
from workbench.views.exports import export_run
from workbench.views.report import run_report

AWKWARD = "</script><img src=x onerror=window.ran=1>${window.ran=1} {{7*7}} '''\"\"\" $(touch ran)\nREQUEST\n\x1b[2J"
ASKING = REQUEST | {"messages": [{"role": "user", "content": f"SECRETPROMPT {AWKWARD}"}], "user": "SECRETPROMPT"}


def executed(command, text, name, tmp_path, server, arguments=(), **variables):
    (tmp_path / name).write_text(text, encoding="utf-8")
    given = {"BASE_URL": f"{server.url}/", "API_KEY": "from-the-environment", "no_proxy": "127.0.0.1"}
    done = subprocess.run(
        [*command, name, *arguments], cwd=tmp_path, env=os.environ | given | variables, capture_output=True, text=True
    )
    assert not (tmp_path / "ran").exists() and "\x1b" not in text
    return done


def passes(text, server, monkeypatch, **variables):
    """Whether an exported test passes. It runs here, since a pytest of its own would take seconds to start."""
    with monkeypatch.context() as patch:
        for name, value in ({"BASE_URL": server.url} | variables).items():
            patch.setenv(name, value)
        exec(text, module := {})
        try:
            next(test for name, test in module.items() if name.startswith("test_"))()
        except AssertionError:
            return False
    return True


def cut_below(cap):
    def respond(body):
        is_cut = body["max_tokens"] < cap
        usage = {"completion_tokens": min(cap - 20, body["max_tokens"])}
        return Response([response("Half" if is_cut else "Whole.", "length" if is_cut else "stop", usage)])

    return respond


SCRIPTS = [("curl", ["sh"], "x.sh"), pytest.param("python", [sys.executable], "x.py", marks=pytest.mark.slow)]


@pytest.mark.parametrize(("form", "command", "name"), SCRIPTS)
@pytest.mark.parametrize("stream", [True, False])
def test_a_script_sends_the_very_request(server, tmp_path, form, command, name, stream):
    request = ASKING | {"stream": stream}
    (run,) = import_text(pair(request, url="http://127.0.0.1:9/$(touch${IFS}ran)'/v1/chat/completions"))
    server.reply("The reply")
    done = executed(command, workbench("export-run", run.id, "--as", form).stdout, name, tmp_path, server)
    assert (done.returncode, server.requests) == (0, [request]), done.stderr
    assert server.headers[0]["authorization"] == "Bearer from-the-environment"
    assert "The reply" in done.stdout


@pytest.mark.parametrize(("form", "command", "name"), SCRIPTS)
def test_a_script_keeps_variables_as_parameters_and_drops_what_only_debugging_needs(
    server, tmp_path, form, command, name
):
    preset = load_preset("plain").edited(
        {"variables": {"parcel": "PX-1", "day": "Monday"}, "input": "Is {{parcel}} due {{day}}?", "probabilities": True}
    )
    server.reply("Yes.", repeat=True)
    text = export_run(api.run(preset, base_url=server.url, model="m"), form)
    value = 'a "b" \\ $(touch ran)\n\t{{day}}'
    done = executed(command, text, name, tmp_path, server, [f"parcel={value}"], VAR_PARCEL=value)
    sent, exported = server.requests
    assert exported["messages"][-1]["content"] == f"Is {value} due Monday?", done.stderr
    assert sent.keys() - exported.keys() == {"logprobs", "top_logprobs"}


@pytest.mark.slow
def test_the_python_script_prints_what_came_of_a_dropped_stream(server, tmp_path):
    server.send(chunk("Half an"), then="sever")
    text = export_run(import_text(pair(ASKING | {"stream": True}))[0], "python")
    done = executed([sys.executable], text, "x.py", tmp_path, server)
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (1, "Half an\n", False)


@pytest.mark.parametrize("fault", ["cap", "long answer", "stop"])
def test_a_requests_test_fails_until_the_fix_that_it_names_is_applied(server, monkeypatch, fault):
    if fault == "stop":
        server.respond(
            lambda body: Response([response("Do:" if "stop" in body else "Do:\n\nIt.", "stop", None)]), repeat=True
        )
        (run,) = import_text(pair(ASKING | {"stop": ["\n\n"]}, response("Do:", "stop", None)))
    else:
        server.respond(cut_below(100 if fault == "cap" else 3000), repeat=True)
        (run,) = import_text(pair(ASKING))
    if fault == "long answer":
        searched(run, base_url=server.url)
    text = export_run(Store().get(run.id), "pytest")
    changes = shlex.split(re.search("CHANGES=(.*) pytest", text)[1])[0]
    assert [passes(text, server, monkeypatch), passes(text, server, monkeypatch, CHANGES=changes)] == [False, True]


@pytest.mark.parametrize("cap_from", ["preset", "option"])
@pytest.mark.parametrize("named_by", ["name", "path"])
def test_a_presets_test_reads_the_preset_and_passes_once_that_is_fixed(server, monkeypatch, cap_from, named_by):
    changes = {"prompt.contract": "SECRETPROMPT", "recovery.max_rounds": 0, "backend.stream": False}
    preset = load_preset("plain").edited(changes | {"decode.chat.max_tokens": 8 if cap_from == "preset" else 500})
    path = save_preset(preset, "mine")
    server.respond(cut_below(100), repeat=True)
    run = api.run("mine" if named_by == "name" else path, AWKWARD, base_url=server.url, model="m", max_tokens=8)
    text = export_run(run, "pytest")
    assert "SECRETPROMPT" not in text and not passes(text, server, monkeypatch)
    save_preset(preset.edited({"decode.chat.max_tokens": 200, "prompt.contract": "Another."}), "mine", replace=True)
    assert passes(text, server, monkeypatch)
    assert [turn["content"] for turn in server.requests[-1]["messages"]] == ["Another.", AWKWARD]


@pytest.mark.parametrize("own", [True, False], ids=["preset", "capture"])
def test_leaving_out_the_prompt_covers_every_export(server, own):
    server.respond(cut_below(100), repeat=True)
    settings = {"prompt.contract": "SECRETPROMPT", "backend.stream": False, "variables": {"name": "SECRETPROMPT"}}
    options = {"base_url": server.url, "model": "m", "max_tokens": 8, "max_rounds": 0, "settings": settings}
    run = api.run("plain", "SECRETPROMPT", **options) if own else import_text(pair(ASKING))[0]
    searched(run, base_url=server.url)
    run = Store().get(run.id)
    for with_prompt in (True, False):
        texts = [export_run(run, form, with_prompt=with_prompt) for form in ("json", "curl", "python")]
        texts.append(run_report(run, with_prompt=with_prompt))
        assert ["SECRETPROMPT" in text for text in texts] == [with_prompt] * 4
    assert "SECRETPROMPT" in export_run(run, "pytest")
    refused = workbench("export-run", run.id, "--as", "pytest", "--no-prompt")
    assert (refused.returncode, refused.stdout, "must send the prompt" in refused.stderr) == (2, "", True)


def test_a_report_is_titled_by_its_verdict_and_holds_the_cause_that_was_found(server, tmp_path):
    server.respond(cut_below(100), repeat=True)
    run, other = import_text(f"{pair()}\n{pair(ASKING)}")
    searched(run, base_url=server.url)
    workbench("report", run.id, "-o", tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"<title>{run.verdict}</title>" in html
    assert re.findall(r'<section class="card stack" id="([\w-]+)"', html) == [
        "evidence",
        "cause",
        "before-and-after",
        "fix",
    ]
    assert 'data-suspect="cap" data-result="removes"' in html
    assert "data-suspect=" not in run_report(Store().get(other.id))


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
