from functools import partial
from itertools import pairwise

import numpy as np
import pytest

import equiclass as eq
from equiclass.simulate import (
    de_finetti_binary,
    de_finetti_pair,
    random_dag,
    simulate,
    simulate_experiments,
    simulate_groups,
    simulate_series,
)

CHAIN = eq.Graph.parse("A -> B -> C")
SIMULATORS = {
    "continuous": partial(simulate, CHAIN, rows=50),
    "categorical": partial(simulate, CHAIN, rows=50, kind="categorical"),
    "mixed": partial(simulate, CHAIN, rows=50, kind="mixed"),
    "nonlinear": partial(simulate, CHAIN, rows=50, kind="nonlinear"),
    "groups": partial(simulate_groups, CHAIN, groups=10, rows_per_group=5),
    "experiments": partial(simulate_experiments, CHAIN, experiments=2, rows=20),
    "series": partial(simulate_series, CHAIN, steps=50),
    "pair": partial(de_finetti_pair, groups=25),
    "binary": partial(de_finetti_binary, groups=25),
}


def compute_t_statistics(response, *predictors):
    terms = np.column_stack([*predictors, np.ones(len(response))])
    slopes, (residual_sum,), *_ = np.linalg.lstsq(terms, response)
    variances = residual_sum / len(response) * np.diag(np.linalg.inv(terms.T @ terms))
    return (slopes / np.sqrt(variances))[:-1]


@pytest.mark.parametrize("name", SIMULATORS)
def test_seed_determines_data(name):
    first, repeated, other = (SIMULATORS[name](seed=seed).data for seed in (1, 1, 2))
    np.testing.assert_equal(first, repeated)
    assert not all(np.array_equal(first[column], other[column]) for column in first)


@pytest.mark.parametrize(
    ("name", "parameter", "value"),
    [
        *((name, "seed", seed) for name in SIMULATORS for seed in (-1, 0.5)),
        ("continuous", "rows", 1),
        ("continuous", "kind", "linear"),
        ("groups", "rows_per_group", 0),
        ("groups", "kind", "mixed"),
        ("experiments", "experiments", 4),
        ("experiments", "off_target", 1.5),
        ("experiments", "intervention", "perfect"),
        ("series", "lags", 0),
        ("series", "within", -0.1),
        ("series", "within", 1.1),
        ("pair", "groups", -1),
        ("binary", "groups", 0),
    ],
)
def test_invalid_argument_is_reported(name, parameter, value):
    with pytest.raises(eq.InputError) as error:
        SIMULATORS[name](**{parameter: value})
    assert (error.value.parameter, error.value.value) == (parameter, value)


@pytest.mark.parametrize("shape", ["random", "scale-free"])
def test_random_dag_has_expected_degree(shape):
    dag = random_dag(2000, 4, seed=0, shape=shape)
    assert dag.kind == "dag" and len(dag.nodes) == 2000
    assert 2 * len(dag.directed) / 2000 == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_linear_data_are_standardised_and_markov(seed):
    data = simulate(CHAIN, 20_000, seed=seed).data
    for column in data.values():
        assert (column.mean(), column.std()) == pytest.approx((0, 1))
    parent_t, grandparent_t = compute_t_statistics(data["C"], data["B"], data["A"])
    assert abs(parent_t) > 10 and abs(grandparent_t) < 4


def test_only_varying_mechanisms_differ_between_groups():
    data = simulate_groups(eq.Graph("AB"), 200, 50, varying=["A"], aspects=["level"]).data
    between_variance = {name: data[name].reshape(200, 50).mean(1).var() for name in "AB"}
    assert between_variance["A"] > 0.2
    assert between_variance["B"] == pytest.approx(1 / 50, rel=0.4)


@pytest.mark.parametrize(("intervention", "is_dependent"), [("soft", True), ("hard", False)])
def test_only_hard_intervention_removes_parents(intervention, is_dependent):
    data = simulate_experiments(CHAIN, {"drug": "B"}, 10_000, intervention=intervention).data
    is_treated = data["experiment"] == "drug"
    (t_statistic,) = compute_t_statistics(data["B"][is_treated], data["A"][is_treated])
    assert is_treated.sum() == 10_000
    assert (abs(t_statistic) > 4) == is_dependent


def test_within_selects_contemporaneous_edges():
    autoregressive = {(name, name, 1) for name in "ABC"}
    contemporaneous = simulate_series(CHAIN, 50, within=1)
    assert (contemporaneous.dag, contemporaneous.lagged) == (CHAIN, autoregressive)
    lagged = simulate_series(CHAIN, 50, lags=1, within=0)
    assert not lagged.dag.directed
    assert lagged.lagged == autoregressive | {(a, b, 1) for a, b in pairwise("ABC")}
