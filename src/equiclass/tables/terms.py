"""Regression terms for categorical columns and groups. Each term is one row of a matrix."""

import numpy as np

from equiclass.jit import Float64Matrix, Int32Vector, Int64Vector


def encode_indicators(codes: Int64Vector, levels: Int64Vector | None = None) -> Float64Matrix:
    """Return an indicator for each of `levels`, with NaN where `codes` is -1.

    By default, `levels` are all those of `codes` except the most frequent.
    """
    if levels is None:
        counts = np.bincount(codes[codes >= 0], minlength=1)
        counts[counts.argmax()] = 0
        levels = np.flatnonzero(counts)
    return np.where(codes < 0, np.nan, codes == levels[:, None])


def broadcast_group_means(terms: Float64Matrix, groups: Int64Vector | Int32Vector) -> Float64Matrix:
    """Return `terms` with each value replaced by the mean of its group."""
    group_sizes = np.bincount(groups).clip(1)
    means = [(np.bincount(groups, term) / group_sizes)[groups] for term in terms]
    return np.array(means).reshape(terms.shape)
