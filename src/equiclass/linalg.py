"""Least squares and regularized precision matrices, for all code outside the compiled kernels.

A term matrix has one row per term and one column per observation. Every solver returns the
minimum-norm solution if the terms are collinear.
"""

import numpy as np
from numpy.typing import NDArray

from equiclass.constants import MIN_PRECISION_SHRINKAGE

type FloatArray = NDArray[np.float64]


def add_ridge(gram: FloatArray, ridge: float | FloatArray) -> FloatArray:
    """Return `gram` with `ridge`, a scalar or one value per term, added to its diagonal."""
    return gram + ridge * np.eye(gram.shape[-1])


def solve_normal_equations(
    gram: FloatArray, cross_products: FloatArray, rcond: float | None = None
) -> FloatArray:
    """Return the least-squares coefficients, one row per term, from sums of products.

    Singular values of `gram` below `rcond` times the largest count as zero.
    """
    return np.linalg.lstsq(gram, cross_products, rcond)[0]


def solve_ridge(
    gram: FloatArray, cross_products: FloatArray, ridge: float | FloatArray = 0.0
) -> FloatArray:
    """Return ridge regression coefficients. With `ridge`, `gram` must be nonsingular.

    Leading axes index separate problems.
    """
    return np.linalg.solve(add_ridge(gram, ridge), cross_products)


def fit_least_squares(
    terms: FloatArray, responses: FloatArray, rcond: float | None = None
) -> FloatArray:
    """Return the coefficients of `terms` for one response, or a column for each row of them."""
    return solve_normal_equations(terms @ terms.T, terms @ responses.T, rcond)


def compute_residuals(
    terms: FloatArray, responses: FloatArray, rcond: float | None = None
) -> FloatArray:
    """Return `responses`, a vector or one response per row, less their fit on `terms`."""
    return responses - fit_least_squares(terms, responses, rcond).T @ terms


def compute_partial_gram(
    gram: FloatArray,
    indices: NDArray[np.int64] | list[int],
    conditioning_indices: NDArray[np.int64] | list[int],
    rcond: float | None = None,
) -> FloatArray:
    """Return the products of the residuals of `indices` given `conditioning_indices`.

    This is the Schur complement of the conditioning block in `gram`.
    """
    rows, conditioning_rows = np.asarray(indices, int), np.asarray(conditioning_indices, int)
    cross_products = gram[np.ix_(conditioning_rows, rows)]
    coefficients = solve_normal_equations(
        gram[np.ix_(conditioning_rows, conditioning_rows)], cross_products, rcond
    )
    return gram[np.ix_(rows, rows)] - cross_products.T @ coefficients


def compute_pseudoinverse(gram: FloatArray, rcond: float = 1e-15) -> FloatArray:
    """Return the Moore-Penrose inverse of the symmetric matrix `gram`, or of each in a stack."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    is_retained = abs(eigenvalues) > rcond * abs(eigenvalues).max(-1, keepdims=True, initial=0)
    divisors = np.where(is_retained, eigenvalues, np.inf)[..., None, :]
    inverse: FloatArray = eigenvectors / divisors @ eigenvectors.mT
    return inverse


def compute_precision(covariance: FloatArray, ridge: float | FloatArray = 0.0) -> FloatArray:
    """Return the inverse of `covariance` with `ridge` added to its diagonal."""
    return np.linalg.inv(add_ridge(covariance, ridge))


def estimate_shrinkage_precision(correlation: FloatArray, row_count: float) -> FloatArray:
    """Return the inverse of `correlation`, with a ridge that grows with columns per row."""
    return compute_precision(correlation, MIN_PRECISION_SHRINKAGE + len(correlation) / row_count)
