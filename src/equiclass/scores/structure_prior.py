"""Empirical Bayes estimates of the structure prior and of overdispersion.

All three components are estimated from an initial DAG and its z-score for each pair of columns.

- Overdispersion. Absent edges should have z-scores of variance 1. Their observed variance defines
  an empirical null (Efron 2004), which reduces the effective sample size.
- Edge penalty. The distribution of effect sizes over all pairs is estimated nonparametrically
  (Kiefer and Wolfowitz 1956). The penalty is the log-likelihood gain at which the posterior odds
  of an edge are 1. If small effects are common, it is low and an absent edge is weak evidence.
- In-degree penalty. If additional parents are rarer than in a random graph, as in a tree, they are
  penalised, so that no v-structure is selected merely because there are many candidates.
"""

import math
from typing import NamedTuple

import numpy as np

from equiclass.constants import (
    COEFFICIENT_PENALTY_FRACTION,
    IN_DEGREE_PSEUDOCOUNT,
    MAX_NULL_Z_SQUARED,
    MAX_PENALTY_OVER_BIC,
    MIXTURE_EFFECT_SIZES,
    MIXTURE_EM_ITERATION_COUNT,
    NULL_PSEUDOCOUNT_FACTOR,
    NULL_PSEUDOCOUNT_PAIR_OFFSET,
    OVERDISPERSION_EXPONENT,
)
from equiclass.jit import BoolMatrix, Float64Matrix, Float64Vector, jit_kernel

_BIN_WIDTH = 0.1
"""Bin width of the histogram of absolute z-scores."""
_BIN_CENTERS = np.arange(0, MIXTURE_EFFECT_SIZES[-1] + _BIN_WIDTH, _BIN_WIDTH) + _BIN_WIDTH / 2
"""Centres of the histogram bins."""
_COMPONENT_COUNT = len(MIXTURE_EFFECT_SIZES)
_SIGNED_EFFECT_SIZES = np.outer([1, -1], MIXTURE_EFFECT_SIZES)
_DENSITIES = np.exp(-((_BIN_CENTERS[:, None, None] - _SIGNED_EFFECT_SIZES) ** 2) / 2).sum(1)
"""Unnormalised folded normal densities, indexed by [bin, effect size]."""


class StructurePrior(NamedTuple):
    """An estimated prior over DAGs.

    `overdispersion`, at least 1, divides the log-likelihood. `edge_penalty` applies to an edge with
    one coefficient, and `in_degree_penalties[k]` is the additional penalty for k parents.
    """

    overdispersion: float
    edge_penalty: float
    in_degree_penalties: Float64Vector

    @property
    def coefficient_penalty(self) -> float:
        """The penalty per additional coefficient, whose expected gain under the null is 0.5."""
        return 0.5 + COEFFICIENT_PENALTY_FRACTION * self.edge_penalty


def estimate_overdispersion(absent_edge_z_squared: Float64Vector) -> float:
    """Return the factor, at least 1, that divides the sample size (empirical null).

    It is a power of a lower confidence bound on the mean of `absent_edge_z_squared`. The bound
    subtracts one standard error, and 2 / n for the right skew of a mean of few squares.
    """
    pair_count = max(len(absent_edge_z_squared), 1)
    total = float(np.minimum(absent_edge_z_squared, MAX_NULL_Z_SQUARED).sum())
    variance = (total - 2) / pair_count - math.sqrt(2 / pair_count)
    return round(float(max(variance, 1.0) ** OVERDISPERSION_EXPONENT), 2)


def fit_structure_prior(
    absent_edge_z_squared: Float64Vector,
    present_edge_z_squared: Float64Vector,
    is_parent: BoolMatrix,
    bic_penalty: float,
) -> StructurePrior:
    """Estimate the prior from the squared z-scores of a DAG's absent and present edges.

    `is_parent` is the DAG's adjacency matrix, indexed by [child, parent]. The edge penalty exceeds
    `bic_penalty` by at most `MAX_PENALTY_OVER_BIC`.
    """
    edge_penalty = min(
        _estimate_even_odds_z(absent_edge_z_squared, present_edge_z_squared) ** 2 / 2,
        bic_penalty + MAX_PENALTY_OVER_BIC,
    )
    return StructurePrior(
        estimate_overdispersion(absent_edge_z_squared),
        round(edge_penalty, 2),
        estimate_in_degree_penalty(is_parent),
    )


def _estimate_even_odds_z(*z_squared_arrays: Float64Vector) -> float:
    """Return the z-score at which the posterior odds of a nonzero effect are 1."""
    counts = np.zeros(len(_BIN_CENTERS))
    for z_squared in z_squared_arrays:
        bins = np.minimum(np.sqrt(z_squared), MIXTURE_EFFECT_SIZES[-1]) / _BIN_WIDTH
        counts += np.bincount(bins.astype(int), minlength=len(counts))
    weights = np.full(_COMPONENT_COUNT, 1 / _COMPONENT_COUNT)
    pseudocount = NULL_PSEUDOCOUNT_FACTOR * math.sqrt(counts.sum() + NULL_PSEUDOCOUNT_PAIR_OFFSET)
    (used_bins,) = counts.nonzero()
    _fit_mixture(counts[used_bins], _DENSITIES[used_bins].T.copy(), pseudocount, weights)
    log_odds = np.log((_DENSITIES[:, 1:] @ weights[1:] + 1e-300) / (_DENSITIES[:, 0] * weights[0]))
    return float(np.interp(0.0, log_odds, _BIN_CENTERS))


@jit_kernel
def _fit_mixture(
    counts: Float64Vector, densities: Float64Matrix, null_pseudocount: float, weights: Float64Vector
) -> None:
    """Fit the mixture `weights` to the histogram `counts` in place, by EM.

    `densities` is indexed by [effect size, bin].
    """
    ratios, total_count = np.empty(len(counts)), null_pseudocount
    for count in counts:
        total_count += count
    for _ in range(MIXTURE_EM_ITERATION_COUNT):
        for z in range(len(counts)):
            density = 1e-300
            for k in range(_COMPONENT_COUNT):
                density += densities[k, z] * weights[k]
            ratios[z] = counts[z] / density
        for k in range(_COMPONENT_COUNT):
            expected_count = 0.0
            for z in range(len(counts)):
                expected_count += densities[k, z] * ratios[z]
            expected_count = expected_count * weights[k] + (0.0 if k else null_pseudocount)
            weights[k] = max(expected_count / total_count, 1e-100)


def estimate_in_degree_penalty(is_parent: BoolMatrix) -> Float64Vector:
    """Return the cumulative penalty by in-degree, relative to a random graph.

    In a random graph, the probability of one more parent is about the same at every in-degree. Hubs
    have more pairs of neighbours than a random graph, and that probability is divided among them.
    The increments are nondecreasing, even at in-degrees that few nodes have.
    """
    in_degrees, node_count, edge_count = is_parent.sum(1), len(is_parent), int(is_parent.sum())
    degrees = in_degrees + is_parent.sum(0)
    hub_factor = max(degrees @ (degrees - 1) * node_count / max(2 * edge_count, 1) ** 2, 1.0)
    null_rate = (edge_count + 1) / (edge_count + node_count + 1)
    tail_counts = np.bincount(in_degrees, minlength=node_count + 2)[::-1].cumsum()[::-1]
    smoothed_counts = tail_counts[2:] + IN_DEGREE_PSEUDOCOUNT * null_rate
    observed_rates = smoothed_counts / (tail_counts[1:-1] + IN_DEGREE_PSEUDOCOUNT)
    rate_ratios = np.maximum(hub_factor * null_rate / observed_rates, 1)
    increments = np.maximum.accumulate(np.log(rate_ratios))
    return np.append([0.0, 0.0], increments.cumsum())
