"""Checks of a vector autoregression: residual autocorrelation, and unit trends."""

from collections.abc import Iterable

import numpy as np

from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.diagnostics import messages
from equiclass.diagnostics.assumption_checks import Check, CheckDefinition, compute_critical_z
from equiclass.linalg import solve_ridge
from equiclass.tables.column_statistics import standardise_columns

LAG_CHECK = CheckDefinition("fit over time")
_UNIT_TREND_CHECK = CheckDefinition("unit trends")

_EXTRA_LAG_COUNT = 12
"""Number of lags tested beyond the model's lag order."""
_AUTOCORRELATION_THRESHOLD = 0.1
"""Absolute residual autocorrelation above which a significant value is reported."""
_MIN_ROWS_PER_COLUMN = 2
"""Minimum number of rows per column of the lag matrix."""
_MIN_STEPS_PER_UNIT = 50
"""Minimum mean number of steps per panel unit.

Demeaning a shorter series induces autocorrelation.
"""


def check_lags(lag_matrix: LagMatrix) -> Check:
    """Test each series' residuals on all lagged columns for autocorrelation."""
    names = lag_matrix.series_table.names
    standardised = standardise_columns(lag_matrix.lagged_table.values)
    (column_count, row_count), series_count = standardised.shape, len(names)
    groups = lag_matrix.series_table.groups
    unit_count = len(groups.labels) if groups else 1
    if row_count < max(_MIN_ROWS_PER_COLUMN * column_count, _MIN_STEPS_PER_UNIT * unit_count):
        return LAG_CHECK.report_untested(messages.NotTested("short_series"))
    current, lagged = standardised[:series_count], standardised[series_count:]
    slopes = solve_ridge(lagged @ lagged.T, lagged @ current.T, 1e-9)
    residuals = standardise_columns(current - slopes.T @ lagged)
    lags = np.arange(1, min(lag_matrix.max_lag + _EXTRA_LAG_COUNT, row_count // 4) + 1)
    products = (residuals[:, lag:] * residuals[:, :-lag] for lag in lags)
    # The squared products give a variance that is robust to volatility clustering.
    correlation, variance = np.transpose([(p.sum(1), (p * p).sum(1)) for p in products], (1, 2, 0))
    critical_correlation = compute_critical_z(correlation.size) * np.sqrt(variance)
    is_correlated = np.abs(correlation) > np.maximum(
        critical_correlation, _AUTOCORRELATION_THRESHOLD
    )
    if not is_correlated.any():
        return LAG_CHECK.report_passed(messages.NoResidualAutocorrelation(int(lags[-1])))
    magnitudes = np.where(is_correlated, np.abs(correlation), 0)
    series_index, lag_index = np.unravel_index(magnitudes.argmax(), magnitudes.shape)
    affected_names = [names[index] for index in np.flatnonzero(is_correlated.any(1))]
    finding = messages.ResidualAutocorrelation(
        names[series_index],
        int(lags[lag_index]),
        float(correlation[series_index, lag_index]),
        len(affected_names),
    )
    return LAG_CHECK.report_violation(finding, "add_lags", affected_names)


def check_unit_trends(lag_matrix: LagMatrix, links: Iterable[tuple[str, str, int]]) -> list[Check]:
    """Return a check of the reported (cause, effect, lag) `links`, if unit trends are in doubt."""
    names, robust_links = lag_matrix.series_table.names, lag_matrix.trend_robust_links
    if robust_links is None:
        return []
    finding = messages.TrendSensitiveLinks(
        tuple(
            (a, b, lag)
            for a, b, lag in links
            if a != b and (names.index(a) + lag * len(names), names.index(b)) not in robust_links
        )
    )
    if not finding.links:
        return [_UNIT_TREND_CHECK.report_passed(finding)]
    affected_names = sorted({name for link in finding.links for name in link[:2]})
    return [_UNIT_TREND_CHECK.report_violation(finding, "add_waves", affected_names)]
