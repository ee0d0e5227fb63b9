"""Missing data: EM estimates of moments, and the relative efficiency of column pairs.

No values are sampled. The moments are those of a Gaussian fit to all observed values. They are
consistent for any distribution if values are missing completely at random (MCAR), and for linear
relations if missingness depends only on observed values (MAR).
"""

import math

import numpy as np

from equiclass.constants import (
    APPROXIMATE_EM_ITERATION_COUNT,
    EM_CONVERGENCE_TOLERANCE,
    MAX_EM_ITERATION_COUNT,
    MAX_INDIRECT_VARIANCE_INFLATION,
    MCAR_TEST_ALPHA_DIVISOR,
    MIN_RELATIVE_EFFICIENCY,
)
from equiclass.jit import (
    BoolMatrix,
    BoolVector,
    Float64Matrix,
    Float64Vector,
    Int64Vector,
    jit_inner,
    jit_kernel,
)
from equiclass.jit.deadline import is_time_spent
from equiclass.linalg import compute_precision, estimate_shrinkage_precision
from equiclass.tables.column_statistics import standardise_columns

_MAX_TIME_SHARE = 0.4
"""The share of a time limit after which EM stops, so that the search has the rest."""


def estimate_em_moments(
    incomplete_rows: Float64Matrix,
    sums: Float64Vector,
    products: Float64Matrix,
    row_count: int,
    initial_covariance: Float64Matrix | None = None,
    *,
    approximate: bool = False,
) -> tuple[Float64Vector, Float64Matrix]:
    """Return the EM estimates of the terms' mean and covariance over `row_count` rows.

    `incomplete_rows` has shape (incomplete_count, term_count), with NaN for missing values. `sums`
    and `products` are the sums and cross products of the complete rows. If `initial_covariance` is
    passed, EM starts from it and a zero mean, and entries that the data do not identify keep their
    initial values. `approximate` lowers the iteration limit, since some moments of a large basis
    expansion always converge slowly.
    """
    missing = np.isnan(incomplete_rows)
    pattern_order = sort_by_pattern(missing)
    missing = missing[pattern_order]
    zero_filled = np.nan_to_num(incomplete_rows[pattern_order], copy=False)
    observed_counts = np.maximum(row_count - missing.sum(0), 1)
    mean = (sums + zero_filled.sum(0)) / observed_counts
    sums_of_squares = np.diagonal(products) + np.einsum("ij,ij->j", zero_filled, zero_filled)
    variance = np.maximum(sums_of_squares / observed_counts - mean**2, 1e-12)
    scale_products = np.sqrt(np.outer(variance, variance))
    if initial_covariance is None:
        complete_count = row_count - len(zero_filled)
        centered_products = (
            products - np.outer(sums, mean) - np.outer(mean, sums - complete_count * mean)
        )
        covariance = _estimate_pairwise_covariance(
            np.where(missing, 0.0, zero_filled - mean),
            missing,
            centered_products,
            complete_count,
            scale_products,
        )
    else:
        mean, covariance = np.zeros(len(initial_covariance)), initial_covariance
    # The ridge prevents overfitted imputations when the term count approaches `row_count`.
    ridge = variance * max(1 / row_count, (len(mean) / row_count) ** 2)
    for _ in range(APPROXIMATE_EM_ITERATION_COUNT if approximate else MAX_EM_ITERATION_COUNT):
        if is_time_spent("imputation", _MAX_TIME_SHARE):
            break
        centred = zero_filled - mean
        precision = compute_precision(covariance, ridge)
        conditional_covariance = impute_conditional_means(centred, missing, precision)
        centred += mean
        mean, previous_covariance = (sums + centred.sum(0)) / row_count, covariance
        expected_products = products + centred.T @ centred + conditional_covariance
        covariance = expected_products / row_count - np.outer(mean, mean)
        max_change = (np.abs(covariance - previous_covariance) / scale_products).max()
        if max_change < EM_CONVERGENCE_TOLERANCE / math.sqrt(row_count):
            break
    return mean, covariance


def _estimate_pairwise_covariance(
    centred: Float64Matrix,
    missing: BoolMatrix,
    products: Float64Matrix,
    complete_count: int,
    scale_products: Float64Matrix,
) -> Float64Matrix:
    """Return the pairwise-complete covariance, a start that halves EM's iteration count.

    If it is indefinite, its eigenvalues are raised to at least the magnitude of the most negative
    one.
    """
    observed = (~missing).astype(np.float32)
    pair_counts = np.maximum(complete_count + observed.T @ observed, 1)
    pairwise = (products + centred.T @ centred) / pair_counts
    eigenvalues, eigenvectors = np.linalg.eigh(pairwise / scale_products)
    eigenvalues = np.maximum(eigenvalues, -eigenvalues[0])
    covariance: Float64Matrix = (eigenvectors * eigenvalues) @ eigenvectors.T * scale_products
    return covariance


def impute_conditional_means(
    centred: Float64Matrix, missing: BoolMatrix, precision: Float64Matrix
) -> Float64Matrix:
    """Replace the `missing` entries of `centred` by their conditional means, in place.

    Returns the sum of the rows' conditional covariance matrices under `precision`. It is fastest if
    rows with the same missingness pattern are adjacent; see `sort_by_pattern`.
    """
    conditional_covariance = np.zeros_like(precision)
    centred[missing] = 0.0
    _run_e_step(missing, precision, centred @ precision, centred, conditional_covariance)
    return conditional_covariance


def sort_by_pattern(missing: BoolMatrix) -> Int64Vector:
    """Return an order of the rows of `missing` in which equal patterns are adjacent."""
    return np.lexsort(np.packbits(missing, axis=1).T)


@jit_inner
def _invert_in_place(matrix: Float64Matrix) -> None:
    """Invert the positive definite `matrix` by Gauss-Jordan elimination."""
    for i in range(len(matrix)):
        pivot_row, scale = matrix[i], 1 / matrix[i, i]
        pivot_row[i] = 1.0
        for j in range(len(matrix)):
            pivot_row[j] *= scale
        for k in range(len(matrix)):
            if k != i:
                target_row, factor = matrix[k], matrix[k, i]
                target_row[i] = 0.0
                for j in range(len(matrix)):
                    target_row[j] -= factor * pivot_row[j]


@jit_inner
def _find_pattern_end(missing: BoolMatrix, start: int) -> int:
    """Return the first row after `start` with another pattern, or the row count."""
    for row in range(start + 1, len(missing)):
        is_equal = True
        for term in range(missing.shape[1]):
            is_equal &= missing[row, term] == missing[start, term]
        if not is_equal:
            return row
    return len(missing)


@jit_kernel
def _run_e_step(
    missing: BoolMatrix,
    precision: Float64Matrix,
    precision_products: Float64Matrix,
    centred: Float64Matrix,
    conditional_covariance: Float64Matrix,
) -> None:
    """Impute `centred` and accumulate `conditional_covariance`, both in place.

    `precision_products` is `centred @ precision`, with missing entries set to 0.
    """
    term_count, start = len(precision), 0
    missing_terms, products = np.empty(term_count + 1, np.uint64), np.empty(term_count)
    while start < len(missing):
        end, missing_count = _find_pattern_end(missing, start), 0
        for term in range(term_count):
            missing_terms[missing_count] = term
            missing_count += missing[start, term]
        inverse = np.empty((missing_count, missing_count))
        for i in range(missing_count):
            for j in range(missing_count):
                inverse[i, j] = precision[missing_terms[i], missing_terms[j]]
        _invert_in_place(inverse)
        for i in range(missing_count):
            for j in range(missing_count):
                total = (end - start) * inverse[i, j]
                conditional_covariance[missing_terms[i], missing_terms[j]] += total
        for row in range(start, end):
            for j in range(missing_count):
                products[j] = precision_products[row, missing_terms[j]]
            for i in range(missing_count):
                total = 0.0
                for j in range(missing_count):
                    total -= inverse[i, j] * products[j]
                centred[row, missing_terms[i]] = total
        start = end


def is_missing_completely_at_random(columns: Float64Matrix, values: Float64Matrix) -> BoolVector:
    """Return, for each of `columns`, whether its missingness is uncorrelated with `values`.

    If so, the column's observed values are taken as representative of its distribution.
    """
    indicators = standardise_columns(np.isnan(columns).astype(float))
    z = indicators @ standardise_columns(values).T * math.sqrt(values.shape[1])
    threshold = math.sqrt(2 * math.log(MCAR_TEST_ALPHA_DIVISOR * max(z.size, 1)))
    return np.abs(z).max(1, initial=0) < threshold


def compute_pair_fractions(values: Float64Matrix) -> Float64Matrix:
    """Return the fraction of rows in which both columns are observed, for each pair of columns."""
    observed = (~np.isnan(values)).astype(np.float32)
    pair_fractions = observed @ observed.T / values.shape[1]
    return np.array(np.maximum(pair_fractions, MIN_RELATIVE_EFFICIENCY), np.float64)


def compute_relative_efficiency(values: Float64Matrix, correlation: Float64Matrix) -> Float64Matrix:
    """Return each pair's effective sample size as a fraction of the row count.

    For a partial correlation this is the fraction of rows with both columns observed, reduced where
    either column is partially correlated with a third, incomplete column. The result has shape
    (column_count, column_count).
    """
    pair_fractions = compute_pair_fractions(values)
    precision = estimate_shrinkage_precision(correlation, values.shape[1])
    r_squared = precision**2 / np.outer(np.diagonal(precision), np.diagonal(precision))
    np.fill_diagonal(r_squared, 0.0)
    explained_odds = np.minimum(r_squared / (1 - r_squared), MAX_INDIRECT_VARIANCE_INFLATION)
    variance_inflation = explained_odds * (1 / np.diagonal(pair_fractions) - 1)
    indirect_inflation = variance_inflation.sum(1, keepdims=True) - variance_inflation
    efficiency: Float64Matrix = 1 / (1 / pair_fractions + indirect_inflation + indirect_inflation.T)
    min_efficiency = max(float((~np.isnan(values)).all(0).mean()), MIN_RELATIVE_EFFICIENCY)
    return np.maximum(efficiency, min_efficiency)
