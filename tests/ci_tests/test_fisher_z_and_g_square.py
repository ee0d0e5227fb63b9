"""Fisher z and G-square tests, compared with causal-learn and exact tail probabilities."""

import math

import numpy as np
import pytest
from causallearn.utils.cit import CIT
from scipy import special

from equiclass.ci_tests.fisher_z import build_fisher_z_test
from equiclass.ci_tests.g_square import build_available_case_test, build_g_square_test
from equiclass.scores.contingency import pack_categorical_data
from equiclass.scores.query import allocate_query, evaluate_query


def assert_same_p_values(test, reference_test, rng, max_depth):
    query = allocate_query(test.node_count)
    for _ in range(60):
        node, *other_nodes = rng.permutation(test.node_count).tolist()
        depth = rng.integers(max_depth + 1)
        conditioning_set, candidates = other_nodes[:depth], other_nodes[depth:]
        _, log_p = evaluate_query(test.callback, query, node, conditioning_set, candidates)
        expected = [reference_test(node, candidate, conditioning_set) for candidate in candidates]
        assert np.exp(log_p) == pytest.approx(expected, rel=1e-4, abs=1e-12)


def test_fisher_z_equals_causal_learn():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(200, 8)) @ (np.eye(8) + 0.15 * rng.normal(size=(8, 8)))
    assert_same_p_values(
        build_fisher_z_test(np.corrcoef(data.T), 200), CIT(data, "fisherz"), rng, 5
    )


@pytest.mark.parametrize("row_count", [40, 512, 3000])
@pytest.mark.parametrize("max_level_count", [2, 4, 9])
def test_g_square_equals_causal_learn(row_count, max_level_count):
    rng = np.random.default_rng(row_count)
    level_counts = rng.integers(2, max_level_count + 1, 8).astype(np.int32)
    codes = np.array(
        [rng.choice(k, row_count, p=rng.dirichlet([0.7] * k)) for k in level_counts], np.uint8
    )
    codes[1] = np.where(rng.random(row_count) < 0.3, codes[0] % level_counts[1], codes[1])
    assert_same_p_values(
        build_g_square_test(pack_categorical_data(codes, level_counts)), CIT(codes.T, "gsq"), rng, 6
    )


@pytest.mark.parametrize("row_count", [150, 3000])
def test_available_case_test_equals_causal_learn_on_observed_rows(row_count):
    rng = np.random.default_rng(0)
    values = rng.integers(3, size=(7, row_count)).astype(float)
    values[1] = np.where(rng.random(row_count) < 0.2, values[0], values[1])
    values[rng.random(values.shape) < 0.2] = np.nan

    def compute_expected_p_value(node, candidate, conditioning_set):
        rows = values[[node, candidate, *conditioning_set]].T
        return CIT(rows[~np.isnan(rows).any(1)], "gsq")(0, 1, range(2, rows.shape[1]))

    test = build_available_case_test(values, np.full(7, 3, np.int32))
    assert_same_p_values(test, compute_expected_p_value, rng, 4)


@pytest.mark.parametrize("r", [0.01, 0.3, 0.34, 0.9, 0.999999])
def test_fisher_z_is_accurate_in_extreme_tail(r):
    test = build_fisher_z_test(np.array([[1, r], [r, 1]]), 10_003)
    _, (log_p,) = evaluate_query(test.callback, allocate_query(2), 0, [], [1])
    assert log_p == pytest.approx(math.log(2) + special.log_ndtr(-100 * math.atanh(r)), rel=1e-9)


def test_g_square_handles_exponentially_many_strata():
    rng = np.random.default_rng(0)
    codes = np.tile(rng.integers(20, size=(32, 50)), 40).astype(np.uint8)
    codes[0] = codes[1] = rng.integers(2, size=2000)
    test = build_g_square_test(pack_categorical_data(codes, np.full(32, 20, np.int32)))
    _, log_p = evaluate_query(test.callback, allocate_query(32), 0, range(3, 32), [1, 2])
    assert log_p[1] == 0 and log_p[0] < -100
