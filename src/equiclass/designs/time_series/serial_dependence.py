"""Effective sample sizes for dependent rows when neither time nor groups are declared.

For two independent autocorrelated columns, the variance of the sample correlation is inflated by
the sum over all lags of the products of their autocorrelations (Bartlett 1935). Each pair's sample
size is divided by that factor. Sorting independent rows also induces autocorrelation, but only
through a smooth function of the sort keys. A column therefore counts as serial only if it remains
autocorrelated after that function is removed.
"""

import math
from dataclasses import replace

import numpy as np

from equiclass.constants import (
    MAX_EXCHANGEABLE_AUTOCORRELATION,
    MIN_SERIAL_AUTOCORRELATION,
    SORT_KEY_SEGMENT_COUNT,
)
from equiclass.designs.design_fit import DesignFit
from equiclass.designs.time_series.messages import DependentRows
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int32Vector, Int64Vector
from equiclass.scores.likelihood import DagSearch
from equiclass.tables.column_statistics import compute_column_statistics, standardise_columns
from equiclass.tables.marginals import compute_rank_quantiles
from equiclass.tables.table import Table
from equiclass.tables.terms import broadcast_group_means


def adjust_for_row_dependence(design_fit: DesignFit, table: Table, search: DagSearch) -> DesignFit:
    """Refit `design_fit` with each pair's sample size divided by its variance inflation.

    Return it unchanged if `table` shows neither serial nor batch dependence.
    """
    inflations = [
        _compute_batch_inflation(table.values, labels) for labels in table.group_like_columns
    ]
    autocorrelations = table.statistics.autocorrelations
    if np.count_nonzero(_is_significant(autocorrelations, table.values.shape[1])) > 1:
        inflations.append(_compute_serial_inflation(table.load_all_rows().values))
    if not inflations:
        return design_fit
    inflation = np.max(inflations, 0)
    np.fill_diagonal(inflation, 1.0)
    if not (serial_mask := (inflation > 1).any(1)).any():
        return design_fit
    likelihood = design_fit.likelihood
    information = 1.0 if likelihood.relative_efficiency is None else likelihood.relative_efficiency
    likelihood = replace(
        likelihood, relative_efficiency=information / inflation, is_autocorrelated=serial_mask
    )
    names = [name for name, is_serial in zip(table.names, serial_mask) if is_serial]
    effective_sample_size = table.row_count / np.median(inflation[inflation > 1])
    note = DependentRows(tuple(names), table.row_count, float(effective_sample_size))
    return design_fit._replace(
        likelihood=likelihood,
        directed_edges=search.find_map_dag(likelihood.score),
        notes=(*design_fit.notes, note),
    )


def are_serial_within_groups(values: Float64Matrix, group_codes: Int32Vector) -> bool:
    """Return whether every column of the complete `values` follows its previous row in a group.

    The measure is 1 minus von Neumann's ratio of the ranks, whose mean is 0 for exchangeable rows
    in groups of any size. It is False if a column sorts the groups' rows, which explains the order.
    """
    order = np.argsort(group_codes, kind="stable")
    codes = group_codes[order]
    ranks = np.array([compute_rank_quantiles(column) for column in values[:, order]])
    steps = np.diff(ranks)[:, codes[1:] == codes[:-1]]
    if ((steps >= 0).all(1) | (steps <= 0).all(1)).any():
        return False
    within_squares = np.square(ranks - broadcast_group_means(ranks, codes)).sum(1)
    autocorrelations = 1 - np.square(steps).sum(1) / (2 * within_squares)
    return bool(autocorrelations.min() > MAX_EXCHANGEABLE_AUTOCORRELATION)


def _compute_serial_inflation(values: Float64Matrix) -> Float64Matrix:
    """Return Bartlett's factor for each pair of serial columns, and 1 for other pairs."""
    serial_mask, inflation = find_serial_columns(values), np.ones((len(values), len(values)))
    inflation[np.ix_(serial_mask, serial_mask)] = compute_variance_inflation(
        _centre_within_runs(values)[serial_mask]
    )
    return inflation


def _compute_batch_inflation(values: Float64Matrix, labels: Float64Vector) -> Float64Matrix:
    """Return each pair's design effect from intraclass correlations in batches `labels`."""
    codes = np.unique(labels, return_inverse=True, equal_nan=False)[1]
    batch_sizes, row_count = np.bincount(codes), len(codes)
    pair_count = max(float(batch_sizes @ (batch_sizes - 1)), 1.0)
    sums = np.array([np.bincount(codes, column) for column in standardise_columns(values)])
    intraclass_correlations = (np.square(sums).sum(1) - 1) * row_count / pair_count
    critical_value = 2 * math.sqrt(math.log(1000 * len(values)) / pair_count)
    intraclass_correlations[intraclass_correlations < critical_value] = 0.0
    products: Float64Matrix = np.outer(intraclass_correlations, intraclass_correlations)
    return 1 + products * pair_count / row_count


def compute_variance_inflation(values: Float64Matrix) -> Float64Matrix:
    """Return Bartlett's factor, at least 1, for each pair of series in `values`.

    It is computed as the inner product of the two periodograms.
    """
    power = np.abs(np.fft.rfft(standardise_columns(values), 2 * values.shape[1])) ** 2
    inflation: Float64Matrix = np.maximum(power @ power.T / values.shape[1], 1.0)
    return inflation


def find_serial_columns(values: Float64Matrix) -> BoolVector:
    """Return a mask of the columns with autocorrelation that no sorting of rows explains."""
    ranks = standardise_columns(np.array([compute_rank_quantiles(column) for column in values]))
    row_count = values.shape[1]
    key_mask, run_start_mask = _find_sort_keys(values)
    run_start_mask[np.arange(SORT_KEY_SEGMENT_COUNT) * row_count // SORT_KEY_SEGMENT_COUNT] = True
    ranks = _remove_cycle_means(ranks, values)
    residuals = _detrend_segments(ranks, np.flatnonzero(run_start_mask))
    has_variance = np.square(residuals).sum(1) > 1 / row_count  # else determined by the keys
    serial_mask: BoolVector = _is_autocorrelated(residuals) & has_variance & ~key_mask
    # If the rows are not sorted, detrending only removed true serial dependence, so retest.
    if serial_mask.sum() > 1 and not key_mask.any():
        serial_mask |= _is_autocorrelated(ranks) & has_variance
    return serial_mask


def _centre_within_runs(values: Float64Matrix) -> Float64Matrix:
    """Return standardized `values` minus their means in each run of equal sort keys.

    The keys are variables of the model, so it already accounts for those means.
    """
    standardized = _remove_cycle_means(standardise_columns(values), values)
    run_offsets = np.flatnonzero(_find_sort_keys(values)[1])
    run_lengths = np.diff(run_offsets, append=values.shape[1])
    run_means: Float64Matrix = np.add.reduceat(standardized, run_offsets, 1) / run_lengths
    return standardized - run_means.repeat(run_lengths, 1)


def _remove_cycle_means(standardized: Float64Matrix, values: Float64Matrix) -> Float64Matrix:
    """Subtract from `standardized` its means at each value of any exactly periodic column.

    Such a column, like a dose sequence that repeats in each replicate, is a sort key within runs
    that have no label.
    """
    for column in values:
        restarts = 1 + np.flatnonzero((column[1:] == column[0]) & (column[:-1] != column[0]))
        period = restarts[0] if len(restarts) else len(column)
        if 2 * period <= len(column) and np.array_equal(column[period:], column[:-period]):
            codes = np.unique(column, return_inverse=True)[1]
            means = np.array([np.bincount(codes, row) for row in standardized]) / np.bincount(codes)
            standardized = standardized - means[:, codes]
    return standardized


def _is_autocorrelated(values: Float64Matrix) -> BoolVector:
    """Return `_is_significant` for the columns of `values`."""
    return _is_significant(compute_column_statistics(values).autocorrelations, values.shape[1])


def _is_significant(autocorrelations: Float64Vector, row_count: int) -> BoolVector:
    """Mask the lag-1 `autocorrelations` that are significant and above the minimum."""
    null_bound = math.sqrt(2 * math.log(1000 * len(autocorrelations)) / max(row_count, 1))
    return autocorrelations > max(null_bound, MIN_SERIAL_AUTOCORRELATION)


def _find_sort_keys(values: Float64Matrix) -> tuple[BoolVector, BoolVector]:
    """Return masks of the sort key columns, and of the rows that start a run of equal keys."""
    key_mask, run_start_mask = np.zeros(len(values), bool), np.arange(values.shape[1]) == 0
    while new_keys := [
        v for v in np.flatnonzero(~key_mask) if _is_sort_key(values[v], run_start_mask)
    ]:
        key_mask[new_keys] = True
        changes = np.diff(np.nan_to_num(values[new_keys], nan=np.inf).clip(max=1e300)) != 0
        coarse_changes = changes[2 * (changes | run_start_mask[1:]).sum(1) < len(run_start_mask)]
        if not len(coarse_changes):
            break
        run_start_mask[1:] |= coarse_changes.any(0)
    return key_mask, run_start_mask


def _is_sort_key(column: Float64Vector, run_start_mask: BoolVector) -> bool:
    """Return whether `column` is monotone within each run, or has mostly contiguous ties.

    Such a column labels segments of the file, and as a variable it can account for their
    differences.
    """
    observed_mask = ~np.isnan(column)
    column, run_indices = column[observed_mask], run_start_mask.cumsum()[observed_mask]
    differences = np.diff(column)[run_indices[1:] == run_indices[:-1]]
    if (differences >= 0).all() or (differences <= 0).all():
        return True
    frequencies = np.unique(column, return_counts=True)[1] / len(column)
    return bool(np.mean(differences != 0) < (1 - frequencies @ frequencies) / 2)


def _detrend_segments(values: Float64Matrix, segment_offsets: Int64Vector) -> Float64Matrix:
    """Return the residuals of a linear trend in each segment from `segment_offsets`."""
    segment_lengths = np.diff(segment_offsets, append=values.shape[1])
    segment_centres = segment_offsets + (segment_lengths - 1) / 2
    centred_index = np.arange(values.shape[1]) - segment_centres.repeat(segment_lengths)
    index_scatter = np.maximum(np.add.reduceat(centred_index**2, segment_offsets), 1e-9)
    means = np.add.reduceat(values, segment_offsets, 1) / segment_lengths
    slopes = np.add.reduceat(values * centred_index, segment_offsets, 1) / index_scatter
    trends: Float64Matrix = slopes.repeat(segment_lengths, 1) * centred_index
    centred: Float64Matrix = values - means.repeat(segment_lengths, 1)
    return centred - trends
