"""Reports as people paste them. The pastes are model-written and model-labelled."""

import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.capture.facts.notation import read_one
from workbench.capture.facts.reading import read_facts
from workbench.capture.importing import import_text, preset_from_paste
from workbench.capture.paste import read_paste
from workbench.capture.recording import runs_of
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.vocabulary import USABLE

DATA = Path(__file__).parents[1] / "data"
FILES = DATA / "pastes.jsonl", DATA / "tickets.jsonl", Path(__file__).with_name("more_pastes.jsonl")
CASES = {case["id"]: case for file in FILES for case in map(json.loads, file.read_text(encoding="utf-8").splitlines())}


def judged(text):
    """Its least usable run, which is not stored."""
    runs = [run for exchange in read_paste(text).exchanges for run in runs_of(exchange, "import")]
    return min(runs, key=lambda run: run.usable)


@pytest.mark.parametrize("name", CASES)
def test_a_paste_gives_its_cause(name):
    run, expected = judged(CASES[name]["paste"]), CASES[name]["expect"]
    assert (run.rounds[0].ending.cause, run.outcome) == (expected["cause"], expected["outcome"])
    assert expected["text_has"] in run.text and run.text == expected.get("text", run.text)
    assert set(expected["findings"]) <= {found.code for found in run.findings}
    assert not set(expected.get("absent", [])) & {found.code for found in run.findings}


def test_each_fact_has_its_place():
    paste = "It stops. max_tokens is 8:\nAIMessage(content='Oak and', response_metadata={'finish_reason': 'length'})"
    assert [(fact.kind, fact.value, paste[fact.start : fact.end]) for fact in read_facts(paste).facts] == [
        ("cap", "8", "max_tokens is 8"),
        ("reply", "Oak and", "Oak and"),
        ("reason", "length", "finish_reason': 'length'"),
    ]


@pytest.mark.parametrize(
    ("paste", "possible", "asked"),
    [
        ("finish_reason: length", "max_tokens context_full server_limit", "reply counts request window model"),
        (
            "model: m-1, max_tokens=900, finish_reason='length', eval_count=50, content='A'",
            "server_limit context_full",
            "request window server_limit",
        ),
        (
            CASES["python-code-reply"]["paste"],
            "max_tokens context_full server_limit stop_sequence dropped complete",
            "response",
        ),
        (CASES["code-then-json"]["paste"].replace('"stop"', '"length"'), "", "request"),
    ],
    ids=["reason alone", "below the cap", "no ending", "settled"],
)
def test_it_lists_the_causes_still_possible_and_asks_for_what_decides(paste, possible, asked):
    run = judged(paste)
    assert run.capture.possible == possible.split()
    assert [question.code.removeprefix("capture.ask.") for question in run.capture.ask] == asked.split()


def test_a_paste_that_tells_of_several_requests_is_not_certain():
    assert (
        not judged(CASES["expected-stop-got-length"]["paste"].replace("length", "max_tokens")).rounds[0].ending.certain
    )


@pytest.mark.parametrize(
    ("paste", "cause", "certain"),
    [
        ("context length 131072\ndone_reason: length, prompt_eval_count: 20, eval_count: 128", "max_tokens", False),
        ("maxTokens=100 finish: MAX_TOKENS thoughts_token_count: 90 candidates_token_count: 10", "max_tokens", True),
        (
            "max_tokens=40\nChoice(finish_reason='length', message=Message(content='A')) Usage(completion_tokens=40)",
            "max_tokens",
            True,
        ),
    ],
    ids=["a window, and a cap that is not shown", "reasoning counted apart", "counts beside a whole choice"],
)
def test_counts_are_weighed_for_what_a_paste_leaves_out(paste, cause, certain):
    ending = judged(paste).rounds[0].ending
    assert (ending.cause, ending.certain) == (cause, certain)


def test_a_log_gives_its_server_away_and_the_advice_names_its_setting():
    assert "OLLAMA_CONTEXT_LENGTH=32768" in judged(CASES["ollama-log-1"]["paste"]).capture.inferred[-1]


def test_a_corrected_fact_changes_the_diagnosis_and_not_the_count_of_runs():
    paste = read_paste("AIMessage(content='Oak and', response_metadata={'finish_reason': 'stop', 'eval_count': 9})")
    assert paste.stored()[0].outcome == "text"
    (run,) = paste.stored({"cap": ["9"]})
    assert (run.outcome, run.rounds[0].ending.cause) == ("truncated", "max_tokens")
    assert [summary.outcome for summary in Store().summaries()] == ["truncated"]


CODE = {
    "python": """
SYSTEM = ("You help "
          "customers.")
shop = "Fern & Co"
reply = await client.chat.completions.create(
    model="m",
    messages=[{"role": "system", "content": SYSTEM}, {"role": "user", "content": f"{shop}: " + question}],
    stop=["\\n\\n"], max_tokens=64,  # was 32
    extra_body={"top_k": 5}, timeout=30, user=user.id,
)""",
    "javascript": """
const shop = 'Fern & Co';
async function main() {
  const messages = [{ role: 'system', content: 'You help ' + 'customers.' },
    { role: 'user', content: `${shop}: ${question}` }];
  const reply = await openai.chat.completions.create({
    model: 'm', messages, stop: ['\\n\\n'], max_tokens: 64, topK: 5 });
}""",
}


@pytest.mark.parametrize("language", CODE)
def test_a_request_is_read_from_code_with_its_variables(language):
    (run,) = import_text(CODE[language])
    turns = [
        {"role": "system", "content": "You help customers."},
        {"role": "user", "content": "Fern & Co: {{question}}"},
    ]
    assert run.rounds[0].request == {"model": "m", "messages": turns, "stop": ["\n\n"], "max_tokens": 64, "top_k": 5}
    assert run.capture.known[0].params["names"][0] == "question"
    preset = preset_from_paste(CODE[language])
    assert (preset.input, preset.variables) == ("{{shop}}: {{question}}", {"shop": "Fern & Co", "question": ""})


def test_variables_that_refer_to_each_other_end():
    ring = "a = [b, b]\nb = [a, a]\ncreate(model='m', messages=[{'role': 'user', 'content': 'Hi'}], tools=a)"
    assert judged(ring).rounds[0].request["messages"] == [{"role": "user", "content": "Hi"}]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 10**9) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["a", "content", "text", "finish_reason"]), inner),
    max_leaves=8,
)


@given(VALUES, st.sampled_from([repr, json.dumps]))
def test_what_python_or_json_prints_is_read_back(value, printed):
    assert read_one(printed({"value": value})).value() == {"value": value}


@given(st.sampled_from(list(CASES.values())), st.data())
def test_no_damage_crashes_the_reader_or_moves_a_fact_off_the_paste(case, data):
    text = case["paste"]
    start = data.draw(st.integers(0, len(text)))
    noise = data.draw(st.text("{}[]()<>\"'`\\=:,.\n a0²", max_size=4))
    try:
        paste = read_paste(text[:start] + noise + text[data.draw(st.integers(start, len(text))) :])
    except InputError:
        return
    for exchange in paste.exchanges:
        assert all(0 <= fact.start <= fact.end <= len(paste.text) for fact in exchange.facts)
        assert all(run.verdict for run in runs_of(exchange, "import"))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["expect"]["outcome"] not in USABLE][::6])
def test_words_around_a_paste_never_make_it_usable(name):
    assert not judged(f"Hello! This is what we see since Monday:\n\n{CASES[name]['paste']}\nMany thanks").usable


@pytest.mark.parametrize(
    "unit", ["> ```\nx\n", "( x", "A(b=", 'content="', "content=", "Output:\n", '{"request": {"m\n', "a=a\n"]
)
def test_the_work_grows_in_step_with_the_paste(unit):
    """It counts calls, since a clock is too noisy. benchmarks/pastes.py times the patterns."""

    def calls(repeats):
        counted = []
        sys.setprofile(lambda *_: counted.append(None))
        try:
            read_paste("finish_reason: length\n" + unit * repeats)
        finally:
            sys.setprofile(None)
        return len(counted)

    assert calls(400) < 5 * calls(100)
