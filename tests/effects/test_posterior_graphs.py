"""Tests of effects over explicit posterior draws, independent of the search."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from oracles import generate_random_dag

import equiclass as eq
from equiclass.effects.encoding import ColumnEncoder
from equiclass.effects.estimation_data import EstimationData
from equiclass.effects.identification.posterior_graphs import PosteriorGraphs, build_draws
from equiclass.effects.messages import IdentificationAssumptions
from equiclass.effects.query import EffectQuery
from equiclass.tables.prepare import read_table


def estimate_posterior_effect(data, draws, earned, pair="XY", knowledge=None, **options):
    """Estimate an effect; `draws` maps the text of each DAG to its number of draws."""
    table, parsed_knowledge, nodes = (
        read_table(data),
        eq.Knowledge.from_value(knowledge),
        "; ".join(data),
    )
    dags = [eq.Graph.parse(f"{nodes}; {text}") for text, n in draws.items() for _ in range(n)]
    posterior_graphs = PosteriorGraphs(
        eq.Graph.parse(f"{nodes}; {earned}"), parsed_knowledge, build_draws(dags)
    )
    estimation_data = EstimationData(
        ColumnEncoder(table.types, table.levels, {}), table, knowledge=parsed_knowledge
    )
    return EffectQuery(
        estimation_data, estimation_data.encoder.build_estimand(*pair, **options), 0.95
    ).estimate_effect(posterior_graphs)


def fit_slope(formula, data):
    return smf.ols(formula, pd.DataFrame(data)).fit().params["X"]


@pytest.fixture
def data():
    z, *noise = np.random.default_rng(0).normal(size=(3, 800))
    x = z + noise[0]
    return {"X": x, "Z": z, "Y": 0.5 * x + z + noise[1]}


def test_absent_edge_does_not_force_zero_effect(data):
    effect = estimate_posterior_effect(data, {"Z -> {X Y}": 10}, "Z -> {X Y}")
    assert effect.values == pytest.approx((fit_slope("Y ~ X + Z", data), 0))


def test_absent_edge_does_not_order_dependent_variables(data):
    options = {"draws": {"Z -> {X Y}": 10}, "earned": "Z -> {X Y}"}
    options["knowledge"] = {"tiers": ["Z", ["X", "Y"]]}
    for cause, outcome in ("XY", "YX"):
        effect = estimate_posterior_effect(data, pair=(cause, outcome), **options)
        assert effect.interval[0] == 0 and effect.undecided == (outcome,)
    data["Y"] = data["Z"] + np.random.default_rng(1).normal(size=800)
    independent = estimate_posterior_effect(data, **options)
    assert independent.identified and independent.interval[0] < 0 < independent.interval[1]


def test_conflicting_draws_give_separate_estimates(data):
    draws = {"Z -> {X Y}; X -> Y": 5, "X -> {Z Y}; Z -> Y": 3, "Y -> Z -> X": 2}
    effect = estimate_posterior_effect(data, draws, "X -- Y -- Z -- X")
    assert effect.weights == (Fraction(1, 2), Fraction(3, 10), Fraction(1, 5))
    assert effect.values == pytest.approx(
        (fit_slope("Y ~ X + Z", data), fit_slope("Y ~ X", data), 0)
    )
    assert effect.undecided == ("Y", "Z")
    assert effect.interval == (0, effect.possibilities[1].high)


def test_exact_zero_requires_knowledge(data):
    backward = {"Y -> Z -> X": 10}
    earned_only = estimate_posterior_effect(data, backward, "Y -> Z -> X")
    assert earned_only.values == pytest.approx((0, fit_slope("Y ~ X", data)))
    for knowledge in (
        {"required": [("Y", "Z"), ("Z", "X")]},
        {"tiers": ["Y", "X"]},
        {"exogenous": "Y"},
        {"randomised": "Y"},
    ):
        assert estimate_posterior_effect(
            data, {"X -> Z": 10}, "X -- Z", knowledge=knowledge
        ).interval == (0, 0)
    uncertain = estimate_posterior_effect(
        data, {"Y -> Z -> X": 19, "X -> Z -> Y": 1}, "Y -> Z -> X"
    )
    assert uncertain.values == pytest.approx((0, fit_slope("Y ~ X", data)))
    effect = estimate_posterior_effect(data, backward, "Y -- Z -- X")
    assert effect.weights == (Fraction(9, 10), Fraction(1, 10))
    assert effect.values == pytest.approx((0, fit_slope("Y ~ X", data)))


def test_experiment_establishes_exact_zero():
    label, rng = np.repeat(["none", "do y"], 500), np.random.default_rng(0)
    y = rng.normal(size=1000) + 2 * (label == "do y")
    data = {"Y": y, "X": y + rng.normal(size=1000), "e": label}
    effect = eq.discover(
        data, experiment="e", targets={"none": [], "do y": ["Y"]}, trust_targets=True
    ).effect("X", "Y")
    assert effect.interval == (0, 0)
    assert effect.assumptions == str(IdentificationAssumptions("X", ("experiment",), True))


@pytest.mark.parametrize(
    ("knowledge", "sources"),
    [
        (None, ("arrows",)),
        ({"tiers": ["X", "Y"]}, ("knowledge", "arrows")),
        ({"tiers": ["Z", "X", "Y"]}, ("knowledge",)),
        ({"randomised": "X", "tiers": ["X", ["Y", "Z"]]}, ("randomisation",)),
    ],
)
def test_identified_effect_states_its_sources(data, knowledge, sources):
    effect = estimate_posterior_effect(data, {"X -> Y": 10}, "X -> Y", knowledge=knowledge)
    assert effect.assumptions == str(IdentificationAssumptions("X", sources, False))


def test_unearned_path_is_unidentified_despite_unanimous_draws(data):
    forward = {"X -> Y": 10}
    assert estimate_posterior_effect(data, forward, "X -> Y").identified
    assert estimate_posterior_effect(data, forward, "X -- Y").values == pytest.approx(
        (fit_slope("Y ~ X", data), 0)
    )


def test_earlier_tiers_are_always_adjusted_for(data):
    effect = estimate_posterior_effect(
        data, {"X -> Y": 10}, "X -> Y", knowledge={"tiers": ["Z", "X", "Y"]}
    )
    assert effect.identified and effect.mean == pytest.approx(fit_slope("Y ~ X + Z", data))


def test_exogenous_cause_is_adjusted_for_exogenous_neighbours(data):
    options = {"draws": {"X -> {Z Y}; Z -> Y": 10}, "earned": "X -- Z; {X Z} -> Y"}
    options["knowledge"] = {"exogenous": ["X", "Z"]}
    assert estimate_posterior_effect(data, **options).values == pytest.approx(
        (fit_slope("Y ~ X + Z", data),)
    )
    assert estimate_posterior_effect(data, pair="XZ", **options).interval == (0, 0)


def test_randomised_cause_uses_pretreatment_covariates_with_all_rows():
    rng = np.random.default_rng(0)
    x, (b, *noise) = rng.integers(2, size=600), rng.normal(size=(3, 600))
    m = 0.1 * x + noise[0]
    data = {"X": x, "B": b - b.mean(), "M": m, "Y": x + 2 * b + m + noise[1]}
    options = {"draws": {"{B M X} -> Y": 10}, "earned": "{B M X} -> Y"}
    unadjusted = estimate_posterior_effect(data, knowledge={"randomised": "X"}, **options)
    assert (
        unadjusted.values == pytest.approx((fit_slope("Y ~ X", data),))
        and unadjusted.robustness is None
    )
    options["knowledge"] = {"randomised": "X", "tiers": ["B", "X", ["M", "Y"]]}
    adjusted = estimate_posterior_effect(data, **options)
    assert adjusted.values == pytest.approx((fit_slope("Y ~ X * B", data),))
    assert np.ptp(adjusted.interval) < 0.7 * np.ptp(unadjusted.interval)
    data["B"][:100] = np.nan
    assert estimate_posterior_effect(data, **options).possibilities[0].rows == 600


def test_subgroup_column_must_not_descend_from_cause(data):
    data["Z"] = data["Z"] > 0
    draws = {"Z -> {X Y}; X -> Y": 5, "X -> {Z Y}; Z -> Y": 5}
    with pytest.raises(eq.InputError, match="X may affect it"):
        estimate_posterior_effect(data, draws, "X -> Y <- Z -- X", within="Z")
    effect = estimate_posterior_effect(
        data, {"Z -> {X Y}; X -> Y": 5}, "Z -> {X Y}; X -> Y", within="Z"
    )
    subgroup_data = {name: column[data["Z"]] for name, column in data.items()}
    assert [*effect.subgroups.values()][1].mean == pytest.approx(fit_slope("Y ~ X", subgroup_data))


def test_bitset_reachability_matches_per_dag_search():
    dags = [generate_random_dag(seed, 7, 0.4) for seed in range(90)]
    posterior_graphs = PosteriorGraphs(eq.Graph(dags[0].nodes), eq.Knowledge(), build_draws(dags))
    x, y = dags[0].nodes[:2]

    def has_path(dag, a, b):
        return any(child == b or has_path(dag, child, b) for child in dag.children(a))

    assert posterior_graphs.compute_path_probability(x, y) == np.mean(
        [has_path(dag, x, y) for dag in dags]
    )
    expected = Counter(None if has_path(dag, y, x) else dag.parents(x) for dag in dags)
    cases = posterior_graphs.list_parent_set_cases(x, y, frozenset())
    assert {case.parents: 90 * case.weight for case in cases} == expected


def test_unadjusted_robustness_is_benchmarked_on_outcome_parent(data):
    robustness = estimate_posterior_effect(data, {"{X Z} -> Y": 10}, "{X Z} -> Y").robustness
    assert robustness.covariate == "Z"
    assert robustness.on_cause == pytest.approx(np.corrcoef(data["X"], data["Z"])[0, 1] ** 2)
    assert robustness.value == eq.effect("X -> Y", data, "X", "Y").robustness.value
