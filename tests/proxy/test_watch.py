"""`workbench watch`, with real SDKs in the watched command and a scripted server behind the proxy."""

import json
import os
import pty
import re
import select
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.proxy.test_stopping import command_with, until
from tests.support.commands import COMMAND, workbench
from tests.support.samples import REQUEST
from tests.support.servers import free_port
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.cli.watch.environment import watched_environment
from workbench.cli.watch.verdicts import tell_verdicts
from workbench.storage.store import Store

slow = pytest.mark.slow  # Each of these starts the page.

HEED_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
"""A shell starts its background jobs, such as these tests may be, with SIGINT ignored."""
THREE_SDKS = """
import anthropic, ollama, openai
asked = lambda name: [{"role": "user", "content": f"Hello from {name}"}]
print(openai.OpenAI().chat.completions.create(model="m", messages=asked("openai")).choices[0].message.content)
print(anthropic.Anthropic().messages.create(model="m", max_tokens=50, messages=asked("anthropic")).content[0].text)
print(ollama.chat(model="m", messages=asked("ollama")).message.content)
"""
ASK = """
import json, os, signal, sys, urllib.request
messages = []
def ask(text):
    messages.append({"role": "user", "content": text})
    body = json.dumps({"model": "m", "messages": messages}).encode()
    reply = json.load(urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body))
    messages.append(reply["choices"][0]["message"])
"""


def arguments(upstream, script, *options):
    return ["watch", "--upstream", upstream, *options, "--", sys.executable, "-u", "-c", script]


@contextmanager
def watching(upstream, script, *options, command=COMMAND, **popen):
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    line = [*command, *arguments(upstream, script, *options)]
    with subprocess.Popen(line, text=True, start_new_session=True, **streams | popen) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_served(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def addresses(said):
    return re.search(r"is at (\S+),", said)[1], re.search(r"go through (\S+)", said)[1]


def children(pid):
    return [int(word) for word in subprocess.check_output(["pgrep", "-P", str(pid)]).split()]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@slow
@pytest.mark.parametrize("hardship", ["none", "no /v1, a password and an HTTP proxy"])
def test_three_sdks_need_no_setting_up(server, monkeypatch, hardship):
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    if hardship != "none":
        monkeypatch.setenv("WORKBENCH_PASSWORD", "the-password-of-the-page")
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    server.reply("One.")
    blocks = [{"type": "text", "text": "Two."}]
    server.route("/v1/messages", {"type": "message", "role": "assistant", "content": blocks, "stop_reason": "end_turn"})
    third = {"role": "assistant", "content": "Three."}
    server.route("/api/chat", {"model": "m", "message": third, "done": True, "done_reason": "stop"})

    done = workbench(*arguments(server.url if hardship == "none" else server.root, THREE_SDKS))

    assert (done.returncode, done.stdout) == (0, "One.\nTwo.\nThree.\n"), done.stderr
    linked = re.findall(r"\?conversation=(\S+)", done.stderr)
    assert [Store().get(run_id).text for run_id in linked] == ["One.", "Two.", "Three."]
    assert not any(map(is_served, addresses(done.stderr)))
    assert "the-password" not in done.stderr + repr(server.seen)


@slow
def test_two_at_once_each_judge_their_own_calls(server):
    server.reply("Fine.").reply("It was going well, but", finish="length").reply("Fine again.")
    script = ASK + "print('ready')\nfor line in sys.stdin: ask(line)"
    with watching(server.url, script) as good, watching(server.url, script) as bad:
        assert good.stdout.readline() == bad.stdout.readline() == "ready\n"
        bad_start = bad.stderr.readline() + bad.stderr.readline()
        page, proxy = addresses(bad_start)
        assert httpx2.get(page, trust_env=False).status_code == 200
        _, good_said = good.communicate("Hi\n")
        _, bad_said = bad.communicate("Tell me a story\nAnd then?\n")
    assert (good.returncode, bad.returncode) == (0, 1)
    assert not {page, proxy} & set(addresses(good_said))
    assert good_said.count("?conversation=") == bad_said.count("?conversation=") == 1
    assert "2 steps" in bad_said and "try:" in bad_said and "try:" not in good_said


@slow
def test_a_failure_is_passed_on_and_a_lack_of_calls_is_explained(server):
    done = workbench(*arguments(server.url, "import sys; print(sys.argv[1:]); sys.exit(7)"), "$HOME; *", "--repair")
    assert (done.returncode, done.stdout) == (7, "['$HOME; *', '--repair']\n")
    assert "status 7" in done.stderr and "made no chat call" in done.stderr


@slow
def test_with_a_password_only_the_command_gets_through_and_no_call_is_no_success(server, monkeypatch):
    monkeypatch.setenv("WORKBENCH_PASSWORD", "the-password-of-the-page")
    with watching(server.url, "import os; print(os.environ['OLLAMA_HOST']); input()") as watch:
        given = watch.stdout.readline().strip()
        server.route("/v1/models", {"data": []})
        roots = [given, given.rpartition("/")[0], given[:-1] + "x"]
        statuses = [httpx2.get(f"{root}/v1/models", trust_env=False).status_code for root in roots]
        _, said = watch.communicate("\n")
    assert statuses == [200, 401, 401] and given not in said
    assert watch.returncode == 1


@slow
@pytest.mark.parametrize(
    ("number", "handler", "status"),
    [
        (signal.SIGINT, "signal.SIG_DFL", 130),
        (signal.SIGTERM, "lambda *_: sys.exit(0)", 143),
        (signal.SIGTERM, "signal.SIG_IGN", 137),
        (signal.SIGKILL, "signal.SIG_DFL", -9),
    ],
    ids=["sigint", "sigterm", "sigterm ignored", "sigkill"],
)
def test_a_signal_ends_everything_and_loses_no_run(server, number, handler, status):
    server.reply("Fine.")
    script = ASK + f"for number in (signal.SIGINT, signal.SIGTERM): signal.signal(number, {handler})\n"
    script += "ask('Hi'); print('asked'); sys.stdin.read()"
    command = command_with(f"{HEED_CTRL_C}; from workbench.cli.watch import program; program.GRACE_SECONDS = 0.5")
    with watching(server.url, script, "--stay", command=command) as watch:
        assert watch.stdout.readline() == "asked\n"
        started = children(watch.pid)
        watch.send_signal(number)
        assert watch.wait(60) == status
        _, said = watch.communicate()
        until(lambda: not any(map(is_alive, started)))
    assert len(started) == 3 and len(Store().summaries()) == 1 and "Traceback" not in said
    assert ("?conversation=" in said) == (number != signal.SIGKILL)


@slow
def test_at_a_terminal_ctrl_c_is_the_commands_and_then_the_page_stays(server, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    server.reply("Fine.")
    script = ASK + "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT]); print('Waiting for you')\n"
    script += "signal.sigwait([signal.SIGINT]); ask('Hi'); print(os.isatty(1))"
    keyboard, terminal = pty.openpty()
    command = command_with(f"{HEED_CTRL_C}; import fcntl, termios; fcntl.ioctl(0, termios.TIOCSCTTY, 0)")
    screen = ""

    def read_until(text):
        nonlocal screen
        while text not in screen:
            assert select.select([keyboard], [], [], 120)[0], screen
            screen += os.read(keyboard, 4096).decode()

    with watching(server.url, script, command=command, stdin=terminal, stdout=terminal, stderr=terminal) as watch:
        os.close(terminal)
        read_until("Waiting for you")
        os.write(keyboard, b"\x03")
        read_until("until you press Ctrl+C")
        link = re.search(r"open: (\S+)", screen)[1]
        assert "True" in screen and httpx2.get(link, trust_env=False).status_code == 200
        os.write(keyboard, b"\x03")
        assert watch.wait(60) == 0
    os.close(keyboard)
    assert not is_served(link)


def test_a_missing_program_is_refused_as_a_shell_would(server):
    done = workbench("watch", "--upstream", server.url, "--", "python agent.py")
    assert done.returncode == 127 and "No shell is used" in done.stderr


def test_keys_and_exempted_hosts_of_the_users_own_are_kept():
    given = {"OPENAI_API_KEY": "mine", "ANTHROPIC_AUTH_TOKEN": "mine", "HTTP_PROXY": "http://p", "NO_PROXY": "corp"}
    made = watched_environment(given, "http://127.0.0.1:1", lends_keys=True)
    assert made["OPENAI_API_KEY"] == "mine" and not {"ANTHROPIC_API_KEY", "OPENAI_AGENTS_DISABLE_TRACING"} & set(made)
    assert made["NO_PROXY"] == made["no_proxy"] == "corp,127.0.0.1,localhost"


def test_a_stand_in_key_switches_no_upload_on_and_is_not_lent_for_a_hosted_service():
    assert watched_environment({}, "http://127.0.0.1:1", lends_keys=True)["OPENAI_AGENTS_DISABLE_TRACING"] == "1"
    assert "KEY" not in json.dumps(watched_environment({}, "http://127.0.0.1:1", lends_keys=False))


def test_a_second_try_is_not_blamed_for_the_first(capsys):
    def exchange(status, response):
        body = [(0.0, json.dumps(response).encode())]
        sent = Exchange("test", "http://127.0.0.1:1/v1/chat/completions", request=REQUEST, status=status, response=body)
        return Store().save(*runs_of(sent, "proxy"))[0].id

    failed = exchange(500, {"error": {"message": "Down"}})
    answered = exchange(200, {"choices": [{"message": {"content": "Fine."}, "finish_reason": "stop"}]})
    assert tell_verdicts([answered], [], "").are_clean
    assert "1 step that this command did not make" in capsys.readouterr().err
    assert not tell_verdicts([failed, answered], [], "").are_clean
    assert not tell_verdicts([answered], ["A run was not stored."], "").are_clean
