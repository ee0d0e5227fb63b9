"""Every estimand, for a result and a supplied graph, from Python and the command line.

The one table has groups, missing values, sampling weights and a censored outcome.
"""

import html
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import equiclass as eq
from equiclass.views.estimates import serialize_estimate

GRAPH = "C -> X -> M -> Y; C -> Y; X -> Y; C -> B -> Y; M -> T; B -> T; M -> E; B -> E"
DESIGN = {"group": "site", "weights": "w", "survival": {"T": "died"}}
DESIGN_ARGUMENTS = ["--group", "site", "--weights", "w", "--survival", "T=died"]
QUERIES = {
    "effect X Y --contrast 25%,75%": ("effect", "X", "Y", {"contrast": ("25%", "75%")}),
    "effect X Y --per-sd --within C": ("effect", "X", "Y", {"per_sd": True, "within": "C"}),
    "effect X E --odds-ratio": ("effect", "X", "E", {"odds_ratio": True}),
    "effect B E --ratio": ("effect", "B", "E", {"ratio": True}),
    "effect B T --horizon 1 --restricted-mean": (
        *("effect", "B", "T"),
        {"horizon": 1, "restricted_mean": True},
    ),
    "effect X Y --doses 0,1": ("estimate_dose_response", "X", "Y", {"doses": [0, 1]}),
    "effect X T --doses 0,1 --horizon 1": (
        *("estimate_dose_response", "X", "T"),
        {"doses": [0, 1], "horizon": 1},
    ),
    "effect B T --times 0.5,1": ("estimate_survival_curves", "B", "T", {"times": [0.5, 1]}),
    "mediation X Y --mediators M": ("estimate_mediation", "X", "Y", {"mediators": "M"}),
    "mediation X T --mediators M --horizon 1": (
        *("estimate_mediation", "X", "T"),
        {"mediators": "M", "horizon": 1},
    ),
    "joint T --set B --set M=0,1 --horizon 1": (
        *("estimate_joint_effect", {"B": None, "M": (0, 1)}, "T"),
        {"horizon": 1},
    ),
}


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    rng, sites = np.random.default_rng(0), np.arange(300) // 10
    c, x, m, y = rng.normal(size=(4, 300))
    x += c / 2
    m += x
    b = (rng.random(300) < expit(c)).astype(int)
    y += c + x + m + b + rng.normal(size=30)[sites]
    time, end = rng.exponential(np.exp(b - m / 2)), rng.exponential(4, 300)
    columns = {"C": c, "X": x, "B": b, "M": m, "Y": np.where(rng.random(300) < 0.05, np.nan, y)}
    columns |= {"E": rng.random(300) < expit(m + b - 1), "T": np.minimum(time, end)}
    columns |= {"died": time <= end, "site": sites, "w": rng.uniform(1, 2, 300)}
    path = tmp_path_factory.mktemp("matrix") / "table.csv"
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def assert_page_describes(path, estimate):
    estimate = getattr(estimate, "total", estimate)
    expected = getattr(estimate, "meaning", None) or estimate.notes[0]
    assert expected in html.unescape(path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("command", QUERIES)
def test_estimand_under_supplied_graph(command, table_path, tmp_path, cli):
    (name, *arguments), (function_name, x, y, options) = command.split(), QUERIES[command]
    estimate = getattr(eq, function_name)(GRAPH, table_path, x, y, **options, **DESIGN)
    saved, page = tmp_path / "estimate.json", tmp_path / "report.html"
    outputs = "--save", saved, "--report", page
    run = cli(name, table_path, *arguments, "--graph", GRAPH, *DESIGN_ARGUMENTS, *outputs)
    assert run.status == 0, run.err
    assert eq.load_estimate(saved) == estimate and len(estimate.to_frame())
    assert_page_describes(page, estimate)


def test_result_saves_and_reports_every_estimand(table_path, tmp_path, cli):
    page, estimates = tmp_path / "report.html", []
    tiers = [item for tier in ("C", "X", "B", "M", "Y,E,T") for item in ("--tier", tier)]
    source = table_path, *tiers, *DESIGN_ARGUMENTS
    for index, (command, (method_name, x, y, options)) in enumerate(QUERIES.items()):
        (name, *arguments), saved = command.split(), tmp_path / f"result{index}.json"
        record = cli(name, source[0], *arguments, *source[1:], "--save", saved, "--json").json
        estimates.append(getattr(eq.load(saved), method_name)(x, y, **options))  # without rows
        assert json.loads(json.dumps(serialize_estimate(estimates[-1]))) == record
        source = saved, "--data", table_path
    assert cli(name, saved, *arguments, "--report", page).status == 0
    for estimate in estimates:
        assert_page_describes(page, estimate)


@pytest.mark.parametrize("text", ["", "[]", '{"doses": [1]}', '{"saved": {}}'])
def test_load_estimate_rejects_other_files(text, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(eq.InputError, match="not a saved estimate"):
        eq.load_estimate(tmp_path / "other.json")
