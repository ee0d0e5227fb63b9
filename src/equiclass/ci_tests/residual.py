"""A conditional independence test on the residuals of basis expansion regressions.

All terms of the conditioning set are regressed out of both variables' terms. The statistic is
Wilks's lambda with Bartlett's correction. It assumes homoscedasticity, which seldom holds for
categorical or nonlinear relations, so it is divided by the mean product of both sides' squared
residuals in a row sample, as in the generalised covariance measure (Shah and Peters 2020). After
the single pass that builds the terms, a test's cost is independent of the row count.
"""

import math

import numpy as np

from equiclass.ci_tests.p_values import compute_chi_square_log_p
from equiclass.jit import Float64Matrix, Float64Vector, Int32Vector, Struct, jit_inner
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.scores.basis_expansion import (
    RIDGE,
    RegressionTerms,
    append_linear_terms,
    append_nonlinear_terms,
    count_max_terms,
    extend_cholesky,
)
from equiclass.scores.query import IndependenceTest, Query

_MIN_LOG_RESIDUAL_VARIANCE = math.log(30 * RIDGE)
"""Log residual variance at or below which a term is collinear with the preceding ones."""
_CHUNK_ROW_COUNT = 256
"""The sample rows processed together, so that their terms stay in the CPU cache."""


class ResidualTestModel(Struct):
    """State of the residual test.

    With `is_nonlinear`, each variable's linear terms are also tested against all terms of the
    other. The heteroscedasticity correction is applied only to log p-values below
    `log_p_threshold`.
    """

    terms: RegressionTerms
    is_nonlinear: bool
    log_p_threshold: float


def build_residual_test(
    terms: RegressionTerms, nonlinear: bool, log_p_threshold: float = 0.0
) -> IndependenceTest:
    """Return the residual test on `terms`, optionally against `nonlinear` alternatives.

    Log p-values above `log_p_threshold` skip the heteroscedasticity correction, which saves time
    for callers that only compare with that threshold.
    """
    name = "nonlinear residual" if nonlinear else "residual"
    model = ResidualTestModel(terms=terms, is_nonlinear=nonlinear, log_p_threshold=log_p_threshold)
    return IndependenceTest(len(terms.linear_counts), bind_kernel(_evaluate_test, model), name)


@jit_inner
def _drop_collinear_terms(
    terms: RegressionTerms, term_indices: Int32Vector, factor: Float64Matrix, start: int, end: int
) -> int:
    """Factorise `term_indices[start:end]`, dropping collinear terms; return the new end."""
    term_count = start
    for i in range(start, end):
        term_indices[term_count] = term_indices[i]
        log_variance = extend_cholesky(terms, term_indices, factor, term_count, term_count + 1)
        if log_variance > _MIN_LOG_RESIDUAL_VARIANCE:
            term_count += 1
    return term_count


@jit_inner
def _compute_squared_residuals(
    terms: RegressionTerms, term_indices: Int32Vector, factor: Float64Matrix, start: int, end: int
) -> Float64Vector:
    """Return each sample row's sum of squared whitened residuals over the terms `start:end`."""
    weights = np.zeros((end - start, end + 3))
    for term in range(start, end):
        term_weights = weights[term - start]
        for i in range(term, -1, -1):
            weight = 1.0 if i == term else 0.0
            for j in range(i + 1, term + 1):
                weight -= factor[j, i] * term_weights[j]
            term_weights[i] = weight * factor[i, i]
    sample, residual = terms.sample, np.empty(_CHUNK_ROW_COUNT)
    squares = np.zeros(sample.shape[1])
    for first_row in range(0, len(squares), _CHUNK_ROW_COUNT):
        chunk_squares = squares[first_row : first_row + _CHUNK_ROW_COUNT]
        for term in range(start, end):
            for row in range(len(chunk_squares)):
                residual[row] = 0.0
            for i in range(0, term + 1, 4):  # four terms at a time, which share the stores
                a = sample[term_indices[i], first_row:]
                b = sample[term_indices[min(i + 1, term)], first_row:]
                c = sample[term_indices[min(i + 2, term)], first_row:]
                d = sample[term_indices[min(i + 3, term)], first_row:]
                w = weights[term - start, i:]
                wa, wb, wc, wd = w[0], w[1], w[2], w[3]
                for row in range(len(chunk_squares)):
                    residual[row] += wa * a[row] + wb * b[row] + wc * c[row] + wd * d[row]
            for row in range(len(chunk_squares)):
                chunk_squares[row] += residual[row] * residual[row]
    return squares


@jit_inner
def _compute_log_p(
    model: ResidualTestModel,
    term_indices: Int32Vector,
    factor: Float64Matrix,
    base_count: int,
    end: int,
    node: int,
) -> float:
    """Return the log p-value of the terms `base_count:end` against those of `node`.

    Only the linear terms of `node` are used. The test conditions on `term_indices[:base_count]`.
    """
    terms = model.terms
    regressor_count = _drop_collinear_terms(terms, term_indices, factor, base_count, end)
    node_indices, node_factor = term_indices.copy(), factor.copy()
    response_end = append_linear_terms(terms, node, node_indices, base_count)
    response_end = _drop_collinear_terms(terms, node_indices, node_factor, base_count, response_end)
    response_count, tested_count = response_end - base_count, regressor_count - base_count
    residual_count = terms.row_count - regressor_count - response_count
    if response_count == 0 or tested_count == 0 or residual_count < 3:
        return 0.0
    log_det_ratio = 0.0
    for i in range(response_count):
        term_indices[regressor_count + i] = node_indices[base_count + i]
        log_det_ratio -= 2 * math.log(node_factor[base_count + i, base_count + i])
    log_det_ratio -= extend_cholesky(
        terms, term_indices, factor, regressor_count, regressor_count + response_count
    )
    bartlett_factor = terms.row_count - 1 - base_count - (tested_count + response_count + 1) / 2
    statistic = bartlett_factor * log_det_ratio
    degrees_of_freedom = tested_count * response_count
    if (
        statistic > degrees_of_freedom
        and compute_chi_square_log_p(statistic, degrees_of_freedom) < model.log_p_threshold
    ):
        candidate_squares = _compute_squared_residuals(
            terms, term_indices, factor, base_count, regressor_count
        )
        node_squares = _compute_squared_residuals(
            terms, node_indices, node_factor, base_count, response_end
        )
        variance_ratio = 0.0
        for row in range(len(candidate_squares)):
            variance_ratio += candidate_squares[row] * node_squares[row]
        variance_ratio /= max(len(candidate_squares), 1) * degrees_of_freedom
        statistic = max(statistic / max(variance_ratio, 1.0), float(degrees_of_freedom))
    return compute_chi_square_log_p(statistic, degrees_of_freedom)


@jit_callback
def _evaluate_test(model: ResidualTestModel, query: Query) -> float:
    terms, node, k = model.terms, query.node, query.conditioning_count
    conditioning_set, family, capacity = query.conditioning_set[:k], np.empty(k + 2, np.int32), 0
    for i in range(k):
        family[i] = conditioning_set[i]
    family[k] = node
    for candidate in query.candidates[: query.candidate_count]:
        family[k + 1] = candidate
        capacity = max(capacity, count_max_terms(terms, family))
    if query.candidate_count == 0:
        return 0.0
    term_indices = np.empty(capacity, np.int32)
    factor = np.empty((capacity, capacity))
    base_count = 0
    for i, variable in enumerate(conditioning_set):
        end = append_linear_terms(terms, variable, term_indices, base_count)
        base_count = append_nonlinear_terms(
            terms, variable, conditioning_set[:i], term_indices, end
        )
    base_count = _drop_collinear_terms(terms, term_indices, factor, 0, base_count)
    for i in range(query.candidate_count):
        candidate = query.candidates[i] + 0  # widened to the type of `node`
        end = append_linear_terms(terms, candidate, term_indices, base_count)
        log_p = _compute_log_p(model, term_indices, factor, base_count, end, node)
        if model.is_nonlinear:
            # Bonferroni correction, with half of the significance level for the linear test.
            log_p += math.log(2)
            for cause, effect in ((candidate, node), (node, candidate)):
                end = append_linear_terms(terms, cause, term_indices, base_count)
                end = append_nonlinear_terms(terms, cause, conditioning_set, term_indices, end)
                directed_log_p = _compute_log_p(
                    model, term_indices, factor, base_count, end, effect
                )
                log_p = min(log_p, math.log(4) + directed_log_p)
        query.results[i] = min(log_p, 0.0)
    return 0.0
