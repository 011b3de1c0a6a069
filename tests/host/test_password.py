import asyncio
from collections import Counter

import httpx2
import pytest

from tests.support.commands import serving
from workbench.host import password
from workbench.host.password import Gate, password_for
from workbench.types.errors import InputError


@pytest.fixture
def gate(monkeypatch):
    """Its clock stands still, and it waits for nothing."""
    monkeypatch.setattr(password, "monotonic", lambda: 1000.0)
    monkeypatch.setattr(password, "_REFUSAL_SECONDS", 0)
    monkeypatch.setattr(password, "_LONGEST_WAIT_SECONDS", 0)
    return Gate("sesame")


def check(gate, guess, address="192.0.2.1", port=1, forwarded=""):
    headers = [(b"x-forwarded-for", forwarded.encode())] if forwarded else []
    return asyncio.run(gate.check({"client": (address, port), "headers": headers}, [guess.encode()]))


def test_a_password_that_is_set_applies_everywhere_and_is_needed_off_loopback(monkeypatch):
    assert password_for("localhost") is None
    with pytest.raises(InputError, match="WORKBENCH_PASSWORD"):
        password_for("0.0.0.0")
    monkeypatch.setenv("WORKBENCH_PASSWORD", "sesame")
    assert password_for("0.0.0.0") == password_for("127.0.0.1") == "sesame"


def test_a_guesser_learns_nothing_past_the_allowance_and_holds_up_nobody_else(gate, monkeypatch):
    assert check(gate, "sesame", port=2) == "admitted"
    assert [check(gate, f"guess {number}") for number in range(7)] == ["refused"] * 5 + ["too_many"] * 2
    assert check(gate, "sesame") == "too_many"
    assert check(gate, "sesame", port=2) == check(gate, "sesame", "192.0.2.2") == "admitted"
    monkeypatch.setattr(password, "monotonic", lambda: 1001.0)
    assert check(gate, "sesame") == "admitted"


def test_a_connection_loses_its_standing_with_one_wrong_guess(gate):
    check(gate, "sesame")
    assert Counter(check(gate, f"guess {number}") for number in range(20)) == {"refused": 5, "too_many": 15}


def test_no_password_or_one_outdated_password_is_not_guessing(gate, caplog):
    assert {check(gate, guess) for guess in ["", "outdated"] * 20} == {"refused"}
    assert check(gate, "sesame") == "admitted"
    assert caplog.messages == ["A wrong password came from 192.0.2.1."]


@pytest.mark.parametrize(
    ("peer", "forwarded", "logged"),
    [
        ("127.0.0.1", "192.0.2.8, 192.0.2.9", "192.0.2.9"),
        ("192.0.2.1", "192.0.2.9", "192.0.2.1"),
        ("127.0.0.1", "\x1b[2J", "?"),
        ("127.0.0.1", "2001:db8::1%any text", "2001:db8::1"),
    ],
)
def test_only_a_tunnel_on_this_machine_names_the_address(gate, caplog, peer, forwarded, logged):
    check(gate, "wrong", peer, forwarded=forwarded)
    assert caplog.messages == [f"A wrong password came from {logged}."]


def test_many_addresses_share_one_allowance_and_little_memory(gate, monkeypatch):
    monkeypatch.setattr(password, "_REMEMBERED", 10)
    answers = Counter(check(gate, "wrong", f"192.0.2.{number}") for number in range(250))
    assert 99 <= answers["refused"] <= 101
    assert len(gate._by_address) == len(gate._known_wrong) == 10


@pytest.mark.slow
def test_the_proxy_on_loopback_asks_for_the_password_and_takes_a_tunnels_name(server, monkeypatch):
    monkeypatch.setenv("WORKBENCH_PASSWORD", "open sesame")
    server.reply("One").reply("Two")
    request = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    offers = [
        {},
        {"x-workbench-token": "first-guess"},
        {"authorization": "Bearer second-guess"},
        {"authorization": "Bearer open sesame"},
        {"x-workbench-token": "open sesame", "authorization": "Bearer own-key"},
    ]
    with (
        serving("proxy", "--upstream", server.url, "--port", 0) as proxy,
        httpx2.Client(base_url=proxy.url, headers={"host": "team.example"}, trust_env=False, timeout=60) as http,
    ):
        statuses = [http.post("/v1/chat/completions", json=request, headers=offer).status_code for offer in offers]
    assert statuses == [401, 401, 401, 200, 200]
    assert [headers.get("authorization") for headers in server.headers] == [None, "Bearer own-key"]
    assert "sesame" not in str(server.headers)
    assert proxy.said.count("A wrong password came from 127.0.0.1.") == 2
    assert "guess" not in proxy.said
