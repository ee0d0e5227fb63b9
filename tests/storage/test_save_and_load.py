import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import equiclass as eq
from equiclass.formats.output import write_table
from equiclass.simulate import simulate
from equiclass.views.records import serialize_result

DAG = eq.Graph.parse("A -> B -> C -> E <- D; E -> F")
SAMPLE_PATH = Path(__file__).with_name("saved") / "v1.json"


def simulate_table(kind="continuous"):
    return simulate(DAG, 600, kind).data


def simulate_labelled_table():
    rng, label = np.random.default_rng(0), np.repeat(np.arange(30), 20)
    x = rng.normal(size=600) + rng.normal(size=30)[label]
    return {"x": x, "y": x + rng.normal(size=600), "g": label, "e": np.where(label < 15, "a", "b")}


CASES = {
    "continuous": (simulate_table, {}),
    "categorical": (lambda: simulate_table("categorical"), {}),
    "knowledge": (simulate_table, {"knowledge": {"required": [("A", "B")]}, "seed": 3}),
    "pc": (simulate_table, {"method": "pc"}),
    "fci": (simulate_table, {"method": "fci"}),
    "groups": (simulate_labelled_table, {"group": "g", "columns": ["x", "y"]}),
    "experiments": (
        simulate_labelled_table,
        {"experiment": "e", "targets": {"a": [], "b": ["x"]}, "columns": ["x", "y"]},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_save_load_round_trip_preserves_result(case, tmp_path):
    generate_data, options = CASES[case]
    result, path = eq.discover(generate_data(), **options), tmp_path / "result.json"
    result.stability(4)
    if case != "fci":
        result.effect(*result.graph.nodes[:2])
    result.save(path)
    loaded = eq.load(path)
    assert loaded.table is None and eq.read_graph(path) == result.graph
    for attribute in (
        "options",
        "data",
        "checks",
        "last_stability",
        "kept_effects",
        "fingerprint",
    ):
        assert getattr(loaded, attribute) == getattr(result, attribute)
    assert loaded.fit.graph == result.fit.graph and loaded.fit.details == result.fit.details
    assert case == "fci" or loaded.best_dag == result.best_dag
    assert str(loaded) == str(result)
    assert serialize_result(loaded) == serialize_result(result)
    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == path.read_text()
    assert eq.load(path, generate_data()).stability(4) == result.last_stability


def test_loaded_effect_uses_moments_or_requires_data(tmp_path):
    result, path = (
        eq.discover(simulate_table() | {"F": 50 * simulate_table()["F"]}),
        tmp_path / "result.json",
    )
    result.save(path)
    loaded = eq.load(path)
    assert loaded.effect("B", "F").values == pytest.approx(result.effect("B", "F").values)
    assert loaded.effect("E", "F").interval == pytest.approx(result.effect("E", "F").interval, 0.02)
    with pytest.raises(eq.InputError, match="needs the rows"):
        loaded.stability(5)
    result = eq.discover(simulate_table("categorical"))
    result.save(path)
    with pytest.raises(eq.InputError, match="needs the rows"):
        eq.load(path).effect("E", "F")
    assert eq.load(path, simulate_table("categorical")).effect("E", "F") == result.effect("E", "F")


def test_fingerprint_ignores_row_and_column_order(tmp_path):
    data, path = simulate_table() | {"flat": np.ones(600)}, tmp_path / "result.json"
    eq.discover(data).save(path)
    assert eq.load(path, {name: data[name][::-1] for name in reversed(data)}).table.row_count == 600
    data["C"][5] += 1e-9
    with pytest.raises(eq.InputError, match="not the data"):
        eq.load(path, data)


def test_streamed_table_analysis_uses_all_rows(tmp_path, monkeypatch):
    for name, value in (
        ("files.STREAMING_ROW_THRESHOLD", 10),
        ("files.STREAMING_CELL_THRESHOLD", 10),
    ):
        monkeypatch.setattr(f"equiclass.tables.{name}", value)
    monkeypatch.setattr("equiclass.tables.streaming.SAMPLE_ROW_COUNT", 200)
    data, source, path = simulate(DAG, 5000).data, tmp_path / "data.csv", tmp_path / "result.json"
    write_table(source, data)
    streamed, in_memory = eq.discover(source), eq.discover(data)
    assert streamed.table.values.shape[1] == 200
    assert streamed.checks[:3] == in_memory.checks[:3] and not streamed.checks.warnings
    assert streamed.effect("B", "F").interval == pytest.approx(in_memory.effect("B", "F").interval)
    assert streamed.stability(3) == in_memory.stability(3)
    streamed.save(path)
    assert eq.load(path, source).table.row_count == 5000


def test_load_reads_version_1():
    loaded = eq.load(SAMPLE_PATH)
    assert loaded.graph == eq.Graph.parse("A -> B -> C -> E <- D; E -> F; G -- H")
    assert loaded.equivalence_class.size == 2 and "prior knowledge" in loaded.why("A", "B")
    assert loaded.options.seed == 7 and loaded.data.set_aside == {"flat": "constant"}
    assert loaded.last_stability.replicates == 10 and len(loaded.checks) == 6
    assert loaded.kept_effects[0].weights == (Fraction(1, 2),) * 2
    assert loaded.effect("E", "F").identified


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[:500], "not a saved result"),
        (lambda text: "[1]", "not a saved result"),
        (lambda text: text.replace('"version": 1', '"version": 9'), "version 9"),
        (lambda text: text.replace('"best_dag"', '"other"'), "missing required field `best_dag`"),
        (lambda text: text.replace('"seed": 7', '"seed": 7, "speed": 7'), "unknown field `speed`"),
        (lambda text: text.replace('"rows_read": 600', '"rows_read": "many"'), "damaged"),
    ],
)
def test_load_reports_corrupt_file(corrupt_text, message, tmp_path):
    (tmp_path / "bad.json").write_text(corrupt_text(SAMPLE_PATH.read_text()))
    with pytest.raises(eq.InputError, match=message):
        eq.load(tmp_path / "bad.json")


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    path = tmp_path / "result.json"
    path.write_text('"old"')

    def raise_disk_full(self, text, **options):
        self.write_bytes(text[:10].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", raise_disk_full)
    with pytest.raises(eq.InputError, match="No space"):
        eq.load(SAMPLE_PATH).save(path)
    assert json.loads(path.read_text()) == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("declared_types", [{}, {"dose": "categorical"}])
@pytest.mark.parametrize("levels", [(-1, 0, 1), (0.5, 2.5, 10), ("1.10", "1.20", "1.30")])
def test_load_accepts_data_with_numeric_categories(levels, declared_types, tmp_path):
    data_path, result_path = tmp_path / "data.csv", tmp_path / "result.json"
    write_table(data_path, simulate_table() | {"dose": levels * 200})
    result = eq.discover(data_path, ["A", "B", "dose"], types=declared_types)
    result.save(result_path)
    assert eq.load(result_path, data_path).effect("A", "B") == result.effect("A", "B")
