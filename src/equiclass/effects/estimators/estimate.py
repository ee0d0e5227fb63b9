"""An estimate with its sampling distribution, and the pooling of multiple imputations."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from equiclass.effects.estimators.scales import NotEstimableError, Scale
from equiclass.jit import Float64Matrix, Float64Vector

_POOR_OVERLAP_FRACTION = 0.05
"""Fraction of unmatched rows above which overlap is poor."""


@dataclass(frozen=True)
class Overlap:
    """Diagnostics of the propensity score, the probability of the treatment level.

    Attributes
    ----------
    least, most : float
        The minimum and maximum propensity score.
    unmatched : float
        The fraction of rows for which one of the two levels has a probability near zero.
    """

    least: float
    most: float
    unmatched: float

    @property
    def is_poor(self) -> bool:
        """Whether more than 5% of the rows are unmatched."""
        return self.unmatched > _POOR_OVERLAP_FRACTION


class Estimate(NamedTuple):
    """Estimated `components` with a t distribution, which `scale` maps to the effect.

    :meta private:
    """

    components: Float64Vector
    covariance: Float64Matrix
    degrees_of_freedom: float
    scale: Scale

    @property
    def value(self) -> float:
        """The point estimate of the effect."""
        return self.scale.compute_value(self.components)

    @property
    def standard_error(self) -> float:
        """The standard error of `value`."""
        return sqrt(self.scale.compute_variance(self.components, self.covariance))

    def compute_interval(self, confidence: float) -> tuple[float, float]:
        """Return the confidence interval of the effect."""
        critical_value = float(stdtrit(self.degrees_of_freedom, (1 + confidence) / 2))
        return self.scale.compute_interval(self.components, self.covariance, critical_value)


def pool_imputations(estimates: Sequence[Estimate]) -> tuple[Estimate, float]:
    """Combine one estimate per imputation by Rubin's rules (Barnard and Rubin 1999).

    Return the pooled estimate, and the fraction of its variance that is due to missing values.
    """
    if (count := len(estimates)) == 1:
        return estimates[0], 0.0
    draws, scale = np.array([estimate.components for estimate in estimates]), estimates[0].scale
    components = draws.mean(0)
    between = (1 + 1 / count) * np.atleast_2d(np.cov(draws.T))
    total = between + np.mean([estimate.covariance for estimate in estimates], 0)
    total_variance = scale.compute_variance(components, total)
    missing_fraction = scale.compute_variance(components, between) / (total_variance or 1.0)
    complete = float(np.mean([estimate.degrees_of_freedom for estimate in estimates]))
    observed = max(complete * (complete + 1) / (complete + 3) * (1 - missing_fraction), 1.0)
    degrees_of_freedom = 1 / (missing_fraction**2 / (count - 1) + 1 / observed)
    return Estimate(components, total, degrees_of_freedom, scale), missing_fraction


def validate_estimability(degrees_of_freedom: float, has_variation: bool) -> None:
    """Raise `NotEstimableError` unless `degrees_of_freedom >= 1` and `has_variation`."""
    if degrees_of_freedom < 1:
        raise NotEstimableError("there are too few rows")
    if not has_variation:
        raise NotEstimableError("the cause doesn't vary once the other variables are fixed")
