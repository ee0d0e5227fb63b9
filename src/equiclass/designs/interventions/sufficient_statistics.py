"""Additive sufficient statistics, so that any set of experiments is fitted from a sum.

A categorical table is reduced to counts. Any other is reduced to the moments of its regression
terms, which are treated as jointly Gaussian. The sums of one family form a vector whose last entry
is the sample size.
"""

import math

import numpy as np

from equiclass.errors import TooLargeError
from equiclass.jit import (
    Float64Matrix,
    Float64Tensor,
    Float64Vector,
    Int32Vector,
    Struct,
    jit_inner,
)
from equiclass.scores.categorical import compute_multinomial_regret
from equiclass.scores.contingency import (
    FIXED_POINT_SCALE,
    CategoricalData,
    assign_cell_indices,
    pack_categorical_data,
)
from equiclass.scores.missing_data import estimate_em_moments
from equiclass.tables.column_statistics import standardise_columns

MAX_MOMENT_COUNT = 10**8
"""The limit on experiment_count * term_count ** 2: 800 MB of float64 moments."""
_RIDGE = 1e-10
"""The variance below which a standardized term counts as constant."""


class SufficientStatistics(Struct):
    """The counts or the moments of each experiment.

    Attributes
    ----------
    is_categorical : bool
        Whether `counts` holds the data; otherwise `moments` does.
    sample_sizes : ndarray of shape (experiment_count,)
        The row counts, or the effective sample sizes after discounting for drift.
    experiment_codes : ndarray of shape (row_count,)
        The experiment index of each row.
    counts : CategoricalData
        The packed categorical columns.
    moments : ndarray of shape (experiment_count, term_count, term_count)
        The sums of products of terms. Term 0 is the constant.
    term_offsets : ndarray of shape (node_count + 1,)
        As a parent, node `v` has the terms `term_offsets[v]:term_offsets[v + 1]`.
    linear_term_counts : ndarray of shape (node_count,)
        As a child, node `v` has only the first `linear_term_counts[v]` of those terms.
    dispersion : ndarray of shape (node_count,)
        The variance of each sample variance relative to the Gaussian case; at least 1.
    """

    is_categorical: bool
    sample_sizes: Float64Vector
    experiment_codes: Int32Vector
    counts: CategoricalData
    moments: Float64Tensor
    term_offsets: Int32Vector
    linear_term_counts: Int32Vector
    dispersion: Float64Vector


def compute_sufficient_statistics(
    values: Float64Matrix,
    level_counts: Int32Vector,
    codes: Int32Vector,
    is_nonlinear: bool = False,
    can_use_counts: bool = True,
) -> SufficientStatistics:
    """Return the statistics of `values` (node_count, row_count) by experiment `codes`.

    They are counts if every column is categorical and `can_use_counts` is true, and otherwise
    moments. If `is_nonlinear`, continuous columns also get quadratic and cubic terms.
    """
    row_counts, is_categorical = np.bincount(codes), can_use_counts and bool(level_counts.all())
    categorical_values = values if is_categorical else np.zeros((0, 1))
    statistics = SufficientStatistics(
        is_categorical=is_categorical,
        sample_sizes=row_counts.astype(float),
        experiment_codes=codes,
        counts=pack_categorical_data(
            categorical_values.astype(np.uint8), level_counts[: len(categorical_values)]
        ),
        moments=np.zeros((0, 0, 0)),
        term_offsets=np.zeros(0, np.int32),
        linear_term_counts=np.maximum(level_counts - 1, 1),
        dispersion=np.ones(len(values)),
    )
    if not is_categorical:
        _add_moments(statistics, values, level_counts, is_nonlinear)
    return statistics


def _add_moments(
    statistics: SufficientStatistics,
    values: Float64Matrix,
    level_counts: Int32Vector,
    is_nonlinear: bool,
) -> None:
    """Set the `moments`, `term_offsets` and `dispersion` of `statistics` from `values`."""
    term_counts = statistics.linear_term_counts + 2 * (is_nonlinear & (level_counts == 0))
    statistics.term_offsets = term_offsets = np.append(0, term_counts.cumsum()) + 1
    experiment_count, total_term_count = len(statistics.sample_sizes), int(term_offsets[-1])
    if experiment_count * total_term_count**2 > MAX_MOMENT_COUNT:
        raise TooLargeError(
            f"experiment_count * term_count ** 2 must be at most {MAX_MOMENT_COUNT:,}; got "
            f"{experiment_count:,} experiments and {total_term_count - 1:,} terms. Choose fewer "
            "columns or experiments."
        )
    terms = standardise_columns(values) * math.sqrt(values.shape[1])
    if level_counts.any() or is_nonlinear:
        terms = np.concatenate(
            [
                np.arange(1, level_count)[:, None] == column
                if level_count
                else x ** np.c_[1 : 1 + term_count]
                for x, column, level_count, term_count in zip(
                    terms, values, level_counts, term_counts
                )
            ],
            dtype=float,
        )
    missing_mask = np.isnan(values).repeat(term_counts, axis=0)
    pooled_covariance = None
    if missing_mask.any():
        terms = np.where(missing_mask, np.nan, terms)
        centre, pooled_covariance = _estimate_moments_by_em(terms, None)
    rows_by_experiment = np.split(
        np.argsort(statistics.experiment_codes, kind="stable"),
        statistics.sample_sizes.cumsum()[:-1].astype(int),
    )
    statistics.moments = moments = np.empty((experiment_count, total_term_count, total_term_count))
    fourth_moments, squared_variances = np.zeros((2, total_term_count - 1))
    for sums, row_indices in zip(moments, rows_by_experiment):
        experiment_terms = terms.take(row_indices, axis=1)
        totals, products = experiment_terms.sum(1), experiment_terms @ experiment_terms.T
        if np.isnan(totals).any():
            mean, covariance = _estimate_moments_by_em(
                experiment_terms - centre[:, None], pooled_covariance
            )
            totals = (mean + centre) * len(row_indices)
            products = covariance * len(row_indices) + np.outer(totals, totals) / len(row_indices)
        sums[0, 0], sums[1:, 1:] = len(row_indices), products
        sums[0, 1:] = sums[1:, 0] = totals
        experiment_terms -= sums[1:, :1] / len(row_indices)
        experiment_terms *= experiment_terms
        if pooled_covariance is not None:
            np.nan_to_num(experiment_terms, copy=False)
        fourth_moments += np.einsum("ij,ij->i", experiment_terms, experiment_terms)
        # Dividing by all rows, missing or not, raises the dispersion for incomplete columns.
        squared_variances += experiment_terms.sum(1) ** 2 / len(row_indices)
    # A ridge of 0.5 bounds the likelihood if a rare level is absent from an experiment.
    indicator_terms = 1 + np.flatnonzero((level_counts > 0).repeat(term_counts))
    moments[:, indicator_terms, indicator_terms] += 0.5
    term_dispersion = np.maximum(
        (fourth_moments / np.maximum(squared_variances, _RIDGE) - 1) / 2, 1
    )
    max_dispersion = np.maximum.reduceat(term_dispersion, term_offsets[:-1] - 1)
    statistics.dispersion = np.where(
        level_counts > 0, max_dispersion, term_dispersion[term_offsets[:-1] - 1]
    )


def _estimate_moments_by_em(
    terms: Float64Matrix, initial_covariance: Float64Matrix | None
) -> tuple[Float64Vector, Float64Matrix]:
    """Return the EM estimates of the mean and covariance of `terms`, which contain NaN."""
    incomplete_mask = np.isnan(terms.sum(0))
    complete_terms = terms[:, ~incomplete_mask]
    return estimate_em_moments(
        terms.T[incomplete_mask],
        complete_terms.sum(1),
        complete_terms @ complete_terms.T,
        len(incomplete_mask),
        initial_covariance,
    )


@jit_inner
def compute_family_sums(
    statistics: SufficientStatistics, node: int, parents: Int32Vector
) -> Float64Matrix:
    """Return the sums of the family of `node`, with one row for each experiment.

    Moments are packed lower triangles. They have a second set of rows, centred at each experiment's
    mean.
    """
    experiment_count = len(statistics.sample_sizes)
    if statistics.is_categorical:
        cell_indices = np.empty(len(statistics.experiment_codes), np.int32)
        level_count = statistics.counts.level_counts[node]
        cell_count = assign_cell_indices(statistics.counts, parents, cell_indices)
        sums = np.zeros((experiment_count, cell_count * level_count + 1))
        codes = statistics.counts.codes[node]
        for row in range(len(cell_indices)):
            e = statistics.experiment_codes[row]
            sums[e, cell_indices[row] * level_count + codes[row]] += 1
    else:
        terms = np.zeros(
            int(1 + count_parent_terms(statistics, parents)) + statistics.linear_term_counts[node],
            np.int32,
        )
        term_count = 1
        for parent in parents:
            for term in range(statistics.term_offsets[parent], statistics.term_offsets[parent + 1]):
                terms[term_count] = term
                term_count += 1
        for i in range(statistics.linear_term_counts[node]):
            terms[term_count + i] = statistics.term_offsets[node] + i
        sums = np.empty((2 * experiment_count, len(terms) * (len(terms) + 1) // 2 + 1))
        for e in range(experiment_count):
            moments, entry_index = statistics.moments[e], 0
            for i, a in enumerate(terms):
                for b in terms[: i + 1]:
                    sums[e, entry_index] = moments[a, b]
                    sums[experiment_count + e, entry_index] = (
                        moments[a, b] - moments[0, a] * moments[0, b] / moments[0, 0]
                    )
                    entry_index += 1
    for i in range(len(sums)):
        sums[i, -1] = statistics.sample_sizes[i % experiment_count]
    return sums


@jit_inner
def count_parent_terms(statistics: SufficientStatistics, parents: Int32Vector) -> float:
    """Return the number of regression terms of `parents`, or of their level combinations."""
    term_count = 1.0 if statistics.is_categorical else 0.0
    for parent in parents:
        if statistics.is_categorical:
            term_count *= statistics.counts.level_counts[parent]
        else:
            term_count += statistics.term_offsets[parent + 1] - statistics.term_offsets[parent]
    return term_count


@jit_inner
def score_family_sums(
    statistics: SufficientStatistics, node: int, parent_term_count: float, sums: Float64Vector
) -> float:
    """Return the penalized log-likelihood of one mechanism for `sums`, overwriting them."""
    sample_size = sums[-1]
    child_term_count = statistics.linear_term_counts[node]
    log_likelihood = 0.0
    if sample_size < 1e-6:  # subtracting all fractional sample sizes leaves rounding error
        return 0.0
    if statistics.is_categorical:
        level_count, n_log_n = statistics.counts.level_counts[node], statistics.counts.n_log_n
        total = 0
        for first_cell in range(0, len(sums) - 1, level_count):
            row_count = 0
            for cell in range(first_cell, first_cell + level_count):
                total += n_log_n[int(sums[cell])]
                row_count += int(sums[cell])
            total -= n_log_n[row_count]
        return (
            total / FIXED_POINT_SCALE
            - compute_multinomial_regret(int(sample_size), parent_term_count * level_count)
            + compute_multinomial_regret(int(sample_size), parent_term_count)
        )
    # An in-place Cholesky factorization that stores the reciprocals of the diagonal.
    for i in range(1 + int(parent_term_count) + child_term_count):
        row_offset = i * (i + 1) // 2
        pivot = sums[row_offset + i]
        for j in range(i):
            column_offset, entry = j * (j + 1) // 2, sums[row_offset + j]
            for m in range(j):
                entry -= sums[row_offset + m] * sums[column_offset + m]
            sums[row_offset + j] = entry * sums[column_offset + j]
            pivot -= sums[row_offset + j] * sums[row_offset + j]
        has_variance = pivot > _RIDGE * sample_size
        sums[row_offset + i] = 1 / math.sqrt(pivot) if has_variance else 0.0
        if i > parent_term_count:
            log_likelihood -= (
                sample_size / 2 * math.log(pivot / sample_size if has_variance else _RIDGE)
            )
    return log_likelihood - compute_bic_penalty(statistics, node, parent_term_count, sample_size)


@jit_inner
def compute_bic_penalty(
    statistics: SufficientStatistics, node: int, parent_term_count: float, sample_size: float
) -> float:
    """Return the BIC penalty for a regression's intercepts, slopes and noise covariance."""
    child_term_count = statistics.linear_term_counts[node]
    terms_per_response: float = 1 + parent_term_count + (child_term_count + 1) / 2
    penalty: float = 0.5 * math.log(sample_size) * child_term_count * terms_per_response
    return penalty
