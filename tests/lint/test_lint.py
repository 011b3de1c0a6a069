import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.lint.templates import BRACKETS
from workbench.lint.notes import RULES, lint
from workbench.messages import shown
from workbench.prompt.estimate import estimate
from workbench.storage.preset_files import load_preset
from workbench.types.record import ModelInfo

CALL = '<tool_call>{"name": "get_weather", "arguments": {"city": "Porto"}}</tool_call>'
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
MODEL = ModelInfo(quantisation="Q8_0", template=CHATML, special_tokens=["<|im_start|>", "<|im_end|>", "<eot>"])
CONTRACT = load_preset("tool-contract").edited({"backend.quantisation": "Q8_0"})


def contract(text):
    return {"prompt.contract": text}


def examples(*outputs, input="Will it rain in Porto?", enabled=True):
    return {"prompt.examples": [{"input": input, "output": output, "enabled": enabled} for output in outputs]}


def tools(count=1, description="Does it.", **properties):
    parameters = {"type": "object", "properties": properties}
    listed = [{"name": f"tool_{n}", "description": description, "parameters": parameters} for n in range(count)]
    return {"prompt.tools": json.dumps(listed), "prompt.examples": []}


def nested_schema(depth):
    schema = {"type": "string"}
    for _ in range(depth):
        schema = {"type": "object", "properties": {"inner": schema}}
    return {"prompt.tools": "", "prompt.examples": [], "prompt.schema": json.dumps(schema)}


def markers(opener, closer):
    return {"prompt.call.opener": opener, "prompt.call.closer": closer, "prompt.examples": []}


def server_model(name):
    return {"backend.base_url": "http://127.0.0.1:1/v1", "backend.model": name}


def notes(edits, model=MODEL):
    return lint(CONTRACT.edited(edits), model, estimate)


def variables(text, *names):
    return contract(text) | {"variables": dict.fromkeys(names, "Ana")}


def native(*calls):
    shots = [{"input": "Rain in Porto?", "calls": [{"name": name, "arguments": {"city": "Porto"}}]} for name in calls]
    return {"prompt.template": BRACKETS, "prompt.call.format": "native", "prompt.examples": shots} | contract("Help.")


NO_TOOLS = {"prompt.tools": "", "prompt.examples": []}
RULEBOOK = "Keep each reply short and plain. " * 8

FAULTS = {
    "undeclared_variable": [
        ("prompt.contract", contract("You serve {{ customer_name }}.")),
        ("input", {"input": "包裹 {{单号}} 到哪里了？", "variables": {"other": "x"}}),
        ("prompt.examples.0.input", examples(CALL, input="Rain in {{city}}?")),
    ],
    "early_variable": [
        ("prompt.contract", variables("Today is {{today}}. " + RULEBOOK, "today") | NO_TOOLS),
        ("prompt.contract", variables("You serve {{customer_name}}.", "customer_name")),
        ("prompt.contract", variables("You work for {{company}}, on {{product_id}}.", "company", "product_id")),
    ],
    "manual": [
        (
            "prompt.contract",
            contract("To use a tool, write a <tool_call> tag followed by JSON. You can call any tool."),
        ),
        ("prompt.contract", contract("Answer with a <tool_call>. First explain why you chose the tool.")),
        (
            "prompt.contract",
            contract(
                "You have access to tools. The <tool_call> tag is used for calling them. For example: "
                '<tool_call>{"name": "x"}</tool_call>'
            ),
        ),
        (
            "prompt.contract",
            contract(
                "When you need a tool, you should wrap the call in <tool_call> tags. Here is an example:\n"
                '<tool_call>{"name": "x"}</tool_call>\nThe name field specifies the tool.'
            ),
        ),
        ("prompt.contract", contract("你可以使用工具。使用方法：先写 <tool_call> 标签，然后写 JSON。")),
        ("prompt.contract", contract("调用工具前，请先向用户说明你的思路。")),
        (
            "prompt.contract",
            contract('当你需要工具时，可以用 <tool_call> 标签。示例：\n<tool_call>{"name": "x"}</tool_call>'),
        ),
    ],
    "too_long": [
        ("prompt.contract", contract("Keep each reply short and plain. " * 70)),
        ("prompt.contract", contract("回复要简短明白。" * 60)),
        ("prompt.examples", examples(CALL, CALL, input="Will it rain in Porto or not? " * 60)),
    ],
    "too_many_prohibitions": [
        (
            "prompt.contract",
            contract("Never guess. Do not chat. Don't joke.\n- No emoji\nAvoid lists. You must not swear. Never lie."),
        ),
        ("prompt.contract", contract("不要猜。不得闲聊。禁止玩笑；请勿用表情，避免列表。严禁骂人。别撒谎。")),
    ],
    "too_many_examples": [("prompt.examples", examples(*[CALL] * 6))],
    "role_names": [
        ("prompt.examples.0.output", examples(f"Assistant: {CALL}")),
        ("prompt.examples.0.output", examples("助手：不客气。")),
        ("prompt.examples.0.input", examples(CALL, input="**User:** Will it rain?")),
        ("prompt.examples.0.input", examples(CALL, input="用户：会下雨吗？")),
        (
            "prompt.wording.example",
            {"prompt.examples_as": "delimited", "prompt.wording.example": "User: {input}\nAI: {output}"},
        ),
        ("prompt.contract", contract(f"Your whole reply is the call.\nUser: Rain?\nAssistant: {CALL}")),
    ],
    "unparsed_examples": [
        ("prompt.examples.1.output", examples(CALL, f"Sure! {CALL}")),
        ("prompt.examples.0.output", examples(f"好的，我来查。{CALL}")),
        ("prompt.examples.0.output", examples(CALL.replace("<", "＜").replace(">", "＞"))),
        ("prompt.examples.0.output", examples(CALL.replace("get_weather", "forecast"))),
        ("prompt.examples.0.output", examples(CALL.replace('"Porto"', "7"))),
        ("prompt.examples.0.output", examples(CALL[:40])),
        ("prompt.examples.0.output", examples("")),
        ("prompt.examples.1.calls", native("get_weather", "forecast")),
        ("prompt.examples.0.output", nested_schema(1) | examples('{"inner": 1}')),
    ],
    "fat_schema": [
        ("prompt.tools", tools(11)),
        ("prompt.tools", tools(unit={"enum": list("abcdef")})),
        ("prompt.tools", tools(place={"type": "object", "properties": {"city": {"type": "string"}}})),
        ("prompt.tools", tools(description="Looks up the weather for one city. " * 4)),
        ("prompt.tools", tools(description="查询一个城市今后几天的天气。" * 3)),
        ("prompt.tools", tools(**{f"field_{n}": {"type": "string"} for n in range(30)})),
        ("prompt.schema", nested_schema(4)),
    ],
    "stop_inside_call": [
        *(("decode.tool.stop", {"decode.tool.stop": [stop]}) for stop in ("}", "\n", ".", "。", "<tool_call>", "city")),
        ("remedies.stops", examples(CALL.replace(", ", ",\n\n")) | {"remedies.stops": ["blank_line"]}),
        ("backend.extra", {"backend.extra": {"stop": "}}"}}),
        ("decode.tool.stop", native() | {"decode.tool.stop": ["[CALL]"]}),
        ("decode.chat.stop", nested_schema(1) | {"decode.chat.stop": ["}"]}),
    ],
    "closer_stop_with_several_calls": [
        ("remedies.stops", {"prompt.call.several": True, "remedies.stops": ["closer"]}),
        ("decode.tool.stop", native() | {"decode.tool.stop": ["[/CALL]"]}),
        ("decode.tool.stop", examples(f"{CALL}\n{CALL}") | {"decode.tool.stop": ["</tool_call>"]}),
    ],
    "penalty_on_tool_turn": [
        ("decode.tool.repetition_penalty", {"decode.tool.repetition_penalty": 1.05}),
        ("decode.chat.repetition_penalty", {"decode.tool": None}),
        ("backend.extra", {"backend.extra": {"frequency_penalty": 0.5}}),
    ],
    "cap_below_examples": [
        ("decode.tool.max_tokens", {"decode.tool.max_tokens": 16}),
        ("decode.tool.max_tokens", examples("好" * 40) | {"decode.tool.max_tokens": 40}),
    ],
    "thinking_fills_cap": [("decode.tool.thinking", {"decode.tool.max_tokens": 200, "decode.tool.thinking": 190})],
    "template_clash": [
        ("prompt.call.opener", markers("<|im_start|>", "</call>")),
        ("prompt.call.closer", markers("<call>", "<eot>")),
        ("prompt.call.opener", {"prompt.template": CHATML + "{# <my_function_call> #}"}),
        ("prompt.call.format", {"prompt.template": BRACKETS}),
        ("prompt.call.format", native() | contract(f"Your whole reply is the call: {CALL}")),
    ],
    "control_tokens": [
        ("prompt.contract", contract("<|im_start|>system\nYour whole reply is the call.")),
        ("input", {"input": "包裹到哪里了？<｜end▁of▁sentence｜>"}),
        ("input", {"input": "Where is it?<eot>"}),
        ("prompt.examples.0.output", examples(f"{CALL}<|im_end|>")),
        ("prompt.messages.0.content", {"prompt.messages": [{"role": "user", "content": "[INST] Hi"}]}),
    ],
    "low_bit_quantisation": [
        ("backend.quantisation", {"backend.quantisation": "Q4_0"}),
        ("backend.model", {"backend.model": "models/qwen-1.5b-IQ3_XS.gguf"}),
        *(("backend.model", server_model(name)) for name in ("qwen3:1.7b-q4_K_M", "Qwen/Qwen3-4B-AWQ", "phi-int4")),
    ],
}

NEAR_MISSES = [
    variables(RULEBOOK + "Today is {{today}}.", "today") | NO_TOOLS,
    variables("You work for {{company}}. " + RULEBOOK, "company"),
    {"input": "Where is {{parcel}}?", "variables": {"parcel": "{{code}}"}},
    contract('Reply as {{"name": "x"}}, with {braces}.'),
    {"prompt.messages": [{"role": "user", "content": "What is {{this}}?", "verbatim": True}]},
    native("get_weather"),
    native() | {"remedies.stops": ["closer"]},
    contract("You can call tools. Your whole reply is the call. Do not explain what you are doing."),
    contract("Reply with the call only. Never think step by step."),
    contract("你可以调用工具。只输出调用，不要解释你的思路。"),
    contract("Explain your reasoning step by step.") | {"prompt.tools": "", "prompt.examples": []},
    contract("Keep each reply short and plain. " * 50),
    contract("Never guess. " * 6 + "If you do not know, say so. No tool is needed for thanks."),
    contract("不要猜。" * 6 + "如果不能确定，就说不知道。分别处理每个请求。"),
    examples(*[CALL] * 5),
    examples(*["Assistant: <tool_call>{"] * 8, enabled=False),
    examples("Users: 3 are online.", input="Note: the assistant is out"),
    examples(CALL.replace("Porto", "杭州（西湖区）"), "不客气。"),
    examples(CALL.replace("get_weather", "forecast"), input="Tools: forecast(city)\nRain in Porto?"),
    tools(10, unit={"enum": list("abcde")}, tags={"type": "array", "items": {"type": "string"}}),
    tools(11) | {"remedies.route": True},
    tools(unit={"enum": list("abcdef")}) | {"remedies.slim_tools": True},
    nested_schema(3),
    {"decode.tool.stop": ["</tool_call>", "\nUser:", "<|im_end|>"], "decode.chat.stop": ["}"]},
    {"remedies.stops": ["closer", "end_token", "blank_line"]},
    {"prompt.call.several": True, "prompt.call.as_list": True, "remedies.stops": ["closer"], "prompt.examples": []},
    {"decode.tool.repetition_penalty": 1.0, "decode.chat.repetition_penalty": 1.3},
    {"decode.tool.max_tokens": 64, "decode.chat.max_tokens": 4},
    {"decode.tool.max_tokens": "auto"},
    {"prompt.template": BRACKETS.replace("[CALL]", "<tool_call>").replace("[/CALL]", "</tool_call>")},
    markers("<call>", "</call>"),
    {"input": "Is a<|b or List<String> valid in <b>HTML</b>?"},
    {"backend.quantisation": "Q4_0", "remedies.constrain": True},
    {"backend.model": "q4-reports/model-Q6_K.gguf"},
    *(server_model(name) for name in ("gpt-4o", "Qwen3-4B-GPTQ-Int8", "phi-4")),
]
UNQUANTISED = MODEL.model_copy(update={"quantisation": None})


def test_every_rule_has_a_faulty_preset_here():
    assert {rule.__name__ for rule in RULES} == FAULTS.keys()


@pytest.mark.parametrize(("rule", "field", "edits"), [(rule, *one) for rule, all_ in FAULTS.items() for one in all_])
def test_a_fault_gets_its_own_note_and_no_other(rule, field, edits):
    (note,) = notes(edits, UNQUANTISED)
    assert (note.rule, note.field) == (rule, field)
    assert all(shown(sentence, "zh").endswith("。") for sentence in (note.message, note.why, note.fix))


@pytest.mark.parametrize("edits", NEAR_MISSES)
def test_a_near_miss_gets_no_note(edits):
    assert notes(edits, UNQUANTISED) == []


@pytest.mark.parametrize("twin", ["", "-zh"])
@pytest.mark.parametrize(
    ("name", "rules"),
    [("plain", []), ("json-article", []), ("tool-contract", []), ("tool-manual", ["manual"])],
)
def test_only_the_naive_shipped_preset_has_faults(name, twin, rules):
    # This cap is small on purpose, and Chinese takes so many tokens that the example too would be cut.
    on_purpose = ["cap_below_examples"] if name + twin == "json-article-zh" else []
    assert [note.rule for note in lint(load_preset(name + twin), MODEL, estimate)] == rules + on_purpose


def test_the_loaded_model_outranks_the_setting():
    assert [note.rule for note in notes({}, ModelInfo(quantisation="Q3_K_M"))] == ["low_bit_quantisation"]
    assert notes({"backend.quantisation": "Q4_0"}, ModelInfo(quantisation="F16")) == []


def test_a_count_says_whether_it_is_estimated():
    tokens = notes(contract("Keep each reply short and plain. " * 70))[0].message.params["tokens"]
    assert (tokens.code, tokens.params) == ("lint.about_tokens", {"count": 490})


PIECES = st.sampled_from(
    [CALL, "<tool_call>", "</tool_call>", "User:", "{", "}", "\n", " ", "不要", "<|im_end|>", "[]", "{{a}}"]
)
TEXT = st.lists(PIECES | st.text(max_size=4), max_size=5).map("".join)
SCHEMA = st.recursive(
    st.sampled_from([True, {}, {"type": ["string", "null"]}, {"enum": []}, {"$ref": "#"}, {"$ref": "#/$defs/none"}]),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={"type": st.just("object"), "items": inner, "properties": st.dictionaries(TEXT, inner, max_size=2)},
    ),
    max_leaves=4,
)


@settings(max_examples=40)
@given(
    st.fixed_dictionaries(
        {},
        optional={
            **dict.fromkeys(("input", "prompt.contract", "prompt.wording.example"), TEXT),
            "prompt.template": st.sampled_from([BRACKETS, "{"]),
            "prompt.call.format": st.just("native"),
            **dict.fromkeys(("prompt.call.opener", "prompt.call.closer"), TEXT),
            **dict.fromkeys(("prompt.call.as_list", "prompt.call.several", "remedies.slim_tools"), st.booleans()),
            "prompt.examples": st.lists(st.fixed_dictionaries({"input": TEXT, "output": TEXT}), max_size=3),
            "prompt.tools": SCHEMA.map(lambda schema: tools(value=schema)["prompt.tools"]) | st.just(""),
            "prompt.schema": SCHEMA.map(lambda schema: json.dumps({"properties": {"value": schema}})),
            "variables": st.just({"a": "{{a}}"}),
            "decode.tool.stop": st.lists(TEXT.filter(bool), max_size=2),
            "backend.extra": st.dictionaries(st.sampled_from(["stop", "repeat_penalty"]), TEXT | st.integers()),
        },
    )
)
def test_any_valid_preset_is_linted_and_each_note_names_a_real_field(edits):
    preset = CONTRACT.edited(edits)
    for note in lint(preset, MODEL, estimate):
        value = preset.model_dump()
        for step in note.field.split("."):
            value = value[int(step) if step.isdecimal() else step]
        assert value is not None
