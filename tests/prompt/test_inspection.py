"""`workbench inspect`, and a preset held against its model's own format."""

import json

import pytest

from tests.formats.templates import JSON_SHAPE, THOUGHT, chat
from tests.parsing.dialect_samples import TOOLS
from tests.support.commands import workbench
from workbench.prompt.inspection import inspect_format
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo

TEMPLATE = chat(JSON_SHAPE.calls, THOUGHT)
CALL = '{"name": "list_alarms", "arguments": {}}'
CONTRACT = f"Be brief.\n\nTools:\n{{tools}}\n\nCall: <tool_call>[{CALL}]</tool_call>\nEnd with </tool_call>."
LISTING = Preset().edited(
    {
        "prompt.contract": CONTRACT,
        "prompt.tools": json.dumps(TOOLS),
        "prompt.call.as_list": True,
        "prompt.examples": [
            {"input": "Alarms?", "output": f"<tool_call>[{CALL}]</tool_call>"},
            {"input": "Sing.", "output": "<tool_call>[]</tool_call>"},
        ],
        "remedies.prefill": "<tool_call>",
    }
)


def inspected(*arguments):
    done = workbench("inspect", *arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_template_file_a_checkpoint_and_a_server_give_one_report(tmp_path, server):
    (tmp_path / "chat_template.jinja").write_bytes(TEMPLATE.encode("utf-8-sig"))
    (tmp_path / "config.json").write_text("{}")
    server.route("/props", {"chat_template": TEMPLATE, "default_generation_settings": {"n_ctx": 4096}})
    report = inspected(tmp_path / "chat_template.jinja")
    assert report == {
        "takes_tools": True,
        "takes_system": True,
        "example": JSON_SHAPE.write(("tool_name", {"parameter": "value"})),
        "several": True,
        "reasoning": ["<muse>", "</muse>"],
        "end_of_turn": "<|done|>",
        "problems": [],
    }
    assert inspected(tmp_path) == inspected("--base-url", server.url) == report
    assert '  {"name": "tool_name"' in workbench("inspect", tmp_path).stdout


def test_what_cannot_be_inspected_is_one_line(tmp_path, server):
    (tmp_path / "broken.jinja").write_text("{% if %}")
    for arguments in ([], [tmp_path / "broken.jinja"], [tmp_path / "absent.jinja"], ["--base-url", server.url]):
        done = workbench("inspect", *arguments)
        assert (done.returncode, done.stdout, done.stderr.count("workbench: ")) == (2, "", 1), arguments


def test_a_real_model_file_and_its_server_agree(tiny_gguf, llama_server):
    report = inspected(tiny_gguf)
    assert (report["takes_tools"], report["example"], report["end_of_turn"]) == (False, None, "<|im_end|>")
    done = workbench("inspect", "--base-url", llama_server, "--json")
    assert (done.returncode, json.loads(done.stdout)) == (1, report)


def test_each_contradiction_is_named_and_the_edits_end_them_all():
    model = ModelInfo(template=TEMPLATE)
    report = inspect_format(LISTING, model)
    assert [said.code.removeprefix("prompt.") for said in report.contradictions] == [
        *("asks_other_format", "contract_shows_other", "examples_show_other", "prefill_is_other")
    ]
    edited = LISTING.edited(report.edits)
    assert edited.prompt.contract.startswith("Be brief.\n\nCall: {call}\nEnd with ")
    assert (edited.prompt.call.format, "tool_call>" in edited.prompt.contract) == ("native", False)
    assert [[call.name for call in example.calls] for example in edited.prompt.examples] == [["list_alarms"], []]
    assert edited.prompt.examples[1].output
    after = inspect_format(edited, model)
    assert (after.contradictions, after.edits) == ([], {})


@pytest.mark.parametrize("template", [None, chat(), "{% if %}"])
def test_without_a_format_to_use_there_is_a_problem_and_no_edit(template):
    report = inspect_format(LISTING, ModelInfo(template=template))
    assert (len(report.problems), report.contradictions, report.edits) == (1, [], {})
