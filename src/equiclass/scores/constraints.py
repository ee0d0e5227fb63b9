"""Background knowledge as edge constraints on any score.

A family with a forbidden parent is infeasible. A family without a required parent gets a large
penalty, which is finite so that a search can start without the edge and still compare graphs.
"""

import numpy as np

from equiclass.equivalence.knowledge import Knowledge
from equiclass.jit import Int8Matrix, Int32Vector, Struct
from equiclass.jit.callbacks import Callback, bind_kernel, invoke_callback, jit_callback
from equiclass.scores.query import Query, Score, find_conditioning_index

FORBIDDEN, REQUIRED = -1, 1
"""Constraint matrix entries for a forbidden and a required edge."""
_MISSING_EDGE_PENALTY = 1e9
"""Penalty for a missing required edge.

It exceeds any gain from one edge, and its rounding error is far below `SCORE_TOLERANCE`.
"""


class ConstrainedScoreModel(Struct):
    """State of a constrained score.

    `score` is the wrapped callback, `constraints` is indexed by [child, parent], and
    `required_counts[v]` is the number of required parents of `v`.
    """

    score: Callback
    constraints: Int8Matrix
    required_counts: Int32Vector


def build_constraint_matrix(knowledge: Knowledge, names: tuple[str, ...]) -> Int8Matrix:
    """Return `knowledge` as a [child, parent] matrix of `FORBIDDEN`, `REQUIRED` or 0."""
    knowledge.check_names(names)
    node_indices = {name: v for v, name in enumerate(names)}
    tier = np.array([knowledge.tier_index_by_name.get(name, np.nan) for name in names])
    is_unlinked = np.isin(tier, list(knowledge.unlinked_tiers))
    constraints = np.zeros((len(names), len(names)), np.int8)
    constraints[(tier[:, None] < tier) | ((tier[:, None] == tier) & is_unlinked)] = FORBIDDEN
    is_last = np.array([name in knowledge.last for name in names])
    constraints[~is_last[:, None] & is_last] = FORBIDDEN
    is_exogenous = np.array([name in knowledge.exogenous for name in names])
    is_randomised = np.array([name in knowledge.randomised for name in names])
    # Edges between exogenous, nonrandomised nodes stay allowed; they denote correlation.
    constraints[is_exogenous[:, None] & (~is_exogenous | is_randomised)] = FORBIDDEN
    constraints[is_randomised] = FORBIDDEN
    for a, b in knowledge.forbidden | knowledge.forbidden_adjacent:
        constraints[node_indices[b], node_indices[a]] = FORBIDDEN
    for a, b in knowledge.forbidden_adjacent | knowledge.required:
        constraints[node_indices[a], node_indices[b]] = FORBIDDEN
    for a, b in knowledge.required:
        constraints[node_indices[b], node_indices[a]] = REQUIRED
    return constraints


def constrain_score(score: Score, constraints: Int8Matrix) -> Score:
    """Return `score` with the forbidden and required edges of `constraints` enforced."""
    model = ConstrainedScoreModel(
        score=score.callback,
        constraints=constraints,
        required_counts=(constraints == REQUIRED).sum(1),
    )
    return score._replace(
        callback=bind_kernel(_evaluate_score, model), regimes=_split_regimes(score, constraints)
    )


def _split_regimes(score: Score, constraints: Int8Matrix) -> Int32Vector:
    """Return regimes that separate the endpoints of edges allowed in only one direction.

    GES has larger neighbourhoods in larger equivalence classes, so a greedy colouring is used to
    separate few variables.
    """
    is_asymmetric = (constraints == FORBIDDEN) != (constraints.T == FORBIDDEN)
    regimes = (
        np.zeros(score.node_count, int) if score.regimes is None else score.regimes.astype(int)
    )
    is_asymmetric &= regimes[:, None] == regimes
    degrees = is_asymmetric.sum(1)
    colours = (degrees == 0).astype(int)
    for node in np.argsort(degrees, kind="stable")[colours.sum() :]:
        neighbour_colour_counts = np.bincount(
            colours[is_asymmetric[node]], minlength=score.node_count + 2
        )
        colours[node] = 1 + np.argmin(neighbour_colour_counts[1:])
    _, labels = np.unique(regimes * (score.node_count + 2) + colours, return_inverse=True)
    return labels.astype(np.int32)


@jit_callback
def _evaluate_score(model: ConstrainedScoreModel, query: Query) -> float:
    constraints, missing_count = model.constraints[query.node], model.required_counts[query.node]
    for parent in query.conditioning_set[: query.conditioning_count]:
        if constraints[parent] == FORBIDDEN:
            return -np.inf
        missing_count -= constraints[parent]
    # Remove forbidden candidates from the query, since evaluating them can be expensive.
    candidates, results = query.candidates, query.results
    original_candidates, allowed_count = np.empty(query.candidate_count, np.int32), 0
    for i in range(len(original_candidates)):
        original_candidates[i] = candidates[allowed_count] = candidates[i]
        allowed_count += constraints[original_candidates[i]] != FORBIDDEN
    query.candidate_count = allowed_count
    value = invoke_callback(model.score, query)
    query.candidate_count = len(original_candidates)
    for i in range(len(original_candidates) - 1, -1, -1):
        candidate = candidates[i] = original_candidates[i]
        allowed_count -= constraints[candidate] != FORBIDDEN
        results[i] = -np.inf if constraints[candidate] == FORBIDDEN else results[allowed_count]
        if constraints[candidate] == REQUIRED:
            is_parent = find_conditioning_index(query, candidate) >= 0
            results[i] += -_MISSING_EDGE_PENALTY if is_parent else _MISSING_EDGE_PENALTY
    return float(value - _MISSING_EDGE_PENALTY * missing_count)
