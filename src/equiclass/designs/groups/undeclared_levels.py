"""Detection of a level that the user did not declare, such as the classes within schools.

A trait of a class repeats in all of its rows. So two rows of one school tie far more often than
rounding explains. Counted as independent rows, a few classes would fit any slope exactly.
"""

from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAX_IDENTIFYING_TIE_RATE,
    MIN_COARSE_TIE_EXCESS,
    MIN_REPEATED_FRACTION,
    MIN_SHARED_TIE_FRACTION,
    MIN_TIE_EXCESS,
)
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int32Vector, Int64Vector
from equiclass.tables.table import RowLabels, Table, combine_codes

_MAX_KEY_COLUMN_COUNT = 5
"""The number of columns that suffices to tell the units of a level apart."""


class _RepeatedColumn(NamedTuple):
    """A column that repeats within groups. `tie_rate` is its rate of ties between groups."""

    tie_rate: float
    column_index: int


def find_undeclared_levels(
    table: Table, groups: RowLabels, is_row_level: BoolVector
) -> list[RowLabels]:
    """Return the levels within `groups` at which some of the `is_row_level` columns are constant.

    A level is named after `groups` and the column that best identifies its units.
    """
    candidates, nominal_names = [], table.levels.keys() - table.ordinal
    for v in np.flatnonzero(is_row_level).tolist():
        if table.names[v] not in nominal_names:
            tie_rate = _measure_repetition(table.values[v], groups.codes)
            if tie_rate is not None:
                candidates.append(_RepeatedColumn(tie_rate, v))
    levels = []
    candidates.sort()
    while candidates:
        first, *others = candidates
        key_indices, candidates = [first.column_index], []
        for other in others:
            if _shares_ties(table.values[key_indices], table.values[other.column_index], groups):
                key_indices = [*key_indices, other.column_index][:_MAX_KEY_COLUMN_COUNT]
            else:
                candidates.append(other)
        if first.tie_rate <= MAX_IDENTIFYING_TIE_RATE or len(key_indices) > 1:
            codes = _label_units(table.values[key_indices], groups.codes)
            name = f"{groups.column} and {table.names[first.column_index]}"
            levels.append(RowLabels(name, codes, tuple(map(str, range(codes.max() + 1)))))
    return levels


def _measure_repetition(values: Float64Vector, group_codes: Int32Vector) -> float | None:
    """Return the rate of ties between groups if `values` repeat within groups, or else None.

    Differences of a rounded variable have a nearly log-concave distribution. So those of 1 and 2
    ranks bound the number of ties.
    """
    is_observed = ~np.isnan(values)
    if not 2 < len(np.unique(values[is_observed])) < np.count_nonzero(is_observed):
        return None
    _, ranks, value_counts = np.unique(values[is_observed], return_inverse=True, return_counts=True)
    codes, stride = group_codes[is_observed].astype(np.int64), len(value_counts) + 2
    keys, counts = np.unique(codes * stride + ranks, return_counts=True)
    is_repeated = (counts > 1) & (keys % stride != value_counts.argmax())
    if counts[is_repeated].sum() < MIN_REPEATED_FRACTION * (len(ranks) - value_counts.max()):
        return None

    def count_pairs_at(distance: int) -> int:
        indices = np.minimum(np.searchsorted(keys, keys + distance), len(keys) - 1)
        return int(counts @ np.where(keys[indices] == keys + distance, counts[indices], 0))

    tie_count, pair_count = _count_pairs(counts), _count_pairs(np.bincount(codes))
    between_pair_count = max(len(ranks) * (len(ranks) - 1) - pair_count, 1)
    tie_rate = (_count_pairs(value_counts) - tie_count) / between_pair_count
    near, far = count_pairs_at(1), count_pairs_at(2)
    threshold = MIN_TIE_EXCESS * max(near, tie_rate * pair_count)
    if tie_rate > MAX_IDENTIFYING_TIE_RATE:
        threshold = MIN_COARSE_TIE_EXCESS * max(near, near**2 / (far + 1), tie_rate * pair_count)
    return tie_rate if tie_count > threshold else None


def _shares_ties(key_columns: Float64Matrix, column: Float64Vector, groups: RowLabels) -> bool:
    """Return whether rows of a group that agree on `key_columns` mostly agree on `column` too."""
    rows = ~(np.isnan(key_columns).any(0) | np.isnan(column))
    if not rows.any():
        return False
    unit_codes = combine_codes([groups.codes[rows], *key_columns[:, rows]])
    shared_count = _count_pairs(np.bincount(combine_codes([unit_codes, column[rows]])))
    return bool(shared_count > MIN_SHARED_TIE_FRACTION * _count_pairs(np.bincount(unit_codes)))


def _label_units(key_columns: Float64Matrix, group_codes: Int32Vector) -> Int32Vector:
    """Return a code for each combination of group and `key_columns`.

    A row with missing values joins a complete row that agrees on the observed ones, if any.
    """
    codes, is_observed = combine_codes([group_codes, *key_columns]), ~np.isnan(key_columns)
    is_complete = is_observed.all(0)
    for pattern in np.unique(is_observed[:, ~is_complete], axis=1).T:
        if pattern.any():
            partial_codes = combine_codes([group_codes, *key_columns[pattern]])
            matches = np.full(partial_codes.max() + 1, -1, np.int32)
            np.maximum.at(matches, partial_codes[is_complete], codes[is_complete])
            rows = (pattern == is_observed.T).all(1) & (matches[partial_codes] >= 0)
            codes[rows] = matches[partial_codes[rows]]
    return combine_codes([codes])


def _count_pairs(counts: Int64Vector) -> int:
    """Return the number of ordered pairs within sets of the sizes `counts`."""
    return int(counts @ (counts - 1))
