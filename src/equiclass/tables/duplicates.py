"""Detection of duplicated rows, such as those from a join on a non-unique key.

Each duplicate would count as an independent observation. Independent rows can also be equal, but
then many more rows are equal in all columns but one. Multiplicities with a common factor arise
from copies, but also from expanding rounded counts, so the order of the rows must show the copies.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from equiclass.jit import BoolVector, Float64Vector, Int64Vector

MIN_DUPLICATE_FRACTION = 0.2
"""Duplicates of a smaller fraction of the distinct rows have little effect and remain."""
_MIN_DUPLICATED_COUNT = 8
"""The minimum number of distinct rows with duplicates that triggers deduplication."""
_MIN_DISTINCT_COUNT = 20
"""The minimum number of distinct rows in a table that is deduplicated."""


def compute_deduplication_mask(
    columns: Sequence[Float64Vector],
    min_fraction: float = MIN_DUPLICATE_FRACTION,
    trusts_common_factor: bool = False,
) -> BoolVector | None:
    """Return the mask of rows to retain, or None if all ties may be genuine observations.

    If `trusts_common_factor`, a common factor of the multiplicities suffices in any order of rows.
    """
    row_count = len(columns[0])
    min_tie_count = max(_MIN_DUPLICATED_COUNT, min_fraction * row_count / 2)
    if _count_ties(columns[0]) < min_tie_count and not np.isnan(columns[0]).any():
        return None
    row_hashes = np.zeros(row_count, np.uint64)
    for v, column in enumerate(columns):
        row_hashes += _hash_column(column, v)
        is_checkpoint = (v + 1).bit_count() == 1  # after 1, 2, 4 columns and so on
        if is_checkpoint and _count_ties(row_hashes) < min_tie_count:
            return None
    distinct_hashes, first_indices, inverse_indices, counts = np.unique(
        row_hashes, return_index=True, return_inverse=True, return_counts=True
    )
    distinct_count, duplicated_count = len(distinct_hashes), np.count_nonzero(counts > 1)
    min_duplicated_count = max(_MIN_DUPLICATED_COUNT, min_fraction * distinct_count)
    if distinct_count < _MIN_DISTINCT_COUNT or duplicated_count < min_duplicated_count:
        return None
    partial_tie_counts = (
        _count_ties(distinct_hashes - _hash_column(column[first_indices], v))
        for v, column in enumerate(columns)
    )
    has_few_partial_ties = all(count < duplicated_count / 10 for count in partial_tie_counts)
    if has_few_partial_ties and not _are_monotonically_related(columns, first_indices):
        retained_counts = np.ones_like(counts)
    else:
        common_factor = np.gcd.reduce(counts)
        combination_count = math.prod(len(np.unique(column[first_indices])) for column in columns)
        is_factorial_design = counts.max() == common_factor and distinct_count == combination_count
        if common_factor == 1 or is_factorial_design:
            return None
        if not trusts_common_factor and not _has_repeated_order(inverse_indices, common_factor):
            return None
        retained_counts = counts // common_factor
    order = np.argsort(inverse_indices, kind="stable")
    occurrence_indices = np.empty(row_count, np.intp)
    occurrence_indices[order] = np.arange(row_count) - (counts.cumsum() - counts).repeat(counts)
    return occurrence_indices < retained_counts[inverse_indices]


def _has_repeated_order(row_ids: Int64Vector, copy_count: int) -> bool:
    """Return whether `row_ids` is an unsorted sequence, tiled or repeated `copy_count` times."""
    if np.count_nonzero(np.diff(row_ids)) == row_ids.max():
        return False  # equal rows are contiguous, as in an expanded frequency table
    tiled, repeated = row_ids.reshape(copy_count, -1), row_ids.reshape(-1, copy_count).T
    return bool((tiled == tiled[0]).all() or (repeated == repeated[0]).all())


def _are_monotonically_related(columns: Sequence[Float64Vector], row_indices: Int64Vector) -> bool:
    """Return whether all `columns` are monotone functions of the first at `row_indices`.

    Such columns are one measurement in different units, so the absence of partial ties is no
    evidence.
    """
    order = row_indices[np.argsort(columns[0][row_indices])]
    return all(np.ptp(np.sign(np.diff(column[order]))) < 2 for column in columns)


def _hash_column(column: Float64Vector, column_index: int) -> NDArray[np.uint64]:
    """Hash each value's bits and `column_index` with the SplitMix64 finaliser."""
    bits = np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
    bits += np.uint64(column_index * 0x9E3779B97F4A7C15 % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(multiplier)
    return bits ^ bits >> np.uint64(31)


def _count_ties(keys: Float64Vector | NDArray[np.uint64]) -> int:
    """Return the number of `keys` that equal an earlier key."""
    sorted_keys = np.sort(keys)
    return int(np.count_nonzero(sorted_keys[1:] == sorted_keys[:-1]))
