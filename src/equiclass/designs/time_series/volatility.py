"""Effective sample sizes under common volatility, as of river gauges during a flood.

If series share periods of high variance, a few time steps dominate their sample correlation. Its
variance is inflated by the mean product of the two squared residuals (White 1980), and each pair's
sample size is divided by that factor.
"""

import math

import numpy as np

from equiclass.jit import Float64Matrix
from equiclass.linalg import compute_precision
from equiclass.tables.column_statistics import standardise_columns


def compute_volatility_inflation(values: Float64Matrix) -> Float64Matrix:
    """Return each pair's variance inflation, at least 1, given all other columns.

    `values` has shape (column_count, row_count). Two standard errors under Gaussian noise are
    subtracted from each estimate.
    """
    row_count = values.shape[1]
    standardized = standardise_columns(values)
    precision = compute_precision(standardized @ standardized.T, 1 / row_count)
    residuals = standardise_columns(precision @ standardized)
    squares = np.square(residuals)
    ratios = row_count * (squares @ squares.T) / (1 + 2 * np.square(residuals @ residuals.T))
    inflation: Float64Matrix = np.maximum(ratios - 2 * math.sqrt(8 / row_count), 1.0)
    return inflation
