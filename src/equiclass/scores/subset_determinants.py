"""The linear Gaussian score of a few nodes, from the log-determinant of every subset.

The residual variance of v given U is the ratio of the determinants of U + v and of U, so a query is
a table lookup. Node sets are bit masks.
"""

import numpy as np

from equiclass.jit import Float64Matrix, Float64Tensor, Float64Vector, Struct, jit_kernel
from equiclass.jit.callbacks import Callback, bind_kernel, jit_callback
from equiclass.jit.numerics import compute_fast_log, count_set_bits, find_lowest_bit
from equiclass.scores.query import Query


class DeterminantModel(Struct):
    """State of the score. `log_determinants` is -inf for a collinear set of nodes."""

    log_determinants: Float64Vector
    penalties: Float64Vector
    half_sample_size: float
    min_residual: float


def bind_determinant_score(
    correlation: Float64Matrix, sample_size: float, penalties: Float64Vector, min_residual: float
) -> Callback:
    """Return the score with `penalties` by parent count and residuals of `min_residual` or more."""
    node_count = len(correlation)
    model = DeterminantModel(
        log_determinants=np.zeros(2**node_count),
        penalties=penalties,
        half_sample_size=sample_size / 2,
        min_residual=min_residual,
    )
    complements = np.empty((node_count + 1, node_count, node_count))
    complements[0] = correlation
    _fill_log_determinants(model, complements)
    return bind_kernel(_evaluate_score, model)


@jit_kernel
def _fill_log_determinants(model: DeterminantModel, complements: Float64Tensor) -> None:
    """Fill the table in ascending order, which adds the lowest node of each set last.

    `complements[k]` is the covariance of the lower nodes given the current set's k highest nodes.
    """
    log_determinants = model.log_determinants
    for members in range(1, len(log_determinants)):
        node, size = find_lowest_bit(members), count_set_bits(np.uint64(members))
        previous, current = complements[size - 1], complements[size]
        residual = previous[node, node]
        if not residual >= model.min_residual:
            log_determinants[members], residual = -np.inf, np.inf
        else:
            log_determinants[members] = log_determinants[members ^ 1 << node] + compute_fast_log(
                residual
            )
        for i in range(node):
            coefficient = previous[node, i] / residual
            for j in range(i + 1):
                current[i, j] = previous[i, j] - coefficient * previous[node, j]


@jit_callback
def _evaluate_score(model: DeterminantModel, query: Query) -> float:
    log_determinants, node_bit, parents = model.log_determinants, 1 << query.node, 0
    min_log_residual, local_score = compute_fast_log(model.min_residual), 0.0
    for i in range(query.conditioning_count):
        parents |= 1 << query.conditioning_set[i]
    for i in range(-1, query.candidate_count):
        family = np.uint64(parents if i < 0 else parents ^ 1 << query.candidates[i])
        penalty, value = model.penalties[count_set_bits(family)], -np.inf
        if log_determinants[family] > -np.inf and penalty < np.inf:
            log_residual = log_determinants[family | np.uint64(node_bit)] - log_determinants[family]
            value = -model.half_sample_size * max(log_residual, min_log_residual) - penalty
        if i < 0:
            local_score = value
            if value == -np.inf:
                break
        else:
            query.results[i] = max(value - local_score, -60 * model.half_sample_size)
    return local_score
