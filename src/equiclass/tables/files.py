"""Opening of a table file by its suffix, and the choice between loading and streaming."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from equiclass.errors import InputError
from equiclass.tables.cleaning import clean_table
from equiclass.tables.column_types import ColumnTypes, infer_column_types
from equiclass.tables.delimited import open_delimited
from equiclass.tables.duckdb_scan import FileScan
from equiclass.tables.header import UNNAMED_PREFIX
from equiclass.tables.label_columns import NO_LABEL_COLUMNS
from equiclass.tables.messages import EmptyColumn, LabelledCodes
from equiclass.tables.read_options import CLEANING_RULES, ReadOptions
from equiclass.tables.sheet import InMemorySheet
from equiclass.tables.sources import ColumnSource, build_source
from equiclass.tables.streaming import MAX_CELL_COUNT, StreamedTable, check_cell_count, stream_table
from equiclass.tables.suffixes import (
    PARQUET_SUFFIXES,
    READSTAT_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    WORKBOOK_SUFFIXES,
)

STREAMING_ROW_THRESHOLD = 200_000
"""A file is streamed only if it has more rows than this."""
STREAMING_CELL_THRESHOLD = 20_000_000
"""A file is streamed only if its selected columns have more cells than this."""
_TYPE_INFERENCE_ROW_COUNT = 20_000
"""The number of leading rows from which a streamed file's column types are inferred."""


def open_file(name: str | os.PathLike[str], options: ReadOptions) -> FileScan | InMemorySheet:
    """Open the table file `name` with the reader for its suffix; "-" is standard input."""
    path = Path(os.path.expanduser(name))
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in WORKBOOK_SUFFIXES:
        raise InputError(
            f"The sheet {options.sheet!r} can't be read: {os.fspath(name)!r} is not a workbook.",
            parameter="sheet",
            value=options.sheet,
        )
    if name == "-":
        return open_delimited(None, options)
    if not os.path.exists(path) or path.is_dir():
        raise InputError(
            f"There is no file {os.fspath(name)[:200]!r}.", parameter="data", value=name
        )
    if suffix in WORKBOOK_SUFFIXES:
        from equiclass.tables.workbook import open_workbook

        return open_workbook(path, options)
    if suffix in PARQUET_SUFFIXES:
        from equiclass.tables.parquet import open_parquet

        return open_parquet(path, options)
    if suffix in READSTAT_SUFFIXES:
        from equiclass.tables.readstat import open_readstat_file

        return open_readstat_file(path, options)
    if suffix in (*UNSUPPORTED_SUFFIXES, ".json"):
        raise InputError(
            f"Can't read {suffix} files. Save the table as CSV, Parquet or Excel.",
            parameter="data",
            value=name,
        )
    return open_delimited(path, options)


def load_file(
    file: FileScan | InMemorySheet, names: list[str], label_columns: Collection[str]
) -> ColumnSource:
    """Load the columns `names` of `file`, reading `label_columns` as text."""
    if isinstance(file, FileScan) and file.max_row_count * len(names) > MAX_CELL_COUNT:
        check_cell_count(file.row_count, len(names))
    label_columns = {*label_columns, *file.orders}
    return _build_file_source(file, file.read_columns(names, label_columns), label_columns)


def stream_file(
    file: FileScan | InMemorySheet,
    names: list[str],
    types: ColumnTypes,
    requested_columns: Collection[str],
) -> StreamedTable | None:
    """Return a streamed table, or None unless `file` is long and entirely continuous."""
    row_threshold = max(STREAMING_ROW_THRESHOLD, STREAMING_CELL_THRESHOLD // len(names))
    if not isinstance(file, FileScan) or file.max_row_count <= row_threshold:
        return None
    if any(column_type != "continuous" for column_type in types.values()):
        return None
    options = file.options
    if options.missing or options.footer or options.sample_size or file.orders.keys() & names:
        return None
    if not file.has_more_rows_than(row_threshold):
        return None
    head_columns = file.read_columns(names, (), _TYPE_INFERENCE_ROW_COUNT)
    head_source = _build_file_source(file, head_columns, ())
    head = clean_table(head_source, types, NO_LABEL_COLUMNS, CLEANING_RULES, requested_columns)
    if head.levels or not head.names or EmptyColumn() in head.excluded_columns.values():
        return None
    if (table := stream_table(file, head)) is None:
        return None
    # The first rows of a sorted file may not reveal that a column is discrete.
    sample = ColumnSource(list(table.names), table.values.copy(), {}, set(), {})
    declared_types = {name: types[name] for name in types if name in table.names}
    typed_sample = infer_column_types(sample, declared_types, NO_LABEL_COLUMNS, requested_columns)
    return None if typed_sample.levels else table


def _build_file_source(
    file: FileScan | InMemorySheet, columns: dict[str, Any], label_columns: Collection[str]
) -> ColumnSource:
    """Return a source of `columns`, without blank rows and empty unnamed columns."""
    source = build_source(columns, label_columns, file.options, keep_blank_rows=False)
    retained_indices = [
        v
        for v, name in enumerate(source.names)
        if not (name.startswith(UNNAMED_PREFIX) and np.isnan(source.values[v]).all())
    ]
    if len(retained_indices) < len(source.names):
        source = source._replace(
            names=[source.names[v] for v in retained_indices],
            values=source.values[retained_indices],
        )
    notes = [n for n in file.notes if not isinstance(n, LabelledCodes) or n.column in source.names]
    if any(isinstance(note, LabelledCodes) for note in notes):
        source = source._replace(applied_rules=source.applied_rules | {"codes"})
    if isinstance(file, InMemorySheet):
        source = source._replace(code_orders=file.code_orders)
    return source._replace(
        notes=(*notes, *source.notes), input_names=tuple(file.names), orders=file.orders
    )
