"""Impulse responses of a structural vector autoregression (VAR).

Each Monte Carlo draw combines a contemporaneous DAG with a VAR sampled from its posterior under a
flat prior. The DAG determines the response at horizon 0, and the VAR propagates it. The VAR
includes every lagged coefficient, so links too weak to be detected still contribute.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from equiclass.designs.time_series.lag_matrix import LagCovariance
from equiclass.errors import InputError, build_unknown_name_error, validate_parameter
from equiclass.formats.output import Picture
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import compute_precision, solve_ridge
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.tables.column_types import parse_level_values

_DRAW_COUNT = 1000
"""Number of Monte Carlo draws per impulse response."""
_MAX_HORIZON = 1000
"""Maximum horizon, in time steps."""


class ImpulseResponse(NamedTuple):
    """The change in `outcome` after `cause` is raised, by 1 or by `contrast`, for one time step.

    Attributes
    ----------
    cause, outcome : str
        The names of the two series.
    values : tuple of float
        The posterior median response at each horizon, starting at 0.
    low, high : tuple of float
        The bounds of the equal-tailed credible interval at each horizon.
    confidence : float
        The probability mass of the intervals.
    contrast : tuple of str or None
        For a cause with named levels, the impulse is a change from the first to the second of
        these, which are its first and last levels. None for a numeric cause.
    outcome_levels : tuple of str or None
        The levels of an outcome that has named ones. With two, the response is the change in the
        probability of the second. With more, it is measured in steps of their order.
    """

    cause: str
    outcome: str
    values: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    confidence: float
    contrast: tuple[str, str] | None = None
    outcome_levels: tuple[str, ...] | None = None

    def __str__(self) -> str:
        from equiclass.views.time_series import format_impulse_response

        return format_impulse_response(self)

    def __repr__(self) -> str:
        return f"<ImpulseResponse of {self.outcome!r} to {self.cause!r}>"

    def plot(self) -> Picture:
        """Plot the response and its interval against the horizon.

        Returns
        -------
        Picture
            The plot.
        """
        from equiclass.views.impulse_response import plot_impulse_response

        return plot_impulse_response(self)


def estimate_impulse_response(
    dynamics: LagCovariance,
    posterior: DagPosterior,
    x: str,
    y: str,
    horizon: int,
    confidence: float,
    levels: Mapping[str, tuple[str, ...]],
) -> ImpulseResponse:
    """Return the response of `y` to an impulse in `x` at horizons 0 to `horizon`.

    `levels` has the levels of each binary or ordinal series.
    """
    names, (covariance, row_count) = posterior.names, dynamics
    for parameter, name in (("x", x), ("y", y)):
        if name not in names:
            raise build_unknown_name_error(name, names, parameter=parameter)
    validate_parameter("horizon", horizon, 0 <= horizon <= _MAX_HORIZON, f"in [0, {_MAX_HORIZON}]")
    validate_parameter("confidence", confidence, 0 < confidence < 1, "in (0, 1)")
    series_count, cause, rng = len(names), names.index(x), np.random.default_rng(0)
    scales = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(scales, scales)
    degrees_of_freedom = row_count - len(covariance) + series_count
    if degrees_of_freedom < series_count + 2 or np.linalg.eigvalsh(correlation)[0] < 1e-10:
        raise InputError(
            f"An impulse response needs a nonsingular covariance of {len(covariance):,} series and "
            f"lags, which {row_count:,.0f} rows do not give. Use fewer series or a smaller `lags=`."
        )
    lag_precision = compute_precision(correlation[series_count:, series_count:])
    slopes = correlation[:series_count, series_count:] @ lag_precision
    slope_factor = np.linalg.cholesky(lag_precision / row_count).T
    explained = slopes @ correlation[series_count:, :series_count]
    residual_covariance = correlation[:series_count, :series_count] - explained
    scatter_factor = np.linalg.cholesky(residual_covariance * row_count)
    trajectories = np.empty((_DRAW_COUNT, horizon + 1))
    draw_indices = rng.integers(len(posterior.is_compelled), size=_DRAW_COUNT)
    for trajectory, draw_index in zip(trajectories, draw_indices):
        bartlett_factor = _sample_bartlett_factor(series_count, degrees_of_freedom, rng)
        noise_factor = scatter_factor @ np.linalg.inv(bartlett_factor).T
        sampled_slopes = slopes + noise_factor @ rng.normal(size=slopes.shape) @ slope_factor
        state = np.zeros(slopes.shape[1])
        state[:series_count] = _compute_contemporaneous_effects(
            noise_factor @ noise_factor.T, posterior, draw_index, cause
        )
        for step in range(horizon + 1):
            trajectory[step] = state[names.index(y)]
            state = np.append(sampled_slopes @ state, state[:-series_count])
    trajectories *= scales[names.index(y)] / scales[cause]
    cause_levels, outcome_levels = (_get_named_levels(levels, name) for name in (x, y))
    contrast = None
    if cause_levels is not None:
        contrast = cause_levels[0], cause_levels[-1]
        trajectories *= len(cause_levels) - 1
    tail_probability = (1 - confidence) / 2
    values, low, high = map(
        tuple, np.quantile(trajectories, [0.5, tail_probability, 1 - tail_probability], 0).tolist()
    )
    return ImpulseResponse(x, y, values, low, high, confidence, contrast, outcome_levels)


def _get_named_levels(levels: Mapping[str, tuple[str, ...]], name: str) -> tuple[str, ...] | None:
    """Return the levels of the series `name`, unless it is measured in its own numeric units."""
    if name in levels and parse_level_values(levels[name]) is None:
        return tuple(levels[name])
    return None


def _sample_bartlett_factor(
    series_count: int, degrees_of_freedom: float, rng: np.random.Generator
) -> Float64Matrix:
    """Sample the Cholesky factor of a standard Wishart matrix (Bartlett decomposition)."""
    diagonal = np.sqrt(rng.chisquare(degrees_of_freedom - np.arange(series_count)))
    factor: Float64Matrix = np.tril(rng.normal(size=(series_count, series_count)), -1)
    np.fill_diagonal(factor, diagonal)
    return factor


def _compute_contemporaneous_effects(
    noise_covariance: Float64Matrix, posterior: DagPosterior, draw_index: int, cause: int
) -> Float64Vector:
    """Return each series' slope on `cause`, adjusted for its parents in one draw.

    The parents of `cause` and the other exogenous series get a slope of 0.
    """
    directed_edges = posterior.draws.get_edges(draw_index)
    regressors = [cause, *directed_edges[directed_edges[:, 1] == cause, 0]]
    impact: Float64Vector = solve_ridge(
        noise_covariance[np.ix_(regressors, regressors)], noise_covariance[regressors]
    )[0]
    impact[[name in posterior.exogenous for name in posterior.names]] = 0.0
    impact[regressors] = np.arange(len(regressors)) == 0
    return impact
