"""Properties of the one reader of responses."""

import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from tests.support.samples import chunks, response, sse
from workbench.backends.apis.reader import ResponseReader
from workbench.backends.protocol import Delta

texts = st.text(st.characters(codec="utf-8") | st.sampled_from('\n\r\u2028\x85"\\你😀'), max_size=40)
FIELDS = ["choices", "delta", "message", "content", "tool_calls", "function", "arguments", "index", "usage", "error"]
FIELDS += ["finish_reason", "done", "type", "candidates", "parts", "output", "response", "object", "logprobs"]
FIELDS += ["completion_tokens", "content_block"]
WORDS = ["stop", "message", "message_start", "content_block_delta", "response", "response.completed"]
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=4),
    max_leaves=12,
)


def read(body, cuts=()):
    reader, edges = ResponseReader(), [0, *sorted(cut % (len(body) + 1) for cut in cuts), len(body)]
    items = [item for start, end in pairwise(edges) for item in reader.feed(body[start:end])]
    items += reader.close()
    return "".join(item.text for item in items if isinstance(item, Delta)), items[-1].signals


@given(texts, st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), st.lists(st.integers(0, 5000), max_size=30))
def test_however_the_bytes_are_divided_the_text_and_ending_are_the_same(text, line_end, streamed, cuts):
    body = sse(chunks(text)) if streamed else json.dumps(response(text), indent=1, ensure_ascii=False)
    found, signals = read(body.replace("\n", line_end).encode(), cuts)
    assert (found, signals.finish_reason, signals.usage.completion_tokens) == (text, "length", 16)


@given(texts, st.integers(0, 5000))
def test_a_stream_cut_anywhere_has_its_reason_only_with_all_its_text(text, end):
    body = sse(chunks(text, "stop")).encode()
    found, signals = read(body[: end % len(body)])
    assert text.startswith(found)
    assert found == text or not (signals.finish_reason or signals.done)


@given(
    st.lists(values.map(lambda value: f"data: {json.dumps(value)}\n\n".encode()) | st.binary(max_size=12), max_size=5)
)
def test_no_bytes_crash_it_or_give_what_cannot_be_stored(parts):
    found, signals = read(b"".join(parts))
    assert found.encode().decode() == found
    assert json.loads(signals.model_dump_json())
