import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import equiclass as eq
from equiclass.tables.messages import ConstantColumn
from equiclass.tables.ordinal_scales import infer_scale_order
from equiclass.tables.prepare import read_table

RNG = np.random.default_rng(0)
CODES, NOISE = RNG.integers(0, 3, 200), RNG.normal(size=200)
SIZES = ("S", "M", "L")
CELLS = np.array(SIZES)[CODES].tolist()


@pytest.mark.parametrize(
    "scale",
    [
        "Strongly disagree|Disagree|Neither agree nor disagree|Somewhat agree|Strongly agree",
        "never|rarely|sometimes|often|always",
        "None|LOW|MEDIUM|HIGH|VERY_HIGH",
        "None|Mild|Severe",
        "poor|fair|good|very good|excellent",
        "0|1-9|10-24|55+",
        "Under $5,000|$5,000 to $9,999|10-20k|more than 20k",
        "(-1.5, 0.0]|(0.0, 2.5]|(2.5, 10.0]",
        "<1 year|1-2 years|10 years or more",
    ],
)
def test_infer_scale_order_sorts_recognised_scales(scale):
    assert infer_scale_order(sorted(scale.split("|"))) == tuple(scale.split("|"))


@pytest.mark.parametrize(
    "labels", ["red|green|blue", "low|high|unknown", "1a|2b|3c", "Low|low|high"]
)
def test_infer_scale_order_returns_none_for_nominal_labels(labels):
    assert infer_scale_order(labels.split("|")) is None


@pytest.mark.parametrize("use_parquet", [False, True])
@pytest.mark.parametrize("library", ["pandas", "arrow", "polars"])
def test_ordered_dtype_sets_level_order(library, use_parquet, tmp_path):
    data = pd.DataFrame({"size": pd.Categorical(CELLS, ["XS", *SIZES], ordered=True), "y": NOISE})
    write_parquet = data.to_parquet
    if library == "arrow":
        data = pa.table(data)
    elif library == "polars":
        data = pl.DataFrame({"size": pl.Series(CELLS, dtype=pl.Enum(SIZES)), "y": NOISE})
        write_parquet = data.write_parquet
    if use_parquet:
        write_parquet(data := tmp_path / "data.parquet")
    table = read_table(data)
    assert (table.levels["size"], table.declared_ordinal) == (SIZES, {"size"})
    np.testing.assert_array_equal(table.values[0], CODES)
    reduced_table = table.exclude_columns({"size": ConstantColumn()})
    assert not reduced_table.ordinal | reduced_table.declared_ordinal


def test_declared_ordinal_omits_inferred_columns():
    data = {"a": CODES, "b": CODES[::-1], "c": CODES > 0, "d": pd.Categorical(CODES), "e": CELLS}
    table = read_table(pd.DataFrame(data), types={"b": "ordinal", "c": "ordinal", "e": SIZES})
    assert (table.ordinal, table.declared_ordinal) == ({"a", "b", "e"}, {"b", "e"})
    assert table.types["c"] == table.types["d"] == "categorical"


@pytest.mark.parametrize(
    ("declared_type", "expected_message"),
    [("ordinal", "'L', 'M', 'S' in 'size'"), (["S", "M"], "lacks 'L'")],
)
def test_undetermined_level_order_raises_input_error(declared_type, expected_message):
    with pytest.raises(eq.InputError, match=expected_message) as error:
        read_table({"size": CELLS}, types={"size": declared_type})
    assert (error.value.parameter, error.value.value) == ("types", declared_type)


def test_age_and_counts_are_continuous_in_categorical_table():
    categorical_data = {f"c{i}": RNG.integers(0, 3, 200) for i in range(5)}
    table = read_table(
        categorical_data | {"age": RNG.integers(16, 50, 200), "n": RNG.integers(0, 14, 200)}
    )
    assert table.types["age"] == table.types["n"] == "continuous"


def test_load_restores_level_order(tmp_path):
    data = {"size": CELLS, "rating": CODES[::-1], "y": NOISE + CODES}
    result = eq.discover(data, types={"size": SIZES})
    result.save(tmp_path / "result.json")
    table = eq.load(tmp_path / "result.json", data).table
    assert (table.levels["size"], table.types) == (SIZES, result.data.types)
    assert table.declared_ordinal == {"size"}
