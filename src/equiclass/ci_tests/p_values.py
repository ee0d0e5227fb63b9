"""Log p-values that remain accurate where the p-values themselves would underflow."""

import math

from equiclass.jit import jit_inner

_RELATIVE_TOLERANCE = 1e-15
"""Relative convergence tolerance of the series and the continued fraction."""


@jit_inner
def compute_normal_log_p(z: float) -> float:
    """Return the two-sided standard normal log p-value of a nonnegative `z`.

    From `z` = 35, it uses the asymptotic series of the Mills ratio.
    """
    if z < 35:
        return math.log(math.erfc(z / math.sqrt(2)))
    w = 1 / (z * z)
    mills_series = 1 - w * (1 - 3 * w * (1 - 5 * w * (1 - 7 * w)))
    return math.log(math.sqrt(2 / math.pi) * mills_series / z) - z * z / 2


@jit_inner
def compute_chi_square_log_p(statistic: float, degrees_of_freedom: float) -> float:
    """Return the log upper tail probability of the chi-square distribution at `statistic`.

    Uses the incomplete gamma function's series below and near the mean, and its continued fraction
    (Lentz's method) above.
    """
    if statistic <= 0 or degrees_of_freedom <= 0:
        return 0.0
    a, x = degrees_of_freedom / 2, statistic / 2
    log_prefactor = a * math.log(x) - x - math.lgamma(a)
    if x < a + 1:
        term = total = 1 / a
        while term > _RELATIVE_TOLERANCE * total:
            a += 1
            term *= x / a
            total += term
        return math.log1p(-total * math.exp(log_prefactor))
    offset = x + 1 - a
    numerator_ratio, denominator_ratio = math.inf, 1 / offset
    fraction, change, step = denominator_ratio, 0.0, 0
    while abs(change - 1) > 4 * _RELATIVE_TOLERANCE:
        step += 1
        offset += 2
        weight = step * (a - step)
        numerator_ratio = offset + weight / numerator_ratio
        denominator_ratio = 1 / (offset + weight * denominator_ratio)
        change = numerator_ratio * denominator_ratio
        fraction *= change
    return log_prefactor + math.log(fraction)
