"""A fault of a server's set-up gets that server's own setting, wherever the run came from."""

import json
import shlex
from typing import get_args

import pytest

from tests.support.commands import workbench
from workbench import api
from workbench.diagnosis.faults import is_clean
from workbench.fixes.offers import fixes
from workbench.fixes.remedies import remedy
from workbench.fixes.setup import Fault, Seen, setup_advice
from workbench.fixes.setup.families import call_family
from workbench.fixes.setup.in_runs import setup_fix
from workbench.fixes.setup.settings import SETTINGS
from workbench.formats.builtin import FORMATS, HERMES
from workbench.formats.call_format import SAMPLE
from workbench.formats.learning import learn
from workbench.messages import Message, shown
from workbench.storage.preset_files import load_preset
from workbench.views.report import run_report

CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
PAYLOAD = '{"name": "track_parcel", "arguments": {"code": "PX-4471"}}'
NO_JINJA = "tools param requires --jinja flag"


def play(server, profile, preset="tool-native"):
    backend = {"base_url": server.url, "model": "m", "profile": profile, "context": 4096}
    edits = {"backend": backend, "recovery.retries": 0, "recovery.max_rounds": 0}
    return api.run(load_preset(preset).edited(edits), save=False)


@pytest.mark.parametrize("server_kind", [*SETTINGS, "generic"])
def test_every_fault_has_advice_in_both_languages_that_holds_its_setting(server_kind):
    for fault in get_args(Fault):
        advice = setup_advice(fault, server_kind, Seen(model="Qwen3-8B"))
        in_chinese = shown(advice.text, "zh")
        assert in_chinese != advice.text
        assert advice.setting in advice.text
        assert advice.setting in in_chinese
        assert advice.source.startswith("https://") or not advice.setting


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.name)
def test_every_built_in_format_has_its_parser_in_vllm(form):
    assert call_family(form.write([SAMPLE]), "", "").vllm


@pytest.mark.parametrize(
    ("seen", "vllm", "sglang"),
    [
        (Seen(reply=f"<tool_call>{PAYLOAD}</tool_call>", model="Qwen3-Coder-30B"), "hermes", "qwen25"),
        (Seen(reply="<tool_call>\n<function=f>\n<parameter=a>1</parameter>"), "qwen3_coder", "qwen3_coder"),
        (Seen(reply="<tool_call>f<arg_key>a</arg_key>"), "glm45", "glm45"),
        (Seen(reply='{"name": "f", "parameters": {}}'), "llama3_json", "llama3"),
        (Seen(reply='[f(a="b")]'), "pythonic", "pythonic"),
        (Seen(template="[TOOL_CALLS]", model="qwen"), "mistral", "mistral"),
        (Seen(model="deepseek-ai/DeepSeek-V3.1"), "deepseek_v31", "deepseekv31"),
        (Seen(model="openai/gpt-oss-20b"), "openai", "gpt-oss"),
    ],
)
def test_the_tool_parser_follows_the_reply_then_the_template_then_the_name(seen, vllm, sglang):
    assert setup_advice("calls_not_parsed", "vllm", seen).setting.endswith(f"choice --tool-call-parser {vllm}")
    assert setup_advice("calls_not_parsed", "sglang", seen).setting == f"--tool-call-parser {sglang}"


@pytest.mark.parametrize(
    ("reply", "parser"),
    [("<think>Hm.</think>Yes", "qwen3"), ("Hm.</think>Yes", "deepseek_r1"), ("[THINK]Hm.[/THINK]Yes", "mistral")],
)
def test_reasoning_in_a_runs_answer_gets_the_parser_for_its_markers(server, reply, parser):
    server.reply(reply)
    assert setup_fix(play(server, "vllm", "plain")).setting == f"--reasoning-parser {parser}"


def test_llama_server_gets_its_own_template_back_or_one_that_teaches_calls():
    foreign = setup_advice("tools_not_in_prompt", "llama-server", Seen(template=CHATML, end_token="<|end_of_text|>"))
    assert foreign.setting == "--jinja"
    assert "--chat-template" in foreign.remove

    own = setup_advice("tools_not_in_prompt", "llama-server", Seen(template=CHATML, end_token="<|im_end|>"))
    taught = learn(shlex.split(own.setting)[-1])
    assert taught.takes_tools
    assert taught.calls.sample == HERMES.sample


@pytest.mark.parametrize(
    ("model", "line"),
    [
        ("m/granitehybrid", 'PARAMETER stop "<|end_of_text|>"'),
        ("llama3.1:8b", 'PARAMETER stop "<|eot_id|>"'),
        ("gemma3:4b", "<start_of_turn>model"),
        ("qwen3:4b", "<think>{{ .Thinking }}</think>"),
        ("qwen3-coder:30b", "PARSER qwen3-coder"),
    ],
)
def test_a_modelfile_is_in_the_models_own_markers(model, line):
    assert line in setup_advice("tools_refused", "ollama", Seen(model=model)).setting


def test_no_template_is_made_up_for_a_model_whose_turns_are_not_known():
    assert setup_advice("tools_refused", "ollama", Seen(model="deepseek-r1:7b/qwen2")).setting == ""
    leak = Seen(model="phi3", reply="Hi.<|end|>")
    assert setup_advice("turn_not_ended", "ollama", leak).setting == 'PARAMETER stop "<|end|>"'


@pytest.mark.parametrize(
    ("status", "message", "setting"),
    [
        (500, NO_JINJA, "--jinja"),
        (
            400,
            '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
            "--enable-auto",
        ),
        (
            400,
            "registry.ollama.ai/library/gemma3:4b does not support tools",
            'TEMPLATE """{{ if or .System .Tools }}<start_of_turn>',
        ),
    ],
)
def test_a_refusal_of_tools_names_its_server_and_setting(server, status, message, setting):
    server.error(status, message, repeat=True)
    run = play(server, "generic")
    advice = setup_fix(run)
    assert setting in advice.text
    assert remedy(run.findings[0], run) == advice.text
    assert fixes(run)[0].edits["prompt.tools_in"] == "system"
    assert "Fix on the server" in run_report(run)


@pytest.mark.parametrize("reply", ["Tomorrow.", "Models write <think> and </think> around thoughts."])
def test_a_reply_in_words_is_not_laid_on_the_server(server, reply):
    server.reply(reply)
    assert setup_fix(play(server, "vllm")) is None


@pytest.mark.slow
def test_a_pasted_ticket_gets_the_flag(tmp_path):
    error = {"error": {"code": 500, "message": NO_JINJA, "type": "server_error"}}
    (tmp_path / "ticket.txt").write_text(f"Every call fails:\nopenai.InternalServerError: Error code: 500 - {error}")
    (tmp_path / "body.json").write_text(json.dumps(error))
    for name in ("ticket.txt", "body.json"):
        done = workbench("import", tmp_path / name)
        assert "Start llama-server with --jinja" in done.stdout + done.stderr


@pytest.mark.parametrize("fault", ["calls_not_parsed", "reasoning_in_answer"])
def test_a_parser_that_is_not_known_is_no_setting_to_copy(fault):
    advice = setup_advice(fault, "vllm", Seen(model="m"))
    assert advice.setting == ""
    assert "-parser" in advice.text
    assert advice.source in advice.text


@pytest.mark.parametrize(
    "kind", ["generic", "local", "hosted", "llama-server", "vllm", "sglang", "ollama", "lm-studio"]
)
def test_parser_advice_that_an_earlier_release_stored_shows_in_chinese(kind):
    assert shown(Message("Old words.", f"advice.{kind}.parser", {}), "zh") != "Old words."


@pytest.mark.parametrize("tools_are_shown", [True, False])
def test_a_run_is_clean_only_if_its_tools_reached_the_model(server, tools_are_shown):
    server.reply("Tomorrow.")
    run = play(server, "vllm")
    request = run.rounds[0].request
    run.rounds[0].prompt = json.dumps(request if tools_are_shown else request["messages"][-1])
    assert is_clean(run) == tools_are_shown


@pytest.mark.slow
def test_inspect_exits_1_for_a_server_whose_template_drops_the_tools(server):
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "llamacpp"}]})
    server.route("/props", {"chat_template": CHATML, "default_generation_settings": {"n_ctx": 4096}})
    server.route("/apply-template", {"prompt": "<|im_start|>user\nHello.<|im_end|>"})
    server.route("/tokenize", {"tokens": [1, 2, 3]})
    done = workbench("inspect", "m", "--base-url", server.url)
    assert (done.returncode, "leaves the tools out" in done.stderr) == (1, True)
