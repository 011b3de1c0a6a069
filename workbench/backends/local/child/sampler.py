"""This module chooses a token, in llama.cpp's order: repetition penalty, top_k, top_p, min_p, temperature."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from workbench.types.preset import Decode

PENALISED_TOKENS = 64
"""How far back the repetition penalty looks, the prompt included."""
_ALTERNATIVES = 5
_FLOAT32_RANGE = 1e30
"""Factors are kept between this number and its inverse, which leaves room below the limit of a float32."""


def penalise(logits: NDArray[np.float32], history: Sequence[int], penalty: float | None) -> None:
    if penalty not in (None, 1):
        factor = min(max(penalty, 1 / _FLOAT32_RANGE), _FLOAT32_RANGE)
        recent = list(set(history[-PENALISED_TOKENS:]))
        logits[recent] *= np.where(logits[recent] > 0, 1 / factor, factor)


def sample(logits: NDArray[np.float32], decode: Decode, position: int) -> int:
    """Returns a token.

    The draw depends only on the seed and the position in the reply, so a reply that is cut and continued gets the same
    draws as an uncut one. A seed of None or -1 means a random draw.
    """
    temperature = 1.0 if decode.temperature is None else decode.temperature
    if temperature < 1 / _FLOAT32_RANGE:
        return int(logits.argmax())
    ids = _candidates(logits, decode)
    kept = logits if ids is None else logits[ids]
    with np.errstate(over="ignore"):
        running = np.exp((kept - kept.max()) / np.float32(temperature)).cumsum(dtype=np.float64)
    seed = None if decode.seed in (None, -1) else f"{decode.seed} {position}"
    draw = random.Random(seed).random()
    index = int(running.searchsorted(draw * running[-1], side="right"))
    return index if ids is None else int(ids[index])


def _candidates(logits: NDArray[np.float32], decode: Decode) -> NDArray[np.intp] | None:
    """Returns the tokens that the filters keep, in order of id, or None where no filter is on."""
    # Each filter gives the lowest logit that it keeps, and the highest of those floors decides.
    floors = []
    top = logits
    if decode.top_k and 0 < decode.top_k < len(logits):
        top = np.partition(logits, -decode.top_k)[-decode.top_k :]
        floors.append(top[0])
    if decode.top_p is not None and decode.top_p < 1:
        weights = np.exp(top - top.max())
        total = weights.sum(dtype=np.float64)
        # Tokens below this share cannot reach the nucleus even all together, so they need no sorting.
        least_weight = min(1, (1 - decode.top_p) * total / len(top))
        likely = np.sort(top[weights >= least_weight])[::-1]
        inside = np.exp(likely - likely[0]).cumsum(dtype=np.float64).searchsorted(decode.top_p * total)
        floors.append(likely[min(int(inside), len(likely) - 1)])
    if decode.min_p:
        floors.append(logits.max() + np.log(decode.min_p))
    return np.flatnonzero(logits >= max(floors)) if floors else None


def probability(logits: NDArray[np.float32], token: int) -> float:
    weights = np.exp(logits - logits.max())
    return float(weights[token] / weights.sum(dtype=np.float64))


def odds(logits: NDArray[np.float32], token: int) -> tuple[float, list[tuple[int, float]]]:
    """Returns the token's log-probability, and the likeliest tokens with theirs."""
    shifted = logits - logits.max()
    log_total = float(np.log(np.exp(shifted).sum(dtype=np.float64)))
    unordered = np.argpartition(shifted, -_ALTERNATIVES)[-_ALTERNATIVES:]
    likeliest = sorted(unordered, key=lambda other: -shifted[other])
    alternatives = [(int(other), float(shifted[other]) - log_total) for other in likeliest]
    return float(shifted[token]) - log_total, alternatives
