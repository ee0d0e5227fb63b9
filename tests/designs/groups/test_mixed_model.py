import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import invgamma

from equiclass import Graph
from equiclass.designs.groups.de_finetti import DeFinettiTest
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.mechanism_fit import compute_group_log_likelihoods
from equiclass.designs.groups.variables import Variable
from equiclass.simulate import simulate_groups


def test_mechanism_fit_matches_numerical_integration():
    group_count, rows_per_group = 25, 8
    data = simulate_groups(Graph.parse("X -> Y"), group_count, rows_per_group, seed=2).data
    x, y = (data[name].reshape(group_count, rows_per_group) for name in "XY")

    def compute_loss(parameters):
        intercept, slope, *log_parameters = parameters
        intercept_variance, slope_variance, shape, scale = np.exp(log_parameters)
        noise = invgamma.ppf((np.arange(200) + 0.5) / 200, shape, scale=shape * scale)
        eigenvalues, eigenvectors = np.linalg.eigh(
            intercept_variance + slope_variance * x[:, :, None] * x[:, None]
        )
        squares = np.einsum("gij,gi->gj", eigenvectors, y - intercept - slope * x)[..., None] ** 2
        variances = eigenvalues[..., None] + noise
        return -logsumexp(-(squares / variances + np.log(variances)).sum(1) / 2, 1, 1 / 200).sum()

    expected = -minimize(compute_loss, [0, 0, -1, -2, 1, -1], method="L-BFGS-B").fun
    log_likelihoods = compute_group_log_likelihoods(
        Variable(y.ravel(), True), [x.ravel()], Grouping(np.full(group_count, rows_per_group))
    )
    assert log_likelihoods.sum() == pytest.approx(
        expected, abs=0.08 * group_count
    )  # Laplace approximation


@pytest.mark.parametrize("group_count", [20, 120])
@pytest.mark.parametrize("is_categorical", [False, True])
def test_de_finetti_test_controls_type_one_error_under_misspecification(
    group_count, is_categorical
):
    rejections = []
    for seed in range(200):
        rng = np.random.default_rng([seed, group_count])
        grouping = Grouping(rng.integers(2, 25, group_count))
        row_count, random_effects = (
            grouping.offsets[-1],
            grouping.repeat_by_group(rng.normal(size=(4, group_count))),
        )
        z = random_effects[3] + rng.normal(size=row_count)
        x = random_effects[0] + z / 2 + rng.standard_t(5, row_count)
        y = (
            random_effects[1]
            + (2 + random_effects[2]) * np.tanh(x)
            - z
            + rng.exponential(size=row_count)
        )
        effect = Variable((y > 1).astype(float), False) if is_categorical else Variable(y, True)
        de_finetti_test = DeFinettiTest(Variable(x, True), effect, [Variable(z, True)], grouping)
        rejections.append(de_finetti_test.p_value < 0.05)
    assert np.mean(rejections) <= 0.08
