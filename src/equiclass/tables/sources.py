"""Conversion of cells of any type to named numeric columns."""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from equiclass.errors import InputError
from equiclass.jit import Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.cells import MISSING_TOKENS, are_dates, find_missing_tokens, normalise_label
from equiclass.tables.header import UNNAMED_PREFIX
from equiclass.tables.messages import DroppedRows, ParsedTimes
from equiclass.tables.number_parsing import is_time, parse_numbers
from equiclass.tables.read_options import ReadOptions
from equiclass.tables.totals import count_total_rows, find_labelled_total_rows


class ColumnSource(NamedTuple):
    """Parsed columns before type inference; `values` has shape (column_count, row_count).

    `values[v]` is the column `names[v]`, with NaN for missing values, and `names` is sorted. A
    column of text, booleans or dates has an entry in `labels`, and its values are indices into that
    entry. `categorical_names` are the columns with a categorical dtype in the input frame.
    `missing_tokens` holds, by column, the ambiguous tokens that were read as missing. `orders`
    holds the ascending levels of the columns that the input declares ordered. `applied_rules` names
    the cleaning rules that changed the data.
    """

    names: list[str]
    values: Float64Matrix
    labels: dict[str, tuple[str, ...]]
    date_columns: set[str]
    missing_tokens: dict[str, set[str]]
    categorical_names: frozenset[str] = frozenset()
    notes: tuple[Message, ...] = ()
    orders: Mapping[str, tuple[str, ...]] = {}
    input_names: tuple[str, ...] = ()
    """All column names of the input, in their original order."""
    applied_rules: frozenset[str] = frozenset()
    blank_row_count: int = 0
    code_orders: Mapping[str, tuple[str, ...]] = {}
    """By column, the value labels of a Stata or SPSS file in the order of their codes."""
    removed_cells: Mapping[str, Float64Vector] = {}
    """By column, the cells that cleaning removed, and NaN in all other rows."""

    def get_column(self, name: str) -> Float64Vector:
        """Return a view of the values of the column `name`."""
        column: Float64Vector = self.values[bisect_left(self.names, name)]
        return column

    @property
    def unselected_names(self) -> frozenset[str]:
        """The named input columns that were not selected."""
        unnamed = (name for name in self.input_names if name.startswith(UNNAMED_PREFIX))
        return frozenset(self.input_names).difference(self.names, unnamed)


def build_source(
    columns: dict[str, Any],
    label_columns: Collection[str],
    options: ReadOptions,
    keep_blank_rows: bool = True,
) -> ColumnSource:
    """Convert arrays of any dtype to a `ColumnSource`, emptying `columns` to save memory."""
    names = sorted(columns)
    for name in names:
        if columns[name].shape != columns[names[0]].shape or columns[name].ndim != 1:
            raise InputError(
                f"Columns must be one-dimensional and of equal length; {name!r} has shape "
                f"{columns[name].shape}, and the first has shape {columns[names[0]].shape}.",
                parameter="data",
                value=name,
            )
    total_rows = find_labelled_total_rows(columns) if options.detects_totals else []
    row_count = len(columns[names[0]]) - len(total_rows)
    source = ColumnSource(names, np.empty((len(names), row_count)), {}, set(), {})
    sentinels, time_columns = options.missing_numbers, []
    for name, values in zip(names, source.values):
        column = columns.pop(name)  # so that a large file is not held twice
        column = column[np.delete(np.arange(len(column)), total_rows)] if total_rows else column
        if column.dtype.kind in "fiu" and name not in label_columns:
            values[:] = column
        else:
            is_label = name in label_columns
            _decode_column(name, np.ma.getdata(column), values, source, is_label, options)
            if name not in source.labels and any(map(is_time, map(str, column[:20]))):
                time_columns.append(name)
        if sentinels and name not in source.labels:
            is_single = column.dtype == np.float32
            values[np.isin(values, np.array(sentinels, np.float32 if is_single else float))] = (
                np.nan
            )
        if np.ma.is_masked(column):
            values[column.mask] = np.nan
    if time_columns:
        source = source._replace(notes=(ParsedTimes(tuple(time_columns)),))
    if not keep_blank_rows and (is_blank := np.isnan(source.values).all(0)).any():
        source = source._replace(
            values=source.values.compress(~is_blank, axis=1), blank_row_count=int(is_blank.sum())
        )
    return drop_footer(source, options, len(total_rows))


def drop_footer(source: ColumnSource, options: ReadOptions, labelled_count: int) -> ColumnSource:
    """Return `source` without its footer: `options.footer` rows, or detected totals.

    `labelled_count` rows of labelled totals were already removed, and count only in the note.
    """
    footer_count, values = options.footer or 0, source.values
    if options.detects_totals:
        numeric_indices = [v for v, name in enumerate(source.names) if name not in source.labels]
        footer_count = count_total_rows(values, numeric_indices)
    if not footer_count + labelled_count:
        return source
    source = source._replace(values=values[:, : max(values.shape[1] - footer_count, 0)].copy())
    if not options.detects_totals:
        return source
    note = DroppedRows(footer_count + labelled_count, "totals")
    return source._replace(notes=(*source.notes, note), applied_rules=frozenset({"totals"}))


def _decode_column(
    name: str,
    cells: Any,
    values: Float64Vector,
    source: ColumnSource,
    is_label: bool,
    options: ReadOptions,
) -> None:
    """Parse `cells` into `values`, recording labels and missing tokens in `source`.

    Each distinct cell is parsed once.
    """
    distinct_cells, codes = _factorise_cells(cells)
    if is_label and cells.dtype.kind in "iu" and not options.missing:
        # Fast path: integer labels are already distinct and sorted, and often numerous.
        source.labels[name], values[:] = tuple(map(str, distinct_cells)), codes
        return
    normalised = list(map(normalise_label, distinct_cells))
    # Parse the raw text: "1.000" normalises to "1", which loses a thousands separator.
    texts = [
        cell.strip() if isinstance(cell, str) and label else label
        for cell, label in zip(distinct_cells, normalised)
    ]
    tokens = set(texts).difference(MISSING_TOKENS, options.missing or ())
    numbers = None if is_label else parse_numbers(name, sorted(tokens), options.decimal)
    if numbers is None:
        labels = set(normalised).difference([""], options.missing or ())
        if not options.has_custom_missing_tokens:
            source.missing_tokens[name] = find_missing_tokens(labels)
            if not is_label and "+" not in labels:  # otherwise "-" is a category
                source.missing_tokens[name] |= labels & {"-"}
            if not is_label and "**" not in labels:  # otherwise "*" is a rating
                source.missing_tokens[name] |= labels & {"*"}
            labels -= source.missing_tokens[name]
        source.labels[name] = tuple(sorted(labels, key=_get_natural_sort_key))
        if are_dates(labels):
            source.date_columns.add(name)
        numbers, texts = dict(zip(source.labels[name], range(len(labels)))), normalised
    else:
        source.missing_tokens[name] = tokens - numbers.keys()
    values[:] = np.array([numbers.get(text, np.nan) for text in texts])[codes]


def _factorise_cells(cells: Any) -> tuple[list[Any], Int64Vector]:
    """Return the distinct cells, and each cell's index among them."""
    if cells.dtype.kind == "m":
        cells = cells / np.timedelta64(1, "s")
    if cells.dtype.kind in "biufM":
        distinct_cells, codes = np.unique(cells, return_inverse=True)
        if cells.dtype.kind == "M":
            distinct_cells = distinct_cells.astype("M8[us]")
        return distinct_cells.tolist(), codes
    cells = cells.tolist()
    try:
        index_by_cell = dict.fromkeys(cells, 0)
    except TypeError:
        cells = list(map(str, cells))
        index_by_cell = dict.fromkeys(cells, 0)
    index_by_cell = dict(zip(index_by_cell, range(len(index_by_cell))))
    codes = np.fromiter(map(index_by_cell.__getitem__, cells), np.int64, len(cells))
    return list(index_by_cell), codes


def _get_natural_sort_key(label: str) -> tuple[int, str]:
    """Return a key that sorts integers by value, then other labels lexicographically."""
    return (len(label) if label.isdecimal() else 1 << 30), label
