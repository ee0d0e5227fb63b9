"""The directions of edges in the posterior draws that assume a misspecified model.

In such a draw, an arrow is only as reliable as similar arrows were in real tables with a known time
order. The reliability is a logistic function of:

- The model's certainty.
- The evidence from groups. Moderate odds are reliable only if the tail was allocated by design, so
  they enter both squared and multiplied by its allocation.
- The collider contrast, which is the size of the v-structures' evidence in marginal correlations.
- The other compelled arrows out of each endpoint, since causes tend to have several effects.
- The endpoints' levels and dependences in `NodeFeatures`.

A second regression adds the endpoints' marginal distributions. The lower of the two reliabilities
applies, so marginal distributions can withhold an arrow but never earn one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from equiclass.constants import (
    COLLIDER_CONTRAST_SCALE,
    MARGINAL_RELIABILITY_WEIGHTS,
    MAX_CONTRAST_NODE_COUNT,
    MAX_RELIABILITY_LOG_ODDS,
    RELIABILITY_WEIGHTS,
)
from equiclass.jit import (
    BoolMatrix,
    Float64Matrix,
    Float64Vector,
    Int32Matrix,
    Int64Matrix,
    Int64Vector,
)
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.node_features import NodeFeatures

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


class EdgeEvidence(NamedTuple):
    """What the model says about each row of `edges`, which includes the reverse of each row.

    Attributes
    ----------
    edges, reverse_indices
        The (tail, head) rows, and the row index of each one's reverse.
    log_odds
        The evidence from groups or interventions against the reverse; infinite for knowledge.
    certainties
        The probability under the model that the edge is present and compelled.
    fix_probabilities
        The probability that evidence which holds under misspecification compels the edge.
    """

    edges: Int32Matrix
    reverse_indices: Int64Vector
    log_odds: Float64Vector
    certainties: Float64Vector
    fix_probabilities: Float64Vector

    def build_features(self, node_features: NodeFeatures) -> Float64Matrix:
        """Return the regressors of `MARGINAL_RELIABILITY_WEIGHTS`, with one row per edge."""
        tails, heads = self.edges.T
        log_odds = np.minimum(self.log_odds, MAX_RELIABILITY_LOG_ODDS)
        data_certainties = np.where(self.fix_probabilities > 0, 0.0, self.certainties)
        other_child_counts = np.bincount(tails, data_certainties)[tails] - data_certainties
        contrasts = compute_collider_contrasts(node_features.correlations, self.edges)
        evidence = np.column_stack(
            [
                self.certainties,
                log_odds**2 / MAX_RELIABILITY_LOG_ODDS,
                log_odds * node_features.allocations[tails],
                np.log1p(contrasts / COLLIDER_CONTRAST_SCALE),
                np.log1p(other_child_counts),
                node_features.is_group_level[tails],
            ]
        )
        nodes = np.hstack([node_features.dependences, node_features.marginals])
        return np.hstack([evidence - evidence[self.reverse_indices], nodes[heads] - nodes[tails]])


def compute_collider_contrasts(correlations: Float64Matrix, edges: Int32Matrix) -> Float64Vector:
    """Return how much less each edge's tail correlates with other nodes than its reverse implies.

    If the head caused both the tail and a third node, the `correlations` of those two with the head
    would multiply to give their own. The shortfalls are summed over its strongest correlates.
    """
    tails, heads = edges.T[..., None]
    count = min(MAX_CONTRAST_NODE_COUNT, len(correlations))
    others = np.argpartition(correlations, -count)[:, -count:][edges[:, 1]]
    products = correlations[tails, heads] * correlations[heads, others]
    shortfalls = np.maximum(products - correlations[tails, others], 0.0)
    contrasts: Float64Vector = shortfalls.sum(1, where=others != tails)
    return contrasts


def compute_reliabilities(features: Float64Matrix) -> Float64Vector:
    """Return the probability that each arrow is correct if the model is misspecified."""
    log_odds = features[:, : len(RELIABILITY_WEIGHTS)] @ RELIABILITY_WEIGHTS
    reliabilities: Float64Vector = expit(
        np.minimum(log_odds, features @ MARGINAL_RELIABILITY_WEIGHTS)
    )
    return reliabilities


def reorient_draws(
    draws: DagDraws,
    is_compelled: BoolMatrix,
    evidence: EdgeEvidence,
    node_features: NodeFeatures,
    node_order: Int64Vector,
) -> tuple[BoolMatrix, BoolMatrix]:
    """Return the edge mask of `draws` under misspecification, and the mask of compelled edges.

    Each draw follows a random order that favours strongly associated variables late. Compelled
    edges constrain that order just often enough to keep their direction at their reliability.
    """
    edges, edge_mask = draws
    is_adjacent = edge_mask | edge_mask[:, evidence.reverse_indices]
    limits = compute_reliabilities(evidence.build_features(node_features)) * is_adjacent.mean(0)
    is_hard = evidence.fix_probabilities > 0
    limits[is_hard] = np.maximum(limits, evidence.fix_probabilities)[is_hard]
    target_agreements = np.minimum(limits / np.maximum(is_compelled.mean(0), 1e-9), 1.0)

    order_scores = node_features.dependences @ RELIABILITY_WEIGHTS[-2:]
    agreements = expit(order_scores[edges[:, 1]] - order_scores[edges[:, 0]])
    fix_probabilities = (target_agreements - agreements) / (1 - agreements)
    rng = np.random.default_rng(0)
    # A low-discrepancy sequence per edge keeps Monte Carlo error out of the certainties.
    variates = (rng.random(len(edges)) + _GOLDEN_RATIO * is_compelled.cumsum(0)) % 1
    is_fixed = is_compelled & (variates < fix_probabilities)
    if is_hard.any():
        is_fixed |= edge_mask & (rng.random(edge_mask.shape) < evidence.fix_probabilities)
    positions = order_scores[node_order] + rng.gumbel(size=(len(edge_mask), len(node_order)))
    new_mask = _orient_by_order(np.argsort(node_order)[edges], is_adjacent, is_fixed, positions)

    is_retained = is_compelled & new_mask
    retained_fractions = np.minimum(limits / np.maximum(is_retained.mean(0), 1e-9), 1.0)
    counts = is_retained.cumsum(0) * retained_fractions
    return new_mask, is_retained & (
        np.floor(counts + 1e-9) > np.floor(counts - retained_fractions + 1e-9)
    )


def _orient_by_order(
    pairs: Int64Matrix, is_adjacent: BoolMatrix, is_fixed: BoolMatrix, positions: Float64Matrix
) -> BoolMatrix:
    """Return the mask of adjacent `pairs` that point from a lower to a higher position.

    `is_adjacent` and `is_fixed` have shape (draw_count, pair_count). `positions` has shape
    (draw_count, node_count), and is first modified in place to agree with the fixed edges.
    """
    draw_indices, edge_indices = is_fixed.nonzero()
    tails, heads = pairs[edge_indices].T
    while (positions[draw_indices, tails] >= positions[draw_indices, heads]).any():
        np.maximum.at(positions, (draw_indices, heads), positions[draw_indices, tails] + 1e-6)
    ranks = positions.argsort(1).argsort(1)
    return is_adjacent & (ranks[:, pairs[:, 0]] < ranks[:, pairs[:, 1]])
