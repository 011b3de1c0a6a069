"""A fix for a model that thinks, or one that rewords the prompt, is offered only if it changes what the model reads."""

import pytest

from tests.engine.test_thoughts import CAP, ONCE, TEMPLATE, serverless
from workbench.fixes.offers import fixes
from workbench.messages import shown
from workbench.prompt.effect import changes_prompt
from workbench.storage.preset_files import load_preset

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
