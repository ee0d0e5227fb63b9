"""The notes, assumptions and exclusion reasons of the time series design."""

from typing import Literal

from equiclass.messages import Message

TimeUnit = Literal["second", "working day", "month"]
CalendarPeriod = Literal["day", "week", "year"]
CalendarField = Literal[
    "year",
    "quarter",
    "month",
    "week",
    "weekday",
    "day of the month",
    "day of the year",
    "hour",
    "minute",
    "time of the week",
]


class TimeStep(Message, frozen=True):
    """An interval of `length` times `unit`. The unit is None if the times are bare numbers."""

    length: float
    unit: TimeUnit | None


class ResamplingBlocks(Message, frozen=True):
    """The blocks that stability resamples: panel units, or else contiguous time blocks."""

    block_count: int
    are_units: bool


# Deterministic terms. The text of each is a noun phrase.


class Trend(Message, frozen=True):
    """A polynomial in time."""


class Season(Message, frozen=True):
    """A function that repeats with a calendar period."""

    period: CalendarPeriod


class Cycle(Message, frozen=True):
    """A function that repeats every `period` steps."""

    period: float


class WorkingHours(Message, frozen=True):
    """A function of the time of day that applies from Monday to Friday."""


class LevelShifts(Message, frozen=True):
    """Changes of the mean at the times `labels`, which is empty if they differ between units."""

    labels: tuple[str, ...]


class ByUnit(Message, frozen=True):
    """`term`, with separate coefficients for each unit."""

    term: Message


class TimeEffects(Message, frozen=True):
    """A fixed effect for each time step, shared by all units."""


# Assumptions.


class StationaryMechanisms(Message, frozen=True):
    """All steps and units have the same mechanisms, with lags of at most `max_lag`."""

    max_lag: int
    is_panel: bool


class FirstWaveAdjustment(Message, frozen=True):
    """Conditioning on the first wave accounts for the unit effects."""


class NoUnitTrends(Message, frozen=True):
    """The units have no trends of their own, which they are too short to show reliably."""


# Notes.


class SelectedLag(Message, frozen=True):
    """`max_lag` was selected from the lags up to `max_candidate_lag`."""

    max_lag: int
    max_candidate_lag: int


class RemovedTerms(Message, frozen=True):
    """The terms removed from all series, each with the series in which it is significant."""

    terms: tuple[tuple[Message, tuple[str, ...]], ...]
    has_unit_effects: bool


class TimeOrder(Message, frozen=True):
    """The text labels of the times were ordered from `first` to `last`."""

    first: str
    last: str


class RepeatedHour(Message, frozen=True):
    """The end of daylight-saving time repeats the time `label`, whose hour is not used."""

    label: str


class IncompleteWindows(Message, frozen=True):
    """Missing values in `names` leave `usable_count` of the `window_count` lag windows."""

    names: tuple[str, ...]
    usable_count: int
    window_count: int


class RareChanges(Message, frozen=True):
    """The series `names` change so rarely that their effects resemble level shifts."""

    names: tuple[str, ...]


class TermLimit(Message, frozen=True):
    """The selection of deterministic terms stopped at `term_count`, its limit."""

    term_count: int


class DependentRows(Message, frozen=True):
    """Rows are serially dependent or batched in the columns `names`, with no design declared."""

    names: tuple[str, ...]
    row_count: int
    effective_sample_size: float


# Reasons for excluding a series. The text of each completes "X is excluded: ...".


class CalendarColumn(Message, frozen=True):
    """The column is a function of the `field` of the time."""

    field: CalendarField


class ShiftedCopy(Message, frozen=True):
    """The column equals `original` at `lag`, which is negative for a lead."""

    original: str
    lag: int


class SparseSeries(Message, frozen=True):
    """The series is observed in `observed_count` of the `pair_count` pairs of adjacent steps."""

    observed_count: int
    pair_count: int


class DeterministicSeries(Message, frozen=True):
    """The series is an exact function of the time, its own lags and any unit effects."""

    has_unit_effects: bool


class UnadjustableCategories(Message, frozen=True):
    """The series is nominal, so unit effects or deterministic terms cannot be subtracted."""

    has_unit_effects: bool
