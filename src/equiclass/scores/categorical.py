"""Score for categorical variables with unrestricted conditional probability tables.

The score is the quotient normalised maximum likelihood (qNML; Silander et al. 2018). Like BIC it is
score-equivalent and has no hyperparameter, but it does not over-penalise large tables.
"""

import math

import numpy as np

from equiclass.jit import Float64Vector, Int32Vector, Struct, jit_inner, jit_kernel
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.scores.contingency import CategoricalData, sum_n_log_n
from equiclass.scores.query import Query, Score, compute_edge_prior_penalty, find_conditioning_index


class QnmlModel(Struct):
    """State of the qNML score: the packed data and the log prior odds against an edge.

    The rows of `counts` have equal weights that sum to `sample_size`.
    """

    counts: CategoricalData
    sample_size: int
    edge_prior_penalty: float


def build_categorical_score(counts: CategoricalData, sample_size: int | None = None) -> Score:
    """Return the qNML score of `counts`, with rows weighted to sum to `sample_size` if given."""
    node_count = len(counts.level_counts)
    model = QnmlModel(
        counts=counts,
        sample_size=sample_size or counts.codes.shape[1],
        edge_prior_penalty=compute_edge_prior_penalty(node_count),
    )
    return Score(
        node_count, bind_kernel(_evaluate_score, model), is_expensive=True, has_deep_optima=True
    )


@jit_kernel
def compute_multinomial_regret(row_count: int, cell_count: float) -> float:
    """Return the log NML normaliser of a multinomial with `cell_count` categories.

    Uses the approximation of Szpankowski and Weinberger (2012) for a sample of `row_count` rows.
    """
    if cell_count <= 1:
        return 0.0
    ratio = cell_count / row_count
    saddle_point_offset = 2 / ratio / (1 + math.sqrt(1 + 4 / ratio))
    log_saddle_point = math.log1p(saddle_point_offset)
    regret_per_row = (
        math.log(ratio) + (ratio + 2) * log_saddle_point - 1 / (1 + saddle_point_offset)
    )
    return row_count * regret_per_row - 0.5 * math.log(1 + saddle_point_offset + 2 / ratio)


@jit_inner
def _compute_penalty(model: QnmlModel, node: int, parent_count: int, cell_count: float) -> float:
    """Return the qNML regret and edge prior for parents with `cell_count` configurations."""
    row_count, level_count = model.sample_size, model.counts.level_counts[node]
    family_regret = compute_multinomial_regret(row_count, cell_count * level_count)
    parent_regret = compute_multinomial_regret(row_count, cell_count)
    return family_regret - parent_regret + parent_count * model.edge_prior_penalty


@jit_kernel
def compute_log_likelihood(counts: CategoricalData, family: Int32Vector) -> float:
    """Return the maximum log-likelihood of column `family[0]` given `family[1:]`."""
    sums = np.empty(2)
    sum_n_log_n(counts, family[1:], family[:1], sums)
    if len(family) == 1:
        row_count = counts.codes.shape[1]
        return float(sums[0] - row_count * math.log(row_count))
    sum_n_log_n(counts, family[2:], family[1:2], sums[1:])
    return float(sums[0] - sums[1])


@jit_callback
def _evaluate_score(model: QnmlModel, query: Query) -> float:
    """Evaluate a score query. A gain that must be negative is replaced by an upper bound."""
    counts, node, k, m = model.counts, query.node, query.conditioning_count, query.candidate_count
    family, cell_count = np.empty(k + 1, np.int32), 1.0
    family[0] = node
    for i in range(k):
        family[i + 1] = query.conditioning_set[i]
        cell_count *= counts.level_counts[query.conditioning_set[i]]
    weight: float = model.sample_size / counts.codes.shape[1]
    score = weight * compute_log_likelihood(counts, family)
    score -= _compute_penalty(model, node, k, cell_count)
    added_columns, candidate_indices, added_count = np.empty(m, np.int32), np.empty(m, np.int32), 0
    for i in range(m):
        candidate = query.candidates[i]
        parent_index = find_conditioning_index(query, candidate)
        if parent_index >= 0:
            family[parent_index + 1] = family[k]
            penalty = _compute_penalty(
                model, node, k - 1, cell_count / counts.level_counts[candidate]
            )
            query.results[i] = weight * compute_log_likelihood(counts, family[:k]) - penalty - score
            family[parent_index + 1] = candidate
        else:
            enlarged_cell_count = cell_count * counts.level_counts[candidate]
            query.results[i] = -_compute_penalty(model, node, k + 1, enlarged_cell_count) - score
            if query.results[i] > 0:  # otherwise the penalty exceeds any possible gain
                added_columns[added_count], candidate_indices[added_count] = candidate, i
                added_count += 1
    joint_sums, parent_sums = np.empty(added_count), np.empty(added_count)
    sum_n_log_n(counts, family, added_columns[:added_count], joint_sums)
    sum_n_log_n(counts, family[1:], added_columns[:added_count], parent_sums)
    for j in range(added_count):
        query.results[candidate_indices[j]] += weight * (joint_sums[j] - parent_sums[j])
    return score


def compute_categorical_strengths(
    counts: CategoricalData, node: int, parents: list[int]
) -> Float64Vector:
    """Return the informational coefficient of correlation of `node` with each parent.

    This is the absolute Gaussian correlation with the same mutual information, conditional on the
    other `parents` (Linfoot 1957).
    """
    family = np.array([node, *parents], np.int32)
    reduced_log_likelihoods = [
        compute_log_likelihood(counts, family[family != parent]) for parent in parents
    ]
    gains = compute_log_likelihood(counts, family) - np.array(reduced_log_likelihoods)
    mutual_information = np.maximum(gains / counts.codes.shape[1], 0)
    strengths: Float64Vector = np.sqrt(-np.expm1(-2 * mutual_information))
    return strengths
