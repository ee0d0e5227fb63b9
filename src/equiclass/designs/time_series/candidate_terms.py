"""The candidates for the baseline: smooth functions and step functions of the time.

A smooth term is a polynomial or a Fourier series. A step term is the indicator of an interval on a
clock, which is the time itself for a level shift, or the phase of a period for working hours.
Intervals, change points and non-calendar periods are proposed by scans of the current residuals.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from equiclass.constants import (
    MAX_SEASONAL_PROFILE_LENGTH,
    MIN_ROWS_PER_UNIT_COEFFICIENT,
    MIN_UNITS_PER_TIME_EFFECT,
    SEASONAL_HARMONIC_COUNTS,
    TRANSITION_LENGTH,
    TREND_DEGREES,
)
from equiclass.designs.time_series import messages, scans
from equiclass.designs.time_series.baseline import Baseline, Period, Term
from equiclass.designs.time_series.timeline import Timeline
from equiclass.designs.time_series.windows import LagWindows
from equiclass.jit import Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message

_MAX_TERM_CELL_COUNT = 3 * 10**7
"""The limit on function_count * row_count for one candidate: 240 MB of float64."""
_MAX_UNIT_FUNCTION_COUNT = 12
"""The limit on the functions of a candidate whose coefficients are separate for each unit."""


class ScanInput(NamedTuple):
    """The series less `baseline`, in the forms that scans read.

    Attributes
    ----------
    levels : ndarray of shape (series_count, row_count)
        The residuals, scaled to unit length.
    innovations : ndarray of shape (series_count, row_count)
        Their autoregressive residuals, scaled to unit length.
    slopes : ndarray of shape (series_count,)
        AR(1) coefficients in [0, 1], estimated so that level shifts do not inflate them.
    filtered : ndarray of shape (series_count, row_count)
        The residuals less `slopes` times their previous values.
    """

    baseline: Baseline
    levels: Float64Matrix
    innovations: Float64Matrix
    slopes: Float64Vector
    filtered: Float64Matrix


type NestedTerms = list[Term]
"""Alternative terms. The functions of each are the first functions of the next."""
type Proposer = Callable[[ScanInput], Iterable[NestedTerms]]
"""A source of the candidates for one component of the baseline."""


class CandidateFactory:
    """The proposers of terms for the rows of `lag_windows`, which come from `timeline`."""

    def __init__(self, timeline: Timeline, lag_windows: LagWindows) -> None:
        self._timeline, self._lag_windows = timeline, lag_windows
        self._time_codes = timeline.time_codes
        self._row_count = len(lag_windows.times)
        self._unit_count = int(lag_windows.unit_codes.max()) + 1
        self._time_count = len(np.unique(np.rint(lag_windows.times)))

    def list_proposers(self, selected_terms: list[Term]) -> list[Proposer]:
        """Return a proposer for each component that could extend `selected_terms`."""
        selected_periods = [term.period for term in selected_terms if term.period]
        periods = list(dict.fromkeys(_list_calendar_periods(self._timeline) + selected_periods))
        for description, length, search_penalty in list(periods):
            # A cycle may be the day of an undated series.
            is_whole_cycle = isinstance(description, messages.Cycle) and isinstance(length, int)
            week = Period(messages.Cycle(7 * length), 7 * length, search_penalty)
            if is_whole_cycle and 2 * week.length < self._time_count and week not in periods:
                periods.append(week)
        descriptions = [term.description for term in selected_terms]
        has_unit_trends = messages.ByUnit(messages.Trend()) in descriptions
        return [
            partial(self._propose_trends, has_unit_trends),
            *(partial(self._propose_seasons, p, p in selected_periods) for p in periods),
            partial(self._propose_cycles, periods),
            self._propose_level_shifts,
            self._propose_unit_shifts,
        ]

    def _propose_trends(self, has_unit_trends: bool, _: ScanInput) -> Iterator[NestedTerms]:
        """Yield polynomials and time effects.

        Omitted weak causes imitate nonlinear unit trends, so those only extend linear ones.
        """
        build_polynomials = partial(_build_polynomials, self._timeline.times)
        variants = self._iter_variants(
            Term(messages.Trend(), partial(build_polynomials, degree), degree)
            for degree in TREND_DEGREES
        )
        yield from islice(variants, None if has_unit_trends else 2)
        if self._row_count >= MIN_UNITS_PER_TIME_EFFECT * self._time_count:
            yield [Term(messages.TimeEffects(), None)]

    def _iter_variants(self, terms: Iterable[Term]) -> Iterator[NestedTerms]:
        """Yield the nested `terms` that the rows can estimate: shared, and then by unit."""
        max_count = min(self._time_count // 2, _MAX_TERM_CELL_COUNT // self._row_count)
        if shared_terms := [term for term in terms if term.function_count <= max_count]:
            yield shared_terms
        max_count = int(self._row_count / (MIN_ROWS_PER_UNIT_COEFFICIENT * self._unit_count)) - 1
        for term in shared_terms if self._unit_count > 1 else ():
            if term.function_count <= min(max_count, _MAX_UNIT_FUNCTION_COUNT):
                description = messages.ByUnit(term.description)
                yield [term._replace(description=description, is_by_unit=True)]

    def _propose_seasons(
        self, period: Period, is_selected: bool, scan_input: ScanInput
    ) -> Iterator[NestedTerms]:
        """Yield Fourier series and intervals of `period`; larger terms once it `is_selected`."""
        timeline, (description, length, search_penalty) = self._timeline, period
        build_term = partial(Term, search_penalty=search_penalty, period=period)
        # A linear change of the coefficients also corrects a slightly wrong period.
        build_harmonics = partial(_build_harmonics, timeline.clock_times, length, is_selected)
        counts = sorted({min(count, int(length // 2)) for count in SEASONAL_HARMONIC_COUNTS})
        yield from self._iter_variants(
            build_term(description, partial(build_harmonics, count), (2 + 2 * is_selected) * count)
            for count in counts
        )
        clocks = {description: _compute_phases(timeline, length)}
        if description == messages.Season("day") and _has_weekends(timeline):
            clocks[messages.WorkingHours()] = _compute_working_day_phases(timeline)
        for name, phases in clocks.items():
            is_weekly = name != description
            if 2 * TRANSITION_LENGTH + 2 <= length <= np.ptp(timeline.times) / 1.5:
                for term in self._iter_interval_terms(name, phases, scan_input):
                    yield [term._replace(period=period)]
            has_profile = length * (7 if is_weekly else 1) <= MAX_SEASONAL_PROFILE_LENGTH
            if is_selected and has_profile and isinstance(length, int):
                term = build_term(name, partial(_build_indicators, phases, length), length)
                yield from self._iter_variants([term._replace(transition_length=int(is_weekly))])

    def _propose_cycles(self, periods: list[Period], scan: ScanInput) -> Iterator[NestedTerms]:
        """Yield the seasons of the dominant periods that are no harmonics of `periods`."""
        times, known_periods = self._lag_windows.times, list(periods)
        # An autoregression can absorb a strong cycle, and leave none in its innovations.
        for residuals in (scan.innovations, scan.levels):
            length = scans.find_dominant_period(residuals, times)
            span = np.ptp(times)
            if length is None or any(_is_harmonic(length, p.length, span) for p in known_periods):
                continue
            is_nearly_whole = abs(1 / round(length) - 1 / length) < 0.25 / span
            for value in [round(length), length] if is_nearly_whole else [length]:
                known_periods.append(Period(messages.Cycle(value), value, math.log(span)))
                yield from self._propose_seasons(known_periods[-1], False, scan)

    def _iter_interval_terms(
        self, description: Message | None, codes: Int64Vector, scan: ScanInput
    ) -> Iterator[Term]:
        """Yield the best interval of the clock `codes`; `description` is None for the time."""
        row_codes = codes[self._lag_windows.timeline_indices]
        if scan.baseline.time_codes is not None or (code_count := int(row_codes.max()) + 1) < 2:
            return
        start, stop = scans.find_best_interval(row_codes, scan.levels, scan.baseline.shared_basis)
        cuts = [start] if stop == code_count else [start, stop]
        if start < stop:
            yield Term(
                self._describe_shifts(cuts) if description is None else description,
                partial(_build_interval, codes, start, stop),
                transition_length=TRANSITION_LENGTH,
                is_aperiodic_step=description is None,
                search_penalty=len(cuts) * math.log(code_count),
            )

    def _propose_level_shifts(self, scan: ScanInput) -> Iterator[NestedTerms]:
        """Yield the best interval, and the best change points for each number of them.

        Several shifts make a series look like a random walk, so that none is significant alone.
        """
        codes = self._time_codes
        if scan.baseline.time_codes is not None:
            return
        yield from ([term] for term in self._iter_interval_terms(None, codes, scan))
        row_codes = codes[self._lag_windows.timeline_indices]
        shifts = scans.find_level_shifts(
            row_codes, scan.filtered, scan.slopes, scan.baseline.shared_basis
        )
        terms: NestedTerms = []
        for count in range(1, len(shifts) + 1):
            cuts, log_odds = zip(*shifts[:count])
            terms.append(
                Term(
                    self._describe_shifts(sorted(cuts)),
                    partial(_build_steps, codes, np.array(cuts)),
                    count,
                    transition_length=TRANSITION_LENGTH,
                    is_aperiodic_step=True,
                    # The same cuts could have been selected in any order.
                    search_penalty=-sum(log_odds) - math.lgamma(count + 1),
                )
            )
        if terms:
            yield terms

    def _describe_shifts(self, cuts: list[int]) -> Message:
        indices = (int(np.argmax(self._time_codes == cut)) for cut in cuts)
        return messages.LevelShifts(tuple(map(self._timeline.get_label, indices)))

    def _propose_unit_shifts(self, scan: ScanInput) -> Iterator[NestedTerms]:
        """Yield shifts at a separate time in each unit: in one unit, a quarter of them, and all."""
        unit_count, row_count = self._unit_count, self._row_count
        min_rows_per_unit = MIN_ROWS_PER_UNIT_COEFFICIENT * (TRANSITION_LENGTH + 2)
        if unit_count == 1 or row_count < min_rows_per_unit * unit_count:
            return
        # Innovations give the more powerful scan, and levels locate a large jump more exactly.
        for residuals in (scan.levels, scan.innovations):
            cut_rows = scans.find_best_unit_cuts(residuals, scan.baseline)
            cut_indices = self._lag_windows.timeline_indices[cut_rows]
            for count in sorted({1, math.ceil(unit_count / 4), unit_count}):
                term = Term(
                    messages.ByUnit(messages.LevelShifts(())),
                    partial(_build_unit_steps, self._timeline.unit_codes, cut_indices[:count]),
                    is_by_unit=True,
                    transition_length=1,
                    is_aperiodic_step=True,
                    search_penalty=count * math.log(row_count / count),
                )
                yield [term]


def _list_calendar_periods(timeline: Timeline) -> list[Period]:
    """Return the calendar periods of at least 2 steps of which `timeline` covers about one."""
    return [
        Period(
            messages.Season(name), round(length) if math.isclose(length, round(length)) else length
        )
        for name, length in timeline.seasonal_periods.items()
        if 2 <= length <= 1.25 * np.ptp(timeline.times)
    ]


def _is_harmonic(length: float, period: float, span: float) -> bool:
    """Return whether `span` steps cannot tell the period `length` from a harmonic of `period`."""
    harmonic = max(round(period / length), 1)
    tolerance = (0.5 if harmonic == 1 else 0.1) / span
    is_close = abs(harmonic / period - 1 / length) < tolerance
    return is_close and harmonic <= max(SEASONAL_HARMONIC_COUNTS)


def _build_polynomials(times: Float64Vector, degree: int) -> Float64Matrix:
    scaled_times = 2 * (times - times.min()) / max(np.ptp(times), 1) - 1
    return legvander(scaled_times, degree).T[1:].astype(np.float64, copy=False)


def _build_harmonics(
    times: Float64Vector, period: float, is_modulated: bool, count: int
) -> Float64Matrix:
    """Return the cosine and sine of each harmonic; if `is_modulated`, also times the time."""
    fundamental = np.exp(2j * np.pi * (times % period / period))
    functions = np.empty((count, 4 if is_modulated else 2, len(times)))
    harmonic = np.ones_like(fundamental)
    for rows in functions:
        harmonic *= fundamental
        rows[0], rows[1] = harmonic.real, harmonic.imag
    if is_modulated:
        np.multiply(functions[:, :2], _build_polynomials(times, 1), out=functions[:, 2:])
    return functions.reshape(-1, len(times))


def _build_indicators(codes: Int64Vector, count: int) -> Float64Matrix:
    return np.equal.outer(np.arange(count), codes).astype(float)


def _compute_phases(timeline: Timeline, period: float) -> Int64Vector:
    """Return the number of whole steps of each row since the start of its period."""
    # The offset keeps a reading that is slightly early in its own step.
    return (np.floor(timeline.clock_times + 0.25) % period).astype(np.int64)


def _has_weekends(timeline: Timeline) -> bool:
    return bool(np.ptp(timeline.times) >= timeline.seasonal_periods["week"])


def _compute_working_day_phases(timeline: Timeline) -> Int64Vector:
    """Return the phase of the day from Monday to Friday, and -1 at weekends."""
    day_length = timeline.seasonal_periods["day"]
    is_working_day = _compute_phases(timeline, 7 * day_length) < 5 * day_length
    return np.where(is_working_day, _compute_phases(timeline, day_length), -1)


def _build_steps(codes: Int64Vector, cuts: Int64Vector) -> Float64Matrix:
    return np.less_equal.outer(cuts, codes).astype(float)


def _build_interval(codes: Int64Vector, start: int, stop: int) -> Float64Matrix:
    return ((start <= codes) & (codes < stop))[None].astype(float)


def _build_unit_steps(unit_codes: Int64Vector, cut_indices: Int64Vector) -> Float64Matrix:
    """Return the indicator of the rows from each of `cut_indices` to the end of its unit."""
    unit_cuts = np.full(unit_codes.max() + 1, len(unit_codes))
    unit_cuts[unit_codes[cut_indices]] = cut_indices
    return (np.arange(len(unit_codes)) >= unit_cuts[unit_codes])[None].astype(float)
