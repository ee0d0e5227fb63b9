"""The lag matrix: one row per time step, and one column per series and lag.

Column `lag * series_count + v` holds series `v` at that lag, so the contemporaneous columns come
first. Unit effects and deterministic terms are removed from every column.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MAX_BASELINE_TERM_COUNT,
    MAX_CANDIDATE_LAG,
    MAX_LAG_SELECTION_COLUMN_COUNT,
    MAX_LEVEL_SHIFT_COUNT,
    MAX_STEP_SERIES_CHANGE_FRACTION,
    MAX_TERM_SELECTION_LAG,
    MIN_LAG_RETAINED_ROW_FRACTION,
    ROWS_PER_TERM_SELECTION_LAG,
)
from equiclass.designs.time_series import messages
from equiclass.designs.time_series.baseline import Baseline, Term, build_unit_baseline
from equiclass.designs.time_series.panel_bias import PanelCorrection, correct_nickell_bias
from equiclass.designs.time_series.regimes import (
    Regimes,
    add_regime_effects,
    build_regimes,
    estimate_regime_effects,
    select_large_regimes,
)
from equiclass.designs.time_series.series_exclusion import (
    find_calendar_columns,
    find_shifted_copies,
    find_sparse_series,
    find_unadjustable_series,
    is_unordered,
)
from equiclass.designs.time_series.stepwise_links import (
    find_robust_links,
    select_confounding_terms,
    select_lag_order,
)
from equiclass.designs.time_series.term_selection import SelectedTerm, TermSelection, select_terms
from equiclass.designs.time_series.timeline import Timeline
from equiclass.designs.time_series.volatility import compute_volatility_inflation
from equiclass.designs.time_series.windows import (
    LagWindows,
    Windows,
    build_lag_windows,
    compute_innovations,
    gather_windows,
)
from equiclass.errors import InputError
from equiclass.graphs.unrolled import format_lagged_name
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.column_types import parse_level_values
from equiclass.tables.marginals import compute_normal_scores, is_heavy_tailed
from equiclass.tables.messages import IncompleteRows
from equiclass.tables.prepare import MIN_ROW_COUNT, check_usable
from equiclass.tables.table import RowLabels, Table

_TIME_BLOCK_COUNT = 20
"""The number of time blocks to resample."""
_MIN_RESAMPLED_UNIT_COUNT = 8
"""The fewest units to resample in place of time blocks."""


class LagCovariance(NamedTuple):
    """The covariance of the lag matrix's columns in original units, and its sample size.

    :meta private:
    """

    covariance: Float64Matrix
    effective_sample_size: float


class LagMatrix(NamedTuple):
    """A lag matrix and the preprocessing that produced it.

    Attributes
    ----------
    series_table : Table
        The input table without the excluded series.
    lagged_table : Table
        The lag matrix. Its `groups` are the blocks for resampling.
    max_lag : int
        The largest lag included.
    max_candidate_lag : int or None
        The largest lag that selection considered; None if the user specified `lags`.
    removed_terms : dict
        For each deterministic term removed, the series in which it is significant.
    relative_efficiency : ndarray of shape (series_count,)
        The effective sample size per row of `lagged_table`, in each series' regression.
    has_unit_effects : bool
        Whether each unit's mean was removed.
    is_rank_transformed : bool
        Whether the rank model applies, with continuous series as normal scores.
    lag_covariance : LagCovariance or None
        The input of impulse responses; None with unordered categories or too few complete rows.
    step : TimeStep
        The length of one time step.
    notes : tuple of Message
        The notes on the times, the usable rows and the limits of the baseline.
    regimes : Regimes or None
        The experiments, if there are any. `lagged_table` retains their effects.
    panel_correction : PanelCorrection or None
        The statistics of the correction of Nickell bias, if there are unit effects.
    trend_robust_links : frozenset of (int, int) or None
        If the data neither show nor exclude unit trends, the links that are significant with them,
        as (column of `lagged_table`, series) indices.
    """

    series_table: Table
    lagged_table: Table
    max_lag: int
    max_candidate_lag: int | None
    removed_terms: dict[Message, tuple[str, ...]]
    relative_efficiency: Float64Vector
    has_unit_effects: bool
    is_rank_transformed: bool
    lag_covariance: LagCovariance | None
    step: messages.TimeStep
    notes: tuple[Message, ...]
    regimes: Regimes | None = None
    panel_correction: PanelCorrection | None = None
    trend_robust_links: frozenset[tuple[int, int]] | None = None


@dataclass(frozen=True)
class _WindowFactory:
    """A builder of the lag windows and baselines of `table`, for any lag order.

    Terms are selected with at least `min_selection_lag` lags.
    """

    table: Table
    timeline: Timeline
    has_unit_effects: bool
    min_selection_lag: int = 1

    def build_windows(self, max_lag: int) -> LagWindows:
        return build_lag_windows(self.table, self.timeline, max_lag, self.has_unit_effects)

    def build_baseline(self, terms: Iterable[Term], lag_windows: LagWindows) -> Baseline:
        """Return the span of the unit effects, any regimes, and `terms`."""
        baseline = build_unit_baseline(lag_windows.unit_codes)
        baseline = add_regime_effects(baseline, self.table.experiments, lag_windows)
        return baseline.add_terms(terms, lag_windows)

    def adjust_windows(
        self, terms: Iterable[Term], lag_windows: LagWindows
    ) -> tuple[Windows, Float64Vector, PanelCorrection | None]:
        """Return the adjusted windows, each series' efficiency, and any Nickell bias correction."""
        baseline = self.build_baseline(terms, lag_windows)
        windows = baseline.compute_residuals(lag_windows.windows)
        inflation, correction = np.ones(len(self.table.names)), None
        if lag_windows.unit_codes.any():
            windows, correction = correct_nickell_bias(windows, baseline, lag_windows.times)
            inflation = correction.inflation
        residual_fraction = 1 - (baseline.parameter_count - 1) / len(lag_windows.times)
        return windows, max(residual_fraction, 0.01) / inflation, correction

    @cached_property
    def max_candidate_lag(self) -> int:
        """The largest lag, at least 1, within the limits on rows and columns."""
        row_counts = []
        for lag in range(1, MAX_CANDIDATE_LAG + 1):
            unit_sizes = np.bincount(self.timeline.unit_codes, self.timeline.history_lengths >= lag)
            row_counts.append(unit_sizes[unit_sizes > int(self.has_unit_effects)].sum())
        max_feasible_lag = sum(
            row_count >= max(MIN_LAG_RETAINED_ROW_FRACTION * row_counts[0], MIN_ROW_COUNT + lag)
            for lag, row_count in enumerate(row_counts, 1)
        )
        column_limit = MAX_LAG_SELECTION_COLUMN_COUNT // len(self.table.names) - 1
        return max(min(int(max_feasible_lag), column_limit), 1)

    def select_max_lag(self, terms: list[Term]) -> int:
        """Return the lag order of the series less `terms`."""
        if self.max_candidate_lag == 1:
            return 1
        lag_windows = self.build_windows(self.max_candidate_lag)
        windows, relative_efficiency, _ = self.adjust_windows(terms, lag_windows)
        max_lag = select_lag_order(windows, relative_efficiency)
        # A change of slope gives the pooled rows long lags that no regime has.
        masks = select_large_regimes(self.table.experiments, lag_windows)
        regime_lags = (select_lag_order(windows[..., mask], relative_efficiency) for mask in masks)
        return min(max_lag, max(regime_lags, default=max_lag))

    @cached_property
    def step_series_mask(self) -> BoolVector:
        """The series that are step functions, such as the indicator of a policy."""
        differences = np.diff(self.table.values[:, self.timeline.row_order])
        differences = differences[:, self.timeline.history_lengths[1:] > 0]
        change_counts = np.count_nonzero(np.abs(differences) > 0, axis=1)
        max_counts = MAX_STEP_SERIES_CHANGE_FRACTION * np.isfinite(differences).sum(1)
        is_step_series: BoolVector = change_counts <= np.maximum(max_counts, 1)
        return is_step_series

    @cached_property
    def _selection_windows(self) -> LagWindows:
        rows_per_unit = len(self.timeline.times) // (int(self.timeline.unit_codes.max()) + 1)
        lag_limit = min(self.max_candidate_lag, rows_per_unit // ROWS_PER_TERM_SELECTION_LAG)
        return self.build_windows(
            min(max(lag_limit, self.min_selection_lag), MAX_TERM_SELECTION_LAG)
        )

    @cached_property
    def term_selection(self) -> TermSelection:
        """The terms of the baseline. None is selected for a shift that a step series explains."""
        lag_windows = self._selection_windows
        step_functions = lag_windows.windows[:, self.step_series_mask]
        step_functions = step_functions.reshape(-1, len(lag_windows.times))
        initial = self.build_baseline((), lag_windows).add_functions(step_functions, False)
        return select_terms(self.timeline, lag_windows, initial)

    @cached_property
    def residual_windows(self) -> Windows:
        """The windows on which the terms were selected, less their baseline."""
        terms = [selected.term for selected in self.term_selection.selected]
        baseline = self.build_baseline(terms, self._selection_windows)
        return baseline.compute_residuals(self._selection_windows.windows)


def build_lag_matrix(table: Table, timeline: Timeline, lags: int | None, model: str) -> LagMatrix:
    """Return the lag matrix of `table`; if `lags` is None, select it from the data.

    Columns that are deterministic, redundant or too sparse, or cannot be adjusted, are excluded.
    """
    has_unit_effects = bool(timeline.unit_codes.any()) and _can_remove_unit_effects(timeline, lags)
    table = _exclude_series(table, find_calendar_columns(table, timeline))
    table = _exclude_series(table, find_shifted_copies(table, timeline, lags))
    table = _exclude_series(table, find_sparse_series(table, timeline, lags or 1, has_unit_effects))
    usable_timeline = timeline
    if has_unit_effects:  # the correction of Nickell bias needs complete rows
        is_complete = ~np.isnan(table.values).any(0)
        usable_timeline = timeline.restrict_history(is_complete[timeline.row_order])
    factory = _WindowFactory(table, usable_timeline, has_unit_effects)
    is_rank_transformed = model == "rank" or (model == "auto" and _has_heavy_tails(factory))
    if is_rank_transformed:
        # Transform all series or none: a linear relation does not survive transforming one side.
        scores = compute_normal_scores(table.values, table.level_counts == 0)
        factory = replace(factory, table=replace(table, values=scores))
    selected, inconclusive = factory.term_selection
    affected_names = {name for *_, mask in selected for name in compress(table.names, mask)}
    if reasons := find_unadjustable_series(
        table, factory.residual_windows, affected_names, has_unit_effects
    ):
        return build_lag_matrix(_exclude_series(table, reasons), timeline, lags, model)
    terms = [term for term, *_ in selected]
    lag_windows = factory.build_windows(lags or factory.select_max_lag(terms))
    has_omitted_lags = len(factory.residual_windows) <= min(
        lag_windows.max_lag, MAX_TERM_SELECTION_LAG
    )
    if has_omitted_lags and any(term.is_by_unit for term in terms):  # they imitate unit terms
        factory = replace(factory, min_selection_lag=lag_windows.max_lag)
        selected, inconclusive = factory.term_selection
        terms = [term for term, *_ in selected]
    adjustment = factory.adjust_windows(terms, lag_windows)
    if confounding := select_confounding_terms(
        inconclusive,
        adjustment[:2],
        lambda added_terms: factory.adjust_windows(terms + added_terms, lag_windows)[:2],
    ):
        terms += [term for term, *_ in confounding]
        lag_windows = factory.build_windows(lags or factory.select_max_lag(terms))
        adjustment = factory.adjust_windows(terms, lag_windows)
    (windows, relative_efficiency, panel_correction), max_lag = adjustment, lag_windows.max_lag
    robust_links = None
    unit_trend = messages.ByUnit(messages.Trend())
    if all(term.description != unit_trend for term in terms) and (
        unit_trends := [term for term, *_ in inconclusive if term.description == unit_trend]
    ):
        detrended = factory.adjust_windows(terms + unit_trends[:1], lag_windows)
        robust_links = find_robust_links(adjustment[:2], detrended[:2])
    linear_table, linear_windows = _decode_ordinal_columns(table), lag_windows
    linear_adjustment = windows, relative_efficiency
    if is_rank_transformed or linear_table is not table:
        linear_windows = replace(factory, table=linear_table).build_windows(max_lag)
        linear_adjustment = factory.adjust_windows(terms, linear_windows)[:2]
    regimes = None
    if table.experiments is not None:
        baseline = build_unit_baseline(lag_windows.unit_codes).add_terms(terms, lag_windows)
        regimes = build_regimes(table.experiments, linear_windows, baseline, linear_adjustment[0])
        windows = windows + estimate_regime_effects(regimes, lag_windows.windows)
    is_adjusted = has_unit_effects or bool(terms)
    return LagMatrix(
        table,
        _build_lagged_table(table, lag_windows, windows if is_adjusted else None),
        max_lag,
        None if lags else factory.max_candidate_lag,
        _group_terms(selected + confounding, table.names),
        relative_efficiency,
        has_unit_effects,
        is_rank_transformed,
        _compute_lag_covariance(linear_table, *linear_adjustment, lag_windows.missing_values),
        timeline.step,
        tuple(_iter_notes(factory, timeline, lag_windows)),
        regimes,
        panel_correction,
        robust_links,
    )


def _exclude_series(table: Table, reasons: dict[str, Message]) -> Table:
    """Return `table` without the columns in `reasons`, and without the notes on their values."""
    if not reasons:
        return table
    check_usable(table := table.exclude_columns(reasons))
    notes = [note for note in table.notes if not isinstance(note, IncompleteRows)]
    if table.has_missing_values:
        is_missing = np.isnan(table.values)
        names = tuple(compress(table.names, is_missing.any(1)))
        notes.append(IncompleteRows(int(is_missing.any(0).sum()), table.row_count, names))
    return replace(table, notes=tuple(notes))


def _has_heavy_tails(factory: _WindowFactory) -> bool:
    """Return whether a continuous series has heavy tails that its baseline does not explain.

    A level shift or unit trends can cause them, and would not be additive in normal scores.
    """
    is_heavy = is_heavy_tailed(factory.table.values) & (factory.table.level_counts == 0)
    if not is_heavy.any():
        return False
    # A few level shifts explain only as many large changes; more need no selection of terms.
    changes = np.diff(factory.table.values[is_heavy][:, factory.timeline.row_order])
    changes = np.abs(np.nan_to_num(changes[:, factory.timeline.history_lengths[1:] > 0]))
    ordinary_changes = np.sort(changes)[:, :-MAX_LEVEL_SHIFT_COUNT]
    signed_changes = np.hstack([ordinary_changes, -ordinary_changes])
    if signed_changes.shape[1] >= MIN_ROW_COUNT and is_heavy_tailed(signed_changes).any():
        return True
    return bool(is_heavy_tailed(factory.residual_windows[0, is_heavy]).any())


def _group_terms(
    terms: Iterable[SelectedTerm], names: tuple[str, ...]
) -> dict[Message, tuple[str, ...]]:
    """Map each distinct description of `terms` to the series that show such a term."""
    masks: dict[Message, BoolVector] = {}
    for term, _, series_mask in terms:
        masks[term.description] = masks.get(term.description, series_mask) | series_mask
    return {description: tuple(compress(names, mask)) for description, mask in masks.items()}


def _iter_notes(
    factory: _WindowFactory, timeline: Timeline, lag_windows: LagWindows
) -> Iterator[Message]:
    table = factory.table
    yield from timeline.notes
    if factory.has_unit_effects and table.has_missing_values:
        names = tuple(compress(table.names, np.isnan(table.values).any(1)))
        window_count = int(np.count_nonzero(timeline.history_lengths >= lag_windows.max_lag))
        yield messages.IncompleteWindows(names, len(lag_windows.times), window_count)
    if factory.step_series_mask.any() and not timeline.unit_codes.any():
        yield messages.RareChanges(tuple(compress(table.names, factory.step_series_mask)))
    if len(factory.term_selection.selected) == MAX_BASELINE_TERM_COUNT:
        yield messages.TermLimit(MAX_BASELINE_TERM_COUNT)


def _decode_ordinal_columns(table: Table) -> Table:
    """Return `table` with each ordinal column of numbers in its own units; or `table` itself."""
    values = table.values
    for name in table.ordinal:
        if (level_values := parse_level_values(table.levels[name])) is not None:
            v = table.get_column_index(name)
            values = values.copy() if values is table.values else values
            values[v] = np.interp(values[v], np.arange(len(level_values)), level_values)
    return table if values is table.values else replace(table, values=values)


def _build_lagged_table(
    table: Table, lag_windows: LagWindows, adjusted_windows: Windows | None
) -> Table:
    """Return the lag matrix as a table. Adjusted binary and ordinal series become numeric."""
    windows = gather_windows(table.values, lag_windows.row_indices)
    categorical_names = set(table.levels)
    if adjusted_windows is not None:
        categorical_names = {name for name in table.levels if is_unordered(table, name)}
        numeric_mask = [name not in categorical_names for name in table.names]
        windows[:, numeric_mask] = (adjusted_windows + lag_windows.missing_values)[:, numeric_mask]
    series_by_column = {
        format_lagged_name(name, lag): name for lag in range(len(windows)) for name in table.names
    }
    levels = {
        column: table.levels[name]
        for column, name in series_by_column.items()
        if name in categorical_names
    }
    return Table(
        tuple(series_by_column),
        np.ascontiguousarray(windows.reshape(len(series_by_column), -1)),
        levels,
        table.input_row_count,
        groups=_build_resampling_blocks(lag_windows.unit_codes),
        experiments=table.experiments and table.experiments.select_rows(lag_windows.row_indices[0]),
        threads=table.threads,
        ordinal=frozenset(column for column in levels if series_by_column[column] in table.ordinal),
    )


def _build_resampling_blocks(unit_codes: Int64Vector) -> RowLabels:
    """Return the resampling blocks: units, or contiguous time blocks if units are few."""
    codes, row_count = unit_codes, len(unit_codes)
    are_units = bool(unit_codes.max() + 1 >= _MIN_RESAMPLED_UNIT_COUNT)
    if not are_units:
        codes = np.arange(row_count) * min(_TIME_BLOCK_COUNT, row_count) // row_count
    labels = tuple(map(str, range(codes.max() + 1)))
    description = messages.ResamplingBlocks(len(labels), are_units)
    return RowLabels(str(description), codes.astype(np.int32), labels)


def _compute_lag_covariance(
    table: Table, windows: Windows, relative_efficiency: Float64Vector, missing_values: Windows
) -> LagCovariance | None:
    """Return the complete rows' covariance; None if too few, or a series is unordered."""
    if table.has_missing_values:
        windows = windows[..., np.isfinite(missing_values).all((0, 1))]
    series_count, row_count = windows.shape[1:]
    if row_count < MIN_ROW_COUNT or any(is_unordered(table, name) for name in table.names):
        return None
    volatility = compute_volatility_inflation(compute_innovations(windows))
    stacked = (windows * np.nanstd(table.values, 1)[:, None]).reshape(-1, row_count)
    inflation = 1.0
    if series_count > 1:
        inflation = float(volatility[~np.eye(series_count, dtype=bool)].mean())
    return LagCovariance(
        stacked @ stacked.T / row_count, float(row_count * relative_efficiency.min() / inflation)
    )


def _can_remove_unit_effects(timeline: Timeline, lags: int | None) -> bool:
    """Return whether some unit has two rows with a full lag history, as demeaning needs.

    If none has, raise `InputError` unless `lags` is 1.
    """
    if np.bincount(timeline.unit_codes, timeline.history_lengths >= (lags or 1)).max() > 1:
        return True
    if lags is None or lags > 1:
        wave_count = int(timeline.history_lengths.max()) + 1
        advice = "If the first wave accounts for such differences, give `lags=1`."
        if wave_count > 2:
            advice = f"Give `lags={wave_count - 2}` or fewer."
        raise InputError(
            f"With {wave_count} waves in a row, stable differences between units can't be "
            f"separated from the effects of their past. {advice}",
            parameter="lags",
            value=lags,
        )
    return False
