"""Tests of each estimator against statsmodels, DoWhy, a formula or a published value."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import expit
from statsmodels.sandbox.regression.gmm import IV2SLS
from statsmodels.treatment.treatment_effects import TreatmentEffect

import equiclass as eq
from equiclass.effects import messages

CONFOUNDED_GRAPH = "{A B} -> {X Y}; X -> Y"
INSTRUMENT_GRAPH = "Z -> X -> Y; X <-> Y; Z <- A -> Y"
FRONT_DOOR_GRAPH = "X -> M -> Y; X <-> Y"


def simulate_binary_treatment(rng, row_count=1500):
    """Simulate a treatment with effect 1 + A and a propensity that increases with A."""
    a, b, noise = rng.normal(size=(3, row_count))
    x = rng.random(row_count) < expit(0.7 * a - 0.4 * b)
    return pd.DataFrame({"A": a, "B": b, "X": x * 1, "Y": 5 + x * (1 + a) + a + b + noise})


def simulate_instrument(rng, strength=0.6, row_count=600):
    a, hidden, *noise = rng.normal(size=(5, row_count))
    z = a + noise[0]
    x = strength * z + hidden + 0.5 * noise[1]
    return pd.DataFrame({"A": a, "Z": z, "X": x, "Y": 2 * x + a + 2 * hidden + noise[2]})


def simulate_mediator(rng, row_count=600):
    hidden, *noise = rng.normal(size=(4, row_count))
    x = hidden + noise[0]
    m = 0.7 * x + noise[1]
    return pd.DataFrame({"X": x, "M": m, "Y": 2 * m - 2 * hidden + noise[2]})


def estimate_identified_effect(graph, data, **options):
    (estimate,) = eq.effect(graph, data, "X", "Y", **options).possibilities
    return estimate


def test_regression_estimate_matches_statsmodels():
    data = simulate_instrument(np.random.default_rng(0))
    fit = smf.ols("Y ~ X + A", data).fit(cov_type="HC3")
    estimate = estimate_identified_effect("A -> {X Y}; X -> Y", data)
    assert estimate.value == pytest.approx(fit.params["X"])
    assert estimate.error == pytest.approx(fit.bse["X"], rel=1e-3)


def test_doubly_robust_ate_and_att_match_statsmodels():
    data = simulate_binary_treatment(np.random.default_rng(0))
    propensity_fit = smf.logit("X ~ A + B", data).fit(disp=0)
    reference = TreatmentEffect(
        smf.ols("Y ~ A + B", data), data.X.to_numpy(), results_select=propensity_fit
    )
    estimate, expected = (
        estimate_identified_effect(CONFOUNDED_GRAPH, data),
        reference.aipw(return_results=False),
    )
    assert estimate.method == "doubly robust"
    assert estimate.value == pytest.approx(expected[0], abs=1e-3)
    score_range = estimate.overlap.least, estimate.overlap.most
    assert score_range == pytest.approx(
        (propensity_fit.predict().min(), propensity_fit.predict().max()), rel=1e-2
    )
    estimate = estimate_identified_effect(CONFOUNDED_GRAPH, data, treated=True)
    expected = reference.ipw_ra(effect_group=1, return_results=False)
    assert estimate.value == pytest.approx(expected[0], abs=0.01)


def test_doubly_robust_tolerates_misspecified_outcome_model():
    rng = np.random.default_rng(0)
    a, b = rng.random((2, 100_000)) < [[0.5], [0.4]]
    w = rng.normal(size=100_000)
    x = rng.random(100_000) < expit(2.0 * a + 2.0 * b - 1)
    data = {"A": a, "B": b, "W": w, "X": x, "Y": x + 6.0 * a * b + w}
    frame = pd.DataFrame(data).astype(float)
    assert abs(smf.ols("Y ~ X + A + B + W", frame).fit().params["X"] - 1) > 0.3
    assert estimate_identified_effect("{A B W} -> {X Y}; X -> Y", data).value == pytest.approx(
        1, abs=0.1
    )


def test_cause_assigned_by_threshold_is_refused():
    a, noise = np.random.default_rng(0).normal(size=(2, 500))
    with pytest.raises(eq.InputError, match="above all A, almost determine X"):
        eq.effect("A -> {X Y}; X -> Y", {"A": a, "X": a > 0, "Y": a + noise}, "X", "Y")


def test_imputed_estimate_ignores_covariate_names():
    data = simulate_binary_treatment(np.random.default_rng(0))
    data.loc[::5, "A"] = np.nan
    swapped = data.rename(columns={"A": "B", "B": "A"})
    first, second = (estimate_identified_effect(CONFOUNDED_GRAPH, t) for t in (data, swapped))
    assert first.value == pytest.approx(second.value, rel=1e-9)


def test_effect_reports_poor_overlap():
    rng = np.random.default_rng(0)
    a, noise = rng.normal(size=(2, 2000))
    x = rng.random(2000) < expit(2 * a)
    effect = eq.effect("A -> {X Y}; X -> Y", {"A": a, "X": x, "Y": a + noise}, "X", "Y")
    assert effect.overlap.is_poor and effect.possibilities[0].rows == 2000
    assert str(messages.PoorOverlap("X", effect.overlap.unmatched)) in effect.notes
    assert effect.interval[0] < 0 < effect.interval[1]


def test_risk_ratio_matches_contingency_table():
    counts = np.array([[90, 310], [40, 360]])
    data = {
        "X": np.repeat([1, 1, 0, 0], counts.ravel()),
        "Y": np.repeat([1, 0, 1, 0], counts.ravel()),
    }
    table, estimate = (
        sm.stats.Table2x2(counts),
        estimate_identified_effect("X -> Y", data, ratio=True),
    )
    assert estimate.value == pytest.approx(table.riskratio)
    assert (estimate.low, estimate.high) == pytest.approx(table.riskratio_confint(), rel=2e-3)
    assert eq.effect("X; Y; A -> X", data, "X", "Y", ratio=True).interval == (1, 1)


def test_stratified_effect_matches_kidney_stone_study():
    """Charig et al. (1986): open surgery is worse marginally but better in each stratum."""
    cured, treated = np.array([234, 55, 81, 192]), np.array([270, 80, 87, 263])
    counts = np.r_[cured, treated - cured]
    columns = {"X": [0, 0, 1, 1] * 2, "S": ["small", "large"] * 4, "Y": [1] * 4 + [0] * 4}
    data = {name: np.repeat(values, counts) for name, values in columns.items()}
    effect = eq.effect("S -> {X Y}; X -> Y", data, "X", "Y", within="S")
    assert effect.mean == pytest.approx(0.8325 - 0.7789, abs=2e-4)
    assert effect.subgroups["small"].mean == pytest.approx(81 / 87 - 234 / 270)
    assert effect.subgroups["large"].mean == pytest.approx(192 / 263 - 55 / 80)
    assert effect.to_frame().value.tolist()[1:] == [e.mean for e in effect.subgroups.values()]
    expected_att = (87 * (81 / 87 - 234 / 270) + 263 * (192 / 263 - 55 / 80)) / 350
    assert estimate_identified_effect(
        "S -> {X Y}; X -> Y", data, treated=True
    ).value == pytest.approx(expected_att)
    with pytest.raises(eq.InputError, match="X may affect it"):
        eq.effect("X -> {S Y}; S -> Y", data, "X", "Y", within="S")


def test_collider_subgroup_extends_adjustment_set():
    rng = np.random.default_rng(0)
    a, b, *noise = rng.normal(size=(4, 20_000))
    x = a + noise[0]
    data = {"A": a, "B": b, "S": a + b > 0, "X": x, "Y": x + 3 * b + noise[1]}
    effect = eq.effect("X <- A -> S <- B -> Y; X -> Y; B [latent]", data, "X", "Y", within="S")
    for subgroup_effect in effect.subgroups.values():
        assert subgroup_effect.possibilities[0].adjustment == (
            "A",
        ) and subgroup_effect.mean == pytest.approx(1, abs=0.08)


def test_instrument_estimate_matches_two_stage_least_squares():
    data = simulate_instrument(np.random.default_rng(0)).assign(one=1.0)
    fit = IV2SLS(data.Y, data[["X", "A", "one"]], data[["Z", "A", "one"]]).fit()
    estimate = estimate_identified_effect(INSTRUMENT_GRAPH, data)
    assert (estimate.method, estimate.through, estimate.adjustment) == (
        "instrument",
        ("Z",),
        ("A",),
    )
    assert estimate.value == pytest.approx(fit.params["X"])
    assert estimate.error == pytest.approx(fit.bse["X"], rel=0.1)
    squares = smf.ols("Z ~ A", data).fit().resid ** 2
    critical_value = stats.t.ppf(0.975, squares.sum() ** 2 / (squares**2).sum())
    for bound in (estimate.low, estimate.high):  # critical values of the Anderson-Rubin test
        test = smf.ols("rest ~ Z + A", data.assign(rest=data.Y - bound * data.X)).fit(
            cov_type="HC3"
        )
        assert abs(test.tvalues["Z"]) == pytest.approx(critical_value, abs=0.005)


def test_multiple_instruments_are_combined():
    data = simulate_instrument(np.random.default_rng(0)).assign(one=1.0)
    data["V"] = np.random.default_rng(1).normal(size=len(data))
    data["X"] += data.V
    fit = IV2SLS(data.Y, data[["X", "A", "one"]], data[["Z", "V", "A", "one"]]).fit()
    estimate = estimate_identified_effect(f"{INSTRUMENT_GRAPH}; A -> V -> X", data)
    assert estimate.through == ("V", "Z") and estimate.value == pytest.approx(fit.params["X"])


def test_irrelevant_instrument_is_rejected():
    with pytest.raises(eq.InputError, match="too weak"):
        estimate_identified_effect(
            INSTRUMENT_GRAPH, simulate_instrument(np.random.default_rng(0), strength=0)
        )


def test_front_door_equals_product_of_statsmodels_slopes():
    data = simulate_mediator(np.random.default_rng(0))
    mediator_fit, outcome_fit = smf.ols("M ~ X", data).fit(), smf.ols("Y ~ M + X", data).fit()
    expected = mediator_fit.params["X"] * outcome_fit.params["M"]
    estimate = estimate_identified_effect(FRONT_DOOR_GRAPH, data)
    assert estimate.through == ("M",) and estimate.value == pytest.approx(expected, abs=2e-3)


def test_front_door_estimate_matches_pearl_smoking_example():
    """Pearl, Causality, table 3.1: smoking lowers the risk from 0.4975 to 0.4525."""
    cell_counts, risks = np.array([3800, 200, 200, 3800]), np.array([0.1, 0.9, 0.05, 0.85])
    case_counts = (cell_counts * risks).round().astype(int)
    columns = {"X": [0, 1, 0, 1] * 2, "M": [0, 0, 1, 1] * 2, "Y": [1] * 4 + [0] * 4}
    data = {
        name: np.repeat(values, np.r_[case_counts, cell_counts - case_counts])
        for name, values in columns.items()
    }
    assert estimate_identified_effect(FRONT_DOOR_GRAPH, data).value == pytest.approx(
        0.4525 - 0.4975
    )
    for option, expected in [
        ("ratio", 0.4525 / 0.4975),
        ("odds_ratio", 0.4525 / 0.5475 / (0.4975 / 0.5025)),
        ("treated", (0.95 - 0.05) * (0.85 - 0.9)),
    ]:
        effect = eq.effect(FRONT_DOOR_GRAPH, data, "X", "Y", **{option: True})
        assert effect.mean == pytest.approx(expected)


def test_confounder_at_robustness_value_nullifies_slope():
    data = simulate_instrument(np.random.default_rng(0))
    data["Y"] -= 2.7 * data.X
    robustness = estimate_identified_effect("{A Z} -> {X Y}; X -> Y", data).robustness
    outcome, cause = smf.ols("Y ~ X + A + Z", data).fit(), smf.ols("X ~ A + Z", data).fit()
    x, y = (fit.resid / np.linalg.norm(fit.resid) for fit in (cause, outcome))
    noise_fit = sm.OLS(
        np.random.default_rng(1).normal(size=len(data)), np.c_[outcome.model.exog, y]
    ).fit()
    partial_r2, sign = robustness.value, np.sign(outcome.params["X"])
    outcome_component = partial_r2**0.5 * sign * y + (
        1 - partial_r2
    ) ** 0.5 * noise_fit.resid / np.linalg.norm(noise_fit.resid)
    data["U"] = partial_r2**0.5 * x + (1 - partial_r2) ** 0.5 * outcome_component
    assert smf.ols("Y ~ X + A + Z + U", data).fit().params["X"] == pytest.approx(0, abs=1e-9)
    t = [fit.tvalues[robustness.covariate] ** 2 / fit.df_resid for fit in (cause, outcome)]
    assert [robustness.on_cause, robustness.on_outcome] == pytest.approx([f / (1 + f) for f in t])
    assert robustness.covariate == "Z"


def simulate_within_group_cause(rng):
    group = np.repeat(np.arange(40), 12)
    confounder, a = rng.normal(size=40)[group], rng.normal(size=480)
    x = rng.random(480) < expit(confounder + 0.5 * a)
    return {"A": a, "X": x, "Y": x + a + 3 * confounder + rng.normal(size=480), "g": group}


def simulate_group_level_cause(rng):
    group = np.repeat(np.arange(30), rng.integers(3, 20, 30))
    a, random_intercept, assignment_noise = rng.normal(size=(3, 30))[:, group]
    x = 0.5 * a + assignment_noise > 0
    return {"A": a, "X": x, "Y": x + a + random_intercept + rng.normal(size=len(group)), "g": group}


def simulate_group_level_outcome(rng):
    group = np.repeat(np.arange(50), 6)
    a, x = rng.normal(size=(2, 300))
    y = np.bincount(group, x + 2 * a) / 6 + rng.normal(size=50)
    return {"A": a, "X": x + a, "Y": y[group], "g": group}


@pytest.mark.parametrize(
    ("simulate_data", "graph", "options", "expected"),
    [
        (lambda rng: simulate_binary_treatment(rng, 300), CONFOUNDED_GRAPH, {}, 1),
        (
            lambda rng: simulate_binary_treatment(rng, 300),
            CONFOUNDED_GRAPH,
            {"treated": True},
            1.3064,
        ),
        (lambda rng: simulate_binary_treatment(rng, 300), CONFOUNDED_GRAPH, {"ratio": True}, 1.2),
        (lambda rng: simulate_instrument(rng, 0.25), INSTRUMENT_GRAPH, {}, 2),
        (simulate_mediator, FRONT_DOOR_GRAPH, {}, 1.4),
        (simulate_within_group_cause, "A -> {X Y}; X -> Y", {"group": "g"}, 1),
        (simulate_group_level_cause, "A -> {X Y}; X -> Y", {"group": "g"}, 1),
        (simulate_group_level_outcome, "A -> {X Y}; X -> Y", {"group": "g"}, 1),
    ],
)
def test_estimator_intervals_have_nominal_coverage(simulate_data, graph, options, expected):
    rng, graph = np.random.default_rng(0), eq.Graph.parse(graph)
    estimates = [
        estimate_identified_effect(graph, simulate_data(rng), **options) for _ in range(500)
    ]
    assert (
        0.925
        <= np.mean([estimate.low <= expected <= estimate.high for estimate in estimates])
        <= 0.98
    )


def test_ordinal_effect_uses_numeric_values_unless_levels_are_specified():
    rng = np.random.default_rng(0)
    x = rng.choice([0, 10, 40], 400)
    y = np.array([1, 2, 5])[(x / 40 + rng.random(400) * 1.9).astype(int)]
    data, types = {"X": x, "Y": y}, {"X": "ordinal", "Y": "ordinal"}
    assert estimate_identified_effect("X -> Y", data, types=types).value == pytest.approx(
        np.polyfit(x, y, 1)[0]
    )
    estimate = estimate_identified_effect("X -> Y", data, types=types, contrast=(10, 40), level=5)
    assert estimate.value == pytest.approx(np.mean(y[x == 40] == 5) - np.mean(y[x == 10] == 5))
