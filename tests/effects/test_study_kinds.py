"""Tests of confounding, missing values, dependence and cleaning against the true model's fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.signal import lfilter
from scipy.special import expit
from statsmodels.stats.proportion import confint_proportions_2indep

import equiclass as eq
from equiclass.effects import messages


def estimate_effect(data, covariates=(), **options):
    graph = "X -> Y; " + "; ".join(f"{name} -> {{X Y}}" for name in covariates)
    return eq.effect(graph, data, "X", "Y", **options)


def assert_matches_fit(effect, fit, max_width_ratio=1.2):
    """Assert that `effect` is within one standard error of `fit`, and about as precise."""
    assert abs(effect.mean - fit.params["X"]) < fit.bse["X"]
    assert 0.8 < np.ptp(effect.interval) / np.ptp(fit.conf_int().loc["X"]) < max_width_ratio


def simulate_confounding(rng, covariates, confounder):
    x = confounder + rng.normal(size=len(confounder))
    return pd.DataFrame(covariates).assign(X=x, Y=0.5 * x + confounder + rng.normal(size=len(x)))


@pytest.mark.parametrize(
    "compute_confounder",
    [
        lambda z: np.sin(2 * z[3]),
        lambda z: z[2] * z[9],
        lambda z: z[0] * z[1] * z[2],
        lambda z: 2.0 * (z[4] > 0.37),
        lambda z: 0.09 * (z**2).sum(0),
    ],
    ids=["curve", "product", "triple", "step", "many_squares"],
)
def test_nonlinear_confounding_is_removed(compute_confounder):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(10, 2000))
    covariates = {f"z{index}": column for index, column in enumerate(z)}
    data = simulate_confounding(rng, covariates, compute_confounder(z))
    fit = smf.ols("Y ~ X + U", data.assign(U=compute_confounder(z))).fit()
    assert_matches_fit(estimate_effect(data, covariates), fit)


@pytest.mark.parametrize("level_count", [7, 20, 120, 400])
@pytest.mark.parametrize("prefix", ["", "area "])
def test_codes_are_adjusted_for_as_levels(level_count, prefix):
    rng = np.random.default_rng(1)
    codes = rng.integers(level_count, size=3000)
    labels = np.char.add(prefix, codes.astype(str)) if prefix else 3 * codes
    data = simulate_confounding(rng, {"area": labels}, rng.normal(size=level_count)[codes])
    assert_matches_fit(estimate_effect(data, ["area"]), smf.ols("Y ~ X + C(area)", data).fit())


def test_every_covariate_is_adjusted_for_and_printed():
    rng = np.random.default_rng(0)
    covariates = {f"z{index}": rng.normal(size=1000) for index in range(90)}
    data = simulate_confounding(rng, covariates, sum(covariates.values()) / 15)
    effect = estimate_effect(data, covariates)
    assert_matches_fit(effect, smf.ols("Y ~ X + " + " + ".join(covariates), data).fit())
    assert set(covariates) <= set(str(effect).replace(",", " ").replace(".", " ").split())


def test_confounder_is_selected_from_more_covariates_than_rows():
    rng = np.random.default_rng(0)
    covariates = {f"z{index}": rng.normal(size=120) for index in range(130)}
    data = simulate_confounding(rng, covariates, covariates["z77"])
    tiers = [list(covariates), "X", "Y"]
    effect = eq.discover(data, knowledge={"tiers": tiers}, model="gaussian").effect("X", "Y")
    assert_matches_fit(effect, smf.ols("Y ~ X + z77", data).fit(), 1.4)
    assert str(messages.RegularisedAdjustment()) in effect.notes


@pytest.mark.parametrize(("incomplete", "predictor"), ["ZY", "YM", "XY"])
def test_imputation_covers_effect_when_missing_at_random(incomplete, predictor):
    rng, estimates = np.random.default_rng(0), []
    for _ in range(25):
        z, *noise = rng.normal(size=(3, 500))
        x = rng.binomial(1, expit(z)).astype(float)
        data = {"Z": z, "X": x, "M": x + noise[0], "Y": x + noise[0] + z + 0.5 * noise[1]}
        data[incomplete][rng.random(500) < expit(1.5 * data[predictor] - 2)] = np.nan
        estimates += estimate_effect(data, "Z").possibilities
    assert {estimate.rows for estimate in estimates} == {500}
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(1, abs=0.07)
    assert sum(estimate.low <= 1 <= estimate.high for estimate in estimates) >= 21


def test_imputation_is_invariant_to_row_order():
    rng = np.random.default_rng(0)
    z = rng.normal(size=300)
    data = simulate_confounding(rng, {"Z": np.where(rng.random(300) < 0.2, np.nan, z)}, z)
    expected = estimate_effect(data, "Z").interval
    assert estimate_effect(data[::-1], "Z").interval == pytest.approx(expected)


@pytest.mark.parametrize("counts", [(0, 30, 9, 300), (2, 50, 40, 200), (25, 25, 1, 25)])
def test_risk_difference_matches_newcombe_interval(counts):
    treated_events, treated_count, control_events, control_count = counts
    y = np.r_[np.arange(treated_count) < treated_events, np.arange(control_count) < control_events]
    low, high = estimate_effect({"X": np.arange(len(y)) < treated_count, "Y": y}).interval
    expected = confint_proportions_2indep(*counts, method="newcomb")
    assert (low, high) == pytest.approx(expected, abs=0.1 * np.ptp(expected))
    assert -1 <= low < high <= 1


def test_autocorrelated_rows_match_generalised_least_squares():
    x, noise = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2, 800)), axis=1)
    data = pd.DataFrame({"X": x, "Y": 0.3 * x + noise})
    effect = estimate_effect(data)
    assert_matches_fit(effect, smf.ols("Y ~ X", (data - 0.9 * data.shift()).dropna()).fit())
    assert str(messages.SerialRows(is_adjusted=True)) in effect.notes


@pytest.mark.parametrize("keys", [["Y"], ["X", "Y"], ["X"]])
def test_sorted_rows_are_independent(keys):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=600)
    data = pd.DataFrame({"X": x, "Y": x + rng.normal(size=600)})
    expected = estimate_effect(data).interval
    assert estimate_effect(data.sort_values(keys)).interval == pytest.approx(expected)


@pytest.mark.parametrize("is_assigned_by_cluster", [True, False])
def test_undeclared_clusters_match_cluster_robust_errors(is_assigned_by_cluster):
    rng = np.random.default_rng(0)
    farm = rng.integers(50, size=1500)
    shifts = rng.normal(size=(2, 50))[:, farm]
    x = farm % 2 if is_assigned_by_cluster else shifts[0] + rng.normal(size=1500)
    data = pd.DataFrame({"farm": farm, "X": x, "Y": shifts[1] + rng.normal(size=1500)})
    effect = estimate_effect(data)
    assert_matches_fit(
        effect, smf.ols("Y ~ X", data).fit(cov_type="cluster", cov_kwds={"groups": farm})
    )
    assert str(messages.ClusteredErrors("farm")) in effect.notes


def test_group_column_in_graph_is_measured():
    rng = np.random.default_rng(0)
    firm = rng.integers(60, size=900)
    data = simulate_confounding(rng, {"firm": firm}, rng.normal(size=60)[firm])
    effect = estimate_effect(data, ["firm"], group="firm")
    assert effect.mean == pytest.approx(smf.ols("Y ~ X + C(firm)", data).fit().params["X"])
    with pytest.raises(eq.InputError, match=r"'Firm'.*'firm'"):
        estimate_effect(data, ["Firm"])


def test_latest_collinear_column_is_excluded_but_remains_an_outcome(tmp_path):
    rng = np.random.default_rng(0)
    before = rng.normal(size=500)
    data = simulate_confounding(rng, {"before": before}, 2 * before)
    data["gain"] = data.Y - before
    result = eq.discover(data, knowledge={"tiers": ["before", "X", ["Y", "gain"]]})
    assert set(result.data.set_aside) < {"Y", "gain"}
    result.save(path := tmp_path / "result.json")
    loaded, expected = eq.load(path, data), smf.ols("Y ~ X + before", data).fit().params["X"]
    for outcome in ("Y", "gain"):
        assert result.effect("X", outcome).mean == pytest.approx(expected)
        assert loaded.effect("X", outcome) == result.effect("X", outcome)


def test_excluded_columns_are_adjusted_for_or_named():
    rng = np.random.default_rng(0)
    codes = rng.integers(70, size=1400)
    columns = {"town": np.char.add("t", codes.astype(str)), "paid_to_date": rng.gamma(2, 9, 1400)}
    data = simulate_confounding(rng, columns, rng.normal(size=70)[codes])
    effect = eq.discover(data, knowledge={"tiers": ["X", "Y"]}).effect("X", "Y")
    assert effect.mean == pytest.approx(smf.ols("Y ~ X + C(town)", data).fit().params["X"])
    assert str(messages.UnadjustedColumns(("paid_to_date",))) in effect.notes


def test_interval_covers_estimates_with_and_without_removed_cells(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.integers(2, size=1000), rng.gamma(4, 5, 1000)
    is_large = rng.random(1000) < 0.01 + 0.08 * x
    data = {"X": x, "Y": np.where(is_large, 999, y)}
    result = eq.discover(data, knowledge={"randomised": "X"})
    effect, raw = result.effect("X", "Y"), estimate_effect(data, reading={"keep": "all"})
    assert effect.possibilities[0].uncleaned.value == pytest.approx(raw.mean)
    assert effect.interval[0] < effect.mean < raw.mean < effect.interval[1]
    result.save(path := tmp_path / "result.json")
    assert eq.load(path).kept_effects == [effect]


@pytest.mark.parametrize(
    ("low", "high", "code", "arm_difference"),
    [(1, 5, 99, 0.1), (0, 10, 99, 0.1), (100, 140, 999, 0.1), (1, 200, 999, 0)],
    ids=["digits", "rating_scale", "bounded_measurement", "independent_of_row"],
)
def test_missing_value_code_does_not_widen_interval(low, high, code, arm_difference):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=600)
    y = rng.integers(low, high, 600) + x
    is_missing = rng.random(600) < 0.04 + arm_difference * x
    effect = estimate_effect({"X": x, "Y": np.where(is_missing, code, y)})
    assert_matches_fit(effect, smf.ols("Y ~ X", pd.DataFrame({"X": x, "Y": y})[~is_missing]).fit())
    uncleaned = effect.possibilities[0].uncleaned
    assert uncleaned.high - uncleaned.low > 2 * np.ptp(effect.interval)


def test_single_typo_is_reported_without_widening_interval():
    rng = np.random.default_rng(0)
    data = simulate_confounding(rng, {}, np.zeros(400))
    fit = smf.ols("Y ~ X", data).fit()
    data.loc[7, "Y"] = 1e6
    effect = estimate_effect(data)
    assert_matches_fit(effect, fit)
    assert effect.possibilities[0].uncleaned.value == pytest.approx(
        np.polyfit(data.X, data.Y, 1)[0]
    )


def test_heaped_count_is_adjusted_for_without_clustering():
    rng = np.random.default_rng(0)
    counts = np.where(rng.random(2000) < 0.7, rng.choice([10, 20], 2000), rng.integers(1, 40, 2000))
    frame = simulate_confounding(rng, {"count": counts}, 1.0 * (counts % 10 == 0))
    effect = estimate_effect(frame, ["count"])
    assert_matches_fit(effect, smf.ols("Y ~ X + C(count)", frame).fit())
