"""Log p-values, compared with exact tail probabilities."""

import math

import numpy as np
import pytest
from scipy import special

from equiclass.ci_tests.p_values import compute_chi_square_log_p
from equiclass.jit import jit_kernel


@jit_kernel
def call_chi_square_log_p(statistic: float, degrees_of_freedom: float) -> float:
    return compute_chi_square_log_p(statistic, degrees_of_freedom)


@pytest.mark.parametrize("degrees_of_freedom", [2, 6, 100, 20_000])
@pytest.mark.parametrize("ratio", [0.5, 1, 1.03, 3, 5000])
def test_chi_square_log_p_equals_poisson_sum(degrees_of_freedom, ratio):
    poisson_mean, k = ratio * degrees_of_freedom / 2, np.arange(degrees_of_freedom // 2)
    expected = special.logsumexp(k * math.log(poisson_mean) - special.gammaln(k + 1)) - poisson_mean
    assert call_chi_square_log_p(2 * poisson_mean, degrees_of_freedom) == pytest.approx(
        expected, rel=1e-8, abs=1e-10
    )
