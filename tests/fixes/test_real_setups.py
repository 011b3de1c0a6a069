"""The advice for a wrong set-up, given for the real llama-server and Ollama, and then applied to them."""

import re
import shlex
import subprocess
from typing import get_args

import httpx2
import pytest

from tests.support import needs
from tests.support.commands import workbench
from tests.support.ollama import running_ollama
from tests.support.servers import llama_server_with
from workbench import api
from workbench.fixes.setup import Fault, setup_advice
from workbench.fixes.setup.in_runs import setup_fix
from workbench.fixes.window import window_advice
from workbench.storage.preset_files import load_preset

pytestmark = pytest.mark.slow

TOOL = {"type": "function", "function": {"name": "tide", "parameters": {"type": "object", "properties": {}}}}
CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "tide", "arguments": {"port": "Oban"}}}
STEP = [
    {"role": "user", "content": "When?"},
    {"role": "assistant", "content": "", "tool_calls": [CALL]},
    {"role": "tool", "content": "At noon.", "tool_call_id": CALL["id"]},
]


def run_on(url):
    edits = {"backend": {"base_url": url, "model": "m"}, "recovery.retries": 0, "recovery.max_rounds": 0}
    caps = {"decode.chat.max_tokens": 4, "decode.tool.max_tokens": 4}
    return api.run(load_preset("tool-native").edited(edits | caps), save=False)


def fix_of_a_run(url):
    return setup_fix(run_on(url))


def assert_carries_the_step(prompt):
    assert re.search(r'<tools>\s*\{"type": ?"function"', prompt)
    assert re.search(r'<tool_call>\n\{"name": "tide", "arguments": \{"port": ?"Oban"\}\}\n</tool_call>', prompt)
    assert prompt.endswith("At noon.\n</tool_response><|im_end|>\n<|im_start|>assistant\n")


def test_llama_server_has_every_flag_that_is_advised():
    program = needs.program("llama-server", advice="install llama.cpp (conda-forge or Homebrew) to get llama-server")
    usage = subprocess.run([program, "--help"], capture_output=True, text=True, check=True).stdout
    flag = re.compile(r"--[a-z][a-z-]+")
    for fault in get_args(Fault):
        advice = setup_advice(fault, "llama-server")
        assert {*flag.findall(advice.text), *advice.remove} <= set(flag.findall(usage))


def test_llama_server_without_jinja(tiny_gguf, tmp_path):
    with llama_server_with(tiny_gguf, tmp_path, flags=["--no-jinja"]) as url:
        inspected = workbench("inspect", "--base-url", url)
    assert inspected.returncode == 1
    assert "refuses a request with tools" in inspected.stdout
    assert "Start llama-server with --jinja" in inspected.stderr


def test_llama_server_takes_tools_with_the_advised_template(llama_server, tiny_gguf, tmp_path):
    advice = fix_of_a_run(llama_server)
    assert advice.fault == "tools_not_in_prompt"
    with llama_server_with(tiny_gguf, tmp_path, flags=shlex.split(advice.setting)) as url:
        body = {"messages": STEP, "tools": [TOOL]}
        rendered = httpx2.post(url.replace("/v1", "/apply-template"), json=body, trust_env=False).json()
        assert_carries_the_step(rendered["prompt"])
        assert fix_of_a_run(url) is None


def test_ollama_takes_tools_with_the_advised_template(tiny_gguf, tmp_path):
    with running_ollama(tiny_gguf, tmp_path, window=2048, modelfile='TEMPLATE "{{ .Prompt }}"') as bare:
        run = run_on(f"{bare.url}/v1")
    advice = setup_fix(run)
    assert advice.fault == "messages_not_in_prompt"
    assert window_advice(run) is None
    with running_ollama(tiny_gguf, tmp_path, window=1024, modelfile=advice.setting) as mended:
        body = {"model": "m", "messages": STEP, "tools": [TOOL], "stream": False, "_debug_render_only": True}
        rendered = httpx2.post(f"{mended.url}/api/chat", json=body, trust_env=False, timeout=120).json()
        assert_carries_the_step(rendered["_debug_info"]["rendered_template"])
        assert fix_of_a_run(f"{mended.url}/v1") is None
