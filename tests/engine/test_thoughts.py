"""A model's own thinking is set apart from its answer wherever no server was there to do that."""

import random
from itertools import pairwise

import pytest

import workbench
from tests.support.scripted import ScriptedBackend
from workbench.cli.run import follow
from workbench.engine.events import Updated, Written
from workbench.engine.finishing import finish
from workbench.runs.turns import next_turn
from workbench.storage.preset_files import load_preset
from workbench.types.record import Run
from workbench.views.charts import window_chart
from workbench.views.marks import pieces

TEMPLATE = """\
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content }}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
CALL = '<tool_call>{"name": "track_parcel", "arguments": {"code": "PX-4471"}}</tool_call>'
ARTICLE = '{"title": "Beans", "summary": "Sow late.", "body": "They hate frost."}'
THOUGHT = ("<think>", "\nTwo", " and", " two.\n", "</think>", "\n\nFour", ".")
CAP = 64
ONCE = {"recovery.retries": 0, "recovery.max_rounds": 0, "recovery.on_cut": "continue", "decode.chat.max_tokens": CAP}


def serverless(template=TEMPLATE):
    backend = ScriptedBackend(window=4096, template=template, transport=False, resumes_by="prefill")
    backend.model.backend = "local"
    return backend


def played(*chunks, preset="plain", backend=None, **ending):
    return (backend or serverless()).reply(*chunks, **ending).run(load_preset(preset).edited(ONCE))


def codes(run):
    return {found.code for found in run.findings}


@pytest.mark.parametrize("template", [TEMPLATE, None], ids=["taught", "well known"])
def test_the_thought_is_reasoning_and_the_rest_is_the_answer(template):
    run = played(*THOUGHT, backend=serverless(template), usage=(9, 7))
    assert (run.reasoning, run.text, run.findings, run.whole) == ("Two and two.", "Four.", [], True)
    assert run.rounds[0].text == "".join(THOUGHT)
    assert {bar.name: bar.x for bar in window_chart(run).data}["reasoning 6"] == (6,)
    assert next_turn(run, "And five?", []).prompt.messages[-1].content == "Four."


def test_a_stored_run_is_finished_again_to_the_same():
    run = played(*THOUGHT)
    stored = Run.read(run.model_dump_json())
    finish(stored)
    assert stored.model_dump() == run.model_dump()


def test_a_server_that_left_the_thought_in_the_content_keeps_its_finding():
    run = played(*THOUGHT, backend=ScriptedBackend(template=TEMPLATE))
    assert (run.text, run.reasoning, codes(run)) == ("".join(THOUGHT), "", {"reasoning_leak"})


def test_a_call_follows_a_thought_and_one_inside_it_is_none():
    called = played(f"<think>Perhaps {CALL.replace('PX', 'QQ')}</think>{CALL}", preset="tool-contract")
    assert ([call.arguments for call in called.calls], called.findings) == ([{"code": "PX-4471"}], [])
    drafted = played(f"<think>{CALL}</think>Which parcel?", preset="tool-contract")
    assert (drafted.calls, drafted.text) == ([], "Which parcel?")


def test_json_follows_a_thought():
    preset = load_preset("plain").edited({"prompt.schema": '{"type": "object"}'})
    run = serverless().reply('<think>{"title": 1}</think>\n', ARTICLE).run(preset)
    assert (run.outcome, run.text, run.findings) == ("data", ARTICLE, [])


@pytest.mark.parametrize(
    "text",
    [
        "Four. <think>Was it?</think>",
        "Two and two.</think>Four.",
        "<think>Hm.</think>Four.</think>Five.",
        "<think>Two and two are four.",
        "<thought>Hm.</thought>Four.",
    ],
)
def test_other_thinking_is_still_marked_and_left_in_the_text(text):
    run = played(text)
    assert (run.text, run.reasoning, "reasoning_leak" in codes(run)) == (text, "", True)


def test_marks_after_a_thought_point_into_the_answer():
    run = played("<think>Hm.</think>\nFour. <think>Or five?</think>")
    (leak,) = run.findings
    assert run.text[leak.start : leak.end] == "<think>Or five?</think>"


def test_a_cut_inside_the_thought_stays_on_show():
    run = played("<think>", "Two and", finish="length", usage=(9, CAP))
    assert (run.reasoning, run.text, codes(run)) == ("Two and", "", {"cut_by_length", "reasoning_exhausted"})
    assert {(found.channel, found.start) for found in run.findings} == {("reasoning", 7)}
    assert pieces(run)[0].attributes["aria-expanded"] == "true"


def test_a_thought_is_continued_from_its_raw_text_and_then_folded():
    backend = serverless().reply("<think>", "Two and", finish="length", usage=(9, CAP)).reply(" two.</think>", "Four.")
    run = backend.run(load_preset("plain").edited(ONCE | {"recovery.max_rounds": 1}))
    assert backend.requests[1]["messages"][-1]["content"] == "<think>Two and"
    assert (run.reasoning, run.text) == ("Two and two.", "Four.")
    title, before, cut, seam, after, *_ = pieces(run)
    assert (title.attributes["aria-expanded"], before.text, after.text) == ("false", "Two and", " two.")
    assert (cut.attributes["class"], seam.attributes["class"]) == ("point cut", "point seam")


@pytest.mark.parametrize("seed", range(20))
def test_the_stream_is_split_as_the_finished_run_is_wherever_its_chunks_end(seed):
    chance = random.Random(seed)
    text = chance.choice(["".join(THOUGHT), " <think>a < b </thin\n\nk></think>c", "<thin ice>", "<think></think>x"])
    ends = [0, *sorted(chance.sample(range(1, len(text)), 6)), len(text)]
    chunks = [text[start:end] for start, end in pairwise(ends)]
    streamed = {"text": "", "reasoning": ""}
    for event in serverless().reply(*chunks).events():
        if isinstance(event, Written):
            streamed[event.channel] += event.text
        elif isinstance(event, Updated):
            assert "reasoning_leak" not in codes(event.run)
    assert streamed == {"text": event.run.text, "reasoning": event.run.reasoning}


@pytest.mark.parametrize("shows_reasoning", [False, True])
def test_standard_output_holds_the_answer_alone(capsys, shows_reasoning):
    follow(serverless().reply(*THOUGHT, usage=(9, 7)).events(), as_json=False, shows_reasoning=shows_reasoning)
    printed = capsys.readouterr()
    assert printed.out == "Four.\n"
    assert "6 of 7 output tokens" in printed.err
    assert ("Two and two." in printed.err) == shows_reasoning


def test_diagnose_marks_a_thought_only_where_a_server_was_there():
    text = "<think>Hm.</think>Four."
    assert codes(workbench.diagnose(text)) == set()
    assert codes(workbench.diagnose(text, finish_reason="stop", template=TEMPLATE)) == set()
    assert codes(workbench.diagnose(text, finish_reason="stop")) == {"reasoning_leak"}
