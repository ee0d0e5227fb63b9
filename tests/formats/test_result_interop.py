"""Conversions of results and fitted networks, checked against the data."""

import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import equiclass as eq
from equiclass import formats
from equiclass.simulate import simulate, simulate_series

requires_pgmpy = pytest.mark.skipif(
    sys.version_info >= (3, 15), reason="pgmpy 1.1 has no build for Python 3.15"
)


@pytest.mark.parametrize("hidden", [False, True])
def test_networkx_keeps_probabilities_and_strengths(hidden, tmp_path):
    data = simulate(eq.Graph.parse("A -> C <- B; D -> E"), 500).data
    result = eq.discover(data, hidden=hidden)
    network = formats.to_networkx(result)
    assert formats.from_networkx(network).edges == result.graph.edges
    for a, b, attributes in network.edges(data=True):
        assert attributes["forward"] == pytest.approx(result.probability(a, b), abs=1e-4)
        assert attributes["probability"] == result.evidence(a, b)["probability"]
    correlation = np.corrcoef(data["D"], data["E"])[0, 1]
    assert network["E"]["D"]["strength"] == pytest.approx(correlation, abs=0.01)
    nx.write_graphml(network, tmp_path / "result.graphml")


def test_networkx_keeps_lagged_links():
    series = simulate_series(eq.Graph.parse("A -> B"), steps=500, lags=1)
    result = eq.discover(series.data, time="time", lags=1)
    network = formats.to_networkx(result)
    assert formats.from_networkx(network) == result.unrolled
    cause, effect, lag = min(result.lagged)
    attributes = network[f"{cause} at lag {lag}"][effect]
    assert attributes["probability"] == result.probability(cause, effect, lag)


@requires_pgmpy
def test_discrete_query_matches_frequency():
    from pgmpy.inference import VariableElimination

    rng = np.random.default_rng(0)
    a, b = rng.integers(3, size=20000), rng.integers(2, size=20000)
    c = rng.random(20000) < 0.1 + 0.3 * (a == 1) + 0.5 * b
    d = rng.random(20000) < 0.2 + 0.6 * c
    frame = pd.DataFrame({"a": np.array(["p", "q", "r"])[a], "b": b, "c": c * 1, "d": d * 1})
    network = formats.to_pgmpy(eq.discover(frame), fitted=True)
    assert network.check_model()
    answer = VariableElimination(network).query(["a"], {"d": "1", "b": "0"}, show_progress=False)
    expected = frame.query("d == 1 and b == 0").a.value_counts(normalize=True)
    for level, frequency in expected.items():
        assert answer.get_value(a=level) == pytest.approx(frequency, abs=0.02)


@requires_pgmpy
def test_gaussian_query_matches_regression():
    dag = eq.Graph.parse("A -> C <- B; C -> D")
    frame = pd.DataFrame(simulate(dag, 20000).data) * [1, 10, 100, 1] + 50
    slope, intercept = np.polyfit(frame.A, frame.D, 1)
    frame.loc[::7, "B"] = np.nan
    for network in (
        formats.to_pgmpy(eq.discover(frame), fitted=True),
        formats.to_pgmpy(dag, data=frame),
    ):
        assert network.check_model()
        names, means, covariance = network.predict_probability(pd.DataFrame({"A": [52.0]}))
        index = names.index("D")
        assert means[0, index] == pytest.approx(intercept + 52 * slope, abs=0.05)
        assert covariance[index, index] == pytest.approx(
            (frame.D - slope * frame.A).var(), rel=0.03
        )


@requires_pgmpy
def test_fit_omits_rows_that_intervene_on_node():
    a, noise = np.random.default_rng(0).normal(size=(2, 4000))
    is_target = np.arange(4000) % 2 == 1
    data = {
        "a": a,
        "b": np.where(is_target, 5, 2 * a) + noise,
        "arm": np.where(is_target, "x", "o"),
    }
    result = eq.discover(data, experiment="arm", targets={"o": [], "x": ["b"]})
    cpd = formats.to_pgmpy(result, fitted=True).get_cpds("b")
    assert [*cpd.beta, cpd.std] == pytest.approx([0, 2, 1], abs=0.1)


@requires_pgmpy
def test_unsupported_fits_are_refused(tmp_path):
    data = simulate(eq.Graph.parse("A -> B"), 300).data
    eq.discover(data).save(tmp_path / "result.json")
    for source, options, expected_text in [
        (eq.discover(data | {"C": data["B"] > 0.5}), {}, "discrete"),
        (eq.discover(data, hidden=True), {}, "hidden"),
        (eq.discover(data | {"t": np.arange(300)}, time="t"), {}, "lagged"),
        (eq.load(tmp_path / "result.json"), {}, "rows"),
        (eq.Graph.parse("A -- B"), {"data": data}, "DAG"),
        (eq.Graph.parse("A -> Z"), {"data": data}, "Z"),
        (eq.Graph.parse("A -> B"), {}, "data"),
    ]:
        with pytest.raises(eq.InputError, match=expected_text):
            formats.to_pgmpy(source, fitted=True, **options)
