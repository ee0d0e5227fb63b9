"""Groups with group-level columns, missing values, experiments and independence tests."""

import numpy as np
import pytest

import equiclass as eq
from equiclass.designs.groups.hierarchy import build_hierarchy
from equiclass.designs.groups.moments import compute_design_effects, compute_two_level_moments
from equiclass.simulate import random_dag, simulate_groups
from equiclass.tables.prepare import read_table


class TwoLevelSampler:
    def __init__(self, group_count=150, rows_per_group=10, seed=0):
        self.rng = np.random.default_rng(seed)
        self.group_codes = np.arange(group_count).repeat(rows_per_group)

    def sample_intercept(self, intercept_scale=1.0):
        return self.rng.normal(0, intercept_scale, self.group_codes[-1] + 1)[self.group_codes]

    def sample_noise(self, intercept_scale=0.5):
        return self.sample_intercept(intercept_scale) + self.rng.normal(size=len(self.group_codes))

    def build_table(self, **columns):
        return columns | {"group": self.group_codes}

    def sample_chain(self):
        """Sample u -> z -> x -> y and an isolated w, where u and z are group-level."""
        z = 0.8 * (u := self.sample_intercept()) + self.sample_intercept()
        x = 0.7 * z + self.sample_noise()
        return self.build_table(
            u=u, z=z, x=x, y=0.8 * x + self.sample_noise(3), w=self.sample_noise()
        )


def get_adjacencies(result):
    return {"".join(sorted(edge[:2])) for edge in result.graph.edges}


@pytest.mark.parametrize("method", ["order", "ges", "pc", "fci"])
def test_group_level_columns_have_edges_under_every_method(method):
    result = eq.discover(TwoLevelSampler().sample_chain(), group="group", method=method)
    assert get_adjacencies(result) == {"uz", "xz", "xy"}
    assert result.fit.details["groups"]["group_level"] == ["u", "z"]


@pytest.mark.parametrize("method", ["order", "pc"])
def test_groups_orient_only_row_level_edges(method):
    result = eq.discover(TwoLevelSampler(300).sample_chain(), group="group", method=method)
    assert result.graph.directed == {("x", "y")}
    assert result.why("x", "y").source == "groups"


def test_group_level_columns_use_group_count_as_sample_size():
    sampler = TwoLevelSampler(25, 200)
    data = sampler.build_table(
        x=sampler.sample_noise(1), **{name: sampler.sample_intercept() for name in "abcde"}
    )
    assert len(eq.discover(data, columns=list("abcdex")).graph.edges) > 5
    assert not eq.discover(data, group="group").graph.edges


def test_discover_adjusts_for_observed_group_level_confounder():
    sampler = TwoLevelSampler(300)
    x = 1.5 * (z := sampler.sample_intercept()) + sampler.sample_noise(0.1)
    data = sampler.build_table(z=z, x=x, y=0.8 * x + 1.5 * z + sampler.sample_noise(1))
    assert ("x", "y") in eq.discover(data, group="group").graph.directed
    assert eq.direction(data, "x", "y", "group").arrow != ("x", "y")


def test_within_group_moments_are_unbiased_with_values_missing_at_random():
    sampler = TwoLevelSampler(3000, 3)
    x = sampler.sample_noise(2)
    y = x + sampler.sample_noise(2)
    y[(x > 0) & (sampler.rng.random(len(y)) < 0.7)] = np.nan
    table = read_table(sampler.build_table(x=x, y=y), group="group")
    moments = compute_two_level_moments(table, build_hierarchy(table), False)
    assert moments.within.correlation[0, 1] == pytest.approx(0.5**0.5, abs=0.02)


def test_design_effect_matches_theory_for_random_slopes():
    sampler = TwoLevelSampler(2000, 21)
    x, z = sampler.sample_noise(), sampler.sample_noise()
    table = read_table(
        sampler.build_table(x=x, y=sampler.sample_intercept(0.3) * x + sampler.sample_noise(), z=z),
        group="group",
    )
    effects = compute_design_effects(
        compute_two_level_moments(table, build_hierarchy(table), False)
    )
    assert effects[0, 1] == pytest.approx((1 + 22 * 0.09) / 1.09, rel=0.1)
    assert effects[0, 2] == pytest.approx(1, abs=0.1)


def test_discover_uses_all_rows_without_complete_cases():
    sampler = TwoLevelSampler(300)
    data = sampler.sample_chain()
    for index, name in enumerate("xyw"):
        data[name][index::3] = np.nan
    data["u"][sampler.group_codes < 30] = np.nan
    result = eq.discover(data, group="group")
    assert (result.data.rows, get_adjacencies(result)) == (3000, {"uz", "xz", "xy"})


@pytest.mark.parametrize("has_missing_values", [False, True])
def test_discover_is_invariant_to_names_row_order_and_seed(has_missing_values):
    rng = np.random.default_rng(0)
    data = simulate_groups(random_dag(7, 2.5, 1), 40, 8, seed=1).data
    data["X1"], data["X2"] = np.exp(data["X1"] / data["X1"].std()), data["X2"] > 0
    data["X3"] = np.where(has_missing_values & (rng.random(320) < 0.1), np.nan, data["X3"])
    alias, order = dict(zip(data, map(str, rng.permutation(8)))), rng.permutation(320)
    first = eq.discover(data, group="group", threads=1, certainty=0.6)
    renamed = {alias[name]: column[order] for name, column in data.items()}
    second = eq.discover(renamed, group=alias["group"], seed=5, threads=2, certainty=0.6)
    assert first.graph.directed
    assert {(alias[a], alias[b]) for a, b in first.graph.directed} == second.graph.directed
    for a, b, _ in first.graph.edges:
        assert first.probability(a, b) == pytest.approx(second.probability(alias[a], alias[b]))


@pytest.mark.parametrize("is_cluster_randomised", [False, True])
def test_experiment_orients_edge_unidentified_by_groups(is_cluster_randomised):
    sampler = TwoLevelSampler(300)
    is_treated = (
        sampler.sample_intercept() if is_cluster_randomised else sampler.sample_noise(0)
    ) > 0
    b = 0.8 * (a := 1.5 * is_treated + sampler.sample_noise()) + sampler.sample_noise()
    data = sampler.build_table(
        a=a, b=b, c=sampler.sample_noise(), d=sampler.sample_noise(), arm=is_treated * 1
    )
    result = eq.discover(data, group="group", experiment="arm", targets={"0": [], "1": ["a"]})
    assert (get_adjacencies(result), result.graph.directed) == ({"ab"}, {("a", "b")})
    assert result.why("a", "b").source == "experiment"


def test_random_intercepts_are_not_estimated_as_intervention_targets():
    for seed in range(4):
        sampler = TwoLevelSampler(30, 100, seed)
        b = 0.8 * (a := sampler.sample_noise(1)) + sampler.sample_noise(1)
        data = sampler.build_table(a=a, b=b, c=sampler.sample_noise(1), arm=sampler.group_codes % 2)
        result = eq.discover(data, group="group", experiment="arm")
        assert not any(result.fit.details["experiments"]["targets"].values())


@pytest.mark.parametrize("is_grouped", [False, True])
def test_discover_orients_dose_as_cause(is_grouped):
    sampler = TwoLevelSampler(200)
    dose, sample_noise = (
        0.7 * (sampler.group_codes % 5) ** 1.5,
        lambda: sampler.sample_noise(0.5 * is_grouped),
    )
    b = 0.8 * (a := 0.5 * dose + sample_noise()) + sample_noise()
    data = sampler.build_table(dose=dose, a=a, b=b, c=sample_noise(), arm=sampler.group_codes % 5)
    result = eq.discover(
        data, ["a", "b", "c", "dose"], "group" if is_grouped else None, experiment="arm"
    )
    assert result.equivalence_class.graph.directed == {("dose", "a"), ("a", "b")}
    assert ("dose", "a") in result.graph.directed
    assert result.evidence("dose", "a")["strength"] > 0.3


@pytest.mark.parametrize("transform", [float, np.exp, lambda x: 1.0 * (x > 0.5)])
def test_experiments_retain_rows_with_missing_values(transform):
    sampler = TwoLevelSampler(400)
    sample_noise, arm = lambda: sampler.sample_noise(0), sampler.group_codes % 2
    c = 0.8 * (b := 0.8 * (a := arm + sample_noise()) + sample_noise()) + sample_noise()
    data = {
        "a": a,
        "b": b,
        "c": np.array(list(map(transform, c / 2))),
        "d": sample_noise(),
        "arm": arm,
    }
    for name in "abcd":
        data[name][sampler.rng.random(4000) < 0.2] = np.nan
    result = eq.discover(data, experiment="arm", targets={"0": [], "1": ["a"]})
    assert result.data.rows > 3980
    assert result.equivalence_class.graph.directed == {("a", "b"), ("b", "c")}
    assert ("a", "b") in result.graph.directed


def test_discover_orients_categories_with_groups_and_experiment():
    sampler = TwoLevelSampler(300)
    arm = sampler.sample_noise(0) > 0
    b = 1.5 * (a := 1.5 * arm + sampler.sample_noise() > 0.5) + sampler.sample_noise() > 0.5
    data = sampler.build_table(a=a, b=b, c=sampler.sample_noise() > 0, arm=arm * 1)
    result = eq.discover(data, group="group", experiment="arm", targets={"0": [], "1": ["a"]})
    assert result.graph.directed == {("a", "b")}
