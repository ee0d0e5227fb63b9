"""Mechanism changes: their estimates against statsmodels, and their use in a result."""

import json

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from scipy.special import stdtrit

import equiclass as eq
from benchmarks.change_scenarios import CHANGE_SCENARIOS, simulate_changes
from equiclass.designs.interventions.contrasts import ContrastSample, estimate_contrasts


def simulate_pair(row_count=400):
    rng = np.random.default_rng(0)
    codes = (np.arange(row_count) % 5 < 2).astype(np.int64)
    x = 10 * rng.normal(size=row_count) + 4 * codes
    y = (0.3 + 0.1 * codes) * x + (1 + codes) * rng.normal(size=row_count)
    terms = np.column_stack([np.ones(row_count), x, codes, codes * (x - x[codes == 1].mean())])
    return x, y, codes, terms


def get_contrasts(x, y, sample):
    return {contrast.kind: contrast for contrast in estimate_contrasts(y, x[None], sample, False)}


def test_contrasts_of_independent_rows_equal_hc3():
    x, y, codes, terms = simulate_pair()
    expected = sm.OLS(y, terms).fit(cov_type="HC3")
    contrasts = get_contrasts(x, y, ContrastSample(codes, 0))
    for kind, index in (("level", 2), ("slope", 3)):
        assert contrasts[kind].estimate == pytest.approx(expected.params[index])
        assert contrasts[kind].standard_error == pytest.approx(expected.bse[index])
    assert contrasts["slope"].reference_value == pytest.approx(expected.params[1])
    scales = [sm.OLS(y[codes == e], terms[codes == e, :2]).fit().scale for e in (0, 1)]
    assert np.exp(2 * contrasts["noise"].estimate) == pytest.approx(scales[1] / scales[0], rel=0.01)


def test_clustered_errors_equal_jackknife():
    x, y, codes, terms = simulate_pair()
    clusters = np.arange(len(y)) // 20
    estimates = sm.OLS(y, terms).fit().params
    refits = [sm.OLS(y[clusters != g], terms[clusters != g]).fit().params for g in range(20)]
    expected_errors = np.linalg.norm(refits - estimates, axis=0)
    contrasts = get_contrasts(x, y, ContrastSample(codes, 0, clusters))
    assert contrasts["level"].standard_error == pytest.approx(expected_errors[2])
    assert contrasts["slope"].standard_error == pytest.approx(expected_errors[3])
    assert contrasts["level"].degrees_of_freedom == pytest.approx(19, abs=0.5)


def test_experiment_in_one_cluster_has_no_contrast():
    x, y, codes, _ = simulate_pair()
    clusters = np.where(codes, 0, 1 + np.arange(len(y)) // 20)
    assert not get_contrasts(x, y, ContrastSample(codes, 0, clusters))


@pytest.mark.parametrize("scenario", CHANGE_SCENARIOS)
def test_changes_cover_true_values(scenario):
    case = simulate_changes(scenario, seed=0)
    result = eq.discover(case.data, **case.options, threads=1)
    assert result.changes.reference == "before"
    assert {(c.variable, c.kind, c.parent) for c in result.changes} == case.changes.keys()
    for change in result.changes:
        assert change.low < case.changes[change.variable, change.kind, change.parent] < change.high
    if "time" in case.options:
        assert result.lagged == {(name, name, 1) for name in result.graph.nodes}


@pytest.mark.parametrize("scenario", ["independent", "series"])
def test_changes_are_printed_saved_and_reported(scenario, tmp_path):
    case = simulate_changes(scenario, seed=0)
    case.data["period"] = np.char.replace(case.data["period"], "after", "<b>after")
    result = eq.discover(case.data, **case.options, threads=1)
    assert str(result.changes) in str(result)
    assert len(result.changes.to_frame()) == len(result.changes) == 3
    assert len(result.changes.to_frame(significant_only=False)) == len(result.changes.estimates)
    result.save(tmp_path / "result.json")
    record = json.loads((tmp_path / "result.json").read_text())
    assert sum(change["is_significant"] for change in record["experiments"]["changes"]) == 3
    assert eq.load(tmp_path / "result.json").changes.estimates == result.changes.estimates
    result.report(tmp_path / "report.html", stability=0)
    page = (tmp_path / "report.html").read_text()
    assert "<td>slope on A</td>" in page
    assert "<b>after" not in page


def test_categorical_change_is_difference_of_probabilities():
    rng = np.random.default_rng(0)
    is_after = np.arange(3000) >= 2000
    has_failed = rng.random(3000) < 0.2 + 0.2 * is_after
    x = rng.normal(size=3000) + 2 * has_failed
    x[::10] = np.nan
    data = {"failed": np.where(has_failed, "yes", "no"), "x": x, "run": is_after}
    (change,) = eq.discover(data, experiment="run").changes
    assert (change.variable, change.category, change.kind) == ("failed", "yes", "level")
    expected = has_failed[is_after].mean() - has_failed[~is_after].mean()
    assert change.estimate == pytest.approx(expected)


def test_changes_need_experiments():
    x, y, *_ = simulate_pair()
    with pytest.raises(eq.InputError, match="experiment="):
        _ = eq.discover({"x": x, "y": y}).changes


@pytest.mark.parametrize("design", ["independent", "nested", "autocorrelated"])
def test_intervals_have_nominal_coverage(design):
    rng, row_count, is_covered = np.random.default_rng(0), 400, []
    codes, blocks = (np.arange(row_count) >= 240).astype(np.int64), np.arange(row_count) // 20
    sample = ContrastSample(
        codes,
        0,
        None if design == "independent" else blocks,
        blocks if design == "nested" else None,
    )
    for _ in range(400):
        x, noise = rng.normal(size=(2, row_count))
        if design == "nested":  # a group-level confounder
            confounder = rng.normal(size=20)[blocks]
            x, noise = x + confounder, noise + confounder
        elif design == "autocorrelated":
            x, noise = lfilter([1], [1, -0.4], [x, noise])
        x += codes
        contrasts = estimate_contrasts(x + noise, x[None], sample, False)
        is_covered.append(
            [
                abs(c.estimate) < stdtrit(c.degrees_of_freedom, 0.975) * c.standard_error
                for c in contrasts
            ]
        )
    coverage = np.mean(is_covered, axis=0)  # the jackknife may be conservative
    assert ((coverage > 0.92) & (coverage < 0.99)).all()


def test_baseline_that_absorbs_experiment_leaves_no_level_contrast():
    units = np.arange(400) // 20
    response = np.random.default_rng(0).normal(size=400)

    def centre_by_unit(matrix):
        return matrix - matrix.reshape(len(matrix), 20, 20).mean(2).repeat(20, axis=1)

    sample = ContrastSample(units % 2, 0, units, units, centre_by_unit)
    contrasts = estimate_contrasts(response, np.zeros((0, 400)), sample, False)
    assert [contrast.kind for contrast in contrasts] == ["noise"]
