"""The type I error and the power of the residual test."""

import numpy as np
import pytest

from equiclass.ci_tests.residual import build_residual_test
from equiclass.scores.basis_expansion import build_regression_terms
from equiclass.scores.query import allocate_query, evaluate_query


def compute_p_value(columns, level_counts, nonlinear):
    terms = build_regression_terms(np.array(columns, float), np.array(level_counts), True)
    test, query = build_residual_test(terms, nonlinear), allocate_query(len(columns))
    _, (log_p,) = evaluate_query(test.callback, query, 0, range(2, len(columns)), [1])
    return np.exp(log_p)


def simulate_steep_binary_effects(rng, z):
    return [z + rng.logistic(0, 0.3, len(z)) > 0 for _ in range(2)], [2, 2, 0]


def simulate_heteroscedastic_effects(rng, z):
    return [np.cos(z) + (0.3 + abs(z)) * rng.normal(size=len(z)) for _ in range(2)], [0, 0, 0]


@pytest.mark.parametrize("nonlinear", [False, True])
@pytest.mark.parametrize(
    "simulate_effects", [simulate_steep_binary_effects, simulate_heteroscedastic_effects]
)
def test_residual_test_controls_type_i_error(simulate_effects, nonlinear):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(200):
        z = rng.normal(size=600)
        pair, level_counts = simulate_effects(rng, z)
        p_values.append(compute_p_value([*pair, z], level_counts, nonlinear))
    assert np.mean(np.array(p_values) < 0.05) < 0.09


def test_nonlinear_test_detects_absolute_value_and_interaction():
    x, z, noise = np.random.default_rng(1).normal(size=(3, 500))
    for y in (abs(x) + noise, x * z + noise):
        assert compute_p_value([x, y, z], [0, 0, 0], nonlinear=True) < 1e-6
        assert compute_p_value([x, y, z], [0, 0, 0], nonlinear=False) > 1e-6
