"""The directions under misspecification, and their independence of marginal distributions."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

import equiclass as eq
from equiclass.constants import MARGINAL_RELIABILITY_WEIGHTS, RELIABILITY_WEIGHTS
from equiclass.equivalence.knowledge import Knowledge
from equiclass.jit.executor import TaskExecutor
from equiclass.models.selection import build_likelihood
from equiclass.posterior.model import StructurePosteriorModel
from equiclass.posterior.node_features import NodeFeatures
from equiclass.posterior.reorientation import compute_collider_contrasts, compute_reliabilities
from equiclass.search.structure_search import StructureSearch
from equiclass.simulate import random_dag, simulate
from equiclass.tables.prepare import read_table


def test_marginal_features_never_raise_reliability():
    features = np.random.default_rng(0).normal(0, 3, (1000, len(MARGINAL_RELIABILITY_WEIGHTS)))
    upper_bounds = expit(features[:, : len(RELIABILITY_WEIGHTS)] @ RELIABILITY_WEIGHTS)
    reliabilities = compute_reliabilities(features)
    assert (reliabilities <= upper_bounds).all()
    assert (reliabilities < upper_bounds).any()


@pytest.mark.parametrize(("end_correlation", "expected"), [(0.0, 0.3), (0.3, 0.0)])
def test_collider_contrast_separates_collider_from_chain(end_correlation, expected):
    correlations = np.array([[0, 0.5, end_correlation], [0.5, 0, 0.6], [end_correlation, 0.6, 0]])
    contrasts = compute_collider_contrasts(correlations, np.array([[0, 1], [1, 0]]))
    assert contrasts == pytest.approx([expected, 0.0])


@pytest.mark.parametrize("weight", [0.0, 0.3, 0.9])
def test_certainty_mixes_model_and_reliability(weight):
    data, _ = simulate(eq.Graph.parse("A -> C <- B"), rows=5000, seed=0)
    table = read_table(data)
    search = StructureSearch(np.arange(3), None, use_ges=False, executor=TaskExecutor(1))
    model = StructurePosteriorModel.from_likelihood(
        build_likelihood(table, "gaussian"), np.array([[0, 2], [1, 2]], np.int32), search
    )
    shapes = (3, 3), 3, 3, (3, 2), (3, 3)
    features = NodeFeatures(*map(np.zeros, shapes))._replace(is_group_level=np.zeros(3, bool))
    model = replace(model, node_features=features)
    model_certainty, certainty = (
        replace(model, misspecification_weight=value)
        .sample_posterior(table.names, search, {}, Knowledge())
        .get_certainty("A", "C")
        for value in (0.0, weight)
    )
    reliability = expit(RELIABILITY_WEIGHTS[0] * model_certainty)
    assert model_certainty > 0.9
    expected = (1 - weight) * model_certainty + weight * reliability
    assert certainty == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_marginals_do_not_orient_isolated_edge(seed):
    rng, dose = np.random.default_rng(seed), np.arange(2000) % 20
    covariates = rng.normal(size=(9, 2000)) + 0.2 * rng.normal(size=2000)
    data = {f"Z{i}": column for i, column in enumerate(covariates)}
    result = eq.discover(data | {"dose": dose, "response": dose / 10 + rng.normal(size=2000)})
    assert result.fit.prior.misspecification_weight > 0.4
    assert result.fit.posterior.get_certainty("dose", "response") < 0.7
    assert ("dose", "response") in result.graph.undirected


def blank_cells(column, rng):
    return np.where(rng.random(len(column)) < 0.2, np.nan, column)


def round_values(column, rng):
    return (2 * column / column.std()).round()


def bin_into_quintiles(column, rng):
    return np.digitize(column, np.quantile(column, [0.2, 0.4, 0.6, 0.8])).astype(float)


@pytest.mark.parametrize("are_roots_changed", [True, False])
@pytest.mark.parametrize("transform", [blank_cells, round_values, bin_into_quintiles])
def test_coarsening_loses_arrows_without_reversing_them(transform, are_roots_changed):
    """The tables are noisy, so that the model is misspecified, as it is for real tables."""
    retained_count = reversed_count = 0
    for seed in range(8):
        rng, (data, dag) = (
            np.random.default_rng(seed),
            simulate(random_dag(8, 2.5, seed), 2000, seed=seed),
        )
        data = {v: data[v] + rng.normal(0, 0.4 * np.std(data[v]), 2000) for v in dag.nodes}
        original = eq.discover(data).graph.directed
        for node in dag.nodes:
            if not (dag.parents(node) if are_roots_changed else dag.children(node)):
                data[node] = transform(data[node], rng)
        arrows = eq.discover(data).graph.directed
        retained_count += len(arrows & original)
        reversed_count += sum((b, a) in original for a, b in arrows)
    assert reversed_count == 0
    assert retained_count >= 10


@pytest.mark.parametrize("changed_name", ["X", "Y"])
@pytest.mark.parametrize("transform", [blank_cells, round_values, bin_into_quintiles])
def test_coarsening_does_not_reverse_arrows_from_groups(transform, changed_name):
    """Only intercepts vary, but a bin makes a group's spread depend on its mean."""
    groups, arrows = np.arange(40).repeat(40), []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        intercepts = rng.uniform(0.2, 2, (2, 1)) * rng.normal(size=(2, 40))
        x, noise = intercepts[:, groups] + rng.normal(size=(2, 1600))
        data = {"X": x, "Y": 0.8 * x + noise, "group": groups}
        data[changed_name] = transform(data[changed_name], rng)
        arrows.append(eq.direction(data, "X", "Y", "group").arrow)
    assert set(arrows) == {("X", "Y"), None}
