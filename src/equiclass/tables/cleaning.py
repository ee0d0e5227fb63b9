"""Removal of cells and rows that are not observations. Every removal adds a note."""

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from equiclass.jit import Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.column_types import (
    MAX_NUMERIC_LEVELS,
    ColumnTypes,
    get_declared_label_columns,
    infer_column_types,
)
from equiclass.tables.duplicates import compute_deduplication_mask
from equiclass.tables.label_columns import LabelColumns, forward_fill_labels
from equiclass.tables.messages import DroppedRows, FilledLabels, MaskedInfinities
from equiclass.tables.outliers import (
    OutlierCells,
    build_extreme_value_notes,
    find_extreme_values,
    find_within_group_outliers,
    is_sentinel,
    screen_columns,
)
from equiclass.tables.row_evidence import (
    MAX_TYPO_COUNT,
    depends_on_other_columns,
    is_predicted_by_other_column,
)
from equiclass.tables.sources import ColumnSource
from equiclass.tables.table import Table


@np.errstate(over="ignore")  # a column's range can overflow float64
def clean_table(
    source: ColumnSource,
    types: ColumnTypes,
    label_columns: LabelColumns,
    keep: Collection[str],
    requested_columns: Collection[str] = (),
    unscreened_columns: Collection[str] = (),
) -> Table:
    """Return the typed table of `source` after applying the cleaning rules not in `keep`.

    `source.values` is modified in place. No outliers or codes are sought in `unscreened_columns`.
    """
    label_codes = {
        name: source.get_column(name) for name in label_columns.names if name in source.names
    }
    notes: list[Message] = []
    for name, codes in label_codes.items():
        if forward_fill_labels(codes):
            notes.append(FilledLabels(name))
    minima = np.fmin.reduce(source.values, 1, initial=np.nan).tolist()
    maxima = np.fmax.reduce(source.values, 1, initial=np.nan).tolist()
    if infinite_columns := [
        v for v in range(len(minima)) if math.isinf(minima[v]) or math.isinf(maxima[v])
    ]:
        for v in infinite_columns:
            column = source.values[v]
            column[np.isinf(column)] = np.nan
            minima[v], maxima[v] = np.fmin.reduce(column), np.fmax.reduce(column)
        notes.append(MaskedInfinities(tuple(source.names[v] for v in infinite_columns)))
    unscreened = {*source.labels, *get_declared_label_columns(types), *unscreened_columns}
    masker = _CellMasker(source)
    for name in (source.names[v] for v in screen_columns(source.values, minima, maxima)):
        if name not in unscreened:
            column = source.get_column(name)
            sentinels, outliers = find_extreme_values(column, keep)
            masker.mask_sentinels(name, sentinels)
            if len(outliers):
                masker.mask_outliers(name, np.flatnonzero(np.isin(column, outliers)))
    if "outliers" not in keep:
        for codes in label_codes.values():
            for name, column in zip(source.names, source.values):
                if name not in unscreened:
                    masker.mask_outliers(name, find_within_group_outliers(column, codes))
    masker.restore_observations(label_columns.names)
    source = source._replace(removed_cells=masker.removed_cells)
    table = infer_column_types(source, types, label_columns, requested_columns)
    table = masker.annotate_table(table.add_notes(*notes))
    return table if "duplicates" in keep else drop_duplicate_rows(table)


class _CellMasker:
    """Sets cells of a source to NaN and records them for the table's notes."""

    def __init__(self, source: ColumnSource) -> None:
        self._source = source
        self._sentinels: dict[str, Float64Vector] = {}
        self._outliers: OutlierCells = {}
        self.removed_cells: dict[str, Float64Vector] = {}

    def mask_sentinels(self, name: str, sentinels: Float64Vector) -> None:
        """Mask every occurrence of `sentinels` in the column `name`."""
        if len(sentinels):
            self._remove_cells(
                name, np.flatnonzero(np.isin(self._source.get_column(name), sentinels))
            )
            self._sentinels[name] = sentinels

    def mask_outliers(self, name: str, row_indices: Int64Vector) -> None:
        """Mask `row_indices` in the column `name`, unless several rows share a rare category."""
        if not len(row_indices):
            return
        if len(row_indices) > 1 and self._share_rare_category(name, row_indices):
            return
        column = self._source.get_column(name)
        cells = zip(row_indices.tolist(), column[row_indices].tolist())
        self._outliers.setdefault(name, []).extend(cells)
        self._remove_cells(name, row_indices)

    def restore_observations(self, label_names: Collection[str]) -> None:
        """Unmask the cells that the rest of their rows show to be observations.

        The columns `label_names` are no evidence, since errors cluster by group and by time.
        """
        source, restored_rows = self._source, []
        for name, removed in self.removed_cells.items():
            if np.count_nonzero(~np.isnan(removed)) <= MAX_TYPO_COUNT:
                continue
            column, ignored = source.get_column(name), {name, *label_names}
            others = [v for other, v in zip(source.names, source.values) if other not in ignored]
            for code in self._sentinels.get(name, np.empty(0)).tolist():
                rows = np.flatnonzero(removed == code)
                if is_predicted_by_other_column(column, rows, code, others):
                    restored_rows.append((name, rows))
            rows = np.sort([row for row, _ in self._outliers.get(name, ())]).astype(np.int64)
            rows = rows[~is_sentinel(removed[rows]) & (removed[rows] * np.nanmedian(column) >= 0)]
            if depends_on_other_columns(rows, others):
                restored_rows.append((name, rows))
        for name, rows in restored_rows:
            self._restore_cells(name, rows)

    def _restore_cells(self, name: str, row_indices: Int64Vector) -> None:
        column, removed = self._source.get_column(name), self.removed_cells[name]
        column[row_indices], removed[row_indices] = removed[row_indices], np.nan
        sentinels = self._sentinels.pop(name, np.empty(0))
        if len(sentinels := sentinels[np.isin(sentinels, removed)]):
            self._sentinels[name] = sentinels
        if cells := [cell for cell in self._outliers.pop(name, ()) if np.isnan(column[cell[0]])]:
            self._outliers[name] = cells
        if np.isnan(removed).all():
            del self.removed_cells[name]

    def _remove_cells(self, name: str, row_indices: Int64Vector) -> None:
        column = self._source.get_column(name)
        removed = self.removed_cells.setdefault(name, np.full(len(column), np.nan))
        removed[row_indices], column[row_indices] = column[row_indices], np.nan

    def _share_rare_category(self, name: str, row_indices: Int64Vector) -> bool:
        """Return whether the rows share a rare level of another column.

        A rare treatment with a large effect produces such rows.
        """
        names, values = self._source.names, self._source.values
        for v in np.flatnonzero(np.ptp(values[:, row_indices], axis=1) == 0):
            column = values[v]
            level_size = np.count_nonzero(column == column[row_indices[0]])
            is_rare = names[v] != name and level_size < 2 * len(row_indices)
            is_label = names[v] in self._source.labels or _has_repeated_levels(column)
            if is_rare and is_label:
                return True
        return False

    def annotate_table(self, table: Table) -> Table:
        """Return `table` with the notes and rule names for the masked cells."""
        excluded = table.excluded_columns
        sentinels = {name: codes for name, codes in self._sentinels.items() if name not in excluded}
        outliers = {name: cells for name, cells in self._outliers.items() if name not in excluded}
        notes_by_rule = build_extreme_value_notes(sentinels, outliers)
        if not (applied_rules := self._source.applied_rules.union(notes_by_rule)):
            return table
        return replace(table.add_notes(*notes_by_rule.values()), applied_rules=applied_rules)


def _has_repeated_levels(column: Float64Vector) -> bool:
    """Return whether `column` has few values, or integers that repeat as group labels do."""
    levels = np.unique(column[~np.isnan(column)])
    are_codes = 2 * len(levels) <= len(column) and not (levels % 1).any()
    return are_codes or len(levels) <= MAX_NUMERIC_LEVELS


def drop_duplicate_rows(table: Table, trusts_common_factor: bool = False) -> Table:
    """Return `table` without the copies that `compute_deduplication_mask` finds."""
    if not table.names:
        return table
    label_codes = [labels.codes.astype(float) for labels in table.row_labels]
    retained_mask = compute_deduplication_mask(
        [*table.values, *label_codes], trusts_common_factor=trusts_common_factor
    )
    if retained_mask is None:
        return table
    note = DroppedRows(int(np.count_nonzero(~retained_mask)), "duplicates")
    table = table.select_rows(retained_mask).add_notes(note)
    return replace(table, applied_rules=table.applied_rules | {"duplicates"})
