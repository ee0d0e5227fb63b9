"""Comparison of probability tables with linear relations, for entirely discrete tables.

The Gaussian likelihood of the mixed model is a density, and is unbounded for a deterministic
relation, so it is not comparable with the categorical one. Its DAG is therefore refitted as
multinomial logit models with the same terms: one score for an ordinal column, and indicators for
a nominal one (linear-by-linear association; Goodman 1979).
"""

import math

import numpy as np
from scipy.special import log_softmax, xlogy

from equiclass.jit import Float64Matrix, Float64Vector
from equiclass.scores.categorical import compute_multinomial_regret
from equiclass.scores.dag_scoring import ParentLists
from equiclass.scores.query import compute_edge_prior_penalty
from equiclass.tables.table import Table, combine_codes

MAX_LOGIT_ITERATION_COUNT = 100
"""Iteration limit of a multinomial logit fit, which separation would otherwise prolong."""


def compute_discrete_gain(
    table: Table, parents: ParentLists, sample_size: int, is_linear: bool
) -> float:
    """Return the penalised log-probability that the DAG `parents` gains over the empty graph.

    Ordinal columns of `table` must hold their scores, and have no `levels`. Each family's gain per
    row is estimated on the rows that have its columns, and multiplied by `sample_size`. The penalty
    is that of qNML. If `is_linear`, it is the regret of a table with as many free parameters.
    """
    total = 0.0
    for node, node_parents in enumerate(parents):
        values = table.values[[node, *node_parents]]
        values = values[:, ~np.isnan(values).any(0)]
        if not node_parents or not values.size:
            continue
        levels, level_indices = np.unique(values[0], return_inverse=True)
        cell_indices = combine_codes(list(values[1:]))
        counts = np.zeros((cell_indices.max() + 1, len(levels)))
        np.add.at(counts, (cell_indices, level_indices), 1)
        if is_linear:
            cells = values[1:, np.unique(cell_indices, return_index=True)[1]]
            is_nominal = table.level_counts > 0
            parent_terms = np.hstack(
                list(map(_build_terms, cells, is_nominal[node_parents], strict=True))
            )
            child_terms = _build_terms(levels, is_nominal[node])
            log_likelihood = _fit_logit(counts, parent_terms, child_terms)
            parent_cell_count = 1.0
            cell_count = float(len(levels) + parent_terms.shape[1] * child_terms.shape[1])
        else:
            log_likelihood = _compute_table_log_likelihood(counts)
            parent_cell_count = math.prod(float(len(np.unique(column))) for column in values[1:])
            cell_count = parent_cell_count * len(levels)
        penalty = (
            compute_multinomial_regret(sample_size, cell_count)
            - compute_multinomial_regret(sample_size, parent_cell_count)
            - compute_multinomial_regret(sample_size, float(len(levels)))
        )
        gain = log_likelihood - _compute_table_log_likelihood(counts.sum(0, keepdims=True))
        total += gain * sample_size / values.shape[1] - penalty
    return total - sum(map(len, parents)) * compute_edge_prior_penalty(len(parents))


def _compute_table_log_likelihood(counts: Float64Matrix) -> float:
    """Return the maximum log-likelihood with one distribution for each row of `counts`."""
    return float(xlogy(counts, counts / counts.sum(1, keepdims=True)).sum())


def _build_terms(column: Float64Vector, is_nominal: bool) -> Float64Matrix:
    """Return the centred indicators or scores of `column`, with one row for each of its values."""
    terms = (column[:, None] == np.unique(column)[1:]) * 1.0 if is_nominal else column[:, None]
    centred: Float64Matrix = terms - terms.mean(0)
    return centred


def _fit_logit(
    counts: Float64Matrix, parent_terms: Float64Matrix, child_terms: Float64Matrix
) -> float:
    """Return the maximum log-likelihood of `counts`, indexed by [parent cell, child level].

    The logits are an intercept per level plus `parent_terms @ coefficients @ child_terms.T`.
    """
    from scipy.optimize import minimize  # slow to import, and few tables need it

    row_count, level_count = counts.sum(), counts.shape[1]
    frequencies, shape = counts / row_count, (parent_terms.shape[1], child_terms.shape[1])

    def compute_loss(parameters: Float64Vector) -> tuple[float, Float64Vector]:
        intercepts, coefficients = parameters[:level_count], parameters[level_count:].reshape(shape)
        log_p = log_softmax(intercepts + parent_terms @ coefficients @ child_terms.T, axis=1)
        residuals = frequencies.sum(1, keepdims=True) * np.exp(log_p) - frequencies
        gradient = np.append(residuals.sum(0), parent_terms.T @ residuals @ child_terms)
        return -float((frequencies * log_p).sum()), gradient

    initial = np.append(np.log(frequencies.sum(0)), np.zeros(shape))
    fit = minimize(
        compute_loss,
        initial,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": MAX_LOGIT_ITERATION_COUNT, "ftol": 1e-7},
    )
    return -float(fit.fun * row_count)
