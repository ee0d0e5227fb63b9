"""Conversion of files, data frames, mappings and arrays to a `ColumnSource`."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from equiclass.errors import InputError
from equiclass.input_types import to_name
from equiclass.jit import Float64Matrix
from equiclass.tables.header import check_unique_names, select_column_names
from equiclass.tables.read_options import ReadOptions
from equiclass.tables.sources import ColumnSource, build_source, drop_footer


def read_source(
    data: Any,
    requested_columns: Sequence[str] | None,
    label_columns: Collection[str],
    options: ReadOptions,
    all_as_labels: bool = False,
    categorical: Collection[str] = (),
) -> ColumnSource:
    """Read `label_columns` and `requested_columns` (all columns if None) from `data`.

    `label_columns`, and text in the `categorical` columns, are never parsed as numbers. With
    `all_as_labels`, that holds for every column.
    """
    if isinstance(data, str | os.PathLike):
        from equiclass.tables.files import load_file, open_file

        file = open_file(data, options)
        names = select_column_names(file.names, requested_columns, list(label_columns))
        return load_file(file, names, set(names if all_as_labels else label_columns))
    if isinstance(data, list | tuple):
        data = _to_array(data)
    categorical_names: set[str] = set()
    orders: dict[str, tuple[str, ...]] = {}
    if isinstance(data, np.ndarray) and data.dtype.names is None:
        if data.ndim != 2:
            raise InputError(
                f"An array of data needs 2 dimensions (rows, columns), not {data.ndim}.",
                parameter="data",
                value=data,
            )
        data = np.asarray(data) if isinstance(data, np.matrix) else data
        index_by_name = {f"X{i}": i for i in range(data.shape[1])}
        is_unlabelled = not (
            label_columns or all_as_labels or options.missing or np.ma.isMaskedArray(data)
        )
        if is_unlabelled and data.dtype.kind in "fiu":
            names = select_column_names(list(index_by_name), requested_columns)
            values = _transpose_columns(data, [index_by_name[name] for name in names])
            source = ColumnSource(names, values, {}, set(), {}, input_names=tuple(index_by_name))
            return drop_footer(source, options, 0)
        columns = dict(zip(index_by_name, data.T))
    elif isinstance(data, np.ndarray):
        columns = {name: data[name] for name in data.dtype.names or ()}
    elif isinstance(data, Mapping):
        columns = _to_named_columns(data)
    else:
        from equiclass.tables.frames import extract_columns, get_declared_orders, to_narwhals_frame

        frame = to_narwhals_frame(data, label_columns)
        raw_columns, categorical_names = extract_columns(frame)
        columns = _to_named_columns(raw_columns)
        orders = get_declared_orders(frame) if categorical_names else {}
    names = select_column_names(list(columns), requested_columns, list(label_columns))
    text_columns = [
        name for name in categorical if name in names and columns[name].dtype.kind in "OU"
    ]
    label_columns = (
        set(names) if all_as_labels else {*label_columns, *categorical_names, *text_columns}
    )
    source = build_source({name: columns[name] for name in names}, label_columns, options)
    return source._replace(
        categorical_names=frozenset(categorical_names), input_names=tuple(columns), orders=orders
    )


def _to_array(rows: Any) -> Any:
    try:
        return np.array(rows)
    except ValueError:
        raise InputError(
            "The rows of the data differ in length.", parameter="data", value=rows
        ) from None


def _transpose_columns(rows: Any, column_indices: list[int]) -> Float64Matrix:
    """Return `rows[:, column_indices].T` as floats, copied in cache-sized blocks of rows."""
    values = np.empty((len(column_indices), len(rows)))
    block_size = max(64, 2**15 // len(column_indices))
    for start in range(0, len(rows), block_size):
        values[:, start : start + block_size] = rows[start : start + block_size].T[column_indices]
    return values


def _to_named_columns(data: Mapping[Any, Any]) -> dict[str, Any]:
    check_unique_names(list(map(to_name, data)))
    return {to_name(name): _to_column_array(column) for name, column in data.items()}


def _to_column_array(column: Any) -> Any:
    if isinstance(column, list | tuple):
        has_text = any(isinstance(cell, str) for cell in column[:1000])
        return np.array(column, object) if has_text else _to_array(column)
    return np.asanyarray(column)
