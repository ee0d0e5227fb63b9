"""The score for grouped categorical data.

A node's conditional probability table follows one of three models:

- It is equal in all groups.
- It is one of two tables, as a finite mixture. That couples a group's parent configurations,
  which identifies direction.
- Each of its rows is Dirichlet-distributed around a mean. That absorbs the finer variation that
  large groups reveal, which would otherwise produce false edges.

The second table of a mixture is the first times multipliers. These are shared by category (a
shift), shared by the modal categories (a change of noise), or unconstrained. The local score is
the maximum of all these penalised log-likelihoods.
"""

import math

import numpy as np

from equiclass.constants import (
    MAX_UNSCREENED_MIXTURE_NODE_COUNT,
    MIXTURE_MULTIPLIER_PENALTY,
    MIXTURE_PARAMETER_PENALTY_FACTOR,
)
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.mixed_model import sum_vector
from equiclass.jit import Float64Matrix, Float64Vector, Int32Vector, Int64Vector, Struct, jit_inner
from equiclass.jit.callbacks import bind_kernel, jit_callback
from equiclass.jit.numerics import compute_fast_log
from equiclass.scores.categorical import compute_log_likelihood
from equiclass.scores.contingency import CategoricalData, assign_cell_indices
from equiclass.scores.hash_cache import (
    allocate_score_cache,
    get_cached_score,
    hash_family,
    store_cached_score,
    toggle_parent,
)
from equiclass.scores.query import Query, Score, compute_edge_prior_penalty, find_conditioning_index

_SCREENED_OUT_GAIN = -1e3
"""The gain reported for a candidate that fails the pooled screening test."""
_MAX_ITERATION_COUNT = 150
"""Maximum number of EM iterations."""


class MixtureState(Struct):
    """Data and cache of the mixture score.

    The rows of `counts` are sorted by group, and `group_offsets` delimits the groups.
    """

    counts: CategoricalData
    group_offsets: Int32Vector
    score_cache: Int64Vector
    edge_penalty: float


def build_mixture_score(counts: CategoricalData, grouping: Grouping) -> Score:
    """Return the mixture score of `counts`, whose rows are sorted as in `grouping`."""
    node_count = len(counts.level_counts)
    group_offsets = grouping.offsets.astype(np.int32)
    state = MixtureState(
        counts=counts,
        group_offsets=group_offsets,
        score_cache=allocate_score_cache(node_count),
        edge_penalty=compute_edge_prior_penalty(node_count),
    )
    return Score(
        node_count,
        bind_kernel(_evaluate_score, state),
        is_expensive=True,
        regimes=np.arange(node_count, dtype=np.int32),
    )


@jit_inner
def _normalise_table(table: Float64Vector, level_count: int) -> None:
    """Normalise each run of `level_count` entries of `table` to probabilities, in place."""
    for offset in range(0, len(table), level_count):
        total_count = 0.0
        for index in range(offset, offset + level_count):
            total_count += table[index] + 1e-6
        for index in range(offset, offset + level_count):
            table[index] = (table[index] + 1e-6) / total_count


@jit_inner
def _fit_dirichlet_multinomial(
    group_offsets: Int32Vector,
    entry_indices: Int32Vector,
    probabilities: Float64Vector,
    level_count: int,
) -> float:
    """Return the Dirichlet-multinomial log-likelihood, maximised over the concentration.

    It is evaluated sequentially, as a Pólya urn.
    """
    row_count = len(entry_indices)
    urn, running_counts = np.empty((3, row_count)), np.zeros((2, len(probabilities)))
    for group in range(len(group_offsets) - 1):
        for row in range(group_offsets[group], group_offsets[group + 1]):
            entry, configuration = entry_indices[row], entry_indices[row] // level_count
            urn[0, row] = probabilities[entry]
            urn[1, row] = running_counts[0, entry]
            urn[2, row] = running_counts[1, configuration]
            running_counts[0, entry] += 1
            running_counts[1, configuration] += 1
        for entry in entry_indices[group_offsets[group] : group_offsets[group + 1]]:
            running_counts[0, entry] = running_counts[1, entry // level_count] = 0.0
    low, high, best_log_likelihood = -2.0, 9.0, -np.inf
    for _ in range(9):  # bisection on the gradient, over the log concentration
        concentration, log_probability, gradient = math.exp((low + high) / 2), 0.0, 0.0
        for row in range(row_count):
            numerator = concentration * urn[0, row] + urn[1, row]
            denominator = concentration + urn[2, row]
            log_probability += compute_fast_log(numerator / denominator)
            gradient += urn[0, row] / numerator - 1 / denominator
        best_log_likelihood = max(best_log_likelihood, log_probability)
        low, high = ((low + high) / 2, high) if gradient > 0 else (low, (low + high) / 2)
    return best_log_likelihood


@jit_inner
def _apply_multipliers(
    tables: Float64Matrix, multiplier_indices: Int32Vector, level_count: int
) -> None:
    """Set the second table to the first times its multipliers, and normalise both."""
    first, second, multipliers = tables[0], tables[1], tables[4]
    _normalise_table(first, level_count)
    for entry in range(len(first)):
        second[entry] = first[entry] * multipliers[multiplier_indices[entry]]
    _normalise_table(second, level_count)


@jit_inner
def _refit_tables(tables: Float64Matrix, multiplier_indices: Int32Vector, level_count: int) -> None:
    """Update the multipliers, then the first table, by iterative proportional fitting.

    The rows of `tables` are: both probability tables, the expected counts of both, the
    multipliers, and buffers.
    """
    first, second, first_counts, second_counts = tables[0], tables[1], tables[2], tables[3]
    multipliers, observed, expected = tables[4], tables[5], tables[6]
    for entry in range(len(first)):
        observed[entry] = expected[entry] = 1e-6
    for offset in range(0, len(first), level_count):
        row_total = sum_vector(second_counts[offset : offset + level_count])
        for entry in range(offset, offset + level_count):
            observed[multiplier_indices[entry]] += second_counts[entry]
            expected[multiplier_indices[entry]] += row_total * second[entry]
    for index in range(len(multipliers)):
        multipliers[index] *= observed[index] / expected[index]
    _apply_multipliers(tables, multiplier_indices, level_count)
    for offset in range(0, len(first), level_count):
        row_total = sum_vector(first_counts[offset : offset + level_count])
        second_total = sum_vector(second_counts[offset : offset + level_count])
        for entry in range(offset, offset + level_count):
            fitted = row_total * first[entry] + second_total * second[entry]
            first[entry] *= (first_counts[entry] + second_counts[entry] + 1e-6) / (fitted + 1e-6)
    _apply_multipliers(tables, multiplier_indices, level_count)


@jit_inner
def _fit_two_components(
    group_offsets: Int32Vector,
    entry_indices: Int32Vector,
    probabilities: Float64Vector,
    multiplier_indices: Int32Vector,
    level_count: int,
) -> float:
    """Return the log-likelihood of a mixture of two probability tables, fitted by EM.

    Entries with equal `multiplier_indices` share a multiplier.
    """
    group_count, tables = len(group_offsets) - 1, np.empty((8, len(probabilities)))
    first = tables[0]
    second = tables[1]
    first_counts = tables[2]
    second_counts = tables[3]
    log_ratios = tables[7]
    for entry in range(len(probabilities)):
        is_boosted = multiplier_indices[entry] % level_count == 0
        first[entry] = probabilities[entry] / (2 if is_boosted else 1)
        tables[4, multiplier_indices[entry]] = 4 if is_boosted else 1
    _apply_multipliers(tables, multiplier_indices, level_count)
    mixing_weight, objective = 0.5, -np.inf
    for _ in range(_MAX_ITERATION_COUNT):
        for entry in range(len(probabilities)):
            log_ratios[entry] = math.log(second[entry] / first[entry])
            first_counts[entry] = second_counts[entry] = 0.0
        previous = objective
        objective = group_count * math.log(1 - mixing_weight)
        prior_logit = math.log(mixing_weight / (1 - mixing_weight))
        mixing_weight = 0.0
        for group in range(group_count):
            entries = entry_indices[group_offsets[group] : group_offsets[group + 1]]
            logit = prior_logit
            for entry in entries:
                logit += log_ratios[entry]
            exp_negative_logit = math.exp(-abs(logit))
            objective += max(logit, 0.0) + compute_fast_log(1 + exp_negative_logit)
            responsibility = (1.0 if logit > 0 else exp_negative_logit) / (1 + exp_negative_logit)
            mixing_weight += responsibility
            for entry in entries:
                first_counts[entry] += 1 - responsibility
                second_counts[entry] += responsibility
        for entry in range(len(probabilities)):
            objective += (first_counts[entry] + second_counts[entry]) * math.log(first[entry])
        if abs(objective - previous) < 0.003:
            break
        mixing_weight = (mixing_weight + 1e-3) / (group_count + 2e-3)
        for _ in range(3):
            _refit_tables(tables, multiplier_indices, level_count)
    return objective


@jit_inner
def _fit_family(state: MixtureState, node: int, parents: Int32Vector) -> float:
    """Return the cached or computed local score of `node` given `parents`."""
    key = hash_family(node, parents)
    if not math.isnan(get_cached_score(state.score_cache, key)):
        return get_cached_score(state.score_cache, key)
    counts = state.counts
    level_count = state.counts.level_counts[node]
    group_offsets = state.group_offsets
    entry_indices = np.empty(group_offsets[-1], np.int32)
    entry_count = assign_cell_indices(counts, parents, entry_indices) * level_count
    probabilities = np.zeros(entry_count)
    for row in range(len(entry_indices)):
        entry_indices[row] = entry_indices[row] * level_count + counts.codes[node, row]
        probabilities[entry_indices[row]] += 1
    _normalise_table(probabilities, level_count)
    pooled_fit, parameter_count = 0.0, level_count - 1.0
    for entry in entry_indices:
        pooled_fit += compute_fast_log(probabilities[entry])
    for parent in parents:
        parameter_count *= counts.level_counts[parent]
    best_fit = max(
        pooled_fit,
        _fit_dirichlet_multinomial(group_offsets, entry_indices, probabilities, level_count)
        - math.log(len(group_offsets)),
    )
    multiplier_indices = np.empty(entry_count, np.int32)
    for kind in range(3 if len(parents) else 1):
        for entry in range(entry_count):
            is_mode = True
            for probability in probabilities[entry - entry % level_count :][:level_count]:
                is_mode &= probability <= probabilities[entry]
            multiplier_indices[entry] = (entry % level_count, int(is_mode), entry)[kind]
        multiplier_count = (level_count - 1.0, 1.0, parameter_count)[kind]
        mixture_fit = _fit_two_components(
            group_offsets, entry_indices, probabilities, multiplier_indices, level_count
        )
        best_fit = max(best_fit, mixture_fit - (multiplier_count + 1) * MIXTURE_MULTIPLIER_PENALTY)
    penalty = (
        parameter_count * MIXTURE_PARAMETER_PENALTY_FACTOR * math.log(len(entry_indices))
        + len(parents) * state.edge_penalty
    )
    return store_cached_score(state.score_cache, key, best_fit - penalty)


@jit_inner
def _is_dependent_when_pooled(counts: CategoricalData, query: Query, candidate: int) -> bool:
    """Return whether `candidate` passes a likelihood-ratio screen on the pooled rows.

    Pooling overstates dependence between varying mechanisms, so few true edges fail it.
    """
    family = np.empty(query.conditioning_count + 2, np.int32)
    family[0], family[-1] = query.node, candidate
    degrees_of_freedom = (counts.level_counts[query.node] - 1.0) * (
        counts.level_counts[candidate] - 1
    )
    for i in range(query.conditioning_count):
        family[i + 1] = query.conditioning_set[i]
        degrees_of_freedom *= counts.level_counts[query.conditioning_set[i]]
    return (  # type: ignore[no-any-return]
        compute_log_likelihood(counts, family) - compute_log_likelihood(counts, family[:-1])
        > 2 * degrees_of_freedom + 4
    )


@jit_callback
def _evaluate_score(state: MixtureState, query: Query) -> float:
    """Return the local score for `query`, and write each candidate's gain to its results."""
    buffer = np.empty(query.conditioning_count + 1, np.int32)
    skips_screening = len(state.counts.level_counts) <= MAX_UNSCREENED_MIXTURE_NODE_COUNT
    score = _fit_family(state, query.node, toggle_parent(query, -1, buffer))
    for i in range(query.candidate_count):
        candidate = query.candidates[i]
        query.results[i] = _SCREENED_OUT_GAIN
        if (
            skips_screening
            or find_conditioning_index(query, candidate) >= 0
            or _is_dependent_when_pooled(state.counts, query, candidate)
        ):
            query.results[i] = (
                _fit_family(state, query.node, toggle_parent(query, candidate, buffer)) - score
            )
    return score
