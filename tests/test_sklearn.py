"""Tests of the scikit-learn estimator."""

import inspect
import sys

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import equiclass as eq
from equiclass.simulate import simulate, simulate_groups
from equiclass.sklearn import CausalDiscovery

FRAME = pd.DataFrame(simulate(eq.Graph.parse("A -> C <- B; D -> E; F"), 2000).data)[list("FEDCBA")]
EXPECTED_ARCS = {("A", "C"), ("B", "C"), ("D", "E"), ("E", "D")}


def list_arcs(matrix):
    return {pair for pair, value in matrix.stack().items() if value}


@parametrize_with_checks([CausalDiscovery()])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # otherwise the array API check skips itself
    check(estimator)


def test_parameters_match_discover():
    aliases = {"score": "local_score", "test": "ci_test"}
    expected = {
        aliases.get(name, name): parameter.default
        for name, parameter in inspect.signature(eq.discover).parameters.items()
        if name != "data"
    }
    assert CausalDiscovery().get_params() == expected | {"return_type": "pdag"}


@pytest.mark.parametrize("table", [FRAME, pl.DataFrame(FRAME.to_dict("list"))])
def test_fitted_attributes_follow_column_order(table):
    estimator = CausalDiscovery().fit(table)
    assert list(estimator.feature_names_in_) == list(estimator.adjacency_matrix_) == list(FRAME)
    assert set(estimator.causal_graph_.edges) == EXPECTED_ARCS
    assert list_arcs(estimator.adjacency_matrix_) == EXPECTED_ARCS


def test_clone_applies_new_parameters():
    estimator = clone(CausalDiscovery(knowledge={"last": "D"})).set_params(method="pc")
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator).fit(FRAME)
    assert pipeline[-1].result_.fit.method == "pc"
    assert list_arcs(estimator.adjacency_matrix_) == EXPECTED_ARCS - {("D", "E")}


def test_array_and_integer_labels():
    matrix = CausalDiscovery().fit(FRAME.to_numpy()).adjacency_matrix_
    assert list(matrix) == [f"x{index}" for index in range(6)]
    labelled_matrix = CausalDiscovery().fit(FRAME.set_axis(range(6), axis=1)).adjacency_matrix_
    assert list(labelled_matrix) == list(range(6))
    assert np.array_equal(matrix, labelled_matrix)
    assert labelled_matrix.loc[5, 3] == 1


def test_group_column_is_no_node():
    frame = pd.DataFrame(simulate_groups(eq.Graph.parse("A -> B"), 30, 10).data)
    assert list(CausalDiscovery(group="group").fit(frame).adjacency_matrix_) == ["A", "B"]


def test_hidden_confounders_give_typed_edges():
    graph = CausalDiscovery(hidden=True).fit(FRAME).causal_graph_
    assert graph["A"]["C"]["type"] == eq.Graph.parse("A @-> C").edges[0][2]
    with pytest.raises(eq.InputError, match="return_type"):
        CausalDiscovery(hidden=True, return_type="dag").fit(FRAME)


def test_graph_without_pgmpy_has_same_arcs(monkeypatch):
    monkeypatch.setitem(sys.modules, "pgmpy", None)
    graph = CausalDiscovery().fit(FRAME).causal_graph_
    assert type(graph) is nx.DiGraph
    assert set(graph.edges) == EXPECTED_ARCS


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="pgmpy 1.1 has no build for Python 3.15")
def test_attributes_equal_those_of_pgmpy():
    from pgmpy.base import DAG
    from pgmpy.causal_discovery import PC

    expected = PC(ci_test="pearsonr", show_progress=False, n_jobs=1).fit(FRAME)
    estimator = CausalDiscovery().fit(FRAME)
    assert type(estimator.causal_graph_) is type(expected.causal_graph_)
    columns = list(FRAME)
    pd.testing.assert_frame_equal(
        estimator.adjacency_matrix_, expected.adjacency_matrix_.loc[columns, columns]
    )
    dag = CausalDiscovery(return_type="dag").fit(FRAME).causal_graph_
    assert type(dag) is DAG
    assert len(dag.edges) == 3
