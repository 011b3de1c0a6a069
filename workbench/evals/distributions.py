"""Computes the beta distribution, from which `stats` gets the binomial and Student's distributions."""

import math
from functools import lru_cache
from itertools import count

_HALVINGS = 56
"""The bisection takes this many steps, which narrows the range from 0 to 1 down to about 1e-17."""


def beta_cdf(a: float, b: float, x: float) -> float:
    """Returns the regularised incomplete beta function: the share of the distribution that lies below x."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        # The fraction converges quickly only below this point.
        return 1 - _lower_tail(b, a, 1 - x)
    return _lower_tail(a, b, x)


def _lower_tail(a: float, b: float, x: float) -> float:
    """Evaluates the function's continued fraction (DLMF 8.17.22) by Lentz's method."""
    fraction = 1.0
    upper = 1.0
    lower = 0.0
    for step in count(1):
        m = step // 2
        numerator = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        denominator = (a + step - 1) * (a + step)
        term = x * numerator / denominator
        upper = 1 + term / upper
        lower = 1 / (1 + term * lower)
        fraction *= upper * lower
        if abs(upper * lower - 1) < 1e-14:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / (a * fraction)


@lru_cache(maxsize=1024)
def beta_quantile(a: float, b: float, p: float) -> float:
    """Returns the x at which `beta_cdf` reaches p, found by bisection."""
    low = 0.0
    high = 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if beta_cdf(a, b, middle) < p:
            low = middle
        else:
            high = middle
    return high


def student_quantile(freedom: int, p: float) -> float:
    """Returns the quantile of Student's t distribution. `p` must be above one half."""
    x = beta_quantile(0.5, freedom / 2, 2 * p - 1)
    return math.sqrt(freedom * x / (1 - x))
