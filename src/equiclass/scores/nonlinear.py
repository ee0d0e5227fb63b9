"""Score for nonlinear relations and interactions, by sparse basis expansion.

A family starts with its parents' linear terms. Forward selection then adds nonlinear terms and
interactions while the gain exceeds the penalty, so a linear relation is penalised no more than in
the Gaussian score. The response is the variable itself or its transform to a normal margin,
whichever has the higher likelihood. Without that option, a uniform or skewed cause would fit better
as an effect.

A nonlinear fit depends on the edge direction, so the score is not score-equivalent. This guides the
search, but the result is still the whole Markov equivalence class of the best DAG.
"""

import math

import numpy as np

from equiclass.constants import (
    MAX_SELECTED_TERM_COUNT,
    MIN_PARTIAL_R_SQUARED,
    MIN_ROWS_PER_SELECTED_TERM,
)
from equiclass.jit import Int32Vector, Int64Vector, Struct, jit_inner
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.scores.basis_expansion import (
    RIDGE,
    RegressionTerms,
    append_linear_terms,
    append_nonlinear_terms,
    count_max_terms,
)
from equiclass.scores.hash_cache import (
    allocate_score_cache,
    get_cached_score,
    hash_family,
    store_cached_score,
    toggle_parent,
)
from equiclass.scores.mixed import RegressionModel, compute_linear_score, compute_regression_penalty
from equiclass.scores.query import Query, Score, compute_edge_prior_penalty


class NonlinearModel(Struct):
    """State of the nonlinear score. Neighbouring queries share families, so scores are cached."""

    regression: RegressionModel
    score_cache: Int64Vector


def compute_min_gain(effective_sample_size: float) -> float:
    """Return the log-likelihood gain that corresponds to `MIN_PARTIAL_R_SQUARED`."""
    return -effective_sample_size / 2 * math.log1p(-MIN_PARTIAL_R_SQUARED)


def build_nonlinear_score(terms: RegressionTerms) -> Score:
    """Return the score that selects among the nonlinear `terms` of each family."""
    node_count = len(terms.linear_counts)
    penalty = max(
        compute_edge_prior_penalty(node_count),
        compute_min_gain(terms.row_count) - 0.5 * math.log(terms.row_count),
    )
    model = NonlinearModel(
        regression=RegressionModel(terms=terms, edge_prior_penalty=penalty),
        score_cache=allocate_score_cache(min(node_count, 32)),
    )
    return Score(
        node_count,
        bind_kernel(_evaluate_score, model),
        regimes=np.arange(node_count, dtype=np.int32),
    )


@jit_inner
def _fit_term(model: RegressionModel, node: int, response: int, parents: Int32Vector) -> float:
    """Return the local score after forward selection for `response`, a term of `node`."""
    terms, row_count = model.terms, model.terms.row_count
    term_indices, linear_count = np.empty(count_max_terms(terms, parents), np.int32), 0
    for parent in parents:
        linear_count = append_linear_terms(terms, parent, term_indices, linear_count)
    penalty = compute_regression_penalty(model, node, linear_count, len(parents))
    if penalty == np.inf:
        return -np.inf
    term_count = linear_count
    for i, parent in enumerate(parents):
        term_count = append_nonlinear_terms(terms, parent, parents[:i], term_indices, term_count)
    max_step_count = min(
        linear_count + MAX_SELECTED_TERM_COUNT, row_count // MIN_ROWS_PER_SELECTED_TERM
    )
    step_count = max(linear_count, min(term_count, max_step_count))
    workspace = np.empty((step_count + 2, term_count))
    variances, covariances, residual = workspace[step_count], workspace[step_count + 1], 1 + RIDGE
    for j in range(term_count):
        variances[j], covariances[j] = 1 + RIDGE, terms.correlation[response, term_indices[j]]
    for step in range(step_count):
        pivot, best_gain = step, 0.0
        if step >= linear_count:
            for j in range(linear_count, term_count):
                squared_covariance = covariances[j] * covariances[j]
                if variances[j] > 100 * RIDGE and squared_covariance > best_gain * variances[j]:
                    pivot, best_gain = j, squared_covariance / variances[j]
            # Extended BIC for one of the nonlinear terms, with Bartlett's correction.
            term_penalty = 0.5 * math.log(row_count) + math.log(term_count - linear_count)
            term_penalty = term_penalty * row_count / (row_count - step - 2.5)
            if not -row_count / 2 * math.log1p(-best_gain / residual) > term_penalty:
                break
            penalty += term_penalty
        row, correlations = workspace[step], terms.correlation[term_indices[pivot]]
        for j in range(term_count):
            row[j] = correlations[np.uint32(term_indices[j])]
        for i in range(step):
            previous_row = workspace[i]
            weight = previous_row[pivot]
            for j in range(term_count):
                row[j] -= weight * previous_row[j]
        scale = 1 / math.sqrt(variances[pivot])
        response_loading = covariances[pivot] * scale
        for j in range(term_count):
            row[j] *= scale
            variances[j] -= row[j] * row[j]
            covariances[j] -= row[j] * response_loading
        residual -= response_loading * response_loading
    return -row_count / 2 * math.log(max(residual, RIDGE / 2)) - penalty


@jit_inner
def _compute_nonlinear_score(model: RegressionModel, node: int, parents: Int32Vector) -> float:
    """Return the better local score of the raw and the normalised response."""
    terms, first_term = model.terms, model.terms.offsets[node]
    if terms.offsets[node + 1] - first_term == terms.linear_counts[node]:
        # Least squares would overstate the gain of nonlinear terms that fit a category's steps.
        return compute_linear_score(model, node, parents)
    score = _fit_term(model, node, first_term, parents)
    if terms.log_jacobians[node] > 0:
        normalized_score = _fit_term(model, node, first_term + 1, parents)
        score = max(score, normalized_score + terms.log_jacobians[node])
    return score


@jit_inner
def _score_family(model: NonlinearModel, node: int, parents: Int32Vector) -> float:
    key = hash_family(node, parents)
    score = get_cached_score(model.score_cache, key)
    if not math.isnan(score):
        return score
    score = _compute_nonlinear_score(model.regression, node, parents)
    return store_cached_score(model.score_cache, key, score)


@jit_callback
def _evaluate_score(model: NonlinearModel, query: Query) -> float:
    parents = np.empty(query.conditioning_count + 1, np.int32)
    score = _score_family(model, query.node, toggle_parent(query, -1, parents))
    if not score > -np.inf:
        return score
    for i in range(query.candidate_count):
        toggled_parents = toggle_parent(query, query.candidates[i], parents)
        query.results[i] = _score_family(model, query.node, toggled_parents) - score
    return score
