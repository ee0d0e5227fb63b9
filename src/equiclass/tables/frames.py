"""Extraction of columns and categorical metadata from pandas, Polars and Arrow tables."""

from collections.abc import Collection
from typing import Any

import narwhals as nw
import numpy as np

from equiclass.errors import InputError
from equiclass.input_types import to_name
from equiclass.tables.cells import normalise_label
from equiclass.tables.header import check_unique_names


def to_narwhals_frame(data: Any, label_columns: Collection[str] = ()) -> nw.DataFrame[Any]:
    """Return `data` as an eager Narwhals frame; raise `InputError` if it is not a frame.

    The levels of a pandas index that `label_columns` names become columns.
    """
    if nw.dependencies.is_pandas_like_dataframe(data):
        names = list(map(to_name, data.columns))
        check_unique_names(names)
        if names != list(data.columns):
            data = data.set_axis(names, axis=1)
        for level_index, level_name in enumerate(map(to_name, data.index.names)):
            if level_name in label_columns and level_name not in names:
                data = data.assign(**{level_name: data.index.get_level_values(level_index)})
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        raise InputError(
            "The data must be a path, a pandas, Polars or Arrow table, a dict of arrays or a 2-D "
            f"array, not {type(data).__name__}.",
            parameter="data",
            value=data,
        )
    return frame


def extract_columns(frame: nw.DataFrame[Any]) -> tuple[dict[Any, Any], set[str]]:
    """Return the columns of `frame` as arrays, and the names of the categorical ones."""
    columns, categorical_names = {}, set()
    for column in frame.iter_columns():
        dtype = column.dtype
        if dtype in (nw.Categorical, nw.Enum):
            categorical_names.add(to_name(column.name))
        needs_object_array = dtype in (nw.Categorical, nw.Enum, nw.Boolean)
        columns[column.name] = (
            np.array(column.to_list(), object) if needs_object_array else column.to_numpy()
        )
    return columns, categorical_names


def get_declared_orders(frame: nw.DataFrame[Any]) -> dict[str, tuple[str, ...]]:
    """Return the levels of each ordered categorical column, in ascending order."""
    orders = {}
    for name, dtype in frame.schema.items():
        if isinstance(dtype, nw.Enum):
            orders[to_name(name)] = tuple(map(normalise_label, dtype.categories))
        elif dtype == nw.Categorical and nw.is_ordered_categorical(frame.get_column(name)):
            levels = frame.get_column(name).to_arrow().dictionary.to_pylist()
            orders[to_name(name)] = tuple(map(normalise_label, levels))
    return orders
