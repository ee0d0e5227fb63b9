"""Effect sizes, intervals and multiplicity corrections, for any conditional independence test.

A test's p-value is converted to a chi-square statistic, whose noncentrality is the sample size
times twice the mutual information. The effect size is the partial correlation with that mutual
information. For Fisher's z test, this recovers the sample partial correlation exactly.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, log_ndtr, ndtri, ndtri_exp

from equiclass.jit import Float64Vector

_MIN_DIRECT_LOG_P = -600.0
"""The log p-value below which the chi-square tail is computed from its asymptotic form."""


class EffectSize(NamedTuple):
    """An `estimate` on the scale of a correlation, in the interval [`low`, `high`]."""

    estimate: float
    low: float
    high: float


UNKNOWN_EFFECT_SIZE = EffectSize(math.nan, -1.0, 1.0)


class Dependence(NamedTuple):
    """The evidence against one independence.

    `statistic` is chi-square with `degrees_of_freedom` under the null hypothesis. `sample_size` is
    the effective residual sample size, and 0 if there was nothing to test. `sign` is 1 or -1 for a
    partial correlation, and 0 for a dependence that has no direction. The null hypothesis allows an
    effect size of up to `tolerance`.
    """

    statistic: float
    degrees_of_freedom: float
    sample_size: float
    sign: int
    tolerance: float = 0.0

    @property
    def log_p(self) -> float:
        """The log p-value."""
        if self.tolerance:
            z = math.sqrt(convert_log_p_to_statistic(self._replace(tolerance=0.0).log_p, 1))
            z = max(z - self.tolerance * math.sqrt(self.sample_size), 0.0)
            return Dependence(z * z, 1, self.sample_size, 0).log_p
        if self.degrees_of_freedom == 1:
            return min(float(log_ndtr(-math.sqrt(self.statistic))) + math.log(2), 0.0)
        p_value = float(chdtrc(self.degrees_of_freedom, self.statistic))
        if p_value > math.exp(_MIN_DIRECT_LOG_P):
            return math.log(p_value)
        half = self.statistic / 2
        return _compute_log_tail_factor(half, self.degrees_of_freedom / 2) - half

    def estimate_effect_size(self, confidence: float) -> EffectSize:
        """Return the effect size, with an interval that has the coverage `confidence`.

        The root of a noncentral chi-square, less half of its excess degrees of freedom, is nearly
        normal with unit variance (Sankaran 1963).
        """
        if self.sample_size <= 0:
            return UNKNOWN_EFFECT_SIZE
        margin, offset = float(ndtri(0.5 + confidence / 2)), (self.degrees_of_freedom - 1) / 2
        root = math.sqrt(max(self.statistic - offset, offset))
        if self.sign:
            scale, z = math.sqrt(self.sample_size), self.sign * root
            return EffectSize(*(math.tanh((z + shift) / scale) for shift in (0, -margin, margin)))
        noncentralities = (max(root + shift, 0) ** 2 - offset for shift in (0, -margin, margin))
        return EffectSize(
            *(math.sqrt(-math.expm1(-max(x, 0) / self.sample_size)) + 0.0 for x in noncentralities)
        )


NO_DEPENDENCE = Dependence(0.0, 1, 0.0, 0)


def convert_log_p_to_statistic(log_p: float, degrees_of_freedom: float) -> float:
    """Return the chi-square statistic whose log p-value is `log_p`."""
    if degrees_of_freedom == 1:
        return float(ndtri_exp(log_p - math.log(2))) ** 2
    if log_p > _MIN_DIRECT_LOG_P:
        return float(chdtri(degrees_of_freedom, math.exp(log_p)))
    half = degrees_of_freedom - log_p
    for _ in range(30):
        half = _compute_log_tail_factor(half, degrees_of_freedom / 2) - log_p
    return 2 * half


def _compute_log_tail_factor(x: float, shape: float) -> float:
    """Return `x` plus the log upper tail of the gamma distribution, for `x` far above `shape`."""
    return shape * math.log(x) - math.lgamma(shape) - math.log(x - shape + 1)


def pool_dependences(dependences: Sequence[Dependence]) -> Dependence:
    """Combine independent samples: z-scores by Stouffer's method, and chi-squares by their sum."""
    dependences = [item for item in dependences if item.sample_size > 0]
    if len(dependences) <= 1:
        return dependences[0] if dependences else NO_DEPENDENCE
    sample_size = sum(item.sample_size for item in dependences)
    if all(item.sign for item in dependences):
        total = sum(
            item.sign * math.sqrt(item.statistic * item.sample_size) for item in dependences
        )
        return Dependence(total**2 / sample_size, 1, sample_size, -1 if total < 0 else 1)
    return Dependence(
        sum(item.statistic for item in dependences),
        sum(item.degrees_of_freedom for item in dependences),
        sample_size,
        0,
        dependences[0].tolerance,
    )


def apply_holm_correction(log_p: Float64Vector) -> Float64Vector:
    """Return the log p-values adjusted for the family-wise error rate (Holm 1979)."""
    order, adjusted = np.argsort(log_p, kind="stable"), np.empty(len(log_p))
    adjusted[order] = np.maximum.accumulate(log_p[order] + np.log(np.arange(len(log_p), 0, -1)))
    return np.minimum(adjusted, 0.0)
