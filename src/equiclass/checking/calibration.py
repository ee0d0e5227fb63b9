"""Corrections for the two settings in which the data model's test rejects too often.

A search tolerates p-values that are somewhat too small. A check multiplies the smallest one by the
number of tests, so it needs an accurate tail.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from equiclass.constants import MAX_SPARSE_ROWS_PER_CELL
from equiclass.designs.groups.de_finetti import compute_hotelling_p_value
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.moments import TwoLevelMoments
from equiclass.jit import BoolVector, Float64Matrix, Int64Vector
from equiclass.linalg import FloatArray, compute_residuals

_MIN_SUM_OF_SQUARES = 0.01
"""The floor on a group's sum of squared standardised residuals, for terms constant in it."""
_MAX_STRATUM_INDICATOR_COUNT = 150
"""The number of combinations of categories for which the cluster-robust test adjusts."""
_SLOPE_VARIANCES = np.append(0, np.geomspace(0.01, 100, 9))
"""The candidate variances of a random slope on a standardised term, relative to the noise."""


class Clusters(NamedTuple):
    """The `moments` of a grouped table, its `values` sorted by group, and its nominal columns."""

    moments: TwoLevelMoments
    values: Float64Matrix
    is_nominal: BoolVector


def compute_g_square_null_mean(codes: Float64Matrix) -> tuple[int, float]:
    """Return the degrees of freedom of G-square, and its exact mean given each stratum's margins.

    `codes` has the two tested columns and then the conditioning set, with shape (column_count,
    row_count) and no missing value. In a sparse table the mean exceeds the degrees of freedom,
    and their ratio is the Bartlett correction.
    """
    strata = _assign_strata(codes[2:])
    sizes = np.bincount(strata)
    x_counts, y_counts = (_count_levels(column.astype(np.int64), strata) for column in codes[:2])
    degrees_of_freedom = int(((x_counts > 0).sum(1) - 1) @ ((y_counts > 0).sum(1) - 1))
    if len(strata) > MAX_SPARSE_ROWS_PER_CELL * x_counts.size * y_counts.shape[1]:
        return degrees_of_freedom, degrees_of_freedom
    cell_strata, x_levels, y_levels = np.nonzero(x_counts[:, :, None] * y_counts[:, None])
    a, b, n = x_counts[cell_strata, x_levels], y_counts[cell_strata, y_levels], sizes[cell_strata]
    # Each cell's count k is hypergeometric. The arrays below have one entry per cell and k > 0.
    first_counts = np.maximum(a + b - n, 1)
    lengths = np.minimum(a, b) - first_counts + 1
    k = np.arange(lengths.sum()) + (first_counts - lengths.cumsum() + lengths).repeat(lengths)
    a, b, n = (values.repeat(lengths) for values in (a, b, n))
    log_factorials = gammaln(np.arange(sizes.max() + 1) + 1)
    log_probabilities = sum(log_factorials[m] for m in (a, b, n - a, n - b)) - sum(
        log_factorials[m] for m in (n, k, a - k, b - k, n - a - b + k)
    )
    return degrees_of_freedom, 2 * float(np.exp(log_probabilities) @ xlogy(k, k * n / (a * b)))


def _assign_strata(codes: Float64Matrix) -> Int64Vector:
    """Return the index of each row's combination of levels in the columns `codes`."""
    strata = np.zeros(codes.shape[1], np.int64)
    for column in codes.astype(np.int64):
        _, strata = np.unique(strata * (column.max() + 1) + column, return_inverse=True)
    return strata


def _count_levels(levels: Int64Vector, strata: Int64Vector) -> Int64Vector:
    """Return the number of rows by stratum and level, in shape (stratum_count, level_count)."""
    shape = strata.max() + 1, levels.max() + 1
    return np.bincount(strata * shape[1] + levels, minlength=shape[0] * shape[1]).reshape(shape)


def compute_cluster_robust_p_value(
    clusters: Clusters, x: int, y: int, given: Sequence[int]
) -> float:
    """Return the p-value for a zero mean of each group's sum of residual products of `x` and `y`.

    It treats the groups as the independent units, so it allows for random slopes and variances.
    Nonlinear terms, if there are any, get half of the significance level.
    """
    moments = clusters.moments
    terms = moments.within

    def get_terms(node: int) -> Float64Matrix:
        return moments.centred[terms.offsets[node] : terms.offsets[node + 1]]

    basis = np.vstack([np.zeros(moments.centred.shape[1]), *map(get_terms, given)])
    if len(nominal_nodes := [v for v in given if clusters.is_nominal[v]]) > 1:
        strata = _assign_strata(np.nan_to_num(clusters.values[nominal_nodes] + 1))
        frequent_strata = np.argsort(-np.bincount(strata))[:_MAX_STRATUM_INDICATOR_COUNT]
        indicators = (frequent_strata[:, None] == strata).astype(float)
        basis = np.vstack([basis, moments.grouping.centre_by_group(indicators)])
    residuals = compute_residuals(basis, np.vstack([get_terms(x), get_terms(y)]), 1e-10)
    if numeric_nodes := [v for v in given if not clusters.is_nominal[v]]:
        covariates = moments.centred[terms.offsets[numeric_nodes]]
        residuals = remove_random_slopes(residuals, covariates, moments.grouping)
    if not (clusters.is_nominal[x] or clusters.is_nominal[y]):
        # Each group then contributes a correlation, so that a few variable groups cannot dominate.
        grouping = moments.grouping
        squares = np.maximum(grouping.sum_by_group(np.square(residuals)), _MIN_SUM_OF_SQUARES)
        residuals = residuals * grouping.repeat_by_group(
            np.sqrt(np.sqrt(grouping.sizes - 1) / squares)
        )
    x_terms, y_terms = np.split(residuals, [len(get_terms(x))])
    x_linear, y_linear = x_terms[: terms.linear_counts[x]], y_terms[: terms.linear_counts[y]]

    def test_products(first: Float64Matrix, second: Float64Matrix) -> float:
        sums = [moments.grouping.sum_by_group(term * second) for term in first]
        return compute_hotelling_p_value(np.vstack(sums))

    p_value = test_products(x_linear, y_linear)
    if len(x_terms) + len(y_terms) == len(x_linear) + len(y_linear):
        return p_value
    nonlinear_p_value = min(test_products(x_terms, y_linear), test_products(x_linear, y_terms))
    return min(2 * p_value, 4 * nonlinear_p_value, 1.0)


def remove_random_slopes(
    responses: Float64Matrix, covariates: Float64Matrix, grouping: Grouping
) -> Float64Matrix:
    """Return `responses` less their best linear unbiased prediction from random slopes.

    Both matrices have one group-centred term per row. A pooled regression leaves each group's own
    slopes on `covariates` in its residuals, where they dilute a partial correlation. The variance
    of the slopes is estimated for each response by maximum likelihood, and may be 0.
    """
    covariates = covariates / np.maximum(covariates.std(1, keepdims=True), 1e-300)

    def sum_products(terms: Float64Matrix) -> FloatArray:
        """Return the products with `covariates`, in shape (group, covariate, term)."""
        return np.array([grouping.sum_by_group(term * covariates) for term in terms]).T

    eigenvalues, eigenvectors = np.linalg.eigh(sum_products(covariates))
    scores = eigenvectors.mT @ sum_products(responses)
    variances = _SLOPE_VARIANCES[:, None, None]
    inflation = 1 + variances * eigenvalues.clip(0)
    shrinkage = variances / inflation
    squares = np.square(responses).sum(1) - np.tensordot(shrinkage, np.square(scores))
    deviances = (grouping.sizes - 1).sum() * np.log(squares.clip(1e-300))
    deviances += np.log(inflation).sum((1, 2))[:, None]
    slopes = eigenvectors @ (shrinkage[deviances.argmin(0)].transpose(1, 2, 0) * scores)
    predictions = [(grouping.repeat_by_group(b) * covariates).sum(0) for b in slopes.T]
    return np.asarray(responses - predictions)
