"""Drift: random variation of a mechanism between experiments that do not target it.

Batch and reagent effects perturb every mechanism slightly. In a large sample each such difference
is significant, and the orientation that it suggests is random. Drift with variance d, in units of
one row's sampling variance, reduces n rows to an effective sample size of 1 / (1 / n + d).
Mechanism changes are scored at that sample size.
"""

from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MECHANISM_CHANGE_PROPORTIONS,
    MECHANISM_CHANGE_VARIANCE,
    MIN_DRIFT_LOG_LIKELIHOOD_GAIN,
    MIN_DRIFT_ROW_COUNT,
)
from equiclass.designs.interventions.sufficient_statistics import SufficientStatistics
from equiclass.jit import Float64Matrix, Float64Vector, Int8Matrix, Int32Matrix, Int64Vector
from equiclass.linalg import solve_normal_equations
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.table import Table

_CANDIDATE_VARIANCES = np.append(0, np.geomspace(0.01, 0.7, 25) ** 2)
"""Candidate drift variances: 0, and 25 standard deviations log-spaced from 0.01 to 0.7."""

_EPSILON = 1e-10
"""The variance below which a standardized quantity counts as constant."""


class Drift(NamedTuple):
    """Between-experiment variances, in units of one row's sampling variance.

    `intercept_variance` applies to intercepts, and `slope_variance` to slopes and noise variances.
    """

    intercept_variance: float = 0.0
    slope_variance: float = 0.0


def estimate_drift(
    statistics: SufficientStatistics, directed_edges: Int32Matrix, target_mask: Int8Matrix
) -> Drift:
    """Estimate the drift of the mechanisms of the DAG `directed_edges`.

    Each mechanism is contrasted with its fit in the largest experiment that does not target it, as
    marked in `target_mask`. Categorical statistics give zero drift.
    """
    if statistics.is_categorical:
        return Drift()
    intercept_contrasts, slope_contrasts = [np.zeros((2, 0))], [np.zeros((2, 0))]
    size_order = np.argsort(-statistics.sample_sizes, kind="stable")
    sample_sizes = statistics.sample_sizes
    usable_masks = (target_mask == 0) & (sample_sizes >= MIN_DRIFT_ROW_COUNT)
    for node, usable_mask in enumerate(usable_masks):
        experiment_indices = size_order[usable_mask[size_order]]
        if len(experiment_indices) < 2:
            continue
        parents = sorted(directed_edges[directed_edges[:, 1] == node, 0])
        summaries = _summarize_mechanism(statistics, node, parents, experiment_indices)
        variances = 1 / sample_sizes[experiment_indices]
        contrast_variances = variances[1:] + variances[0]
        contrasts = [np.array([(row[1:] - row[0]) ** 2, contrast_variances]) for row in summaries]
        intercept_contrasts += contrasts[:1]
        slope_contrasts += contrasts[1:]
    return Drift(
        _estimate_drift_variance(*np.hstack(intercept_contrasts)),
        _estimate_drift_variance(*np.hstack(slope_contrasts)),
    )


def estimate_group_drift(table: Table, reference_index: int) -> Drift:
    """Return the drift that adds as much variance between experiments as the groups do.

    It is the excess cluster-robust variance of the differences in means from the experiment
    `reference_index`, maximized over columns.
    """
    assert table.groups is not None and table.experiments is not None
    group_codes, experiment_codes, max_excess = table.groups.codes, table.experiments.codes, 0.0
    group_count, row_counts = len(table.groups.labels), np.bincount(experiment_codes)
    cell_codes = experiment_codes.astype(np.int64) * group_count + group_codes
    sampling_variance = 1 / row_counts + 1 / row_counts[reference_index]
    for column in standardise_columns(table.values):
        residuals = column - (np.bincount(experiment_codes, column) / row_counts)[experiment_codes]
        if (variance := residuals.var()) > _EPSILON / len(column):
            cell_sums = np.bincount(cell_codes, residuals, len(row_counts) * group_count)
            sums = cell_sums.reshape(-1, group_count) / row_counts[:, None]
            excess = np.square(sums - sums[reference_index]).sum(1) / variance - sampling_variance
            max_excess = max(max_excess, float(np.delete(excess, reference_index).mean()) / 2)
    return Drift(max_excess + _EPSILON, max_excess + _EPSILON)


def _summarize_mechanism(
    statistics: SufficientStatistics, node: int, parents: list[int], experiment_indices: Int64Vector
) -> Float64Matrix:
    """Return the residual mean, log variance and parent correlations of each experiment.

    The shape is (2 + parent_count, len(experiment_indices)), and each statistic is scaled to a
    sampling variance of 1 / row_count. The result has no rows if the residual is constant in any
    experiment.
    """
    term_offsets, row_counts = statistics.term_offsets, statistics.sample_sizes[experiment_indices]
    term_indices = np.r_[
        *(slice(term_offsets[v], term_offsets[v + 1]) for v in parents), term_offsets[node]
    ].astype(np.int64)
    means = statistics.moments[experiment_indices, 0][:, term_indices] / row_counts[:, None]
    covariances = (
        statistics.moments[np.ix_(experiment_indices, term_indices, term_indices)]
        / row_counts[:, None, None]
    )
    covariances -= means[:, :, None] * means[:, None]
    within_scatter = np.tensordot(row_counts, covariances, 1)
    slopes = solve_normal_equations(within_scatter[:-1, :-1], within_scatter[:-1, -1])
    residual_weights = np.append(-slopes, 1)
    noise_variances = covariances @ residual_weights @ residual_weights
    if noise_variances.min() < _EPSILON:
        return np.zeros((0, len(experiment_indices)))
    linear_terms = np.flatnonzero(np.isin(term_indices, term_offsets[parents]))
    variance_products = (
        np.maximum(covariances[:, linear_terms, linear_terms], _EPSILON) * noise_variances[:, None]
    )
    return np.vstack(
        [
            means @ residual_weights / np.sqrt(np.median(noise_variances)),
            np.log(noise_variances) / np.sqrt(2 * statistics.dispersion[node]),
            ((covariances @ residual_weights)[:, linear_terms] / np.sqrt(variance_products)).T,
        ]
    )


def _estimate_drift_variance(
    squared_differences: Float64Vector, sampling_variance: Float64Vector
) -> float:
    """Return the maximum-likelihood drift variance under a two-component Gaussian mixture.

    Up to half of `squared_differences` may come from the component of true mechanism changes.
    """

    def compute_log_density(extra_variance: float) -> Float64Vector:
        variance = sampling_variance + extra_variance
        log_density: Float64Vector = -(squared_differences / variance + np.log(variance)) / 2
        return log_density

    proportions = np.c_[list(MECHANISM_CHANGE_PROPORTIONS)]
    change_log_density = np.log(proportions) + compute_log_density(MECHANISM_CHANGE_VARIANCE)
    log_likelihoods = [
        np.logaddexp(change_log_density, np.log1p(-proportions) + compute_log_density(2 * drift))
        .sum(1)
        .max()
        for drift in _CANDIDATE_VARIANCES
    ]
    if max(log_likelihoods) > log_likelihoods[0] + MIN_DRIFT_LOG_LIKELIHOOD_GAIN:
        return float(_CANDIDATE_VARIANCES[np.argmax(log_likelihoods)])
    return 0.0


def discount_statistics(statistics: SufficientStatistics, drift: Drift) -> SufficientStatistics:
    """Return `statistics` rescaled to the effective sample sizes under `drift`.

    Experiment means are also shrunk towards 0 if intercepts drift more than slopes.
    """
    sampling_variance = 1 / np.median(statistics.sample_sizes)
    slope_variance = sampling_variance + drift.slope_variance
    shrinkage = min(1, slope_variance / (sampling_variance + drift.intercept_variance)) ** 0.5
    drifts = np.where(statistics.sample_sizes >= MIN_DRIFT_ROW_COUNT, drift.slope_variance, 0.0)
    sample_fractions = 1 / (1 + statistics.sample_sizes * drifts)
    moments = statistics.moments * sample_fractions[:, None, None]
    for sums in moments:
        sums[1:, 1:] -= (1 - shrinkage**2) / sums[0, 0] * np.outer(sums[0, 1:], sums[0, 1:])
        sums[0, 1:] = sums[1:, 0] = shrinkage * sums[0, 1:]
    return SufficientStatistics(
        is_categorical=False,
        sample_sizes=statistics.sample_sizes * sample_fractions,
        experiment_codes=statistics.experiment_codes,
        counts=statistics.counts,
        moments=moments,
        term_offsets=statistics.term_offsets,
        linear_term_counts=statistics.linear_term_counts,
        dispersion=statistics.dispersion,
    )
