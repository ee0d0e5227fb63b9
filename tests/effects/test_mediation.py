"""Mediation and joint interventions, against known structural equations."""

import json
from functools import partial

import numpy as np
import pytest
from scipy.special import expit

import equiclass as eq
from equiclass.cli import main
from equiclass.effects.estimators.design import scale_terms
from equiclass.effects.estimators.hazard_outcome import CensoredOutcome, HazardPrediction

MEDIATION_GRAPH = "C -> X -> M -> Y; X -> Y; C -> M; C -> Y"
AFFECTED_GRAPH = f"{MEDIATION_GRAPH}; X -> L -> M; L -> Y"
JOINT_GRAPH = "C -> A -> L -> B -> Y; A -> Y; C -> Y; U -> L; U -> Y"
TIERS = {"tiers": [["C"], ["X"], ["M"], ["Y"]]}


def simulate_mediation(row_count=2000, confounder_slope=0.0):
    """Return data whose direct effect is 1.5 + s and indirect effect 1.5 (1 + s), for slope s."""
    rng = np.random.default_rng(1)
    c, l_noise, m_noise, y_noise = rng.normal(size=(4, row_count))
    x = (rng.random(row_count) < expit(c)).astype(int)
    confounder = confounder_slope * (x + l_noise)
    m = 1 + x + c + confounder + m_noise
    y = x + m + 0.5 * x * m + c + confounder + y_noise
    return {"C": c, "X": x, "M": m, "Y": y} | ({"L": confounder} if confounder_slope else {})


def simulate_joint(row_count=3000):
    """Return data in which setting A and B to 1 raises Y by 3.5; U is unmeasured."""
    rng = np.random.default_rng(2)
    c, u, l_noise, y_noise = rng.normal(size=(4, row_count))
    a = (rng.random(row_count) < expit(c)).astype(int)
    confounder = a + u + l_noise
    b = (rng.random(row_count) < expit(confounder - 0.5)).astype(int)
    y = a + 2 * b + 0.5 * a * b + c + 2 * u + y_noise
    return {"C": c, "A": a, "L": confounder, "B": b, "Y": y}


def assert_estimates(effect, expected, max_width=0.8):
    (estimate,) = effect.possibilities
    assert abs(estimate.value - expected) < 3 * estimate.error
    assert estimate.high - estimate.low < max_width


def fit_least_squares(y, *terms):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *terms]), y)[0]


def test_natural_effects_with_interaction():
    parts = eq.estimate_mediation(MEDIATION_GRAPH, simulate_mediation(), "X", "Y", ["M"])
    assert_estimates(parts.direct, 1.5)
    assert_estimates(parts.indirect, 1.5)
    assert parts.total.mean == pytest.approx(parts.direct.mean + parts.indirect.mean)
    assert not parts.is_interventional
    assert parts.to_frame()["part"].tolist() == ["direct", "indirect", "total"]
    assert "natural indirect" in parts._repr_html_()


@pytest.mark.parametrize("contrast", [None, (9.0, 12.0)])
def test_numeric_cause_matches_closed_form(contrast):
    c, u, v, w = np.random.default_rng(3).normal(size=(4, 500))
    c = np.sign(c)  # a binary covariate has no basis expansion
    x = 10 + c + u
    m = 3 * x + c + v
    y = 100 * (x + m + 0.1 * x * m + c + w)
    data = {"C": c, "X": x, "M": m, "Y": y}
    parts = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M", contrast=contrast)
    _, x_slope, m_slope, interaction, _ = fit_least_squares(y, x, m, x * m, c)
    path_slope = fit_least_squares(m, x, c)[1]
    reference, treatment = contrast or (x.mean(), x.mean())
    change = treatment - reference or 1
    reference_mean = m.mean() + path_slope * (reference - x.mean())
    assert parts.direct.mean == pytest.approx(change * (x_slope + interaction * reference_mean))
    expected = change * path_slope * (m_slope + interaction * treatment)
    assert parts.indirect.mean == pytest.approx(expected)


def test_standard_errors_match_jackknife():
    c, u, v, w = np.random.default_rng(4).normal(size=(4, 600))
    x = c + u
    m = x + c + v
    y = x + m + x * m + c + w
    parts = eq.estimate_mediation(MEDIATION_GRAPH, {"C": c, "X": x, "M": m, "Y": y}, "X", "Y", "M")
    replicates = []
    for index in range(len(y)):
        cs, xs, ms, ys = np.delete([c, x, m, y], index, axis=1)
        _, x_slope, m_slope, interaction, _ = fit_least_squares(ys, xs, ms, xs * ms, cs)
        indirect = fit_least_squares(ms, xs, cs)[1] * (m_slope + interaction * xs.mean())
        replicates.append((x_slope + interaction * ms.mean(), indirect))
    errors = [effect.possibilities[0].error for effect in (parts.direct, parts.indirect)]
    assert errors == pytest.approx(np.std(replicates, 0) * np.sqrt(len(y) - 1), rel=0.02)


def test_affected_confounder_gives_interventional_effects():
    data = simulate_mediation(confounder_slope=1.0)
    parts = eq.estimate_mediation(AFFECTED_GRAPH, data, "X", "Y", ["M"])
    assert parts.affected_confounders == ("L",)
    assert "interventional direct" in str(parts)
    assert_estimates(parts.direct, 2.5)
    assert_estimates(parts.indirect, 3.0)
    both = eq.estimate_mediation(AFFECTED_GRAPH, data, "X", "Y", ["L", "M"])
    assert not both.is_interventional
    assert_estimates(both.direct, 1.5)
    assert_estimates(both.indirect, 4.0)
    tiers = [["C"], ["X"], ["L"], ["M"], ["Y"]]
    discovered = eq.discover(data, knowledge={"tiers": tiers}).estimate_mediation("X", "Y", "M")
    assert discovered.affected_confounders == ("L",)
    assert_estimates(discovered.indirect, 3.0)


def test_contrast_accepts_percentiles():
    estimate = partial(eq.estimate_mediation, "C -> M -> Y; C -> Y", data := simulate_mediation())
    low, high = data["C"].min(), data["C"].max()
    parts, expected = (estimate("C", "Y", "M", contrast=c) for c in (("0%", "100%"), (low, high)))
    assert parts.indirect.mean == pytest.approx(expected.indirect.mean)


def test_curved_mediator_is_not_attributed_to_direct_effect():
    data = simulate_mediation(5000)
    data["Y"] += data["M"] ** 2
    parts = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M")
    assert_estimates(parts.direct, 1.5)
    assert_estimates(parts.indirect, 1.5 + 2**2 - 1**2)


def test_curved_causes_are_evaluated_at_their_values():
    x, m_noise, y_noise = np.random.default_rng(0).normal(size=(3, 5000))
    m = x**2 + m_noise
    arguments = "X -> M -> Y; X -> Y", {"X": x, "M": m, "Y": m - 2 * x**2 + y_noise}
    parts = eq.estimate_mediation(*arguments, "X", "Y", "M", contrast=(0, 1))
    assert_estimates(parts.direct, -2)
    assert_estimates(parts.indirect, 1)
    assert_estimates(eq.estimate_joint_effect(*arguments, {"X": (0, 1), "M": (0, 1)}, "Y"), -1)


def test_indirect_risk_difference_is_averaged_over_population():
    rng = np.random.default_rng(0)
    c, noise = rng.normal(size=(2, 20_000))
    x = rng.random(len(c)) < expit(1.5 * c)
    data = {"C": c, "X": x, "M": x + noise, "Y": rng.random(len(c)) < expit(x + noise + c - 3)}
    expected = np.mean(expit(noise + c - 2) - expit(noise + c - 3))
    parts = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M")
    assert_estimates(parts.indirect, expected, 0.03)


@pytest.mark.parametrize("sign", [1, -1])
def test_indirect_interval_has_quantiles_of_product(sign):
    rng = np.random.default_rng(0)
    x, m_noise, y_noise = rng.normal(size=(3, 2000))
    m = 0.05 * x + m_noise
    y = sign * 0.05 * m + y_noise
    parts = eq.estimate_mediation("X -> M -> Y; X -> Y", {"X": x, "M": m, "Y": y}, "X", "Y", "M")
    slopes = fit_least_squares(m, x)[1], fit_least_squares(y, m, x)[1]
    draws = rng.normal(slopes, 2000**-0.5, (100_000, 2)).prod(1)
    expected = np.quantile(draws, [0.025, 0.975])
    assert parts.indirect.interval == pytest.approx(expected, abs=0.04 * np.ptp(expected))


def test_mediation_is_restricted_to_rows_with_overlap():
    data = simulate_mediation()
    data["S"] = data["X"] | (np.arange(2000) % 3 == 0)
    graph = f"{MEDIATION_GRAPH}; S -> {{X M Y}}"
    parts = eq.estimate_mediation(graph, data, "X", "Y", "M")
    for effect in parts.parts.values():
        assert effect.overlap.is_poor
        assert effect.possibilities[0].rows <= data["S"].sum()
    assert "positivity violation" in " ".join(str(parts).split())


def test_mediator_that_separates_arms_has_note():
    data = simulate_mediation()
    data["M"] += 6 * data["X"]
    parts = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M")
    assert any(note.startswith("Given M, one level of X") for note in parts.direct.notes)


def test_categorical_mediator():
    rng = np.random.default_rng(5)
    x, noise = rng.integers(2, size=3000), rng.normal(size=3000)
    m = np.where(rng.random(3000) < 0.2 + 0.5 * x, "bus", rng.choice(["car", "train"], 3000))
    data = {"X": x, "M": m, "Y": x + 2 * (m == "bus") + noise}
    parts = eq.estimate_mediation("X -> M -> Y; X -> Y", data, "X", "Y", "M")
    assert_estimates(parts.direct, 1.0)
    assert_estimates(parts.indirect, 1.0)


def test_groups_and_missing_values():
    data, rng = simulate_mediation(), np.random.default_rng(6)
    groups = np.arange(2000) // 25
    intercepts = rng.normal(size=80)[groups]
    data["M"] = data["M"] + intercepts - intercepts.mean()
    data["Y"] = data["Y"] + (intercepts - intercepts.mean()) * (4 + 0.5 * data["X"])
    data["M"][rng.random(2000) < 0.3 * expit(data["C"])] = np.nan
    data["site"] = groups
    parts = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M", group="site")
    assert_estimates(parts.direct, 1.5)
    assert_estimates(parts.indirect, 1.5)
    assert parts.direct.possibilities[0].rows == 2000


@pytest.mark.parametrize(
    ("graph", "mediators", "reason"),
    [
        (f"{MEDIATION_GRAPH}; M <-> Y", ["M"], "paths from M to Y"),
        (f"{MEDIATION_GRAPH}; X <-> M", ["M"], "paths from X to"),
        (MEDIATION_GRAPH, ["C"], "no graph has C on a directed path"),
        ("X -> C -> L -> M -> Y; L -> Y", ["C", "M"], "passes through L"),
        ("mag { X -> M; M -> Y }", ["M"], "between X and M may be confounded"),
        (MEDIATION_GRAPH, ["Y"], "mediators must be"),
        (MEDIATION_GRAPH, [], "mediators must be"),
        (MEDIATION_GRAPH, ["absent"], "absent"),
    ],
)
def test_mediation_refusal_gives_reason(graph, mediators, reason):
    with pytest.raises(eq.InputError, match=reason):
        eq.estimate_mediation(graph, simulate_mediation(200, 1.0), "X", "Y", mediators)


def test_weights_match_repeated_rows():
    data = simulate_mediation(400)
    shift, counts = np.sign(data["C"]) - data["C"], np.arange(400) % 3 + 1
    data["C"], data["M"] = np.sign(data["C"]), data["M"] + shift
    data["Y"] += (2 + 0.5 * data["X"]) * shift
    repeated = {name: np.repeat(values, counts) for name, values in data.items()}
    for estimate in (
        partial(eq.effect, "C -> X -> Y; X <-> Y", x="X", y="Y"),
        partial(eq.effect, "X -> M -> Y; X <-> Y", x="X", y="Y"),
        partial(eq.estimate_joint_effect, MEDIATION_GRAPH, causes={"X": None, "M": (0, 1)}, y="Y"),
        lambda table, **options: (
            eq.estimate_mediation(MEDIATION_GRAPH, table, "X", "Y", "M", **options).direct
        ),
    ):
        expected = estimate(repeated, reading={"keep": ["duplicates"]}).mean
        assert estimate(data | {"w": counts}, weights="w").mean == pytest.approx(expected)


def test_restricted_mean_matches_uncensored_outcome():
    data, rng = simulate_mediation(), np.random.default_rng(8)
    time = rng.exponential(np.exp(0.2 * data["Y"]))
    end = rng.exponential(8 * np.exp(-0.3 * data["M"]))
    expected = eq.estimate_mediation(
        MEDIATION_GRAPH, data | {"Y": np.minimum(time, 2)}, "X", "Y", "M"
    )
    data |= {"Y": np.minimum(time, end), "died": time <= end}
    options = {"survival": {"Y": "died"}, "horizon": 2, "restricted_mean": True}
    parts = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M", **options)
    for part, effect in parts.parts.items():
        assert effect.mean == pytest.approx(expected.parts[part].mean, abs=0.03)


def simulate_censored(late_hazard_ratio=1.0):
    """Return data in which the hazard of the treated rows changes by a factor after the time 1."""
    data, rng = simulate_mediation(), np.random.default_rng(9)
    time = rng.exponential(3 * np.exp(-0.3 * data["X"] - 0.2 * data["M"]))
    time = np.minimum(time, 1) + np.maximum(time - 1, 0) / late_hazard_ratio ** data["X"]
    end = rng.exponential(5, len(time))
    return data | {"Y": np.minimum(time, end), "died": time <= end}


@pytest.mark.parametrize("late_hazard_ratio", [1.0, 0.2])
def test_late_events_are_used_only_under_proportional_hazards(late_hazard_ratio):
    def estimate(data):
        options = {"survival": {"Y": "died"}, "horizon": 1}
        return eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M", **options)

    data = simulate_censored(late_hazard_ratio)
    parts = estimate(data)
    assert parts.total.mean == pytest.approx(parts.direct.mean + parts.indirect.mean)
    assert ("whole follow-up" in " ".join(parts.total.notes)) == (late_hazard_ratio == 1)
    mediator = data["M"] - data["X"]
    first, second = (np.exp(-np.exp(0.5 * x + 0.2 * mediator) / 3).mean() for x in (0, 1))
    assert_estimates(parts.total, first - second, 0.1 if late_hazard_ratio == 1 else 0.13)


@pytest.mark.parametrize("is_restricted_mean", [False, True])
@pytest.mark.parametrize("late_term_count", [0, 1])
def test_hazard_influence_matches_derivative_in_row_weight(is_restricted_mean, late_term_count):
    data = simulate_censored()
    terms, weights = scale_terms(np.array([data["X"], data["M"]])), np.ones(len(data["Y"]))
    outcome = CensoredOutcome(data["Y"], data["died"], 1.0, is_restricted_mean, terms[:0])
    predict = partial(HazardPrediction, outcome, terms, terms[:late_term_count])
    influence = predict(weights).compute_influence(data["C"])
    for row in range(3):
        step = np.arange(len(weights)) == row
        high, low = (predict(weights + s * step).values for s in (1, -1))
        assert influence[row] == pytest.approx(
            data["C"] @ (high - low) / 2, abs=0.1 * influence.std()
        )


def simulate_experiments(target):
    """Return data as in `simulate_mediation`, with `target` set in half of the rows."""
    rng = np.random.default_rng(10)
    c, m_noise, y_noise, assigned = rng.normal(size=(4, 4000))
    is_set = np.arange(4000) >= 2000
    c = np.where(is_set & (target == "C"), 2 + assigned, c)
    x = np.where(is_set & (target == "X"), assigned > 0, rng.random(4000) < expit(c)).astype(int)
    m = np.where(is_set & (target == "M"), 5 + assigned, 1 + x + c + m_noise)
    y = np.where(is_set & (target == "Y"), assigned, x + m + 0.5 * x * m + c + y_noise)
    return {"C": c, "X": x, "M": m, "Y": y, "run": np.where(is_set, "set", "control")}


@pytest.mark.parametrize("target", "CXMY")
@pytest.mark.parametrize("is_discovered", [False, True])
def test_experiments_preserve_natural_effects(target, is_discovered):
    data, options = (
        simulate_experiments(target),
        {"experiment": "run", "targets": {"control": [], "set": [target]}},
    )
    if is_discovered:
        parts = eq.discover(data, knowledge=TIERS, **options).estimate_mediation("X", "Y", "M")
    else:
        parts = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M", **options)
    assert_estimates(parts.direct, 1.5)
    assert_estimates(parts.indirect, 1.5)
    if target in "MY" or not is_discovered:  # a result also excludes the shifts that it detects
        assert parts.direct.possibilities[0].rows == (2000 if target in "MY" else 4000)


def test_visible_edges_of_pag_identify_effects():
    a, b, c, u, v, w = np.random.default_rng(9).normal(size=(6, 2000))
    x = a + b + u
    data = {"A": a, "B": b, "C": c, "X": x, "M": x + c + v, "Y": 2 * x + c + v + 2 * w}
    graph = "pag { A @-> X; B @-> X; X -> M; C @-> M; M -> Y; X -> Y }"
    for parts in (
        eq.estimate_mediation(graph, data, "X", "Y", "M"),
        eq.discover(data, hidden=True).estimate_mediation("X", "Y", "M"),
    ):
        assert_estimates(parts.direct, 1.0)
        assert_estimates(parts.indirect, 1.0)
    assert_estimates(eq.estimate_joint_effect(graph, data, {"X": (0, 1), "M": (0, 1)}, "Y"), 2.0)
    with pytest.raises(eq.InputError, match="between A and X may be confounded"):
        eq.estimate_mediation(graph, data, "A", "Y", "M")


def test_selection_is_refused_only_if_cause_affects_it():
    data, graph = simulate_mediation(500), f"dag {{ S [selected]; {MEDIATION_GRAPH}; %s -> S }}"
    expected = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M").direct.mean
    assert eq.estimate_mediation(graph % "C", data, "X", "Y", "M").direct.mean == expected
    with pytest.raises(eq.InputError, match="selected by S"):
        eq.estimate_mediation(graph % "M", data, "X", "Y", "M")


def test_unknown_order_is_not_identified():
    x, u, v = np.random.default_rng(7).normal(size=(3, 1000))
    data = {"X": x, "M": x + u, "Y": 2 * x + u + v}
    for parts in (
        eq.discover(data).estimate_mediation("X", "Y", "M"),
        eq.estimate_mediation("X -- M -- Y; X -- Y", data, "X", "Y", "M"),
    ):
        assert not parts.indirect.identified
        assert parts.indirect.bounds == pytest.approx((0, 1), abs=0.15)
        assert "tiers" in str(parts)


def test_result_saves_and_reports_effects(tmp_path):
    result = eq.discover(simulate_mediation(), knowledge=TIERS)
    parts = result.estimate_mediation("X", "Y", mediators=["M"])
    assert_estimates(parts.indirect, 1.5)
    controlled = result.estimate_joint_effect({"X": (0, 1), "M": (2, 2)}, "Y")
    assert_estimates(controlled, 2.0)
    result.save(tmp_path / "result.json")
    loaded = eq.load(tmp_path / "result.json")
    assert loaded.estimate_mediation("X", "Y", mediators=["M"]) == parts
    assert loaded.estimate_joint_effect({"X": (0, 1), "M": (2, 2)}, "Y") == controlled
    with pytest.raises(eq.InputError, match="needs the rows"):
        loaded.estimate_joint_effect({"X": (0, 1), "M": (1, 1)}, "Y")
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert parts.indirect.meaning in page
    assert controlled.meaning in page


def test_joint_effect_with_affected_confounder():
    data = simulate_joint()
    effect = eq.estimate_joint_effect(JOINT_GRAPH, data, ["B", "A"], "Y")
    assert_estimates(effect, 3.5)
    assert effect.possibilities[0].through == ("L",)
    assert_estimates(eq.estimate_joint_effect(JOINT_GRAPH, data, {"A": (0, 0), "B": None}, "Y"), 2)
    result = eq.discover(data, knowledge={"tiers": [[name] for name in data]})
    assert_estimates(result.estimate_joint_effect(["A", "B"], "Y"), 3.5)


def test_joint_effect_ignores_cause_after_outcome():
    data = simulate_mediation()
    effect = eq.estimate_joint_effect(MEDIATION_GRAPH, data, {"X": (0, 1), "Y": (0, 5)}, "M")
    assert_estimates(effect, 1.0)


@pytest.mark.parametrize(
    ("graph", "causes", "reason"),
    [
        (f"{JOINT_GRAPH}; U -> B", ["A", "B"], "paths from B to Y"),
        (f"{JOINT_GRAPH}; A <-> Y", ["A", "B"], "paths from A to Y"),
        (JOINT_GRAPH, ["A"], "two or more"),
        (JOINT_GRAPH, ["A", "L"], "two values for L"),
        (JOINT_GRAPH, {"A": (0, 2), "B": None}, "level of A"),
        (JOINT_GRAPH, {"A": (0, 0), "B": (1, 1)}, "two different values"),
        (JOINT_GRAPH, {"A": None, "C": (0, 99)}, "outside the observed range"),
        (JOINT_GRAPH, {"A": None, "C": (0, "high")}, "as numbers or as percentiles"),
    ],
)
def test_joint_refusal_gives_reason(graph, causes, reason):
    with pytest.raises(eq.InputError, match=reason):
        eq.estimate_joint_effect(graph, simulate_joint(200), causes, "Y")


def test_joint_effect_refuses_unobserved_combination():
    data = simulate_joint(500)
    data["B"] = data["B"] * data["A"]
    with pytest.raises(eq.InputError, match="do not occur together"):
        eq.estimate_joint_effect(f"{JOINT_GRAPH}; A -> B", data, {"A": (0, 0), "B": (0, 1)}, "Y")


def run_json_command(capsys, *arguments):
    with pytest.raises(SystemExit) as exit_info:
        main([*map(str, arguments), "--json"])
    assert exit_info.value.code == 0
    return json.loads(capsys.readouterr().out)


def test_commands_match_library(tmp_path, capsys):
    data, path, saved = simulate_mediation(500), tmp_path / "data.csv", tmp_path / "result.json"
    np.savetxt(path, np.transpose([*data.values()]), "%.17g", ",", header="C,X,M,Y", comments="")
    expected = eq.estimate_mediation(MEDIATION_GRAPH, data, "X", "Y", "M").indirect.mean
    query = "X", "Y", "--mediators", "M"
    tiers = [argument for name in data for argument in ("--tier", name)]
    for arguments in (
        (path, *query, "--graph", MEDIATION_GRAPH),
        (path, *query, *tiers, "--save", saved),
        (saved, *query),
    ):
        record = run_json_command(capsys, "mediation", *arguments)
        assert record["indirect"]["mean"] == pytest.approx(expected)
    joint = eq.estimate_joint_effect(MEDIATION_GRAPH, data, {"X": None, "M": (0, 1)}, "Y")
    settings = "--set", "X", "--set", "M=0,1"
    record = run_json_command(capsys, "joint", saved, "Y", *settings, "--data", path)
    assert record["mean"] == pytest.approx(joint.mean)
