"""If PC's test results fit no DAG, the completing orientations appear only in the class."""

import json

import numpy as np
import pytest

import equiclass as eq
from equiclass.pipeline.messages import OverruledNoncolliders, UnreliableTriple
from equiclass.views.styles import EDGE_STYLES
from equiclass.views.view_model import GraphViewModel

CHORDLESS_CYCLE = eq.Graph.parse("A -- B -- C -- D -- A")


@pytest.fixture(scope="module")
def result():
    """PC's result for a Markov random field on a chordless cycle, which no DAG represents."""
    precision = np.eye(4) - 0.4 * (np.eye(4)[[1, 2, 3, 0]] + np.eye(4)[[3, 0, 1, 2]])
    samples = np.random.default_rng(0).multivariate_normal([0] * 4, np.linalg.inv(precision), 3000)
    return eq.discover(dict(zip("ABCD", samples.T)), method="pc")


def test_chordless_cycle_yields_undirected_graph_with_valid_class(result):
    assert result.graph == CHORDLESS_CYCLE and len(result.unearned) == 2
    assert result.equivalence_class.graph.directed == result.unearned
    assert result.best_dag in eq.EquivalenceClass(
        result.equivalence_class.graph, observational=True
    )
    assert any(isinstance(note, OverruledNoncolliders) for note in result.fit.notes)
    for edge in result.unearned:
        assert isinstance(result.fit.reasons[tuple(sorted(edge))], UnreliableTriple)


def test_views_render_unearned_edges_undirected(result, tmp_path):
    text = str(result)
    assert text.startswith("0 earned arrows and 4 undirected edges.")
    assert "->" not in text.partition("Undirected edges")[2].partition("Notes")[0]
    links = GraphViewModel(result).list_edges()
    assert sorted(link.kind for link in links) == ["reversible"] * 2 + ["unearned"] * 2
    assert not any(EDGE_STYLES[link.kind].end for link in links)
    result.report(tmp_path / "report.html", stability=3)
    assert "unearned" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("edge_type", ["undirected", "directed"])
def test_load_accepts_either_type_for_unearned_edges(result, tmp_path, edge_type):
    path = tmp_path / "result.json"
    result.save(path)
    assert eq.read_graph(path) == CHORDLESS_CYCLE
    record = json.loads(path.read_text())
    for edge in record["edges"]:
        edge["type"] = edge_type if edge.get("earned") is False else "undirected"
    path.write_text(json.dumps(record))
    loaded = eq.load(path)
    assert loaded.graph == CHORDLESS_CYCLE and loaded.unearned == result.unearned
    assert loaded.equivalence_class.graph == result.equivalence_class.graph
    assert str(loaded) == str(result)


def test_cli_accepts_saved_result_with_unearned_edges(result, tmp_path, cli):
    path = str(tmp_path / "result.json")
    result.save(path)
    assert cli("compare", path, "A -- B -- C -- D -- A", "--json").json["shd"] == 0
    assert not cli("effect", path, "A", "C", "--json").json["identified"]
    for command in ("class", "plan"):
        output = cli(command, path, "--json").json
        assert output["class_size"] == str(result.equivalence_class.size)
