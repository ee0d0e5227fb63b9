"""Handling of constant columns, collinear columns and missing values."""

import numpy as np
import pytest

from equiclass.errors import InputError
from equiclass.tables import messages
from equiclass.tables.missing_values import select_complete_cases
from equiclass.tables.prepare import prepare_table, read_table


def read_and_prepare(data):
    return prepare_table(read_table(data))


def build_redundancy_cases(rng, row_count):
    """Return, for each type of redundancy, its columns and the expected excluded column."""
    x, y, z = rng.normal(size=(3, row_count))
    category, *items = rng.integers(3, size=row_count), *rng.choice([1, 2, 3, 5, 8], (4, row_count))
    return {
        "multiple": ({"X": x, "W": 0.5 * x}, "X"),
        "duplicate": ({"a": x, "b": x}, "b"),
        "dummies": ({f"is_{k}": category == k for k in range(3)}, "is_"),
        "total": ({"x": x, "y": y, "z": z, "all": x + y + z}, "all"),
        "total of items": ({f"q{i}": q for i, q in enumerate(items)} | {"all": sum(items)}, "all"),
        "relabelled": ({"a": category, "b": np.array([7, 2, 4])[category]}, "b"),
        "constant": ({"c": np.full(row_count, -0.087)}, "c"),
    }


@pytest.mark.parametrize("missing_fraction", [0, 0.02, 0.25])
@pytest.mark.parametrize("case", build_redundancy_cases(np.random.default_rng(0), 1))
def test_prepare_excludes_redundant_column(case, missing_fraction):
    rng = np.random.default_rng(0)
    data, expected = build_redundancy_cases(rng, 1000)[case]
    data |= {f"noise{i}": rng.normal(size=1000) for i in range(20)}
    data = {
        name: np.where(rng.random(1000) < missing_fraction, np.nan, x) for name, x in data.items()
    }
    (name,) = read_and_prepare(data).excluded_columns
    assert name.startswith(expected)


def test_prepare_retains_rare_incomplete_indicators():
    rng = np.random.default_rng(0)
    indicators = np.where(rng.random((600, 40)) < 0.25, np.nan, rng.random((600, 40)) < 0.05)
    assert not read_and_prepare(indicators).excluded_columns


def test_prepare_excludes_sparse_column_and_retains_rows():
    x, y, z = np.random.default_rng(0).normal(size=(3, 200))
    x[:3], y[5], z[10:] = np.nan, np.inf, np.nan
    table = read_and_prepare({"x": x, "y": y, "z": z, "blank": np.full(200, np.nan)})
    assert table.excluded_columns.keys() == {"z", "blank"}
    assert table.excluded_columns["z"] == messages.SparseColumn(190, 200)
    assert table.row_count == 200
    assert table.notes[-1] == messages.IncompleteRows(4, 200, ("x", "y"))


def test_listwise_deletion_replaces_missing_value_note():
    x, y, z = np.random.default_rng(0).normal(size=(3, 200))
    x[:3], z[80:] = np.nan, np.nan
    table = select_complete_cases(read_and_prepare({"x": x, "y": y, "z": z}))
    assert table.excluded_columns == {"z": messages.SparseColumn(120, 200)}
    assert table.notes == (messages.DroppedRows(3, "incomplete", ("x",)),)
    np.testing.assert_array_equal(table.values, [x[3:], y[3:]])


def test_blank_cells_and_tokens_are_missing_values(tmp_path):
    lines = [f"{a:.3f},{b:.3f}" for a, b in np.random.default_rng(0).normal(size=(40, 2))]
    (tmp_path / "t.csv").write_text("\n".join(["a,b", *lines, "NA,1.5", "2.5,n/a", ",3.5"]))
    table = read_and_prepare(tmp_path / "t.csv")
    assert (table.row_count, np.isnan(table.values).sum(), table.levels) == (43, 3, {})


def test_prepare_rejects_all_missing_table():
    with pytest.raises(InputError, match="usable"):
        read_and_prepare(np.full((30, 3), np.nan))


def test_prepare_detects_small_difference_as_collinear():
    rng = np.random.default_rng(0)
    baseline, after_noise, before_noise, change_noise = rng.normal(size=(4, 500))
    data = {"after": baseline + after_noise / 100, "before": baseline + before_noise / 100}
    change = data["after"] - data["before"]
    [reason] = read_and_prepare(data | {"change": change}).excluded_columns.values()
    assert isinstance(reason, messages.Collinear)
    assert not read_and_prepare(data | {"change": change + change_noise / 1000}).excluded_columns
