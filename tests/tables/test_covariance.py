import json

import numpy as np
import pandas as pd
import pytest

import equiclass as eq

a, b, e, u = np.random.default_rng(0).normal(size=(4, 1000))
FRAME = pd.DataFrame({"D": 2 * (a + b + e) + u, "A": a, "C": a + b + e, "B": b})
TRUE_GRAPH = eq.Graph.parse("A -> C <- B; C -> D")
READ_OPTIONS = {"sample_size": 1000}


@pytest.fixture(params=["frame", "csv", "rows in another order", "triangle"])
def matrix(request, tmp_path):
    covariance, path = FRAME.cov(), tmp_path / "matrix.csv"
    if request.param == "triangle":
        covariance = covariance.where(np.tri(4, dtype=bool))
    (covariance.sort_index() if "order" in request.param else covariance).to_csv(path)
    return covariance if request.param == "frame" else path


@pytest.mark.parametrize("columns", [None, ["A", "C"]])
def test_covariance_matrix_requires_sample_size(matrix, columns):
    with pytest.raises(eq.InputError) as error:
        eq.discover(matrix, columns)
    assert error.value.parameter == "sample_size"


@pytest.mark.parametrize("method", ["auto", "pc"])
def test_covariance_matrix_recovers_graph_and_effect(matrix, method):
    result = eq.discover(matrix, method=method, reading=READ_OPTIONS)
    assert (result.equivalence_class.graph, result.data.rows) == (TRUE_GRAPH, 1000)
    assert result.effect("C", "D").possibilities[0].value == pytest.approx(2, abs=0.05)
    effect = eq.effect(TRUE_GRAPH, matrix, "C", "D", reading=READ_OPTIONS)
    assert effect.mean == pytest.approx(2, abs=0.05)


def test_tetrad_covariance_file_supplies_sample_size(cli, tmp_path):
    rows = ["\t".join(map(str, row[: i + 1])) for i, row in enumerate(FRAME.cov().to_numpy())]
    path, result_path = tmp_path / "covariance.txt", tmp_path / "result.json"
    path.write_text("\n".join(["1000", "\t".join(FRAME), *rows, ""]))
    outcome = cli("discover", path, "--save", result_path, "--report", tmp_path / "report.html")
    assert outcome.status == 0
    for data in (None, path):
        effect = eq.load(result_path, data).effect("C", "D")
        assert effect.possibilities[0].value == pytest.approx(2, abs=0.05)
    record = json.loads(result_path.read_text())
    record["saved"]["moments"] = []
    result_path.write_text(json.dumps(record))
    assert "damaged" in cli("effect", result_path, "C", "D").err


def test_load_restores_matrix_read_as_rows(tmp_path):
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(10, 30)))
    eq.discover(matrix, reading={"sample_size": 0}).save(tmp_path / "result.json")
    np.testing.assert_array_equal(eq.load(tmp_path / "result.json", matrix).table.values, matrix.T)


def test_row_based_operations_reject_covariance_matrix():
    with pytest.raises(eq.InputError, match="needs the rows"):
        eq.discover(FRAME.corr(), model="rank", reading=READ_OPTIONS)
    with pytest.raises(eq.InputError, match="needs the rows"):
        eq.discover(FRAME.corr(), reading=READ_OPTIONS).stability(5)


def test_discover_rejects_invalid_covariance_matrix():
    with pytest.raises(eq.InputError, match="positive semidefinite"):
        eq.discover([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], reading=READ_OPTIONS)
    with pytest.raises(eq.InputError) as error:
        eq.discover(FRAME, reading=READ_OPTIONS)
    assert (error.value.parameter, error.value.value) == ("sample_size", 1000)
