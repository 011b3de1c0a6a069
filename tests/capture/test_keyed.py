"""`diagnose` and `import` read the keys beside a reply's text in the same way."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.commands import records
from tests.support.commands import workbench as command
from workbench import diagnose
from workbench.capture.paste import read_paste
from workbench.capture.recording import runs_of

HALF = "The capital of France is"
TEXTS = [HALF, "It is Paris.", "", '{"city": "Par', '{"city": "Paris"}', '<tool_call>{"name": "go", "arguments": {}}']
REASON_KEYS = ["finish_reason", "stopReason", "done_reason", "Stop Type", "native_finish_reason", "stop_cause"]
REASONS = ["stop", "end_turn", "length", "MAX_TOKENS", "max_length", "SAFETY", "tool_calls", "abort", "tomorrows_word"]
# These values would be evidence under the right key.
TRAPS = ["safety", "length", "incomplete", "failed", "finish_reason: length", "Read timed out", "max_tokens=5"]
OTHER_KEYS = ["topic", "metric", "id", "notes", "expected", "dataset"]


def one_key(keys, values):
    return st.builds(lambda key, value: {key: value}, st.sampled_from(keys), st.sampled_from(values))


def merged(parts):
    return {key: value for part in parts for key, value in part.items()}


reasons = one_key(REASON_KEYS, REASONS)
endings = st.one_of(
    reasons,
    reasons.map(lambda reason: {"response_metadata": reason}),
    one_key(["truncated", "is_truncated", "stopped_limit"], [True]),
    one_key(["status"], ["incomplete", "failed"]),
    one_key(["status", "status_code", "httpStatus"], [429, 500, "503"]),
    one_key(["error"], ["overloaded", "peer closed connection", "The prompt is too long", {"code": 500}]),
)
details = st.one_of(
    one_key(["done", "is_complete", "truncated"], [True, False]),
    one_key(["max_tokens", "num_predict", "maxOutputTokens"], [5, 400]),
    one_key(["eval_count", "output_tokens"], [5, 9]),
    one_key(["usage", "usageMetadata"], [{"completion_tokens": 5}, {"candidatesTokenCount": 400}]),
    one_key(["stop", "stop_sequences"], [["</tool_call>"]]),
    one_key(["reasoning", "thinking"], ["Let me see."]),
    one_key(["tool_calls"], [[{"name": "go", "args": {"to": 1}}], [{"function": {"name": "go", "arguments": "{"}}]]),
)
traps = one_key(OTHER_KEYS, TRAPS)


@st.composite
def lines(draw):
    """Draws a line that says how its reply ended, with its keys in any order."""
    parts = draw(st.lists(details | traps | endings, max_size=4))
    line = merged([*parts, draw(endings), {"text": draw(st.sampled_from(TEXTS))}])
    return dict(draw(st.permutations(list(line.items()))))


def imported(text):
    return [run for exchange in read_paste(text).exchanges for run in runs_of(exchange, "import")]


def result(run_or_diagnosis):
    return run_or_diagnosis.outcome, run_or_diagnosis.calls, run_or_diagnosis.whole


@given(st.lists(lines(), min_size=1, max_size=3))
def test_both_commands_agree_on_each_line_of_a_file(file):
    if len(file) > 1:
        # Without a line that has ended before the last, the file would be one stream.
        file = [{"text": HALF, "finish_reason": "stop"}, *file]
    runs = imported("".join(json.dumps(line) + "\n" for line in file))
    assert [run.text for run in runs] == [line["text"] for line in file]
    assert [result(run) for run in runs] == [result(diagnose(**line)) for line in file]


@given(lines(), traps)
def test_a_key_that_is_no_evidence_changes_nothing(line, trap):
    assert result(diagnose(**line | trap)) == result(diagnose(**line))


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"truncated": True}, "truncated"),
        ({"metadata": {"was_truncated": True}}, "truncated"),
        ({"done": False}, "truncated"),
        ({"error": "peer closed connection"}, "truncated"),
        ({"finish_reason": "stop", "error": "overloaded"}, "failed"),
        ({"status": 500}, "failed"),
        ({"finish_reason": "stop", "status": 200, "order": {"status": 404}}, "text"),
        ({"finish_reason": "stop", "truncated": False}, "text"),
        ({"finish_reason": "stop", "topic": "safety"}, "text"),
        ({"finish_reason": "stop", "metric": "length"}, "text"),
        ({"finish_reason": "stop", "grade": {"reason": "length"}, "document": {"truncated": True}}, "text"),
        ({"finish_reason": "stop", "expected": {"finish_reason": "length"}}, "text"),
    ],
)
def test_a_value_counts_only_under_a_key_that_is_about_the_reply(keys, outcome):
    line = {"text": HALF, **keys}
    assert diagnose(**line).outcome == outcome
    for paste in (json.dumps(line), repr(line), f"Our log has this:\n```\n{json.dumps(line, indent=2)}\n```"):
        assert [(run.text, run.outcome) for run in imported(paste)] == [(HALF, outcome)]


@pytest.mark.parametrize("count", [1, 3])
def test_a_line_that_also_holds_its_request_keeps_both(count):
    line = {"model": "m", "prompt": "Name the capital.", "text": HALF, "truncated": True}
    runs = imported((json.dumps(line) + "\n") * count)
    assert [(run.asked, run.text, run.outcome) for run in runs] == [(line["prompt"], HALF, "truncated")] * count


def test_the_chunks_of_a_stream_stay_one_reply():
    chunks = [{"text": piece, "is_finished": False} for piece in ("It ", "is ", "Paris.")]
    chunks.append({"text": "", "is_finished": True, "finish_reason": "COMPLETE"})
    assert len(imported("\n".join(map(json.dumps, chunks)))) == 1


def test_the_commands_give_the_same_outcome_and_status(tmp_path):
    file = tmp_path / "outputs.jsonl"
    file.write_text(json.dumps({"text": HALF, "truncated": True}) + "\n")
    for name in ("diagnose", "import"):
        done = command(name, file, "--json")
        assert (done.returncode, [record["outcome"] for record in records(done)]) == (1, ["truncated"])
