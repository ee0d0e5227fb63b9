"""Effects on a right-censored time to an event."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import equiclass as eq
from equiclass.effects.estimators.censoring import compute_pseudo_outcomes
from equiclass.tables.table import FollowUp

GRAPH = "z -> x -> time; z -> time"
SURVIVAL = {"time": "event"}
KNOWLEDGE = {"tiers": [["z"], ["x"], ["time"]]}


def simulate_cohort(row_count=3000, seed=0):
    """Return a table in which `z` confounds `x`, and both affect the censoring."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=row_count)
    x = (rng.random(row_count) < expit(z)).astype(int)
    time = rng.exponential(1 / np.exp(0.8 * z - 0.7 * x))
    end = rng.exponential(2 / np.exp(0.5 * z + 0.5 * x))
    return pd.DataFrame({"z": z, "x": x, "time": np.minimum(time, end), "event": time <= end})


def compute_true_means(horizon, restricted_mean=False):
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    rates = np.exp(0.8 * nodes - 0.7 * np.array([[0], [1]]))
    risks = 1 - np.exp(-rates * horizon)
    return (risks / rates if restricted_mean else risks) @ weights / weights.sum()


def estimate_effect(data, graph=GRAPH, x="x", **options):
    return eq.effect(graph, data, x, "time", **{"survival": SURVIVAL, "horizon": 1} | options)


def assert_covers(effect, expected, max_width):
    low, high = effect.interval
    assert low < expected < high < low + max_width


@pytest.fixture(scope="module")
def cohort():
    return simulate_cohort()


def test_pseudo_outcomes_average_to_kaplan_meier():
    times = np.array([0.0, 1, 2, 2, 3, 4, 5, 6])
    is_event = np.array([0, 1, 1, 0, 0, 1, 0, 1], bool)
    outcomes = compute_pseudo_outcomes(
        FollowUp(times, is_event, np.zeros(8, bool)),
        4.5,
        np.empty((0, 8)),
        np.zeros(8, int),
        np.ones(8),
    )
    assert outcomes.risk.mean() == pytest.approx(1 - 5 / 7 * 2 / 3)
    assert outcomes.restricted_mean.mean() == pytest.approx(1 + 6 / 7 + 2 * 5 / 7 + 5 / 21)


def test_pseudo_outcomes_average_to_aalen_johansen():
    times, codes = np.arange(1.0, 7), np.array([2, 1, 0, 2, 1, 0])
    follow_up = FollowUp(times, codes == 1, codes == 2)
    outcomes = compute_pseudo_outcomes(follow_up, 5.5, np.empty((0, 6)), 0 * codes, np.ones(6))
    assert outcomes.risk.mean() == pytest.approx(1 / 6 + 4 / 6 * 2 / 3 / 2)


def test_competing_event_lowers_cumulative_incidence(cohort):
    rng = np.random.default_rng(1)
    x = cohort["x"].to_numpy()
    times = rng.exponential([2 + 0 * x, 1 + 0 * x, np.where(x, 0.5, 10)])
    effect = estimate_effect(cohort.assign(time=times.min(0), event=times.argmin(0)))
    reference, treatment = ((1 - np.exp(-rate)) / rate for rate in (1.1, 3))
    assert_covers(effect, treatment - reference, 0.1)
    assert any("competing event" in note for note in effect.notes)


@pytest.mark.parametrize("codes", [(1, 2), (0, 1, 9), (0, 2)])
def test_ambiguous_event_codes_are_refused(cohort, codes):
    with pytest.raises(eq.InputError, match=f"got {codes[-1]}"):
        estimate_effect(cohort.assign(event=np.resize(codes, len(cohort))))


def test_pseudo_outcomes_equal_uncensored_outcomes():
    rng = np.random.default_rng(0)
    times, terms = rng.exponential(size=500), rng.normal(size=(2, 500))
    outcomes = compute_pseudo_outcomes(
        FollowUp(times, times >= 0, times < 0), 1.0, terms, np.zeros(500, int), np.ones(500)
    )
    assert outcomes.risk == pytest.approx((times <= 1).astype(float))
    assert outcomes.restricted_mean == pytest.approx(np.minimum(times, 1))


@pytest.mark.parametrize("restricted_mean", [False, True])
def test_difference_and_ratio_cover_truth(cohort, restricted_mean):
    reference, treatment = compute_true_means(1, restricted_mean)
    difference = estimate_effect(cohort, restricted_mean=restricted_mean)
    assert_covers(difference, treatment - reference, 0.1)
    ratio = estimate_effect(cohort, restricted_mean=restricted_mean, ratio=True)
    assert_covers(ratio, treatment / reference, 0.2)


def test_odds_ratio_covers_truth(cohort):
    risks = compute_true_means(1)
    reference, treatment = risks / (1 - risks)
    assert_covers(estimate_effect(cohort, odds_ratio=True), treatment / reference, 0.25)


def test_restricted_mean_has_units_of_time(cohort):
    in_days = estimate_effect(
        cohort.assign(time=365 * cohort.time), horizon=365, restricted_mean=True
    )
    assert in_days.mean == pytest.approx(365 * estimate_effect(cohort, restricted_mean=True).mean)


def test_cause_of_censoring_has_no_edge_and_no_effect():
    rng = np.random.default_rng(1)
    year, time = rng.uniform(size=3000), rng.exponential(size=3000)
    end = rng.exponential(np.exp(1 - 2 * year))
    data = {"year": year, "time": np.minimum(time, end), "event": time <= end}
    result = eq.discover(data, survival=SURVIVAL)
    assert result.graph.nodes == ("time", "year") and not result.graph.edges
    assert_covers(estimate_effect(data, "year -> time", "year", horizon=0.7), 0, 0.2)
    assert eq.effect("year -> time", data, "year", "time").interval[1] < 0


def test_mediator_dependent_censoring():
    rng = np.random.default_rng(2)
    x = rng.integers(2, size=6000)
    m = rng.random(6000) < 0.2 + 0.4 * x
    time, end = rng.exponential(1 / (0.2 + 1.8 * m)), rng.exponential(1 / (0.1 + 1.5 * m))
    data = {"x": x, "m": m, "time": np.minimum(time, end), "event": time <= end}
    effect = estimate_effect(data, "x -> m -> time")
    assert_covers(effect, 0.4 * (np.exp(-0.2) - np.exp(-2)), 0.08)
    assert any("given x, m" in note for note in effect.notes)


def test_groups_and_missing_values(cohort):
    rng = np.random.default_rng(3)
    data = cohort.astype(float).mask(rng.random(cohort.shape) < 0.05)
    data["clinic"] = rng.integers(40, size=len(data))
    effect = estimate_effect(data, group="clinic")
    assert_covers(effect, np.diff(compute_true_means(1))[0], 0.13)
    assert effect.possibilities[0].rows == len(data)


@pytest.mark.parametrize("keys", [["time"], ["event", "time"]])
def test_sorting_by_follow_up_changes_nothing(cohort, keys):
    expected = estimate_effect(cohort).interval
    assert estimate_effect(cohort.sort_values(keys)).interval == pytest.approx(expected)


def test_event_column_may_be_constant(cohort):
    data = cohort.assign(event=1)
    expected = eq.effect(GRAPH, cohort.assign(time=cohort.time <= 1), "x", "time")
    assert estimate_effect(data).mean == pytest.approx(expected.mean, abs=0.01)


def test_curves_agree_with_truth_and_effect(cohort):
    curves = eq.estimate_survival_curves(
        GRAPH, cohort, "x", "time", survival=SURVIVAL, times=[1, 0.5]
    )
    expected = 1 - np.transpose([compute_true_means(0.5), compute_true_means(1)])
    assert np.array(curves.values) == pytest.approx(expected, abs=0.03)
    assert curves.values[0][1] - curves.values[1][1] == pytest.approx(estimate_effect(cohort).mean)
    assert curves.to_frame().shape == (4, 5) and "<svg" in curves.plot().svg


@pytest.mark.parametrize("cause", ["x", "z"])
def test_curves_are_equal_without_causal_path(cohort, cause):
    curves = eq.estimate_survival_curves("z -> x; time", cohort, cause, "time", survival=SURVIVAL)
    assert curves.adjustment is None and curves.values[0] == curves.values[1]
    assert 1 > curves.values[0][0] > curves.values[0][-1] > 0


def test_result_is_saved_loaded_and_reported(cohort, tmp_path):
    result = eq.discover(cohort, survival=SURVIVAL, knowledge=KNOWLEDGE)
    assert ("x", "time") in result.graph.directed and "event" not in result.graph.nodes
    effect = result.effect("x", "time", horizon=1)
    assert_covers(effect, np.diff(compute_true_means(1))[0], 0.1)
    curves = result.estimate_survival_curves("x", "time", times=[0.5, 1])
    result.save(path := tmp_path / "result.json")
    loaded = eq.load(path)
    assert loaded.effect("x", "time", horizon=1) == effect
    assert loaded.estimate_survival_curves("x", "time") == curves
    with pytest.raises(eq.InputError, match="needs the rows"):
        loaded.effect("x", "time", horizon=2)
    expected = result.effect("x", "time", horizon=0.5).mean
    assert eq.load(path, cohort).effect("x", "time", horizon=0.5).mean == pytest.approx(expected)
    with pytest.raises(eq.InputError, match="fingerprint"):
        eq.load(path, cohort.assign(time=2 * cohort.time))
    loaded.report(report_path := tmp_path / "report.html")
    report = report_path.read_text()
    assert "P(event by time = 1)" in report and "Survival without event" in report


def test_command_line_matches_python(cohort, tmp_path, cli):
    cohort.to_csv(path := tmp_path / "cohort.csv", index=False)
    command = ["effect", str(path), "x", "time", "--graph", GRAPH, "--survival", "time=event"]
    _, output, _ = cli(*command, "--horizon", "1", "--restricted-mean", "--json")
    expected = estimate_effect(cohort, restricted_mean=True).interval
    assert json.loads(output)["interval"] == pytest.approx(expected)
    _, output, _ = cli(*command, "--survival-curves", "--json")
    assert json.loads(output)["levels"] == ["0", "1"]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"horizon": 500}, "beyond the follow-up"),
        ({"horizon": 1e-6}, "events occur by the horizon"),
        ({"horizon": -1}, "positive, finite time"),
        ({"survival": None}, "does not name time"),
        ({"survival": "time"}, "mapping"),
        ({"survival": {"time": "z"}}, "0 or false for censoring"),
        ({"survival": {"z": "event"}}, "times of at least 0"),
        ({"survival": {"time": "died"}}, "died"),
        ({"graph": "x -> time -> event"}, "without the node event"),
    ],
)
def test_invalid_request_is_refused(cohort, options, reason):
    with pytest.raises(eq.InputError, match=reason):
        estimate_effect(cohort, **options)


def test_horizon_beyond_follow_up_of_one_arm_is_refused(cohort):
    is_late = (cohort.x == 1) & (cohort.time > 0.8)
    data = cohort.assign(time=cohort.time.mask(is_late, 0.8), event=cohort.event & ~is_late)
    with pytest.raises(eq.InputError, match="beyond the follow-up where x = 1"):
        estimate_effect(data)


def test_rejects_horizon_beyond_subpopulation_follow_up(cohort):
    end = np.exp(-cohort.z)
    data = cohort.assign(
        time=np.minimum(cohort.time, end), event=cohort.event & (cohort.time < end)
    )
    with pytest.raises(eq.InputError, match="probability below 5% of follow-up"):
        estimate_effect(data)


def test_censored_cause_is_refused(cohort):
    with pytest.raises(eq.InputError, match="can only be the outcome"):
        eq.effect("time -> z", cohort, "time", "z", survival=SURVIVAL)
