"""A censored outcome as predicted by a Cox model of the whole follow-up.

Under proportional hazards, the events after the horizon also estimate the hazard ratios, so these
predictions give a more precise effect than the pseudo-outcomes of `censoring`.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from equiclass.effects.estimators.censoring import CoxModel, build_time_grid, find_grid_indices
from equiclass.effects.estimators.design import RegressionDesign
from equiclass.effects.estimators.inference import Estimator
from equiclass.effects.estimators.regression import InfluenceEstimate, OlsRegression
from equiclass.jit import BoolVector, Float64Matrix, Float64Vector

_PREDICTION_WEIGHT = 0.3
"""Weight of the prediction in its average with the pseudo-outcome.

If the model holds, a weight w gains a fraction w (2 - w) of the possible reduction in variance. If
it doesn't, the average has only a fraction w of its bias. With this weight, a 95% interval still
covers 92% under the worst undetected misfit, if the model halves the variance.
"""


class CensoredOutcome(NamedTuple):
    """The follow-up of each row, with NaN `times` if it is missing, and the outcome's definition.

    The outcome is the event by `horizon` or, if `is_restricted_mean`, the event-free fraction of
    the time until then. `censoring_terms` are complete covariates that the design lacks.
    """

    times: Float64Vector
    is_event: BoolVector
    horizon: float
    is_restricted_mean: bool
    censoring_terms: Float64Matrix


class HazardPrediction:
    """Each row's expected `outcome`, as `values`, given the standardised `terms`.

    The hazard ratios of `late_terms` may change at the horizon, where the follow-up is split.
    """

    def __init__(
        self,
        outcome: CensoredOutcome,
        terms: Float64Matrix,
        late_terms: Float64Matrix,
        weights: Float64Vector,
    ) -> None:
        is_observed, horizon = ~np.isnan(outcome.times), outcome.horizon
        times, is_event = np.nan_to_num(outcome.times), outcome.is_event & is_observed
        grid = np.union1d(build_time_grid(times, times.max()), [horizon])
        indices = np.where(is_observed, find_grid_indices(grid, times, is_event), -1)
        last_index, row_count = np.searchsorted(grid, horizon), len(times)
        is_late = (indices > last_index) & bool(len(late_terms))
        self._rows = rows = np.r_[:row_count, np.flatnonzero(is_late)]
        strata = (np.arange(len(rows)) >= row_count).astype(np.int64)
        is_split = is_late[rows] & (strata == 0)
        self._model = CoxModel(
            np.vstack([terms[:, rows], late_terms[:, rows] * strata]),
            strata,
            np.where(is_split, last_index, indices[rows]),
            is_event[rows] & ~is_split,
            weights[rows],
            len(grid),
        )
        # An event at a grid point changes the outcome from `offset` by the entry of `changes`.
        offset, changes = 0, (grid <= horizon) * 1.0
        if outcome.is_restricted_mean:
            counts, sums = (
                np.bincount(indices[is_event], values, len(grid))
                for values in (None, times[is_event])
            )
            mean_times = np.where(counts > 0, sums / counts.clip(1), grid)
            offset, changes = 1, changes * (mean_times / horizon - 1)
        coefficients = np.diff(changes, append=0)
        self._points = np.flatnonzero(coefficients)
        self._summands = coefficients[self._points, None] * self._model.predict_survival(
            self._points
        )
        self.values: Float64Vector = offset + changes[0] + self._summands.sum(0)

    def compute_influence(self, row_weights: Float64Vector) -> Float64Vector:
        """Return each row's influence on `row_weights @ values`, through the fitted model."""
        influence = self._model.compute_influence(self._points, -self._summands * row_weights)
        return np.asarray(np.bincount(self._rows, influence), float)

    def apply_estimator(self, estimator: Estimator, design: RegressionDesign) -> InfluenceEstimate:
        """Return the estimate for the weighted average of `values` and the outcome of `design`."""
        outcome = design.outcome + _PREDICTION_WEIGHT * (self.values - design.outcome)
        estimate, noise = estimator(replace(design, outcome=outcome)), []
        for item in estimate.noise:
            if item.outcome_weights is not None:
                influence = np.array([*map(self.compute_influence, item.outcome_weights)])
                item = item._replace(products=item.products + _PREDICTION_WEIGHT * influence)
            noise.append(item)
        return estimate._replace(noise=tuple(noise))

    def compute_fit_p_value(self, design: RegressionDesign, terms: Float64Matrix) -> float:
        """Test that `values` and the pseudo-outcome of `design` have equal slopes on `terms`.

        This is Hausman's test, given the controls of `design`.
        """
        fit = OlsRegression(design.controls, design, design.sampling_weights)
        weights = fit.compute_residuals(terms) * design.row_weights
        products = weights * fit.compute_residuals(design.outcome - self.values)
        influence = products - [*map(self.compute_influence, weights)]
        if design.clusters:
            influence = np.array([np.bincount(design.clusters[0].codes, row) for row in influence])
        slopes, _, rank, _ = np.linalg.lstsq(influence @ influence.T, products.sum(1), 1e-10)
        return float(chdtrc(rank, slopes @ products.sum(1)))
