"""What a check measured: how it is kept, and what it outranks."""

import json
import multiprocessing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest

from tests.support.commands import workbench
from workbench import api
from workbench.backends.server.backend import ServerBackend
from workbench.backends.server.measured import forget, keep, recall
from workbench.host.notices import notices_to
from workbench.prompt.budget import NoBudget
from workbench.types.preset import BackendSettings

FACTS = {"window": 2048, "prefill": "flags", "cap_name": "max_completion_tokens"}


@pytest.fixture
def settings(server):
    settings = BackendSettings(base_url=server.url, model="m")
    for name, value in FACTS.items():
        keep(settings, name, value)
    return settings


def prepared(settings, **changes):
    backend = ServerBackend(settings.model_copy(update=changes))
    list(backend.prepare(Event()))
    return backend


@pytest.mark.slow
def test_a_run_follows_it_and_says_how_old_it_is(server, settings):
    server.reply("Hi.")
    done = workbench("run", "plain", "--base-url", server.url, "--model", "m")
    assert "Measured by a check just now: the window holds 2,048 tokens." in done.stderr
    assert "max_tokens" not in server.requests[0]
    assert 0 < server.requests[0]["max_completion_tokens"] < 2048
    fact = recall(settings)[0]
    assert fact.age(fact.at + timedelta(days=3, hours=5)) == "3 days ago"


def test_a_prompt_that_a_measured_window_refuses_is_told_its_age(settings):
    with pytest.raises(NoBudget, match="measured just now"):
        api.run("plain", "word " * 3000, base_url=settings.base_url, model="m")


def test_it_is_for_one_server_and_model(settings):
    assert prepared(settings, model="other").model.measured == []
    assert recall(settings.model_copy(update={"base_url": f"{settings.base_url}/other"})) == []


def test_the_users_word_and_the_servers_come_first(server, settings):
    assert prepared(settings, context=999).model.window == 999
    server.route("/v1/models", {"data": [{"id": "m", "max_model_len": 4096}]})
    model = prepared(settings).model
    assert (model.window, [fact.name for fact in model.measured]) == (4096, ["prefill", "cap_name"])


def test_a_server_that_now_closes_the_turn_gets_no_prefill(server, settings):
    keep(settings, "prefill", "trailing")
    server.route("/apply-template", {"prompt": "prefill-probe<|im_end|>"})
    assert not prepared(settings, profile="llama-server").capabilities.takes_prefill


def test_another_kind_of_server_on_the_port_inherits_nothing(server, settings):
    keep(settings, "window", 2048, prepared(settings).known)
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "vllm"}]})
    assert prepared(settings).model.measured == []


def test_an_open_backend_follows_a_newer_check_and_forgetting(settings):
    backend = prepared(settings)
    keep(settings, "window", 512)
    list(backend.prepare(Event()))
    assert backend.model.window == 512
    assert (forget(settings), forget(settings)) == (True, False)
    list(backend.prepare(Event()))
    assert (backend.model.window, backend.capabilities.takes_prefill) == (None, False)


def test_the_file_is_private_and_names_no_server(settings, home):
    (file,) = home.glob("measured/*.json")
    assert (file.stat().st_mode & 0o077, file.parent.stat().st_mode & 0o077) == (0, 0)
    assert set(json.loads(file.read_text())) == {"format", "server", "model", "facts"}


@pytest.mark.parametrize(("days", "window"), [(29, 64), (31, None)])
def test_a_file_of_the_first_format_opens_and_holds_for_a_month(settings, home, days, window):
    (file,) = home.glob("measured/*.json")
    fact = {"name": "window", "value": 64, "at": (datetime.now(UTC) - timedelta(days=days)).isoformat()}
    file.write_text(json.dumps({"format": 1, "server": "", "facts": [fact]}))
    assert prepared(settings).model.window == window


@pytest.mark.parametrize("change", [{"template": "B"}, {"family": "qwen3"}, {"trained_window": 32768}])
def test_another_model_behind_the_name_inherits_nothing(settings, change):
    known = replace(prepared(settings).known, template="A", family="llama", trained_window=8192)
    keep(settings, "window", 512, known)
    assert len(recall(settings, known)) == len(FACTS)
    assert recall(settings, replace(known, **change)) == []


@pytest.mark.parametrize(
    "damage",
    [b"", b"\xff\0", b"[" * 9999, b'{"format": 2}', b'{"facts": [{"name": "window", "value": "x", "at": 0}]}'],
    ids=["empty", "binary", "deep", "newer", "bad value"],
)
def test_a_damaged_file_holds_nothing_and_is_replaced(settings, home, damage):
    (file,) = home.glob("measured/*.json")
    file.write_bytes(damage)
    assert prepared(settings).model.measured == []
    keep(settings, "window", 512)
    assert prepared(settings).model.window == 512


def test_a_home_that_cannot_be_written_is_only_a_notice(server, home):
    home.mkdir()
    (home / "measured").write_text("in the way")
    notices = []
    with notices_to(notices.append):
        keep(BackendSettings(base_url=server.url, model="m"), "window", 512)
    assert len(notices) == 1


@pytest.mark.slow
def test_processes_that_write_at_once_lose_nothing(settings):
    forget(settings)
    with multiprocessing.get_context("spawn").Pool(3) as pool:
        pool.starmap(keep, [(settings, *fact) for fact in FACTS.items()] * 10, chunksize=1)
    assert {fact.name: fact.value for fact in recall(settings)} == FACTS
