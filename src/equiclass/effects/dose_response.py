"""Dose-response curves: the mean outcome if a numeric cause were set to each of several values."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from equiclass.effects import messages
from equiclass.effects.estimand import Estimand
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.numeric_cause import MAX_UNSUPPORTED_FRACTION, resolve_doses
from equiclass.effects.output import EstimateOutput
from equiclass.effects.query import EffectQuery, GraphSource
from equiclass.effects.results import Effect
from equiclass.formats.data_frames import build_data_frame
from equiclass.formats.output import Picture

if TYPE_CHECKING:
    import pandas  # type: ignore[import-untyped, unused-ignore]


@dataclass(frozen=True, repr=False)
class DoseResponse(EstimateOutput):
    """The mean outcome if the cause were set to each dose, over all candidate graphs.

    Attributes
    ----------
    cause, outcome : str
        The names of the two variables.
    meaning : str
        A description of the estimand.
    doses : tuple of float
        The distinct values of the cause, in ascending order.
    values : tuple of float
        The mean outcome at each dose, averaged over the graphs by their weights.
    low, high : tuple of float
        A pointwise band that covers both sampling error and uncertainty about the graph.
    supported : tuple of bool
        Whether each dose is probable enough, given the covariates, for at least 90% of the rows.
    identified : bool
        Whether the graphs agree at every dose.
    confidence : float
        The confidence level of the band.
    adjustment : tuple of str or None
        The adjustment set of the most probable estimate; None if no graph has a causal path.
    undecided : tuple of str
        The variables whose causal order relative to `cause` would identify the curve.
    notes : tuple of str
        The assumptions, and caveats on the estimation.
    """

    cause: str
    outcome: str
    meaning: str
    doses: tuple[float, ...]
    values: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    supported: tuple[bool, ...]
    identified: bool
    confidence: float
    adjustment: tuple[str, ...] | None
    undecided: tuple[str, ...]
    notes: tuple[str, ...]

    def to_frame(self) -> pandas.DataFrame:
        """Return the curve as a data frame.

        Returns
        -------
        pandas.DataFrame
            One row per dose, with the columns dose, value, low, high and supported.

        Raises
        ------
        InputError
            If pandas is not installed.
        """
        rows = zip(self.doses, self.values, self.low, self.high, self.supported)
        return build_data_frame(("dose", "value", "low", "high", "supported"), rows)

    def plot(self) -> Picture:
        """Plot the curve inside its band, with an open circle at each unsupported dose.

        Returns
        -------
        Picture
            An SVG picture, which a notebook displays.
        """
        from equiclass.views.dose_response import plot_dose_response

        return plot_dose_response(self)

    def __str__(self) -> str:
        from equiclass.views.dose_response import format_dose_response

        return format_dose_response(self)

    def __repr__(self) -> str:
        return f"<DoseResponse of {self.outcome!r} to {self.cause!r}: {len(self.doses):,} doses>"

    def _repr_html_(self) -> str:
        from equiclass.views.notebook import render_dose_response

        return render_dose_response(self)


def estimate_curve(
    graph_source: GraphSource, data: EstimationData, estimand: Estimand, confidence: float
) -> DoseResponse:
    """Return the curve of `estimand`, with each dose pooled over the graphs like an effect."""
    doses = tuple(sorted(set(resolve_doses(data.require_store(), estimand))))
    data = replace(data)  # the fits that a copy caches are released with it
    points = [
        EffectQuery(
            data, estimand._replace(doses=doses, dose_index=index), confidence
        ).estimate_effect(graph_source)
        for index in range(len(doses))
    ]
    estimates = [e for point in points for e in point.possibilities if e.adjustment is not None]
    is_identified = all(point.identified for point in points)
    supported = tuple(map(_is_supported, points))
    notes = [point.assumptions for point in points if is_identified and point.assumptions]
    if unsupported := tuple(np.compress(np.logical_not(supported), doses).tolist()):
        notes.append(str(messages.UnsupportedDoses(estimand.cause, unsupported)))
    notes += [note for point in points for note in point.notes]
    return DoseResponse(
        cause=estimand.cause,
        outcome=estimand.outcome,
        meaning=estimand.meaning,
        doses=doses,
        values=tuple(point.mean for point in points),
        low=tuple(point.interval[0] for point in points),
        high=tuple(point.interval[1] for point in points),
        supported=supported,
        identified=is_identified,
        confidence=confidence,
        adjustment=max(estimates, key=lambda e: e.weight).adjustment if estimates else None,
        undecided=_list_distinct(name for point in points for name in point.undecided),
        notes=_list_distinct(notes),
    )


def _is_supported(point: Effect) -> bool:
    return all(e.unsupported_fraction <= MAX_UNSUPPORTED_FRACTION for e in point.possibilities)


def _list_distinct(items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(items))
