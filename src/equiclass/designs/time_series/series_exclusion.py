"""Detection of the columns that cannot be modelled as series, each with the reason."""

import math
from collections.abc import Collection, Iterator
from itertools import batched

import numpy as np

from equiclass.constants import MIN_CONSECUTIVE_FRACTION, SPARSE_SERIES_ROW_GAIN
from equiclass.designs.time_series import messages
from equiclass.designs.time_series.time_labels import Dates
from equiclass.designs.time_series.timeline import Timeline
from equiclass.designs.time_series.windows import Windows, compute_innovations
from equiclass.jit import BoolMatrix, BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.column_types import are_numeric_levels
from equiclass.tables.prepare import MIN_ROW_COUNT
from equiclass.tables.table import Table

_MIN_INNOVATION_VARIANCE = 1e-8
"""The innovation variance below which a standardized series counts as deterministic."""
_MAX_COPY_LAG = 31
"""The largest lag, apart from the model's own, at which a shifted copy is sought."""
_COPY_BATCH_COLUMN_COUNT = 500
"""The number of shifted columns that are screened at once."""
_COPY_SAMPLE_SIZE = 64
"""The number of rows on which shifted copies are screened before all rows are compared."""


def is_unordered(table: Table, name: str) -> bool:
    """Return whether the column `name` has more than two levels, with no order."""
    return len(table.levels.get(name, ())) > 2 and name not in table.ordinal


def find_calendar_columns(table: Table, timeline: Timeline) -> dict[str, Message]:
    """Return the columns that are fields of the date, or that repeat with one."""
    if timeline.dates is None:
        return {}
    fields = dict(_iter_calendar_fields(timeline.dates))
    reasons: dict[str, Message] = {}
    for name, column in zip(table.names, table.values):
        column = column[timeline.row_order]
        is_observed = ~np.isnan(column)
        if 2 * len(np.unique(column[is_observed])) > is_observed.sum():
            continue
        values = column[is_observed]
        if name in table.levels and are_numeric_levels(table.levels[name]):
            values = np.array(table.levels[name], float)[values.astype(int)]
        for field, (codes, cycles) in fields.items():
            if _is_calendar_function(values, codes[is_observed], cycles[is_observed]):
                reasons[name] = messages.CalendarColumn(field)
                break
    return reasons


def _iter_calendar_fields(
    dates: Dates,
) -> Iterator[tuple[messages.CalendarField, tuple[Int64Vector, Int64Vector]]]:
    """Yield the value of each field at `dates`, and the index of the cycle in which it repeats."""
    years, months, days, hours, minutes = (
        dates.astype(f"M8[{unit}]").astype(np.int64) for unit in "YMDhm"
    )
    year_starts, month_starts = (
        dates.astype(f"M8[{unit}]").astype("M8[D]").astype(np.int64) for unit in "YM"
    )
    weeks, weekdays = np.divmod(days + 3, 7)  # day 0 is a Thursday
    thursdays = (7 * weeks).astype("M8[D]")
    iso_years = thursdays.astype("M8[Y]")
    yield "year", (years + 1970, np.zeros_like(years))
    yield "quarter", (months % 12 // 3 + 1, years)
    yield "month", (months % 12 + 1, years)
    yield "week", ((thursdays - iso_years).astype(np.int64) // 7 + 1, iso_years.astype(np.int64))
    yield "weekday", (weekdays, weeks)
    yield "day of the month", (days - month_starts + 1, months)
    yield "day of the year", (days - year_starts + 1, years)
    yield "hour", (hours % 24, days)
    yield "minute", (minutes % 60, hours)
    yield "time of the week", ((minutes + 3 * 24 * 60) % (7 * 24 * 60), weeks)


def _is_calendar_function(column: Float64Vector, codes: Int64Vector, cycles: Int64Vector) -> bool:
    """Return whether `column` is the calendar field `codes`, or a function of it that repeats.

    A policy that starts on the first of a month is a function of the month within one year, so a
    function counts only if it varies over values of the field that recur.
    """
    values_by_code = np.empty(codes.max() + 1)
    values_by_code[codes] = column
    if (column != values_by_code[codes]).any():
        return False
    _, first_indices, inverse = np.unique(codes, return_index=True, return_inverse=True)
    field_values = column[first_indices]
    if len(np.unique(field_values)) == len(field_values) > 2 or (column == codes).all():
        return True
    recurring_values = column[cycles != cycles[first_indices][inverse]]
    _, counts = np.unique(recurring_values, return_counts=True)
    return len(counts) > 1 and len(recurring_values) - int(counts.max()) >= MIN_ROW_COUNT


def find_shifted_copies(table: Table, timeline: Timeline, lags: int | None) -> dict[str, Message]:
    """Return the columns that equal another one at a different time, up to a linear map.

    Shifting leaves missing values, so the copy is the column with more of them; failing that, it
    is the later one.
    """
    values = table.values[:, timeline.row_order]
    missing_counts = np.isnan(values).sum(1)
    reasons: dict[str, Message] = {}
    history_lengths, max_lag = timeline.history_lengths, max(_MAX_COPY_LAG, lags or 0)
    for lag, later, earlier in _screen_shifted_copies(values, history_lengths, max_lag):
        indices = np.flatnonzero(history_lengths >= lag)
        pair = np.array([values[later, indices], values[earlier, indices - lag]])
        if later == earlier or not _are_collinear(pair[:1], pair[1:]).item():
            continue
        copy, original, shift = table.names[later], table.names[earlier], lag
        if missing_counts[earlier] > missing_counts[later]:
            copy, original, shift = original, copy, -lag
        if original not in reasons:
            reasons.setdefault(copy, messages.ShiftedCopy(original, shift))
    return reasons


def _screen_shifted_copies(
    values: Float64Matrix, history_lengths: Int64Vector, max_lag: int
) -> Iterator[tuple[int, int, int]]:
    """Yield each (lag, later series, earlier series) that is collinear on a sample of the rows."""
    max_lag = min(max_lag, int(history_lengths.max()))
    indices = np.flatnonzero(2 * history_lengths >= max_lag)
    sample = indices[:: math.ceil(len(indices) / _COPY_SAMPLE_SIZE)]
    batch_size = math.ceil(_COPY_BATCH_COLUMN_COUNT / len(values))
    for lags in batched(range(1, max_lag + 1), batch_size, strict=False):
        shifts = np.array(lags)[:, None]
        shifted = values.take(sample - shifts, axis=1, mode="clip")
        shifted[:, shifts > history_lengths[sample]] = np.nan
        is_collinear = _are_collinear(values[:, sample], shifted.reshape(-1, len(sample)))
        is_collinear = is_collinear.reshape(len(values), len(values), -1).transpose(2, 0, 1)
        for index, later, earlier in np.argwhere(is_collinear).tolist():
            yield lags[index], later, earlier


def _are_collinear(a: Float64Matrix, b: Float64Matrix) -> BoolMatrix:
    """Mask the pairs of a row of `a` and one of `b` that are collinear where both are observed."""
    a_mask, b_mask = (~np.isnan(a)).astype(float), (~np.isnan(b)).astype(float)
    a, b = standardise_columns(a), standardise_columns(b)
    counts = np.maximum(a_mask @ b_mask.T, 1)
    a_sums, b_sums = a @ b_mask.T, a_mask @ b.T
    a_squares = np.square(a) @ b_mask.T - a_sums**2 / counts
    b_squares = a_mask @ np.square(b).T - b_sums**2 / counts
    products = a @ b.T - a_sums * b_sums / counts
    is_informative = (counts >= MIN_ROW_COUNT) & (np.minimum(a_squares, b_squares) > 1e-6)
    is_collinear: BoolMatrix = is_informative & (products**2 > (1 - 1e-10) * a_squares * b_squares)
    return is_collinear


def find_sparse_series(
    table: Table, timeline: Timeline, lag: int, needs_complete_rows: bool
) -> dict[str, Message]:
    """Return the series that are too rarely observed at consecutive steps.

    If `needs_complete_rows`, so are those whose missing values cost the other series most of their
    windows of `lag` preceding steps.
    """
    if not table.has_missing_values:
        return {}
    is_observed = ~np.isnan(table.values[:, timeline.row_order])
    has_predecessor = timeline.history_lengths[1:] > 0
    pair_counts = (is_observed[:, 1:] & is_observed[:, :-1] & has_predecessor).sum(1)
    pair_count = int(has_predecessor.sum())
    order = np.argsort(pair_counts, kind="stable")
    excluded_count = int(np.count_nonzero(pair_counts < MIN_CONSECUTIVE_FRACTION * pair_count))
    if needs_complete_rows:
        # Row k marks the rows that are complete without the k sparsest series.
        complete_masks = np.logical_and.accumulate(is_observed[order[::-1]])[::-1]
        window_counts = [_count_windows(timeline, mask, lag) for mask in complete_masks]
        utilities = np.log1p(window_counts)
        utilities -= math.log(SPARSE_SERIES_ROW_GAIN) * np.arange(len(order))
        excluded_count = max(excluded_count, int(utilities.argmax()))
    return {
        table.names[v]: messages.SparseSeries(int(pair_counts[v]), pair_count)
        for v in order[:excluded_count]
    }


def _count_windows(timeline: Timeline, row_mask: BoolVector, lag: int) -> int:
    """Return the number of windows within `row_mask`, less one for each unit's mean."""
    is_usable = timeline.restrict_history(row_mask).history_lengths >= lag
    return int(is_usable.sum()) - len(np.unique(timeline.unit_codes[is_usable]))


def find_unadjustable_series(
    table: Table, residuals: Windows, affected_names: Collection[str], has_unit_effects: bool
) -> dict[str, Message]:
    """Return the series that the baseline determines, or from which it cannot be subtracted.

    `residuals` are the lag windows less the baseline, whose terms show in `affected_names`.
    """
    reasons: dict[str, Message] = {}
    for name, variance in zip(table.names, np.square(compute_innovations(residuals)).mean(1)):
        if variance < _MIN_INNOVATION_VARIANCE:
            reasons[name] = messages.DeterministicSeries(has_unit_effects)
        elif is_unordered(table, name) and (has_unit_effects or name in affected_names):
            reasons[name] = messages.UnadjustableCategories(has_unit_effects)
    return reasons
