"""Each part of a report has one role, counts only for what that role can show, and follows the user's corrections."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.capture.test_facts import CASES, judged
from workbench.capture.corrections import roles_of
from workbench.capture.paste import read_paste
from workbench.storage.store import Store
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.types.ticket import ROLES

FORM = """### What happened

The answer is cut off.

### Prompt

```
Why does finish_reason: content_filter come up?
```

```python
reply = client.chat.completions.create(model="m", messages=turns, max_tokens=9)
assert reply.choices[0].finish_reason == "stop"
```

### Model output

> A filter may stop
> a reply when the

<details><summary>Server log</summary>

```
2026-01-02 10:00:00 INFO done finish_reason=length completion_tokens=9
```
</details>

Traceback (most recent call last):
  File "app.py", line 2, in <module>
AssertionError

### Expected behavior

finish_reason: stop, with 300 output tokens
"""


def response(text, reason):
    message = {"role": "assistant", "content": text}
    return json.dumps({"object": "chat.completion", "choices": [{"message": message, "finish_reason": reason}]})


def span_of(paste, words):
    start = paste.text.index(words)
    return start, start + len(words)


def test_an_issue_form_is_split_into_its_roles_and_facts_count_by_role():
    run = judged(FORM)
    shown = [(part.role, FORM[part.start : part.end][:9]) for part in run.capture.parts if part.role != "words"]
    assert shown == [
        ("prompt", "Why does "),
        ("code", "reply = c"),
        ("reply", "A filter "),
        ("log", "2026-01-0"),
        ("error", "Traceback"),
        ("wanted", "finish_re"),
    ]
    assert not any(part.guessed for part in run.capture.parts)
    assert [(fact.role, fact.kind, fact.value) for fact in run.capture.facts if fact.role and fact.kind != "model"] == [
        ("code", "cap", "9"),
        ("reply", "reply", "A filter may stop\na reply when the"),
        ("log", "reason", "length"),
        ("log", "output_tokens", "9"),
    ]
    assert (run.rounds[0].ending.cause, run.rounds[0].ending.certain) == ("max_tokens", True)


@pytest.mark.parametrize(
    "layout",
    [
        "### Actual\n```json\n{got}\n```\n### Expected\n```json\n{wanted}\n```",
        "I expected this:\n\n{wanted}\n\nbut I got:\n\n{got}",
        "**Expected behavior**\n{wanted}\n\n**Actual behavior**\n{got}",
        "返回：\n{got}\n期望的结果：\n{wanted}",
        "```python\nimport json\nFIXTURE = json.loads('''{wanted}''')\n```\nThe server sends:\n{got}",
    ],
)
def test_a_response_that_nobody_got_is_no_second_run(layout):
    paste = read_paste(layout.format(got=response("Oak and", "length"), wanted=response("Oak and ash.", "stop")))
    assert [(run.text, run.outcome) for run in paste.stored()] == [("Oak and", "truncated")]


@pytest.mark.parametrize(
    "shown",
    [
        "Output:\n```\n2026-01-02 10:00:00 INFO loading the model and\nwaiting for the\n```",
        "My template:\n```\n<|im_start|>assistant\n<think>\n```",
        "The result:\n```python\nimport re\nmarks = re.compile('<|im_end|>')\n```",
        "Output:\n```\n<|im_start|>user\nName a tree<|im_end|>\n<|im_start|>assistant\n```",
        "It is cut off.\n\nPrompt:\n```\nList three trees and\n```\nOutput:\n```\nList three trees and\n```",
        'Tools fail.\n```json\n{"provider": {"port": 8080,}}\n```',
        "Where it happens: `read()` in `stream.rs` drops the field and",
    ],
    ids=["log", "template", "code", "rendered prompt", "echo", "settings", "words"],
)
def test_what_the_model_did_not_write_is_never_the_reply(shown):
    assert judged(shown).text == ""


@pytest.mark.parametrize(
    ("shown", "reply"),
    [
        ("Tags leak.\n```\n$ ollama run m\n>>> hi\nA greeting.</think>Hello!\n```", "A greeting.</think>Hello!"),
        ("Output:\n```\nRun:\n```sh\nls\n```\nand then\n```\nThanks", "Run:\n```sh\nls\n```\nand then"),
        ("I want to greet, and the response is:\n```\nHi.<|im_end|>\n```", "Hi.<|im_end|>"),
        ("What I get with the default template:\n```\nHi.<|im_end|>\n```", "Hi.<|im_end|>"),
        ("Reply: ```\nAn oak is a```\nWhy is it cut off?", "An oak is a"),
    ],
    ids=["a session", "a fence within", "another wish", "a circumstance", "fences on the text's lines"],
)
def test_a_reply_is_found_however_it_is_shown(shown, reply):
    assert judged(shown).text == reply


def test_the_reporters_words_count_again_where_they_turn_from_what_they_wanted():
    run = judged("### Expected behavior\nI expect finish_reason: stop, but it ends with finish_reason: length.")
    assert [(fact.role, fact.value) for fact in run.capture.facts] == [("words", "length")]


def test_the_reply_starts_after_an_echoed_prompt():
    run = judged("Output:\n```\n<|im_start|>user\nName a tree<|im_end|>\n<|im_start|>assistant\nAn oak is a\n```")
    assert run.text == "An oak is a"
    assert [part.role for part in run.capture.parts] == ["words", "prompt", "reply"]


def test_a_reply_without_a_label_is_a_guess_until_the_user_confirms_it():
    paste = read_paste("Odd, this.\n\n```\nDone.<|eot_id|>\n```")
    (run,) = paste.stored()
    assert [part.guessed for part in run.capture.parts if part.role == "reply"] == [True]
    (run,) = paste.stored(roles={span_of(paste, "Done.<|eot_id|>"): "reply"})
    assert [(part.guessed, part.by_user) for part in run.capture.parts if part.role == "reply"] == [(False, True)]


def test_a_named_reply_is_judged_kept_and_withdrawn_in_one_run():
    text = "Ann saw The ferry leaves at on her phone. finish_reason: length"
    paste = read_paste(text)
    (first,) = paste.stored()
    span = span_of(paste, "The ferry leaves at")
    (named,) = paste.stored(roles={span: "reply"})
    assert (first.text, named.text, named.id) == ("", "The ferry leaves at", first.id)
    (again,) = read_paste(text).stored()
    assert (again.text, roles_of(Run.read(again.model_dump_json()))) == (named.text, {span: "reply"})
    (undone,) = paste.stored(roles={span: None})
    assert (undone.text, len(Store().summaries())) == ("", 1)


def test_a_role_is_not_applied_to_other_words_when_the_report_comes_again_with_a_greeting():
    paste = read_paste("Ann saw The ferry leaves at on her phone. finish_reason: length")
    (named,) = paste.stored(roles={span_of(paste, "The ferry leaves at"): "reply"})
    (again,) = read_paste("Hello there! " + paste.text).stored()
    assert (again.id, again.text) == (named.id, "")


def test_a_part_that_the_user_calls_wanted_gives_nothing():
    fine = "AIMessage(content='Oak.', response_metadata={'finish_reason': 'stop'})"
    paste = read_paste(f"Two:\n{fine}\nAIMessage(content='Ash and', response_metadata={{'finish_reason': 'length'}})")
    assert len(paste.stored()) == 2
    (run,) = paste.stored(roles={span_of(paste, fine): "wanted"})
    assert (run.text, [summary.outcome for summary in Store().summaries()]) == ("Ash and", ["truncated"])


@pytest.mark.parametrize("span", [(5, 5), (-1, 4), (0, 999)])
def test_a_span_outside_the_paste_is_refused(span):
    with pytest.raises(InputError, match="no part"):
        read_paste("finish_reason: length").stored(roles={span: "reply"})


@pytest.mark.slow
@given(st.sampled_from([case["paste"] for case in CASES.values()]), st.sampled_from(ROLES), st.data())
def test_parts_stay_in_order_and_apart_whatever_the_user_selects(text, role, data):
    paste = read_paste(text)
    start = data.draw(st.integers(0, max(0, len(paste.text) - 1)))
    end = data.draw(st.integers(start + 1, max(start + 1, len(paste.text))))
    for run in paste.stored(roles={(0, len(paste.text)): None, (start, end): role}):
        parts = run.capture.parts
        assert all(earlier.end <= later.start for earlier, later in pairwise(parts))
        assert all(0 <= part.start < part.end <= len(paste.text) for part in parts)
