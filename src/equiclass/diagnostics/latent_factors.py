"""Detection of column sets that a latent factor model fits better than any DAG.

The candidates are the average-linkage clusters of the correlation matrix, traversed from the root.
On each, a factor model and the best DAG are compared by penalised likelihood, with equal penalties
for a loading and an edge. An observed common cause is clustered with its effects, so the DAG
scores higher in that case.
"""

import math
from collections.abc import Iterator

import numpy as np

from equiclass.jit import BoolMatrix, Float64Matrix
from equiclass.jit.deadline import TimeSpentError
from equiclass.jit.executor import TaskExecutor
from equiclass.linalg import compute_precision
from equiclass.scores.dag_scoring import build_parent_lists, compute_total_score
from equiclass.scores.gaussian import build_gaussian_score
from equiclass.scores.query import compute_edge_penalty
from equiclass.search.order_search import search_orders

_MIN_COLUMN_COUNT, _MAX_COLUMN_COUNT = 4, 60
"""Bounds on the number of columns in a candidate cluster."""
_MAX_FACTOR_COUNT = 4
"""Maximum number of factors in a model."""
_MAX_CLUSTER_COUNT = 200
"""Maximum number of clusters to which factor models are fitted."""
_MIN_COMMUNALITY = 0.1
"""Minimum fraction of each column's variance that the factors must explain."""
_MAX_ITERATION_COUNT = 200
"""Maximum number of iterations of one maximum likelihood factor fit."""


def find_factors(
    correlation: Float64Matrix, row_count: int, adjacency: BoolMatrix
) -> Iterator[tuple[int, list[int]]]:
    """Yield (factor count, column indices) for each cluster that latent factors explain.

    `adjacency` is the symmetric adjacency matrix of a DAG. Latent factors induce more edges among
    their columns than a tree has, so sparser clusters are skipped.
    """
    from scipy.cluster.hierarchy import linkage, to_tree

    if len(correlation) < _MIN_COLUMN_COUNT:
        return
    distances = np.maximum(1 - np.abs(correlation[np.triu_indices(len(correlation), 1)]), 0)
    pending, tested_count = [to_tree(linkage(distances, "average"))], 0
    for cluster in pending:
        if cluster.count < _MIN_COLUMN_COUNT or tested_count == _MAX_CLUSTER_COUNT:
            continue
        if cluster.count <= _MAX_COLUMN_COUNT:
            columns = np.sort(cluster.pre_order())
            submatrix = np.ix_(columns, columns)
            degrees = adjacency[submatrix].sum(1)
            if degrees.sum() / 2 > len(columns) and degrees.min() > 0:
                tested_count += 1
                if factor_count := _select_factor_count(correlation[submatrix], row_count):
                    yield factor_count, columns.tolist()
                    continue
        pending += filter(None, [cluster.left, cluster.right])


def _select_factor_count(correlation: Float64Matrix, row_count: int) -> int:
    """Return the number of factors with the best score, or 0 if a DAG fits as well."""
    column_count, eigenvalues = len(correlation), np.linalg.eigvalsh(correlation)
    if eigenvalues[0] < 1e-8:
        return 0
    penalty = compute_edge_penalty(column_count, row_count)
    best_score, best_count = -math.inf, 0
    for factor_count in range(1, min(_MAX_FACTOR_COUNT, (column_count - 2) // 2) + 1):
        log_likelihood, communality = _fit_factors(correlation, factor_count)
        loading_count = column_count * factor_count - factor_count * (factor_count - 1) / 2
        factor_score = row_count * log_likelihood - penalty * loading_count
        if factor_score > best_score:
            best_score = factor_score
            best_count = factor_count if communality >= _MIN_COMMUNALITY else 0
    # The complete DAG bounds the best DAG's score from below, which spares most dense searches.
    pair_count = column_count * (column_count - 1) / 2
    complete_score = -row_count / 2 * np.log(eigenvalues).sum() - penalty * pair_count
    if not best_count or best_score <= complete_score + penalty:
        return 0
    score = build_gaussian_score(correlation, row_count)
    executor = TaskExecutor(1)
    directed_edges = search_orders(score, executor, 0)
    if executor.timed_out:  # an interrupted search would favour the factors
        raise TimeSpentError
    dag_score = compute_total_score(score, build_parent_lists(directed_edges, column_count))
    return best_count if best_score > dag_score + penalty else 0


def _fit_factors(correlation: Float64Matrix, factor_count: int) -> tuple[float, float]:
    """Fit a factor model by Lawley's maximum likelihood iteration.

    Return the per-row log-likelihood ratio against independence, and the minimum communality.
    """
    precision = compute_precision(correlation)
    uniquenesses = (1 - factor_count / 2 / len(correlation)) / np.diagonal(precision)
    for _ in range(_MAX_ITERATION_COUNT):
        scale = np.sqrt(uniquenesses)
        eigenvalues, eigenvectors = np.linalg.eigh(correlation / scale / scale[:, None])
        factor_scales = np.sqrt(np.maximum(eigenvalues[-factor_count:] - 1, 0))
        loadings = scale[:, None] * eigenvectors[:, -factor_count:] * factor_scales
        uniquenesses, previous = np.maximum(1 - np.square(loadings).sum(1), 1e-4), uniquenesses
        if np.abs(uniquenesses / previous - 1).max() < 1e-4:
            break
    implied = loadings @ loadings.T + np.diag(uniquenesses)
    log_determinant = np.linalg.slogdet(implied)[1]
    discrepancy = log_determinant + np.trace(compute_precision(implied) @ correlation)
    return float(len(implied) - discrepancy) / 2, float(1 - uniquenesses.max())
