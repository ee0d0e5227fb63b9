"""Correction of the bias of the within estimator in short panels (Nickell 1981).

A unit's mean contains its later noise, so the demeaned lags are correlated with the demeaned noise.
That correlation is a function of the coefficients. The consistent estimate is the fixed point:
the coefficients that imply the observed least-squares estimate (Bun and Carree 2005).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equiclass.constants import LONG_PANEL_ROW_COUNT, MIN_UNIT_TERM_PARENT_Z_SQUARED
from equiclass.designs.time_series.baseline import Baseline
from equiclass.designs.time_series.volatility import compute_volatility_inflation
from equiclass.designs.time_series.windows import Windows
from equiclass.jit import BoolMatrix, Float64Matrix, Float64Tensor, Float64Vector, Int64Vector
from equiclass.linalg import add_ridge, compute_pseudoinverse, solve_ridge

_MAX_TIME_DISTANCE = 50
"""The largest distance, in steps, between two rows that contributes to the bias."""
_MAX_ITERATION_COUNT = 100
"""The limit on fixed-point iterations."""
_MAX_FOLD_COUNT = 20
"""The largest number of jackknife folds."""
_PATH_POSITIONS = np.linspace(0, 1.25, 11)
"""The slopes at which two baselines are compared: 0 is the larger one's, and 1 the null's."""
_REPLICATE_COUNT_RANGE = 64, 256
"""The smallest and the largest number of bootstrap replicates."""
_REPLICATE_CELL_COUNT = 2**19
"""The number of entries of all replicates, which sets their number within that range."""


class PanelMoments(NamedTuple):
    """The statistics of a demeaned panel.

    `scatter` holds the cross-products of the stacked columns. `weights[d]` sums the entries of the
    unit terms' projection matrix for rows `d` steps apart. `degrees_of_freedom` is the number of
    rows minus the rank of that projection.
    """

    scatter: Float64Matrix
    weights: Float64Vector
    degrees_of_freedom: int


class PanelCorrection(NamedTuple):
    """The uncorrected `moments`, and the mean variance `inflation` in each series' regression."""

    moments: PanelMoments
    inflation: Float64Vector


class CorrectionReplicates(NamedTuple):
    """The corrected `scatter` of the stacked columns, and paired draws of its sampling error.

    `corrected_errors` are those of the correction. `nominal_errors` are the Wishart errors that a
    test on independent rows assumes, from the same random numbers. Both have shape (column_count,
    column_count, replicate_count).
    """

    scatter: Float64Matrix
    corrected_errors: Float64Tensor
    nominal_errors: Float64Tensor

    def compute_inflation(self, x: int, y: int, given: Sequence[int]) -> float:
        """Return the ratio, at least 1, of the mean squared errors of a partial covariance.

        It depends on `given`: the correction adds error to the slope on a persistent series'
        level, and little to the slope on its changes.
        """
        rows = self.scatter[list(given)]
        slopes = np.linalg.lstsq(rows[:, list(given)], rows[:, [x, y]])[0]
        weights = np.outer(*np.vstack([np.ones(2), -slopes]).T)
        block = np.ix_([x, *given], [y, *given])
        corrected, nominal = (
            float(np.square(np.tensordot(weights, errors[block])).sum())
            for errors in (self.corrected_errors, self.nominal_errors)
        )
        return max(corrected / nominal, 1.0) if nominal else 1.0


def correct_nickell_bias(
    windows: Windows, baseline: Baseline, times: Float64Vector
) -> tuple[Windows, PanelCorrection]:
    """Return bias-corrected `windows`, and the statistics of that correction.

    `windows` must be the residuals of `baseline`. Least squares on the returned windows gives the
    corrected coefficients.
    """
    _, series_count, row_count = windows.shape
    stacked = windows.reshape(-1, row_count)
    unit_codes, unit_basis = baseline.unit_codes, baseline.unit_basis
    moments = _compute_panel_moments(stacked, baseline, times)
    ols_slopes, slopes, noise_covariance = _solve_bias_correction(moments, series_count)
    residuals = stacked[:series_count] - ols_slopes @ stacked[series_count:]
    residuals = (
        _compute_matrix_power(noise_covariance * moments.degrees_of_freedom, 0.5)
        @ _compute_matrix_power(residuals @ residuals.T, -0.5)
        @ residuals
    )
    windows = np.concatenate([(slopes @ stacked[series_count:] + residuals)[None], windows[1:]])
    unit_count = int(unit_codes.max()) + 1
    if row_count > LONG_PANEL_ROW_COUNT * unit_count * len(unit_basis):
        return windows, PanelCorrection(moments, np.ones(series_count))
    # Jackknife over units. Folds depend on the data, so the result is invariant to labels.
    ranks = np.bincount(unit_codes, np.square(stacked).sum(0)).round(6).argsort().argsort()
    fold_count = min(unit_count, _MAX_FOLD_COUNT)
    fold_masks = np.equal.outer(np.arange(fold_count), ranks[unit_codes] % fold_count)
    fold_scatters = np.array([stacked[:, mask] @ stacked[:, mask].T for mask in fold_masks])
    # Each replicate is rescaled to the full sample, so that all share its projection weights.
    row_fractions = 1 - np.square(unit_basis).sum(0)
    scales = row_fractions.sum() / (~fold_masks @ row_fractions).clip(1)
    scatters = (moments.scatter - fold_scatters) * scales[:, None, None]
    _, slope_inflation, noise_inflation = (
        (fold_count - 1) * np.var(estimates, 0)
        for estimates in _solve_bias_correction(moments._replace(scatter=scatters), series_count)
    )
    noise_variances = noise_covariance.diagonal()
    lag_precision = compute_pseudoinverse(moments.scatter[series_count:, series_count:])
    slope_inflation /= np.outer(noise_variances, lag_precision.diagonal())
    wishart_variances = np.outer(noise_variances, noise_variances) + noise_covariance**2
    noise_inflation /= wishart_variances / moments.degrees_of_freedom
    # The jackknife includes shared volatility, for which each pair is discounted later.
    volatility = compute_volatility_inflation(windows.reshape(-1, row_count))[:series_count]
    slope_inflation /= volatility[:, series_count:]
    noise_inflation /= volatility[:, :series_count]
    inflation = np.maximum(slope_inflation.mean(1), noise_inflation.mean(1)).clip(1.0)
    return windows, PanelCorrection(moments, inflation)


def draw_correction_replicates(moments: PanelMoments, series_count: int) -> CorrectionReplicates:
    """Return the sampling error of the correction of `moments`, by a parametric bootstrap.

    The draws are centred on the uncorrected scatter that the corrected slopes imply. Their errors
    therefore include the bias that remains in a sample without a fixed point. Unlike a jackknife
    over units, the bootstrap is as precise with few units as with many.
    """
    scatter, weights, degrees_of_freedom = moments
    lag_scatter = scatter[series_count:, series_count:]
    _, slopes, noise_covariance = _solve_bias_correction(moments, series_count)
    noise_scatter = noise_covariance * degrees_of_freedom
    bias = _compute_bias(slopes, noise_covariance, weights) @ compute_pseudoinverse(lag_scatter)
    ols_scatter = _compute_matrix_power(noise_scatter - bias @ lag_scatter @ bias.T, 1)
    # Lags come first, so that both factors share their block. Sorting makes labels irrelevant.
    order = np.lexsort([scatter.diagonal(), np.arange(len(scatter)) < series_count])
    wishart_factors = _draw_wishart_factors(len(scatter), max(degrees_of_freedom, 1))

    def draw_scatters(mean: Float64Matrix) -> Float64Tensor:
        ridged = add_ridge(mean[np.ix_(order, order)], 1e-12 * max(mean.trace(), 1.0))
        factors = np.linalg.cholesky(ridged)[order.argsort()] @ wishart_factors
        return np.asarray(factors @ factors.mT)

    draws = draw_scatters(_assemble_scatter(slopes + bias, ols_scatter, lag_scatter))
    tolerance = 0.02 / max(degrees_of_freedom, 1) ** 0.5  # a fraction of a slope's standard error
    _, drawn_slopes, drawn_covariances = _solve_bias_correction(
        moments._replace(scatter=draws), series_count, tolerance
    )
    corrected_draws = _assemble_scatter(
        drawn_slopes, drawn_covariances * degrees_of_freedom, draws[:, series_count:, series_count:]
    )
    corrected_scatter = _assemble_scatter(slopes, noise_scatter, lag_scatter)
    nominal_draws = draw_scatters(corrected_scatter)
    errors = (values - nominal_draws.mean(0) for values in (corrected_draws, nominal_draws))
    return CorrectionReplicates(corrected_scatter, *(e.transpose(1, 2, 0).copy() for e in errors))


def _draw_wishart_factors(column_count: int, degrees_of_freedom: int) -> Float64Tensor:
    """Return Cholesky factors of identity covariance estimates, in the normal approximation."""
    count = int(np.clip(_REPLICATE_CELL_COUNT // column_count**2, *_REPLICATE_COUNT_RANGE))
    identity = np.eye(column_count)
    scales = np.sqrt((np.tri(column_count) - identity / 2) / degrees_of_freedom)
    return np.random.default_rng(0).normal(identity, scales, (count, column_count, column_count))


def _assemble_scatter(
    slopes: Float64Tensor, noise_scatter: Float64Tensor, lag_scatter: Float64Tensor
) -> Float64Tensor:
    """Return the scatter of the stacked columns that has this regression on the lags."""
    cross_scatter = slopes @ lag_scatter
    present_scatter = cross_scatter @ slopes.mT + noise_scatter
    return np.block([[present_scatter, cross_scatter], [cross_scatter.mT, lag_scatter]])


def compare_unit_baselines(
    windows: Windows, null_baseline: Baseline, baseline: Baseline, times: Float64Vector
) -> Float64Vector:
    """Return each series' log Bayes factor for the unit terms that `baseline` adds to the null.

    Such terms make the residuals vary more along them than elsewhere. So do wrong slopes, and with
    few waves or near a unit root the slopes are imprecise. The null model may therefore choose any
    slopes on the line through both models' corrected estimates, at their cost in the likelihood
    whose score is the corrected one (Lancaster 2002). Only lags that are significant given the
    terms have slopes, since those of another series with the same term would stand in for it.
    """
    lag_count, series_count, row_count = windows.shape
    # The series form one vector autoregression, or separate ones if the rows are too few for it.
    is_joint = 2 * series_count * lag_count < row_count - baseline.parameter_count
    size = series_count if is_joint else 1
    blocks = windows.reshape(1, -1, row_count) if is_joint else windows.transpose(1, 0, 2)
    null_moments, moments = (
        _compute_panel_moments(b.compute_residuals(blocks), b, times)._replace(
            degrees_of_freedom=row_count - b.parameter_count
        )
        for b in (null_baseline, baseline)
    )
    _, null_slopes, _ = _solve_bias_correction(null_moments, size)
    _, slopes, noise_covariance = _solve_bias_correction(moments, size)
    null_lag_scatter, lag_scatter = (m.scatter[:, size:, size:] for m in (null_moments, moments))
    if is_joint:
        precisions = compute_pseudoinverse(lag_scatter[0]).diagonal()
        slope_variances = np.outer(noise_covariance[0].diagonal(), precisions)
        parent_mask = slopes[0] ** 2 > MIN_UNIT_TERM_PARENT_Z_SQUARED * slope_variances
        parent_mask |= np.tile(np.eye(size, dtype=bool), lag_count - 1)
        slopes[0] = _restrict_slopes(slopes[0], lag_scatter[0], parent_mask)
        null_slopes[0] = _restrict_slopes(null_slopes[0], null_lag_scatter[0], parent_mask)
    path = slopes + np.multiply.outer(_PATH_POSITIONS, null_slopes - slopes)
    filters = np.concatenate([np.broadcast_to(np.eye(size), (*path.shape[:-1], size)), -path], -1)
    products = filters @ moments.scatter
    added_count = null_moments.degrees_of_freedom - (free_count := moments.degrees_of_freedom)
    variances = np.vecdot(products, filters).clip(1e-9) / free_count
    bias = _compute_bias(path, products @ filters.mT / free_count, moments.weights)
    gradients = np.vecdot(products[..., size:] - bias, slopes - null_slopes) / variances
    increments = (gradients[1:] + gradients[:-1]).clip(0) * _PATH_POSITIONS[1] / 2
    losses = np.cumulative_sum(increments, axis=0, include_initial=True)
    added_squares = np.vecdot(filters @ (null_moments.scatter - moments.scatter), filters)
    ratios = added_squares.clip(1e-9) / added_count / variances
    pooled_ratios = (free_count + added_count * ratios) / (free_count + added_count)
    losses += (
        (free_count + added_count) * np.log(pooled_ratios) - added_count * np.log(ratios)
    ) / 2
    # The terms cost the information on the slopes that they remove, as in AIC.
    leverages = compute_pseudoinverse(null_lag_scatter) * (null_lag_scatter - lag_scatter)
    penalties = leverages.sum((1, 2))[:, None]
    log_factors: Float64Vector = (np.where(ratios[0] > 1, losses.min(0), 0.0) - penalties).ravel()
    return log_factors


def _restrict_slopes(
    slopes: Float64Matrix, lag_scatter: Float64Matrix, parent_mask: BoolMatrix
) -> Float64Matrix:
    """Return the slopes, 0 outside `parent_mask`, whose fitted values are nearest to `slopes`'."""
    restricted = np.zeros_like(slopes)
    for row, products, mask in zip(restricted, slopes @ lag_scatter, parent_mask):
        row[mask] = solve_ridge(lag_scatter[np.ix_(mask, mask)], products[mask], 1e-9)
    return restricted


def _compute_panel_moments(
    stacked: Float64Tensor, baseline: Baseline, times: Float64Vector
) -> PanelMoments:
    return PanelMoments(
        stacked @ stacked.mT,
        _compute_projection_weights(baseline.unit_basis, baseline.unit_codes, times),
        len(times) - round(float(np.square(baseline.unit_basis).sum())),
    )


def _compute_projection_weights(
    unit_basis: Float64Matrix, unit_codes: Int64Vector, times: Float64Vector
) -> Float64Vector:
    weights = np.zeros(_MAX_TIME_DISTANCE + 1)
    for offset in range(1, min(int(np.bincount(unit_codes).max()), len(weights))):
        time_distances = np.rint(times[offset:] - times[:-offset]).astype(int)
        is_same_unit = unit_codes[offset:] == unit_codes[:-offset]
        pair_mask = is_same_unit & (time_distances <= _MAX_TIME_DISTANCE)
        projections = (unit_basis[:, offset:] * unit_basis[:, :-offset]).sum(0)
        weights += np.bincount(time_distances[pair_mask], projections[pair_mask], len(weights))
    return np.trim_zeros(weights, "b")


def _solve_bias_correction(
    moments: PanelMoments, series_count: int, tolerance: float = 1e-5
) -> tuple[Float64Matrix, Float64Matrix, Float64Matrix]:
    """Return the least-squares slopes, the corrected slopes and the noise covariance.

    Leading axes of the scatter index separate problems. Each stops at an update of the slopes
    whose norm is below `tolerance`.
    """
    scatter, weights, degrees_of_freedom = moments
    lag_scatter = scatter[..., series_count:, series_count:]
    cross_scatter = scatter[..., :series_count, series_count:]
    inverse = compute_pseudoinverse(lag_scatter)
    ols_slopes = cross_scatter @ inverse
    ols_scatter = scatter[..., :series_count, :series_count] - ols_slopes @ cross_scatter.mT
    slopes, noise_covariance = ols_slopes.copy(), np.empty_like(ols_scatter)
    previous_changes = np.full(scatter.shape[:-2], np.inf)
    for _ in range(_MAX_ITERATION_COUNT):
        if not (is_active := previous_changes > 0).any():
            break
        old_slopes = slopes[is_active]
        correction = old_slopes - ols_slopes[is_active]
        noise_scatter = ols_scatter[is_active] + correction @ lag_scatter[is_active] @ correction.mT
        noise_covariance[is_active] = noise_scatter / degrees_of_freedom
        bias = _compute_bias(old_slopes, noise_covariance[is_active], weights)
        updates = -bias @ inverse[is_active] - correction
        changes = np.linalg.norm(updates, axis=(1, 2))
        # Near a unit root there may be no fixed point, so stop once the updates grow.
        is_converging = (changes >= tolerance) & (changes <= previous_changes[is_active])
        slopes[is_active] += np.where(is_converging[:, None, None], updates, 0.0)
        previous_changes[is_active] = np.where(is_converging, changes, 0.0)
    return ols_slopes, slopes, noise_covariance


def _compute_bias(
    slopes: Float64Tensor, noise_covariance: Float64Tensor, weights: Float64Vector
) -> Float64Tensor:
    """Return the expected products of the demeaned noise and lags, in the shape of `slopes`."""
    series_count, lag_column_count = slopes.shape[-2:]
    state = np.eye(lag_column_count, series_count) @ noise_covariance
    bias = np.zeros_like(state)
    for weight in weights[1:]:
        bias -= weight * state
        state = np.concatenate([slopes @ state, state[..., :-series_count, :]], axis=-2)
    return bias.mT


def _compute_matrix_power(matrix: Float64Matrix, exponent: float) -> Float64Matrix:
    """Raise the symmetric `matrix` to `exponent`, with eigenvalues of at least 1e-12."""
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return (eigenvectors * np.maximum(eigenvalues, 1e-12) ** exponent) @ eigenvectors.T
