"""Cleaning removes invalid cells and rows, and preserves valid ones that resemble them."""

import json

import numpy as np
import pandas as pd
import pytest

import equiclass as eq
from equiclass.simulate import simulate
from equiclass.tables import messages
from equiclass.tables.prepare import read_table

a, b, e, u = np.random.default_rng(0).normal(size=(4, 1000))
CLEAN_FRAME = pd.DataFrame({"A": a, "B": b, "C": a + b + e, "D": 2 * (a + b + e) + u})
TRUE_GRAPH = eq.Graph.parse("A -> C <- B; C -> D")


def replace_cells(frame, row_indices, value, column="C"):
    frame = pd.DataFrame(frame).copy()
    frame.loc[frame.index[row_indices], column] = value
    return frame


def list_missing_cells(table):
    return [(table.names[v], row) for v, row in np.argwhere(np.isnan(table.values)).tolist()]


@pytest.mark.parametrize(
    ("row_indices", "value", "expected_note"),
    [([16], 1e6, messages.MaskedOutliers((("C", 16, 1e6),)))]
    + [
        (slice(0, None, 50), code, messages.MaskedSentinels((("C", (code,)),)))
        for code in (-99, 999, -999, 9999)
    ],
)
def test_discover_masks_outliers_and_sentinels(row_indices, value, expected_note):
    result = eq.discover(replace_cells(CLEAN_FRAME, row_indices, value))
    assert result.equivalence_class.graph == TRUE_GRAPH
    estimate = max(result.effect("C", "D").possibilities, key=lambda estimate: estimate.weight)
    assert estimate.weight > 0.9 and estimate.value == pytest.approx(2, abs=0.06)
    assert expected_note in result.table.notes
    assert str(expected_note) in result.notes


@pytest.mark.parametrize("seed", range(3))
def test_cleaning_masks_within_group_outlier(seed):
    labels = np.random.default_rng(seed).integers(0, 20, 1000)
    shifts = np.random.default_rng(seed).normal(size=20)[labels]
    data = replace_cells(CLEAN_FRAME.assign(C=CLEAN_FRAME.C + shifts, label=labels), [5], 30)
    for option in ("group", "experiment", "time"):
        assert list_missing_cells(read_table(data, **{option: "label"})) == [("C", 5)]


@pytest.mark.parametrize("row_count", [30, 1000, 50_000])
def test_cleaning_preserves_heavy_tails(row_count):
    rng = np.random.default_rng(0)
    heavy_tailed_data = {
        "income": rng.lognormal(10, 1.5, row_count),
        "size": rng.pareto(1, row_count),
        "return": rng.standard_t(2, row_count),
        "visits": rng.negative_binomial(0.3, 0.02, row_count),
        "claim": rng.lognormal(0, 2, row_count) * (rng.random(row_count) < 0.1),
    }
    assert not read_table(heavy_tailed_data).has_missing_values


def test_cleaning_preserves_rare_treatment_effect():
    treated = np.arange(1000) < 4
    data = CLEAN_FRAME.assign(C=CLEAN_FRAME.C + 100 * treated, treated=treated)
    assert not read_table(data).has_missing_values


@pytest.mark.parametrize(
    ("rows", "value", "is_masked"),
    [
        (np.arange(1, 160, 8), 2000, False),
        (np.arange(1, 140, 7), 2000, True),
        (np.arange(1, 160, 8), 8888, True),
        (np.arange(1, 160, 8), -2000, True),
    ],
    ids=["one_arm", "both_arms", "code", "negative"],
)
def test_cleaning_preserves_outliers_that_depend_on_their_rows(rows, value, is_masked):
    order = np.random.default_rng(0).gamma(2, 20, 5000)
    order[rows] = value
    table = read_table({"arm": np.arange(5000) % 2, "order": order})
    assert list_missing_cells(table) == [("order", row) for row in rows if is_masked]
    assert bool(table.removed_cells) == ("outliers" in table.applied_rules) == is_masked


def test_cleaning_masks_consecutive_outliers_in_trending_table():
    data = replace_cells(CLEAN_FRAME.assign(trend=np.arange(1000) + a), slice(990, 995), 500)
    assert list_missing_cells(read_table(data)) == [("C", row) for row in range(990, 995)]


def test_cleaning_preserves_sentinel_that_another_column_predicts():
    rng = np.random.default_rng(0)
    price = np.where(np.arange(1000) % 20, rng.integers(5, 40, 1000), 99)
    assert not read_table({"price": price, "tax": 0.2 * price + 0.3 * a}).has_missing_values
    is_masked = np.isnan(read_table({"price": price, "tax": a + 3 * (price == 99)}).values[0])
    np.testing.assert_array_equal(is_masked, price == 99)


@pytest.mark.parametrize(
    ("values", "sentinels"),
    [
        ([*range(18, 91), 99], []),
        ([92, 95, 99], []),
        ([-1, 0, 1], []),
        ([*range(-99, 100, 9)], []),
        ([*range(18, 91), 999], [999]),
        ([1, 2, 3, 4, 5, 98, 99], [98, 99]),
        ([-9, -8, *range(0, 90_000, 1000)], [-9, -8]),
        ([0, 9, 29, 99], []),
        ([0, 49, 199, 999], []),
        ([0, 9, 29, 99, 9999], [9999]),
        ([1, 2, 99], [99]),
        ([*range(11), 99], [99]),
        ([-99.9, 3.5, 7.1, 12.25], [-99.9]),
    ],
)
def test_cleaning_masks_only_separated_sentinels(values, sentinels):
    column = np.resize(values, 1000)
    table = read_table({"x": column, "y": a})
    np.testing.assert_array_equal(np.isnan(table.values[0]), np.isin(column, sentinels))


@pytest.mark.parametrize("label_column", [None, "name", "A"])
@pytest.mark.parametrize(
    "statistics", [["sum"], ["mean"], ["sum", "mean"], ["mean", "std", "max", "sum"]]
)
def test_cleaning_drops_footer_totals(statistics, label_column, tmp_path):
    footer = CLEAN_FRAME.agg(statistics).round(3)
    if label_column:
        footer[label_column] = [
            {"sum": "Total", "mean": "Average"}.get(statistic, statistic)
            for statistic in statistics
        ]
    pd.concat([CLEAN_FRAME, footer]).to_csv(tmp_path / "data.csv", index=False)
    for data in (tmp_path / "data.csv", pd.concat([CLEAN_FRAME, footer])):
        table = read_table(data)
        np.testing.assert_array_equal(table.values, CLEAN_FRAME.to_numpy().T)
        assert table.notes[0] == messages.DroppedRows(len(statistics), "totals")


def test_cleaning_preserves_last_row_near_mean():
    ratings = np.random.default_rng(0).integers(1, 6, (200, 6))
    assert read_table(np.vstack([ratings, [3] * 6])).row_count == 201


@pytest.mark.parametrize("repeat_counts", [3, 5, np.random.default_rng(0).integers(1, 6, 1000)])
def test_cleaning_drops_duplicate_rows(repeat_counts):
    data = CLEAN_FRAME.round(2).loc[CLEAN_FRAME.index.repeat(repeat_counts)]
    table = read_table(data)
    np.testing.assert_array_equal(table.values, CLEAN_FRAME.round(2).to_numpy().T)
    assert table.notes[0] == messages.DroppedRows(len(data) - 1000, "duplicates")


@pytest.mark.parametrize("column_count", [2, 5, 12, 30])
def test_cleaning_preserves_categorical_ties(column_count):
    dag = eq.Graph.parse(" -> ".join(f"x{i}" for i in range(column_count)))
    data = pd.DataFrame(simulate(dag, 5000, "categorical").data)
    assert read_table(data).row_count == 5000
    if column_count > 2:
        assert read_table(pd.concat([data] * 3)).row_count == 5000


def test_cleaning_preserves_factorial_and_rounding_ties():
    design = np.indices((3, 4, 2)).reshape(3, -1).T.repeat(4, axis=0)
    inches = (70 + 5 * a).round()
    for data in (design, CLEAN_FRAME.round().to_numpy(), np.c_[inches, (2.54 * inches).round()]):
        assert read_table(data).row_count == len(data)


FRAME_BY_RULE = {
    "outliers": replace_cells(CLEAN_FRAME, [3], 1e6),
    "codes": replace_cells(CLEAN_FRAME.assign(E=a.round().clip(-1, 1)), slice(0, 40), 99, "E"),
    "duplicates": pd.concat([CLEAN_FRAME] * 2),
    "totals": pd.concat([CLEAN_FRAME, CLEAN_FRAME.agg(["mean"])]),
}


@pytest.mark.parametrize("rule", FRAME_BY_RULE)
def test_keep_option_disables_cleaning_rule(rule):
    assert read_table(FRAME_BY_RULE[rule]).applied_rules == {rule}
    table = read_table(FRAME_BY_RULE[rule], reading={"keep": rule})
    assert table.row_count == len(FRAME_BY_RULE[rule])
    assert not table.has_missing_values
    assert not table.applied_rules


@pytest.mark.parametrize("keep", [(), "all"])
@pytest.mark.parametrize("rule", FRAME_BY_RULE)
def test_load_reapplies_saved_cleaning_rules(rule, keep, tmp_path):
    result = eq.discover(FRAME_BY_RULE[rule], reading={"keep": keep})
    path = tmp_path / "result.json"
    result.save(path)
    if keep:  # as version 0.2.0 wrote it
        record = json.loads(path.read_text())
        del record["saved"]["data"]["cleaned"]
        path.write_text(json.dumps(record))
    np.testing.assert_array_equal(
        eq.load(path, FRAME_BY_RULE[rule]).table.values, result.table.values
    )


def test_read_table_raises_only_input_error_on_special_floats():
    rng, outcomes = np.random.default_rng(0), set()
    special_values = [0, 1, -9, 99, 999, 2.5, np.nan, np.inf, 1e308, -1e308, 1e-320]
    for _ in range(300):
        values = rng.choice(special_values, (rng.choice([0, 3, 9, 40]), rng.integers(1, 4)))
        try:
            outcomes.add(bool(read_table(values, group=rng.choice([None, "X0"])).row_count))
        except eq.InputError:
            outcomes.add(False)
    assert outcomes == {True, False}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fractional_sentinel_is_masked_in_any_precision(dtype):
    values = np.random.default_rng(0).normal(50, 10, 400)
    values[::20] = 999.9
    table = read_table({"A": values.astype(dtype)})
    np.testing.assert_array_equal(np.isnan(table.values[0]), values > 999)


def test_expanded_frequency_table_keeps_all_rows():
    rng = np.random.default_rng(0)
    rows = np.indices((2, 3, 2, 3)).reshape(4, -1).T.repeat(10 * rng.integers(1, 9, 36), axis=0)
    for data in (rows, rng.permutation(rows)):
        assert read_table(data).row_count == len(rows)


def test_column_named_by_knowledge_is_used():
    rng = np.random.default_rng(0)
    dose = rng.permutation(30) + 1
    data = {"dose": dose, "response": dose + rng.normal(size=30)}
    result = eq.discover(data, knowledge={"tiers": ["dose", "response"]})
    assert result.graph.directed == {("dose", "response")}
