"""Parsing of a column's labels as numbers, numbered waves, dates or timestamps.

Labels can be ambiguous (day or month first; calendar or business days), so every consistent
interpretation is generated, and `parse_timeline` selects one. `dateutil` parses the dates.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from equiclass.designs.time_series.messages import CalendarPeriod, TimeUnit
from equiclass.jit import Float64Vector

type Dates = NDArray[np.datetime64]

_SECONDS_PER_DAY = 86_400.0
_DAYS_PER_YEAR = 365.2425
"""The mean length of a Gregorian year."""
SEASONAL_PERIODS: dict[TimeUnit | None, dict[CalendarPeriod, float]] = {
    None: {},
    "second": {
        "day": _SECONDS_PER_DAY,
        "week": 7 * _SECONDS_PER_DAY,
        "year": _DAYS_PER_YEAR * _SECONDS_PER_DAY,
    },
    "working day": {"week": 5, "year": _DAYS_PER_YEAR * 5 / 7},
    "month": {"year": 12},
}
"""The length of each calendar period in each unit of time."""

_NUMBER = r"\d*\.?\d+(?:e[+-]?\d+)?"
_UNSIGNED_LABEL = re.compile(rf"(\D*[^\W\d_](?:[-_.]|\W*\s)?)({_NUMBER})(\D*)")
"""A word, a separator and a number. The hyphen of "wave-1" is a separator, but not of "day -1"."""
_SIGNED_LABEL = re.compile(rf"([^\d.+-]*)([+-]?{_NUMBER})(?:st|nd|rd|th)?(\D*)")
_SPLIT_YEAR = re.compile(r"(\d{4})[-/\N{EN DASH}](\d\d|\d{4})")
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)[-/. ]\d\d?[-/. ]\d{2,4}\b")
_DATE_REWRITES = (
    (r"(\d{4}-\d\d-\d\d[^/]*)/\d{4}-\d\d-\d\d.*", r"\1"),  # an interval, such as a weekly period
    (r"((?:19|20)\d\d)(\d\d)", r"\1-\2-01"),
    (r"(\d{4})-?M(\d\d?)", lambda match: f"{match[1]}-{match[2]:0>2}-01"),
    (r"(\d{4})[ -]?W(\d\d?)", lambda match: f"{match[1]}-W{match[2]:0>2}"),
    (r"(\d{4})[ -]?Q([1-4])", lambda match: f"{match[1]}-{3 * int(match[2]) - 2:02}-01"),
    (r"Q([1-4])[ /-]?(\d{4})", lambda match: f"{match[2]}-{3 * int(match[1]) - 2:02}-01"),
    (r"([a-z]{3,9})[-/ ']+(\d\d)", r"1 \1 \2"),  # a month and a two-digit year
)
"""Patterns for the spellings that `dateutil` rejects or misreads, and their replacements."""
_DEFAULT_DATE = datetime(2024, 1, 1)
"""The source of the fields that a label omits: a Monday, in a leap year."""
_DECIMAL_YEAR_RANGE = 1700, 2200
"""The range in which numbers with a fraction may be decimal years."""


class TimeIndex(NamedTuple):
    """One numeric interpretation of the time labels.

    `times` has one value per label, in `unit`, which is None for bare numbers. `dates` has the
    local date and time of each label, if it has one.
    """

    times: Float64Vector
    unit: TimeUnit | None = None
    dates: Dates | None = None


class _FixedCenturyInfo(parser.parserinfo):  # type: ignore[misc]
    """Parser settings under which two-digit years do not depend on the current date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Return a two-digit `year` in the range 1969 to 2068, as POSIX does."""
        if century_specified or year >= 100:
            return year
        return year + (1900 if year >= 69 else 2000)


def iter_time_indexes(labels: Sequence[str]) -> Iterator[TimeIndex]:
    """Yield every `TimeIndex` that is consistent with all `labels`, the preferred first."""
    if (numbers := _parse_numbered_labels(labels)) is not None:
        for datetimes in _iter_decimal_year_datetimes(numbers):
            yield from _iter_calendar_indexes(datetimes)
        yield TimeIndex(numbers)
        if not all(re.fullmatch(r"(19|20)\d{4}(\d\d){0,4}", label) for label in labels):
            return
    for datetimes in _iter_datetimes(labels):
        yield from _iter_calendar_indexes(datetimes)


def _parse_numbered_labels(labels: Sequence[str]) -> Float64Vector | None:
    """Return the number in each of `labels` if they differ in nothing else."""
    if all(map(str.isdecimal, labels)):
        return np.array(list(map(float, labels)))
    for pattern in (_UNSIGNED_LABEL, _SIGNED_LABEL):
        matches = [match for label in labels if (match := pattern.fullmatch(label))]
        affixes = {(match[1].casefold(), match[3].casefold().rstrip("s")) for match in matches}
        if len(matches) == len(labels) and len(affixes) == 1:
            return np.array([float(match[2]) for match in matches])
    years = [
        int(match[1])
        for label in labels
        if (match := _SPLIT_YEAR.fullmatch(label)) and str(int(match[1]) + 1).endswith(match[2])
    ]
    return np.array(years, float) if len(years) == len(labels) else None


def _iter_decimal_year_datetimes(years: Float64Vector) -> Iterator[list[datetime]]:
    """Yield `years`, such as 1990.08, rounded to months and to days, if that keeps them apart."""
    min_year, max_year = _DECIMAL_YEAR_RANGE
    if not (min_year <= years.min() and years.max() <= max_year and (years % 1).any()):
        return
    elapsed_months = 12 * (years - years.min())
    if np.abs(elapsed_months - np.rint(elapsed_months)).max() < 0.15:
        months = np.rint(elapsed_months).astype(int) + int(12 * years.min() + 0.25)
        yield [datetime(month // 12, month % 12 + 1, 1) for month in months.tolist()]
        return
    first_date = datetime(int(years.min()), 1, 1) + timedelta(int(years.min() % 1 * 365 + 0.25))
    starts, ends = (np.array(years.astype(int) - 1970 + i, "M8[Y]").astype("M8[D]") for i in (0, 1))
    days = starts.astype(int) + years % 1 * (ends - starts).astype(int)
    elapsed_days = np.rint(days - days.min())
    if len(np.unique(elapsed_days)) == len(np.unique(years)):
        yield [first_date + timedelta(day) for day in elapsed_days.tolist()]


def _iter_datetimes(labels: Sequence[str]) -> Iterator[list[datetime]]:
    """Yield each consistent reading of `labels` as dates."""
    spellings = [labels]
    for pattern, replacement in _DATE_REWRITES:
        if all(re.fullmatch(pattern, label, re.IGNORECASE) for label in labels):
            rewrite = partial(re.compile(f"^{pattern}$", re.IGNORECASE).sub, replacement)
            # Only "Jan 20" has a second reading, as a month and a day.
            spellings = [list(map(rewrite, labels)), *(spellings if pattern[1] == "[" else ())]
            break
    for texts in spellings:
        with suppress(ValueError):
            yield list(map(datetime.fromisoformat, texts))
            return
        date_parser = parser.parser(_FixedCenturyInfo())
        for is_day_first in (True, False) if _DAY_OR_MONTH_FIRST.match(texts[0]) else (False,):
            with suppress(ValueError, OverflowError):
                yield [_parse_datetime(date_parser, text, is_day_first) for text in texts]


def _parse_datetime(date_parser: parser.parser, text: str, is_day_first: bool) -> datetime:
    """Parse `text`, ignoring a time zone name that has no offset; raise `ValueError` if invalid."""
    timestamp: datetime = date_parser.parse(
        text, _DEFAULT_DATE, tzinfos=lambda _, offset: offset, dayfirst=is_day_first
    )
    # `dayfirst` is only a preference, but all labels must have their fields in one order.
    first_field = timestamp.day if is_day_first else timestamp.month
    if (match := _DAY_OR_MONTH_FIRST.match(text)) and int(match[1]) != first_field:
        raise ValueError(f"the fields of {text!r} are in another order")
    return timestamp


def _iter_calendar_indexes(datetimes: list[datetime]) -> Iterator[TimeIndex]:
    """Yield `datetimes` in UTC seconds, months, local seconds and business days.

    Only the units that apply are yielded. Monthly and business-day series are regular in their own
    unit, but not in seconds.
    """
    local_seconds = np.array([timestamp.replace(tzinfo=UTC).timestamp() for timestamp in datetimes])
    dates = np.rint(local_seconds * 1e6).astype(np.int64).astype("M8[us]")
    intervals = np.diff(np.unique(local_seconds))
    min_days = intervals.min(initial=np.inf) / _SECONDS_PER_DAY
    if min_days >= 28 and (intervals % (7 * _SECONDS_PER_DAY)).any():
        yield TimeIndex(dates.astype("M8[M]").astype(float), "month", dates)
    if all(timestamp.tzinfo for timestamp in datetimes):
        yield TimeIndex(np.array(list(map(datetime.timestamp, datetimes))), "second", dates)
    yield TimeIndex(local_seconds, "second", dates)
    days = dates.astype("M8[D]")
    if min_days == 1 and np.is_busday(days).all():
        yield TimeIndex(np.busday_count(days.min(), days).astype(float), "working day", dates)
