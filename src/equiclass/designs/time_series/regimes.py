"""Regimes: the experiments of a time series, such as the periods before and after a release.

A row of the lag matrix belongs to the regime of its latest step, whose mechanisms generate it. Its
lags are only conditioned on, so they may come from an earlier regime. The regimes are fitted
jointly with the deterministic terms, so that a shift is not mistaken for a trend, nor a trend for
a shift.
"""

from typing import NamedTuple

import numpy as np

from equiclass.constants import MIN_LAG_SELECTION_REGIME_FRACTION, MIN_ROWS_PER_REGIME_PRODUCT
from equiclass.designs.time_series.baseline import Baseline
from equiclass.designs.time_series.windows import LagWindows, Windows
from equiclass.jit import BoolVector, Float64Matrix, Int64Vector
from equiclass.tables.table import RowLabels

_MIN_INDICATOR_FRACTION = 1e-6
"""The fraction of a regime contrast's variance below which the baseline has absorbed it."""


class Regimes(NamedTuple):
    """The regimes of a lag matrix, with what a regression in the original units needs.

    Attributes
    ----------
    labels : RowLabels
        The regime of each row of the lag matrix.
    first_label : str
        The most frequent regime at the earliest step.
    row_indices : ndarray of shape (max_lag + 1, row_count)
        The row of the series table at each lag.
    baseline : Baseline
        The unit effects and deterministic terms, without the regimes.
    bias_correction : ndarray of shape (series_count, row_count)
        What the correction of Nickell bias adds to each series at lag 0, in standard deviations.
    """

    labels: RowLabels
    first_label: str
    row_indices: Int64Vector
    baseline: Baseline
    bias_correction: Float64Matrix


def add_regime_effects(
    baseline: Baseline, experiments: RowLabels | None, lag_windows: LagWindows
) -> Baseline:
    """Return `baseline` with one fixed effect for each regime, if there are `experiments`.

    In a panel, a change of slope shifts each unit in proportion to its mean of the parent. Those
    shifts would appear as lagged links, so the products of regimes and unit means are included.
    """
    if experiments is None:
        return baseline
    codes = experiments.codes[lag_windows.row_indices[0]]
    indicators = np.equal.outer(np.unique(codes), codes).astype(float)
    baseline = baseline.add_functions(indicators, is_by_unit=False)
    unit_codes, series = lag_windows.unit_codes, lag_windows.windows[0]
    product_count = (len(indicators) - 1) * len(series)
    if not unit_codes.any() or product_count * MIN_ROWS_PER_REGIME_PRODUCT > len(codes):
        return baseline
    unit_means = np.array([np.bincount(unit_codes, row) for row in series])
    unit_means = (unit_means / np.bincount(unit_codes))[:, unit_codes]
    products = indicators[1:, None] * unit_means
    return baseline.add_functions(products.reshape(product_count, len(codes)), is_by_unit=False)


def select_large_regimes(
    experiments: RowLabels | None, lag_windows: LagWindows
) -> list[BoolVector]:
    """Return the row mask of each regime that is large enough to select its own lag order."""
    if experiments is None:
        return []
    codes = experiments.codes[lag_windows.row_indices[0]]
    is_large = np.bincount(codes) >= MIN_LAG_SELECTION_REGIME_FRACTION * len(codes)
    return [codes == code for code in np.flatnonzero(is_large)]


def build_regimes(
    experiments: RowLabels, lag_windows: LagWindows, baseline: Baseline, adjusted_windows: Windows
) -> Regimes:
    """Return the regimes of `lag_windows`, whose fully adjusted values are `adjusted_windows`."""
    labels = experiments.select_rows(lag_windows.row_indices[0])
    first_codes = labels.codes[lag_windows.times == lag_windows.times.min()]
    joint_baseline = add_regime_effects(baseline, experiments, lag_windows)
    return Regimes(
        labels,
        labels.labels[np.bincount(first_codes).argmax()],
        lag_windows.row_indices,
        baseline,
        adjusted_windows[0] - joint_baseline.compute_residuals(lag_windows.windows[0]),
    )


def estimate_regime_effects(regimes: Regimes, windows: Windows) -> Windows:
    """Return the effects of the regimes on `windows`, to add back to the adjusted windows.

    A contrast between regimes that is partly collinear with the baseline is less precise than a
    difference of means. It is shrunk until it has the sampling error of one, which is what the
    shift score assumes. A contrast that the baseline absorbs becomes 0.
    """
    codes = regimes.labels.codes
    indicators = (np.arange(len(regimes.labels.labels))[:, None] == codes).astype(float)
    orthonormal_indicators = indicators / np.sqrt(indicators.sum(1, keepdims=True))
    residuals = regimes.baseline.compute_residuals(orthonormal_indicators)
    fractions, directions = np.linalg.eigh(residuals @ residuals.T)
    is_estimable = fractions > _MIN_INDICATOR_FRACTION
    contrasts = directions[:, is_estimable].T
    unit_residuals = contrasts @ residuals / np.sqrt(fractions[is_estimable, None])
    effects: Windows = windows @ unit_residuals.T @ (contrasts @ orthonormal_indicators)
    return effects
