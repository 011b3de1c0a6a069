import math
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from threading import Event

import pytest

from tests.backends.local.helpers import causes, forget, ids, work
from workbench import api
from workbench.backends.choose import open_backend
from workbench.engine.events import Written
from workbench.prompt.budget import NoBudget
from workbench.runs import saving

CHINESE = {"input": "请重复：饕餮鼹鼠喜欢蘑菇。", "remedies.prefill": "饕餮鼹鼠喜欢蘑菇。饕餮鼹鼠喜欢蘑菇。饕餮"}
SAMPLED = {"decode.chat": {"temperature": 1.2, "top_k": 40, "top_p": 0.95, "repetition_penalty": 1.1, "seed": 3}}
COUNTING = {"input": "Count to twenty.", "remedies.prefill": "1, 2, 3,"}


def test_a_reply_that_ends_by_itself_is_complete(tiny):
    events = list(api.stream(tiny, "What is the capital of France?", max_tokens=64))
    run = events[-1].run
    assert (run.outcome, causes(run), run.findings, run.warnings) == ("text", ["complete"], [], [])
    assert "Paris" in run.text
    assert "".join(event.text for event in events if isinstance(event, Written)) == run.text
    assert (run.model.quantisation, run.model.title) == ("Q8_0", "SmolLM2-135M-Instruct")


def test_the_cap_is_named_and_counts_are_exact(tiny, reference_tokenizer):
    run = api.run(tiny)
    (round_,) = run.rounds
    assert (run.outcome, round_.ending.cause, round_.ending.certain) == ("truncated", "max_tokens", True)
    assert round_.usage.completion_tokens == len(round_.token_ids) == 12
    prompt_tokens = len(reference_tokenizer.tokenize_str(round_.prompt))
    assert round_.usage.prompt_tokens == round_.budget.prompt == prompt_tokens
    assert round_.usage.exact and round_.budget.exact


@pytest.mark.parametrize("cap", [64, 1, 2, 5])
def test_a_stop_string_is_named_and_removed_wherever_a_cut_falls(tiny, cap):
    run = api.run(tiny.edited(COUNTING), stop=["never", "6, 7"], max_tokens=cap, max_rounds=20)
    assert (run.text, run.outcome) == ("1, 2, 3, 4, 5, ", "text")
    assert (run.rounds[-1].ending.cause, run.rounds[-1].ending.stop) == ("stop_sequence", "6, 7")


def test_without_streaming_the_text_comes_in_one_piece(tiny):
    streamed = api.run(tiny).text
    events = api.stream(tiny, settings={"backend.stream": False})
    assert [event.text for event in events if isinstance(event, Written)] == [streamed]


def test_a_full_window_is_not_blamed_on_the_cap(tiny):
    small = tiny.edited({"backend.context": 40, "backend.margin": 0, "recovery.max_rounds": 3})
    for cap in (500, "auto"):
        run = api.run(small, max_tokens=cap)
        usage = run.rounds[0].usage
        assert (run.outcome, causes(run), run.model.window) == ("truncated", ["context_full"], 40)
        assert usage.prompt_tokens + usage.completion_tokens == 40
    with pytest.raises(NoBudget, match="window of 40"):
        api.run(small, "word " * 50)
    overflow = api.run(small, "word " * 50, send_anyway=True)
    assert (overflow.text, causes(overflow)) == ("", ["context_full"])


@pytest.mark.parametrize("changes", [{}, CHINESE, SAMPLED], ids=["greedy", "chinese", "seeded"])
def test_four_rounds_of_twelve_equal_one_of_forty_eight(tiny, changes):
    whole = api.run(tiny.edited(changes), max_tokens=48)
    joined = api.run(tiny.edited(changes), max_tokens=12, max_rounds=3)
    assert [len(round_.token_ids) for round_ in joined.rounds] == [12] * 4
    assert (joined.text, ids(joined)) == (whole.text, ids(whole))
    assert joined.outcome == "truncated"


def test_a_character_split_by_a_cut_belongs_to_the_round_that_completes_it(tiny, reference_tokenizer):
    run = api.run(tiny.edited(CHINESE), max_tokens=12, max_rounds=3)
    so_far = list(accumulate(reference_tokenizer.decode_bytes(round_.token_ids) for round_ in run.rounds))
    assert any(data.decode(errors="replace").endswith("\ufffd") for data in so_far[:-1])
    assert list(accumulate(round_.text for round_ in run.rounds)) == [data.decode(errors="ignore") for data in so_far]


def test_a_continuation_evaluates_no_token_twice(tiny):
    run = api.run(tiny, max_rounds=3)
    first, *later = run.rounds
    assert [round_.usage.prompt_tokens - round_.usage.cached_tokens for round_ in later] == [1, 1, 1]
    unseen = first.usage.prompt_tokens - first.usage.cached_tokens
    assert sum(work(round_).evaluated for round_ in run.rounds) == unseen + 47


def test_a_round_rerun_on_an_empty_cache_gives_the_same_probabilities(tiny):
    run = api.run(tiny.edited({"probabilities": True}), max_rounds=2)
    forget(tiny)
    again = saving.result(saving.resend(run, 3, open_backend(tiny.backend), Event()))
    assert again.rounds[-1].usage.cached_tokens == 0
    assert again.rounds[-1].tokens == run.rounds[2].tokens


def test_a_shared_prefix_is_evaluated_once_even_when_another_prompt_comes_between(tiny):
    sailor, cook = (
        tiny.edited({"prompt.contract": contract * 20, "probabilities": True})
        for contract in ("Talk like a sailor. ", "Answer as a cook would. ")
    )
    cold = api.run(sailor, "Where is the sea?").rounds[0]
    api.run(cook, "What is bread?")
    other = api.run(sailor, "Name a fish.").rounds[0]
    warm = api.run(sailor, "Where is the sea?").rounds[0]
    assert cold.usage.cached_tokens < 10
    assert all(round_.usage.prompt_tokens - round_.usage.cached_tokens < 15 for round_ in (other, warm))
    assert warm.tokens == cold.tokens == api.run(sailor, "Where is the sea?").rounds[0].tokens


def test_a_seed_repeats_a_sample_and_no_seed_does_not(tiny):
    def sample(seed):
        return api.run(tiny, temperature=2, seed=seed).text

    assert sample(1) == sample(1) != sample(2)
    assert sample(None) != sample(None)


def test_each_token_has_its_probability_and_alternatives(tiny):
    run = api.run(tiny.edited({"probabilities": True}))
    tokens = run.rounds[0].tokens
    assert "".join(token.text for token in tokens) == run.text
    for token in tokens:
        logprobs = [logprob for _, logprob in token.alternatives]
        assert token.alternatives[0] == (token.text, token.logprob)
        assert logprobs == sorted(logprobs, reverse=True) and len(logprobs) == 5
        assert 0 < sum(map(math.exp, logprobs)) <= 1.0001
    runner_up = tokens[0].text + tokens[1].alternatives[1][0]
    branch = api.run(tiny.edited({"remedies.prefill": runner_up}))
    assert branch.text.startswith(runner_up) and branch.text != run.text
    assert api.run(tiny).rounds[0].tokens == []


def test_threads_that_share_a_backend_get_what_each_gets_alone(tiny):
    def story(subject):
        return api.run(tiny, f"Tell a long story about a {subject}.", max_tokens=6, max_rounds=2).text

    subjects = ["fox", "ship", "clock"]
    alone = list(map(story, subjects))
    forget(tiny)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(story, subjects)) == alone
    assert len(set(alone)) > 1
