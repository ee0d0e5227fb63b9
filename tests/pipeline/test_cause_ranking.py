"""Tests of the ranking of causes, against brute force over the draws and simulated truths."""

import networkx as nx
import numpy as np
import pytest

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import random_dag, simulate, simulate_groups


def simulate_study(row_count=4000):
    """Return a -> m -> y <- b, y -> child <- spouse and an isolated column, in unequal units."""
    a, b, spouse, isolated, *noise = np.random.default_rng(0).normal(size=(7, row_count))
    m = a + noise[0]
    y = m - 0.5 * b + noise[1]
    child = y + spouse + noise[2]
    columns = 100 * a, b, m, y / 10, child, spouse, isolated
    return dict(zip(["a", "b", "m", "y", "child", "spouse", "isolated"], columns))


def rank_by_name(result, outcome="y", **options):
    return {row.variable: row for row in result.rank_causes(outcome, **options)}


def find_markov_blanket(graph, outcome):
    """Return the nodes that depend on `outcome` given all other nodes."""
    dag = nx.DiGraph(list(graph.directed))
    dag.add_nodes_from(graph.nodes)
    dag.add_edges_from((pair, node) for pair in graph.bidirected for node in pair)
    others = set(graph.nodes) - {outcome}
    return {node for node in others if not nx.is_d_separator(dag, node, outcome, others - {node})}


@pytest.mark.parametrize("hidden", [False, True])
def test_probabilities_equal_frequencies_over_draws(hidden):
    result = eq.discover(simulate(random_dag(7, 2.5, seed=3), 80, seed=1).data, hidden=hidden)
    graphs, multiplicities = np.unique(
        np.array(list(map(str, result.sample(result.fit.posterior.draw_count)))), return_counts=True
    )
    graphs, weights = list(map(eq.Graph.parse, graphs)), multiplicities / multiplicities.sum()
    assert any(graph.bidirected for graph in graphs) == hidden
    for outcome in result.graph.nodes[:2]:
        blankets = [find_markov_blanket(graph, outcome) for graph in graphs]
        dags = [nx.DiGraph([*graph.directed, (outcome, outcome)]) for graph in graphs]
        ancestor_sets = [nx.ancestors(dag, outcome) for dag in dags]
        ranking = result.rank_causes(outcome, max_effect_count=0)
        assert any(0.1 < row.cause < 0.9 for row in ranking)
        for row in ranking:
            direct = result.probability(row.variable, outcome)
            cause = weights @ [row.variable in nodes for nodes in ancestor_sets]
            blanket = weights @ [row.variable in nodes for nodes in blankets]
            assert row.direct_cause == direct
            assert row.cause == pytest.approx(max(cause, direct))
            assert row.markov_blanket == pytest.approx(max(blanket, direct))


def test_ranking_recovers_roles_and_standardised_effects():
    data = simulate_study()
    result = eq.discover(data, knowledge={"exogenous": ["a"]})
    rows = rank_by_name(result)
    assert list(rows)[:3] == ["m", "b", "a"]
    assert {name for name in rows if rows[name].cause > 0.5} == {"a", "b", "m"}
    assert {name for name in rows if rows[name].direct_cause > 0.5} == {"b", "m"}
    blanket = {name for name in rows if rows[name].markov_blanket > 0.5}
    assert blanket == {"b", "m", "child", "spouse"}
    for name, slope in {"a": 1, "b": -0.5, "m": 2**0.5}.items():
        assert rows[name].effect == pytest.approx(slope / 3.25**0.5, abs=0.04)
        assert rows[name].low < rows[name].effect < rows[name].high
    assert result.kept_effects == []


def test_frame_and_effect_limit():
    ranking = eq.discover(simulate_study()).rank_causes("y", max_effect_count=2)
    frame = ranking.to_frame()
    probability_columns = ["cause", "direct_cause", "markov_blanket"]
    assert list(frame) == ["variable", *probability_columns, "effect", "low", "high"]
    assert list(frame.variable) == [row.variable for row in ranking]
    assert list(frame.effect.notna()) == [True] * 2 + [False] * 4


def test_discrete_columns_are_standardised():
    rng = np.random.default_rng(0)
    treated, site = rng.random(6000) < 0.2, rng.integers(3, size=6000)
    recovered = rng.random(6000) < 0.2 + 0.4 * treated + 0.2 * (site == 1)
    data = {"treated": treated, "site": np.array(["p", "q", "r"])[site], "y": recovered}
    rows = rank_by_name(eq.discover(data, knowledge={"last": "y", "randomised": "treated"}))
    assert rows["treated"].effect == pytest.approx(0.4 * 0.4 / recovered.std(), abs=0.04)
    assert rows["site"].direct_cause > 0.9
    assert rows["site"].effect is None


def test_correlated_exogenous_variable_is_no_cause():
    latent, *noise = np.random.default_rng(0).normal(size=(4, 3000))
    data = {"a": latent + noise[0], "b": latent + noise[1], "y": latent + noise[0] + noise[2]}
    rows = rank_by_name(eq.discover(data, knowledge={"exogenous": ["a", "b"]}))
    assert rows["a"].cause > 0.9
    assert rows["b"].cause < 0.2


@pytest.mark.parametrize("design", ["iid", "hidden", "groups"])
def test_loaded_result_has_same_probabilities(design, tmp_path):
    if design == "groups":
        data = simulate_groups(eq.Graph.parse("a -> y <- b; c"), 40, 25).data
        result = eq.discover(data, group="group")
        assert {row.variable for row in result.rank_causes("y")[:2]} == {"a", "b"}
    else:
        data = simulate_study()
        result = eq.discover(data, hidden=design == "hidden")
    result.save(tmp_path / "result.json")
    expected, loaded = rank_by_name(result), rank_by_name(eq.load(tmp_path / "result.json"))
    for name, row in loaded.items():
        assert (row.cause, row.markov_blanket) == (
            expected[name].cause,
            expected[name].markov_blanket,
        )
    if design == "groups":  # effects need the rows
        assert loaded["a"].effect is None
        loaded = rank_by_name(eq.load(tmp_path / "result.json", data=data))
    name = "a" if design == "groups" else "child" if design == "hidden" else "m"
    assert loaded[name].effect == pytest.approx(expected[name].effect, abs=0.02)


def test_time_series_is_ranked_by_lag():
    a, m, y = np.random.default_rng(0).normal(size=(3, 3000))
    m[1:] += a[:-1]
    y[1:] += m[:-1]
    data = {"time": np.arange(3000), "a": 10 * a, "m": m, "y": y}
    ranking = eq.discover(data, time="time", lags=2).rank_causes("y")
    assert [(row.variable, row.lag) for row in ranking if row.cause > 0.5] == [("m", 1), ("a", 2)]
    assert [row.direct_cause > 0.5 for row in ranking[:2]] == [True, False]
    assert [row.effect for row in ranking[:2]] == pytest.approx([(2 / 3) ** 0.5, 3**-0.5], abs=0.05)
    assert len(ranking.to_frame().lag) == 8
    with pytest.raises(eq.InputError, match="hidden=True"):
        eq.discover(data, time="time", lags=2, hidden=True).rank_causes("y")


def test_invalid_arguments_are_refused():
    result = eq.discover(simulate_study(200) | {"constant": np.ones(200)})
    for outcome, options, expected_text in [
        ("spous", {}, "spouse"),
        ("constant", {}, "excluded"),
        ("y", {"max_effect_count": -1}, "-1"),
        ("y", {"confidence": 95}, "95"),
    ]:
        with pytest.raises(eq.InputError, match=expected_text):
            result.rank_causes(outcome, **options)


def test_command_prints_ranking(cli, tmp_path):
    write_table(path := tmp_path / "study.csv", simulate_study())
    ranking = cli("discover", path, "--outcome", "y", "--json").json["cause_ranking"]
    assert [row["variable"] for row in ranking["causes"][:2]] == ["m", "b"]
    assert "Markov blanket" in cli("discover", path, "--outcome", "y").out
    assert cli("discover", path, "--outcome", "absent").status == 2
