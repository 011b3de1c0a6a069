"""The expected values are SciPy's: betaincinv, stdtrit and bdtr."""

import pytest

from workbench.evals import stats
from workbench.evals.distributions import student_quantile


@pytest.mark.parametrize(
    ("hits", "total", "low", "high"),
    [
        (0, 20, 0, 1 - 0.025 ** (1 / 20)),
        (20, 20, 0.025 ** (1 / 20), 1),
        (1, 2, 0.0125791171, 0.9874208829),
        (3, 20, 0.0320709372, 0.3789268265),
        (88, 100, 0.7997643164, 0.9364310974),
        (999, 1000, 0.9944410757, 0.9999746825),
        (50_000, 100_000, 0.4968960625, 0.5031039375),
    ],
)
def test_a_share_has_the_exact_interval(hits, total, low, high):
    found = stats.share(hits, total)
    assert (found.low, found.high) == pytest.approx((low, high), abs=1e-9)


@pytest.mark.parametrize(
    ("freedom", "quantile"),
    [(1, 12.706204736), (2, 4.30265273), (19, 2.093024054), (999, 1.962341461), (100_000, 1.959987708)],
)
def test_students_quantile(freedom, quantile):
    assert student_quantile(freedom, 0.975) == pytest.approx(quantile, abs=1e-8)


@pytest.mark.parametrize(
    ("gained", "lost", "p"),
    [(0, 0, 1), (4, 4, 1), (7, 1, 0.0703125), (0, 12, 0.00048828125), (40, 25, 0.0816815339), (5100, 4900, 0.04658553)],
)
def test_the_paired_test(gained, lost, p):
    assert stats.paired_p(gained, lost) == pytest.approx(p)


def test_several_tests_raise_each_others_p():
    assert stats.holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
