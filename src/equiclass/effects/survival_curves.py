"""Survival curves at two values of a cause, adjusted for confounding and censoring."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import scipy

from equiclass.effects import messages
from equiclass.effects.encoding import ColumnEncoder
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.estimators.scales import NotEstimableError
from equiclass.effects.numeric_cause import MAX_UNSUPPORTED_FRACTION, resolve_doses
from equiclass.effects.output import EstimateOutput
from equiclass.effects.query import EffectQuery, GraphSource
from equiclass.effects.results import Effect
from equiclass.effects.total_effect import read_graph_and_table
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import validate_parameter
from equiclass.formats.data_frames import build_data_frame
from equiclass.formats.output import PathLike, Picture
from equiclass.graphs.graph import Graph
from equiclass.input_types import GroupColumns, TableLike
from equiclass.jit.blas import limit_blas_threads
from equiclass.tables.column_types import ColumnTypes

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]

_DEFAULT_TIME_COUNT = 10
"""Number of equally spaced times on a curve by default."""
_DEFAULT_END_QUANTILE = 0.9
"""Quantile of the follow-up at which the default times end."""
_MAX_TIME_COUNT = 100
"""Maximum number of times on a curve."""


@dataclass(frozen=True, repr=False)
class SurvivalCurves(EstimateOutput):
    """The probability of no event by each time, if the cause were set to each of two values.

    Attributes
    ----------
    cause, outcome, event : str
        The names of the cause, the time column and the event column.
    levels : tuple of str
        The reference and treatment values of the cause.
    times : tuple of float
        The distinct times, in ascending order.
    values : tuple of tuple of float
        For each level, the survival probability at each time, averaged over the graphs.
    low, high : tuple of tuple of float
        For each level, a pointwise band that covers sampling error and uncertainty about the graph.
    identified : bool
        Whether the graphs agree at every time.
    confidence : float
        The confidence level of the bands.
    adjustment : tuple of str or None
        The adjustment set of the most probable estimate; None if no graph has a causal path.
    notes : tuple of str
        The assumptions, and caveats on the estimation.
    """

    cause: str
    outcome: str
    event: str
    levels: tuple[str, ...]
    times: tuple[float, ...]
    values: tuple[tuple[float, ...], ...]
    low: tuple[tuple[float, ...], ...]
    high: tuple[tuple[float, ...], ...]
    identified: bool
    confidence: float
    adjustment: tuple[str, ...] | None
    notes: tuple[str, ...]

    def to_frame(self) -> pandas.DataFrame:
        """Return the curves as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per level and time, with the columns level, time, survival, low and high.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        rows = (
            (level, *point)
            for level, *series in zip(self.levels, self.values, self.low, self.high)
            for point in zip(self.times, *series)
        )
        return build_data_frame(("level", "time", "survival", "low", "high"), rows)

    def plot(self) -> Picture:
        """Plot both curves with their bands.

        Returns
        -------
        Picture
            An SVG picture, which a notebook displays.
        """
        from equiclass.views.survival_curves import plot_survival_curves

        return plot_survival_curves(self)

    def __str__(self) -> str:
        from equiclass.views.survival_curves import format_survival_curves

        return format_survival_curves(self)

    def __repr__(self) -> str:
        return f"<SurvivalCurves of {self.outcome!r} by {self.cause!r}: {len(self.times)} times>"

    def _repr_html_(self) -> str:
        from equiclass.views.notebook import render_survival_curves

        return render_survival_curves(self)


def build_curves_estimand(
    encoder: ColumnEncoder, x: str, y: str, contrast: Sequence[object] | None
) -> Estimand:
    """Return the estimand of the curves; a numeric `x` is compared at its quartiles by default."""
    if contrast is None and (levels := encoder.levels.get(encoder.build_estimand(x, y).cause)):
        contrast = levels[0], levels[-1]
    estimand = encoder.build_estimand(x, y, ("25%", "75%") if contrast is None else contrast)
    validate_parameter("y", y, estimand.event is not None, "a time column of `survival=`")
    return estimand


def has_requested_points(
    curves: SurvivalCurves, times: Iterable[float] | None, confidence: float
) -> bool:
    """Return whether `curves` has the `confidence`, and the `times` unless they are None."""
    is_match = times is None or tuple(_parse_times(times)) == curves.times
    return is_match and curves.confidence == confidence


def estimate_curves(
    graph_source: GraphSource,
    data: EstimationData,
    estimand: Estimand,
    times: Iterable[float] | None,
    confidence: float,
) -> SurvivalCurves:
    """Return the curves of `estimand`, with each point pooled over the graphs like an effect."""
    assert estimand.event is not None
    data = data.with_design_cache()
    store, points, failures = data.require_store(), dict[float, list[Effect]](), {}
    for time in _select_times(data, estimand, times):
        time_data = replace(data)  # the fits that a copy caches are released with it
        try:
            points[time] = [
                EffectQuery(
                    time_data, estimand._replace(horizon=time, dose_index=index), confidence
                ).estimate_effect(graph_source)
                for index in range(2)
            ]
        except NotEstimableError as error:
            if times is not None:
                raise
            failures[time] = error
    if not points:
        raise failures[max(failures)]
    risks = [risk for pair in points.values() for risk in pair]
    estimates = [e for risk in risks for e in risk.possibilities if e.adjustment is not None]
    is_identified = all(risk.identified for risk in risks)
    notes = [risk.assumptions for risk in risks if is_identified and risk.assumptions]
    notes += [note for risk in risks[-2:] for note in risk.notes]
    if failures:
        notes.append(str(messages.OmittedTimes(tuple(failures), failures[max(failures)])))
    doses = resolve_doses(store, estimand)
    for dose, risk in zip(doses, risks[-2:]):
        fraction = max(estimate.unsupported_fraction for estimate in risk.possibilities)
        if fraction > MAX_UNSUPPORTED_FRACTION:
            notes.append(str(messages.UnsupportedDose(estimand.cause, dose, fraction)))
    values, low, high = zip(*(_build_curve(risks[index::2]) for index in range(2)))
    return SurvivalCurves(
        cause=estimand.cause,
        outcome=estimand.outcome,
        event=estimand.event,
        levels=estimand.contrast or tuple(f"{dose:g}" for dose in doses),
        times=tuple(points),
        values=values,
        low=low,
        high=high,
        identified=is_identified,
        confidence=confidence,
        adjustment=max(estimates, key=lambda e: e.weight).adjustment if estimates else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _select_times(
    data: EstimationData, estimand: Estimand, times: Iterable[float] | None
) -> list[float]:
    if times is None:
        follow_up = data.require_store().table.follow_up[estimand.outcome]
        end = np.nanquantile(follow_up.times, _DEFAULT_END_QUANTILE) or np.nanmax(follow_up.times)
        step = float(f"{end / _DEFAULT_TIME_COUNT:.2g}")
        return [float(f"{step * (index + 1):.6g}") for index in range(_DEFAULT_TIME_COUNT)]
    return _parse_times(times)


def _parse_times(times: Iterable[float]) -> list[float]:
    values = list(times) if isinstance(times, Iterable) and not isinstance(times, str) else []
    is_valid = 0 < len(values) <= _MAX_TIME_COUNT
    validate_parameter("times", times, is_valid, f"a list of 1 to {_MAX_TIME_COUNT} times")
    return sorted({ColumnEncoder.parse_horizon("times", value) for value in values})


def _build_curve(risks: Sequence[Effect]) -> tuple[tuple[float, ...], ...]:
    """Return the nonincreasing survival probabilities, and a band that contains them."""
    values, high, low = 1 - np.array([(risk.mean, *risk.interval) for risk in risks]).T
    values = scipy.optimize.isotonic_regression(values, increasing=False).x
    series = values, np.minimum(low, values), np.maximum(high, values)
    return tuple(tuple(items.clip(0, 1).tolist()) for items in series)


@limit_blas_threads()
def estimate_survival_curves(
    graph: Graph | EquivalenceClass | PathLike,
    data: TableLike,
    x: str,
    y: str,
    *,
    survival: Mapping[str, str],
    contrast: Sequence[object] | None = None,
    times: Iterable[float] | None = None,
    confidence: float = 0.95,
    group: GroupColumns | None = None,
    experiment: str | None = None,
    targets: Mapping[str, Sequence[str]] | PathLike | None = None,
    weights: str | None = None,
    types: ColumnTypes | None = None,
    reading: Mapping[str, object] | None = None,
) -> SurvivalCurves:
    """Estimate the survival curves at two values of `x`, under a graph that is assumed true.

    Parameters
    ----------
    graph : Graph, EquivalenceClass, str or path
        The graph, as for `effect`.
    data : data frame, mapping, array or path
        The table, in any form that `discover` accepts.
    x : str
        The cause.
    y : str
        A time column of `survival`.
    survival : mapping of str to str
        For each time column, the column that is 1 for an event and 0 for censoring.
    contrast : sequence of two values, optional
        The values of `x`; by default its first and last levels, or the quartiles of a number.
    times : sequence of float, optional
        The positive times. The default is 10 times up to about the 90% quantile of the follow-up.
    confidence : float, default 0.95
        The confidence level of the bands, in (0, 1).
    group : str or list of str, default None
        The column of group labels. Standard errors are clustered by group.
    experiment : str, default None
        The column of experiment labels. Requires `targets`.
    targets : mapping or path, default None
        The intervention targets of each experiment label; empty for a control.
    weights : str, default None
        The column of sampling weights, which must be positive.
    types : mapping, default None
        The types of the columns, as for `effect`.
    reading : mapping, default None
        Options for reading the table, such as `separator`.

    Returns
    -------
    SurvivalCurves
        The survival probability at each time and value of `x`, with a band.

    Raises
    ------
    InputError
        If an argument is invalid, or if the curves are not identified or not estimable.

    Examples
    --------
    >>> import equiclass as eq
    >>> import numpy as np
    >>> time, end = np.random.default_rng(0).exponential(size=(2, 4000))
    >>> x = np.random.default_rng(1).integers(2, size=4000)
    >>> time /= 1 + x
    >>> data = {"X": x, "T": np.minimum(time, end), "died": time <= end}
    >>> curves = eq.estimate_survival_curves("X -> T", data, "X", "T", survival={"T": "died"})
    >>> curves.levels, curves.values[0][-1] > curves.values[1][-1]
    (('0', '1'), True)
    """
    assumed_graph, estimation_data = read_graph_and_table(
        graph, data, group, experiment, targets, types, reading, weights, survival
    )
    estimand = build_curves_estimand(estimation_data.encoder, x, y, contrast)
    curves = estimate_curves(assumed_graph, estimation_data, estimand, times, confidence)
    return replace(curves, notes=(*curves.notes, *estimation_data.table_notes))
