"""Tests of a check's statistics against independent calculations."""

import math
from itertools import permutations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.multitest import multipletests

import equiclass as eq
from equiclass.checking.calibration import compute_g_square_null_mean, remove_random_slopes
from equiclass.checking.dependence import Dependence, convert_log_p_to_statistic
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.time_series.baseline import build_unit_baseline
from equiclass.designs.time_series.panel_bias import (
    _compute_panel_moments,
    _solve_bias_correction,
    correct_nickell_bias,
    draw_correction_replicates,
)
from equiclass.simulate import random_dag, simulate


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_tests_equal_statsmodels(seed):
    dag, row_count = random_dag(7, 2.5, seed), 300
    data = simulate(dag, row_count, seed=seed).data
    graph = eq.Graph(dag.nodes, sorted(dag.directed)[1:])
    check = eq.check_graph(graph, data, model="gaussian")
    assert len(check.tests) == math.comb(7, 2) - len(graph.directed)
    expected_rows = []
    for test in check.tests:
        design = np.column_stack([np.ones(row_count), *(data[v] for v in (*test.given, test.x))])
        fit = sm.OLS(data[test.y], design).fit()
        correlation = fit.tvalues[-1] / math.sqrt(fit.tvalues[-1] ** 2 + fit.df_resid)
        z = stats.norm(math.atanh(correlation), (row_count - len(test.given) - 3) ** -0.5)
        p_value = 2 * min(z.cdf(0), z.sf(0))
        expected_rows.append([correlation, *np.tanh(z.interval(0.95)), p_value])
    frame, expected = check.to_frame(), np.array(expected_rows)
    np.testing.assert_allclose(frame[["effect_size", "low", "high", "p_value"]], expected, 1e-6)
    adjusted = multipletests(expected[:, 3], method="holm")[1]
    np.testing.assert_allclose(frame["adjusted_p_value"], adjusted, 1e-6)


def test_g_square_null_mean_equals_mean_over_permutations():
    x, y = np.array([0, 0, 1, 1, 2, 2.0]), np.array([0, 0, 0, 0, 1, 1.0])
    statistics = [
        stats.chi2_contingency(
            stats.contingency.crosstab(x, permuted).count, False, "log-likelihood"
        ).statistic
        for permuted in set(permutations(y))
    ]
    codes = np.array([np.tile(x, 2), np.tile(y, 2), np.repeat([0.0, 1.0], 6)])
    assert compute_g_square_null_mean(codes) == (4, pytest.approx(2 * np.mean(statistics)))


@pytest.mark.parametrize("degrees_of_freedom", [1, 4, 200])
@pytest.mark.parametrize("log_p", [-0.5, -30, -599, -601, -50_000])
def test_statistic_conversion_inverts_log_p(degrees_of_freedom, log_p):
    statistic = convert_log_p_to_statistic(log_p, degrees_of_freedom)
    assert Dependence(statistic, degrees_of_freedom, 100, 0).log_p == pytest.approx(log_p)


@pytest.mark.parametrize("degrees_of_freedom", [2, 12, 100])
def test_unsigned_interval_covers_effect_size(degrees_of_freedom):
    noncentrality = -1000 * math.log1p(-(0.2**2))
    draws = np.random.default_rng(0).noncentral_chisquare(degrees_of_freedom, noncentrality, 2000)
    sizes = [Dependence(x, degrees_of_freedom, 1000, 0).estimate_effect_size(0.95) for x in draws]
    assert 0.93 < np.mean([size.low <= 0.2 <= size.high for size in sizes]) < 0.98


def test_remove_random_slopes_recovers_noise_and_keeps_fixed_response():
    rng, grouping = np.random.default_rng(0), Grouping(np.tile([1, 20, 60], 50))
    covariates, noise = grouping.centre_by_group(rng.normal(size=(2, 2, grouping.offsets[-1])))
    slopes = grouping.repeat_by_group(rng.normal(size=(2, len(grouping))))
    responses = noise + [[1], [0]] * (slopes * covariates).sum(0)
    residuals = remove_random_slopes(responses, covariates, grouping)
    assert np.corrcoef(responses[0], noise[0])[0, 1] < 0.7
    assert np.corrcoef(residuals[0], noise[0])[0, 1] > 0.96
    np.testing.assert_array_equal(residuals[1], noise[1])


def test_panel_inflation_equals_variance_ratio_over_independent_panels():
    panel_count, unit_count, step_count = 500, 400, 3
    values = np.random.default_rng(0).normal(size=(20, panel_count, unit_count))
    for step in range(1, len(values)):
        values[step] += 0.5 * values[step - 1]
    values = values.transpose(1, 2, 0)
    windows = np.stack([np.roll(values, lag, 2)[..., -step_count:] for lag in range(3)], 1)
    windows = (windows - windows.mean(3, keepdims=True)).reshape(panel_count, 3, -1)
    baseline = build_unit_baseline(np.arange(unit_count).repeat(step_count))
    times = np.tile(np.arange(float(step_count)), unit_count)
    grams = windows @ windows.mT
    moments = _compute_panel_moments(windows, baseline, times)
    null_slopes = _solve_bias_correction(moments, 1)[1][:, 0, 1]
    expected_inflation = np.mean(null_slopes**2 / np.linalg.inv(grams[:, 1:, 1:])[:, 1, 1])
    inflations = []
    for panel in windows[:5]:
        _, correction = correct_nickell_bias(panel[:, None], baseline, times)
        replicates = draw_correction_replicates(correction.moments, 1)
        inflations.append(replicates.compute_inflation(2, 0, [1]))
    assert expected_inflation > 1.3
    assert np.mean(inflations) == pytest.approx(expected_inflation, rel=0.25)
