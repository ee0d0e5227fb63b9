"""Tests of the interventional scores against brute-force reference implementations."""

import itertools

import numpy as np
import pytest

from equiclass.designs.block_scores import build_block_sum_score
from equiclass.designs.interventions.drift import Drift, discount_statistics, estimate_drift
from equiclass.designs.interventions.shift_score import (
    INTERCEPT_SHIFT,
    MECHANISM_CHANGE,
    build_shift_model,
    compute_unpooled_log_likelihood,
    estimate_states,
)
from equiclass.designs.interventions.sufficient_statistics import compute_sufficient_statistics
from equiclass.scores.categorical import build_categorical_score
from equiclass.scores.contingency import pack_categorical_data
from equiclass.scores.query import allocate_query, compute_edge_prior_penalty, evaluate_query
from equiclass.simulate import random_dag
from equiclass.simulate.experiments import simulate_experiments


def simulate_values(kind, seed):
    data = simulate_experiments(random_dag(4, 2, seed), 2, 200, kind, seed, off_target=0.3).data
    codes = np.unique(data.pop("experiment"), return_inverse=True)[1].astype(np.int32)
    return np.array(list(data.values()), float), codes


@pytest.mark.parametrize("seed", range(5))
def test_summed_score_gain_equals_score_difference(seed):
    values, codes = simulate_values("categorical", seed)
    blocks, query = ((0, 1), (2,)), allocate_query(4)
    block_values = [values[:, np.isin(codes, block)].astype(np.uint8) for block in blocks]
    scores = [
        build_categorical_score(pack_categorical_data(block_codes, np.full(4, 3, np.int32)))
        for block_codes in block_values
    ]
    summed = build_block_sum_score([blocks] * 4, dict(zip(blocks, scores)))

    def compute_total_score(parents):
        block_scores = [
            evaluate_query(score.callback, query, 0, sorted(parents), [])[0] for score in scores
        ]
        return sum(block_scores) + len(parents) * compute_edge_prior_penalty(4)

    for conditioning_set in ({1}, {1, 2}, set()):
        value, gains = evaluate_query(
            summed.callback, query, 0, sorted(conditioning_set), [1, 2, 3]
        )
        expected = [
            compute_total_score(conditioning_set ^ {candidate})
            - compute_total_score(conditioning_set)
            for candidate in (1, 2, 3)
        ]
        assert value == pytest.approx(compute_total_score(conditioning_set))
        assert np.maximum(gains, 0) == pytest.approx(np.maximum(expected, 0))


@pytest.mark.parametrize("seed", range(10))
def test_estimate_states_matches_exhaustive_least_squares(seed):
    values, codes = simulate_values("continuous", seed)
    statistics = compute_sufficient_statistics(values, np.zeros(4, np.int32), codes)
    statistics.dispersion[:] = 1
    shifts = build_shift_model(
        statistics, np.zeros((4, 3), np.int8), False, 0, np.ones((4, 4), np.int8)
    )

    def score_regression(row_mask, *extra_columns):
        design = np.column_stack([np.ones(len(codes)), *values[1:3], *extra_columns])[row_mask]
        residuals = values[0, row_mask] - design @ np.linalg.lstsq(design, values[0, row_mask])[0]
        return -len(residuals) / 2 * np.log(residuals.var()) - 2 * np.log(len(residuals))

    def score_states(states):
        shifted_indices, changed_indices = (
            np.flatnonzero(states == INTERCEPT_SHIFT),
            np.flatnonzero(states == MECHANISM_CHANGE),
        )
        fit = score_regression(
            ~np.isin(codes, changed_indices), *(codes == e for e in shifted_indices)
        )
        fit += (
            sum(score_regression(codes == e) for e in changed_indices)
            - len(shifted_indices) * np.log(200) / 2
        )
        return (
            fit - shifts.change_penalties[0, states > 0].sum() - 2 * compute_edge_prior_penalty(4)
        )

    state_assignments = [
        np.array(states) for states in itertools.product(range(3), repeat=3) if 0 in states
    ]
    states = np.empty(3, np.int8)
    value = estimate_states(shifts, 0, np.array([1, 2], np.int32), states)
    assert value == pytest.approx(score_states(states))
    assert value == pytest.approx(max(map(score_states, state_assignments)))


@pytest.mark.parametrize("drift", [0, 0.1, 0.3])
def test_estimate_drift_is_robust_to_mechanism_shifts(drift):
    simulation = simulate_experiments(random_dag(30, 2), 10, 2000, off_target=0.15, drift=drift)
    labels, codes = np.unique(simulation.data.pop("experiment"), return_inverse=True)
    values = np.array([simulation.data[v] for v in simulation.dag.nodes])
    target_mask = np.array(
        [[v in simulation.targets[e] for e in labels] for v in simulation.dag.nodes], np.int8
    )
    directed_edges = np.array(
        [simulation.dag.labelled_skeleton.get_indices(edge) for edge in simulation.dag.directed]
    )
    statistics = compute_sufficient_statistics(
        values, np.zeros(30, np.int32), codes.astype(np.int32)
    )
    estimated_drift = estimate_drift(statistics, directed_edges, target_mask)
    assert estimated_drift.intercept_variance**0.5 == pytest.approx(drift, rel=0.5)
    assert estimated_drift.slope_variance**0.5 == pytest.approx(drift / 2, rel=0.5)


def test_discount_statistics_preserves_within_experiment_fit():
    values, codes = simulate_values("continuous", 0)
    statistics = discount_statistics(
        compute_sufficient_statistics(values, np.zeros(4, np.int32), codes), Drift(0.2, 0.02)
    )
    assert statistics.sample_sizes == pytest.approx([1 / (1 / 200 + 0.02)] * 3)
    shifts = build_shift_model(
        statistics, np.zeros((4, 3), np.int8), False, 0, np.ones((4, 4), np.int8)
    )
    with_parent, without_parent = (
        compute_unpooled_log_likelihood(shifts, 0, np.array(parents, np.int32), shifts.row_counts)
        for parents in ([1], [])
    )
    correlations = np.array([np.corrcoef(values[:2, codes == e])[0, 1] for e in range(3)])
    assert with_parent - without_parent == pytest.approx(
        -100 * np.log(1 - correlations**2).sum() - 1.5
    )
