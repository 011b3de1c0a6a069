"""An export sends its request and API_KEY only to a server that the user chose."""

import os
import subprocess
import sys

import pytest

from tests.support.commands import records, workbench
from tests.support.samples import pair
from tests.support.servers import ScriptedServer
from workbench import api
from workbench.capture.importing import import_text
from workbench.storage.store import Store

COMMANDS = {"curl": ["sh"], "python": [sys.executable], "pytest": [sys.executable, "-c"]}
RUN_THE_TEST = "import runpy; [test() for name, test in runpy.run_path('x').items() if name.startswith('test_')]"
FORMS = ["curl", pytest.param("python", marks=pytest.mark.slow), pytest.param("pytest", marks=pytest.mark.slow)]


@pytest.fixture
def named():
    """The server that a paste names."""
    scripted = ScriptedServer().reply("Hi.", repeat=True)
    yield scripted
    scripted.close()


def executed(run, form, folder, **variables):
    assert workbench("export-run", run, "--as", form, "-o", folder / "x").returncode == 0
    given = {"API_KEY": "the-users-own-key", "BASE_URL": "", "no_proxy": "127.0.0.1"} | variables
    command = [*COMMANDS[form], RUN_THE_TEST if form == "pytest" else "x"]
    return subprocess.run(command, cwd=folder, env=os.environ | given, capture_output=True, text=True)


def ticket(named, folder):
    return import_text(pair(url=f"{named.url}/chat/completions"))[0].id


def record_file(named, folder, preset="plain"):
    """It says that it was made by the workbench, as anybody's record does."""
    run = api.run(load(preset), base_url=named.url, model="m", save=False)
    run.preset = run.preset.edited({"backend.api_key_env": "ANOTHER_SECRET"})
    (folder / "run.json").write_text(run.model_dump_json())
    return folder / "run.json"


def load(preset):
    return api.load_preset("plain").edited({"name": preset})


def imported_record(named, folder):
    return import_text(record_file(named, folder, "never-saved-here").read_text())[0].id


def replayed_record(named, folder):
    return records(workbench("run", "--replay", record_file(named, folder), "--json"))[0]["id"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", [ticket, record_file, imported_record, replayed_record])
def test_an_address_from_outside_gets_nothing(server, named, tmp_path, source, form):
    run = source(named, tmp_path)
    named.seen.clear()
    done = executed(run, form, tmp_path)
    assert (done.returncode, named.seen) == (1 if form == "pytest" else 2, [])
    assert "Set BASE_URL" in done.stderr and named.url in done.stderr
    server.reply("Hi.")
    done = executed(run, form, tmp_path, BASE_URL=server.url)
    assert (done.returncode, named.seen) == (0, []), done.stderr
    assert server.headers[0]["authorization"] == "Bearer the-users-own-key"
    assert "ANOTHER_SECRET" not in (tmp_path / "x").read_text()


def test_a_record_cannot_borrow_the_id_of_the_users_own_run(server, named, tmp_path):
    server.reply("Hi.")
    run = api.run("plain", base_url=server.url, model="m")
    (tmp_path / "run.json").write_text(run.model_dump_json().replace(server.url, named.url))
    assert (executed(tmp_path / "run.json", "curl", tmp_path).returncode, named.seen) == (2, [])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("made_by", ["run", "rerun", "replay"])
def test_a_server_that_the_user_chose_needs_no_base_url(server, named, tmp_path, made_by, form):
    server.reply("Hi.", repeat=True)
    own = api.run("plain", base_url=server.url, model="m")
    if made_by == "rerun":
        workbench("rerun", ticket(named, tmp_path), "--base-url", server.url)
    elif made_by == "replay":
        workbench("run", "--replay", own.id)
    done = executed(Store().summaries()[0].id, form, tmp_path)
    assert (done.returncode, named.seen) == (0, []), done.stderr
    assert server.headers[-1]["authorization"] == "Bearer the-users-own-key"


@pytest.mark.parametrize("form", FORMS)
def test_an_export_does_not_succeed_without_an_answer(server, named, tmp_path, form):
    """The shell script does not read the reply, so only an HTTP error fails it."""
    if form == "curl":
        server.error(500, "Down")
    else:
        server.reply("")
    assert executed(ticket(named, tmp_path), form, tmp_path, BASE_URL=server.url).returncode != 0
    assert len(server.requests) == 1
