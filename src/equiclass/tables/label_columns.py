"""The group, experiment and time columns, which label rows and are not variables."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from equiclass.errors import InputError, validate_parameter
from equiclass.input_types import GroupColumns, to_name
from equiclass.jit import Float64Vector
from equiclass.tables.messages import DroppedRows
from equiclass.tables.sources import ColumnSource
from equiclass.tables.table import RowLabels, Table, combine_labels, is_nested


class LabelColumns(NamedTuple):
    """The names of the columns with each role."""

    groups: tuple[str, ...] = ()
    experiment: str | None = None
    time: str | None = None

    @classmethod
    def from_arguments(
        cls, data: object, group: GroupColumns | None, experiment: str | None, time: str | None
    ) -> LabelColumns:
        """Convert the user's labels to names. A tuple is one label if `data` has that column."""
        labels: list[object] = [] if group is None else [group]
        is_tuple_label = isinstance(group, tuple) and to_name(group) in map(
            to_name, getattr(data, "columns", ())
        )
        if isinstance(group, Iterable) and not (isinstance(group, str) or is_tuple_label):
            labels = list(group)
        groups = tuple(map(to_name, labels))
        is_valid = group is None or 0 < len(groups) == len(set(groups))
        validate_parameter("group", group, is_valid, "a column, or a list of different columns")
        return cls(
            groups, *(None if name is None else to_name(name) for name in (experiment, time))
        )

    @property
    def roles(self) -> list[tuple[str, str]]:
        """The parameter and the name of each column."""
        roles = [("group", name) for name in self.groups]
        others = ("experiment", self.experiment), ("time", self.time)
        return roles + [(role, name) for role, name in others if name is not None]

    @property
    def names(self) -> list[str]:
        """The names of all these columns."""
        return [name for _, name in self.roles]


NO_LABEL_COLUMNS = LabelColumns()


def check_distinct_roles(label_columns: LabelColumns) -> None:
    """Raise `InputError` if one column has two roles."""
    for (role, name), (other_role, other_name) in combinations(label_columns.roles, 2):
        if name == other_name:
            raise InputError(
                f"`{role}=` and `{other_role}=` must be different columns; both are {name!r}.",
                parameter=other_role,
                value=name,
            )


def forward_fill_labels(codes: Float64Vector) -> bool:
    """Forward-fill `codes` in place if they are merged cells; return whether they were.

    A spreadsheet exports a merged cell as one label followed by blanks, so each label occurs once.
    """
    row_indices = np.flatnonzero(~np.isnan(codes))
    if not len(row_indices) or row_indices[0] or 3 * len(row_indices) > 2 * len(codes):
        return False
    if len(np.unique(codes[row_indices])) < len(row_indices):
        return False
    codes[:] = codes[row_indices].repeat(np.diff(row_indices, append=len(codes)))
    return True


def extract_label_columns(table: Table, source: ColumnSource, label_columns: LabelColumns) -> Table:
    """Move `label_columns` out of the variables of `table`, and drop unlabelled rows."""
    names = label_columns.names
    if not names:
        return table
    for name in names:
        is_unlabelled = np.isnan(table.values[table.get_column_index(name)])
        if is_unlabelled.any():
            note = DroppedRows(int(is_unlabelled.sum()), "unlabelled", (name,))
            table = table.select_rows(~is_unlabelled).add_notes(note)

    def build_labels(name: str) -> RowLabels:
        codes = table.values[table.get_column_index(name)].astype(np.int32)
        return RowLabels(name, codes, source.labels[name]).select_rows(np.arange(len(codes)))

    variables = table.select_columns([v for v, name in enumerate(table.names) if name not in names])
    group_columns, experiment, time = label_columns
    levels = list(map(build_labels, group_columns))
    levels = [combine_labels(levels)] if levels and time is not None else _sort_levels(levels)
    return replace(
        variables,
        groups=levels[0] if levels else None,
        other_groups=tuple(levels[1:]),
        group_columns=group_columns,
        experiments=None if experiment is None else build_labels(experiment),
        times=None if time is None else build_labels(time),
        time_order=() if time is None else source.orders.get(time, ()),
    )


def _sort_levels(levels: list[RowLabels]) -> list[RowLabels]:
    """Sort `levels` so that the first is outermost and, among such levels, has the most groups."""

    def get_sort_key(level: RowLabels) -> tuple[int, int, str]:
        depth = sum(is_nested(level.codes, other.codes) for other in levels)
        return depth, -len(level.labels), level.column

    return sorted(levels, key=get_sort_key)
