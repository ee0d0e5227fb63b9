"""Pseudo-outcomes that replace a right-censored time in any estimator of a mean.

Each row's survival curve is predicted by a Cox model, and corrected by its martingale residuals,
weighted by the inverse probability of remaining uncensored under a second Cox model. The result has
the conditional mean of the uncensored outcome if either model is correct (Rubin and van der Laan
2007). It equals the outcome without censoring, and averages to Kaplan-Meier without covariates.
"""

from typing import NamedTuple

import numpy as np

from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.linalg import solve_ridge
from equiclass.tables.table import FollowUp

_MAX_INTERVAL_COUNT = 128
"""Maximum number of intervals into which the time up to the horizon is divided."""
_MIN_UNCENSORED_PROBABILITY = 0.02
"""Probability of remaining uncensored at which the inverse weights are truncated."""
_RIDGE_PER_TERM = 0.1
"""L2 penalty on each standardised log hazard ratio, per term of the model."""


class PseudoOutcomes(NamedTuple):
    """Each row's `risk` and `restricted_mean`, and its probability of follow-up to the horizon."""

    risk: Float64Vector
    restricted_mean: Float64Vector
    uncensored_probability: Float64Vector


class CoxModel:
    """A stratified Cox model of the exits `is_event` at the grid points `indices` (Breslow ties).

    A row is at risk up to and including its index, which may be -1. `terms` must be standardised.
    """

    def __init__(
        self,
        terms: Float64Matrix,
        strata: Int64Vector,
        indices: Int64Vector,
        is_event: BoolVector,
        weights: Float64Vector,
        point_count: int,
    ) -> None:
        self._strata, self._shape = strata, (int(strata.max()) + 1, point_count + 1)
        self._cells = strata * self._shape[1] + indices + 1
        self._terms, self._is_event, self._weights = terms, is_event, weights
        event_counts = self._sum_by_cell(weights * is_event)
        self.slopes, ridge = np.zeros(len(terms)), _RIDGE_PER_TERM * len(terms)
        for _ in range(30):
            self._hazard_ratios = np.exp((self.slopes @ terms).clip(-20, 20))
            risks = weights * self._hazard_ratios
            totals = self._sum_over_risk_sets(risks).clip(1e-300)
            self._baseline = event_counts / totals
            if not len(terms):
                break
            expected = risks * self._baseline.cumsum(1).ravel()[self._cells]
            means = np.array(
                [(self._sum_over_risk_sets(risks * t) / totals).ravel() for t in terms]
            )
            information = (terms * expected) @ terms.T - (means * event_counts.ravel()) @ means.T
            gradient = terms @ (weights * is_event - expected) - ridge * self.slopes
            self._information, self._means, self._totals = information, means, totals
            step = solve_ridge(information, gradient, ridge)
            if (max_step := np.abs(step).max()) < 1e-4:
                break
            self.slopes += step / max(1, 2 * max_step)

    def _sum_by_cell(self, values: Float64Vector) -> Float64Matrix:
        sums = np.bincount(self._cells, values, self._shape[0] * self._shape[1])
        return np.asarray(sums, float).reshape(self._shape)

    def _sum_over_risk_sets(self, values: Float64Vector) -> Float64Matrix:
        return self._sum_by_cell(values)[:, ::-1].cumsum(1)[:, ::-1]

    def predict_hazards(self, index: int) -> Float64Vector:
        """Return each row's probability of an exit at the grid point `index`, if it is at risk."""
        hazards: Float64Vector = self._baseline[self._strata, index + 1] * self._hazard_ratios
        return hazards.clip(max=1.0)

    def predict_survival(self, points: Int64Vector) -> Float64Matrix:
        """Return the probability of no exit up to the grid indices `points`, in stratum 0."""
        hazard_ratios = self._hazard_ratios[self._strata == 0]
        survival: Float64Matrix = np.exp(
            -np.outer(self._baseline[0].cumsum()[points + 1], hazard_ratios)
        )
        return survival

    def compute_influence(self, points: Int64Vector, gradient: Float64Matrix) -> Float64Vector:
        """Return each row's influence on a function of the cumulative hazards at `points`.

        `gradient` has the shape of `predict_survival(points)`. The model must have terms.
        """
        baseline, ratios, is_predicted = self._baseline, self._hazard_ratios, self._strata == 0
        point_gradient, row_gradient = np.zeros_like(baseline), np.zeros_like(ratios)
        point_gradient[0, points + 1] = gradient @ ratios[is_predicted]
        row_gradient[is_predicted] = baseline[0].cumsum()[points + 1] @ gradient
        hazard_gradient = point_gradient[:, ::-1].cumsum(1)[:, ::-1] * (baseline > 0)
        slope_gradient = self._terms @ (row_gradient * ratios)
        slope_gradient -= self._means @ (hazard_gradient * baseline).ravel()
        direction = solve_ridge(
            self._information, slope_gradient, _RIDGE_PER_TERM * len(self._terms)
        )

        def integrate_martingales(integrand: Float64Matrix) -> Float64Vector:
            expected = ratios * (integrand * baseline).cumsum(1).ravel()[self._cells]
            integrals: Float64Vector = self._is_event * integrand.ravel()[self._cells] - expected
            return integrals

        mean_directions = (direction @ self._means).reshape(self._shape)
        influence = integrate_martingales(hazard_gradient / self._totals - mean_directions)
        influence += direction @ self._terms * integrate_martingales(np.ones(self._shape))
        return self._weights * influence


def build_time_grid(times: Float64Vector, end: float) -> Float64Vector:
    """Return 0, `end`, and evenly ranked `times` between them."""
    grid = np.unique(np.r_[0.0, times[times < end], end])
    ranks = np.linspace(0, len(grid) - 1, _MAX_INTERVAL_COUNT + 1).round()
    points: Float64Vector = grid[np.unique(ranks).astype(int)]
    return points


def find_grid_indices(
    grid: Float64Vector, times: Float64Vector, is_event: BoolVector
) -> Int64Vector:
    """Return the index of the next point of `grid` for an event, and of the nearest otherwise."""
    # Rounding a censoring to the nearest point preserves the mean time at risk.
    nearest = np.searchsorted(grid[:-1] + np.diff(grid) / 2, times)
    return np.where(is_event, np.searchsorted(grid, times), nearest)


def compute_pseudo_outcomes(
    follow_up: FollowUp,
    horizon: float,
    terms: Float64Matrix,
    strata: Int64Vector,
    weights: Float64Vector,
) -> PseudoOutcomes:
    """Return the pseudo-outcomes at `horizon`, given standardised `terms` and `strata` codes.

    An event precedes a censoring at the same time. With competing events, which have a third Cox
    model, the risk is the cumulative incidence (Aalen and Johansen 1978).
    """
    times, grid = follow_up.times, build_time_grid(follow_up.times, horizon)
    is_event, is_competing = (mask & (times <= horizon) for mask in follow_up[1:])
    is_exit = is_event | is_competing
    indices = find_grid_indices(grid, times, is_exit)
    event_model = CoxModel(terms, strata, indices, is_event, weights, len(grid))
    is_censored = ~is_exit & (times < horizon)
    censoring_model = CoxModel(terms, strata, indices - is_exit, is_censored, weights, len(grid))
    competing_model = None
    if is_competing.any():
        competing_model = CoxModel(terms, strata, indices, is_competing, weights, len(grid))
    # `unobserved` is the pseudo-outcome of being at risk, less the inverse weight of a row that is.
    unobserved, risk, lost_time = np.zeros((3, len(times)))
    uncensored, inverse_weights = np.ones((2, len(times)))
    last_indices = np.where(is_exit, indices, len(grid))
    for index, point in enumerate(grid):
        if index:
            uncensored *= 1 - censoring_model.predict_hazards(index - 1)
            new_weights = (indices >= index) / uncensored.clip(_MIN_UNCENSORED_PROBABILITY)
            is_open = last_indices >= index
            unobserved += (inverse_weights - new_weights) * is_open
            np.copyto(inverse_weights, new_weights, where=is_open)
        events = unobserved * event_model.predict_hazards(index)
        risk += events
        lost_time += events * (horizon - point)
        if competing_model is not None:
            events += unobserved * competing_model.predict_hazards(index)
        unobserved -= events
    risk += is_event * inverse_weights
    lost_time += is_event * inverse_weights * (horizon - times)
    return PseudoOutcomes(risk, horizon - lost_time, uncensored)
