from collections import Counter

import numpy as np
import pytest

from workbench.backends.local.child import sampler
from workbench.types.preset import Decode

SHARES = [0.05, 0.5, 0.15, 0.3, 0]
DRAWS = 2000


def logits():
    with np.errstate(divide="ignore"):
        return np.log(SHARES, dtype=np.float32)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, SHARES),
        ({"top_k": -1, "top_p": 1, "min_p": 0}, SHARES),
        ({"temperature": 0}, [0, 1, 0, 0, 0]),
        ({"temperature": 0.5}, np.square(SHARES)),
        ({"top_k": 2}, [0, 5, 0, 3, 0]),
        ({"top_p": 0.9}, [0, 50, 15, 30, 0]),
        ({"top_p": 0}, [0, 1, 0, 0, 0]),
        ({"top_k": 2, "top_p": 0.6}, [0, 1, 0, 0, 0]),
        ({"min_p": 0.5}, [0, 5, 0, 3, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_the_settings_imply(settings, weights):
    decode = Decode(seed=1, **settings)
    drawn = Counter(sampler.sample(logits(), decode, position) for position in range(DRAWS))
    assert sorted(drawn) == list(np.flatnonzero(weights))
    assert [drawn[token] / DRAWS for token in range(5)] == pytest.approx(np.divide(weights, sum(weights)), abs=0.04)


def test_the_penalty_lowers_each_recent_token_once_whatever_its_sign():
    values = np.array([4, -4, 4, 4], np.float32)
    sampler.penalise(values, [3] + [0, 1] * sampler.PENALISED_TOKENS, 2)
    assert values.tolist() == [2, -8, 4, 4]
