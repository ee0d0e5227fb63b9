"""Tests of inputs that cause crashes or incorrect graphs in other causal discovery tools."""

import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import random_dag, simulate
from equiclass.tables.messages import ConstantColumn
from equiclass.views.records import serialize_result

METHODS = ["order", "ges", "pc", "fci"]
ROW_COUNT = 600


def draw_orthogonal_noise(column_count, row_count=ROW_COUNT, seed=0):
    """Return columns with zero sample correlation, so that no test depends on sampling error."""
    draws = np.random.default_rng(seed).normal(size=(row_count, column_count))
    return np.linalg.qr(draws - draws.mean(0))[0].T * np.sqrt(row_count)


def simulate_chain():
    x, y, z = draw_orthogonal_noise(3)
    return {"X": x, "Y": x + y, "Z": x + y + z}


CHAIN_SKELETON = {frozenset("XY"), frozenset("YZ")}


def get_skeleton(record):
    return {frozenset((edge["from"], edge["to"])) for edge in record["edges"]}


def parse_record_graph(record):
    return eq.read_graph(json.dumps(record))


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


@pytest.fixture(params=["python", "command line"])
def discover(request, method, cli, tmp_path):
    """A function that returns the JSON record or raises `InputError`, via the API or the CLI."""

    def discover_via_api(data, knowledge=None, types=None):
        return serialize_result(eq.discover(data, knowledge=knowledge, method=method, types=types))

    def discover_via_cli(data, knowledge=None, types=None):
        write_table(tmp_path / "data.csv", data)
        (tmp_path / "known.json").write_text(json.dumps(knowledge or {}))
        options = [f"--type={name}={kind}" for name, kind in (types or {}).items()]
        options += ["--knowledge", tmp_path / "known.json", "--method", method, "--json"]
        cli_result = cli("discover", tmp_path / "data.csv", *options)
        if cli_result.status == 2:
            assert not cli_result.out
            raise eq.InputError(cli_result.err)
        return cli_result.json

    return discover_via_api if request.param == "python" else discover_via_cli


@pytest.mark.parametrize("factor", [0.5, 1.0])
def test_proportional_column_is_excluded(discover, factor):
    data = simulate_chain()
    record = discover(data | {"Z2": factor * data["Z"]})
    assert list(record["set_aside"]) == ["Z2"] and " Z" in record["set_aside"]["Z2"]
    assert get_skeleton(record) == CHAIN_SKELETON


def test_linearly_dependent_columns_are_excluded(discover):
    a, b = draw_orthogonal_noise(2)
    assert "A, B" in discover({"A": a, "B": b, "total": a + b})["set_aside"]["total"]
    dummies = {f"is_{level}": 1 * (np.arange(ROW_COUNT) % 3 == level) for level in range(3)}
    assert "is_0, is_1" in discover(dummies | {"A": a})["set_aside"]["is_2"]


def test_constant_columns_are_excluded(discover):
    nearly_constant = -0.087 * np.arange(1, ROW_COUNT + 1) / np.arange(1, ROW_COUNT + 1)
    record = discover(
        simulate_chain()
        | {"flat": np.full(ROW_COUNT, -0.087), "nearly": nearly_constant, "t": ["a"] * ROW_COUNT}
    )
    assert record["set_aside"] == dict.fromkeys(["flat", "nearly", "t"], str(ConstantColumn()))
    assert get_skeleton(record) == CHAIN_SKELETON


def test_identifier_and_metadata_columns_are_excluded(discover):
    row_indices = np.arange(ROW_COUNT)
    metadata_columns = {
        "n": row_indices,
        "patient_id": row_indices * 7 + 1000,
        "comment": [f"seen by nurse {i}" for i in row_indices],
        "when": row_indices.astype("M8[D]").astype(str),
        "school": row_indices // 20,
    }
    record = discover(simulate_chain() | metadata_columns)
    assert set(record["set_aside"]) == set(metadata_columns)
    assert 'group="school"' in record["set_aside"]["school"]
    assert get_skeleton(record) == CHAIN_SKELETON


def test_sparse_column_is_excluded_without_dropping_rows(discover):
    data = simulate_chain()
    data["X"] = ["", "NA", "n/a", "inf", *data["X"][4:].tolist()]
    data["rare"] = np.where(np.arange(ROW_COUNT) < 25, draw_orthogonal_noise(1, seed=1)[0], np.nan)
    record = discover(data)
    assert "575" in record["set_aside"]["rare"]
    assert record["rows"] >= ROW_COUNT - 4
    assert any(note.startswith("4 ") and "X" in note for note in record["notes"])
    assert get_skeleton(record) == CHAIN_SKELETON


def test_mixed_types_map_to_single_node_per_column(discover):
    x, y, z, w = draw_orthogonal_noise(4)
    data = {
        "dose": x,
        "band": np.array(["low", "mid", "high"])[np.digitize(x + y, [-0.7, 0.7])],
        "well": z > 0,
        "rating": np.digitize(w, [-1, 0, 1]),
    }
    record = discover(data)
    ordinal = dict.fromkeys(["band", "rating"], "ordinal")
    assert record["types"] == {"dose": "continuous", "well": "categorical"} | ordinal
    assert record["nodes"] == sorted(data)
    assert get_skeleton(record) == {frozenset(["dose", "band"])}
    assert discover(data, types={"rating": "continuous"})["types"]["rating"] == "continuous"


def test_discover_handles_extreme_table_shapes(discover):
    values = np.random.default_rng(0).normal(size=(60, 30))
    values[1] = values[0] + 0.1 * values[1]
    wide_record = discover({f"V{v}": column for v, column in enumerate(values)})
    assert len(wide_record["nodes"]) == 60
    assert frozenset(["V0", "V1"]) in get_skeleton(wide_record)
    assert len(wide_record["edges"]) < 30
    assert discover(dict(zip("ABC", draw_orthogonal_noise(3, row_count=10))))["edges"] == []
    assert parse_record_graph(discover({"A": draw_orthogonal_noise(1)[0]})) == eq.Graph(["A"])
    with pytest.raises(eq.InputError, match=r"\b4\b"):
        discover(dict(zip("AB", draw_orthogonal_noise(2, row_count=4))))


def test_graph_is_invariant_to_order_and_units(discover):
    data, rng = simulate(random_dag(9, 3, 0), 300).data, np.random.default_rng(0)
    row_indices = rng.permutation(300)
    transformed_data = {
        name: data[name][row_indices] * 10.0 ** rng.integers(-4, 9) + 3 for name in reversed(data)
    }
    assert parse_record_graph(discover(data)) == parse_record_graph(discover(transformed_data))


def test_graph_is_invariant_to_hash_seed_and_threads(tmp_path):
    write_table(tmp_path / "data.csv", simulate(random_dag(12, 3, 1), 200).data)
    script = (
        "import sys, equiclass as eq\n"
        f"for method in {METHODS}:\n"
        "    print(eq.discover(sys.argv[1], method=method, threads=int(sys.argv[2])).graph)"
    )
    first_output, second_output = (
        subprocess.check_output(
            [sys.executable, "-c", script, tmp_path / "data.csv", seed_and_threads],
            env=os.environ | {"PYTHONHASHSEED": seed_and_threads},
        )
        for seed_and_threads in "13"
    )
    assert b"->" in first_output
    assert first_output == second_output


def test_empty_graph_exports_all_nodes(discover):
    names = ["alpha", "beta", "gamma", "delta"]
    graph = parse_record_graph(discover(dict(zip(names, draw_orthogonal_noise(4)))))
    assert graph == eq.Graph(names)
    for format in eq.formats.files.WRITERS:
        assert all(name in eq.formats.graph_text(graph, format) for name in names)


def test_memory_scales_with_observed_parent_configurations(discover):
    """A dense contingency table for the child would have 8 ** 13 cells."""
    rng = np.random.default_rng(0)
    data = {f"P{i}": rng.integers(0, 8, ROW_COUNT) for i in range(12)}
    required = {"required": [[parent, "child"] for parent in data]}
    data["child"] = np.maximum(data["P0"], data["P1"])
    discover(data, required)  # exclude compilation from the measurement
    tracemalloc.start()
    try:
        record = discover(data, required)
        max_traced_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(parse_record_graph(record).parents("child")) == 12
    assert max_traced_bytes < 200e6


def test_forbidden_edge_creates_no_collider(discover, method):
    record = discover(simulate_chain(), {"forbidden": [["X", "Z"], ["Z", "X"]]})
    assert get_skeleton(record) == CHAIN_SKELETON
    assert {edge["type"] for edge in record["edges"]} == {
        "nondirected" if method == "fci" else "undirected"
    }


def test_required_edge_leaves_remaining_edges_unchanged(discover):
    x, y, z, a, b = draw_orthogonal_noise(5)
    data = {"X": x, "Y": y, "Z": x + y + z, "A": a, "B": b}
    unconstrained, constrained = (
        parse_record_graph(discover(data, knowledge))
        for knowledge in ({}, {"required": [["A", "B"]]})
    )
    assert len(unconstrained.edges) == 2
    assert set(constrained.edges) == {*unconstrained.edges, ("A", "B", "directed")}


def test_middle_tier_mediator_separates_endpoints(discover):
    assert (
        get_skeleton(discover(simulate_chain(), {"tiers": [["X"], ["Y"], ["Z"]]})) == CHAIN_SKELETON
    )


def test_invalid_knowledge_raises_specific_error(discover):
    data = dict(zip(["income", "health"], draw_orthogonal_noise(2)))
    with pytest.raises(eq.InputError, match=r"'incme'.*'income'"):
        discover(data, {"required": [["incme", "health"]]})
    with pytest.raises(eq.InputError, match="income -> health is required, but"):
        discover(data, {"required": [["income", "health"]], "tiers": [["health"], ["income"]]})


@pytest.mark.parametrize("method", ["pc"])
def test_collider_conflict_yields_valid_class_and_note(discover):
    """A hidden cause of B and C makes both colliders, which no DAG on the columns allows."""
    a, b, c, d, hidden = draw_orthogonal_noise(5)
    record = discover({"A": a, "B": a + hidden + b, "C": d + hidden + c, "D": d})
    assert get_skeleton(record) == set(map(frozenset, ["AB", "BC", "CD"]))
    assert int(record["class_size"]) >= 1
    assert eq.EquivalenceClass(parse_record_graph(record)).size >= 1
    assert any("conflict" in note.lower() for note in record["notes"])


@pytest.mark.parametrize("label", ["group", "experiment"])
def test_degenerate_columns_are_excluded_with_labelled_rows(label):
    a, b = draw_orthogonal_noise(5)[3:]
    data = simulate_chain() | {
        "A": a,
        "B": b,
        "flat": np.full(ROW_COUNT, -0.087),
        "n": np.arange(ROW_COUNT),
    }
    data |= {"Z2": 0.5 * data["Z"], "day": np.arange(ROW_COUNT) % (30 if label == "group" else 2)}
    data["X"] = np.where(np.arange(ROW_COUNT) < 3, np.nan, data["X"])
    knowledge = {"required": [["A", "B"]], "forbidden": [["X", "Z"], ["Z", "X"]]}
    result = eq.discover(data, knowledge=knowledge, **{label: "day"})
    assert set(result.data.set_aside) == {"flat", "n", "Z2"}
    assert result.graph == eq.Graph.parse("A -> B; X -- Y -- Z")
    shuffled = {name: data[name][::-1] for name in reversed(data)}
    assert eq.discover(shuffled, knowledge=knowledge, **{label: "day"}).graph == result.graph
    with pytest.raises(eq.InputError, match="Did you mean 'A'"):
        eq.discover(data, knowledge={"required": [["a", "B"]]}, **{label: "day"})


def test_class_returns_unique_extension(cli):
    text, extension = "A -> B <- C; B -- D", eq.Graph.parse("A -> B <- C; B -> D")
    assert list(eq.EquivalenceClass(eq.Graph.parse(text))) == [extension]
    assert eq.Graph.parse(cli("class", text, "--extension").out) == extension


def test_observational_rejects_uncompelled_edge(cli):
    single_edge_dag = eq.Graph.parse("A -> B")
    assert eq.EquivalenceClass.of(single_edge_dag).graph == eq.Graph.parse("A -- B")
    assert eq.EquivalenceClass.of(single_edge_dag, interventions=[{"A"}]).graph == single_edge_dag
    cli_result = cli("class", "A -> B", "--observational")
    assert cli_result.status == 2
    assert "A -> B" in cli_result.err
    assert cli("class", "A -> B", "--do", "A", "--json").json["class_size"] == "1"


def test_cycle_error_lists_nodes(cli):
    with pytest.raises(eq.InputError, match="A -> B -> C -> A"):
        eq.read_graph("D -> A -> B -> C -> A")
    for command in ("class", "convert", "plan"):
        cli_result = cli(command, "D -> A -> B -> C -> A")
        assert (cli_result.status, "A -> B -> C -> A" in cli_result.err) == (2, True)


def test_empty_adjustment_set_differs_from_no_valid_set(cli):
    unconfounded, confounded = "X -> Y", "X -> Y; X <-> Y"
    assert [
        list(adjustment_set) for adjustment_set in eq.adjustment_sets(unconfounded, "X", "Y")
    ] == [[]]
    assert not list(eq.adjustment_sets(confounded, "X", "Y"))
    assert "needed" in cli("effect", unconfounded, "X", "Y", "--sets").out
    assert "needed" not in cli("effect", confounded, "X", "Y", "--sets").out
