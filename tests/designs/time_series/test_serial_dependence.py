import numpy as np
import pytest
from scipy.signal import lfilter

import equiclass as eq
from equiclass.designs.time_series.messages import DependentRows
from equiclass.designs.time_series.serial_dependence import (
    compute_variance_inflation,
    find_serial_columns,
)
from equiclass.simulate import random_dag, simulate, simulate_series

UNRELATED_COLUMN_GENERATORS = {
    "autoregressive": lambda noise, rng: lfilter([1], [1, -0.9], noise, axis=0),
    "random walks": lambda noise, rng: noise.cumsum(0),
    "batches": lambda noise, rng: noise + rng.normal(size=(25, 10)).repeat(40, 0),
}


@pytest.mark.parametrize("kind", UNRELATED_COLUMN_GENERATORS)
def test_discover_orients_no_edges_between_unrelated_serial_columns(kind):
    rng = np.random.default_rng(1)
    result = eq.discover(
        UNRELATED_COLUMN_GENERATORS[kind](rng.normal(size=(1000, 10)), rng), model="gaussian"
    )
    assert not result.graph.directed and len(result.graph.edges) <= 3
    assert any(isinstance(note, DependentRows) for note in result.fit.notes)


def test_discover_detects_batches_from_excluded_label_column():
    rng = np.random.default_rng(0)
    batch = rng.integers(25, size=1000)
    values = rng.normal(size=(10, 1000)) + rng.normal(size=(10, 25))[:, batch]
    result = eq.discover(dict(zip("ABCDEFGHIJ", values), batch=batch), model="gaussian")
    assert not result.graph.directed and len(result.graph.edges) <= 3


def test_variance_inflation_matches_bartlett_formula():
    series = lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(2, 50_000)))
    assert compute_variance_inflation(series)[0, 1] == pytest.approx(1.64 / 0.36, rel=0.1)


@pytest.mark.parametrize("kind", ["continuous", "mixed", "categorical"])
@pytest.mark.parametrize("key_count", [1, 2, 8])
def test_find_serial_columns_ignores_sorting(kind, key_count):
    for seed in range(5):
        values = np.array([*simulate(random_dag(8, 3, seed), 1500, kind, seed).data.values()])
        values = np.array([np.unique(column, return_inverse=True)[1] for column in values], float)
        assert find_serial_columns(values[:, np.lexsort(values[:key_count])]).sum() < 2


def test_discover_is_invariant_to_sorting_by_omitted_column():
    data = simulate(random_dag(7, 3, 2), 1000, seed=2).data
    order = np.argsort(data.pop("X0"))
    sorted_result = eq.discover({name: column[order] for name, column in data.items()})
    shuffled_result = eq.discover(data)
    assert (sorted_result.graph, sorted_result.notes) == (
        shuffled_result.graph,
        shuffled_result.notes,
    )


@pytest.mark.parametrize("seed", range(4))
def test_discover_orients_no_edges_in_undeclared_time_series(seed):
    data = dict(simulate_series(random_dag(10, 2, seed), 1000, seed=seed).data)
    del data["time"]
    result = eq.discover(data, model="gaussian")
    assert result.graph.edges and not result.graph.directed


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_discover_treats_periodic_design_column_as_sort_key(repeat_count):
    rng, dose = np.random.default_rng(0), np.arange(2000) // repeat_count % 20
    response = dose / 5 + rng.normal(size=2000)
    data = {"dose": dose, "response": response, "later": response + rng.normal(size=2000)}
    order = rng.permutation(2000)
    result = eq.discover(data)
    assert len(result.graph.edges) == 2
    assert result.graph == eq.discover({name: x[order] for name, x in data.items()}).graph
