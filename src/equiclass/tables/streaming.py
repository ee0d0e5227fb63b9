"""Streaming of long continuous files: one pass computes correlations and samples rows.

A second pass is made if the first finds sentinels or outliers.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from equiclass.errors import InputError, TooLargeError
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.tables.duckdb_scan import FileScan
from equiclass.tables.duplicates import MIN_DUPLICATE_FRACTION, compute_deduplication_mask
from equiclass.tables.messages import DroppedRows, StreamedFile
from equiclass.tables.outliers import (
    MAX_OUTLIER_COUNT,
    TAIL_SAMPLE_SIZE,
    ExtremeValues,
    OutlierCells,
    build_extreme_value_notes,
    find_extreme_values,
)
from equiclass.tables.table import Table

MAX_CELL_COUNT = 500_000_000
"""The maximum number of cells loaded from a file."""
SAMPLE_ROW_COUNT = 50_000
"""The number of rows in the reservoir sample."""
MAX_INCOMPLETE_FRACTION = 0.05
"""Above this fraction of incomplete rows, a file is loaded instead of streamed."""
_TAIL_SIZE = MAX_OUTLIER_COUNT + TAIL_SAMPLE_SIZE + 1
"""The number of distinct values tracked at each end of a column to detect outliers."""


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamedTable(Table):
    """A table whose `row_count` and `correlation` cover all complete rows of a file.

    `values` holds a uniform sample of those rows. `streamed_correlation` follows `streamed_names`,
    the columns read from `scan`. Rows that contain one of a column's `extreme_values` count as
    incomplete.
    """

    scan: FileScan
    streamed_names: tuple[str, ...]
    extreme_values: Mapping[str, ExtremeValues]
    complete_row_count: int
    streamed_correlation: Float64Matrix

    @property
    def row_count(self) -> int:
        """The number of complete rows in the file."""
        return self.complete_row_count

    @cached_property
    def correlation(self) -> Float64Matrix:
        """The correlation matrix of the columns in `names`, over all complete rows."""
        return self.streamed_correlation[np.ix_(self._column_indices, self._column_indices)]

    @property
    def _column_indices(self) -> Int64Vector:
        return np.flatnonzero(np.isin(self.streamed_names, self.names))

    def load_all_rows(self) -> Table:
        """Return a table with every complete row in `values`, re-read from the file."""
        return self._loaded_table

    @cached_property
    def _loaded_table(self) -> Table:
        check_cell_count(self.row_count, len(self.names))
        values = np.empty((len(self.names), self.row_count))
        end = 0
        column_indices = self._column_indices
        for batch in self.scan.iter_batches(self.streamed_names):
            if batch is None:
                break
            is_complete = _compute_complete_mask(batch, self.streamed_names, self.extreme_values)
            complete_batch = batch[column_indices].compress(is_complete, axis=1)
            start, end = end, end + complete_batch.shape[1]
            if end <= self.row_count:
                values[:, start:end] = complete_batch
        if end != self.row_count:
            raise InputError(f"{self.scan.display_name} has changed since it was first read.")
        field_values: dict[str, Any] = {
            name: getattr(self, name) for name in Table.__dataclass_fields__
        }
        field_values["values"] = values
        return Table(**field_values)

    def select_complete_rows(self, column_indices: Sequence[int]) -> Self:
        """Load the columns `column_indices` of all complete rows."""
        return self.select_columns(column_indices).load_all_rows()  # type: ignore[return-value]

    def select_rows(self, row_selector: Int64Vector | BoolVector) -> Self:
        """Load all complete rows, and return those that `row_selector` indexes."""
        return self.load_all_rows().select_rows(row_selector)  # type: ignore[return-value]


def check_cell_count(row_count: int, column_count: int) -> None:
    """Raise `TooLargeError` if `row_count * column_count` exceeds `MAX_CELL_COUNT`."""
    if row_count * column_count > MAX_CELL_COUNT:
        raise TooLargeError(
            f"{row_count:,} rows of {column_count:,} columns exceed the limit of "
            f"{MAX_CELL_COUNT:,} cells in memory. A file is streamed only under the Gaussian "
            "model, with continuous columns and few missing values."
        )


class RunningMoments:
    """Row count, means and scatter matrix, merged by batch (Chan, Golub and LeVeque 1979).

    Values are shifted by the first row and scaled by the range of the first batch, so that neither
    a large mean nor an extreme scale loses precision.
    """

    def __init__(self, first_batch: Float64Matrix) -> None:
        self._origin, ranges = first_batch[:, :1].copy(), np.ptp(first_batch, axis=1, keepdims=True)
        self._scale = 1 / np.where(ranges > 0, ranges, 1.0)
        self.row_count = 0
        self._mean = np.zeros(len(first_batch))
        self.scatter = np.zeros((len(first_batch), len(first_batch)))

    def add_batch(self, batch: Float64Matrix) -> None:
        """Merge `batch`, of shape (column_count, batch_size), into the moments."""
        centred = batch - self._origin
        centred *= self._scale
        mean, previous_count, batch_size = centred.mean(1), self.row_count, batch.shape[1]
        centred -= mean[:, None]
        mean_shift, self.row_count = mean - self._mean, previous_count + batch_size
        shift_weight = previous_count * batch_size / self.row_count
        self.scatter += centred @ centred.T + np.outer(mean_shift, mean_shift) * shift_weight
        self._mean += mean_shift * (batch_size / self.row_count)

    def compute_correlation(self) -> Float64Matrix:
        """Return the correlation matrix of all rows added."""
        norms = np.sqrt(np.diagonal(self.scatter))
        norms[norms == 0] = 1.0
        correlation: Float64Matrix = self.scatter / np.outer(norms, norms)
        np.fill_diagonal(correlation, 1.0)
        return correlation


class ReservoirSample:
    """A uniform sample of rows: those with the smallest seeded random keys."""

    def __init__(self, column_count: int) -> None:
        self._rng = np.random.default_rng(0)
        self._keys, self.values = np.empty(0), np.empty((column_count, 0))

    def add_batch(self, batch: Float64Matrix) -> None:
        """Update the sample with `batch`, of shape (column_count, batch_size)."""
        keys: Float64Vector = self._rng.random(int(batch.shape[1]))
        is_candidate = keys < (self._keys.max() if len(self._keys) == SAMPLE_ROW_COUNT else 1.0)
        keys = np.concatenate([self._keys, keys[is_candidate]])
        sample_size = min(SAMPLE_ROW_COUNT, len(keys))
        retained_indices = np.sort(np.argpartition(keys, sample_size - 1)[:sample_size])
        candidates = np.hstack([self.values, batch[:, is_candidate]])
        self._keys, self.values = keys[retained_indices], candidates.take(retained_indices, axis=1)


class TailTracker:
    """The smallest and largest distinct values of each column, which a sample would miss."""

    def __init__(self, column_count: int) -> None:
        self._values = [np.empty(0)] * column_count

    def add_batch(self, batch: Float64Matrix) -> None:
        """Update the tails with `batch`, of shape (column_count, batch_size)."""
        for v, (column, tail_values) in enumerate(zip(batch, self._values)):
            if len(tail_values) == 2 * _TAIL_SIZE:
                lower_bound, upper_bound = tail_values[_TAIL_SIZE - 1], tail_values[_TAIL_SIZE]
                column = column[(column < lower_bound) | (column > upper_bound)]
            merged_values = np.union1d(tail_values, column)
            self._values[v] = np.delete(merged_values, np.s_[_TAIL_SIZE:-_TAIL_SIZE])

    def iter_augmented_columns(self, sample: Float64Matrix) -> Iterator[Float64Vector]:
        """Yield each column of `sample`, extended by the tail values that it lacks."""
        for column, tail_values in zip(sample, self._values):
            yield np.append(column, np.setdiff1d(tail_values, column))


class _StreamingPass:
    """The statistics of one pass over a file, without rows with missing or `extreme_values`."""

    def __init__(self, names: tuple[str, ...], extreme_values: Mapping[str, ExtremeValues]) -> None:
        self.names, self.extreme_values = names, extreme_values
        self.moments: RunningMoments | None = None
        self.sample = ReservoirSample(len(names))
        self.tails = TailTracker(len(names))
        self.input_row_count = 0
        self.outliers: OutlierCells = {}

    def read_scan(self, scan: FileScan) -> bool:
        """Accumulate every batch of `scan`; return False if one contains non-numeric text."""
        for batch in scan.iter_batches(self.names):
            if batch is None:
                return False
            self._locate_outliers(batch)
            self.input_row_count += batch.shape[1]
            is_complete = _compute_complete_mask(batch, self.names, self.extreme_values)
            if is_complete.any():
                batch = batch if is_complete.all() else batch.compress(is_complete, axis=1)
                self.moments = self.moments or RunningMoments(batch)
                for accumulator in (self.moments, self.sample, self.tails):
                    accumulator.add_batch(batch)
        return True

    def _locate_outliers(self, batch: Float64Matrix) -> None:
        for name, extremes in self.extreme_values.items():
            column = batch[self.names.index(name)]
            if len(row_indices := np.flatnonzero(np.isin(column, extremes.outliers))):
                file_rows = row_indices + self.input_row_count
                cells = zip(file_rows.tolist(), column[row_indices].tolist())
                self.outliers.setdefault(name, []).extend(cells)


def _compute_complete_mask(
    batch: Float64Matrix, names: tuple[str, ...], extreme_values: Mapping[str, ExtremeValues]
) -> BoolVector:
    is_complete: BoolVector = np.logical_and.reduce(np.isfinite(batch))
    for name, extremes in extreme_values.items():
        is_complete &= ~np.isin(batch[names.index(name)], np.concatenate(extremes))
    return is_complete


def _has_duplicate_rows(sample: Float64Matrix, row_count: int) -> bool:
    """Return whether `sample` implies that a file of `row_count` rows needs deduplication."""
    # The threshold is scaled down, because both copies of a row are rarely sampled.
    min_fraction = MIN_DUPLICATE_FRACTION * sample.shape[1] / row_count
    return compute_deduplication_mask(list(sample), min_fraction) is not None


def stream_table(scan: FileScan, head: Table) -> StreamedTable | None:
    """Stream `scan`, whose typed first rows are `head`; return None if it must be loaded."""
    keep, file_pass = scan.options.keep, _StreamingPass(head.names, {})
    if not file_pass.read_scan(scan) or file_pass.moments is None:
        return None
    extreme_values = {}
    columns = file_pass.tails.iter_augmented_columns(file_pass.sample.values)
    for name, column in zip(head.names, columns):
        extremes = find_extreme_values(column, keep)
        if len(extremes.sentinels) or len(extremes.outliers):
            extreme_values[name] = extremes
    if extreme_values:
        file_pass = _StreamingPass(head.names, extreme_values)
        file_pass.read_scan(scan)
    moments, sample = file_pass.moments, file_pass.sample.values
    min_row_count = (1 - MAX_INCOMPLETE_FRACTION) * file_pass.input_row_count
    if moments is None or moments.row_count < min_row_count:
        return None
    if ((np.ptp(sample, axis=1) == 0) & (np.diagonal(moments.scatter) > 0)).any():
        return None  # a non-constant column is constant in the sample
    if "duplicates" not in keep and _has_duplicate_rows(sample, moments.row_count):
        if moments.row_count * len(head.names) <= MAX_CELL_COUNT:
            return None
        raise TooLargeError(
            f"{scan.display_name} has many duplicate rows, and is too large to deduplicate. "
            'Remove them, or use `reading={"keep": "duplicates"}`.'
        )
    sentinels = {
        name: extremes.sentinels
        for name, extremes in extreme_values.items()
        if len(extremes.sentinels)
    }
    notes_by_rule = build_extreme_value_notes(sentinels, file_pass.outliers)
    notes = [StreamedFile(moments.row_count, sample.shape[1]), *notes_by_rule.values()]
    if dropped_count := file_pass.input_row_count - moments.row_count:
        notes.append(DroppedRows(dropped_count, "incomplete"))
    return StreamedTable(
        head.names,
        sample,
        {},
        file_pass.input_row_count,
        excluded_columns=head.excluded_columns,
        notes=(*scan.notes, *notes),
        unselected_names=head.unselected_names,
        applied_rules=frozenset(notes_by_rule),
        scan=scan,
        streamed_names=head.names,
        extreme_values=extreme_values,
        complete_row_count=moments.row_count,
        streamed_correlation=moments.compute_correlation(),
    )
