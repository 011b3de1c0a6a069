"""A report that shows its fault in an odd place is still on topic, and an innocent look-alike is not."""

import json

import pytest

from tests.capture.test_facts import judged
from workbench.capture.paste import read_paste
from workbench.diagnosis.faults import all_codes
from workbench.diagnosis.reported import shows_no_cut_or_leak
from workbench.storage.store import Store
from workbench.types.record import Run

CALL = json.dumps({"name": "water_fern", "arguments": {"litres": 1}})
PRINTED = "Choice(finish_reason='{reason}', message=Message(content='{text}', tool_calls=None))"


@pytest.mark.parametrize(
    "paste",
    [
        "Look at this output:\n```python\nimport os\nos.sync()\n\nThat is all. " + "so it goes, " * 8 + "\n```",
        f'After an hour of training all it has to say is "{"!" * 30}" to any question.',
        "A session of mine:\n\n  thought for a minute\n  " + "!" * 40,
    ],
)
def test_a_line_that_ends_in_a_loop_is_found_wherever_it_stands(paste):
    run = judged(paste)
    assert (run.outcome, "repetition_loop" in all_codes(run)) == ("invalid", True)


@pytest.mark.parametrize("line", ["key " + "x" * 40, "pulling " + "█" * 40, "no wheel found\n" * 3 + "giving up"])
def test_a_mask_a_progress_bar_or_a_repeated_log_line_is_no_loop(line):
    assert shows_no_cut_or_leak(judged(f"The install fails for me.\n```\n{line}\n```"))


def test_a_reply_that_is_said_not_to_be_correct_is_not_the_wanted_one():
    shown = PRINTED.format(reason="stop", text=CALL)
    run = judged(f"The response doesn't have the correct form:\n```\n{shown}\n```")
    assert "call_not_parsed" in all_codes(run)


def test_markers_in_the_reporters_terminal_are_not_the_reply():
    run = judged('Endless output from my build\n\nme@box:~/src$ ./chat -p "<|im_start|>user Hi<|im_end|>"\nready')
    assert (run.text, run.usable, shows_no_cut_or_leak(run)) == ("", False, False)


@pytest.mark.parametrize(
    "paste",
    [
        "The panel has `<function=water><parameter=litres>1</parameter></function>` in it, and `water` is idle.",
        "We see unparsed tool-call markup in the panel.",
    ],
)
def test_a_call_that_is_only_quoted_or_told_of_is_marked(paste):
    assert "call_not_parsed" in all_codes(judged(paste))


def test_a_valid_call_that_was_left_in_the_text_is_not_whole():
    run = judged(PRINTED.format(reason="stop", text=CALL))
    assert (run.outcome, run.whole) == ("calls", False)


def test_a_corrected_role_deletes_no_run_that_was_rerun():
    printed = "AIMessage(content='{}', response_metadata={{'finish_reason': '{}'}})"
    second = printed.format("Ash and oak.", "stop")
    paste = read_paste(f"Two:\n{printed.format('Ash and', 'length')}\n{second}")
    _, fine = paste.stored()
    Store().save(Run(parent=fine.id, experiment=True))
    start = paste.text.index(second)
    assert len(paste.stored(roles={(start, start + len(second)): "wanted"})) == 1
    assert Store().find(fine.id)
