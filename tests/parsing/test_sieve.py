"""What goes out of a streaming reply, wherever its chunks end."""

import random
from itertools import pairwise

import pytest

from tests.formats.templates import SHAPES, THOUGHT, chat
from tests.parsing.dialect_samples import FORMS, TOOLS
from workbench.formats.learning import learn
from workbench.formats.model_format import ModelFormat
from workbench.formats.patterns import Markers
from workbench.parsing.reply import Rules
from workbench.parsing.sieve import Sieve

PAY = ("pay_bill", {"payee": "Ada", "amount": 1200})
CALL = FORMS[0].write(PAY)
WITH_TOOLS = Rules(tools=TOOLS)
ORDINARY = [
    "  If a < b, take {x} or [y]. <div>Hi</div>\n\n",
    'Use this:\n```json\n{"city": "Rome", "tags": [1, 2]}\n```\nDone.',
    "The <think> tag opens thinking, and `</think>` ends it.",
    "Run:\n```\n<think>a</think>\n```\nthen rest.",
    f"For example, a payment would look like this:\n{CALL}\nTell me the bill.",
    '{"name": "Ada", "age": 3',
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
    """The content and the reasoning, which must be the same however the text is split."""
    results = set()
    for chunks in chunkings(text):
        sieve = Sieve(rules, in_reasoning)
        parts = [*map(sieve.feed, chunks), sieve.finish()]
        content, reasoning = ("".join(channel) for channel in zip(*parts, strict=True))
        results.add((content.rstrip() if sieve.holds_call else content, reasoning))
    assert len(results) == 1, results
    return results.pop()


@pytest.mark.parametrize("text", ORDINARY)
@pytest.mark.parametrize("rules", [WITH_TOOLS, Rules(tools=[])], ids=["tools", "none"])
def test_text_with_nothing_to_take_out_comes_back_as_it_is(text, rules):
    assert sifted(text, rules) == (text, "")


@pytest.mark.parametrize("form", [form for form in FORMS if not form.declared], ids=lambda form: form.name)
def test_no_part_of_a_call_goes_out(form):
    assert sifted(f"<think>Hm.</think>\nI'll pay now.\n{form.write(PAY, PAY)}<|im_end|>") == ("I'll pay now.", "Hm.")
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
        '{"type": "function", "function": {"name": "buy", "arguments": {"a',
        '```json\n{"na',
        "<tool_c",
        "<function=pay",
    ],
)
def test_a_call_that_is_cut_before_its_name_stays_in(rest):
    assert sifted(f"Let me look.\n{rest}") == ("Let me look.", "")


def test_words_go_out_as_they_come():
    sieve = Sieve(WITH_TOOLS)
    chunks = ["<think>", "Hm", ".</th", "ink>\n\nIf a", " < b", ' then {"a": 1', "} is <to", "p>", "\n<tool_c", "all>{"]
    assert ["".join(sieve.feed(chunk)) for chunk in chunks] == [
        *("", "Hm", ".", "If a", " ", '< b then {"a": 1', "} is ", "<top>", "\n", ""),
    ]
    assert sieve.holds_call


def test_without_tools_a_call_is_text():
    assert Sieve(Rules(tools=[])).feed(CALL + " and on").content == CALL + " and on"


def test_reasoning_that_the_prompt_opened():
    assert sifted(f"Perhaps {CALL}</think>\n\nNo.", in_reasoning=True) == ("No.", f"Perhaps {CALL}")
    sieve = Sieve(Rules())
    assert sieve.feed("Hm.</think>\n\nIt is paid in full.") == ("It is paid in full.", "Hm.")


@pytest.mark.parametrize("tools", [TOOLS, []], ids=["tools", "none"])
def test_the_headers_around_an_answer_stay_in(tools):
    harmony = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>It is paid."
    assert sifted(harmony, Rules(tools=tools)) == ("It is paid.", "Hm.")
    taught = ModelFormat(
        reasoning=Markers("<muse>", "</muse>"), answer=Markers("<|t|>", "<|tt|>"), after_reasoning="<|me|>"
    )
    assert sifted("<muse>Hm.</muse><|me|><|t|>Paid.<|tt|>", Rules(tools=tools, taught=taught)) == ("Paid.", "Hm.")
