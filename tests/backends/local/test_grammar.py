"""Each format's grammar, run by llguidance over a vocabulary of bytes."""

import json
from types import SimpleNamespace

import pytest
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from tests.formats.templates import JSON_SHAPE, SHAPES, THOUGHT, chat
from tests.parsing.dialect_samples import TOOLS, tool
from workbench.backends.local import grammar
from workbench.backends.local.child_protocol import Loaded
from workbench.backends.local.template import ChatPrompt
from workbench.formats.builtin import FORMATS
from workbench.formats.in_use import call_format
from workbench.prompt import steering
from workbench.prompt.turn import Constraint, Turn
from workbench.types.diagnosis import Call
from workbench.types.preset import Preset
from workbench.types.schemas import parameters_by_name

SPECIAL = ["<eos>", "<|go|>", "</with>", "<think>", "</think>", "<act>", "<~>"]
MARKER_IDS = {text: 256 + number for number, text in enumerate(SPECIAL)}
PAY = Call(name="pay_bill", arguments={"payee": "Ada 水", "amount": 1200, "memo": None})
MAIL = Call(name="send_mail", arguments={"to": "li", "urgent": True, "copies": ["a", 1], "options": {"deep": [2]}})
ALARMS = Call(name="list_alarms", arguments={})


class Bytes(SimpleNamespace):
    def __call__(self, text):
        return list(text)


TOKENIZER = LLTokenizer(
    TokenizerWrapper(
        Bytes(
            eos_token_id=256,
            bos_token_id=None,
            tokens=[bytes([byte]) for byte in range(256)] + [text.encode() for text in SPECIAL],
            special_token_ids=list(MARKER_IDS.values()),
        )
    )
)


def allows(lark, text):
    matcher = LLMatcher(TOKENIZER, lark, log_level=0)
    assert not matcher.is_error(), matcher.get_error()
    for marker, token in MARKER_IDS.items():
        text = text.replace(marker, chr(0xE000 + token))
    tokens = [t for char in text for t in ([ord(char) - 0xE000] if "\ue000" < char < "\uf000" else char.encode())]
    return matcher.try_consume_tokens(tokens) == len(tokens) and matcher.is_accepting()


def constrained(template, changes=None, tools=TOOLS):
    """The grammar and the format of a native preset."""
    native = {"prompt.template": template, "prompt.call.format": "native", "prompt.tools": json.dumps(tools)}
    preset = Preset(input="Hi").edited(native | {"remedies.constrain": True} | (changes or {}))
    turn = Turn(
        [{"role": "user", "content": "Hi"}], template=template, constraint=steering.constraint(preset, tools, None)
    )
    model = Loaded.model_construct(bos="", eos="<eos>", adds_bos=False, marker_ids=MARKER_IDS)
    return ChatPrompt(turn, model).grammar(), call_format(preset.prompt, None)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_a_native_grammar_allows_right_calls_or_words_and_nothing_else(shape):
    lark, form = constrained(shape.template)
    for calls in ([PAY], [ALARMS], [PAY, ALARMS, MAIL]):
        assert allows(lark, form.write(calls))
    assert allows(lark, "No tool fits.")
    assert not allows(lark, form.write([Call(name="pay_bill", arguments={"amount": 1})]))
    assert not allows(lark, form.write([Call(name="pay_bill", arguments={"payee": "A", "amount": "x"})]))
    assert not allows(lark, form.write([PAY, Call(name="buy_cake", arguments={})]))
    assert not allows(lark, form.write([PAY])[:-1])
    assert not allows(constrained(shape.template, {"prompt.tool_choice": "required"})[0], "No tool fits.")


@pytest.mark.parametrize("form", FORMATS, ids=lambda form: form.name)
def test_each_built_in_format_can_be_enforced(form):
    lark = grammar.lark(Constraint({}, form, parameters_by_name(TOOLS)), MARKER_IDS, None)
    assert allows(lark, form.write([PAY, MAIL] if form.several else [MAIL]))
    assert not allows(lark, form.write([Call(name="pay_bill", arguments={})]))


@pytest.mark.parametrize(
    ("reasoning", "thought"), [("", "<think>Hm.</think>\n"), (THOUGHT, "\n<muse>Hm, <muse>.</muse>\n\n")]
)
def test_the_grammar_holds_after_thinking_that_the_model_opened(reasoning, thought):
    lark, form = constrained(chat(JSON_SHAPE.calls, reasoning))
    assert allows(lark, thought + form.write([PAY]))
    assert allows(lark, thought + "No tool fits.")
    assert not allows(lark, thought + form.write([Call(name="pay_bill", arguments={})]))


def test_a_required_call_may_follow_thinking_only_where_the_template_teaches_it():
    required = {"prompt.tool_choice": "required"}
    lark, form = constrained(chat(JSON_SHAPE.calls, THOUGHT), required)
    assert allows(lark, "<muse>Hm.</muse>\n" + form.write([PAY])) and allows(lark, form.write([PAY]))
    closed, _ = constrained(chat(JSON_SHAPE.calls, THOUGHT, "<muse></muse>"), required)
    assert not allows(closed, "<muse>Hm.</muse>\n" + form.write([PAY]))
    opened, _ = constrained(chat(JSON_SHAPE.calls, THOUGHT, "<muse>"), required)
    assert allows(opened, "Hm.</muse>\n" + form.write([PAY])) and not allows(opened, form.write([PAY]))


def test_a_declared_list_declines_with_an_empty_one():
    lark, form = constrained(chat(), {"prompt.call.format": "declared", "prompt.call.as_list": True})
    assert allows(lark, "<tool_call>[]</tool_call>") and allows(lark, form.write([PAY]))
    assert not allows(lark, form.write([PAY, PAY])) and not allows(lark, "No.")


def test_what_a_grammar_for_bare_text_cannot_enforce_is_said():
    own_lines = next(shape for shape in SHAPES if shape.name == "own-lines")
    lark, _ = constrained(own_lines.template, tools=[tool("find", code={"type": "string", "pattern": "^A"})])
    assert [note.params["what"] for note in grammar.check(lark)] == ["pattern"]


def test_a_string_may_spell_any_character_as_an_escape():
    lark, form = constrained(JSON_SHAPE.template)
    assert allows(lark, form.write([PAY]).replace("水", "\\u6c34"))
