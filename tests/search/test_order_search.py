import os
import signal
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest

import equiclass as eq
from equiclass.jit import deadline
from equiclass.jit.executor import TaskExecutor
from equiclass.pipeline.messages import TimeLimitReached
from equiclass.scores.dag_scoring import build_parent_lists, compute_total_score
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.query import allocate_query, compute_edge_penalty, evaluate_query
from equiclass.search import order_search
from equiclass.simulate import random_dag, simulate


def build_score_from_data(data):
    values = np.array([data[name] for name in sorted(data)])
    return build_gaussian_score(np.corrcoef(values), values.shape[1])


def compute_dag_score(score, directed_edges):
    return compute_total_score(score, build_parent_lists(directed_edges, score.node_count))


def compute_optimal_score(score):
    """Return the maximum score of any DAG, by dynamic programming over subsets."""
    query, best_scores = allocate_query(score.node_count), {frozenset(): 0.0}
    family_scores = {}
    for subset_size in range(score.node_count):
        for predecessors in map(frozenset, combinations(range(score.node_count), subset_size)):
            for node in set(range(score.node_count)) - predecessors:
                parents, prefix = sorted(predecessors), predecessors | {node}
                local_score = evaluate_query(score.callback, query, node, parents, [])[0]
                subset_scores = [family_scores[node, predecessors - {v}] for v in predecessors]
                family_scores[node, predecessors] = max([local_score, *subset_scores])
                total = best_scores[predecessors] + family_scores[node, predecessors]
                best_scores[prefix] = max(best_scores.get(prefix, -np.inf), total)
    return best_scores[frozenset(range(score.node_count))]


def test_order_search_reaches_optimum_on_small_dense_graphs():
    score_deficits, query = [], allocate_query(8)
    for seed in range(30):
        score = build_score_from_data(simulate(random_dag(8, 4, seed), 500, seed=seed).data)
        directed_edges = order_search.search_orders(score, TaskExecutor(), 0)
        families = [(node, directed_edges[directed_edges[:, 1] == node, 0]) for node in range(8)]
        achieved_score = sum(
            evaluate_query(score.callback, query, *family, [])[0] for family in families
        )
        score_deficits.append(compute_optimal_score(score) - achieved_score)
    assert min(score_deficits) > -1e-6
    assert sum(deficit < 1e-3 for deficit in score_deficits) >= 27


@pytest.mark.parametrize(
    ("kind", "node_count", "degree", "row_count"),
    [("continuous", 30, 6, 20_000), ("continuous", 300, 2, 5000), ("categorical", 25, 2, 20_000)],
)
def test_order_search_recovers_true_class(kind, node_count, degree, row_count):
    data, dag = simulate(random_dag(node_count, degree, 1), row_count, kind, 1)
    assert eq.compare(eq.discover(data).graph, dag, as_classes=True).shd <= 2


def test_order_search_is_invariant_to_threads_and_cache_capacity(monkeypatch):
    score = build_score_from_data(simulate(random_dag(60, 7, 3), 200, seed=3).data)
    expected = order_search.search_orders(score, TaskExecutor(1), 0)
    assert np.array_equal(expected, order_search.search_orders(score, TaskExecutor(5), 0))
    monkeypatch.setattr(order_search, "_MAX_CACHE_CAPACITY", 2**12)
    assert np.array_equal(expected, order_search.search_orders(score, TaskExecutor(3), 0))


def test_order_search_approaches_true_score_on_scale_free_graphs():
    score_deficits = []
    for seed in range(5):
        data, dag = simulate(random_dag(80, 6, seed, "scale-free"), 2000, seed=seed)
        score = build_score_from_data(data)
        true_score = compute_dag_score(score, dag.directed_edges)
        directed_edges = order_search.search_orders(score, TaskExecutor(), 0)
        score_deficits.append(true_score - compute_dag_score(score, directed_edges))
    assert max(score_deficits) < 10


def test_warm_start_changes_only_suboptimal_dag():
    score = build_score_from_data(simulate(random_dag(40, 3, 2), 3000, seed=2).data)
    map_dag = order_search.search_orders(score, TaskExecutor(), 0)
    assert np.array_equal(order_search.search_orders(score, TaskExecutor(), 1, map_dag), map_dag)
    repaired_dag = order_search.search_orders(score, TaskExecutor(), 0, map_dag[10:, ::-1].copy())
    expected_score = compute_dag_score(score, map_dag)
    assert compute_dag_score(score, repaired_dag) == pytest.approx(expected_score, abs=1e-3)


def test_edge_penalty_decreases_only_with_many_borderline_edges():
    data, dag = simulate(random_dag(300, 2, 0), 100)
    noise = np.random.default_rng(0).normal(size=(100, 300))
    result, noise_result = eq.discover(data), eq.discover(noise)
    assert result.fit.details["prior"]["price"] < compute_edge_penalty(300, 100) - 1
    assert eq.compare(result.graph, dag).adjacency_precision > 0.9
    assert noise_result.fit.details["prior"]["price"] > compute_edge_penalty(300, 100) - 1
    assert len(noise_result.graph.edges) <= 1


def test_small_nonlinear_search_is_interruptible():
    def interrupt_search(status):
        if "searching" in status:
            raise KeyboardInterrupt

    data = simulate(random_dag(32, 14, 0), 20_000, "nonlinear").data
    with pytest.raises(KeyboardInterrupt):
        eq.discover(data, model="nonlinear", progress=interrupt_search)


def test_time_limit_returns_partial_result_with_note(monkeypatch):
    data, statuses = simulate(random_dag(400, 16, 0), 1500).data, []
    monkeypatch.setattr(deadline, "monotonic", lambda: float(len(statuses)))
    result = eq.discover(data, model="gaussian", time_limit=0.2, progress=statuses.append)
    assert result.timed_out
    assert result.best_dag in result.equivalence_class
    assert result.notes[0] == str(TimeLimitReached(0.2, has_posterior=False))
    assert statuses


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_sigint_stops_long_order_search():
    program = """
import equiclass as eq
from equiclass.simulate import *
data = simulate(random_dag(600, 24, 0), 2000).data
eq.discover(data, model="gaussian", progress=lambda status: print(status, flush=True))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        try:
            assert any("searching" in line for line in child.stdout)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()
