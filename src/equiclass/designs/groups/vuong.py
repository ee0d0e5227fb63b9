"""Direction of a continuous edge, from random slopes and noise variances.

The model is deliberately linear and Gaussian. Both directions then fit any single group equally
well, and differ only in how they explain between-group variation. Five sources of spurious evidence
are controlled:

- Intercepts. The effect's intercept may depend on the group means of the causes.
- Outlying groups. The log-likelihood ratio must be consistent across groups (Vuong 1989).
- Heavy tails, which resemble random noise variances. Slopes or noise must vary in a rank test.
- Floors, ceilings, bins and skew, which tie a group's spread to its mean. The likelihoods would
  then compare the two columns' scales of measurement. So neither column may show that dependence,
  nor have so many ties that a density does not describe it.
- Nonlinearity, which resembles random slopes. The favoured mechanism must be nearly linear, and
  the log-likelihood ratio must exceed the gain from nonlinear terms in both directions.
"""

import math
from functools import cache
from itertools import compress

import numpy as np
from scipy.special import chdtrc

from equiclass.constants import (
    ANY_RANDOM_EFFECT_ALPHA,
    GROUPED_NONLINEARITY_ALPHA,
    MAX_DENSITY_TIE_RATE,
    MEAN_SPREAD_ALPHA,
    MIN_LINEAR_COMPARISON_GROUP_SIZE,
    NEGLIGIBLE_NONLINEAR_FRACTION,
    RANDOM_SLOPE_NOISE_ALPHA,
)
from equiclass.designs.groups.de_finetti import compute_hotelling_p_value
from equiclass.designs.groups.grouped_data import GroupedData
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.heterogeneity import (
    LazyTests,
    build_heterogeneity_tests,
    is_significant,
)
from equiclass.designs.groups.mechanism_fit import (
    compute_group_log_likelihoods,
    compute_nonlinear_gain,
)
from equiclass.designs.groups.random_slopes_score import compute_slope_penalty
from equiclass.designs.groups.variables import (
    Variable,
    cache_per_variable,
    sort_variables,
    standardise_rows,
)
from equiclass.jit import Float64Vector
from equiclass.linalg import compute_residuals, fit_least_squares
from equiclass.tables.marginals import compute_rank_quantiles


def compute_slope_log_odds(data: GroupedData) -> float | None:
    """Return the log odds that the first variable of `data` causes the second.

    The other variables are parents of both. The result is 0 if slopes and noise do not vary
    significantly, and None if an endpoint is discrete or the model does not fit.
    """
    (x, y, *covariates), grouping = data.variables, data.grouping
    if not (_has_density(x, grouping) and _has_density(y, grouping)):
        return None
    group_level_parents = sort_variables(compress(covariates, data.is_group_level[2:]))
    row_level_parents = sort_variables(compress(covariates, ~data.is_group_level[2:]))
    factorisations = [
        [(a, row_level_parents), (b, sort_variables([a, *row_level_parents]))]
        for a, b in ((x, y), (y, x))
    ]
    forward, backward = (
        _fit_with_group_means(*root, group_level_parents, grouping)
        + _fit_with_group_means(*child, group_level_parents, grouping)
        for root, child in factorisations
    )
    log_ratios = forward - backward
    total_log_ratio = abs(float(log_ratios.sum()))
    best_factorisation = factorisations[int(log_ratios.sum() < 0)]
    if not _is_linear(*best_factorisation[1], grouping):
        return None
    if not _has_random_slopes_or_noise(best_factorisation, grouping):
        return 0.0
    if _has_mean_dependent_spread(x, grouping) or _has_mean_dependent_spread(y, grouping):
        return None
    nonlinear_gains = [compute_nonlinear_gain(*child, grouping) for _, child in factorisations]
    if np.maximum(nonlinear_gains, 0.0).sum() >= total_log_ratio:
        return None
    # If the favoured model is correct, the log-likelihood ratio's variance is twice its mean.
    return math.copysign(
        min(total_log_ratio, 2 * total_log_ratio**2 / float(log_ratios @ log_ratios)),
        log_ratios.sum(),
    )


def compute_edge_gains(data: GroupedData) -> tuple[float, float]:
    """Return the score gains of first -> second and of its reverse, for a continuous pair.

    The gains are equal if the comparison is inconclusive. In large groups the flexible model fits
    the shape of the noise, and often favours the wrong direction. In small groups the random noise
    variance masks that shape, so there the flexible model is valid and has more power.
    """
    (x, y), grouping = data.variables, data.grouping
    flexible_gains = (
        _compute_edge_gain(x, y, grouping, True),
        _compute_edge_gain(y, x, grouping, True),
    )
    if np.median(grouping.sizes) < MIN_LINEAR_COMPARISON_GROUP_SIZE:
        return flexible_gains
    linear_gains = (
        _compute_edge_gain(x, y, grouping, False),
        _compute_edge_gain(y, x, grouping, False),
    )
    cause, effect = (y, x) if linear_gains[1] > linear_gains[0] else (x, y)
    if max(linear_gains) > 0 and _is_linear(effect, (cause,), grouping):
        return linear_gains
    return max(flexible_gains), max(flexible_gains)


def _has_random_slopes_or_noise(
    families: list[tuple[Variable, tuple[Variable, ...]]], grouping: Grouping
) -> bool:
    """Return whether rank tests detect any random effect, and also one that is not an intercept."""
    all_tests: list[LazyTests] = []
    non_level_tests: list[LazyTests] = []
    for effect, parents in families:
        for aspect, tests in reversed(build_heterogeneity_tests(effect, parents, grouping).items()):
            all_tests.append([cache(test) for test in tests])
            if aspect != "level":
                non_level_tests.append(all_tests[-1])
    return all(
        any(is_significant(tests, alpha / len(aspect_tests)) for tests in aspect_tests)
        for aspect_tests, alpha in (
            (non_level_tests, RANDOM_SLOPE_NOISE_ALPHA),
            (all_tests, ANY_RANDOM_EFFECT_ALPHA),
        )
    )


@cache_per_variable
def _fit_with_group_means(
    effect: Variable,
    parents: tuple[Variable, ...],
    group_level_parents: tuple[Variable, ...],
    grouping: Grouping,
) -> Float64Vector:
    """Return per-group log-likelihoods, adjusted for the parents' group means (Mundlak)."""
    causes = [column for parent in parents for column in parent.columns]
    fixed_covariates = [column for parent in group_level_parents for column in parent.columns]
    for parent in parents:
        fixed_covariates += _get_shrunk_group_means(parent, grouping)
    return compute_group_log_likelihoods(effect, causes, grouping, None, fixed_covariates)


@cache_per_variable
def _is_linear(effect: Variable, causes: tuple[Variable, ...], grouping: Grouping) -> bool:
    """Return whether cubic terms of `causes` are negligible or insignificant for `effect`.

    The test uses pooled rows, since random slopes absorb nonlinearity within groups.
    """
    scores = [cause.scores[0] for cause in causes if cause.is_continuous]
    powers = [power for x in scores for power in (x, x * x, x * x * x)]
    design = np.vstack([np.ones(len(powers[0])), *(cause.columns for cause in causes)])
    residuals = compute_residuals(design, np.vstack([effect.columns, *powers]))
    residual, power_residuals = residuals[0], residuals[1:]
    explained = fit_least_squares(power_residuals, residual) @ (power_residuals @ residual)
    is_negligible = explained < NEGLIGIBLE_NONLINEAR_FRACTION * (residual @ residual)
    return bool(
        is_negligible
        or compute_hotelling_p_value(grouping.sum_by_group(power_residuals * residual))
        > GROUPED_NONLINEARITY_ALPHA
    )


@cache_per_variable
def _has_density(variable: Variable, grouping: Grouping) -> bool:
    """Return whether `variable` is continuous, and rarely ties between the rows of a group."""
    if not variable.is_continuous:
        return False
    # The rows of a group are in random order, so adjacent rows are a sample of its pairs.
    is_tied = np.delete(np.diff(variable.values) == 0, grouping.offsets[1:-1] - 1)
    return bool(is_tied.sum() <= MAX_DENSITY_TIE_RATE * len(is_tied))


@cache_per_variable
def _has_mean_dependent_spread(variable: Variable, grouping: Grouping) -> bool:
    """Return whether the ranks of the groups' mean absolute deviations depend on their means.

    A floor or a ceiling makes the dependence monotone, and both together make it peak centrally.
    A central minimum does not count, since random slopes produce one.
    """
    terms = np.vstack([variable.columns, np.abs(grouping.centre_by_group(variable.columns))])
    means, spreads = (compute_rank_quantiles(x.round(9)) for x in grouping.average_by_group(terms))
    ranks = standardise_rows(np.array([spreads, means, np.square(means - 0.5)]))
    trend, curvature = ranks[1:] @ ranks[0]
    chi_squared = (trend**2 + min(curvature, 0.0) ** 2) / len(grouping)
    return bool(chdtrc(2, chi_squared) < MEAN_SPREAD_ALPHA)


def _compute_edge_gain(
    cause: Variable, effect: Variable, grouping: Grouping, is_flexible: bool
) -> float:
    """Return the penalised log-likelihood gain of the edge `cause` -> `effect`.

    If `is_flexible`, the model may add a quadratic term and asinh-transform `effect`.
    """
    null_fit = compute_group_log_likelihoods(effect, [], grouping).sum()
    if is_flexible:
        transformed, log_jacobian = effect.compress_tails()
        transformed_null_fit = compute_group_log_likelihoods(transformed, [], grouping).sum()
        if transformed_null_fit + log_jacobian > null_fit:
            effect, null_fit = transformed, transformed_null_fit
    (x,) = cause.columns
    columns = [x, *standardise_rows((x * x - x * np.mean(x**3))[None])] if is_flexible else [x]
    penalty = compute_slope_penalty(grouping.offsets[-1])
    return max(
        float(
            compute_group_log_likelihoods(effect, columns[:term_count], grouping).sum()
            - null_fit
            - term_count * penalty
        )
        for term_count in range(1, len(columns) + 1)
    )


@cache_per_variable
def _get_shrunk_group_means(variable: Variable, grouping: Grouping) -> list[Float64Vector]:
    return [_compute_shrunk_group_means(column, grouping) for column in variable.columns]


def _compute_shrunk_group_means(values: Float64Vector, grouping: Grouping) -> Float64Vector:
    """Return each row's group mean of `values`, with empirical Bayes shrinkage towards 0."""
    means, within = grouping.average_by_group(values), grouping.centre_by_group(values)
    sampling_variance = within @ within / max(len(values) - len(grouping), 1) / grouping.sizes
    between_variance = max(
        means.var() - sampling_variance.mean(), 0.05 * sampling_variance.mean(), 1e-12
    )
    return grouping.repeat_by_group(
        means * between_variance / (between_variance + sampling_variance)
    )
