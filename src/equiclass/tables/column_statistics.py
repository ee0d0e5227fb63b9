"""The standardised values, extrema and moments of columns, which one kernel computes.

Matrices have shape (column_count, row_count), as in `Table.values`. NaN is skipped.
"""

import math
from typing import NamedTuple

import numpy as np

from equiclass.jit import Float64Matrix, Float64Vector, jit_inner, jit_kernel
from equiclass.jit.array_types import ReadOnlyFloat64Matrix, ReadOnlyFloat64Vector


class ColumnStatistics(NamedTuple):
    """The statistics of each column. Those after `maxima` are NaN for a constant column.

    `kurtosis` is the excess kurtosis, and `autocorrelations` are at a lag of one row.
    `nonnormality` is the larger absolute z-score of the skewness and the kurtosis.
    """

    minima: Float64Vector
    maxima: Float64Vector
    skewness: Float64Vector
    kurtosis: Float64Vector
    autocorrelations: Float64Vector
    nonnormality: Float64Vector


def compute_column_statistics(values: Float64Matrix) -> ColumnStatistics:
    """Return the statistics of each variable `values[v]`."""
    statistics = np.empty((len(ColumnStatistics._fields), len(values)))
    _summarize_columns(np.ascontiguousarray(values, float), np.empty(values.shape[1]), statistics)
    return ColumnStatistics._make(statistics)


def standardise_columns(values: Float64Matrix) -> Float64Matrix:
    """Return each variable `values[v]` centred and scaled to unit Euclidean norm.

    Constant variables and missing values become 0.
    """
    standardised = np.empty(values.shape)
    _standardise_columns(np.ascontiguousarray(values, float), standardised)
    return standardised


@jit_inner
def _standardise_column(column: ReadOnlyFloat64Vector, output: Float64Vector) -> int:
    """Write the standardised `column` to `output`, and return its number of observations.

    The values are first shifted by one of them and scaled by their mean absolute offset, so that no
    square overflows or underflows, and a constant becomes exactly 0.
    """
    origin, weight, spread, total, count = 0.0, 0.5 / max(len(column), 1), 0.0, 0.0, 0
    for value in column:
        if value == value:
            origin = value
            break
    for row in range(len(column)):
        is_observed = column[row] == column[row]
        output[row] = column[row] - origin if is_observed else 0.0
        spread += abs(output[row]) * weight
        total += output[row] * weight
        count += is_observed
    mean, scale = total / (weight * max(count, 1)), 1 / max(spread, 1e-300)
    squared_norm = 0.0
    for row in range(len(column)):
        output[row] = (output[row] - mean) * scale if column[row] == column[row] else 0.0
        squared_norm += output[row] * output[row]
    scale = 1 / math.sqrt(squared_norm) if squared_norm else 0.0
    for row in range(len(column)):
        output[row] *= scale
    return count


@jit_kernel
def _standardise_columns(values: ReadOnlyFloat64Matrix, output: Float64Matrix) -> None:
    for v in range(len(values)):
        _standardise_column(values[v], output[v])


@jit_kernel
def _summarize_columns(
    values: ReadOnlyFloat64Matrix, buffer: Float64Vector, statistics: Float64Matrix
) -> None:
    """Fill the rows of `statistics` in the order of the fields of `ColumnStatistics`."""
    for v in range(len(values)):
        minimum, maximum = np.inf, -np.inf
        for value in values[v]:
            minimum = value if value < minimum else minimum
            maximum = value if value > maximum else maximum
        count = _standardise_column(values[v], buffer)
        third_sum = fourth_sum = autocorrelation = 0.0 if minimum < maximum else np.nan
        for row in range(len(buffer)):
            cube = buffer[row] * buffer[row] * buffer[row]
            third_sum, fourth_sum = third_sum + cube, fourth_sum + cube * buffer[row]
        for row in range(len(buffer) - 1):
            autocorrelation += buffer[row] * buffer[row + 1]
        skewness, kurtosis = third_sum * math.sqrt(count), fourth_sum * count - 3
        # Sample kurtosis is right-skewed; this transform shortens its tail.
        kurtosis_z = abs(1 - 1 / math.sqrt(1 + kurtosis / 3)) * math.sqrt(1.5 * count)
        statistics[0, v] = minimum if count else np.nan
        statistics[1, v] = maximum if count else np.nan
        statistics[2, v], statistics[3, v], statistics[4, v] = skewness, kurtosis, autocorrelation
        statistics[5, v] = max(abs(skewness) * math.sqrt(count / 6), kurtosis_z)
