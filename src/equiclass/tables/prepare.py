"""The entry points that turn a user's data into a table ready for structure learning."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from equiclass.errors import InputError, build_unknown_name_error, format_list, validate_parameter
from equiclass.input_types import GroupColumns, to_name
from equiclass.tables.cleaning import clean_table
from equiclass.tables.column_types import ColumnTypes, get_declared_label_columns
from equiclass.tables.covariance import build_covariance_table, find_covariance, may_be_square
from equiclass.tables.header import select_column_names
from equiclass.tables.inputs import read_source
from equiclass.tables.label_columns import LabelColumns
from equiclass.tables.messages import SamplingWeights
from equiclass.tables.missing_values import handle_missing_values
from equiclass.tables.read_options import ReadOptions
from equiclass.tables.redundancy import drop_redundant_columns
from equiclass.tables.sources import ColumnSource
from equiclass.tables.survival import (
    encode_survival_columns,
    merge_survival_columns,
    parse_survival,
)
from equiclass.tables.table import Table

MIN_ROW_COUNT = 8
"""The minimum number of usable rows in a table."""


def read_table(
    data: Any,
    columns: Iterable[str] | None = None,
    types: ColumnTypes | None = None,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    reading: Mapping[str, Any] | None = None,
    text_columns: Collection[str] | None = None,
    requested_columns: Collection[str] | None = None,
    time: str | None = None,
    named_columns: Collection[str] = (),
    weights: str | None = None,
    survival: Mapping[str, str] | None = None,
) -> Table:
    """Return `data` as a typed, cleaned table that still contains its missing values.

    `text_columns` (by default those declared categorical) keep the text of their cells.
    `requested_columns` (by default `columns`) and `named_columns` are used even if they resemble
    IDs or group labels. The column `weights` becomes the table's sampling weights.
    Each time column of `survival` forms one variable with its event column.
    A long continuous file gives a `StreamedTable`, whose `values` are a sample of its rows, and a
    covariance matrix gives a `CovarianceTable`.
    """
    columns = [columns] if isinstance(columns, str) else columns
    selected_columns = None if columns is None else list(map(to_name, columns))
    requested_columns = (selected_columns or ()) if requested_columns is None else requested_columns
    requested_columns = {*requested_columns, *named_columns}
    is_mapping = hasattr(types or {}, "items")
    validate_parameter("types", types, is_mapping, "a mapping from column names to types")
    user_types = {to_name(name): column_type for name, column_type in (types or {}).items()}
    label_columns = LabelColumns.from_arguments(data, group, experiment, time)
    label_names = label_columns.names
    weight_names = [] if weights is None else [to_name(weights)]
    for name in weight_names:
        validate_parameter("weights", name, name not in label_names, "a column with no other role")
    survival = parse_survival(survival)
    unscreened_names = [*weight_names, *survival, *survival.values()]
    for name in unscreened_names:
        requested_columns.add(name)
        if selected_columns is not None and name not in selected_columns:
            selected_columns.append(name)
    text_columns = get_declared_label_columns(user_types) if text_columns is None else text_columns
    options = ReadOptions.from_mapping(reading)
    if isinstance(data, str | os.PathLike):
        from equiclass.tables.files import load_file, open_file, stream_file

        file = open_file(data, options)
        names = select_column_names(file.names, selected_columns, label_names)
        if not label_names and not unscreened_names:
            streamed_table = stream_file(file, names, user_types, requested_columns)
            if streamed_table is not None:
                return streamed_table
        source, options = load_file(file, names, {*label_names, *text_columns}), file.options
        read_all_columns = partial(load_file, file, sorted(file.names), ())
    else:
        source = read_source(data, selected_columns, label_names, options, categorical=text_columns)
        read_all_columns = partial(read_source, data, None, (), options)
    for name in weight_names:
        _validate_weights(source, name)
    source = encode_survival_columns(source, survival, {*label_names, *weight_names})
    user_types |= dict.fromkeys(unscreened_names, "continuous")
    matrix = None
    if options.sample_size != 0 and may_be_square(source):
        with suppress(InputError):  # raised by unselected columns
            matrix = find_covariance(read_all_columns() if source.unselected_names else source)
    if matrix is None and not options.sample_size:
        table = clean_table(
            source, user_types, label_columns, options.keep, requested_columns, unscreened_names
        )
        for name in weight_names:
            table = replace(table.exclude_columns({name: SamplingWeights()}), weights_name=name)
        table = merge_survival_columns(table, survival)
    else:
        validate_parameter("weights", weights, weights is None, "omitted for a covariance matrix")
        validate_parameter("survival", survival, not survival, "omitted for a covariance matrix")
        if label_names or any(column_type != "continuous" for column_type in user_types.values()):
            raise InputError(
                "A covariance matrix has no group, experiment, time or categorical column."
            )
        table = build_covariance_table(matrix, source, options.sample_size)
    check_usable(table)
    return table


def _validate_weights(source: ColumnSource, name: str) -> None:
    if name not in source.names:
        raise build_unknown_name_error(name, source.names, "column", "weights")
    validate_parameter("weights", name, name not in source.labels, "a numeric column")
    values = source.get_column(name)
    if len(invalid := values[~(np.isfinite(values) & (values > 0))]):
        raise InputError(
            f"weights must be positive and finite, but {name} is not in {len(invalid):,} of its "
            f"rows; got {invalid[0]:g}. Remove those rows.",
            parameter="weights",
            value=name,
        )


def prepare_table(
    table: Table, threads: int | None = None, knowledge_ranks: Mapping[str, int] = {}
) -> Table:
    """Apply the missing-value policy, and exclude constant and collinear columns.

    `knowledge_ranks` becomes the table's attribute of that name.
    """
    if knowledge_ranks:
        table = replace(table, knowledge_ranks=knowledge_ranks)
    table = table if threads == table.threads else replace(table, threads=threads)
    table = handle_missing_values(table)
    check_usable(table)
    table = drop_redundant_columns(table)
    check_usable(table)
    return table


def check_usable(table: Table) -> None:
    """Raise `InputError` if `table` has no columns or fewer than `MIN_ROW_COUNT` rows."""
    if table.row_count < MIN_ROW_COUNT:
        raise InputError(
            f"Only {table.row_count} rows are usable; at least {MIN_ROW_COUNT} are needed."
        )
    if not table.names:
        reasons = format_list(
            f"{name} ({reason})" for name, reason in table.excluded_columns.items()
        )
        raise InputError(f"No column is usable as a variable{': ' if reasons else ''}{reasons}.")
