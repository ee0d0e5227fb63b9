"""The columns of a table as effects use them, including those excluded from the search."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from math import isqrt
from typing import NamedTuple

import numpy as np

from equiclass.effects.encoding import ColumnEncoder
from equiclass.jit import Float64Matrix, Float64Vector, Int64Vector
from equiclass.tables.messages import GroupLike
from equiclass.tables.outliers import is_possible_value, is_sentinel
from equiclass.tables.row_evidence import MAX_TYPO_COUNT, depends_on_other_columns
from equiclass.tables.survival import compute_expected_scores
from equiclass.tables.table import Table
from equiclass.tables.terms import encode_indicators

_MIN_OBSERVED_COUNT = 50
"""Minimum number of observed values from which an excluded column is imputed."""


class Column(NamedTuple):
    """One column in each of the encodings that it supports.

    Attributes
    ----------
    values : ndarray of shape (row_count,)
        The numbers, or the level indices of a discrete column; NaN if missing.
    numbers : ndarray of shape (row_count,) or None
        The values on a numeric scale; None if the levels are unordered.
    codes : ndarray of shape (row_count,) or None
        The index of each value among the distinct values, or -1 if missing. None unless the values
        are levels, or numbers that repeat.
    is_discrete : bool
        Whether the column has levels, instead of being continuous.
    is_label : bool
        Whether the column is declared as group labels, or was excluded for resembling them.
    """

    values: Float64Vector
    numbers: Float64Vector | None
    codes: Int64Vector | None
    is_discrete: bool
    is_label: bool

    @property
    def level_count(self) -> int:
        """The number of distinct observed codes; 0 without codes."""
        if self.codes is None:
            return 0
        return int(np.count_nonzero(np.bincount(self.codes[self.codes >= 0])))

    def select_rows(self, rows: Int64Vector) -> Column:
        """Return the column at the ascending, distinct row indices `rows`."""
        if len(rows) == len(self.values):
            return self
        numbers = None if self.numbers is None else self.numbers[rows]
        codes = None if self.codes is None else self.codes[rows]
        return self._replace(values=self.values[rows], numbers=numbers, codes=codes)

    def encode_terms(self) -> Float64Matrix:
        """Return the linear term, or the indicators if there is no numeric scale."""
        if self.numbers is not None:
            return self.numbers[None] / compute_magnitude(self.numbers)
        assert self.codes is not None
        return encode_indicators(self.codes)


def compute_magnitude(values: Float64Vector) -> float:
    """Return a power of two near the range of `values`; dividing by it prevents overflow."""
    extent = np.fmax.reduce(values) / 2 - np.fmin.reduce(values) / 2
    return float(2 ** np.ceil(np.log2(extent) + 1).clip(max=1023)) if extent > 0 else 1.0


def _may_be_codes(values: Float64Vector) -> bool:
    """Return whether the first rows are integers or have a tie, as codes would."""
    head = np.sort(values[: 64 + 4 * isqrt(len(values))])
    is_integer_valued = not (np.abs(head - np.rint(head)) > 0).any()
    return is_integer_valued or bool((head[1:] == head[:-1]).any())


class ColumnStore:
    """A cache of the `Column` of each variable, excluded column and label column of `table`.

    The cells that cleaning removed from the columns `restored_names` have their original values.
    """

    def __init__(
        self, table: Table, encoder: ColumnEncoder, restored_names: Collection[str] = ()
    ) -> None:
        self.table, self._encoder, self._restored_names = table, encoder, restored_names
        self.is_streamed = table.values.shape[1] < table.row_count
        self._values = {} if self.is_streamed else dict(zip(table.names, table.values))
        self._values |= {name: column.values for name, column in table.excluded_data.items()}
        self._values |= {labels.column: labels.codes.astype(float) for labels in table.row_labels}
        self._values |= {name: compute_expected_scores(v) for name, v in table.follow_up.items()}
        self._columns: dict[str, Column] = {}
        self.sampling_weights = self._values.pop(table.weights_name) if table.weights_name else None

    def compute_quantile(self, name: str, fraction: float) -> float:
        """Return an observed value of the numeric column `name`: its weighted quantile."""
        values, weights = self._get_observed_numbers(name)
        return float(np.quantile(values, fraction, weights=weights, method="inverted_cdf"))

    def compute_deviation(self, name: str) -> float:
        """Return the weighted standard deviation of the numeric column `name`."""
        values, weights = self._get_observed_numbers(name)
        unit = compute_magnitude(values)
        return unit * float(np.sqrt(np.cov(values / unit, aweights=weights)))

    def _get_observed_numbers(self, name: str) -> tuple[Float64Vector, Float64Vector | None]:
        values, weights = self.get_column(name).numbers, self.sampling_weights
        assert values is not None
        is_observed = ~np.isnan(values)
        return values[is_observed], None if weights is None else weights[is_observed]

    def load_columns(self, names: Iterable[str]) -> None:
        """Read those of `names` that are not in memory, in one pass over a streamed file."""
        if indices := sorted(map(self.table.get_column_index, set(names) - self._values.keys())):
            loaded = self.table.select_columns(indices).load_all_rows()
            self._values.update(zip(loaded.names, loaded.values))

    def get_column(self, name: str) -> Column:
        """Return the column `name`."""
        if name not in self._columns:
            self.load_columns([name])
            self._columns[name] = self._build_column(name)
        return self._columns[name]

    def iter_columns(self) -> Iterator[tuple[str, Column]]:
        """Yield the name and `Column` of everything in memory."""
        return ((name, self.get_column(name)) for name in sorted(self._values))

    @cached_property
    def coded_names(self) -> list[str]:
        """The columns in memory that have codes."""
        names = (name for name, values in self._values.items() if _may_be_codes(values))
        return sorted(name for name in names if self.get_column(name).codes is not None)

    @cached_property
    def adjustable_names(self) -> frozenset[str]:
        """The label columns and the excluded columns that can enter a regression."""
        names = {labels.column for labels in self.table.row_labels}
        for name in self.table.excluded_data.keys() - {self.table.weights_name}:
            column = self.get_column(name)
            observed = column.values[~np.isnan(column.values)]
            is_encodable = column.numbers is not None or column.codes is not None
            is_observed = len(observed) >= min(_MIN_OBSERVED_COUNT, len(column.values) / 2)
            if is_encodable and is_observed and np.ptp(observed):
                names.add(name)
        return frozenset(names)

    def may_be_real(self, name: str) -> bool:
        """Return whether the cells removed from the column `name` may be observations.

        A few isolated cells are not. Nor are missing-value codes, unless the column could take
        their value and their rows differ from the others.
        """
        removed, numbers = self.table.removed_cells[name], self.get_column(name).numbers
        if len(rows := np.flatnonzero(~np.isnan(removed))) <= MAX_TYPO_COUNT or numbers is None:
            return len(rows) > MAX_TYPO_COUNT
        is_code = is_sentinel(removed[rows])
        if np.count_nonzero(~is_code) > MAX_TYPO_COUNT:
            return not removed[rows].max() < 0 <= np.nanmin(numbers)
        other_columns = (values for other, values in self._values.items() if other != name)
        return any(
            is_possible_value(code, numbers[~np.isnan(numbers)])
            for code in np.unique(removed[rows[is_code]]).tolist()
        ) and depends_on_other_columns(rows, other_columns)

    def _build_column(self, name: str) -> Column:
        values, table = self._values[name], self.table
        excluded = table.excluded_data.get(name)
        is_discrete = name not in table.names and (
            excluded is None or excluded.column_type != "continuous"
        )
        is_discrete |= name in self._encoder.levels
        is_label = name not in table.names and excluded is None
        is_label |= isinstance(table.excluded_columns.get(name), GroupLike)
        numbers = None if is_discrete else values
        if name in self._encoder.levels:
            numbers = self._encoder.decode_levels(name, values)
        if name in self._restored_names:
            removed = table.removed_cells[name]
            is_removed = ~np.isnan(removed)
            values = np.where(is_removed, removed, values)
            numbers = None if numbers is None else np.where(is_removed, removed, numbers)
        codes, is_observed = None, ~np.isnan(values)
        if is_discrete or _may_be_codes(values):
            levels, inverse = np.unique(values[is_observed], return_inverse=True)
            if name in self._encoder.levels or 2 * len(levels) <= len(inverse):
                codes = np.full(len(values), -1)
                codes[is_observed] = inverse
        return Column(values, numbers, codes, is_discrete, is_label)
