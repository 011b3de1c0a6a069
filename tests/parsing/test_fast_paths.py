"""A faster way to read gives what the plain way gives."""

import json
import re
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.parsing.payloads import values
from workbench.parsing.payloads.strict import decode_flawless
from workbench.parsing.reply import Rules
from workbench.parsing.scanning import searching
from workbench.parsing.source import Source

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text('ab\\"“', max_size=2), inner, max_size=4),
)
SLIPS = st.sampled_from(
    ["", ",", "}", "]", '"', "'", "\\", "\n", "，", "e9", "0", ".", "//", '"a": 1, ', "</tool_call>"]
)


def read_both_ways(text):
    fast = Source(text, Rules()).read(0, "JSON")
    with patch.object(values, "decode_flawless", return_value=None):
        plain = Source(text, Rules()).read(0, "JSON")
    return repr(fast), repr(plain)


@given(st.lists(VALUES), st.booleans(), st.sampled_from([None, 1]), st.data())
def test_json_is_read_alike_whole_flawed_or_cut(value, is_ascii, indent, data):
    text = json.dumps(value, ensure_ascii=is_ascii, indent=indent)
    at = data.draw(st.integers(1, len(text)))
    for written in (text, text[:at], text[:at] + data.draw(SLIPS) + text[at:], text[:at] + text[at + 1 :]):
        fast, plain = read_both_ways(written)
        assert fast == plain


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, "a": 2}',
        '{"a": 1, "a": true}',
        '[{"a": 1, "a": 1.0}]',
        "[NaN]",
        "[-Infinity]",
        "[1e999]",
        "[-0, -0.0, 1E2]",
        '["\\ud83d\\ude00", "\\ud83d", "\\ud83d\ude00", "\\/", "\\u12_4"]',
        *(f"[{'9' * digits}]" for digits in (300, 301)),
        *(f"[0.{'1' * digits}]" for digits in (298, 299)),
        *("[" * depth + "]" * depth for depth in (100, 101, 500, 2000)),
        json.dumps([{"id": number} for number in range(500)]),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_json_is_read_alike_at_the_limits(text):
    fast, plain = read_both_ways(text)
    assert fast == plain


def test_flawless_json_takes_the_fast_way():
    assert decode_flawless('See {"a": [1]} here', 4, most_depth=2) == ({"a": [1]}, 14)


@given(st.text("ab \n", max_size=30), st.integers(0, 30))
def test_a_search_in_steps_finds_what_one_search_finds(text, position):
    pattern = r"(?P<first>\Aa)|(?P<long>ab+ a)|(?P<line>(?<![^\n])b)|(?P<last> \Z)"
    with patch.object(searching, "_STEP_CHARS", 2):
        found = searching.SteppedSearch(pattern).search(text, position)
    expected = re.compile(pattern).search(text, position)
    assert (found and (found.span(), found.lastgroup)) == (expected and (expected.span(), expected.lastgroup))
