"""What goes out of a streaming reply, wherever its chunks end."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.formats.templates import SHAPES, THOUGHT, chat
from tests.parsing.dialect_samples import FORMS, TOOLS
from workbench.formats.learning import learn
from workbench.formats.model_format import ModelFormat
from workbench.formats.patterns import Markers
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.parsing.sieve import Sieve
from workbench.types.rounds import Ending

PAY = ("pay_bill", {"payee": "Ada", "amount": 1200})
CALL = FORMS[0].write(PAY)
ONE_LINE = CALL.replace("\n", "")
WITH_TOOLS = Rules(tools=TOOLS)
ORDINARY = [
    "  If a < b, take {x} or [y]. <div>Hi</div>\n\n",
    'Use this:\n```json\n{"city": "Rome", "tags": [1, 2]}\n```\nDone.',
    "The <think> tag opens thinking, and `</think>` ends it.",
    "Run:\n```\n<think>a</think>\n```\nthen rest.",
    f"It says:\n> {ONE_LINE}\nSo be careful.",
    f"Run:\n```python\nprint('{CALL}')\n```\nThat is all.",
    'Add this:\n```json\n{"name": "Launch", "args": ["-v"]}\n```\nThen press F5.',
    '```json\n{"name": "Launch", "type": "node", "request": "launch"}\n```\nThen press F5.',
    "<think> tags are how R1 marks its reasoning. You can strip them.",
    "Qwen wraps calls in <tool_call> tags, and ends with <|im_end|> after them.",
    '{"name": "Ada", "age": 3',
    "Use <tools><item>saw</item></tools> and a List<ToolCall> here.",
    "pay\nget_weather is a tool. 你好：【重要】",
    "Start a call with `<tool_call>` if you need one.",
]


def chunkings(text):
    chance = random.Random(text)
    yield [text]
    yield list(text)
    for _ in range(2):
        edges = [0, *sorted(chance.sample(range(len(text)), len(text) // 6)), len(text)]
        yield [text[start:end] for start, end in pairwise(edges)]


def sifted(text, rules=WITH_TOOLS, in_reasoning=False):
    """The words and the reasoning that go out before the end, which must be the same however the text is split."""
    results = set()
    for chunks in chunkings(text):
        sieve = Sieve(rules, in_reasoning=in_reasoning)
        words, reasoning = ("".join(channel) for channel in zip(*map(sieve.feed, chunks), strict=True))
        results.add((words.rstrip(), reasoning))
    assert len(results) == 1, results
    return results.pop()


@pytest.mark.parametrize("text", ORDINARY)
@pytest.mark.parametrize("rules", [WITH_TOOLS, Rules(tools=[])], ids=["tools", "none"])
def test_text_with_nothing_to_take_out_goes_out_before_the_reply_ends(text, rules):
    assert sifted(text, rules) == (text.rstrip(), "")


@pytest.mark.parametrize("form", [form for form in FORMS if not form.declared], ids=lambda form: form.name)
def test_no_part_of_a_call_goes_out(form):
    after_words = f"<think>Hm.</think>\nI'll pay now.\n{form.write(PAY, PAY)}<|im_end|>"
    if parse(Reply(after_words), replace(WITH_TOOLS, unattended=True), Ending(cause="complete")).calls:
        assert sifted(after_words) == ("I'll pay now.", "Hm.")
    assert sifted(form.write(PAY).partition("00")[0]) == ("", "")


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_no_part_of_a_taught_call_goes_out(shape):
    rules = Rules(tools=TOOLS, taught=learn(chat(shape.calls, THOUGHT)))
    assert sifted(f"<muse>Hm.</muse>I'll pay now.\n{shape.write(PAY, PAY)}", rules) == ("I'll pay now.", "Hm.")


@pytest.mark.parametrize(
    "rest",
    [
        '[{\n "name": "p',
        "[{",
        '{"type": "function", "function": {"name": "pay_bill", "arguments": {"a',
        "<tool_c",
        "<function=pay",
    ],
)
def test_what_may_become_a_call_stays_in(rest):
    assert sifted(f"Let me look.\n{rest}") == ("Let me look.", "")


def test_words_go_out_as_they_come_and_reasoning_once_it_is_closed():
    sieve = Sieve(WITH_TOOLS)
    chunks = ["<think>", "Hm", ".</th", "ink>\n\nIf a", " < b", ' then {"a": 1', "} is <to", "p>", "\n<tool_c", "all>{"]
    assert ["".join(sieve.feed(chunk)) for chunk in chunks] == [
        *("", "", "", "If aHm.", " ", '< b then {"a": 1', "} is ", "<top>", "\n", ""),
    ]


def test_without_tools_a_call_is_text():
    assert Sieve(Rules(tools=[])).feed(CALL + " and on").words == CALL + " and on"


def test_an_end_token_waits_to_see_whether_the_reply_goes_on():
    assert sifted("It is paid.<|im_end|>\n", Rules(tools=[])) == ("It is paid.", "")


def test_reasoning_that_the_prompt_opened():
    assert sifted(f"Perhaps {CALL}</think>\n\nNo.", in_reasoning=True) == ("No.", f"Perhaps {CALL}")


@pytest.mark.parametrize("tools", [TOOLS, []], ids=["tools", "none"])
def test_the_headers_around_an_answer_stay_in(tools):
    paid = "It is paid in full, as of this morning."
    harmony = f"<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>{paid}"
    assert sifted(harmony, Rules(tools=tools)) == (paid, "Hm.")
    taught = ModelFormat(
        reasoning=Markers("<muse>", "</muse>"), answer=Markers("<|t|>", "<|tt|>"), after_reasoning="<|me|>"
    )
    assert sifted(f"<muse>Hm.</muse><|me|><|t|>{paid}<|tt|>", Rules(tools=tools, taught=taught)) == (paid, "Hm.")
