"""The sampling distribution of an estimate, for independent, clustered or serial rows.

Every variance is a sum of squares of linear combinations of the rows' influence values: single
rows (HC3), sums over clusters (a cluster jackknife), or low-frequency cosine transforms (Lazarus,
Lewis, Stock and Watson 2018). Dependence matters only if it shows in the influence values, so they
are what is tested. They are products of weights and residuals, and a weak dependence is easier to
detect in both factors than in their product.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from equiclass.effects.estimators.design import Clusters, RegressionDesign
from equiclass.effects.estimators.estimate import Estimate
from equiclass.effects.estimators.regression import InfluenceEstimate, WeightedResiduals
from equiclass.effects.estimators.scales import VARIANCE_TOLERANCE, NotEstimableError
from equiclass.jit import Float64Matrix, Float64Vector, Int64Vector
from equiclass.tables.table import combine_codes, is_nested

DEPENDENCE_ALPHA = 0.002
"""Significance level of each test for autocorrelation or for an undeclared column of clusters."""
_MAX_JACKKNIFE_BIAS = 0.05
"""Largest tolerated upward bias of HC3, which equals the number of terms per row."""
_MIN_COSINE_COUNT = 4
"""Minimum number of cosine transforms in a serial variance."""
_AUTOCORRELATION_TIMES_PER_COSINE = 4
"""Rows per cosine transform, in autocorrelation times; under AR(1), the variance bias is 5%."""


class RowDependence(NamedTuple):
    """The dependence that a variance allows for; by default none.

    `cosine_count` is the number of cosine transforms for serial rows, and otherwise 0. `crossed`
    is a second partition that crosses `clusters` (Cameron, Gelbach and Miller 2011).
    """

    clusters: Clusters | None = None
    cosine_count: int = 0
    crossed: Clusters | None = None


class ClusterCandidate(NamedTuple):
    """A column that may label clusters. If `is_numeric`, its codes may be measurements."""

    clusters: Clusters
    is_numeric: bool


def compute_sampling_distribution(
    estimate: InfluenceEstimate, design: RegressionDesign, dependence: RowDependence
) -> Estimate:
    """Return `estimate` with its covariance and degrees of freedom under `dependence`."""
    codes = None if dependence.clusters is None else dependence.clusters.codes
    leverages = [_compute_leverage(noise, design, codes) for noise in estimate.noise]
    influence = np.sum(
        [
            _sum_by_unit(noise.products, codes)
            / np.where(leverage < 1 - 1e-8, 1 - leverage, np.inf)
            for noise, leverage in zip(estimate.noise, leverages)
        ],
        axis=0,
    )
    degrees_of_freedom = _compute_degrees_of_freedom(estimate.noise[0], leverages[0], codes)
    correction = 1 - 1 / influence.shape[1]
    if codes is None:
        correction = min(correction, (1 - leverages[0].mean()) / (1 - _MAX_JACKKNIFE_BIAS))
    population = np.zeros_like(influence)
    if estimate.population_influence is not None:
        population = _sum_by_unit(estimate.population_influence, codes)
        if codes is not None:  # the leverage of a cluster on a mean is its fraction of the rows
            population /= 1 - np.bincount(codes, design.row_weights) / design.row_count
    if dependence.cosine_count:
        influence = np.hstack([_transform_cosine(influence, dependence.cosine_count), population])
        degrees_of_freedom = min(degrees_of_freedom, dependence.cosine_count)
    else:
        influence += population
    if codes is not None:
        gradient = estimate.scale.compute_gradient(estimate.components)
        degrees_of_freedom = min(degrees_of_freedom, _match_variance(gradient @ influence))
    covariance = correction * influence @ influence.T
    if codes is not None and dependence.crossed is not None:
        covariance += _compute_crossed_covariance(estimate, codes, dependence.crossed.codes)
    return Estimate(estimate.components, covariance, degrees_of_freedom, estimate.scale)


def detect_dependence(
    estimate: InfluenceEstimate,
    design: RegressionDesign,
    candidates: Iterable[ClusterCandidate],
    may_be_serial: Callable[[], bool],
) -> RowDependence:
    """Return the dependence with the largest variance, of those that the rows support.

    The clusters of `design` need no test. Without any, `candidates` are tested, and so is
    autocorrelation in the order of the rows if `may_be_serial` returns True.
    """
    gradient = estimate.scale.compute_gradient(estimate.components)
    influence = gradient @ np.sum([noise.products for noise in estimate.noise], axis=0)

    def compute_cluster_variance(clusters: Clusters) -> float:
        return float(np.square(np.bincount(clusters.codes, influence)).sum())

    if design.clusters:
        first, *others = sorted(design.clusters, key=compute_cluster_variance, reverse=True)
        crossed = (other for other in others if _are_crossed(first, other))
        return RowDependence(first, crossed=next(crossed, None))
    if np.abs(influence).max() < VARIANCE_TOLERANCE / design.row_count:
        return RowDependence()  # an exact fit leaves only rounding errors
    weights = estimate.noise[0].weights
    is_weighted = np.abs(weights) > VARIANCE_TOLERANCE * np.abs(weights).max()
    residuals = gradient @ estimate.noise[0].products / np.where(is_weighted, weights, np.inf)
    factors = weights, residuals - residuals.mean()

    def is_detected(test: Callable[[Float64Vector], bool]) -> bool:
        return test(influence) or all(map(test, factors))

    detected = [c.clusters for c in candidates if is_detected(partial(_labels_clusters, c))]
    clusters = max(detected, key=compute_cluster_variance, default=None)
    if not is_detected(_is_autocorrelated) or not may_be_serial():
        return RowDependence(clusters)
    cosine_count = _select_cosine_count(influence, factors)
    serial_variance = np.square(_transform_cosine(influence[None], cosine_count)).sum()
    # Contiguous clusters also look serial, and their labels give the more precise variance.
    if clusters is not None and 2 * compute_cluster_variance(clusters) > serial_variance:
        return RowDependence(clusters)
    return RowDependence(cosine_count=cosine_count)


def compute_level_p_value(values: Float64Vector, codes: Int64Vector) -> float:
    """Test whether the zero-mean `values` are uncorrelated within each level of `codes`.

    The squared level sums are compared with the sums of squares, which allows unequal variances.
    The chi-squared approximation matches the variance of their ratio (Satterthwaite 1946).
    """
    squares = values * values
    level_squares = np.bincount(codes, squares)
    pair_products = level_squares @ level_squares - squares @ squares
    if pair_products <= VARIANCE_TOLERANCE * (squares @ squares):
        return 1.0
    sums, total = np.bincount(codes, values), squares.sum()
    return float(chdtrc(total**2 / pair_products, sums @ sums * total / pair_products))


def has_level_effects(
    values: Float64Vector, codes: Int64Vector, alpha: float, must_be_unordered: bool
) -> bool:
    """Return whether the zero-mean `values` differ between the levels of `codes`.

    If `must_be_unordered`, a smooth function of the codes does not count. It gives adjacent levels
    similar sums, whereas arbitrary codes do not (von Neumann 1941).
    """
    if compute_level_p_value(values, codes) >= alpha:
        return False
    sums = np.bincount(codes, values)[np.bincount(codes) > 0]
    return not must_be_unordered or bool(np.square(np.diff(sums)).sum() > sums @ sums)


def _are_crossed(first: Clusters, second: Clusters) -> bool:
    first_codes, second_codes = first.codes.astype(np.int32), second.codes.astype(np.int32)
    return not (is_nested(first_codes, second_codes) or is_nested(second_codes, first_codes))


def _compute_crossed_covariance(
    estimate: InfluenceEstimate, codes: Int64Vector, crossed_codes: Int64Vector
) -> Float64Matrix:
    """Return the positive part of the covariance between rows that share only `crossed_codes`."""
    products = np.sum([noise.products for noise in estimate.noise], axis=0)
    cell_codes = combine_codes([codes, crossed_codes])
    sums = _sum_by_unit(products, crossed_codes)
    cell_sums = _sum_by_unit(products, cell_codes.astype(np.int64))
    eigenvalues, eigenvectors = np.linalg.eigh(sums @ sums.T - cell_sums @ cell_sums.T)
    covariance: Float64Matrix = eigenvectors * np.maximum(eigenvalues, 0) @ eigenvectors.T
    return covariance


def _labels_clusters(candidate: ClusterCandidate, values: Float64Vector) -> bool:
    codes = candidate.clusters.codes
    return has_level_effects(values, codes, DEPENDENCE_ALPHA, candidate.is_numeric)


def _is_autocorrelated(influence: Float64Vector) -> bool:
    """Test for positive autocorrelation at lag 1, and within runs of sqrt(row_count) rows."""
    products = influence[1:] * influence[:-1]
    if products.sum() > -ndtri(DEPENDENCE_ALPHA) * np.linalg.norm(products):
        return True
    run_codes = np.arange(len(influence)) // int(np.sqrt(len(influence)))
    return compute_level_p_value(influence, run_codes) < DEPENDENCE_ALPHA


def _select_cosine_count(influence: Float64Vector, factors: Iterable[Float64Vector]) -> int:
    """Return the number of frequencies over which the spectrum of `influence` is about flat.

    Its autocorrelation is estimated directly, and as the product of those of its `factors`.
    """
    row_count, time = len(influence), 1.0
    factor_product = np.prod(list(map(_compute_autocorrelation, factors)), axis=0)
    for autocorrelation in (_compute_autocorrelation(influence), factor_product):
        # The autocorrelation time is a sum over the initial positive sequence (Geyer 1992).
        pair_sums = autocorrelation[: row_count // 2 * 2].reshape(-1, 2).sum(1)
        time = max(time, 2 * pair_sums[np.logical_and.accumulate(pair_sums > 0)].sum() - 1)
    count = min(row_count / (_AUTOCORRELATION_TIMES_PER_COSINE * time), 0.4 * row_count ** (2 / 3))
    return min(max(int(count), _MIN_COSINE_COUNT), row_count - 1)


def _compute_autocorrelation(values: Float64Vector) -> Float64Vector:
    autocovariance = np.fft.irfft(np.abs(np.fft.rfft(values, 2 * len(values))) ** 2)
    autocorrelation: Float64Vector = autocovariance[: len(values)] / autocovariance[0]
    return autocorrelation


def _transform_cosine(influence: Float64Matrix, count: int) -> Float64Matrix:
    """Return `count` cosine transforms, scaled so that their squares sum to the variance."""
    row_count = influence.shape[1]
    shift = np.exp(-0.5j * np.pi * np.arange(1, count + 1) / row_count)
    spectrum = np.fft.rfft(influence, 2 * row_count)[:, 1 : count + 1]
    transforms: Float64Matrix = (spectrum * shift).real * np.sqrt(2 / count)
    return transforms


def _sum_by_unit(values: Float64Matrix, codes: Int64Vector | None) -> Float64Matrix:
    """Return the sums of each row of `values` per cluster, or `values` without clusters."""
    return values if codes is None else np.array([np.bincount(codes, row) for row in values])


def _compute_leverage(
    noise: WeightedResiduals, design: RegressionDesign, codes: Int64Vector | None
) -> Float64Vector:
    """Return the leverage of each row, or of each cluster along the weights of `noise`."""
    basis, root_weights = noise.fit.basis, noise.fit.root_weights
    if root_weights is None:
        root_weights = np.ones(design.row_count)
    weights = noise.weights / root_weights
    weights /= np.linalg.norm(weights) or 1.0
    if codes is None:
        blocks, masses = design.blocks, root_weights**2
        totals = design.row_count if blocks is None else np.bincount(blocks, masses)[blocks]
        row_leverage: Float64Vector = np.einsum("ij,ij->j", basis, basis) + masses / totals
        return row_leverage
    leverage: Float64Vector = np.square(_sum_by_unit(weights * basis, codes)).sum(0)
    if design.blocks is None:
        leverage += np.bincount(codes, weights * root_weights) ** 2 / design.row_count
    leverage /= np.bincount(codes, weights**2).clip(VARIANCE_TOLERANCE**2)
    return leverage


def _match_variance(influence: Float64Vector) -> float:
    """Return the degrees of freedom that match the variance of the sum of squared `influence`.

    They are fewer than the clusters if the errors have heavy tails (Pan and Wall 2002).
    """
    squares = np.square(influence)
    variance = len(squares) * squares.var()
    return float(2 * squares.sum() ** 2 / variance) if variance else np.inf


def _compute_degrees_of_freedom(
    noise: WeightedResiduals, leverage: Float64Vector, codes: Int64Vector | None
) -> float:
    """Return the effective number of units with weight, less their leverage.

    This approximates the degrees of freedom of Bell and McCaffrey (2002). Raise
    `NotEstimableError` if the weight is concentrated on units that have no residual.
    """
    (fractions,) = _sum_by_unit(noise.weights[None] ** 2, codes) / (noise.weights @ noise.weights)
    if fractions.max() > 1 - 1e-8 or fractions[leverage > 1 - 1e-8].sum() > 0.5:
        raise NotEstimableError("the cause varies in too few rows or groups")
    effective_count = 1 / (fractions @ fractions)
    effective_count -= max(effective_count * (fractions @ leverage), 1.0)
    return float(np.clip(effective_count, 1, noise.fit.degrees_of_freedom))
