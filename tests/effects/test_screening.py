"""Tests of the shared approximation and the imputation kernel against direct computations."""

from itertools import combinations

import numpy as np
import pytest

from equiclass.effects.estimators.chained_equations import ImputationChain
from equiclass.effects.identification.strategy import IdentificationStrategy
from equiclass.effects.screening import AdjustmentScreen
from equiclass.effects.total_effect import read_graph_and_table


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
def test_approximations_match_full_estimates(missing_fraction):
    rng = np.random.default_rng(0)
    a, b, c, x, y = rng.normal(size=(5, 800))
    x += 0.2 * a + 0.3 * b + 0.5 * c**2
    y += x + 0.2 * a + 0.5 * c**2
    a[rng.random(800) < missing_fraction] = np.nan
    _, data = read_graph_and_table("X -> Y", {"A": a, "B": b, "C": c, "X": 10 * x, "Y": y})
    estimand = data.encoder.build_estimand("X", "Y")
    strategies = [
        IdentificationStrategy(names, frozenset("Y"))
        for size in range(4)
        for names in combinations("ABC", size)
    ]
    screen, full_estimates = AdjustmentScreen(data, estimand, strategies), []
    for strategy in strategies:
        expected = data.compute_estimate(estimand, strategy, 0.95).estimate
        if (approximate := screen.approximate_estimate(strategy, full_estimates)) is None:
            full_estimates.append(expected)
        else:
            assert approximate.adjustment == strategy.covariates
            assert (approximate.low, approximate.high) == pytest.approx(
                (expected.low, expected.high), abs=0.5 * expected.error
            )
    assert len(full_estimates) == 2  # with and without the nonlinear confounder


def test_imputation_chain_preserves_covariance_and_binary_values():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(4, 4000)).cumsum(0) / np.sqrt(np.arange(1, 5))[:, None]
    terms[3] = np.sign(terms[3])
    is_missing = (rng.random((3, 4000)) < 0.3)[[0, 1, 1, 2]]
    chain = ImputationChain(np.where(is_missing, np.nan, terms), False, seed=0)
    chain.run_sweeps(6)
    completed = chain.values[:-1]
    np.testing.assert_array_equal(completed[~is_missing], terms[~is_missing])
    np.testing.assert_allclose(np.cov(completed), np.cov(terms), atol=0.05)
    assert set(completed[3]) == {-1, 1}
