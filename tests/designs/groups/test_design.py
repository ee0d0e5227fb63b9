import numpy as np
import pytest

import equiclass as eq
from equiclass.designs.groups import messages
from equiclass.simulate import de_finetti_binary, de_finetti_pair, random_dag, simulate_groups

PAIR = eq.Graph.parse("X -> Y")


def simulate_pair(
    seed,
    x_intercept_scale=1.0,
    y_intercept_scale=1.0,
    confounding=0.0,
    noise="normal",
    group_count=100,
    rows_per_group=12,
):
    rng, group_codes = np.random.default_rng(seed), np.arange(group_count).repeat(rows_per_group)
    intercepts, errors = (
        rng.normal(size=(3, group_count))[:, group_codes],
        getattr(rng, noise)(size=(2, len(group_codes))),
    )
    x = x_intercept_scale * intercepts[0] + confounding * intercepts[2] + errors[0]
    y = 0.8 * x + y_intercept_scale * intercepts[1] + confounding * intercepts[2] + errors[1]
    return {"X": x / x.std(), "Y": y / y.std(), "group": group_codes}


def compute_directions(tables, **options):
    return [eq.direction(data, "X", "Y", "group", **options).arrow for data in tables]


def test_direction_orients_pair_in_either_argument_order():
    data = simulate_groups(PAIR, 200, 25).data
    for x, y in ("XY", "YX"):
        pair = eq.direction(data, x, y, group="group")
        assert (pair.verdict, pair.arrow, pair.best_guess) == ("oriented", ("X", "Y"), ("X", "Y"))
        assert pair.robustness >= 0.7
        assert pair.p_value("Y", "X") < 0.01 < pair.p_value("X", "Y")
    assert pair.varying == {"X": ["level", "noise"], "Y": ["level", "slope", "noise"]}


@pytest.mark.parametrize("intercept_scales", [(2, 0), (0, 2)])
def test_direction_orients_with_one_random_intercept(intercept_scales):
    directions = compute_directions(simulate_pair(seed, *intercept_scales) for seed in range(10))
    assert directions.count(("X", "Y")) >= 8
    assert ("Y", "X") not in directions


def test_triplet_test_orients_with_many_groups():
    pair = eq.direction(
        simulate_pair(0, 0, 2, group_count=3000), "X", "Y", "group", test="triplets", tolerance=0
    )
    assert pair.arrow == ("X", "Y")


@pytest.mark.parametrize("noise", ["normal", "exponential", "laplace"])
@pytest.mark.parametrize("intercept_scale", [0, 1])
def test_direction_does_not_orient_unidentifiable_pairs(noise, intercept_scale):
    tables = [simulate_pair(s, intercept_scale, intercept_scale, noise=noise) for s in range(25)]
    assert compute_directions(tables).count(None) >= 23


def test_direction_does_not_orient_with_shuffled_labels():
    tables = [simulate_groups(PAIR, 100, 20, seed=seed).data for seed in range(25)]
    assert compute_directions(tables).count(("X", "Y")) >= 12
    for seed, data in enumerate(tables):
        np.random.default_rng(seed).shuffle(data["group"])
    assert compute_directions(tables).count(None) >= 23


def test_group_level_confounder_reverses_direction_at_zero_tolerance_only():
    tables = [simulate_pair(seed, 0.8, 0.8, confounding=0.6) for seed in range(20)]
    assert ("Y", "X") in compute_directions(tables, tolerance=0)
    assert set(compute_directions(tables)) == {None}


def test_direction_reports_conflict_if_both_directions_are_rejected():
    pair = eq.direction(
        simulate_pair(0, 0.2, 0.2, confounding=1.5, group_count=400), "X", "Y", "group"
    )
    assert (pair.verdict, pair.arrow) == ("conflict", None)
    assert max(pair.p_value("X", "Y"), pair.p_value("Y", "X")) < 0.05


def test_direction_is_undecided_with_too_few_groups():
    pair = eq.direction(simulate_groups(PAIR, 6, 200).data, "X", "Y", "group")
    assert (pair.verdict, pair.p_value("X", "Y")) == ("undecided", None)
    assert pair.reason == str(messages.TooFewGroups(6, 20))
    assert pair.best_guess is not None


@pytest.mark.parametrize("kind", ["continuous", "categorical"])
def test_independent_variables_with_random_effects_are_not_adjacent(kind):
    data = simulate_groups(eq.Graph("ABCDEFXY"), 30, 100, kind=kind).data
    pooled = np.corrcoef([data[name] for name in "ABCDEFXY"])
    assert np.abs(np.triu(pooled, 1)).max() > 5 / 3000**0.5  # 5 standard errors at 3,000 rows
    assert not eq.discover(data, group="group").graph.edges
    pair = eq.direction(data, "X", "Y", "group")
    assert (pair.verdict, pair.best_guess) == ("independent", None)


def test_discover_detects_zero_mean_random_slope():
    rng, group_codes = np.random.default_rng(0), np.arange(60).repeat(20)
    x, noise, z = rng.normal(size=(3, 1200))
    data = {"x": x, "y": np.where(group_codes % 2, x, -x) + noise, "z": z, "group": group_codes}
    result = eq.discover(data, group="group")
    assert result.best_dag.directed == {("x", "y")}
    assert messages.ZeroMeanSlopes("group", (("x", "y"),)) in result.fit.notes


@pytest.mark.parametrize("method", ["order", "ges"])
def test_groups_refine_equivalence_class_with_reasons(method):
    data, dag = simulate_groups(eq.Graph.parse("A -> B -> C -> D; B -> E"), 200, 20)
    result = eq.discover(data, group="group", method=method)
    assert result.graph == result.best_dag == dag
    assert result.equivalence_class.after("independences").size == 5
    assert result.why("A", "B").source == "groups"
    assert result.evidence("A", "B")["groups"]["robustness"] >= 0.7


@pytest.mark.parametrize(("group_count", "rows_per_group"), [(50, 20), (500, 2)])
def test_discover_recovers_random_dags(group_count, rows_per_group):
    total_shd = false_count = earned_count = 0
    for seed in range(3):
        data, dag = simulate_groups(random_dag(15, 2, seed), group_count, rows_per_group, seed=seed)
        result = eq.discover(data, group="group")
        assert result.best_dag in result.equivalence_class
        total_shd += eq.compare(result.best_dag, dag).shd
        false_count += len(result.graph.directed - dag.directed)
        earned_count += len(result.graph.directed)
    assert total_shd <= 5
    assert false_count <= 0.05 * earned_count


def test_discover_is_invariant_to_row_order_units_labels_and_threads():
    data = simulate_groups(random_dag(8, 2, 4), 40, 10, seed=4).data
    order = np.random.default_rng(0).permutation(400)
    transformed = {name: column[order] * 1000 + 5 for name, column in reversed(data.items())}
    first, second = (
        eq.discover(data, group="group", threads=1),
        eq.discover(transformed, group="group", threads=3),
    )
    assert (first.graph, first.best_dag, first.fit.details) == (
        second.graph,
        second.best_dag,
        second.fit.details,
    )


def test_discover_combines_mixed_types_group_level_column_and_knowledge():
    data = simulate_pair(1, 0, 2, group_count=150)
    data |= {"X": np.where(data["X"] > 0, "high", "low"), "size": np.sin(data["group"])}
    data["Y"] = data["Y"] + (data["X"] == "high")
    result = eq.discover(data, group="group")
    assert result.graph.directed == {("X", "Y")}
    assert result.fit.details["groups"]["group_level"] == ["size"]
    constrained_result = eq.discover(data, group="group", knowledge={"required": [("Y", "X")]})
    assert constrained_result.why("X", "Y").source == "knowledge"
    with pytest.raises(eq.InputError) as error:
        eq.direction(data, "size", "Y", "group")
    assert (error.value.parameter, error.value.value) == ("x", "size")


def test_recovery_on_published_generators():
    pairs = [de_finetti_pair(200, seed) for seed in range(30)]
    guesses = [eq.direction(data, "X", "Y", "group").best_guess for data, _ in pairs]
    assert (
        sum(guess == min(dag.directed, default=None) for guess, (_, dag) in zip(guesses, pairs))
        >= 26
    )
    triples = [de_finetti_binary(1000, seed) for seed in range(12)]
    assert sum(eq.discover(data, group="group").best_dag == dag for data, dag in triples) >= 10


def test_direction_command_prints_verdict(cli, tmp_path):
    path = tmp_path / "d.csv"
    cli("simulate", path, "--graph", "X -> Y", "--groups", 200, "--rows", 25)
    assert "X -> Y" in cli("direction", path, "Y", "X", "--group", "group").out.splitlines()[0]
    record = cli("direction", path, "X", "Y", "--group", "group", "--json").json
    assert record["arrow"] == ["X", "Y"]
    assert "'group'" in cli("direction", path, "X", "Y", "--group", "grop").err


def test_direction_orients_nonmonotone_relation():
    tables = [simulate_pair(seed, 0, 0) for seed in range(6)]
    for seed, data in enumerate(tables):
        data["Y"] = data["X"] ** 2 + simulate_pair(seed + 100, 2, 0)["X"] * 2
    assert compute_directions(tables) == [("X", "Y")] * 6


def test_measurement_error_in_cause_does_not_reverse_direction():
    tables = [simulate_pair(seed, 0.6, 0.6) for seed in range(15)]
    for seed, data in enumerate(tables):
        data["X"] += np.random.default_rng(seed + 100).normal(0, 0.7, 1200)
    assert ("Y", "X") not in compute_directions(tables)


def test_balanced_treatment_has_bounded_odds():
    rng, group_codes = np.random.default_rng(0), np.arange(60).repeat(10)
    treatment = np.arange(600) % 2
    y = 1.5 * treatment + 2 * rng.normal(size=60)[group_codes] + rng.normal(size=600)
    data = {"X": np.where(treatment, "new", "old"), "Y": y, "group": group_codes}
    pair = eq.direction(data, "X", "Y", "group")
    assert pair.arrow == ("X", "Y")
    assert pair.log_odds < np.log(19)


def test_direction_is_undecided_for_two_trending_series_but_not_for_sorted_rows():
    rng, group_codes = np.random.default_rng(0), np.arange(50).repeat(12)
    trend = np.tile(np.arange(12.0), 50)
    population = 30 * rng.normal(size=50)[group_codes] + trend + rng.normal(size=600)
    price = 0.02 * population + trend + rng.normal(size=600)
    pair = eq.direction({"X": population, "Y": price, "group": group_codes}, "X", "Y", "group")
    assert pair.verdict == "undecided" and pair.reason == str(messages.SerialRows())

    data = simulate_pair(0, x_intercept_scale=0.2, y_intercept_scale=8.0)
    data["Y"] += data["X"]
    sorted_data = {name: values[np.argsort(data["X"])] for name, values in data.items()}
    for table in (data, sorted_data):
        assert eq.direction(table, "X", "Y", "group").arrow == ("X", "Y")
