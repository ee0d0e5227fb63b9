"""The rules that hold on every route through the pipeline."""

from dataclasses import replace

import numpy as np
import pytest

import equiclass as eq
from equiclass.pipeline import posterior
from equiclass.pipeline.fit import DagFit, PagFit
from equiclass.pipeline.messages import KnowledgeConflict
from equiclass.simulate import simulate, simulate_groups

ROUTES = [{}, {"method": "ges"}, {"method": "pc"}, {"method": "fci"}, {"hidden": True}]


def simulate_lagged_pair(coefficient=0.5):
    a, b = np.random.default_rng(0).normal(size=(2, 400))
    for step in range(1, 400):
        a[step] += 0.5 * a[step - 1]
        b[step] += 0.5 * b[step - 1] + coefficient * a[step - 1]
    return {"step": np.arange(400), "A": a, "B": b}


def select_conflicts(result):
    return [note for note in result.fit.notes if isinstance(note, KnowledgeConflict)]


@pytest.mark.parametrize("options", ROUTES)
def test_discover_reports_overruled_adjacency(options):
    data = simulate(eq.Graph.parse("A -> B; C"), 1000).data
    result = eq.discover(data, knowledge={"forbidden_adjacent": [("A", "B")]}, **options)
    is_pag = options in ({"method": "fci"}, {"hidden": True})
    assert isinstance(result.fit, PagFit if is_pag else DagFit)
    (conflict,) = select_conflicts(result)
    assert [set(pair) for pair in conflict.adjacencies] == [{"A", "B"}]
    assert not select_conflicts(eq.discover(data, knowledge={"tiers": ["A", "B"]}, **options))


@pytest.mark.parametrize("hidden", [False, True])
def test_discover_reports_overruled_lagged_link(hidden):
    knowledge = {"forbidden": [("A", "B")]}
    result = eq.discover(simulate_lagged_pair(), time="step", knowledge=knowledge, hidden=hidden)
    assert ("A", "B", 1) not in result.lagged
    assert select_conflicts(result)[0].arrows == (("A at lag 1", "B"),)


def test_lagged_link_is_unearned_if_chains_disagree(monkeypatch):
    """The link is in 85% of the draws, but one of four chains has it in only 40%."""
    sample = posterior.StructurePosteriorModel.sample_posterior

    def sample_disagreeing_chains(*arguments):
        dags = sample(*arguments)
        edge = dags.names.index("A at lag 1"), dags.names.index("B")
        column = (dags.draws.directed_edges == edge).all(1)
        is_compelled = dags.is_compelled.copy()
        is_compelled[:, column] = True
        is_compelled[: int(0.15 * len(is_compelled)), column] = False
        return replace(dags, is_compelled=is_compelled, chain_count=4)

    assert ("A", "B", 1) in eq.discover(simulate_lagged_pair(), time="step").lagged
    monkeypatch.setattr(
        posterior.StructurePosteriorModel, "sample_posterior", sample_disagreeing_chains
    )
    assert ("A", "B", 1) not in eq.discover(simulate_lagged_pair(), time="step").lagged


def test_fci_uses_group_evidence_and_tolerance():
    data = simulate_groups(eq.Graph.parse("A -> B"), 400, 25).data
    strict, tolerant = (
        eq.discover(data, group="group", method="fci", tolerance=value) for value in (0.0, 1.0)
    )
    assert strict.graph == eq.Graph.parse("A @-> B")
    log_odds = [result.evidence("A", "B")["groups"]["log_odds"] for result in (strict, tolerant)]
    assert log_odds[0] > log_odds[1]


def test_details_are_read_only():
    result = eq.discover(simulate(eq.Graph.parse("A -> B"), 200).data)
    assert result.fit.details["prior"]["misfit"] == result.fit.prior.overdispersion
    with pytest.raises(TypeError):
        result.fit.details["prior"] = {}


@pytest.mark.parametrize(
    ("parameter", "value"),
    [("tolerance", 1.5), ("certainty", -1), ("method", "gse"), ("lags", 2), ("threads", 0)],
)
def test_input_error_carries_parameter_and_value(parameter, value):
    with pytest.raises(eq.InputError) as error:
        eq.discover(simulate_lagged_pair(), **{parameter: value})
    assert (error.value.parameter, error.value.value) == (parameter, value)
    assert repr(value) in str(error.value) and "--" not in str(error.value)
