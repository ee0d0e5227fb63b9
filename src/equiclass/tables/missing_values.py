"""The missing-value policy: which incomplete rows and columns are dropped."""

from dataclasses import replace
from itertools import compress

import numpy as np

from equiclass.tables.messages import DroppedRows, IncompleteRows, SparseColumn
from equiclass.tables.table import Table

MIN_OBSERVED_FRACTION = 0.2
"""The minimum fraction of rows in which a column must be observed."""


def handle_missing_values(table: Table) -> Table:
    """Drop empty rows and nearly empty columns; leave other missing values to the model."""
    if not table.has_missing_values:
        return table
    missing = np.isnan(table.values)
    column_missing_counts = missing[:, ~missing.all(0)].sum(1)
    row_count = int(np.count_nonzero(~missing.all(0)))
    is_sparse = row_count - column_missing_counts < max(MIN_OBSERVED_FRACTION * row_count, 1)
    reasons = {
        table.names[v]: SparseColumn(int(column_missing_counts[v]), row_count)
        for v in np.flatnonzero(is_sparse)
    }
    table = table.exclude_columns(reasons)
    if not table.names:
        return table
    missing = missing[~is_sparse]
    if (is_empty := missing.all(0)).any():
        table = table.select_rows(~is_empty).add_notes(DroppedRows(int(is_empty.sum()), "empty"))
        missing = missing[:, ~is_empty]
    if not missing.any():
        return table
    incomplete_names = tuple(compress(table.names, missing.any(1)))
    note = IncompleteRows(int(missing.any(0).sum()), table.row_count, incomplete_names)
    return table.add_notes(note)


def select_complete_cases(table: Table) -> Table:
    """Return the complete rows of `table` (listwise deletion).

    While fewer than half of the rows are complete, the column with the most missing values is
    excluded.
    """
    missing = np.isnan(table.values)
    if not missing.any():
        return table
    is_nonempty = ~missing.all(0)
    missing = missing[:, is_nonempty]
    column_missing_counts, row_missing_counts = missing.sum(1), missing.sum(0)
    row_count, reasons = len(row_missing_counts), {}
    for v in np.argsort(-column_missing_counts, kind="stable"):
        if 2 * np.count_nonzero(row_missing_counts == 0) >= row_count:
            break
        reasons[table.names[v]] = SparseColumn(int(column_missing_counts[v]), row_count)
        row_missing_counts -= missing[v]
    notes = [note for note in table.notes if not isinstance(note, IncompleteRows)]
    if dropped_count := int(np.count_nonzero(row_missing_counts)):
        incomplete_names = compress(table.names, column_missing_counts)
        retained_names = tuple(name for name in incomplete_names if name not in reasons)
        notes.append(DroppedRows(dropped_count, "incomplete", retained_names))
    table = replace(table, notes=tuple(notes)).exclude_columns(reasons)
    return table.select_rows(np.flatnonzero(is_nonempty)[row_missing_counts == 0])
