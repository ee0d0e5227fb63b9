"""Ordering of rows by unit and time, and detection of the time step and missing steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equiclass.designs.time_series.messages import CalendarPeriod, RepeatedHour, TimeOrder, TimeStep
from equiclass.designs.time_series.time_labels import (
    SEASONAL_PERIODS,
    Dates,
    TimeIndex,
    iter_time_indexes,
)
from equiclass.errors import InputError, format_list
from equiclass.jit import BoolVector, Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.table import RowLabels

_MAX_JITTER = 0.1
"""The largest deviation of a regular interval from a whole number of steps, in steps."""
_MIN_REGULAR_FRACTION = 0.9
"""The fraction of intervals that must be a whole number of steps."""
_MIN_SINGLE_STEP_FRACTION = 1 / 3
"""The fraction of intervals that must be exactly one step."""
_FIRST_MONDAY = np.datetime64("1970-01-05")


class Timeline(NamedTuple):
    """The rows of a table in order of unit and time.

    Every array has shape (row_count,), and all but `row_order` are in sorted order.

    Attributes
    ----------
    row_order : ndarray
        The permutation that sorts the table's rows.
    unit_codes : ndarray
        The unit index of each row.
    times : ndarray
        The time of each row, in steps since the earliest.
    history_lengths : ndarray
        The number of consecutive steps of the same unit that directly precede each row.
    step : TimeStep
        The length of one step, such as "1 day".
    seasonal_periods : dict
        The length of each calendar period, in steps.
    labels : RowLabels
        The time label of each row, in the table's order.
    dates : ndarray or None
        The local date and time of each row, if the labels are dates.
    clock_times : ndarray
        The times that seasons follow: for dates, the local time in steps since a Monday's start.
    notes : tuple of Message
        The notes on how the labels were read.
    """

    row_order: Int64Vector
    unit_codes: Int64Vector
    times: Float64Vector
    history_lengths: Int64Vector
    step: TimeStep
    seasonal_periods: dict[CalendarPeriod, float]
    labels: RowLabels
    dates: Dates | None
    clock_times: Float64Vector
    notes: tuple[Message, ...] = ()

    @property
    def time_codes(self) -> Int64Vector:
        """The index of each row's time among the distinct times."""
        return np.unique(np.rint(self.times), return_inverse=True)[1]

    def get_label(self, index: int) -> str:
        """Return the time label of the row at `index` in sorted order."""
        return self.labels.labels[int(self.labels.codes[self.row_order[index]])]

    def restrict_history(self, row_mask: BoolVector) -> Timeline:
        """Return the timeline in which the rows outside `row_mask` count as missing steps."""
        follows_mask = (self.history_lengths[1:] > 0) & row_mask[1:] & row_mask[:-1]
        return self._replace(history_lengths=_count_history(follows_mask))


def _count_history(follows_mask: BoolVector) -> Int64Vector:
    """Return the history lengths if `follows_mask[i]` tells whether row i + 1 follows row i."""
    indices = np.arange(len(follows_mask) + 1)
    return indices - np.maximum.accumulate(np.where(np.append(False, follows_mask), 0, indices))


def parse_timeline(
    times: RowLabels, groups: RowLabels | None, declared_order: Sequence[str] = ()
) -> Timeline:
    """Return the timeline of the interpretation of `times` with the fewest missing steps.

    `declared_order` has the levels of an ordered categorical column. They are consecutive steps,
    unless the labels are themselves regular times in that order.

    Raise `InputError` if the labels are unparsable, ambiguous, duplicated or too irregular.
    """
    unit_codes = np.zeros(len(times.codes), int) if groups is None else groups.codes.astype(int)
    time_indexes = list(iter_time_indexes(times.labels))
    level_indices = {level: index for index, level in enumerate(declared_order)}
    ranks = None
    if level_indices.keys() >= set(times.labels):
        ranks = np.array([level_indices[label] for label in times.labels], float)
        order = ranks.argsort()
        time_indexes = [index for index in time_indexes if (np.diff(index.times[order]) > 0).all()]
    timelines, errors = [], []
    for time_index in time_indexes:
        try:
            timelines.append(_build_timeline(time_index, times, unit_codes, groups))
        except InputError as error:
            errors.append(error)
    if not timelines and ranks is not None:
        return _build_timeline(TimeIndex(ranks), times, unit_codes, groups, is_ordinal=True)
    if not timelines:
        raise (
            errors[0]
            if errors
            else _build_time_error(
                times,
                f"Can't read {times.column!r} as time: it holds "
                f"{format_list(map(repr, times.labels), 3)}. Write all as numbers, or as "
                "dates such as 2024-01-31, or make the column an ordered categorical.",
            )
        )
    best_timeline, *alternatives = sorted(
        timelines, key=lambda timeline: -np.count_nonzero(timeline.history_lengths)
    )
    for alternative in alternatives:
        is_tied = np.count_nonzero(alternative.history_lengths) == np.count_nonzero(
            best_timeline.history_lengths
        )
        if is_tied and (alternative.row_order != best_timeline.row_order).any():
            raise _build_time_error(
                times,
                f"The dates in {times.column!r}, such as {times.labels[-1]!r}, could have the day "
                "or the month first. Write them as 2024-01-31.",
            )
    return best_timeline


def _build_time_error(times: RowLabels, text: str) -> InputError:
    return InputError(text, parameter="time", value=times.column)


def _build_timeline(
    time_index: TimeIndex,
    labels: RowLabels,
    unit_codes: Int64Vector,
    groups: RowLabels | None,
    is_ordinal: bool = False,
) -> Timeline:
    """Return the timeline under `time_index`; raise `InputError` if it is not regular."""
    row_order = np.lexsort((time_index.times[labels.codes], unit_codes))
    times, unit_codes = time_index.times[labels.codes[row_order]], unit_codes[row_order]
    intervals, same_unit_mask = np.diff(times), unit_codes[1:] == unit_codes[:-1]

    def format_position(index: int, as_interval: bool) -> str:
        first, second = (labels.labels[code] for code in labels.codes[row_order[index : index + 2]])
        unit_suffix = f" in {groups.column} {groups.labels[unit_codes[index]]}" if groups else ""
        return f"{first} to {second}{unit_suffix}" if as_interval else f"{first}{unit_suffix}"

    dates = None if time_index.dates is None else time_index.dates[labels.codes[row_order]]
    duplicate_indices = np.flatnonzero(same_unit_mask & (intervals == 0))
    notes: list[Message] = []
    if len(duplicate_indices) and dates is not None and _is_clock_change(dates, duplicate_indices):
        # The order of the two readings at each time is unknown, so no lag may include either.
        same_unit_mask[np.add.outer([-1, 0, 1], duplicate_indices).clip(0, len(intervals) - 1)] = 0
        notes.append(RepeatedHour(labels.labels[labels.codes[row_order[duplicate_indices[0]]]]))
    elif len(duplicate_indices):
        advice = "" if groups else " If the rows come from several units, name them with `group=`."
        duplicates = format_list(
            dict.fromkeys(format_position(index, False) for index in duplicate_indices[:100]), 3
        )
        raise _build_time_error(
            labels, f"More than one row has {labels.column} {duplicates}.{advice}"
        )
    if not same_unit_mask.any():
        raise _build_time_error(
            labels, f"No unit has more than one {labels.column}, so there are no steps."
        )
    short_intervals = intervals[
        same_unit_mask & (intervals <= 1.5 * np.quantile(intervals[same_unit_mask], 0.1))
    ]
    step = float(np.quantile(short_intervals, 0.5, method="lower"))
    regular_mask = (
        np.abs(intervals / step - np.maximum(np.rint(intervals / step), 1)) <= _MAX_JITTER
    )
    single_step_mask = same_unit_mask & regular_mask & (intervals < 1.5 * step)
    if (
        regular_mask[same_unit_mask].mean() < _MIN_REGULAR_FRACTION
        or single_step_mask[same_unit_mask].mean() < _MIN_SINGLE_STEP_FRACTION
    ):
        irregular_examples = dict.fromkeys(
            format_position(index, True)
            for index in np.flatnonzero(same_unit_mask & ~single_step_mask)[:3]
        )
        raise _build_time_error(
            labels,
            f"The steps of {labels.column!r} are too uneven: the shortest are about "
            f"{TimeStep(step, time_index.unit)}, unlike {format_list(irregular_examples)}. Put "
            "the rows on a regular grid, or number the visits.",
        )
    first, last = (labels.labels[i] for i in (time_index.times.argmin(), time_index.times.argmax()))
    if is_ordinal or (dates is None and first[0].isalpha()):
        notes.append(TimeOrder(first, last))
    steps = clock_times = (times - times.min()) / step
    if dates is not None and time_index.unit == "second":
        clock_times = (dates - _FIRST_MONDAY) / np.timedelta64(1, "s") / step
    return Timeline(
        row_order,
        unit_codes,
        steps,
        _count_history(single_step_mask),
        TimeStep(step, time_index.unit),
        {name: length / step for name, length in SEASONAL_PERIODS[time_index.unit].items()},
        labels,
        dates,
        clock_times,
        tuple(notes),
    )


def _is_clock_change(dates: Dates, duplicate_indices: Int64Vector) -> bool:
    """Return whether the repeated `dates` are those of the end of daylight-saving time.

    That repeats one hour of one night in a year, in the autumn of either hemisphere.
    """
    hours = np.unique(dates[duplicate_indices].astype("M8[h]"))
    months = hours.astype("M8[M]").astype(int) % 12 + 1
    hour_numbers = hours.astype(int)
    return bool(
        np.isin(months, (2, 3, 4, 9, 10, 11)).all()
        and np.isin(hour_numbers % 24, (23, 0, 1, 2, 3)).all()
        and (np.diff(hour_numbers) > 300 * 24).all()
        and (np.diff(duplicate_indices) > 1).all()
        and np.isin([hour_numbers - 1, hour_numbers + 1], dates.astype("M8[h]").astype(int))
        .any(0)
        .all()
    )
