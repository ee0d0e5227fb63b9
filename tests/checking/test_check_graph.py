"""Tests of `check_graph` on simulated tables."""

import json
import re

import networkx
import numpy as np
import pytest

import equiclass as eq
from equiclass import simulate
from equiclass.formats.output import write_table
from equiclass.graphs.unrolled import unroll_graph

DAG = eq.Graph.parse("A -> B -> C -> D; A -> E -> D")
INCOMPLETE_DAG = eq.Graph(DAG.nodes, DAG.directed - {("C", "D")})


def simulate_linear(text, row_count=2000, seed=0):
    """Return linear Gaussian columns in which every edge has the weight 0.7."""
    graph, rng, data = (
        networkx.DiGraph(eq.Graph.parse(text).directed),
        np.random.default_rng(seed),
        {},
    )
    for node in networkx.lexicographical_topological_sort(graph):
        data[node] = rng.normal(size=row_count) + 0.7 * sum(data[v] for v in graph.pred[node])
    return data


def get_edit(repair):
    return repair.action, repair.a, repair.b


def assert_missing_edge_detected(data, **options):
    assert not eq.check_graph(DAG, data, **options).is_rejected
    check = eq.check_graph(INCOMPLETE_DAG, data, **options)
    repair = check.repairs[0]
    assert check.is_rejected and {repair.a, repair.b} == {"C", "D"}
    assert repair.fixes == check.rejected and repair.rejected_count == 0
    return check


@pytest.mark.parametrize("missing_fraction", [0, 0.1])
@pytest.mark.parametrize("model", ["gaussian", "rank", "nonlinear", "categorical", "mixed"])
def test_check_finds_missing_edge_under_each_model(model, missing_fraction):
    kind = "continuous" if model in ("gaussian", "rank") else model
    data, rng = simulate.simulate(DAG, 2000, kind, seed=3).data, np.random.default_rng(0)
    for name, column in data.items():
        column = np.exp(column) if model == "rank" else column
        data[name] = np.where(rng.random(2000) < missing_fraction, np.nan, column)
    assert assert_missing_edge_detected(data, model=model).model == model


@pytest.mark.parametrize("kind", ["continuous", "categorical"])
def test_check_finds_missing_edge_in_groups(kind):
    data = simulate.simulate_groups(DAG, 100, 20, seed=3, kind=kind).data
    check = assert_missing_edge_detected(data, group="group")
    assert {test.kind for test in check.tests} == {"independence", "between groups", "direction"}


def test_groups_reject_reversed_arrow():
    data = simulate.simulate_groups(eq.Graph.parse("X -> Y"), 200, 20, varying=["Y"], seed=1).data
    check = eq.check_graph("X -> Y", data, "group")
    assert not check.is_rejected and check.untested.assumed_arrows == ()
    check = eq.check_graph("Y -> X", data, "group")
    assert [test.kind for test in check.rejected] == ["direction"]
    assert check.repairs[0].graph == eq.Graph.parse("X -> Y")


def test_experiments_reject_reversed_arrow():
    data, _, targets, _ = simulate.simulate_experiments(DAG, {"drug": "A"}, 1000, seed=3)
    options = {"experiment": "experiment", "targets": targets}
    assert_missing_edge_detected(data, **options)
    assert eq.check_graph(DAG, data, **options).untested.equivalent_count == 1
    reversed_dag = eq.Graph(DAG.nodes, DAG.directed - {("A", "B")} | {("B", "A")})
    assert not eq.check_graph(reversed_dag, data, experiment="experiment").is_rejected
    check = eq.check_graph(reversed_dag, data, **options)
    assert [(test.x, test.y) for test in check.rejected] == [("drug", "B")]
    assert check.repairs[0].graph == DAG


@pytest.mark.parametrize("unit_count", [1, 20])
def test_check_finds_missing_lagged_edge(unit_count):
    summary_graph = eq.Graph.parse("A -> B -> C")
    series = simulate.simulate_series(summary_graph, 3000 // unit_count, 2, unit_count, within=0)
    options = {"time": "time", "lags": 2, "group": "unit" if unit_count > 1 else None}
    graph = unroll_graph(series.dag, series.lagged)
    assert not eq.check_graph(graph, series.data, **options).is_rejected
    assert not eq.check_graph(series.dag, series.data, **options).is_rejected
    incomplete_graph = unroll_graph(series.dag, series.lagged - {("C", "C", 1)})
    check = eq.check_graph(incomplete_graph, series.data, **options)
    assert get_edit(check.repairs[0]) == ("add", "C at lag 1", "C")
    assert "C at lag 1" in check._repr_html_()


def test_verdicts_separate_size_from_significance():
    def get_verdict(correlation, row_count):
        noise = np.random.default_rng(0).normal(size=(row_count, 2))
        a, b = np.linalg.qr(noise - noise.mean(0))[0].T
        data = {"A": a, "B": correlation * a + (1 - correlation**2) ** 0.5 * b}
        (test,) = eq.check_graph(eq.Graph("AB"), data, model="gaussian").tests
        assert test.effect_size == pytest.approx(correlation)
        return test.verdict

    assert get_verdict(-0.3, 500) == "rejected and large"
    assert get_verdict(0.04, 10_000) == "rejected but negligible"
    assert get_verdict(0.04, 50) == "too few rows to tell"
    assert get_verdict(0.01, 2000) == "consistent"


def test_repair_reverses_edge_or_adds_confounder():
    check = eq.check_graph("A -> B -> C", simulate_linear("A -> B <- C"))
    assert ("reverse", "B", "C") in map(get_edit, check.repairs)
    data = simulate_linear("A -> B <- H -> C <- D")
    check = eq.check_graph("A -> B; D -> C", data)
    assert get_edit(check.repairs[0]) == ("confound", "B", "C")
    assert not eq.check_graph(check.repairs[0].graph, data).is_rejected


def test_repair_removes_edge_without_dependence():
    data = simulate_linear("A -> B -> C")
    check = eq.check_graph("A -> B -> C; A -> C", data)
    assert list(map(get_edit, check.repairs)) == [("remove", "A", "C")]
    assert not eq.check_graph(check.graph, data, knowledge={"required": [("A", "C")]}).repairs


def test_repairs_respect_knowledge():
    data, graph = simulate_linear("A -> B"), eq.Graph("AB")

    def list_edits(**knowledge):
        return list(map(get_edit, eq.check_graph(graph, data, knowledge=knowledge).repairs))

    assert list_edits(tiers=[["B"], ["A"]]) == [("add", "B", "A"), ("confound", "A", "B")]
    assert list_edits(randomised="A") == [("add", "A", "B")]
    assert list_edits(forbidden_adjacent=[("A", "B")]) == []


def test_latent_node_removes_its_claims():
    data = simulate_linear("Z -> X -> Y; X <- U -> Y; W -> Z")
    declared = eq.check_graph("dag { U [latent] W -> Z -> X -> Y; X <- U -> Y }", data)
    del data["U"]
    undeclared = eq.check_graph("W -> Z -> X -> Y; X <- U -> Y", data)
    assert declared.tests == undeclared.tests and not declared.is_rejected
    assert {(test.x, test.y) for test in declared.tests} == {("W", "X"), ("W", "Y")}
    assert declared.untested.inseparable_pairs == (("Y", "Z"),)
    assert not declared.notes and "U" in undeclared.notes[0]


@pytest.mark.parametrize("build_class", [eq.EquivalenceClass.of, eq.AncestralClass.of])
def test_repair_of_class_is_true_class(build_class):
    data = simulate_linear("A -> C <- B; C -> D -> E")
    true_class = build_class("A -> C <- B; C -> D -> E")
    assert not eq.check_graph(true_class, data).is_rejected
    check = eq.check_graph(build_class("A -> C <- B; C -> D; E"), data)
    assert check.repairs[0].graph == true_class.graph


def test_graph_sources_give_same_tests(tmp_path):
    data = simulate_linear("A -> B -> C")
    eq.write_graph(eq.Graph.parse("A -> B -> C"), tmp_path / "graph.csv")
    sources = "[A][B|A][C|B]", tmp_path / "graph.csv", networkx.DiGraph(["AB", "BC"]), "A -- B -- C"
    assert len({eq.check_graph(source, data).tests for source in sources}) == 1


def test_untested_arrows_and_effect_at_stake():
    check = eq.check_graph("A -> B -> C", simulate_linear("A -> B -> C"), effect=("B", "C"))
    untested, (under_graph, across_class) = check.untested, check.stakes
    assert untested.assumed_arrows == (("A", "B"), ("B", "C"))
    assert (untested.equivalent_count, untested.experiment) == (3, "B")
    assert under_graph.effect.mean == pytest.approx(0.7, abs=0.05)
    assert across_class.effect.bounds == pytest.approx((0, 0.7), abs=0.05)


def test_repair_changes_confounded_effect():
    data = simulate_linear("Z -> X -> Y; Z -> Y")
    graph = "dag { X [exposure] Y [outcome] Z -> X -> Y }"
    check = eq.check_graph(graph, data, knowledge={"tiers": ["Z", "X", "Y"]})
    assert check.untested.known_arrows == (("X", "Y"), ("Z", "X"))
    assert check.stakes[0].effect.mean > 0.95
    assert check.stakes[2].effect.mean == pytest.approx(0.7, abs=0.05)


@pytest.mark.parametrize(
    ("graph", "options", "parameter"),
    [
        ("A -> B", {"alpha": 0}, "alpha"),
        ("A -> B", {"negligible": 2}, "negligible"),
        ("A -> B", {"effect": "AB"}, "effect"),
        ("A -> B", {"knowledge": {"forbidden": [("A", "B")]}}, "knowledge"),
        ("A -> B", {"knowledge": {"exogenous": "Q"}}, "knowledge"),
        ("A -> B", {"targets": {"drug": "A"}}, "experiment"),
        ('"A at lag 1" -> A -> B', {}, "time"),
        ("A -> b", {}, "graph"),
        (3, {}, "graph"),
    ],
)
def test_invalid_argument_names_parameter(graph, options, parameter):
    with pytest.raises(eq.InputError) as error:
        eq.check_graph(graph, simulate_linear("A -> B"), **options)
    assert error.value.parameter == parameter


def test_views_escape_names_and_mark_failure(tmp_path):
    a, b, c = simulate_linear("A -> B -> C; A -> C").values()
    name = "<script>x</script>"
    graph = eq.Graph([name, "B", "C"], [(name, "B"), ("B", "C")])
    check = eq.check_graph(graph, {name: a, "B": b, "C": c}, effect=(name, "C"))
    check.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in (page, check._repr_html_(), check.plot().svg):
        assert name not in text and "&lt;script&gt;x" in text
    assert len(re.findall('data-kind="dependent"', page)) == 1


def test_command_prints_text_and_json(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_table("data.csv", simulate_linear("A -> B -> C; A -> C"))

    def run_command(*arguments):
        exit_code, output, _ = cli("check", "data.csv", "--graph", "A -> B -> C", *arguments)
        assert exit_code == 0
        return output

    assert "add A -> C" in run_command("--picture", "tests.svg", "--report", "report.html")
    assert (tmp_path / "tests.svg").exists() and (tmp_path / "report.html").exists()
    record = json.loads(run_command("--json", "--effect", "B,C", "--tier", "A", "--tier", "B,C"))
    assert record["is_rejected"] and record["tests"][0]["given"] == ["B"]
    assert record["repairs"][0]["fixes"] == [0] and record["stakes"][2]["repair"] == 0


def test_weights_apply_to_effect_and_not_to_tests():
    data = simulate_linear("A -> B -> C")
    survey = data | {"w": 1 + 4.0 * (data["B"] > 1)}
    check = eq.check_graph("A -> B -> C", survey, effect=("B", "C"), weights="w")
    assert check.tests == eq.check_graph("A -> B -> C", data).tests
    assert check.stakes[0].effect.mean == eq.effect(check.graph, survey, "B", "C", weights="w").mean
    assert any("not to the tests" in note for note in check.notes)


def test_survival_time_is_independent_of_cause_of_censoring():
    data, rng = simulate_linear("A -> X; Z -> W"), np.random.default_rng(1)
    times, censoring = (rng.exponential(np.exp(data[name])) for name in "XW")
    data |= {"T": np.minimum(times, censoring), "died": times < censoring}
    graph, survival = "A -> X -> T; Z -> W", {"T": "died"}
    assert eq.check_graph(graph, data).is_rejected
    check = eq.check_graph(graph, data, survival=survival, effect=("X", "T"), horizon=1)
    assert not check.is_rejected and check.stakes[0].effect.mean < 0
    assert eq.check_graph("A -> X; T; Z -> W", data, survival=survival).is_rejected
    with pytest.raises(eq.InputError, match="must not have the node died"):
        eq.check_graph("X -> T -> died", data, survival=survival)
    with pytest.raises(eq.InputError, match="horizon must be omitted"):
        eq.check_graph(graph, data, horizon=1)
