"""Lag windows: for each usable time step, the values of every series at lags 0 to `max_lag`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from equiclass.designs.time_series.timeline import Timeline
from equiclass.errors import InputError, TooLargeError
from equiclass.jit import Float64Matrix, Float64Vector, Int64Vector
from equiclass.linalg import solve_ridge
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.prepare import MIN_ROW_COUNT
from equiclass.tables.table import Table

Windows = NDArray[np.float64]
"""An array of shape (max_lag + 1, series_count, row_count)."""

_MAX_CELL_COUNT = 2 * 10**8
"""The limit on the entries of a lag matrix: 1.6 GB of float64."""


class LagWindows(NamedTuple):
    """Standardized lag windows, with the unit and the time of each row.

    Missing entries of `windows` are interpolated. `missing_values` broadcasts against `windows`,
    and is NaN at those entries and 0 elsewhere. `row_indices`, of shape (max_lag + 1, row_count),
    has the table row of each entry. `timeline_indices` has each row's index in the timeline, from
    which `times` and `history_lengths` come. Without unit effects, `unit_codes` is all 0.
    """

    windows: Windows
    missing_values: Windows
    unit_codes: Int64Vector
    times: Float64Vector
    row_indices: Int64Vector
    timeline_indices: Int64Vector
    history_lengths: Int64Vector

    @property
    def max_lag(self) -> int:
        """The largest lag in `windows`."""
        return len(self.windows) - 1


def build_lag_windows(
    table: Table, timeline: Timeline, max_lag: int, has_unit_effects: bool
) -> LagWindows:
    """Return the windows of the rows of `table` that have `max_lag` preceding steps."""
    end_indices = np.flatnonzero(timeline.history_lengths >= max_lag)
    if (cell_count := len(table.names) * (max_lag + 1) * len(end_indices)) > _MAX_CELL_COUNT:
        raise TooLargeError(
            f"series_count * (lags + 1) * row_count must be at most {_MAX_CELL_COUNT:,}; got "
            f"{cell_count:,}.",
            parameter="lags",
            value=max_lag,
        )
    indices = end_indices - np.arange(min(max_lag, table.row_count) + 1)[:, None]
    values = table.values[:, timeline.row_order]
    missing_mask = np.isnan(values)
    if has_unit_effects:  # a unit's only row is fitted exactly by its mean
        row_units = timeline.unit_codes[indices[0]]
        indices = indices[:, np.bincount(row_units)[row_units] > 1]
    if indices.shape[1] < MIN_ROW_COUNT + max_lag:
        advice = " Give fewer `lags=`." if max_lag > 1 else ""
        raise InputError(
            f"Only {indices.shape[1]} usable rows have the {max_lag} steps before them, which is "
            f"too few.{advice}",
            parameter="lags",
            value=max_lag,
        )
    observed_counts = table.row_count - missing_mask.sum(1, keepdims=True)
    values = standardise_columns(values) * np.sqrt(observed_counts)
    for column, is_missing in zip(values, missing_mask):
        if is_missing.any():
            column[is_missing] = np.interp(
                np.flatnonzero(is_missing), np.flatnonzero(~is_missing), column[~is_missing]
            )
    missing_values = np.zeros(1)
    if missing_mask.any():
        missing_values = gather_windows(np.where(missing_mask, np.nan, 0.0), indices)
    unit_codes = np.zeros(indices.shape[1], np.int64)
    if has_unit_effects:
        _, unit_codes = np.unique(timeline.unit_codes[indices[0]], return_inverse=True)
    return LagWindows(
        gather_windows(values, indices),
        missing_values,
        unit_codes,
        timeline.times[indices[0]],
        timeline.row_order[indices],
        indices[0],
        timeline.history_lengths[indices[0]],
    )


def gather_windows(values: Float64Matrix, indices: Int64Vector) -> Windows:
    """Return the windows whose lag `k` holds the entries `indices[k]` of each row of `values`."""
    windows = np.empty((len(indices), len(values), indices.shape[1]), values.dtype)
    for window, lag_indices in zip(windows, indices):
        values.take(lag_indices, axis=1, out=window, mode="wrap")  # "raise" would buffer `out`
    return windows


def compute_innovations(windows: Windows) -> Float64Matrix:
    """Return the residuals of each series regressed on its own lags in centred `windows`."""
    lagged_values = windows[1:].transpose(1, 0, 2)
    gram = lagged_values @ lagged_values.transpose(0, 2, 1)
    slopes = solve_ridge(gram, lagged_values @ windows[0][:, :, None], 1e-9)
    innovations: Float64Matrix = windows[0] - (slopes.transpose(0, 2, 1) @ lagged_values)[:, 0]
    return innovations
