"""Tests that a certainty of 0 defers the posterior without changing it."""

import pickle

import pytest

import equiclass as eq
from equiclass.posterior.model import StructurePosteriorModel
from equiclass.simulate import random_dag, simulate


@pytest.mark.parametrize("method", ["auto", "ges", "pc"])
@pytest.mark.parametrize("node_count", [8, 15])
def test_posterior_is_drawn_once_and_only_when_read(method, node_count, monkeypatch):
    data, dag = simulate(random_dag(node_count, 3, 0), 500, seed=0)
    options = {} if method == "auto" else {"method": method}
    expected = eq.discover(data, **options)
    sample_posterior, calls = StructurePosteriorModel.sample_posterior, []

    def record_call(*arguments):
        calls.append(arguments)
        return sample_posterior(*arguments)

    monkeypatch.setattr(StructurePosteriorModel, "sample_posterior", record_call)
    result = eq.discover(data, certainty=0, **options)
    assert result.equivalence_class.graph == expected.equivalence_class.graph
    assert result.graph.edges and not calls
    restored = pickle.loads(pickle.dumps(result))
    for edge in dag.directed:
        assert result.probability(*edge) == expected.probability(*edge)
        assert restored.probability(*edge) == expected.probability(*edge)
    assert len(calls) == 1
