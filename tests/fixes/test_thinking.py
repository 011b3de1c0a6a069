"""A fix for a model that thinks, or one that rewords the prompt, is offered only if it changes what the model reads."""

import json

import pytest

from tests.engine.test_thoughts import CAP, ONCE, TEMPLATE, serverless
from workbench import api
from workbench.capture.answer import answer_to
from workbench.capture.importing import import_text
from workbench.diagnosis.reasoning_share import reasoning_share
from workbench.fixes.offers import fixes
from workbench.messages import shown
from workbench.prompt.effect import changes_prompt
from workbench.storage.preset_files import load_preset
from workbench.views.marks import pieces

SWITCHED = (
    TEMPLATE
    + """{% if enable_thinking is false and '/think' not in messages[0].content
    or '/no_think' in messages[0].content %}<think></think>{% endif %}"""
)
WITHOUT_SYSTEM = TEMPLATE.replace("in messages %}", "in messages if message.role != 'system' %}")


def cut_while_thinking(edits):
    backend = serverless(SWITCHED).reply("<think>", "Two and", finish="length", usage=(9, CAP))
    return backend.run(load_preset("plain").edited(ONCE | edits))


def offered(run):
    return {fix.name: fix for fix in fixes(run)}


def test_the_budget_comes_first_and_then_the_switch():
    by_name = offered(cut_while_thinking({"prompt.contract": "Be brief."}))
    assert next(iter(by_name)) == "limit_thought"
    assert by_name["limit_thought"].edits == {"decode.chat.thinking": CAP // 2}
    assert by_name["no_thinking"].edits == {"decode.chat.thinking": "off"}
    assert all(shown(fix.why, "zh") != fix.why for fix in by_name.values())


@pytest.mark.parametrize(
    "edits",
    [
        {"prompt.contract": "Be brief. /think"},
        {"prompt.contract": "", "prompt.messages": [{"role": "system", "content": "/think"}]},
    ],
)
def test_where_the_system_prompt_overrules_the_switch_its_word_is_changed(edits):
    run = cut_while_thinking(edits)
    by_name = offered(run)
    assert "no_thinking" not in by_name
    assert changes_prompt(run.preset, run.preset.edited(by_name["no_think_in_prompt"].edits), run.model)


@pytest.mark.parametrize(("template", "is_offered"), [(TEMPLATE, True), (WITHOUT_SYSTEM, False)])
def test_a_new_contract_is_not_offered_where_the_template_drops_it(template, is_offered):
    preset = load_preset("plain").edited(ONCE | {"prompt.schema": '{"type": "object"}', "prompt.contract": "Help."})
    run = serverless(template).reply('Here it is: {"a": 1}').run(preset)
    assert ("json_alone" in offered(run)) == is_offered


def test_on_a_server_the_budget_closes_the_thought_which_is_shown_and_counted_once(server):
    backend = {"base_url": server.url, "model": "m", "profile": "vllm", "context": 4096}
    preset = load_preset("plain").edited(ONCE | {"backend": backend})
    thought = [{"reasoning_content": f" {number * 7919:x}"} for number in range(CAP)]
    server.reply(*thought, finish="length", usage=(30, CAP))
    budget = fixes(api.run(preset, save=False))[0]
    server.reply(*thought, finish="length", usage=(30, CAP)).reply("Yeast.", usage=(62, 3))
    run = api.run(preset.edited(budget.edits), save=False)
    labels = [piece.attributes.get("data-label") for piece in pieces(run) if not piece.text]
    assert labels == [f"Reasoning, {len(run.reasoning)} characters", "closed by the budget at 32 tokens", "Answer"]
    assert (run.text, reasoning_share(run.rounds[-1]).tokens) == ("Yeast.", 0)


@pytest.mark.parametrize(("system", "is_overruled"), [("Be brief. /think", True), ("End with </think>.", False)])
def test_a_reporter_is_told_of_a_system_prompt_that_overrules_the_switch(system, is_overruled):
    request = {"model": "m", "max_tokens": 40, "messages": [{"role": "system", "content": system}]}
    message = {"role": "assistant", "content": "", "reasoning_content": "The user asks"}
    response = {"object": "chat.completion", "choices": [{"index": 0, "finish_reason": "length", "message": message}]}
    run, *_ = import_text(f"{json.dumps(request)}\n{json.dumps(response)}")
    assert ("/no_think" in str(answer_to(run))) == is_overruled
