"""Grouped tables that violate the linear model or have unequal group sizes."""

import numpy as np
import pytest

import equiclass as eq
from equiclass.designs.groups.grouped_data import GroupedData
from equiclass.designs.groups.grouping import Grouping
from equiclass.designs.groups.messages import MatchedDesign
from equiclass.designs.groups.variables import Variable


class GroupedSampler:
    def __init__(self, sizes, seed=0):
        self.rng = np.random.default_rng(seed)
        self.group_codes = np.arange(len(sizes)).repeat(sizes)

    def sample_random_effect(self, scale):
        return self.rng.normal(0, scale, self.group_codes[-1] + 1)[self.group_codes]

    def sample_noise(self):
        intercepts, errors = (
            self.sample_random_effect(0.7),
            self.rng.normal(size=len(self.group_codes)),
        )
        return intercepts + errors * np.exp(self.sample_random_effect(0.3))

    def sample_child(self, cause):
        return (1 + self.sample_random_effect(0.3)) * cause + self.sample_noise()

    def discover_edges(self, min_strength=0, **columns):
        result = eq.discover(columns | {"group": self.group_codes}, group="group")
        strength = {edge: result.evidence(*edge)["strength"] for edge in result.best_dag.directed}
        return {"".join(sorted(edge)) for edge in strength if abs(strength[edge]) >= min_strength}


@pytest.mark.parametrize("sizes", [[20] * 100, [400] * 100])
@pytest.mark.parametrize("violation", ["nonlinearity", "skew"])
def test_discover_adds_only_weak_edges_under_misspecification(sizes, violation):
    sampler = GroupedSampler(sizes)
    b = sampler.sample_child(a := sampler.sample_noise())
    if violation == "nonlinearity":
        c, d = sampler.sample_child(2 * np.tanh(b)), sampler.sample_child(b + 2 * np.tanh(0.8 * b))
    else:
        b, c, d = np.exp(b), sampler.sample_child(b), sampler.sample_child(b)
    assert sampler.discover_edges(0.05, a=a, b=b, c=c, d=d) == {"ab", "bc", "bd"}


def test_discover_retains_weak_edge_under_correct_model():
    sampler = GroupedSampler([400] * 100)
    a = sampler.sample_noise()
    assert sampler.discover_edges(
        a=a, b=0.05 * a + sampler.sample_noise(), c=sampler.sample_child(a)
    ) == {"ab", "ac"}


@pytest.mark.parametrize("seed", range(3))
def test_discover_separates_children_of_cause_with_rare_levels(seed):
    sampler = GroupedSampler([30] * 100, seed)
    codes = sampler.rng.integers(20, size=3000)
    a, b, c, d = (
        means[codes] + sampler.sample_noise() for means in sampler.rng.normal(size=(4, 20))
    )
    levels = np.char.add("level ", codes.astype(str))
    edges = sampler.discover_edges(a=a, b=b, c=c, d=d, k=levels, z=sampler.sample_noise())
    assert edges == {"ak", "bk", "ck", "dk"}


def test_discover_handles_large_group_among_singletons():
    for seed in range(8):
        sampler = GroupedSampler([3000] + [1] * 2000, seed)
        b = sampler.sample_child(a := sampler.sample_noise())
        assert sampler.discover_edges(
            a=a, b=b, c=sampler.sample_child(b), d=sampler.sample_noise()
        ) == {"ab", "bc"}


def test_fitting_sample_retains_largest_group_up_to_row_limit():
    sizes = np.r_[1, 300_000, [1] * 25_000]
    sample = GroupedData(
        [Variable(np.zeros(sizes.sum()), True)], Grouping(sizes), np.zeros(1, bool)
    ).fitting_sample
    assert (len(sample.grouping), sample.row_count) == (10_000, 100_000)


def test_direction_does_not_reverse_cubic_pair():
    for seed in range(20):
        sampler = GroupedSampler([8] * 50, seed)
        x = 1.2 * sampler.sample_noise()
        data = {"x": x, "y": sampler.sample_child(0.3 * x**3), "group": sampler.group_codes}
        assert eq.direction(data, "x", "y", "group").arrow != ("y", "x")


def test_direction_is_undecided_for_matched_case_control_data():
    rng = np.random.default_rng(0)
    exposure = rng.normal(size=(200, 300))
    is_case = rng.logistic(size=exposure.shape) < exposure - 2
    matched_sets = np.array([[*x[y][:1], *x[~y][:3]] for x, y in zip(exposure, is_case)])
    data = {
        "exposure": (matched_sets + rng.normal(size=(200, 1))).ravel(),
        "case": np.tile(["yes", "no", "no", "no"], 200),
        "set": np.arange(200).repeat(4),
    }
    pair = eq.direction(data, "exposure", "case", "set")
    assert pair.p_value("exposure", "case") < 0.001
    assert (pair.verdict, pair.arrow) == ("undecided", None)
    assert pair.reason == str(MatchedDesign("case"))


def test_group_level_detection_allows_exceptions_but_excludes_rare_events():
    sampler = GroupedSampler([10] * 100)
    group_level_column, rare_event = sampler.sample_random_effect(1), np.zeros(1000, bool)
    group_level_column[[3, 57]], rare_event[[5, 6, 110, 320, 777]] = 0.5, True
    data = {
        "a": sampler.sample_noise(),
        "size": group_level_column,
        "rare": rare_event,
        "group": sampler.group_codes,
    }
    assert eq.discover(data, group="group").fit.details["groups"]["group_level"] == ["size"]


def test_discover_adds_no_false_edges_for_categories_in_large_groups():
    for seed in range(6):
        sampler = GroupedSampler([150] * 60, seed)
        a = sampler.sample_noise() > 1
        b = sampler.sample_child(2.5 * a)
        c = sampler.sample_child(2.5 * a) > 1
        edges = sampler.discover_edges(a=a, b=b, c=c, d=sampler.sample_child(b + 2 * c))
        assert edges == {"ab", "ac", "bd", "cd"}
