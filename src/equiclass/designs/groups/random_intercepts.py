"""Evidence on an edge's direction from random intercepts that may be correlated.

Under X -> Y, each group has an intercept of X, and an intercept of the residual of Y at the
within-group slope. Under Y -> X, the same group means decompose into two other intercepts. Each
direction implies two intercept scales and a correlation, which the manual calls the link. The
direction whose values are less probable a priori is disfavoured. That applies most to a
correlation near 1, as when Y varies between groups and X does not.

The two variables enter as their first pair of canonical variates within groups. That covers
categories, and with a basis expansion also relations that are far from monotone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from equiclass.constants import (
    INTERCEPT_LOG_SCALE_SD,
    INTERCEPT_MISSPECIFICATION_VARIANCE,
    INTERCEPT_SCALE_MEDIAN,
    MIN_NONLINEAR_VARIATE_CHI_SQUARED,
    MIN_NONLINEAR_VARIATE_RATIO,
    ZERO_INTERCEPT_VARIANCE_PROBABILITY,
)
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.variables import Variable, cache_per_variable
from equiclass.jit import Float64Matrix, Float64Vector, jit_kernel
from equiclass.jit.numerics import compute_fast_exp, compute_fast_log
from equiclass.linalg import add_ridge, compute_residuals, solve_normal_equations

INTERCEPT_CORRELATIONS = np.sin(np.linspace(-1, 1, 81) * np.pi / 2)
"""Candidate correlations, denser near -1 and 1, where the likelihood is sharpest."""

_INTERCEPT_SCALES = np.append(0, np.geomspace(0.05, 30, 240))
"""Candidate standard deviations of an intercept, relative to that of the noise."""
_SLAB_WEIGHTS = np.exp(
    -np.square(np.log(_INTERCEPT_SCALES[1:] / INTERCEPT_SCALE_MEDIAN) / INTERCEPT_LOG_SCALE_SD) / 2
)
"""Unnormalised log-normal prior on positive scales."""
_SCALE_LOG_PRIOR = np.log(
    np.append(
        ZERO_INTERCEPT_VARIANCE_PROBABILITY,
        (1 - ZERO_INTERCEPT_VARIANCE_PROBABILITY) * _SLAB_WEIGHTS / _SLAB_WEIGHTS.sum(),
    )
)
"""Log of the spike-and-slab prior on `_INTERCEPT_SCALES`."""
_QUANTILES = (np.arange(7) + 0.5) / 7
"""Posterior quantiles at which an intercept's scale is integrated out."""


class RandomIntercepts(NamedTuple):
    """The random intercepts of cause and effect under one direction.

    Attributes
    ----------
    points : ndarray, shape (2, group_count)
        Each group's two intercepts.
    log_likelihoods : ndarray
        The log marginal likelihood of each of `INTERCEPT_CORRELATIONS`, whose sign is relative to
        that of the within-group slope.
    fisher_z, standard_error : float
        The Fisher z-transform of the observed correlation, and its standard error.
    reliability : float
        The factor by which sampling noise attenuates the correlation.
    """

    points: Float64Matrix
    log_likelihoods: Float64Vector
    fisher_z: float
    standard_error: float
    reliability: float

    @property
    def correlation(self) -> float:
        """The disattenuated estimate of the intercepts' correlation."""
        return math.copysign(self.compute_correlation_bound(0.5), self.fisher_z)

    def compute_correlation_bound(self, alpha: float) -> float:
        """Return a lower 1 - `alpha` confidence bound on the absolute correlation."""
        lower_bound = math.tanh(max(abs(self.fisher_z) + ndtri(alpha) * self.standard_error, 0.0))
        return round(min(lower_bound / max(self.reliability, self.standard_error), 1.0), 2)


def fit_random_intercepts(
    first: Variable, second: Variable, covariates: Sequence[Variable], grouping: Grouping
) -> tuple[RandomIntercepts, RandomIntercepts]:
    """Return the random intercepts under `first` -> `second`, and under the reverse.

    `covariates` are parents of both endpoints.
    """
    covariate_means = np.vstack(
        [np.zeros((0, len(grouping))), *(_split_terms(v, grouping, False)[1] for v in covariates)]
    )
    residual_dof = max(len(first.values) - len(grouping) - len(covariate_means), 1)
    within, means = _compute_variates(first, second, covariates, residual_dof, grouping)
    weights = grouping.compute_precision_weights(float(np.mean(means.var(1))))
    design = np.vstack([np.ones(len(grouping)), covariate_means]) * np.sqrt(weights)
    means = compute_residuals(design, means * np.sqrt(weights))
    rank = int(np.linalg.matrix_rank(design))
    effective_group_count = max(float(weights.sum() ** 2 / (weights @ weights)) - rank, 1.0)
    sampling_variance = float(np.mean(weights / grouping.sizes))
    slope = float(np.clip(within[0] @ within[1] / residual_dof, -0.999999, 0.999999))
    whitening = np.array([[1, 0], [-slope, 1]]) / np.c_[[1, math.sqrt(1 - slope**2)]]
    forward, backward = (
        _evaluate_direction(
            transform @ within,
            transform @ means,
            max(len(grouping) - rank, 1),
            effective_group_count,
            sampling_variance,
            math.copysign(1, slope),
            grouping,
        )
        for transform in (whitening, whitening[:, ::-1])
    )
    return forward, backward


@cache_per_variable
def _split_terms(
    variable: Variable, grouping: Grouping, is_expanded: bool
) -> tuple[Float64Matrix, Float64Matrix]:
    """Return the group-centred rows and the group means of the scores, or of their expansion."""
    if not is_expanded:
        centred, means = _split_terms(variable, grouping, True)
        return centred[: len(variable.scores)], means[: len(variable.scores)]
    terms = variable.expand_scores()
    means = grouping.average_by_group(terms)
    return terms - grouping.repeat_by_group(means), means


def _compute_variates(
    first: Variable,
    second: Variable,
    covariates: Sequence[Variable],
    residual_dof: int,
    grouping: Grouping,
) -> tuple[Float64Matrix, Float64Matrix]:
    """Return the centred rows and the group means of the endpoints' canonical variates.

    Both are adjusted for `covariates` at their within-group slopes. The variates include nonlinear
    terms if these raise their correlation substantially. Their variance on `residual_dof` is 1.
    """
    blocks = [_split_terms(v, grouping, v in (first, second)) for v in (first, second, *covariates)]
    within, means = map(np.vstack, zip(*blocks))
    first_width = len(blocks[0][0])
    term_count = first_width + len(blocks[1][0])
    gram, adjustment = within @ within.T, np.eye(term_count, len(within))
    if covariates:
        covariate_gram = add_ridge(gram[term_count:, term_count:], 1e-6)
        slopes = solve_normal_equations(covariate_gram, gram[term_count:, :term_count])
        adjustment[:, term_count:] = -slopes.T
    # The ridge exceeds the rounding error of the subtraction, so the result is positive definite.
    ridge = 1e-9 + 1e-12 * np.diagonal(gram)[:term_count]
    gram, weights = add_ridge(adjustment @ gram @ adjustment.T, ridge), np.zeros((2, term_count))
    linear_terms = np.r_[: len(first.scores), first_width : first_width + len(second.scores)]
    weights[:, linear_terms] = _compute_canonical_weights(
        gram[linear_terms[:, None], linear_terms], len(first.scores)
    )
    if len(linear_terms) < term_count:
        expanded_weights = _compute_canonical_weights(gram, first_width)
        linear_r_squared, r_squared = ((a @ gram @ b) ** 2 for a, b in (weights, expanded_weights))
        min_gain = MIN_NONLINEAR_VARIATE_CHI_SQUARED / residual_dof
        if r_squared > max(
            MIN_NONLINEAR_VARIATE_RATIO * linear_r_squared, linear_r_squared + min_gain
        ):
            weights = expanded_weights
    coefficients = weights @ adjustment * math.sqrt(residual_dof)
    return coefficients @ within, coefficients @ means


def _compute_canonical_weights(gram: Float64Matrix, first_width: int) -> Float64Matrix:
    """Return the weights of the first pair of canonical variates, each of unit norm.

    The first `first_width` terms of `gram` belong to one endpoint, and the rest to the other.
    """
    if len(gram) == 2:
        return np.diag(np.diagonal(gram) ** -0.5)
    blocks = slice(first_width), slice(first_width, None)
    first, second = (np.linalg.inv(np.linalg.cholesky(gram[block, block])) for block in blocks)
    left, _, right = np.linalg.svd(first @ gram[blocks] @ second.T)
    weights = np.zeros((2, len(gram)))
    weights[0, :first_width], weights[1, first_width:] = left[:, 0] @ first, right[0] @ second
    return weights * np.sign(weights[[0, 1], [0, first_width]] + 1e-300)[:, None]


def _evaluate_direction(
    within: Float64Matrix,
    means: Float64Matrix,
    between_dof: int,
    effective_group_count: float,
    sampling_variance: float,
    slope_sign: float,
    grouping: Grouping,
) -> RandomIntercepts:
    """Compute the marginal likelihood of each intercept correlation under one direction.

    The two log variances of `means` and their Fisher z are treated as normal. Both directions map
    the same matrix to these statistics, with Jacobians that differ by sqrt(1 - r²).
    """
    eigenvalues, eigenvectors = np.linalg.eigh(means @ means.T / between_dof)
    # A schedule or quota underdisperses the means. That counts as an intercept variance of 0.
    moments = eigenvectors * np.maximum(eigenvalues, sampling_variance) @ eigenvectors.T
    variances, within_dof = np.diagonal(moments), max(within.shape[1] - len(grouping), 1)
    r = float(np.clip(moments[0, 1] / math.sqrt(variances.prod()), -1 + 1e-9, 1 - 1e-9))
    scale_log_posterior = _SCALE_LOG_PRIOR + _compute_normal_log_density(
        np.log(variances[:, None] / (_INTERCEPT_SCALES**2 + sampling_variance)),
        2 / effective_group_count + 2 / within_dof + 4 * INTERCEPT_MISSPECIFICATION_VARIANCE,
    )
    log_marginals = _compute_row_log_sums(scale_log_posterior)
    scale_cdfs = np.exp(scale_log_posterior - log_marginals[:, None]).cumsum(1)
    scale_quantiles = _INTERCEPT_SCALES[[np.searchsorted(row, _QUANTILES) for row in scale_cdfs]]
    reliabilities = np.outer(
        *(scale_quantiles / np.sqrt(scale_quantiles**2 + sampling_variance))
    ).ravel()
    slope_variance = (
        max(np.square(grouping.sum_by_group(within[0] * within[1])).sum() / within_dof, 1)
        / within_dof
    )
    z_variance = (
        1 / max(effective_group_count - 2, 1)
        + slope_variance * variances[0] / variances[1]
        + INTERCEPT_MISSPECIFICATION_VARIANCE
    )
    log_likelihoods = np.empty(len(INTERCEPT_CORRELATIONS))
    _integrate_reliabilities(
        slope_sign * math.atanh(r),
        z_variance,
        INTERCEPT_CORRELATIONS,
        reliabilities,
        log_likelihoods,
    )
    log_likelihoods += log_marginals.sum() + math.log1p(-r * r) / 2
    reliability = float(np.sqrt(np.prod(1 - sampling_variance / variances).clip(0)))
    return RandomIntercepts(
        means, log_likelihoods, math.atanh(r), math.sqrt(z_variance), reliability
    )


@jit_kernel
def _integrate_reliabilities(
    fisher_z: float,
    variance: float,
    correlations: Float64Vector,
    reliabilities: Float64Vector,
    log_likelihoods: Float64Vector,
) -> None:
    """Write the log-likelihood of each of `correlations`, summed over `reliabilities`.

    `fisher_z` is normal around the Fisher transform of a correlation times a reliability.
    """
    exponents = np.empty(len(reliabilities))
    for index, correlation in enumerate(correlations):
        for i in range(len(reliabilities)):
            product = correlation * reliabilities[i]
            deviation = fisher_z - compute_fast_log((1 + product) / (1 - product)) / 2
            exponents[i] = -deviation * deviation / (2 * variance)
        maximum, total = -np.inf, 0.0
        for exponent in exponents:
            maximum = max(maximum, exponent)
        for i in range(len(exponents)):
            total += compute_fast_exp(exponents[i] - maximum)
        log_likelihoods[index] = maximum + math.log(total) - math.log(variance) / 2


def _compute_row_log_sums(log_values: Float64Matrix) -> Float64Vector:
    """Return the log-sum-exp of each row of finite values, without the overhead of SciPy's."""
    maxima = log_values.max(1)
    log_sums: Float64Vector = maxima + np.log(np.exp(log_values - maxima[:, None]).sum(1))
    return log_sums


def _compute_normal_log_density(deviations: Float64Matrix, variance: float) -> Float64Matrix:
    """Return the zero-mean normal log density of `deviations`, up to a constant."""
    return -(deviations**2 / variance + math.log(variance)) / 2
