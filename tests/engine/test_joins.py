"""A run joins a continuation only on proof, whatever the model makes of the request to go on."""

import json
import random
import threading
from pathlib import Path

import pytest

import workbench
from tests.support.scripted import ScriptedBackend, answer, asked_words, field_call, thinking
from workbench.engine.replay import replay
from workbench.storage.preset_files import load_preset

HALF = "Cover the dough and wait for the"
WHOLE = f"{HALF} gas to form."
ROOT = Path(workbench.__file__).parent


def sample_texts(dice):
    rows = [{"id": dice.randrange(10**6), "state": "open", "tags": []} for _ in range(9)]
    return [
        json.dumps(list(range(dice.randrange(850, 950), 1000))),
        json.dumps(rows, indent=dice.choice([None, 2])),
        "".join(dice.choices("0123456789", k=400)),
        " ".join(dice.choices("01", k=300)),
        "".join(dice.choices("海水是咸的原因主要有以下几个素，。", k=200)),
        "".join(dice.choices("ที่นี่คือบ้านของเรา", k=200)),
        "Go: " + "na " * dice.randrange(20, 60) + "hey, goodbye.",
        "".join(f"{number}. Mix it well.\r\n" for number in range(30)),
        (ROOT / "prompt" / "budget.py").read_text(),
    ]


def cases(seed):
    dice = random.Random(seed)
    return [(dice, text.strip(), dice.randrange(40, len(text.strip()) - 8)) for text in sample_texts(dice)]


def continued(dice, text, cut, go_on):
    """The run, and the text that it streamed. `go_on` makes the continuation from the words that were asked for."""

    def respond(request):
        reply = go_on(asked_words(request))
        size = dice.randrange(1, 30)
        return answer(*(reply[at : at + size] for at in range(0, len(reply), size)))

    backend = ScriptedBackend().reply(text[:cut], finish="length").respond(respond)
    events = list(backend.events(retries=0))
    return events[-1].run, written(events)


def written(events):
    return "".join(event.text for event in events if isinstance(event, workbench.Written))


@pytest.mark.parametrize("seed", range(8))
def test_a_model_that_repeats_the_words_is_joined_exactly(seed):
    for dice, text, cut in cases(seed):
        end = len(text[:cut].rstrip())
        for go_on in (lambda words, rest=text[end:]: words + rest, lambda _, whole=text: whole):
            run, streamed = continued(dice, text, cut, go_on)
            assert (run.text, streamed) == (text, text)


@pytest.mark.parametrize("seed", range(8))
def test_a_model_that_glues_skips_or_repeats_in_part_never_yields_a_wrong_text(seed):
    for dice, text, cut in cases(seed):
        for shift in (0, dice.randrange(1, 8), dice.randrange(8, 60), -dice.randrange(1, 8), -dice.randrange(8, 40)):
            run, streamed = continued(dice, text, cut, lambda _, reply=text[cut + shift :]: reply.lstrip())
            assert streamed == run.text
            assert run.text == text or (run.outcome, run.text) == ("truncated", text[:cut])


def test_without_proof_the_answer_is_written_again_with_a_larger_cap():
    backend = ScriptedBackend().reply(HALF, finish="length").reply("to form.").reply(WHOLE)
    run = backend.run(max_tokens=100)
    assert (run.text, run.outcome, [round_.kind for round_ in run.rounds]) == (
        WHOLE,
        "text",
        ["first", "continue", "retry"],
    )
    assert backend.requests[2] == backend.requests[0] | {"max_tokens": 228}


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_nothing_of_an_unproven_round_is_kept_or_streamed(finish):
    backend = ScriptedBackend().reply(HALF, finish="length")
    backend.reply(thinking("Hm."), "to form.", field_call("bake", "{}"), finish=finish)
    events = list(backend.events(retries=0))
    run = events[-1].run
    assert (run.outcome, run.text, run.reasoning, run.tool_calls, written(events)) == ("truncated", HALF, "", [], HALF)
    assert "nothing proves that it fits" in run.verdict


def test_no_round_is_spent_where_no_repeat_could_be_proof():
    backend = ScriptedBackend().reply("12", finish="length").reply("1200")
    run = backend.run(max_tokens=16)
    assert (run.text, [round_.kind for round_ in run.rounds]) == ("1200", ["first", "retry"])


def test_a_small_cap_leaves_room_for_the_repeat():
    backend = ScriptedBackend().reply(HALF, finish="length").reply("wait for the gas to form.")
    assert (backend.run(max_tokens=2).text, backend.requests[1]["max_tokens"] > 4) == (WHOLE, True)


def test_a_stored_wording_that_forbids_a_repeat_is_not_sent():
    stored = "Your reply was cut off. Continue from exactly where it stopped. Repeat nothing and add no introduction."
    backend = ScriptedBackend().reply(HALF, finish="length")
    backend.respond(lambda request: answer(asked_words(request), " gas to form."))
    assert backend.run(settings={"prompt.wording.continue": stored}).text == WHOLE
    assert "Repeat nothing" not in backend.requests[1]["messages"][-1]["content"]


def test_a_prefill_that_may_be_ignored_in_silence_is_not_relied_on():
    backend = ScriptedBackend(resumes_by="prefill", prefill_is_doubtful=True).reply(HALF, finish="length")
    run = backend.reply("wait for the gas to form.").run()
    assert (run.text, run.rounds[1].seam.by) == (WHOLE, "ask")


def test_a_preset_can_trust_seams_and_its_run_replays_as_recorded():
    backend = ScriptedBackend().reply(HALF, finish="length").reply(" to form.")
    run = backend.run(settings={"recovery.trust_seams": True})
    assert (run.text, run.outcome, "check the seam" in run.verdict) == (f"{HALF} to form.", "text", True)
    run.preset = load_preset("plain")  # As in a run from before joins needed proof.
    assert written(replay(workbench.Run(), run, threading.Event(), speed=100)) == run.text


def test_no_shipped_preset_trusts_seams():
    names = [path.stem for path in (ROOT.parent / "presets").glob("*.toml")]
    assert {load_preset(name).recovery.trust_seams for name in names} == {False}
