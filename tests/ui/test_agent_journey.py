"""An agent's developer goes from a wrong answer to the setting that mends it, with every part real."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support import shop_agent
from tests.support.commands import serving
from tests.support.ollama import running_ollama
from tests.support.servers import free_port
from workbench.storage.conversations import Conversations

SMALL_WINDOW = 512
FIRST_TURN = "My dog is called Biscuit."
TURNS = [FIRST_TURN, "Call get_stock.", "Call get_prices.", "What is my dog called?"]

# The tiny model was not trained on tools, so its template teaches them by example.
EXAMPLES = [
    ("Call get_hours.", '{"name": "get_hours", "arguments": {}}'),
    ("Result: Nine to five.", "Done."),
    ("My colour is red.", "Your colour is red."),
    ("Call get_address.", '{"name": "get_address", "arguments": {}}'),
    ("Result: 4 Mill Lane.", "Done."),
    ("What is my colour?", "Your colour is red."),
]
TEMPLATE = """<|im_start|>system
{{ .System }}{{ range .Tools }}
{{ .Function.Name }}: {{ .Function.Description }}{{ end }}<|im_end|>
EXAMPLES{{ range .Messages }}{{ if eq .Role "user" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ else if eq .Role "tool" }}<|im_start|>user
Result: {{ .Content }}<|im_end|>
{{ else if eq .Role "assistant" }}<|im_start|>assistant
{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls -}}
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
GREEDY = ["top_k 1", "repeat_penalty 1", "num_predict 48", "stop <|im_end|>"]


def modelfile():
    turns = [
        f"<|im_start|>user\n{ask}<|im_end|>\n<|im_start|>assistant\n{reply}<|im_end|>\n" for ask, reply in EXAMPLES
    ]
    template = TEMPLATE.replace("EXAMPLES", "".join(turns))
    return "".join(f"PARAMETER {parameter}\n" for parameter in GREEDY) + f'TEMPLATE """{template}"""'


@contextmanager
def proxied_ollama(gguf, folder, window):
    with (
        running_ollama(gguf, folder, window, modelfile()) as ollama,
        serving("proxy", "--upstream", ollama.url, "--port", free_port()) as proxy,
    ):
        yield proxy.url


def last_answer(proxy_url):
    environment = os.environ | {"OPENAI_BASE_URL": f"{proxy_url}/v1", "OPENAI_API_KEY": "none"}
    command = [sys.executable, "-P", shop_agent.__file__, *TURNS]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_from_an_agents_wrong_answer_to_the_setting_that_mends_it(page, site, tiny_gguf, tmp_path):
    page.goto(f"{site.url}/?tab=history")
    expect(page.locator("#how-to-begin")).to_contain_text("workbench watch --upstream URL -- COMMAND")
    rows = page.locator("tr[data-conversation]")

    with proxied_ollama(tiny_gguf, tmp_path, SMALL_WINDOW) as url:
        assert "Biscuit" not in last_answer(url)
        # Nobody touches the page. Four turns and two tool results make six steps.
        expect(rows).to_contain_text(["6 steps"])
    # The row starts with the step that lost, though an earlier one may have come near the window.
    expect(rows.get_by_role("button", name=re.compile(r"^Step 5 lost .* the user's first request"))).to_be_visible()
    rows.get_by_role("button", name="6 steps").click()
    steps = page.locator("tr.folded .badge")
    expect(steps).to_have_class(["badge good"] * 4 + ["badge bad"] * 2)

    rows.get_by_role("button", name="Step 5 lost").click()
    expect(page.locator("#step-5")).to_have_class("bad")
    expect(page.locator("#thread .message.lost").first).to_contain_text(FIRST_TURN)
    page.locator("#step-5 [data-action=open]").click()
    page.locator("#results .verdict [data-action=show_lost]").click()
    lost = page.locator("#details [data-message]:not([data-loss=none])")
    expect(lost.first).to_contain_text(FIRST_TURN)
    variable, size = page.locator("#conversation .setting").inner_text().split()[0].split("=")
    assert variable == "OLLAMA_CONTEXT_LENGTH"

    page.get_by_role("button", name="All of History").click()
    with proxied_ollama(tiny_gguf, tmp_path, int(size)) as url:
        assert "Biscuit" in last_answer(url)
        expect(rows.locator(".unfold")).to_have_text(["6 steps", "6 steps"])
    expect(rows.locator(".badge")).to_have_class(["badge good", "badge bad"])
    mended = Conversations().get(rows.first.get_attribute("data-conversation"))
    assert [(step.window, list(step.lost)) for step in mended.steps] == [(int(size), [])] * 6
