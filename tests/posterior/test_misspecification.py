"""Trust in the model, which only powerful tests of its fit can earn."""

import numpy as np
import pytest
from scipy import integrate, stats

import equiclass as eq
from equiclass.constants import MAX_EFFECTIVE_TEST_COUNT
from equiclass.posterior.misspecification import (
    Dispersion,
    DispersionModel,
    GoodnessOfFit,
    _test_residuals,
)
from equiclass.simulate import random_dag, simulate


def test_log_likelihood_ratio_matches_numerical_integration():
    observed, models = Dispersion(2.0, 30, 500), [(1.0, 0.6, 0.5), (-1.0, 0.4, 0.2)]
    shape = 0.5 / (1 / 30 + 1 / MAX_EFFECTIVE_TEST_COUNT)

    def integrate_density(location, scale, row_exponent):
        def compute_density(z):
            mean = 1 + np.exp(location + scale * z) * (500 / 2000) ** row_exponent
            return stats.norm.pdf(z) * stats.gamma.pdf(2.0, shape, scale=mean / shape)

        return integrate.quad(compute_density, -8, 8)[0]

    first, second = (DispersionModel(*model).compute_log_likelihood(observed) for model in models)
    expected = np.log(integrate_density(*models[0]) / integrate_density(*models[1]))
    assert first - second == pytest.approx(expected, abs=1e-4)


def test_weight_falls_only_with_powerful_tests():
    def compute_weight(independences):
        goodness_of_fit = GoodnessOfFit(independences, None, None, False, False, 1.0)
        return goodness_of_fit.compute_misspecification_weight(1.0)

    assert compute_weight(None) > 0.75
    assert compute_weight(Dispersion(1.0, 3, 100)) > 0.7
    assert compute_weight(Dispersion(1.0, 60, 5000)) < 0.05
    assert compute_weight(Dispersion(5.0, 60, 5000)) > 0.85


@pytest.mark.parametrize("seed", range(3))
def test_correct_model_is_trusted(seed):
    data, _ = simulate(random_dag(10, 2.5, seed), 2000, seed=seed)
    assert eq.discover(data).fit.prior.misspecification_weight < 0.1


@pytest.mark.parametrize("seed", range(3))
def test_saturated_non_gaussian_table_is_not_trusted(seed):
    """A complete graph implies no independence, and so shows no overdispersion."""
    rng = np.random.default_rng(seed)
    factor = rng.poisson(1, 1000)
    result = eq.discover({name: factor + rng.poisson(1, 1000) for name in "ABCD"})
    assert result.fit.prior.overdispersion == 1
    assert result.fit.prior.misspecification_weight > 0.75


def test_batched_residual_tests_match_separate_regressions():
    rng = np.random.default_rng(0)
    terms = np.tri(4) @ rng.exponential(size=(4, 500))
    terms -= terms.mean(1, keepdims=True)
    is_parent = np.array([[0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 1, 0]], bool)
    z_squared = _test_residuals(terms[[0, 1, 3]], terms, is_parent, is_grouped=False)
    assert np.isnan(z_squared[:2, 0]).all()
    for index, node in ((1, 1), (2, 3)):
        design = np.column_stack([np.ones(500), *terms[is_parent[index]]])
        projection = design @ np.linalg.pinv(design)
        residuals = terms[node] - (fitted := projection @ terms[node])
        expected = [
            np.corrcoef(residuals, fitted**2 - projection @ fitted**2)[0, 1] ** 2,
            np.corrcoef(residuals**2, fitted)[0, 1] ** 2,
            stats.skew(residuals) ** 2 / 6,
            stats.kurtosis(residuals) ** 2 / 24,
        ]
        assert z_squared[:, index] == pytest.approx(500 * np.array(expected), rel=1e-4)


def test_linearity_earns_trust_without_normality():
    def compute_bayes_factor(linearity, normality):
        tests = (Dispersion(mean, 8, 2000) for mean in (linearity, normality))
        return np.exp(GoodnessOfFit(None, *tests, False, False, 1.0).compute_log_bayes_factor())

    assert compute_bayes_factor(1, 1) > compute_bayes_factor(1, 25) > 100
    assert compute_bayes_factor(25, 25) == pytest.approx(0.5)
