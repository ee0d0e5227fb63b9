"""Contrasts, ratios and curves of numeric causes, effect modification, and sampling weights."""

import numpy as np
import pytest
from scipy.special import expit, logit

import equiclass as eq
from equiclass.formats.output import write_table

GRAPH = "Z -> X -> Y; Z -> Y"
TIERS = {"tiers": [["Z"], ["X"], ["Y"]]}


def simulate_quadratic(row_count=2000):
    """Return data in which the mean of Y at the dose x is x + x² / 2."""
    z, u, v = np.random.default_rng(1).normal(size=(3, row_count))
    x = 0.6 * z + u
    return {"Z": z, "X": x, "Y": x + x**2 / 2 + z + v}


def assert_covers(effect, expected, max_width):
    low, high = effect.interval
    assert low < expected < high < low + max_width


def test_contrast_follows_nonlinear_response():
    data = simulate_quadratic()
    assert_covers(eq.effect(GRAPH, data, "X", "Y", contrast=(0, 2)), 4, 0.4)
    low, high = np.quantile(data["X"], [0.25, 0.75], method="inverted_cdf")
    by_percentile = eq.effect(GRAPH, data, "X", "Y", contrast=("25%", "75%"))
    assert by_percentile.mean == eq.effect(GRAPH, data, "X", "Y", contrast=(low, high)).mean


def test_per_sd_rescales_slope():
    data = simulate_quadratic()
    expected = eq.effect(GRAPH, data, "X", "Y").mean * data["X"].std(ddof=1)
    assert eq.effect(GRAPH, data, "X", "Y", per_sd=True).mean == pytest.approx(expected)


def test_curve_with_groups_and_missing_values():
    data, rng = simulate_quadratic(), np.random.default_rng(2)
    data["site"] = np.arange(2000) // 20
    data["Y"] += rng.normal(size=100)[data["site"]]
    for name in "XYZ":
        data[name][rng.random(2000) < 0.1] = np.nan
    curve = eq.estimate_dose_response(GRAPH, data, "X", "Y", doses=[2, -1, 0], group="site")
    assert curve.doses == (-1, 0, 2) and curve.identified and curve.adjustment == ("Z",)
    for low, expected, high in zip(curve.low, (-0.5, 0, 4), curve.high):
        assert low < expected < high < low + 0.7
    assert curve.to_frame()["value"].tolist() == list(curve.values)


def test_dose_that_covariates_preclude_is_marked():
    z, u, v = np.random.default_rng(0).normal(size=(3, 1000))
    data = {"Z": z, "X": z + u, "Y": z + v}
    curve = eq.estimate_dose_response(GRAPH, data, "X", "Y", doses=[0, 3])
    assert curve.supported == (True, False) and "unsupported" in curve.plot().svg
    effect = eq.effect(GRAPH, data, "X", "Y", contrast=(0, 3))
    assert effect.possibilities[0].unsupported_fraction > 0.1


def test_curve_covers_both_orientations_of_undirected_edge():
    data = simulate_quadratic()
    curve = eq.estimate_dose_response("X -- Y", data, "X", "Y", doses=[2])
    assert not curve.identified and curve.low[0] < data["Y"].mean() < 4 < curve.high[0]
    flat = eq.estimate_dose_response("Y -> X", data, "X", "Y", doses=[0, 2])
    assert flat.values == pytest.approx([data["Y"].mean()] * 2)


@pytest.mark.parametrize("is_binary_cause", [False, True])
def test_ratios_are_marginal(is_binary_cause):
    rng = np.random.default_rng(3)
    z = rng.normal(size=5000)
    x = 0.6 * z + rng.normal(size=5000)
    x = (x > 0).astype(int) if is_binary_cause else x
    data = {"Z": z, "X": x, "Y": rng.random(5000) < expit(x + 1.5 * z - 1)}
    risks = np.array([expit(dose + 1.5 * z - 1).mean() for dose in (0, 1)])
    ratio = eq.effect(GRAPH, data, "X", "Y", contrast=(0, 1), ratio=True)
    assert_covers(ratio, risks[1] / risks[0], 0.4)
    odds_ratio = eq.effect(GRAPH, data, "X", "Y", contrast=(0, 1), odds_ratio=True)
    assert_covers(odds_ratio, np.exp(np.diff(logit(risks)))[0], 0.7)


def test_ratio_per_unit_recovers_log_linear_slope():
    rng = np.random.default_rng(4)
    z, x = rng.uniform(0, 10, size=(2, 4000))
    x = (x + z / 2) * 10
    data = {"Z": z, "X": x, "Y": rng.random(4000) < np.exp(0.01 * x + 0.05 * z - 3)}
    assert_covers(eq.effect(GRAPH, data, "X", "Y", ratio=True), np.exp(0.01), 0.006)


@pytest.mark.parametrize("interaction", [0, 0.3])
def test_numeric_within_tests_modification(interaction):
    z, u, v = np.random.default_rng(5).normal(size=(3, 1500))
    data = {"Z": z, "X": z + u, "Y": (1 + interaction * z) * (z + u) + 3 * z + v}
    effect = eq.effect(GRAPH, data, "X", "Y", within="Z")
    assert (effect.modification_p_value < 0.01) == bool(interaction)
    means = [subgroup.mean for subgroup in effect.subgroups.values()]
    assert means == pytest.approx(1 + interaction * np.array([-1.09, 0, 1.09]), abs=0.15)


def test_tertiles_share_model_only_if_it_fits():
    z, u, v = np.random.default_rng(5).normal(size=(3, 1500))
    data = {"Z": z, "X": u, "Y": z * u + v}
    middle = [*eq.effect(GRAPH, data, "X", "Y", within="Z").subgroups.values()][1]
    assert abs(middle.mean) < 0.1
    assert np.ptp(middle.interval) < 0.14  # its own rows give 0.18
    data["Y"] = np.digitize(z, np.quantile(z, [1 / 3, 2 / 3])) % 2 * u + v
    subgroups = eq.effect(GRAPH, data, "X", "Y", within="Z").subgroups.values()
    assert [effect.mean for effect in subgroups] == pytest.approx([0, 1, 0], abs=0.12)


def test_risk_without_overlap_is_extrapolated_on_logit_scale():
    rng = np.random.default_rng(0)
    z = rng.normal(size=5000)
    x = (rng.random(5000) < expit(5 * z - 2)).astype(int)
    data = {"Z": z, "X": x, "Y": rng.random(5000) < expit(2 * z - x - 2)}
    expected = expit(2 * z - 3).mean() / expit(2 * z - 2).mean()
    effect = eq.effect(GRAPH, data, "X", "Y", ratio=True)
    assert effect.overlap.is_poor
    assert_covers(effect, expected, 0.5)


@pytest.mark.parametrize("options", [{}, {"contrast": (0, 1)}, {"is_binary_cause": True}])
def test_weights_recover_population_effect(options):
    options, rng = dict(options), np.random.default_rng(6)
    z, x, noise = rng.normal(size=(3, 6000))
    x = (x + z / 2 > 0).astype(int) if options.pop("is_binary_cause", False) else x + z / 2
    is_oversampled = rng.random(6000) < 0.2
    data = {"Z": z, "X": x, "Y": x * (1 + 2 * is_oversampled) + z + noise}
    data["w"] = np.where(is_oversampled, 1.0, 4.0)
    is_sampled = rng.random(6000) < 1 / data["w"]
    data = {name: values[is_sampled] for name, values in data.items()}
    assert_covers(eq.effect(GRAPH, data, "X", "Y", weights="w", **options), 1.4, 0.5)
    assert eq.effect(GRAPH, data, "X", "Y", **options).interval[0] > 1.6


def test_extreme_weight_is_retained_in_weighted_least_squares():
    z, u, v, weights = np.random.default_rng(7).uniform(1, 2, size=(4, 300))
    weights[0] = 99
    data = {"Z": z, "X": z + u, "Y": u + v, "w": weights}
    terms = np.column_stack([data["X"], z, np.ones(300)]) * np.sqrt(weights)[:, None]
    expected = np.linalg.lstsq(terms, data["Y"] * np.sqrt(weights))[0][0]
    assert eq.effect(GRAPH, data, "X", "Y", weights="w").mean == pytest.approx(expected)


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (GRAPH, {"contrast": (0, 50)}, "outside the observed range"),
        (GRAPH, {"contrast": (0, "120%")}, "120%"),
        (GRAPH, {"contrast": (0, 1), "per_sd": True}, "per_sd"),
        (GRAPH, {"odds_ratio": True}, "Y is continuous"),
        (GRAPH, {"weights": "Z"}, "positive"),
        (GRAPH, {"weights": "absent"}, "absent"),
        ("X -> Z -> Y", {"within": "Z"}, "may affect"),
        ("Z -> X -> Y; X <-> Y", {"contrast": (0, 1)}, "only a slope"),
        ("X -> Y; X <-> Y", {"contrast": (0, 1)}, "Can't estimate"),
    ],
)
def test_invalid_request_is_refused(graph, options, message):
    with pytest.raises(eq.InputError, match=message):
        eq.effect(graph, simulate_quadratic(300), "X", "Y", **options)


@pytest.mark.parametrize("option", [None, "weights", "group", "missing"])
def test_front_door_gives_nonlinear_curve_and_contrast(option):
    u, x_noise, m_noise, y_noise = np.random.default_rng(0).normal(size=(4, 1500))
    x = u + x_noise
    m = x + m_noise
    data = {"X": 10 * x, "M": m, "Y": m + 0.5 * m**2 - 2 * u + y_noise}
    options = {option: "extra"} if option in ("weights", "group") else {}
    if options:
        data["extra"] = np.arange(1500) % 30 + 10
    if option == "missing":
        data["Y"][::10] = np.nan
    arguments = "X -> M -> Y; X <-> Y", data, "X", "Y"
    curve = eq.estimate_dose_response(*arguments, doses=[-10, 0, 10], **options)
    errors = np.subtract(curve.high, curve.low) / 4
    assert (np.abs(np.subtract(curve.values, [0, 0.5, 2])) < 3 * errors).all()
    assert errors.max() < 0.2
    (estimate,) = eq.effect(*arguments, contrast=(0, 10), **options).possibilities
    assert estimate.method == "front door" and abs(estimate.value - 1.5) < 3 * estimate.error < 0.4
    assert estimate.value == pytest.approx(curve.values[2] - curve.values[1], abs=0.01)


def test_weighted_result_is_saved_and_reported(tmp_path):
    data = simulate_quadratic(600) | {"w": np.arange(600) % 3 + 1}
    result = eq.discover(data, knowledge=TIERS, weights="w")
    assert "w" not in result.graph.nodes
    curve = result.estimate_dose_response("X", "Y")
    effect = result.effect("X", "Y", contrast=("25%", "75%"), within="Z")
    result.save(tmp_path / "result.json")
    loaded = eq.load(tmp_path / "result.json")
    assert loaded.estimate_dose_response("X", "Y") == curve
    assert loaded.effect("X", "Y", contrast=("25%", "75%"), within="Z") == effect
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "Dose response of Y to X" in page and "effect modification" in page
    assert curve.meaning in str(loaded) and curve.meaning in curve._repr_html_()
    attached = eq.load(tmp_path / "result.json", data)
    assert attached.effect("X", "Y", per_sd=True) == result.effect("X", "Y", per_sd=True)
    with pytest.raises(eq.InputError):
        eq.load(tmp_path / "result.json", data | {"w": data["w"] ** 2})


def test_command_line_matches_python(cli, tmp_path):
    path = tmp_path / "data.csv"
    write_table(path, simulate_quadratic(500) | {"w": np.arange(500) % 3 + 1})
    command = "effect", path, "X", "Y", "--graph", GRAPH, "--weights", "w", "--json"
    curve = eq.estimate_dose_response(GRAPH, path, "X", "Y", doses=[0, "90%"], weights="w")
    record = cli(*command, "--doses", "0,90%", "--plot", tmp_path / "curve.svg").json
    assert record["values"] == list(curve.values)
    assert (tmp_path / "curve.svg").read_text() == curve.plot().svg
    difference = cli(*command, "--contrast", "0,90%").json["mean"]
    assert difference == pytest.approx(curve.values[1] - curve.values[0])
