"""The walk finds each choice's probability in any call format, however the tokens fall."""

import math
import random

import pytest

from workbench.backends.scoring import Candidate, Fork, NextTokens, Walk
from workbench.formats.builtin import FORMATS
from workbench.formats.call_format import CallFormat
from workbench.types.diagnosis import Call
from workbench.why.openings import as_written, begun_in, shape_of

SHARES = {"get": 0.1, "get_all": 0.3, "get.one": 0.05, "查询": 0.15}
DECLARED = [CallFormat.between(*ends, as_list=flag) for ends in (("<c>", "</c>"), ("", "")) for flag in (True, False)]


def writer(replies, seed):
    """A model that writes each reply with its probability, in tokens that are cut by chance."""

    def source(path, _wanted):
        written = b"".join(token.piece for token in path)
        length = random.Random(written + bytes([seed])).randint(1, 5)
        weights = {}
        for reply, share in replies.items():
            if reply.encode().startswith(written):
                piece = reply.encode()[len(written) :][:length]
                weights[piece] = weights.get(piece, 0) + share
        total = sum(weights.values())
        return NextTokens([Candidate(piece, math.log(weight / total)) for piece, weight in weights.items()])

    return source


def fork_of(form):
    return Fork(openings=list(shape_of(form).openings({name: name for name in SHARES})), otherwise="none")


@pytest.mark.parametrize("form", [*FORMATS, *DECLARED], ids=lambda form: form.name)
def test_each_choice_gets_what_the_model_gives_it(form):
    replies = {form.write([Call(name=name, arguments={"a": 1})]): share for name, share in SHARES.items()}
    replies |= {"get well soon": 0.25, form.decline or "No.": 0.15}
    for seed in range(8):
        scores = Walk(fork_of(form), writer(replies, seed)).scores()
        found = {name: math.exp(logprob) for name, logprob in scores.logprobs.items()}
        assert found == pytest.approx(SHARES | {"none": 0.4})


def test_other_white_space_is_the_same_call():
    replies = {'\n<c>\n{ "name":"get"}': 0.5, '<c>{"name": "get_all"}': 0.5}
    scores = Walk(fork_of(DECLARED[1]), writer(replies, 0)).scores()
    assert math.exp(scores.logprobs["get"]) == pytest.approx(0.5)


def test_a_runs_own_way_to_call_is_read_from_its_reply():
    words, shape = as_written('I will get it.\n```json\n{"tool": "get", "args": {}}', "get")
    assert (words, shape.lead, shape.delimiter) == ("I will get it.\n", '```json\n{"tool": "', '"')


@pytest.mark.parametrize(
    ("prefill", "begun"), [("Sure. <c>{", "<c>{"), ("Sure.", ""), ('<c>{"name":"g', '<c>{"name":"g')]
)
def test_a_prefill_may_have_begun_the_call(prefill, begun):
    assert begun_in(prefill, fork_of(DECLARED[1]).openings) == begun


@pytest.mark.parametrize("is_a_list", [False, True])
def test_a_model_that_will_not_call_is_measured_and_a_list_only_bounds_it(is_a_list):
    def unwilling(path, wanted):
        pieces = {b" ", b"\n"} | {text[:length] for text in wanted for length in (1, 2)}
        listed = [Candidate(piece, math.log(1e-4)) for piece in sorted(pieces)]
        return NextTokens([Candidate(b"Hello", math.log(0.98)), *listed], math.log(0.01), is_a_list)

    scores = Walk(fork_of(CallFormat.between("<tool_call>", "</tool_call>")), unwilling).scores()
    assert set(scores.logprobs) == {*SHARES, "none"}
    assert set(scores.at_most) == (set(SHARES) if is_a_list else set())
