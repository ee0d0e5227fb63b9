"""Maps from the estimated components of an effect to its value and confidence interval."""

from dataclasses import dataclass
from math import log, sqrt

import numpy as np
from scipy.special import expit, logit, ndtr

from equiclass.errors import InputError
from equiclass.jit import Float64Matrix, Float64Vector

VARIANCE_TOLERANCE = 1e-10
"""Standardised variance below which a quantity is treated as zero."""
_PRIOR_EVENT_COUNT = 2
"""Number of events at which an arm's estimated and nominal variances have equal weight."""
_MAX_PRODUCT_CRITICAL_VALUE = 6
"""Critical value above which the tails of a product are too remote to be integrated."""


class NotEstimableError(InputError):
    """The available rows cannot estimate the effect with the requested estimator."""


class Scale:
    """The scale on which the effect is the first component, with a Wald interval."""

    def compute_value(self, components: Float64Vector) -> float:
        """Return the effect."""
        return float(self.compute_gradient(components) @ components)

    def compute_gradient(self, components: Float64Vector) -> Float64Vector:
        """Return the derivative of the effect with respect to each component."""
        gradient: Float64Vector = np.eye(len(components))[0]
        return gradient

    def compute_variance(self, components: Float64Vector, covariance: Float64Matrix) -> float:
        """Return the delta-method variance of the effect."""
        gradient = self.compute_gradient(components)
        return max(float(gradient @ covariance @ gradient), 0.0)

    def compute_interval(
        self, components: Float64Vector, covariance: Float64Matrix, critical_value: float
    ) -> tuple[float, float]:
        """Return the effects that a test with `critical_value` does not reject."""
        value = self.compute_value(components)
        margin = critical_value * sqrt(self.compute_variance(components, covariance))
        return value - margin, value + margin


class DifferenceScale(Scale):
    """The second of two means minus the first."""

    def compute_gradient(self, components: Float64Vector) -> Float64Vector:
        """Return the derivative of the difference."""
        return np.array([-1.0, 1.0])


class LogRatioScale(Scale):
    """The logarithm of the second of two means divided by the first."""

    def compute_value(self, components: Float64Vector) -> float:
        """Return the log ratio."""
        return log(-components[1] * self.compute_gradient(components)[0])

    def compute_gradient(self, components: Float64Vector) -> Float64Vector:
        """Return the derivative of the log ratio, which requires positive means."""
        if components.min() <= VARIANCE_TOLERANCE * np.abs(components).max():
            raise NotEstimableError(
                "a ratio needs a positive mean outcome at both levels of the cause"
            )
        gradient: Float64Vector = np.array([-1.0, 1.0]) / components
        return gradient


class LogOddsRatioScale(Scale):
    """The log odds of the second of two probabilities minus that of the first."""

    def compute_value(self, components: Float64Vector) -> float:
        """Return the log odds ratio."""
        self.compute_gradient(components)  # validates the range
        return float(logit(components[1]) - logit(components[0]))

    def compute_gradient(self, components: Float64Vector) -> Float64Vector:
        """Return the derivative of the log odds ratio, which requires probabilities in (0, 1)."""
        variances = components * (1 - components)
        if variances.min() <= VARIANCE_TOLERANCE:
            raise NotEstimableError(
                "an odds ratio needs a probability between 0 and 1 at both levels of the cause"
            )
        gradient: Float64Vector = np.array([-1.0, 1.0]) / variances
        return gradient


class ProbabilityScale(Scale):
    """One probability, with a Wald interval for its log odds."""

    def compute_interval(
        self, components: Float64Vector, covariance: Float64Matrix, critical_value: float
    ) -> tuple[float, float]:
        """Return an interval within [0, 1]."""
        value = float(np.clip(components[0], VARIANCE_TOLERANCE, 1 - VARIANCE_TOLERANCE))
        margin = critical_value * sqrt(covariance[0, 0]) / (value * (1 - value))
        return float(expit(logit(value) - margin)), float(expit(logit(value) + margin))


def select_contrast_scale(ratio: bool, odds_ratio: bool) -> Scale:
    """Return the scale on which two means are compared."""
    if odds_ratio:
        return LogOddsRatioScale()
    return LogRatioScale() if ratio else DifferenceScale()


@dataclass(frozen=True)
class EventDifferenceScale(DifferenceScale):
    """A difference of two means in [0, `upper_bound`] whose variances vanish at the bounds.

    Each mean gets a score interval (Wilson 1927) for its effective sample size, and the two are
    combined by recovering their variances at the limits (Newcombe 1998; Zou and Donner 2008).
    `upper_bound` is 1 for a risk, and infinite for a count or an amount. `nominal_factors` holds
    each mean's ratio of variance to variance function if the rows were independent.
    """

    upper_bound: float
    nominal_factors: tuple[float, float]

    def compute_value(self, components: Float64Vector) -> float:
        """Return the difference, restricted to its possible range."""
        return float(np.clip(components[1] - components[0], -self.upper_bound, self.upper_bound))

    def compute_interval(
        self, components: Float64Vector, covariance: Float64Matrix, critical_value: float
    ) -> tuple[float, float]:
        """Return the hybrid score interval."""
        means, variances = components.clip(0, self.upper_bound), covariance.diagonal()
        nominal = np.array(self.nominal_factors)
        prior_weight = _PRIOR_EVENT_COUNT * nominal
        variance_function = means * (1 - means / self.upper_bound)
        factors = (variances + prior_weight * nominal) / (variance_function + prior_weight)
        factors *= critical_value**2
        denominator = 1 + factors / self.upper_bound
        centres = (means + factors / 2) / denominator
        margins = np.sqrt(factors * variance_function + factors**2 / 4) / denominator
        below, above = means - (centres - margins), centres + margins - means
        # The pseudo-events of the two arms are independent, so they reduce the correlation.
        correlation = covariance[0, 1] / np.sqrt((variances + nominal**2).prod())

        def combine_margins(first: float, second: float) -> float:
            return sqrt(max(first**2 + second**2 - 2 * correlation * first * second, 0.0))

        value = self.compute_value(components)
        low = value - combine_margins(below[1], above[0])
        high = value + combine_margins(above[1], below[0])
        return max(low, -self.upper_bound), min(high, self.upper_bound)


@dataclass(frozen=True)
class ProductScale(Scale):
    """The first component, whose error is s1 Z1 + s2 Z2 + `product_error` Z1 Z2.

    Z1 and Z2 are independent standard normal variables, and s1 has `variance_fraction` of the
    delta-method variance. For a product of two slopes, the quantiles of that error give the
    asymmetric interval of MacKinnon, Lockwood and Williams (2004).
    """

    variance_fraction: float
    product_error: float

    def compute_interval(
        self, components: Float64Vector, covariance: Float64Matrix, critical_value: float
    ) -> tuple[float, float]:
        """Return the quantiles whose tail probability is that of a normal `critical_value`."""
        fractions = sorted([self.variance_fraction, 1 - self.variance_fraction])
        minor, major = np.sqrt(covariance[0, 0] * np.array(fractions))
        if not major or critical_value > _MAX_PRODUCT_CRITICAL_VALUE:
            return super().compute_interval(components, covariance, critical_value)
        # Given Z1, the error is normal, so its distribution is a mixture over a grid of Z1.
        grid = np.linspace(-8, 8, 161)
        densities = np.exp(-(grid**2) / 2)
        deviations = np.abs(major + self.product_error * grid) + VARIANCE_TOLERANCE * major
        tail = ndtr(-critical_value) * densities.sum()
        bound = 8 * (minor + deviations.max())
        signs, lows, highs = np.array([[-1], [1]]), np.full((2, 1), -bound), np.full((2, 1), bound)
        for _ in range(32):
            margins = (lows + highs) / 2
            tails = ndtr((signs * minor * grid - margins) / deviations) @ densities[:, None]
            lows, highs = np.where(tails > tail, (margins, highs), (lows, margins))
        low, high = components[0] + (signs * highs.clip(0)).ravel()
        return float(low), float(high)


class InstrumentScale(Scale):
    """The first component, with Fieller's interval, which is valid for weak instruments.

    The second component is the first-stage slope, normalised to 1.
    """

    def compute_interval(
        self, components: Float64Vector, covariance: Float64Matrix, critical_value: float
    ) -> tuple[float, float]:
        """Return Fieller's interval; raise `NotEstimableError` if it is unbounded."""
        (variance, cross_term), (_, slope_variance) = critical_value**2 * covariance
        if slope_variance >= 1:
            raise NotEstimableError(
                "the instrument is too weak to bound it (first-stage F = "
                f"{1 / covariance[1, 1]:.2g})"
            )
        margin = sqrt(cross_term**2 + variance * (1 - slope_variance))
        low, high = components[0] + (np.array([-margin, margin]) - cross_term) / (
            1 - slope_variance
        )
        return float(low), float(high)
