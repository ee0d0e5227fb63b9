"""The degenerate Gaussian score for mixed continuous and categorical variables.

It treats all linear terms, including indicators, as jointly Gaussian (Andrews, Ramsey and Cooper
2019). The log-likelihood is a difference of log determinants and the penalty is a sum over edges,
so the score is score-equivalent.
"""

import math

import numpy as np

from equiclass.jit import Float64Matrix, Int32Vector, Struct, jit_inner
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.scores.basis_expansion import RegressionTerms, append_linear_terms, extend_cholesky
from equiclass.scores.hash_cache import toggle_parent
from equiclass.scores.query import Query, Score, compute_edge_prior_penalty, find_conditioning_index


class RegressionModel(Struct):
    """State of a regression score: the terms and the log prior odds against an edge."""

    terms: RegressionTerms
    edge_prior_penalty: float


def build_mixed_score(terms: RegressionTerms) -> Score:
    """Return the degenerate Gaussian score of the linear terms in `terms`."""
    node_count = len(terms.linear_counts)
    model = RegressionModel(terms=terms, edge_prior_penalty=compute_edge_prior_penalty(node_count))
    return Score(node_count, bind_kernel(_evaluate_score, model))


@jit_inner
def compute_regression_penalty(
    model: RegressionModel, node: int, regressor_count: int, parent_count: int
) -> float:
    """Return the penalty for `parent_count` parents with `regressor_count` linear terms.

    As in the Gaussian score, the penalty per coefficient grows as the residual degrees of freedom
    fall. A term's penalty depends only on the number of preceding terms, whichever variables they
    belong to, which preserves score equivalence.
    """
    row_count, response_count = model.terms.row_count, model.terms.linear_counts[node]
    if row_count - regressor_count - response_count < 3:
        return np.inf if regressor_count else 0.0
    inflation = 0.0
    for i in range(response_count):
        degrees_of_freedom = row_count - i - 2.0
        inflation += row_count * math.log(
            degrees_of_freedom / (degrees_of_freedom - regressor_count)
        )
    return inflation * 0.5 * math.log(row_count) + parent_count * model.edge_prior_penalty


@jit_inner
def compute_linear_score(model: RegressionModel, node: int, parents: Int32Vector) -> float:
    """Return the local score of `node` regressed on the linear terms of `parents`."""
    terms, regressor_count = model.terms, 0
    for parent in parents:
        regressor_count += terms.linear_counts[parent]
    penalty = compute_regression_penalty(model, node, regressor_count, len(parents))
    if penalty == np.inf:
        return -np.inf
    end = regressor_count + terms.linear_counts[node]
    term_indices, factor, term_count = np.empty(end, np.int32), np.empty((end, end)), 0
    for parent in parents:
        term_count = append_linear_terms(terms, parent, term_indices, term_count)
    append_linear_terms(terms, node, term_indices, regressor_count)
    extend_cholesky(terms, term_indices, factor, 0, regressor_count)
    log_determinant = extend_cholesky(terms, term_indices, factor, regressor_count, end)
    return -terms.row_count / 2 * log_determinant - penalty


@jit_inner
def _compute_residual_log_det(
    terms: RegressionTerms,
    variable: int,
    term_indices: Int32Vector,
    factor: Float64Matrix,
    term_count: int,
) -> float:
    """Return the log determinant of `variable` given the first `term_count` terms."""
    end = append_linear_terms(terms, variable, term_indices, term_count)
    return extend_cholesky(terms, term_indices, factor, term_count, end)


@jit_callback
def _evaluate_score(model: RegressionModel, query: Query) -> float:
    terms, node, k, results = model.terms, query.node, query.conditioning_count, query.results
    score = compute_linear_score(model, node, query.conditioning_set[:k])
    if score == -np.inf:
        return score
    candidates, regressor_count, max_linear_count = query.candidates[: query.candidate_count], 0, 0
    for parent in query.conditioning_set[:k]:
        regressor_count += terms.linear_counts[parent]
    for candidate in candidates:
        max_linear_count = max(max_linear_count, terms.linear_counts[candidate])
    family_term_count = regressor_count + terms.linear_counts[node]
    term_indices, term_count = np.empty(family_term_count + max_linear_count, np.int32), 0
    factor, parents = np.empty((len(term_indices), len(term_indices))), np.empty(k + 1, np.int32)
    for parent in query.conditioning_set[:k]:
        term_count = append_linear_terms(terms, parent, term_indices, term_count)
    extend_cholesky(terms, term_indices, factor, 0, regressor_count)
    for i, candidate in enumerate(candidates):
        results[i] = _compute_residual_log_det(
            terms, candidate, term_indices, factor, regressor_count
        )
    _compute_residual_log_det(terms, node, term_indices, factor, regressor_count)
    current_penalty = compute_regression_penalty(model, node, regressor_count, k)
    for i, candidate in enumerate(candidates):
        if find_conditioning_index(query, candidate) >= 0:
            remaining_parents = toggle_parent(query, candidate, parents)
            results[i] = compute_linear_score(model, node, remaining_parents) - score
        else:
            log_det_ratio = results[i] - _compute_residual_log_det(
                terms, candidate, term_indices, factor, family_term_count
            )
            enlarged_count = regressor_count + terms.linear_counts[candidate]
            penalty = compute_regression_penalty(model, node, enlarged_count, k + 1)
            penalty -= current_penalty
            results[i] = terms.row_count / 2 * log_det_ratio - penalty
    return score
