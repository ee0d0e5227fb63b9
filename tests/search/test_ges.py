import numpy as np
from oracles import generate_random_dag

from equiclass import EquivalenceClass, Graph
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.search.ges import search_ges


def compute_population_correlation(dag, seed):
    rng, node_count = np.random.default_rng([seed, 1]), len(dag.nodes)
    weights = np.zeros((node_count, node_count))
    for edge in sorted(dag.directed):
        parent, child = dag.labelled_skeleton.get_indices(edge)
        weights[parent, child] = rng.uniform(0.25, 1) * rng.choice([-1, 1])
    total_effects = np.linalg.inv(np.eye(node_count) - weights)
    covariance = total_effects.T @ np.diag(rng.uniform(0.5, 2, node_count)) @ total_effects
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def test_ges_recovers_class_from_population_covariance():
    for seed in range(200):
        dag = generate_random_dag(seed, 2 + seed % 8, 0.2 + 0.1 * (seed % 4))
        # Seed 103 has a partial correlation of 3e-5, which needs more rows to exceed the penalty.
        row_count = 10**11 if seed == 103 else 10**9
        score = build_gaussian_score(compute_population_correlation(dag, seed), row_count)
        directed_edges = search_ges(score, TaskExecutor(1)).directed_edges
        estimated_dag = Graph.from_indices(dag.nodes, directed_edges)
        assert estimated_dag in EquivalenceClass.of(dag), seed
