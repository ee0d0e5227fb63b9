"""Normality diagnostics for marginal distributions, and transforms towards normality.

Matrices have shape (column_count, row_count), as in `Table.values`.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.tables.column_statistics import compute_column_statistics, standardise_columns

HEAVY_TAIL_KURTOSIS = 12.0
"""Excess kurtosis above which a few rows dominate a regression (exponential: 6)."""
_MAX_SKEWNESS = 0.5
"""The absolute skewness above which a column counts as skewed."""
_MIN_PACKED_SORT_SIZE = 1500
"""The length from which `argsort_values` is faster with packed keys."""

type _Transform = Callable[[Float64Vector], Float64Vector]


def has_normal_marginals(nonnormality: Float64Vector) -> bool:
    """Return whether each `ColumnStatistics.nonnormality` is within sampling error."""
    threshold = math.sqrt(2 * math.log(1000 * len(nonnormality)))
    return not any(z > threshold for z in nonnormality.tolist())


def has_no_quadratic_dependence(values: Float64Matrix) -> bool:
    """Return whether no column is significantly correlated with the square of another.

    The sampling error is that of normal columns. A U-shaped dependence can leave both marginals
    nearly normal and the correlation at zero.
    """
    column_count, row_count = values.shape
    standardised = standardise_columns(values).astype(np.float32)
    deviations = np.abs((standardised * standardised) @ standardised.T) * row_count
    threshold = math.sqrt(2 * math.log(1000 * column_count**2))
    # Each statistic has variance 2 + 4 r^2, so r is needed only above the threshold for r = 0.
    candidate_pairs = zip(*(deviations > threshold * math.sqrt(2)).nonzero())
    return all(
        deviations[a, b] ** 2 < threshold**2 * (2 + 4 * (standardised[a] @ standardised[b]) ** 2)
        for a, b in candidate_pairs
    )


def is_linearised_by_ranks(values: Float64Matrix, scores: Float64Matrix) -> bool:
    """Return whether the normal `scores` are jointly normal and more linear than `values`.

    The scores must have the larger sum of squared correlations. The residual of one score regressed
    on another must be homoscedastic, and uncorrelated with the regressor's square and cube.
    """
    column_count, row_count = scores.shape
    unit_scores, unit_values = standardise_columns(scores), standardise_columns(values)
    r = unit_scores @ unit_scores.T
    if np.square(r).sum() <= np.square(unit_values @ unit_values.T).sum():
        return False
    x = (unit_scores * math.sqrt(row_count)).astype(np.float32)
    square = x * x
    third_moments = square @ x.T
    fourth_moments = (square * x) @ x.T
    cross_moments = square @ square.T
    residual_variance = np.maximum(1 - r * r, 1e-3)
    marginal_third = np.diagonal(third_moments)[:, None]
    marginal_fourth = np.diagonal(fourth_moments)[:, None]
    heteroscedasticity = (
        cross_moments - 2 * r * fourth_moments + r * r * marginal_fourth
    ) / residual_variance - row_count
    deviations = (
        (third_moments - r * marginal_third) / np.sqrt(2 * residual_variance),
        (fourth_moments - r * marginal_fourth) / np.sqrt(6 * residual_variance),
        # The standard error is 2, but the distribution is heavy-tailed.
        np.where(residual_variance > 1e-3, heteroscedasticity / 3, 0),
    )
    threshold = math.sqrt(2 * math.log(1000 * column_count**2) * row_count)
    return bool(np.abs(deviations).max() < threshold)


def is_skewed(values: Float64Matrix) -> BoolVector:
    """Return whether each column's absolute skewness exceeds `_MAX_SKEWNESS`."""
    return np.abs(compute_column_statistics(values).skewness) > _MAX_SKEWNESS


def is_heavy_tailed(values: Float64Matrix) -> BoolVector:
    """Return whether each column's excess kurtosis exceeds `HEAVY_TAIL_KURTOSIS`."""
    return compute_column_statistics(values).kurtosis > HEAVY_TAIL_KURTOSIS


def argsort_values(values: Float64Vector) -> Int64Vector:
    """Return the indices that sort `values`, which must have no NaN. Ties are in any order.

    NumPy sorts integers more than twice as fast as it computes sorting indices. So each index
    replaces the lowest bits of its value's sort key, and a second pass orders the near ties.
    """
    if len(values) < _MIN_PACKED_SORT_SIZE:
        return np.argsort(values)
    bits, index_mask = np.asarray(values, float).view(np.int64), 2 ** len(values).bit_length() - 1
    order: Int64Vector = (bits ^ ((bits >> 63) & (2**63 - 1))) & ~index_mask
    order |= np.arange(len(values))
    order.sort()
    order &= index_mask
    sorted_values = values[order]
    if (sorted_values[1:] < sorted_values[:-1]).any():
        order = order[np.argsort(sorted_values, kind="stable")]
    return order


def compute_rank_quantiles(column: Float64Vector) -> Float64Vector:
    """Return each value's mid-rank divided by n + 1, in (0, 1); NaN is preserved."""
    return _transform_rank_quantiles(column, np.asarray)


def compute_normal_scores(values: Float64Matrix, column_mask: BoolVector) -> Float64Matrix:
    """Return `values` with the columns in `column_mask` replaced by van der Waerden scores."""
    if not column_mask.any():
        return values
    scores = values.copy()
    for v in np.flatnonzero(column_mask):
        scores[v] = _transform_rank_quantiles(values[v], ndtri)
    return scores


def _transform_rank_quantiles(column: Float64Vector, transform: _Transform) -> Float64Vector:
    """Return `transform` of the rank quantiles, which is evaluated once per distinct value."""
    result = np.full(len(column), np.nan)
    if not (is_observed := column == column).all():
        result[is_observed] = _transform_rank_quantiles(column[is_observed], transform)
        return result
    order = argsort_values(column)
    sorted_values = column[order]
    if (is_increase := sorted_values[1:] != sorted_values[:-1]).all():
        result[order] = _transform_untied_quantiles(len(order), transform)
        return result
    run_ends = np.append(np.flatnonzero(is_increase) + 1, len(order))
    counts = np.diff(run_ends, prepend=0)
    result[order] = transform((run_ends - counts / 2 + 0.5) / (len(order) + 1)).repeat(counts)
    return result


@lru_cache(maxsize=8)
def _transform_untied_quantiles(row_count: int, transform: _Transform) -> Float64Vector:
    return transform(np.arange(1.0, row_count + 1) / (row_count + 1))


def fit_normalising_transform(
    column: Float64Vector, quantiles: Float64Vector
) -> tuple[Float64Vector, Float64Vector]:
    """Return a piecewise-linear transform of `column` and each row's log-likelihood adjustment.

    The transform interpolates the normal scores at a few knots. An adjustment is the log slope of
    the transform minus the row's share of the BIC penalty of the interior knots; it is -inf if
    there are fewer than 3 distinct knots. `quantiles` are the rank quantiles of `column`.
    """
    row_count = len(column)
    max_z = -ndtri(2 / row_count)
    knot_quantiles = ndtr(np.linspace(-max_z, max_z, 2 + round(row_count**0.25))[1:-1])
    order = argsort_values(column)
    knot_rows = order[np.r_[0, (knot_quantiles * row_count).astype(int), -1]]
    knots, first_indices = np.unique(column[knot_rows], return_index=True)
    if len(knots) < 3:
        return column, np.full(row_count, -np.inf)
    knot_scores = ndtri(quantiles[knot_rows[first_indices]])
    transformed = np.interp(column, knots, knot_scores)
    penalty = (len(knots) - 2) * 0.5 * math.log(row_count) / row_count
    adjustments = np.log(np.diff(knot_scores) / np.diff(knots)) - penalty
    return transformed, adjustments[np.searchsorted(knots[1:-1], column)]
