"""Wrappers that reweight a score, permute its nodes or discount a test's sample size."""

from collections.abc import Mapping

import numpy as np

from equiclass.constants import MAX_ORIENTATION_LOG_ODDS
from equiclass.graphs.graph import NamePair
from equiclass.jit import Float64Matrix, Float64Vector, Int32Vector, Int64Vector, Struct, jit_inner
from equiclass.jit.callbacks import Callback, bind_kernel, invoke_callback, jit_callback
from equiclass.scores.query import IndependenceTest, Query, Score, find_candidate_index


class ReweightedScoreModel(Struct):
    """State of `reweight_score`.

    `pair_penalties` has zero columns if unused. `has_inexact_gains` means that the wrapped `score`
    may replace a negative gain by any negative number.
    """

    score: Callback
    scale: float
    in_degree_penalties: Float64Vector
    pair_penalties: Float64Matrix
    has_inexact_gains: bool


def reweight_score(
    score: Score,
    scale: float,
    in_degree_penalties: Float64Vector,
    pair_penalties: Float64Matrix | None,
) -> Score:
    """Return `scale` times `score`, minus additional penalties.

    A family with k parents loses `in_degree_penalties[k]`, and `pair_penalties[child, parent]` for
    each parent. Score equivalence is preserved if `pair_penalties` is symmetric.
    """
    if pair_penalties is None:
        pair_penalties = np.zeros((score.node_count, 0))
    model = ReweightedScoreModel(
        score=score.callback,
        scale=scale,
        in_degree_penalties=in_degree_penalties,
        pair_penalties=pair_penalties,
        has_inexact_gains=score.is_expensive,
    )
    return score._replace(callback=bind_kernel(_evaluate_reweighted, model))


def build_log_odds_matrix(
    log_odds: Mapping[NamePair, float], names: tuple[str, ...]
) -> Float64Matrix | None:
    """Return `log_odds` as a matrix indexed by [parent, child], or None if it is empty."""
    if not log_odds:
        return None
    matrix = np.zeros((len(names), len(names)))
    node_indices = {name: v for v, name in enumerate(names)}
    for (a, b), value in log_odds.items():
        matrix[node_indices[a], node_indices[b]] = min(value, MAX_ORIENTATION_LOG_ODDS)
    return matrix


def add_orientation_log_odds(score: Score, log_odds: Float64Matrix | None) -> Score:
    """Return `score` with `log_odds[parent, child]` favouring each edge over its reverse.

    The prior probability of each adjacency is unchanged.
    """
    if log_odds is None:
        return score
    reverse_log_odds = log_odds - log_odds.T
    score = reweight_score(
        score, 1.0, np.zeros(score.node_count + 2), np.logaddexp(0, reverse_log_odds) - np.log(2)
    )
    return score._replace(regimes=np.arange(score.node_count, dtype=np.int32))


@jit_callback
def _evaluate_reweighted(model: ReweightedScoreModel, query: Query) -> float:
    k = query.conditioning_count
    m = query.candidate_count
    results = query.results
    candidates = query.candidates
    base_score = invoke_callback(model.score, query)
    in_degree_penalties = model.in_degree_penalties
    pair_penalties = model.pair_penalties[query.node]
    value: float = model.scale * base_score - in_degree_penalties[k]
    increment = in_degree_penalties[k + 1] - in_degree_penalties[k]
    for i in range(m):
        results[i] = model.scale * results[i] - increment
    if len(pair_penalties):
        for parent in query.conditioning_set[:k]:
            value -= pair_penalties[parent]
        for i in range(m):
            results[i] -= pair_penalties[candidates[i]]
    if m == 0:
        return value
    for parent in query.conditioning_set[:k]:
        i = find_candidate_index(query, parent)
        if i >= 0:
            results[i] += increment + in_degree_penalties[k] - in_degree_penalties[k - 1]
            if len(pair_penalties):
                results[i] += 2 * pair_penalties[parent]
    if not model.has_inexact_gains:
        return value
    for i in range(m):
        # Re-evaluate an inexact negative gain if a negative penalty has made it positive.
        penalty = increment + (pair_penalties[candidates[i]] if len(pair_penalties) else 0.0)
        is_parent = False
        for parent in query.conditioning_set[:k]:
            is_parent |= parent == candidates[i]
        if not is_parent and 0 < results[i] < -penalty:
            query.conditioning_set[k] = candidates[i]
            query.conditioning_count = k + 1
            query.candidate_count = 0
            results[i] = model.scale * (invoke_callback(model.score, query) - base_score) - penalty
            query.conditioning_count, query.candidate_count = k, m
    return value


class PermutedScoreModel(Struct):
    """State of `permute_score`: the wrapped callback, the permutation and its inverse."""

    score: Callback
    order: Int32Vector
    inverse_order: Int32Vector


def permute_score(score: Score, order: Int64Vector) -> Score:
    """Return a score whose variable `i` is variable `order[i]` of `score`."""
    inverse_order = np.argsort(order).astype(np.int32)
    model = PermutedScoreModel(
        score=score.callback, order=order.astype(np.int32), inverse_order=inverse_order
    )
    regimes = None if score.regimes is None else score.regimes[order]
    return score._replace(callback=bind_kernel(_evaluate_permuted, model), regimes=regimes)


@jit_inner
def _map_query_nodes(query: Query, mapping: Int32Vector) -> None:
    conditioning_set, candidates = query.conditioning_set, query.candidates
    query.node = mapping[query.node]
    for i in range(query.conditioning_count):
        conditioning_set[i] = mapping[np.uint32(conditioning_set[i])]
    for i in range(query.candidate_count):
        candidates[i] = mapping[np.uint32(candidates[i])]


@jit_callback
def _evaluate_permuted(model: PermutedScoreModel, query: Query) -> float:
    _map_query_nodes(query, model.order)
    value = invoke_callback(model.score, query)
    _map_query_nodes(query, model.inverse_order)
    return value


class DiscountedTestModel(Struct):
    """State of `discount_test`: the wrapped callback and a (node, candidate) matrix."""

    test: Callback
    relative_efficiency: Float64Matrix


def discount_test(test: IndependenceTest, relative_efficiency: Float64Matrix) -> IndependenceTest:
    """Return `test` with each pair's log p-value multiplied by `relative_efficiency`.

    The log p-value of a dependence is approximately proportional to the sample size.
    """
    model = DiscountedTestModel(test=test.callback, relative_efficiency=relative_efficiency)
    return test._replace(callback=bind_kernel(_evaluate_discounted, model))


@jit_callback
def _evaluate_discounted(model: DiscountedTestModel, query: Query) -> float:
    invoke_callback(model.test, query)
    for i in range(query.candidate_count):
        query.results[i] *= model.relative_efficiency[query.node, query.candidates[i]]
    return 0.0
