"""The posterior probability that each node is an ancestor of an outcome, or in its Markov blanket.

The Markov blanket of a node in a MAG consists of the nodes that a path of colliders connects to it.
In a DAG these are its parents, its children and their other parents.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equiclass.designs.summaries import LaggedLink
from equiclass.graphs.skeleton import ARROW, TAIL
from equiclass.jit import BoolMatrix, Float64Vector, Int32Matrix
from equiclass.posterior.dag_draws import DagDraws
from equiclass.posterior.dag_posterior import DagPosterior
from equiclass.posterior.mag_posterior import MagPosterior


class RoleProbabilities(NamedTuple):
    """For each node, the fraction of the draws in which it has each role."""

    ancestor: Float64Vector
    markov_blanket: Float64Vector


def compute_dag_roles(
    posterior: DagPosterior, outcome_index: int, links: Sequence[LaggedLink] = (), max_lag: int = 0
) -> RoleProbabilities:
    """Return the roles of the nodes at lags 0 to `max_lag`, in blocks by lag.

    A result keeps only the marginal probabilities of the lagged `links`, so they are sampled
    independently. An edge between exogenous nodes counts for the blanket, but is no cause.
    """
    series_count, draws = len(posterior.names), posterior.draws
    is_exogenous = np.array([name in posterior.exogenous for name in posterior.names])
    causal_draws = draws.select_edges(~is_exogenous[draws.directed_edges[:, 1]])
    if max_lag:
        draws, causal_draws = (
            _unroll_draws(contemporaneous_draws, posterior.names, links, max_lag)
            for contemporaneous_draws in (draws, causal_draws)
        )
    is_outcome = _mark_node(outcome_index, series_count * (max_lag + 1), posterior.draw_count)
    is_collider = _add_successors(is_outcome, *draws)
    return RoleProbabilities(
        _compute_closure(is_outcome, *_reverse_edges(*causal_draws)).mean(1),
        _add_successors(is_collider, *_reverse_edges(*draws)).mean(1),
    )


def compute_mag_roles(posterior: MagPosterior, outcome_index: int) -> RoleProbabilities:
    """Return the roles of the nodes of `posterior`."""
    half_edges, has_arrowhead = posterior.half_edges, posterior.mags == ARROW
    source_marks = posterior.mags[:, np.arange(len(half_edges)) ^ 1]
    is_directed = has_arrowhead & (source_marks == TAIL)
    is_bidirected = has_arrowhead & (source_marks == ARROW)
    is_outcome = _mark_node(outcome_index, len(posterior.names), posterior.draw_count)
    is_collider = _compute_closure(
        _add_successors(is_outcome, half_edges, is_directed), half_edges, is_bidirected
    )
    return RoleProbabilities(
        _compute_closure(is_outcome, *_reverse_edges(half_edges, is_directed)).mean(1),
        _add_successors(is_collider, *_reverse_edges(half_edges, is_directed)).mean(1),
    )


def _unroll_draws(
    draws: DagDraws, names: tuple[str, ...], links: Sequence[LaggedLink], max_lag: int
) -> DagDraws:
    """Return `draws` with the lagged `links`, repeated at every step of a window of lags."""
    draw_count, rng = len(draws.edge_mask), np.random.default_rng(0)
    edge_blocks, mask_blocks = [draws.directed_edges], [draws.edge_mask]
    for link in links:
        source = link.lag * len(names) + names.index(link.cause)
        edge_blocks.append(np.array([[source, names.index(link.effect)]], np.int32))
        ranks = rng.permutation(draw_count)[:, None]
        mask_blocks.append(ranks < round(link.probability * draw_count))
    edges = np.vstack([np.vstack(edge_blocks) + lag * len(names) for lag in range(max_lag + 1)])
    unrolled_draws = DagDraws(edges, np.tile(np.hstack(mask_blocks), max_lag + 1))
    return unrolled_draws.select_edges(edges[:, 0] < (max_lag + 1) * len(names))


def _mark_node(node_index: int, node_count: int, draw_count: int) -> BoolMatrix:
    """Return a mask of shape (node_count, draw_count) that holds `node_index` in every draw."""
    node_mask = np.zeros((node_count, draw_count), bool)
    node_mask[node_index] = True
    return node_mask


def _reverse_edges(edges: Int32Matrix, edge_mask: BoolMatrix) -> tuple[Int32Matrix, BoolMatrix]:
    return edges[:, ::-1], edge_mask


def _add_successors(node_mask: BoolMatrix, edges: Int32Matrix, edge_mask: BoolMatrix) -> BoolMatrix:
    """Return `node_mask` extended, in each draw, by the targets of the edges from its nodes."""
    extended_mask = node_mask.copy()
    for edge_index in np.flatnonzero(node_mask.any(1)[edges[:, 0]]):
        source, target = edges[edge_index]
        extended_mask[target] |= node_mask[source] & edge_mask[:, edge_index]
    return extended_mask


def _compute_closure(
    node_mask: BoolMatrix, edges: Int32Matrix, edge_mask: BoolMatrix
) -> BoolMatrix:
    """Return `node_mask` extended, in each draw, by every node that is reachable from it."""
    frontier = node_mask
    while frontier.any():
        frontier = _add_successors(frontier, edges, edge_mask) & ~node_mask
        node_mask = node_mask | frontier
    return node_mask
