"""The validated table from which all scores and tests are computed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from equiclass.errors import build_unknown_name_error
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int32Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.column_statistics import ColumnStatistics, compute_column_statistics
from equiclass.tables.correlation import compute_correlation


class RowLabels(NamedTuple):
    """The group, experiment or time label of each row, read from the column named `column`.

    Row `r` has the label `labels[codes[r]]`.
    """

    column: str
    codes: Int32Vector
    labels: tuple[str, ...]

    def select_rows(self, row_selector: Int64Vector | BoolVector) -> RowLabels:
        """Return the labels of the rows in `row_selector`, dropping unused labels."""
        codes = self.codes[row_selector]
        is_used = np.bincount(codes, minlength=len(self.labels)) > 0
        if is_used.all():
            return RowLabels(self.column, codes, self.labels)
        new_codes = (is_used.cumsum() - 1).astype(np.int32)
        return RowLabels(self.column, new_codes[codes], tuple(compress(self.labels, is_used)))


def combine_labels(columns: Sequence[RowLabels]) -> RowLabels:
    """Return one label for each combination of `columns` that occurs."""
    if len(columns) == 1:
        return columns[0]
    codes = combine_codes([column.codes for column in columns])
    _, first_rows = np.unique(codes, return_index=True)
    labels = (", ".join(c.labels[c.codes[row]] for c in columns) for row in first_rows)
    return RowLabels(" and ".join(column.column for column in columns), codes, tuple(labels))


def combine_codes(columns: Sequence[Int32Vector | Int64Vector | Float64Vector]) -> Int32Vector:
    """Return consecutive codes for the combinations of `columns`. All NaN count as one value."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        values, column_codes = np.unique(column, return_inverse=True)
        _, codes = np.unique(codes * len(values) + column_codes, return_inverse=True)
    return codes.astype(np.int32)


def is_nested(inner_codes: Int32Vector, outer_codes: Int32Vector) -> bool:
    """Return whether all rows with the same inner code have the same outer code."""
    outer_by_inner = np.zeros(inner_codes.max(initial=0) + 1, np.int32)
    outer_by_inner[inner_codes] = outer_codes
    return np.array_equal(outer_by_inner[inner_codes], outer_codes)


class ExcludedColumn(NamedTuple):
    """The `values` of a column that is not a variable, encoded as in `Table`.

    Text that was never typed is "categorical", and has no `levels`.
    """

    values: Float64Vector
    column_type: str
    levels: tuple[str, ...] = ()


class FollowUp(NamedTuple):
    """The time of each row's event, competing event or censoring.

    It is NaN if that time or its indicator is missing.
    """

    times: Float64Vector
    is_event: BoolVector
    is_competing: BoolVector

    def select_rows(self, row_selector: Int64Vector | BoolVector) -> FollowUp:
        """Return the follow-up of the rows in `row_selector`."""
        times, is_event, is_competing = self
        return FollowUp(times[row_selector], is_event[row_selector], is_competing[row_selector])


@dataclass(frozen=True, eq=False)
class Table:
    """Typed columns; `values` has shape (column_count, row_count), with NaN if missing.

    `values[v]` is the column `names[v]`, and `names` is sorted. A categorical or ordinal column has
    an entry in `levels`, and its values are indices into that entry. `input_row_count` is the
    number of rows read. `excluded_columns` maps each excluded column to its reason, and `notes`
    holds the other messages for the user. `threads` is the thread count for computing
    `correlation`.

    :meta private:
    """

    names: tuple[str, ...]
    values: Float64Matrix
    levels: Mapping[str, tuple[str, ...]]
    input_row_count: int
    groups: RowLabels | None = None
    experiments: RowLabels | None = None
    excluded_columns: Mapping[str, Message] = field(default_factory=dict)
    notes: tuple[Message, ...] = ()
    threads: int | None = None
    unselected_names: frozenset[str] = frozenset()
    """The input columns that the user did not select."""
    ordinal: frozenset[str] = frozenset()
    """The columns in `levels` whose levels are in ascending order."""
    declared_ordinal: frozenset[str] = frozenset()
    """The ordinal columns declared by the user or the file. The others may be nominal codes."""
    applied_rules: frozenset[str] = frozenset()
    """The members of `CLEANING_RULES` that changed the data."""
    group_like_columns: tuple[Float64Vector, ...] = ()
    """The values of the columns that were excluded for resembling group labels."""
    times: RowLabels | None = None
    """The time label of each row of a time series."""
    time_order: tuple[str, ...] = ()
    """The ascending levels of the time column, if the input declares it ordered."""
    other_groups: tuple[RowLabels, ...] = ()
    """Further grouping columns, nested in `groups` or crossed with it.

    `groups` is an outermost one, so its groups are the clusters. In a panel, `groups` combines all
    grouping columns into the unit's key, and there are no others.
    """
    group_columns: tuple[str, ...] = ()
    """The names of the grouping columns, as the user gave them."""
    excluded_data: Mapping[str, ExcludedColumn] = field(default_factory=dict)
    """The excluded columns whose rows are in memory, which effects may adjust for."""
    removed_cells: Mapping[str, Float64Vector] = field(default_factory=dict)
    """By column, the outliers and sentinels that cleaning removed, and NaN in all other rows."""
    text_names: frozenset[str] = frozenset()
    """The input columns whose values are indices of labels."""
    input_names: tuple[str, ...] = ()
    """All column names of the input, in their original order."""
    weights_name: str | None = None
    """The key in `excluded_data` of the sampling weights."""
    follow_up: Mapping[str, FollowUp] = field(default_factory=dict)
    """The follow-up behind each time-to-event variable, whose `values` are normal scores."""
    knowledge_ranks: Mapping[str, int] = field(default_factory=dict)
    """For each column that prior knowledge names, its tier, or -1 if it must not be excluded."""

    @property
    def group_levels(self) -> tuple[RowLabels, ...]:
        """`groups` followed by `other_groups`; empty without groups."""
        return () if self.groups is None else (self.groups, *self.other_groups)

    @property
    def row_labels(self) -> list[RowLabels]:
        """Those of `group_levels`, `experiments` and `times` that are not None, in that order."""
        return [labels for labels in (*self.group_levels, self.experiments, self.times) if labels]

    @property
    def row_count(self) -> int:
        """The number of rows used."""
        return int(self.values.shape[1])

    @cached_property
    def level_counts(self) -> Int32Vector:
        """The number of levels of each column, or 0 for a continuous one."""
        if not self.levels:
            return np.zeros(len(self.names), np.int32)
        return np.array([len(self.levels.get(name, ())) for name in self.names], np.int32)

    @property
    def types(self) -> dict[str, str]:
        """The type of each column by name: "continuous", "ordinal" or "categorical"."""
        types = dict.fromkeys(self.names, "continuous") | dict.fromkeys(self.levels, "categorical")
        return types | dict.fromkeys(self.ordinal, "ordinal")

    @cached_property
    def correlation(self) -> Float64Matrix:
        """The correlation matrix of the complete rows, which may be far fewer than `row_count`."""
        if not self.has_missing_values:
            return compute_correlation(self.values, self.threads)
        complete_values = self.values[:, ~np.isnan(self.values).any(0)]
        if not complete_values.size:
            return np.eye(len(self.names))
        return compute_correlation(complete_values, self.threads)

    @cached_property
    def statistics(self) -> ColumnStatistics:
        """The extrema and moments of the columns of `values`."""
        return compute_column_statistics(self.values)

    @cached_property
    def has_missing_values(self) -> bool:
        """Whether `values` contains NaN."""
        return bool(self.values.size and np.isnan(self.values.min()))

    def load_all_rows(self) -> Table:
        """Return a table with every row in `values`; a streamed table holds only a sample."""
        return self

    def get_column_index(self, name: str) -> int:
        """Return the index of the column `name`; raise `InputError` if there is none."""
        if name not in self.names:
            raise build_unknown_name_error(name, self.names)
        return self.names.index(name)

    def select_rows(self, row_selector: Int64Vector | BoolVector) -> Self:
        """Return the rows in `row_selector`, an index array or a boolean mask."""
        return replace(
            self,
            values=np.ascontiguousarray(self.values[:, row_selector]),
            groups=self.groups and self.groups.select_rows(row_selector),
            other_groups=tuple(level.select_rows(row_selector) for level in self.other_groups),
            experiments=self.experiments and self.experiments.select_rows(row_selector),
            times=self.times and self.times.select_rows(row_selector),
            group_like_columns=tuple(column[row_selector] for column in self.group_like_columns),
            excluded_data={
                name: column._replace(values=column.values[row_selector])
                for name, column in self.excluded_data.items()
            },
            follow_up={name: v.select_rows(row_selector) for name, v in self.follow_up.items()},
            removed_cells={name: cells[row_selector] for name, cells in self.removed_cells.items()},
        )

    def select_complete_rows(self, column_indices: Sequence[int]) -> Self:
        """Return the ascending `column_indices`, with the rows where all are observed."""
        subtable = self.select_columns(column_indices)
        is_incomplete = np.isnan(subtable.values).any(0)
        if is_incomplete.any():
            return subtable.select_rows(np.flatnonzero(~is_incomplete))
        return subtable

    def exclude_columns(self, reasons: Mapping[str, Message]) -> Self:
        """Return the table without the columns in `reasons`, recording each one's reason."""
        if not reasons:
            return self
        retained_indices = [v for v, name in enumerate(self.names) if name not in reasons]
        return replace(
            self.select_columns(retained_indices),
            excluded_columns={**self.excluded_columns, **reasons},
            excluded_data={**self.excluded_data, **self._extract_columns(reasons)},
        )

    def _extract_columns(self, names: Collection[str]) -> dict[str, ExcludedColumn]:
        if self.values.shape[1] < self.row_count:
            return {}
        types = self.types | dict.fromkeys(self.text_names - self.levels.keys(), "categorical")
        return {
            name: ExcludedColumn(values.copy(), types[name], self.levels.get(name, ()))
            for name, values in zip(self.names, self.values)
            if name in names
        }

    def select_columns(self, column_indices: Sequence[int]) -> Self:
        """Return the table of `column_indices`, which must be in ascending order."""
        names = tuple(self.names[v] for v in column_indices)
        levels = {name: self.levels[name] for name in names if name in self.levels}
        return replace(
            self,
            names=names,
            values=self.values[list(column_indices)],
            levels=levels,
            ordinal=self.ordinal.intersection(levels),
            declared_ordinal=self.declared_ordinal.intersection(levels),
        )

    def add_notes(self, *notes: Message) -> Self:
        """Return the table with `notes` appended, preserving the cached correlation matrix."""
        if not notes:
            return self
        annotated = replace(self, notes=self.notes + notes)
        if "correlation" in vars(self):
            vars(annotated)["correlation"] = self.correlation
        return annotated
