"""Tests of the exact search against enumeration of all node orders."""

from functools import cache
from itertools import combinations, permutations

import numpy as np
import pytest

import equiclass as eq
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.constraints import FORBIDDEN, REQUIRED, constrain_score
from equiclass.scores.dag_scoring import build_parent_lists, compute_total_score
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.query import allocate_query, evaluate_query
from equiclass.search.exact_search import search_exactly
from equiclass.simulate import random_dag, simulate

NODE_COUNT = 6


def simulate_score(dag, seed=0):
    values = np.array(list(simulate(dag, 300, seed=seed).data.values()))
    return build_gaussian_score(np.corrcoef(values), 300)


def maximize_over_orders(score):
    query = allocate_query(NODE_COUNT)

    @cache
    def compute_best_local_score(node, predecessors):
        families = (c for size in range(NODE_COUNT) for c in combinations(predecessors, size))
        return max(evaluate_query(score.callback, query, node, f, [])[0] for f in families)

    return max(
        sum(compute_best_local_score(v, frozenset(order[:i])) for i, v in enumerate(order))
        for order in permutations(range(NODE_COUNT))
    )


@pytest.mark.parametrize("is_constrained", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_search_reaches_maximum_over_orders(seed, is_constrained):
    score = simulate_score(random_dag(NODE_COUNT, 3, seed), seed)
    if is_constrained:
        constraints = np.zeros((NODE_COUNT, NODE_COUNT), np.int8)
        constraints[:2, 2:], constraints[5, 0] = FORBIDDEN, REQUIRED
        score = constrain_score(score, constraints)
    edges = search_exactly(score, TaskExecutor(1))
    eq.Graph.from_indices(tuple("ABCDEF"), edges)  # raises for a directed cycle
    achieved_score = compute_total_score(score, build_parent_lists(edges, NODE_COUNT))
    assert achieved_score == pytest.approx(maximize_over_orders(score), abs=1e-3)


@pytest.mark.parametrize("edge", [[0, 1], [1, 0]])
def test_initial_dag_wins_tie(edge):
    score = simulate_score(eq.Graph.parse("A -> B"))
    assert search_exactly(score, TaskExecutor(1), np.array([edge], np.int32)).tolist() == [edge]
