"""The highest-scoring DAG on few nodes, by dynamic programming (Silander and Myllymäki 2006).

Node sets are bit masks. Time and memory grow as 2 ** node_count.
"""

import numpy as np

from equiclass.jit import BoolMatrix, Float64Matrix, Float64Vector, Int32Matrix, jit_kernel
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.family_table import fill_family_table, tabulate_scores
from equiclass.scores.query import SCORE_TOLERANCE, Score


def search_exactly(
    score: Score, executor: TaskExecutor, initial_dag: Int32Matrix | None = None
) -> Int32Matrix:
    """Return the (parent, child) rows of the best DAG, which is `initial_dag` in a tie."""
    executor.compile_kernels(fill_family_table, _find_best_dag)
    table, node_count = tabulate_scores(score), score.node_count
    is_parent = np.zeros((node_count, node_count), bool)
    if initial_dag is not None:
        is_parent[initial_dag[:, 0], initial_dag[:, 1]] = True
    _find_best_dag(table, np.empty(len(table)), is_parent)
    return np.array(is_parent.nonzero(), np.int32).T


@jit_kernel
def _find_best_dag(table: Float64Matrix, dag_scores: Float64Vector, is_parent: BoolMatrix) -> None:
    """Replace the DAG `is_parent`, indexed by [parent, child], if another scores higher.

    `table[U, v]` becomes the best score of v with parents in U, and `dag_scores[U]` that of a DAG
    on U.
    """
    node_count, initial_score = len(is_parent), 0.0
    for node in range(node_count):
        parents = 0
        for parent in range(node_count):
            parents |= is_parent[parent, node] << parent
        initial_score += table[parents, node]
    dag_scores[0] = 0.0
    for members in range(1, len(table)):
        best_scores, dag_score = table[members], -np.inf
        for member in range(node_count):
            if members >> member & 1:
                subset_scores = table[members ^ 1 << member]
                for node in range(node_count):
                    best_scores[node] = max(best_scores[node], subset_scores[node])
                dag_score = max(
                    dag_score, dag_scores[members ^ 1 << member] + subset_scores[member]
                )
        dag_scores[members] = dag_score
    members = len(table) - 1
    if initial_score > dag_scores[members] - SCORE_TOLERANCE:
        return
    while members:
        sink, threshold = 0, dag_scores[members] - SCORE_TOLERANCE
        for sink in range(node_count):
            others = members ^ 1 << sink
            if others < members and dag_scores[others] + table[others, sink] >= threshold:
                break
        parents = members = members ^ 1 << sink
        threshold = table[members, sink] - SCORE_TOLERANCE
        for parent in range(node_count):
            is_needed = table[parents & ~(1 << parent), sink] < threshold
            is_parent[parent, sink] = is_needed
            parents &= ~(0 if is_needed else 1 << parent)
