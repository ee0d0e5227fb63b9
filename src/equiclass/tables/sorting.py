"""Content-based ordering of rows and columns, for results independent of input order."""

import math
from collections.abc import Sequence

import numpy as np

from equiclass.jit import Float64Matrix, Int32Vector, Int64Vector
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.table import Table


def compute_column_order(table: Table) -> Int64Vector:
    """Return column indices sorted by statistics invariant to names, units and row order."""
    correlation_norms = np.square(table.correlation).sum(1).round(6)
    if len(set(correlation_norms.tolist())) == len(correlation_norms):
        return correlation_norms.argsort()
    standardised = standardise_columns(table.values)
    sample_norms = np.square(standardised @ standardised.T).sum(1).round(6)
    fourth_moments = (standardised**4).sum(1).round(9)
    return np.lexsort((sample_norms, fourth_moments, correlation_norms))


def compute_canonical_row_order(table: Table) -> Int64Vector:
    """Return the row indices of `table` sorted by their labels and then their values."""
    return argsort_rows(table.values, [labels.codes for labels in table.row_labels])


def argsort_rows(values: Float64Matrix, labels: Sequence[Int32Vector] = ()) -> Int64Vector:
    """Return the indices that sort the rows lexicographically by `labels`, then `values`.

    Each key sorts only the rows that are tied on all previous keys.
    """
    order, tied_indices = np.arange(values.shape[1]), np.arange(values.shape[1])
    run_ids = np.zeros(len(order), np.intp)
    for key in (*labels, *values):
        key_values = key[order[tied_indices]]
        if run_ids[-1]:
            permutation = np.lexsort((key_values, run_ids))
        else:
            permutation = np.argsort(key_values, kind="stable")
        order[tied_indices], key_values = order[tied_indices][permutation], key_values[permutation]
        # NaN sorts last, so the successor of a NaN within a run is also NaN.
        equals_next = (run_ids[1:] == run_ids[:-1]) & (
            (key_values[1:] == key_values[:-1]) | np.isnan(key_values[:-1])
        )
        is_tied = np.append(equals_next, False) | np.append(False, equals_next)
        tied_indices = tied_indices[is_tied]
        run_ids = np.append(0, np.cumsum(~equals_next))[is_tied]
        if not len(tied_indices):
            break
    return order


def subsample_rows(values: Float64Matrix, max_row_count: int) -> Int64Vector:
    """Return at most `max_row_count` row indices, selected by the values in the rows.

    The selected rows do not depend on the order of the rows or columns.
    """
    row_count = values.shape[1]
    if row_count <= max_row_count:
        return np.arange(row_count)
    positions: Int64Vector = np.linspace(0, row_count - 1, max_row_count).round().astype(int)
    keys = np.zeros(row_count)
    for column in standardise_columns(values):  # a time limit can interrupt a loop
        keys += np.sin(3 * (column * math.sqrt(row_count)) + 1)
    return np.argsort(keys.round(9), kind="stable")[positions]
