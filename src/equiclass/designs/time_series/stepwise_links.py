"""Preliminary links by stepwise regression, which decide the lag order and inconclusive terms.

A component that is too weak to be significant in any series can still link those that share it.
Removing a needless term leaves the coefficients of the links unchanged, apart from sampling error
(Hausman 1978). A term that moves a significant coefficient to about 0 is therefore removed too.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    MIN_HAUSMAN_STATISTIC,
    MIN_HAUSMAN_VARIANCE_FRACTION,
    MIN_SENSITIVE_LINK_Z_SQUARED,
)
from equiclass.designs.time_series.baseline import Term
from equiclass.designs.time_series.term_selection import SelectedTerm
from equiclass.designs.time_series.windows import Windows
from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.linalg import add_ridge
from equiclass.scores.dag_scoring import ParentLists
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.query import allocate_query, evaluate_query
from equiclass.scores.wrappers import reweight_score
from equiclass.tables.correlation import compute_correlation
from equiclass.tables.prepare import MIN_ROW_COUNT

_RIDGE = 1e-6
"""The ridge on the sums of squares of standardized series, for those that are deterministic."""

type AdjustedWindows = tuple[Windows, Float64Vector]
"""Windows less a baseline, and the effective sample size per row of each series."""


class _LinkEstimates(NamedTuple):
    """Each link's (stacked column of the cause, effect), coefficient and sampling variance."""

    links: list[tuple[int, int]]
    coefficients: Float64Vector
    variances: Float64Vector


def select_lag_order(windows: Windows, relative_efficiency: Float64Vector) -> int:
    """Return the largest lag, at least 1, among the parents that stepwise selection finds."""
    families = _select_lagged_parents(windows, relative_efficiency)
    return max(map(max, families)) // len(families)


def _select_lagged_parents(windows: Windows, relative_efficiency: Float64Vector) -> ParentLists:
    """Return each series' parents among the lagged columns, always with its own first lag.

    The prior odds of a parent are inversely proportional to its lag.
    """
    _, series_count, row_count = windows.shape
    stacked: Float64Matrix = windows.reshape(-1, row_count)
    sample_size = max(round(row_count * relative_efficiency.max()), MIN_ROW_COUNT)
    lag_penalties = np.log((np.arange(len(stacked)) // series_count).clip(1))
    score = reweight_score(
        build_gaussian_score(compute_correlation(stacked), sample_size),
        1.0,
        np.zeros(len(stacked) + 2),
        np.tile(lag_penalties, (series_count, 1)),
    )
    query, lagged_nodes = allocate_query(len(stacked)), np.arange(series_count, len(stacked))
    families = []
    for node in range(series_count):
        parents: set[int] = set()
        while True:
            _, gains = evaluate_query(score.callback, query, node, sorted(parents), lagged_nodes)
            if not gains.max() > 1e-3:
                break
            parents ^= {int(lagged_nodes[gains.argmax()])}
        families.append(sorted({*parents, series_count + node}))
    return families


def _estimate_links(
    families: ParentLists, windows: Windows, relative_efficiency: Float64Vector
) -> _LinkEstimates:
    """Return the links between different series, each regressed on its lagged parents.

    A contemporaneous coefficient is the slope of one series' residuals on another's.
    """
    _, series_count, row_count = windows.shape
    stacked = windows.reshape(-1, row_count)
    residuals, coefficients, variances = windows[0].copy(), [], []
    for node, parents in enumerate(families):
        regressors = stacked[parents]
        precision = np.linalg.inv(add_ridge(regressors @ regressors.T, _RIDGE))
        slopes = precision @ (regressors @ stacked[node])
        residuals[node] -= slopes @ regressors
        noise_variance = (residuals[node] @ residuals[node] + _RIDGE) / row_count
        is_link = np.remainder(parents, series_count) != node
        coefficients.append(slopes[is_link])
        variances.append(precision.diagonal()[is_link] * noise_variance / relative_efficiency[node])
    scatter = add_ridge(residuals @ residuals.T, _RIDGE)
    squares, is_link = scatter.diagonal(), ~np.eye(series_count, dtype=bool)
    coefficients.append((scatter / squares)[is_link])
    variances.append(np.outer(squares / (row_count * relative_efficiency), 1 / squares)[is_link])
    links = [(v, node) for node, family in enumerate(families) for v in family]
    links += [(v, node) for node in range(series_count) for v in range(series_count)]
    links = [(v, node) for v, node in links if v % series_count != node]
    return _LinkEstimates(links, np.concatenate(coefficients), np.concatenate(variances))


def select_confounding_terms(
    candidates: list[SelectedTerm],
    windows: AdjustedWindows,
    remove_terms: Callable[[list[Term]], AdjustedWindows],
) -> list[SelectedTerm]:
    """Return those of `candidates` that account for a significant link, by forward selection.

    `remove_terms` returns `windows` less the given terms.
    """
    selected: list[SelectedTerm] = []
    if not candidates:
        return selected
    estimate_links = partial(_estimate_links, _select_lagged_parents(*windows))
    links, candidates = estimate_links(*windows), list(candidates)
    while candidates:
        terms = [term for term, *_ in selected]
        estimates = [estimate_links(*remove_terms([*terms, term])) for term, *_ in candidates]
        log_ratios = [_compute_log_likelihood_ratio(links, adjusted) for adjusted in estimates]
        index = int(np.round(log_ratios, 6).argmax())
        if log_ratios[index] <= 0:
            break
        selected.append(candidates.pop(index))
        links = estimates[index]
    return selected


def find_robust_links(
    windows: AdjustedWindows, adjusted: AdjustedWindows
) -> frozenset[tuple[int, int]]:
    """Return the links of `windows` that remain significant in `adjusted`, with further terms."""
    links, coefficients, variances = _estimate_links(_select_lagged_parents(*windows), *adjusted)
    return frozenset(compress(links, coefficients**2 > MIN_SENSITIVE_LINK_Z_SQUARED * variances))


def _compute_log_likelihood_ratio(links: _LinkEstimates, adjusted: _LinkEstimates) -> float:
    """Return the evidence that a significant one of `links` is 0 in `adjusted`, not unchanged."""
    is_significant = links.coefficients**2 > MIN_SENSITIVE_LINK_Z_SQUARED * links.variances
    if not is_significant.any():
        return -math.inf
    change_variances = np.maximum(
        adjusted.variances - links.variances, MIN_HAUSMAN_VARIANCE_FRACTION * adjusted.variances
    )
    statistics = (links.coefficients - adjusted.coefficients) ** 2 / change_variances
    z_squared = (adjusted.coefficients**2 / adjusted.variances).clip(MIN_HAUSMAN_STATISTIC)
    log_ratios = (statistics - z_squared)[is_significant] / 2
    return float(np.logaddexp.reduce(log_ratios)) - math.log(len(log_ratios))
