"""Nested, crossed and undeclared levels."""

import numpy as np
import pandas as pd
import pytest

import equiclass as eq
from equiclass.designs.groups import messages
from equiclass.designs.groups.hierarchy import build_hierarchy, fit_level_effects
from equiclass.designs.groups.level_data import build_level_data
from equiclass.tables.prepare import read_table


class MultilevelSampler:
    """Sampler for a table with the label columns `labels`."""

    def __init__(self, seed, **labels):
        self.rng, self.labels = np.random.default_rng(seed), labels
        self.row_count = len(next(iter(labels.values())))

    def sample_trait(self, level):
        codes = self.labels[level]
        return self.rng.normal(size=codes.max() + 1)[codes]

    def sample_noise(self, **scales):
        effects = sum(scale * self.sample_trait(level) for level, scale in scales.items())
        return effects + self.rng.normal(size=self.row_count)


def build_schools(seed, school_count=60, rooms_per_school=4, room_size=8):
    rooms = np.arange(school_count * rooms_per_school).repeat(room_size)
    return MultilevelSampler(seed, school=rooms // rooms_per_school, room=rooms)


def build_crossed(seed, subject_count=60, item_count=40):
    cells = np.arange(subject_count * item_count)
    cells = cells[np.random.default_rng(seed).random(len(cells)) < 0.7]
    return MultilevelSampler(seed + 1000, subject=cells // item_count, item=cells % item_count)


def get_adjacencies(result):
    return {"".join(sorted(edge[:2])) for edge in result.graph.edges}


def sample_classroom(sampler):
    """Sample s -> x -> y <- t, where s is a school's trait, and t, u and v are a room's."""
    s, (t, u, v) = sampler.sample_trait("school"), map(sampler.sample_trait, ["room"] * 3)
    x = 0.8 * s + sampler.sample_noise(school=0.5, room=0.7)
    y = 0.8 * x + 0.8 * t + sampler.sample_noise(school=0.5, room=0.7)
    w = sampler.sample_noise(school=1, room=1)
    return dict(zip("stuvwxy", (s, t, u, v, w, x, y))) | sampler.labels


def test_level_effects_match_least_squares():
    sampler = build_crossed(0, 12, 9)
    values, codes = sampler.sample_noise(subject=1, item=2), list(sampler.labels.values())
    effects = fit_level_effects(values[None], codes, np.ones((2, 1), bool))
    design = np.hstack([np.eye(c.max() + 1)[c] for c in codes])
    expected = design @ np.linalg.lstsq(design, values)[0]
    assert sum(e[0, c] for e, c in zip(effects, codes)) == pytest.approx(expected, abs=1e-3)


def test_nested_level_has_uncorrelated_group_means_with_full_variance():
    sampler = build_schools(0, 2000, 3, 4)
    table = read_table(
        {"x": sampler.sample_noise(school=5, room=1)} | sampler.labels, group=["school", "room"]
    )
    data = build_level_data(table, build_hierarchy(table))[1].data
    means = data.grouping.average_by_group(data.variables[0].values).reshape(2000, 2)
    assert np.cov(means.T) == pytest.approx(1.25 * np.eye(2), abs=0.1)


@pytest.mark.parametrize("method", ["order", "ges", "pc", "fci"])
def test_nested_levels_recover_skeleton(method):
    result = eq.discover(
        sample_classroom(build_schools(0)), group=["room", "school"], method=method
    )
    assert get_adjacencies(result) == {"sx", "xy", "ty"}
    schools, (rooms,) = result.fit.groups, result.fit.groups.other_levels
    assert (schools.column, schools.group_level) == ("school", ["s"])
    assert (rooms.group_count, rooms.group_level) == (240, ["t", "u", "v"])


def test_nested_labels_may_repeat_between_parents():
    data = sample_classroom(build_schools(1))
    result = eq.discover(data | {"room": data["room"] % 4}, group=["school", "room"])
    assert get_adjacencies(result) == {"sx", "xy", "ty"}
    assert 240 in [level.group_count for level in result.fit.groups.other_levels]


@pytest.mark.parametrize("decimal_count", [0, 9])
def test_undeclared_level_adds_no_false_edge(decimal_count):
    data = sample_classroom(build_schools(2))
    data |= {name: (1.5 * data[name]).round(decimal_count) for name in "tuv"}
    data["u"][::17] = np.nan
    result = eq.discover(data, list("stuvwxy"), "school")
    assert get_adjacencies(result) == {"sx", "xy", "ty"}
    (note,) = [note for note in result.fit.notes if isinstance(note, messages.UndeclaredLevel)]
    assert note.names == ("t", "u", "v")


def test_rounding_and_heaping_are_not_undeclared_levels():
    sampler = build_schools(3)
    x, y, z = (sampler.sample_noise(school=3) for _ in range(3))
    data = {"rounded": x.round(), "coarse": (y / 2).round(), "censored": np.maximum(z, 0)}
    table = read_table(data | {"school": sampler.labels["school"]}, group="school")
    assert not build_hierarchy(table).undeclared


@pytest.mark.parametrize("method", ["order", "pc"])
def test_crossed_levels_count_own_units(method):
    sampler = build_crossed(0)
    a, b, c, d = map(sampler.sample_trait, ["subject", "item", "item", "item"])
    x, z = (sampler.sample_noise(subject=0.7, item=0.7) for _ in range(2))
    y = a + b + 0.7 * x + sampler.sample_noise(subject=0.5, item=0.5)
    data = dict(zip("abcdxyz", (a, b, c, d, x, y, z))) | sampler.labels
    result = eq.discover(data, group=["subject", "item"], method=method)
    assert get_adjacencies(result) == {"ay", "by", "xy"}


@pytest.mark.parametrize(
    ("build_sampler", "level"),
    [
        (build_schools, "school"),
        (build_schools, "room"),
        (build_crossed, "subject"),
        (build_crossed, "item"),
    ],
)
def test_each_level_gives_evidence_on_direction(build_sampler, level):
    sampler = build_sampler(0)
    other_scales = {name: 1 for name in sampler.labels if name != level}
    x = sampler.sample_noise(**other_scales)
    y = x + sampler.sample_noise(**other_scales, **{level: 1.5})
    pair = eq.direction({"x": x, "y": y} | sampler.labels, "x", "y", list(sampler.labels))
    assert pair.arrow == ("x", "y")
    assert max(pair.log_odds_by_level, key=pair.log_odds_by_level.get) == level
    assert sum(pair.log_odds_by_level.values()) == pytest.approx(pair.log_odds)


@pytest.mark.parametrize("build_sampler", [build_schools, build_crossed])
@pytest.mark.parametrize("scale", [0, 1])
def test_symmetric_levels_give_no_arrow(build_sampler, scale):
    for seed in range(5):
        sampler = build_sampler(seed)
        x, noise = (sampler.sample_noise(**dict.fromkeys(sampler.labels, scale)) for _ in range(2))
        data = {"x": x, "y": 0.8 * x + noise} | sampler.labels
        assert eq.direction(data, "x", "y", list(sampler.labels)).arrow is None


def test_one_element_list_equals_string():
    data = sample_classroom(build_schools(0, 30))
    first, second = (eq.discover(data, list("wxy"), group) for group in ("room", ["room"]))
    assert (first.data, first.fit.details) == (second.data, second.fit.details)


def test_levels_survive_save_load_and_later_analyses(tmp_path, cli):
    frame, path = pd.DataFrame(sample_classroom(build_schools(0))), tmp_path / "result.json"
    result = eq.discover(frame, group=["school", "room"])
    result.save(path)
    loaded = eq.load(path, frame)
    assert loaded.fit.groups == result.fit.groups
    assert loaded.evidence("x", "y") == result.evidence("x", "y")
    assert [level.column for level in loaded.table.group_levels] == ["school", "room"]
    assert loaded.stability(2).replicates == 2
    assert not loaded.checks.warnings
    loaded.report(tmp_path / "report.html", stability=0)
    assert "<i>room</i>" in (tmp_path / "report.html").read_text()
    frame.to_csv(tmp_path / "data.csv", index=False)
    options = "--group", "school", "--group", "room", "--json"
    record = cli("direction", tmp_path / "data.csv", "x", "y", *options).json
    assert record["log_odds_by_level"].keys() == {"school", "room"}


def test_balanced_column_is_not_adjacent_to_group_level_column():
    """The year is collinear with experience within persons, and has no variance between them."""
    sampler = MultilevelSampler(0, person=np.arange(400).repeat(6))
    year, education = np.arange(2400) % 6, sampler.sample_trait("person")
    experience = year + 5 * sampler.sample_trait("person") - 2 * education
    wage = year + 2 * education + sampler.sample_noise(person=3)
    data = {"year": year, "education": education, "experience": experience, "wage": wage}
    result = eq.discover(data | sampler.labels, group="person", model="nonlinear")
    assert result.evidence("year", "education")["probability"] < 0.1
    assert result.evidence("experience", "education")["probability"] > 0.9


def estimate_effect(sampler, x, y):
    data, graph = {"x": x, "y": y} | sampler.labels, eq.Graph.parse("x -> y")
    return eq.effect(graph, data, "x", "y", group=list(sampler.labels)).possibilities[0]


@pytest.mark.parametrize(
    ("build_sampler", "level"),
    [(build_schools, "room"), (build_crossed, "subject"), (build_crossed, "item")],
)
def test_effect_adjusts_for_confounder_at_any_level(build_sampler, level):
    sampler = build_sampler(0)
    confounder = sampler.sample_trait(level)
    x = confounder + sampler.sample_noise()
    estimate = estimate_effect(sampler, x, x + 2 * confounder + sampler.sample_noise())
    assert estimate.value == pytest.approx(1, abs=0.1)


def test_effect_error_includes_random_slopes_of_both_crossed_levels():
    sampler = build_crossed(0, 100, 100)
    x, slopes = (
        sampler.sample_noise(),
        sampler.sample_trait("subject") + sampler.sample_trait("item"),
    )
    estimate = estimate_effect(sampler, x, slopes * x + sampler.sample_noise())
    assert estimate.error == pytest.approx((1 / 100 + 1 / 100) ** 0.5, rel=0.15)


def test_effect_of_room_trait_is_estimated_within_schools():
    sampler = build_schools(0)
    confounder = sampler.sample_trait("school")
    x = confounder + sampler.sample_trait("room")
    estimate = estimate_effect(sampler, x, x + 2 * confounder + sampler.sample_noise(room=1))
    assert estimate.value == pytest.approx(1, abs=0.25)
    assert estimate.error == pytest.approx((1.125 / 180) ** 0.5, rel=0.3)
