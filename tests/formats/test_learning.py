"""What is learnt from a chat template, and what is refused."""

import json
import re

import pytest

from tests.formats.templates import JSON_SHAPE, SHAPES, THOUGHT, VALUE, chat, each, envelope, members
from tests.parsing.dialect_samples import TOOLS, calls_of, codes_of
from workbench import InputError, diagnose
from workbench.formats.builtin import FORMATS
from workbench.formats.learning import learn
from workbench.formats.templates import sandbox
from workbench.types.diagnosis import Call

PAY = ("pay_bill", {"payee": "Ada 水", "amount": 1200})
MAIL = ("send_mail", {"to": "li", "urgent": True, "copies": ["a", 2]})
CALLS = [Call(name=name, arguments=arguments) for name, arguments in (PAY, MAIL)]


def problems(template):
    return [problem.code.removeprefix("formats.") for problem in learn(template).problems]


def read(text, template):
    found = diagnose(text, tools=TOOLS, finish_reason="stop", template=template)
    return found.outcome, calls_of(found), codes_of(found)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_a_learnt_format_writes_what_its_template_writes(shape):
    taught = learn(shape.template)
    written = taught.calls.write(CALLS).replace("call0000", "id")
    assert written == shape.write(PAY, MAIL)
    assert (taught.calls.several, taught.takes_tools, taught.takes_system) == (True, True, True)
    assert (taught.end_of_turn, taught.reasoning, taught.problems) == ("<|done|>", None, ())
    assert "tool_name" in taught.example


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.name)
def test_each_built_in_format_reads_what_it_writes(form):
    count = 2 if form.several else 1
    assert read(form.write(CALLS[:count]), None) == ("calls", [PAY, MAIL][:count], set())


def test_a_template_that_allows_one_call():
    refusal = "{% if calls | length > 1 %}{{ raise_exception('One call') }}{% endif %}"
    assert not learn(chat(refusal + JSON_SHAPE.calls)).calls.several
    assert not learn(chat("{% set call = calls[0] %}" + envelope())).calls.several


def test_a_template_that_wants_arguments_as_text():
    template = chat(each("{{ '<|a|>' + call.function.name + '<|b|>' + call.function.arguments + '<|z|>' }}"))
    assert learn(template).calls.write(CALLS[:1]) == '<|a|>pay_bill<|b|>{"payee": "Ada 水", "amount": 1200}<|z|>'


def test_markers_beside_a_safe_value_are_not_escaped():
    template = chat(each("{{ '<|a|>' + call.function.name + '<|b|>' + call.function.arguments | tojson | safe }}"))
    assert learn(template).calls.each.opener == "<|a|>{name}<|b|>"


@pytest.mark.parametrize("style", ["[[{}]]", "<<{}>>", "⟦{}⟧", "@@{}@@", "[{}]"])
def test_markers_in_any_brackets(style):
    def restyled(text):
        return re.sub(r"<\|(\w+)\|>", lambda marker: style.format(f"my_{marker[1]}"), text)

    shape = next(shape for shape in SHAPES if shape.name == "numbered")
    assert read(restyled(shape.write(PAY, MAIL)), restyled(shape.template)) == ("calls", [PAY, MAIL], set())


def test_a_template_that_writes_only_the_id():
    template = chat(each("<|a|>{{ call.id }}<|b|>{{ call.function.arguments | tojson }}<|z|>"))
    assert read("<|a|>functions.list_alarms:7<|b|>{}<|z|>", template) == ("calls", [("list_alarms", {})], set())


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("{{ value | tojson }}", '"a < b"'),
        ("{{ value | e }}", "a &lt; b"),
        ("{{ '<![CDATA[' ~ value ~ ']]>' if value is string and '<' in value else value }}", "<![CDATA[a < b]]>"),
    ],
)
def test_a_template_that_escapes_its_values(value, written):
    template = chat(each('<do name="{{ call.function.name }}">' + members(f"<in {{{{ key }}}}>{value}</in>") + "</do>"))
    reply = f'<do name="pay_bill"><in payee>{written}</in></do>'
    assert learn(template).calls.write([Call(name="pay_bill", arguments={"payee": "a < b"})]) == reply
    assert read(reply, template) == ("calls", [("pay_bill", {"payee": "a < b"})], set())


@pytest.mark.parametrize(
    ("instruction", "reply"),
    [
        ("Reply with <|tool_call|> followed by a JSON list of tools.", "<|tool_call|>[CALL]"),
        ('Write:\n<ask>\n{"name": <function-name>, "arguments": <args>}\n</ask>', "<ask>\nCALL\n</ask>"),
        ('Use <ask>[{"name": "f", "arguments": {}}, ...]</ask>', "<ask>[CALL]</ask>"),
    ],
)
def test_a_format_that_is_only_described(instruction, reply):
    template = "{% if tools %}" + instruction + "{% endif %}" + chat()
    reply = reply.replace("CALL", json.dumps({"name": PAY[0], "arguments": PAY[1]}, ensure_ascii=False))
    assert learn(template).calls.write(CALLS[:1]) == reply
    assert read(reply, template) == ("calls", [PAY], set())
    assert problems(template) == ["only_describes"]


@pytest.mark.parametrize(
    ("template", "codes"),
    [
        (chat(), ["teaches_no_calls"]),
        (
            "{% for m in messages if m.role != 'system' %}{{ m.content }}{% endfor %}",
            ["shows_no_tools", "takes_no_system", "teaches_no_calls"],
        ),
        ("{{ raise_exception('No') }}", ["refuses_chat"]),
        ("{# nothing #}", ["shows_no_chat"]),
        (chat(each("{{ call.function.name }}!")), ["calls_not_understood"]),
    ],
)
def test_a_template_that_teaches_nothing_says_so_and_the_table_still_reads(template, codes):
    assert (learn(template).example, problems(template)) == (None, codes)
    assert read(FORMATS[0].write(CALLS), template) == ("calls", [PAY, MAIL], set())


def test_values_that_cannot_be_worked_out_are_said():
    value = "{% if value is iterable and value is not string %}<li>{{ value | join('<li>') }}{% else %}VALUE{% endif %}"
    calls = each("<do={{ call.function.name }}>" + members(f"<in={{{{ key }}}}>{value}</in>") + "</do>")
    assert problems(chat(calls.replace("VALUE", VALUE))) == ["values_not_understood"]


@pytest.mark.parametrize(
    ("template", "opens"),
    [
        (chat(JSON_SHAPE.calls, THOUGHT), False),
        (chat(JSON_SHAPE.calls, THOUGHT, "<muse>\n"), True),
        (chat(JSON_SHAPE.calls, cue="<muse>{% if enable_thinking is false %}</muse>{% endif %}"), True),
        (JSON_SHAPE.template.replace("message.content }}", "message.content.split('</muse>')[-1] }}"), False),
    ],
    ids=["rendered", "opened", "only-opened", "only-cut-off"],
)
def test_reasoning_markers(template, opens):
    taught, call, draft = learn(template), JSON_SHAPE.write(PAY), JSON_SHAPE.write(MAIL)
    assert (taught.reasoning, taught.opens_reasoning) == (("<muse>", "</muse>"), opens)
    for thinking in ("<muse></muse>", "</muse>\n\n", f"<muse>Perhaps {draft}, no.</muse>", f"{draft}\n</muse>"):
        assert read(thinking + call, template) == ("calls", [PAY], set())
    assert read(f"<muse>Perhaps {draft}", template)[:2] == ("truncated", [])
    assert read(f"I will mail.\n{draft}", template)[:2] == (("truncated", []) if opens else ("calls", [MAIL]))
    assert read("Paid. <muse>Was it?</muse>", template) == ("text", [], {"reasoning_leak"})
    assert read(f"<think>Hm.</think>{call}", template) == ("calls", [PAY], {"reasoning_leak"})


def test_what_a_template_writes_around_an_answer_is_no_fault_but_its_end_of_turn_is():
    template = JSON_SHAPE.template.replace("{{ message.content }}", "{{ words(message) }}")
    macro = "{% macro words(m) %}{{ '<|t|>' ~ m.content ~ '<|tt|>' if m.role == 'assistant' else m.content }}"
    template = macro + "{% endmacro %}" + template.replace("<|done|>", "<over>")
    assert read("<|t|>Nothing is due.<|tt|>", template) == ("text", [], set())
    assert read("Nothing is due.<over>", template) == ("text", [], {"special_token_leak"})
    made_up = f"{JSON_SHAPE.write(PAY)}<over>\nMail Li.<over>{JSON_SHAPE.write(MAIL)}"
    assert read(made_up, template) == ("calls", [PAY], {"special_token_leak"})


@pytest.mark.parametrize(
    ("template", "code"),
    [
        ("{% if %}", "template_syntax"),
        ("{{ 'x' * 10 ** 12 }}", "template_too_large"),
        ("{{ 'x'.ljust(10 ** 11) }}", "template_too_large"),
        pytest.param("x" * 1_000_001, "template_too_long", id="long"),
        pytest.param(
            "{% set n = namespace(s='x') %}{% for _ in range(60) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
            "template_too_large",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "template_too_slow",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_template_past_a_limit_is_refused_and_the_next_one_works(template, code):
    with pytest.raises(InputError) as refusal:
        diagnose("Hi", template=template)
    assert (refusal.value.field, refusal.value.code) == ("template", f"formats.{code}")
    assert sandbox.render("{{ a }}", {"a": "水"}) == "水"


@pytest.mark.parametrize(
    "template",
    ["{{ messages.__class__.__mro__ }}", "{{ messages.append(1) }}", "{% include 'secrets.txt' %}"],
)
def test_a_template_reaches_nothing_outside_itself(template):
    with pytest.raises(sandbox.BadTemplateError):
        sandbox.render(template, {"messages": []})


@pytest.mark.parametrize(
    ("reasoning", "cue"),
    [
        (THOUGHT, ""),
        (THOUGHT, "<muse>"),
        (THOUGHT, "<muse></muse>"),
        ("", "<muse>{% if enable_thinking is false %}</muse>{% endif %}"),
        ("", "{% if enable_thinking is false %}<muse></muse>{% endif %}"),
    ],
)
def test_reasoning_markers_that_are_not_named_alike(reasoning, cue):
    template = chat(JSON_SHAPE.calls, reasoning, cue).replace("</muse>", "<|q7|>")
    assert learn(template).reasoning == ("<muse>", "<|q7|>")
    assert read(f"{JSON_SHAPE.write(MAIL)}<|q7|>{JSON_SHAPE.write(PAY)}", template) == ("calls", [PAY], set())


def test_reasoning_that_is_named_between_general_markers():
    thought = "<|open|>muse<|sep|>{{ message.reasoning_content }}<|close|>muse<|sep|>"
    template = chat(
        JSON_SHAPE.calls, "{% if message.role == 'assistant' %}" + thought + "{% endif %}", "<|open|>muse<|sep|>"
    )
    reply = f"{JSON_SHAPE.write(MAIL)}<|close|>muse<|sep|>{JSON_SHAPE.write(PAY)}"
    assert read(reply, template) == ("calls", [PAY], set())


def test_the_end_of_a_turn_is_no_part_of_a_call():
    template = (
        JSON_SHAPE.template + "{% if not add_generation_prompt and messages | length > 1 %}{{ eos_token }}{% endif %}"
    )
    assert (learn(template).calls, learn(template).end_of_turn) == (learn(JSON_SHAPE.template).calls, "<|done|>")


def test_a_closer_that_only_follows_several_calls():
    template = chat("<|all|>" + JSON_SHAPE.calls + "{{ '<|zz|>' if calls | length > 1 }}")
    for closer in ("", "<|zz|>"):
        assert read(f"<|all|>{JSON_SHAPE.write(PAY)}{closer}", template) == ("calls", [PAY], set())
