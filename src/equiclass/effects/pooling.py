"""Clustering and pooling of the estimates that different graphs give for one effect."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import compress

import numpy as np
from scipy.special import ndtr, ndtri

from equiclass.effects.identification.posterior_graphs import (
    MAX_TAIL_PROBABILITY,
    PLAUSIBILITY_THRESHOLD,
)
from equiclass.effects.results import EffectEstimate

EstimateCluster = list[EffectEstimate]
"""Mutually compatible estimates, with the representative first."""


def cluster_estimates(
    sampled_estimates: Sequence[EffectEstimate],
    alternatives: Sequence[EffectEstimate],
    confidence: float,
) -> list[EstimateCluster]:
    """Cluster compatible estimates, in descending order of weights that sum to 1.

    The estimates compatible with each of `alternatives` are raised to a weight of
    `PLAUSIBILITY_THRESHOLD`. The lowest-weight clusters are dropped, up to a total weight of one
    tail of the confidence interval or `MAX_TAIL_PROBABILITY`, whichever is smaller.
    """
    estimates = _rescale_weights(sampled_estimates, Fraction(1))
    for alternative in alternatives:
        compatible_weight = sum(
            item.weight for item in estimates if _are_compatible(item, alternative)
        )
        if compatible_weight < PLAUSIBILITY_THRESHOLD:
            added_weight = (PLAUSIBILITY_THRESHOLD - compatible_weight) / (1 - compatible_weight)
            estimates = [
                *_rescale_weights(estimates, 1 - added_weight),
                replace(alternative, weight=added_weight),
            ]
    is_compatible = np.array([[_are_compatible(a, b) for b in estimates] for a in estimates])
    remaining = np.array([float(item.weight) for item in estimates])
    clusters = list[EstimateCluster]()
    while remaining.sum() > min((1 - confidence) / 2, MAX_TAIL_PROBABILITY):
        centre_index = (is_compatible @ remaining + 1e-9 * remaining).argmax()
        member_mask = is_compatible[centre_index] & (remaining > 0)
        clusters.append(_sort_by_weight(list(compress(estimates, member_mask))))
        remaining[member_mask] = 0
    total_weight = sum(map(_sum_weights, clusters))
    return [
        _rescale_weights(item, _sum_weights(item) / total_weight)
        for item in sorted(clusters, key=_sum_weights)[::-1]
    ]


def pool_estimates(cluster: EstimateCluster, confidence: float) -> EffectEstimate:
    """Return the representative of `cluster` with the interval of the cluster's mixture."""
    representative, weight = cluster[0], _sum_weights(cluster)
    if len(cluster) == 1 or not representative.high > representative.low:
        return replace(representative, weight=weight)
    weights = np.array([float(estimate.weight / weight) for estimate in cluster])
    origin, scale = representative.value, representative.high - representative.low
    limits = np.array([(estimate.low, estimate.value, estimate.high) for estimate in cluster])
    lows, centres, highs = (limits.T - origin) / scale
    # Each component is a split normal distribution that has the estimate's confidence limits.
    below, above = np.maximum([centres - lows, highs - centres], 1e-9) / ndtri((1 + confidence) / 2)
    points = np.linspace(lows.min(), highs.max(), 1001)
    distances = points[:, None] - centres
    cdf = ndtr(distances / np.where(distances < 0, below, above)) @ weights
    quantile_levels = [(1 - confidence) / 2, (1 + confidence) / 2]
    low, high = (origin + scale * np.interp(quantile_levels, cdf, points)).tolist()
    errors = np.array([estimate.error for estimate in cluster]) / scale
    error = scale * float(np.sqrt(weights @ (errors**2 + centres**2)))
    low, high = min(low, origin), max(high, origin)
    return replace(representative, weight=weight, error=error, low=low, high=high)


def find_undecided_variables(clusters: Sequence[EstimateCluster], outcome: str) -> tuple[str, ...]:
    """Return the variables whose order relative to the cause distinguishes `clusters`.

    These are `outcome`, if some cluster has no effect, and up to three covariates whose frequency
    in the adjustment sets differs most between clusters.
    """
    adjusted_clusters = [cluster for cluster in clusters if cluster[0].adjustment is not None]
    adjusted_estimates = [estimate for cluster in adjusted_clusters for estimate in cluster]
    ranges = {}
    for name in sorted({name for item in adjusted_estimates for name in item.adjustment or ()}):
        fractions = [
            _sum_weights([item for item in cluster if name in (item.adjustment or ())])
            / _sum_weights(cluster)
            for cluster in adjusted_clusters
        ]
        ranges[name] = max(fractions) - min(fractions)
    ranked = sorted(ranges, key=lambda name: -ranges[name])[:3]
    decisive = [name for name in ranked if ranges[name] >= 0.8 * ranges[ranked[0]] > 0]
    return (outcome, *decisive) if len(adjusted_clusters) < len(clusters) else tuple(decisive)


def _are_compatible(a: EffectEstimate, b: EffectEstimate) -> bool:
    """Return whether each estimate lies in the other's confidence interval.

    A structural zero is compatible only with another structural zero.
    """
    is_same_kind = (a.adjustment is None) == (b.adjustment is None)
    return is_same_kind and a.low <= b.value <= a.high and b.low <= a.value <= b.high


def _sort_by_weight(members: EstimateCluster) -> EstimateCluster:
    """Sort `members` by descending weight, then by distance from their weighted mean."""
    total = sum(estimate.value * float(estimate.weight) for estimate in members)
    mean = total / float(_sum_weights(members))
    return sorted(members, key=lambda estimate: (-estimate.weight, abs(estimate.value - mean)))


def _sum_weights(estimates: Sequence[EffectEstimate]) -> Fraction:
    return sum((estimate.weight for estimate in estimates), Fraction(0))


def _rescale_weights(
    estimates: Sequence[EffectEstimate], total_weight: Fraction
) -> list[EffectEstimate]:
    factor = total_weight / _sum_weights(estimates)
    return [replace(estimate, weight=estimate.weight * factor) for estimate in estimates]
