"""Decomposition of a grouped table's terms into within-group and between-group moments.

The two components are independent. The sample size of the first is the row count minus the group
count, and that of the second is the group count. A group-level column has only the second.
With several levels, each has a between-group component: its stratum.
"""

import math
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    DESIGN_EFFECT_RIDGE,
    MAX_BETWEEN_GROUP_FAMILY_SIZE,
    MAX_EM_ITERATION_COUNT,
    SAMPLE_ROW_COUNT,
)
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.hierarchy import Hierarchy
from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int32Vector,
    Int64Vector,
    jit_kernel,
)
from equiclass.linalg import add_ridge, compute_precision, compute_pseudoinverse
from equiclass.scores.basis_expansion import RIDGE, RegressionTerms, build_regression_terms
from equiclass.scores.missing_data import (
    estimate_em_moments,
    impute_conditional_means,
    sort_by_pattern,
)
from equiclass.tables.sorting import subsample_rows
from equiclass.tables.table import Table

_MIN_VARIANCE = 1e-9
"""Variance below which a standardised term counts as constant at one level."""


class TwoLevelMoments(NamedTuple):
    """Within-group and between-group moments of a table's terms.

    Attributes
    ----------
    within : RegressionTerms
        The correlation matrix and sample size of the rows, given the effects of all levels.
    between : tuple of RegressionTerms
        Those of each level's stratum, in the order of the hierarchy.
    centred : ndarray, shape (term_count, row_count)
        The group-centred terms, sorted by group, with conditional means for missing values.
    imputation_scatter : ndarray, shape (term_count, term_count)
        The conditional covariance that missing values add to the cross products of `centred`.
        Both are on the scale of `within`.
    is_incomplete : ndarray of bool, shape (row_count,)
        Whether each row has a missing value.
    grouping : Grouping
        The row range of each group of the finest level.
    """

    within: RegressionTerms
    between: tuple[RegressionTerms, ...]
    centred: Float64Matrix
    imputation_scatter: Float64Matrix
    is_incomplete: BoolVector
    grouping: Grouping


def compute_two_level_moments(
    table: Table, hierarchy: Hierarchy, use_basis_expansion: bool
) -> TwoLevelMoments:
    """Return the within-group and between-group moments of the terms of `table`.

    Mean differences between experiments are partialled out of all of them.
    """
    order = np.argsort(hierarchy.levels[-1].codes, kind="stable")
    values, hierarchy = table.values.take(order, axis=1), hierarchy.select_rows(order)
    terms = build_regression_terms(
        values, table.level_counts, use_basis_expansion, table.threads, keep_all_rows=True
    )
    term_values, term_count = terms.sample, len(terms.sample)
    column_indices = np.arange(len(values), dtype=np.int32).repeat(np.diff(terms.offsets))
    if table.experiments is not None:
        codes = table.experiments.codes[order]
        term_values = np.vstack([term_values, np.arange(1, codes.max() + 1)[:, None] == codes])
    padding = 0, len(term_values) - len(column_indices)  # interactions and experiments
    level_values = hierarchy.remove_other_effects(
        term_values, np.pad(column_indices, padding, constant_values=-1)
    )
    between = []
    for index, adjusted in enumerate(level_values):  # the finest level is last
        level_codes = hierarchy.levels[index].codes
        if index < len(level_values) - 1:
            adjusted = adjusted[:, np.argsort(level_codes, kind="stable")]
        grouping = Grouping(np.bincount(level_codes))
        is_absent = ~hierarchy.is_in_stratum[index, column_indices]
        constant_indices = np.flatnonzero(hierarchy.is_constant[index, column_indices] | is_absent)
        centred, means, imputation_scatter = _centre_with_em(adjusted, constant_indices, grouping)
        means[np.flatnonzero(is_absent)] = 0.0
        scatter = centred @ centred.T + imputation_scatter
        within_variances = np.diagonal(scatter) / max(table.row_count - len(grouping), 1)
        is_present = np.flatnonzero(~is_absent)
        ratio = _compute_median_variance_ratio(means[is_present], within_variances[is_present])
        weights = grouping.compute_precision_weights(ratio)
        dof_fraction = (hierarchy.stratum_dofs[index] + 1) / len(grouping)
        between.append(_build_stratum_terms(terms, means, weights, dof_fraction))
    within_dof = max(table.row_count - 1 - sum(hierarchy.stratum_dofs), 1)
    within_moments, centred, scale = _standardise_moments(scatter / within_dof, centred, term_count)
    sample = np.zeros((0, 0))
    if use_basis_expansion or terms.linear_counts.max() > 1:  # Fisher's z test needs no sample
        sample = centred[:term_count, subsample_rows(values, SAMPLE_ROW_COUNT)]
        sample *= math.sqrt(table.row_count / within_dof)
    return TwoLevelMoments(
        replace_moments(terms, within_moments, within_dof + 1, sample),
        tuple(between),
        centred[:term_count],
        imputation_scatter[:term_count, :term_count] * np.outer(scale, scale),
        np.isnan(term_values.sum(0)),
        grouping,
    )


def _build_stratum_terms(
    terms: RegressionTerms, means: Float64Matrix, weights: Float64Vector, dof_fraction: float
) -> RegressionTerms:
    """Return the moments of the group `means`, of which `dof_fraction` are independent."""
    term_count = len(terms.correlation)
    moments, means = _compute_between_moments(means, weights)
    moments, means, _ = _standardise_moments(moments, means, term_count)
    group_count = float(dof_fraction * weights.sum() ** 2 / (weights @ weights))
    group_count -= int(np.count_nonzero(means[term_count:].any(1)))
    # Pad with all-zero groups, or too few groups would exclude a family within groups as well.
    max_family_term_count = int(np.sort(terms.linear_counts)[-MAX_BETWEEN_GROUP_FAMILY_SIZE:].sum())
    padded_group_count = max(group_count, 8 + 1.5 * max_family_term_count)
    moments *= max(group_count - 1, 0) / (padded_group_count - 1)
    sample = means[:term_count, subsample_rows(means, SAMPLE_ROW_COUNT)]
    return replace_moments(terms, moments, round(padded_group_count), sample)


def _centre_with_em(
    term_values: Float64Matrix, group_level_indices: Int64Vector, grouping: Grouping
) -> tuple[Float64Matrix, Float64Matrix, Float64Matrix]:
    """Return the group-centred terms, the group means and the imputation scatter.

    Missing values are handled by EM, with a separate mean per group. A mean is NaN if the group has
    no observed value.
    """
    is_missing, imputation_scatter = np.isnan(term_values), np.zeros((len(term_values),) * 2)
    if not is_missing.any():
        centred = grouping.centre_by_group(term_values)
        centred[group_level_indices] = 0.0
        return centred, grouping.average_by_group(term_values), imputation_scatter
    observed_counts, centred = grouping.sum_by_group(~is_missing), np.nan_to_num(term_values)
    means = grouping.sum_by_group(centred) / np.maximum(observed_counts, 1)
    centred -= grouping.repeat_by_group(means)
    centred[group_level_indices] = 0.0
    is_missing[group_level_indices] = False
    centred[is_missing] = 0.0
    is_unobserved = (grouping.sum_by_group(is_missing) == grouping.sizes).T
    is_unobserved = np.ascontiguousarray(is_unobserved[_sort_incomplete_rows(is_unobserved)])
    incomplete_rows = _sort_incomplete_rows(is_missing.T)
    within_dof = max(term_values.shape[1] - len(grouping), 1)
    missing_mask = np.ascontiguousarray(is_missing[:, incomplete_rows].T)
    variances = np.square(centred).sum(1) / np.maximum(np.maximum(observed_counts - 1, 0).sum(1), 1)
    ridge_fraction = max(1 / within_dof, (len(term_values) / within_dof) ** 2)
    ridge = variances * ridge_fraction + _MIN_VARIANCE / 10
    covariance, scale = np.diag(variances), np.sqrt(np.outer(variances, variances)) + _MIN_VARIANCE
    for _ in range(MAX_EM_ITERATION_COUNT if len(incomplete_rows) else 0):
        precision, imputed = compute_precision(covariance, ridge), centred.T[incomplete_rows]
        # A group with no observed value loses no degree of freedom to its mean.
        imputation_scatter = impute_conditional_means(imputed, missing_mask, precision)
        imputation_scatter -= impute_conditional_means(
            np.zeros(is_unobserved.shape), is_unobserved, precision
        )
        centred[:, incomplete_rows] = imputed.T
        mean_changes, previous_covariance = grouping.average_by_group(centred), covariance
        means += mean_changes
        centred -= grouping.repeat_by_group(mean_changes)
        covariance = (centred @ centred.T + imputation_scatter) / within_dof
        if (np.abs(covariance - previous_covariance) / scale).max() < 0.05 / math.sqrt(within_dof):
            break
    return centred, np.where(observed_counts > 0, means, np.nan), imputation_scatter


def _sort_incomplete_rows(is_missing: BoolMatrix) -> Int64Vector:
    """Return the rows of `is_missing` that have a missing value, sorted by pattern."""
    rows = np.flatnonzero(is_missing.any(1))
    return rows[sort_by_pattern(is_missing[rows])]


def _compute_median_variance_ratio(means: Float64Matrix, within_variances: Float64Vector) -> float:
    """Return the median over terms of the variance of `means` over `within_variances`."""
    if not len(means):
        return 0.0
    squares = np.square(np.nan_to_num(means)).mean(1)
    return float(np.median(squares / np.maximum(within_variances, _MIN_VARIANCE)))


def _compute_between_moments(
    means: Float64Matrix, weights: Float64Vector
) -> tuple[Float64Matrix, Float64Matrix]:
    """Return the weighted covariance of `means`, and `means` centred and weighted.

    Missing means are handled by EM, and returned as 0.
    """
    is_observed = ~np.isnan(means)
    centre = np.nan_to_num(means) @ weights / np.maximum(is_observed @ weights, _MIN_VARIANCE)
    means = (means - centre[:, None]) * np.sqrt(weights)
    complete_means = means[:, is_observed.all(0)]
    if is_observed.all():
        return complete_means @ complete_means.T / len(weights), means
    incomplete_means = np.ascontiguousarray(means[:, ~is_observed.all(0)].T)
    _, covariance = estimate_em_moments(
        incomplete_means, complete_means.sum(1), complete_means @ complete_means.T, len(weights)
    )
    return covariance, np.nan_to_num(means)


def _standardise_moments(
    covariance: Float64Matrix, term_values: Float64Matrix, term_count: int
) -> tuple[Float64Matrix, Float64Matrix, Float64Vector]:
    """Return the partial correlation of the first `term_count` terms given the others.

    Also return `term_values`, residualised and scaled in place to match, and the scale factors.
    """
    indicator_covariance = covariance[term_count:, term_count:]
    indicator_precision = compute_pseudoinverse(add_ridge(indicator_covariance, 1e-14), 1e-9)
    slopes = covariance[:term_count, term_count:] @ indicator_precision
    covariance = (
        covariance[:term_count, :term_count] - slopes @ covariance[term_count:, :term_count]
    )
    variance = np.diagonal(covariance)
    scale = np.where(
        variance > _MIN_VARIANCE, 1 / np.sqrt(np.maximum(variance, _MIN_VARIANCE)), 0.0
    )
    if len(indicator_covariance):
        term_values[:term_count] -= slopes @ term_values[term_count:]
    term_values[:term_count] *= scale[:, None]
    return covariance * np.outer(scale, scale), term_values, scale


def replace_moments(
    terms: RegressionTerms, correlation: Float64Matrix, row_count: int, sample: Float64Matrix
) -> RegressionTerms:
    """Return `terms` with the given `correlation`, `row_count` and `sample`.

    The diagonal of `correlation` is overwritten with 1 plus the ridge.
    """
    np.fill_diagonal(correlation, 1 + RIDGE)
    return RegressionTerms(
        correlation=correlation,
        row_count=row_count,
        offsets=terms.offsets,
        linear_counts=terms.linear_counts,
        interaction_offsets=terms.interaction_offsets,
        log_jacobians=np.zeros(len(terms.linear_counts)),
        sample=sample,
    )


def get_linear_term_indices(terms: RegressionTerms) -> Int64Vector:
    """Return the indices of all variables' linear terms."""
    return np.concatenate(
        [offset + np.arange(n) for offset, n in zip(terms.offsets, terms.linear_counts)]
    )


def compute_design_effects(moments: TwoLevelMoments) -> Float64Matrix:
    """Return the design effect, at least 1, of each pair of variables (Kish 1965).

    Random slopes, random noise variances and serial dependence inflate the variance of the
    per-group sums of residual products. The design effect is the ratio of that variance to its
    value for independent rows.
    """
    terms, grouping = moments.within, moments.grouping
    linear_indices = get_linear_term_indices(terms)
    group_fractions = (grouping.sizes - 1) / max(grouping.offsets[-1] - len(grouping), 1)
    ridge = DESIGN_EFFECT_RIDGE + len(linear_indices) / terms.row_count
    correlation = terms.correlation[np.ix_(linear_indices, linear_indices)]
    residuals = compute_precision(correlation, ridge) @ moments.centred[linear_indices]
    residuals /= np.maximum(np.linalg.norm(residuals, axis=1, keepdims=True), _MIN_VARIANCE)
    total_products = residuals @ residuals.T
    scatter = np.zeros((len(linear_indices), len(linear_indices)))
    group_offsets = grouping.offsets.astype(np.int32)
    _accumulate_product_scatter(
        np.ascontiguousarray(residuals.T), group_offsets, group_fractions, total_products, scatter
    )
    scatter *= (
        terms.row_count
        / (1 + total_products**2)
        / max(1 - float(group_fractions @ group_fractions), _MIN_VARIANCE)
    )
    term_offsets = terms.linear_counts.cumsum() - terms.linear_counts
    sums = np.add.reduceat(np.add.reduceat(scatter, term_offsets), term_offsets, axis=1)
    effects = (sums + sums.T) / 2 / np.outer(terms.linear_counts, terms.linear_counts)
    return np.where(effects > 1, effects, 1.0)


@jit_kernel
def _accumulate_product_scatter(
    residuals: Float64Matrix,
    group_offsets: Int32Vector,
    group_fractions: Float64Vector,
    total_products: Float64Matrix,
    scatter: Float64Matrix,
) -> None:
    """Add the squared deviations of each group's cross products to `scatter`.

    A group's expected cross products are its entry of `group_fractions` times `total_products`.
    """
    term_count = len(total_products)
    excess = np.empty(term_count)
    for group in range(len(group_fractions)):
        for a in range(term_count if group_fractions[group] else 0):
            for b in range(term_count):
                excess[b] = -group_fractions[group] * total_products[a, b]
            for row in range(group_offsets[group], group_offsets[group + 1]):
                values = residuals[row]
                for b in range(term_count):
                    excess[b] += values[a] * values[b]
            for b in range(term_count):
                scatter[a, b] += excess[b] * excess[b]
