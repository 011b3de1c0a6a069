"""tiktoken's loader is replaced here, because the real one downloads."""

from threading import Event

import pytest
import tiktoken

from workbench.backends.server import backend, encodings

BYTES = tiktoken.Encoding(
    "o200k_base",
    pat_str=r"(?s).",
    mergeable_ranks={bytes([byte]): byte for byte in range(256)},
    special_tokens={"<|endoftext|>": 256},
)


@pytest.fixture(autouse=True)
def nothing_loaded(monkeypatch, tmp_path):
    monkeypatch.setattr(encodings, "_loads", {})
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))


def test_an_openai_model_is_counted_by_tiktoken(server, run, monkeypatch):
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: BYTES)
    server.reply("Yes.")
    budget = run(input="Say <|endoftext|>", model="gpt-4o", profile="openai").rounds[0].budget
    assert (budget.counter, budget.parts["input"]) == ("tiktoken o200k_base", len("Say <|endoftext|>"))


@pytest.mark.parametrize("hangs", [False, True])
def test_a_run_goes_on_where_the_encoding_cannot_be_had(server, run, monkeypatch, hangs):
    released = Event()

    def offline(_):
        released.wait(60 * hangs)
        raise OSError("no route")

    monkeypatch.setattr(tiktoken, "get_encoding", offline)
    monkeypatch.setattr(backend, "_ENCODING_SECONDS", 0.2)
    server.reply("Yes.")
    result = run(model="gpt-4o", profile="openai")
    released.set()
    assert (result.outcome, result.rounds[0].budget.counter) == ("text", "a rule of thumb")


def test_another_server_starts_no_download(server, run, monkeypatch):
    loaded = []
    monkeypatch.setattr(tiktoken, "get_encoding", loaded.append)
    server.reply("Yes.")
    assert (run(model="gpt-4o").outcome, loaded) == ("text", [])
