from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from equiclass.errors import InputError, TooLargeError
from equiclass.tables import messages
from equiclass.tables.prepare import read_table

ROW_COUNT = 600
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=ROW_COUNT)


def draw_integers(low, high):
    return RNG.integers(low, high, ROW_COUNT)


def classify_column(name, column, **options):
    table = read_table({"noise": NOISE, name: column}, **options)
    return table.types.get(name) or type(table.excluded_columns[name])


@pytest.mark.parametrize(
    ("name", "column", "expected"),
    [
        ("age", draw_integers(18, 90), "continuous"),
        ("NO", draw_integers(0, 90), "continuous"),
        ("price_index", draw_integers(80, 130), "continuous"),
        ("share", [f"{x:.1f}%" for x in NOISE], "continuous"),
        ("incomplete", [None, *NOISE[1:]], "continuous"),
        ("wait", draw_integers(0, 900).astype("m8[s]"), "continuous"),
        ("smoker", draw_integers(0, 2) > 0, "categorical"),
        ("children", RNG.choice(["0", "1", "2", "3+"], ROW_COUNT), "ordinal"),
        ("t", RNG.permutation(ROW_COUNT), messages.RowNumber),
        ("user_id", RNG.permutation(10**4)[:ROW_COUNT], messages.RowNumber),
        ("remark", [f"case {i}" for i in range(ROW_COUNT)], messages.FreeText),
        ("seen", np.arange(ROW_COUNT).astype("M8[D]"), messages.DateColumn),
        ("seen", [f"{1 + i % 28}/1/2024" for i in range(ROW_COUNT)], messages.GroupLike),
        ("timestamp", 1.7e9 + NOISE, messages.DateColumn),
        ("school", draw_integers(0, 40), messages.GroupLike),
        ("family", ["7A", *map(str, draw_integers(0, 90)[1:])], messages.GroupLike),
        ("town", [f"t{i}" for i in draw_integers(0, 90)], messages.GroupLike),
        ("blank", [""] * ROW_COUNT, messages.EmptyColumn),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_table_infers_column_type(name, column, expected):
    assert classify_column(name, column) == expected


def test_numeric_levels_add_note_and_allow_override():
    data = {"noise": NOISE, "rating": draw_integers(1, 6)}
    table = read_table(data)
    assert table.levels["rating"] == ("1", "2", "3", "4", "5")
    assert table.notes == (messages.InferredOrdinal(("rating",)),)
    table = read_table(data | {"rating": ["x", *data["rating"][1:]]})
    assert table.notes == (messages.TextAmongNumbers("rating", "x"),)
    assert not read_table(data, types={"rating": "continuous"}).levels
    assert classify_column("t", np.arange(ROW_COUNT), types={"t": "continuous"}) == "continuous"


@pytest.mark.parametrize("template", ["({:.2f})", "<{:.2f}"])
def test_read_table_rejects_decorated_numbers(template):
    with pytest.raises(InputError) as error:
        classify_column("mass", [template.format(x) for x in draw_integers(0, 30) / 4])
    assert (error.value.parameter, error.value.value) == ("data", "mass")


AMOUNTS = (NOISE * 900).round(2)


@pytest.mark.parametrize(
    ("positive_template", "negative_template"),
    [
        ("R$ {:.2f}", "-R$ {:.2f}"),
        ("CHF {:_.2f}", "CHF -{:_.2f}"),
        ("{:,.2f}", "({:,.2f})"),
        ("${:,.2f}", "(${:,.2f})"),
        ("$ {:,.2f}", "$ ({:,.2f})"),
        ("{:.2f}", "{:.2f}-"),
        ("{:.2f} zł", "-{:.2f} zł"),
        ("{:.2f} kg", "-{:.2f} kg"),
    ],
)
def test_read_table_parses_currencies_and_units(read_cells, positive_template, negative_template):
    cells = [
        (negative_template if x < 0 else positive_template).format(abs(x)).replace("_", "'")
        for x in AMOUNTS
    ]
    np.testing.assert_array_equal(read_cells(cells).values[1], AMOUNTS)


def test_read_table_rejects_mixed_currencies(read_cells):
    with pytest.raises(InputError) as error:
        read_cells([f"{'CHF' if x < 0 else 'EUR'} {abs(x):.2f}" for x in AMOUNTS])
    assert (error.value.parameter, error.value.value) == ("data", "x")


@pytest.mark.parametrize("template", ["{:%H:%M}", "{:%H:%M:%S}", "{:%I:%M %p}"])
def test_read_table_parses_times(read_cells, template):
    minutes = draw_integers(0, 24 * 60)
    table = read_cells([template.format(time(*divmod(minute, 60))) for minute in minutes])
    np.testing.assert_allclose(table.values[1], minutes / 60)
    assert table.notes == (messages.ParsedTimes(("x",)),)


def test_comma_among_integers_is_thousands_separator(read_cells):
    counts = draw_integers(300, 2500)
    np.testing.assert_array_equal(read_cells([f"{n:,}" for n in counts]).values[1], counts)


def test_asterisk_is_missing_except_in_ratings(read_cells):
    assert read_cells(["0", "1", "*"]).levels["x"] == ("0", "1")
    assert read_cells(["a", "b", "*"]).levels["x"] == ("a", "b")
    assert len(read_cells(["*", "**", "***"]).levels["x"]) == 3


def test_requested_column_is_not_excluded():
    data = {"noise": NOISE, "school": draw_integers(6, 20)}
    table, reason = read_table(data, list(data)), messages.GroupLike("school", 14, False)
    assert table.types["school"] == "continuous"
    assert table.notes == (messages.RequestedNonVariable("school", reason),)
    assert read_table(data).excluded_columns == {"school": reason}
    assert classify_column("schoolidk", draw_integers(1, 80)) is messages.GroupLike


def test_repeated_dates_are_group_like():
    table = read_table({"noise": NOISE, "seen": ["1/1/2024", "2/1/2024", "3/1/2024"] * 200})
    assert table.excluded_columns == {"seen": messages.GroupLike("seen", 3, False, is_date=True)}
    assert len(table.group_like_columns) == 1


def test_pandas_index_column_is_excluded(tmp_path):
    frame = pd.DataFrame({"noise": NOISE})[NOISE > 0]
    frame.to_parquet(tmp_path / "part.parquet")
    for data in (pa.table(frame), tmp_path / "part.parquet"):
        assert read_table(data).names == ("noise",)


def test_types_must_be_mapping():
    with pytest.raises(InputError) as error:
        classify_column("x", NOISE, types="continuous")
    assert (error.value.parameter, error.value.value) == ("types", "continuous")


def test_integer_codes_in_categorical_table_are_discrete():
    categorical_data = {f"c{i}": draw_integers(0, 3) for i in range(6)}
    table = read_table(
        categorical_data
        | {"codes": draw_integers(0, 21), "text": [f"s{i}" for i in draw_integers(0, 67)]}
    )
    assert table.level_counts.all()
    assert len(table.names) == 8
    table = read_table(categorical_data | {"age": draw_integers(18, 90)})
    assert table.types["age"] == "continuous"


def test_rank_columns_are_not_row_counters():
    assert not read_table(RNG.normal(size=(ROW_COUNT, 4)).argsort(0)).excluded_columns


def test_categorical_dtype_is_preserved():
    frame = pd.DataFrame({"noise": NOISE, "code": pd.Categorical(draw_integers(100, 170))})
    assert len(read_table(frame).levels["code"]) == 70


def test_frame_libraries_give_equal_tables():
    data = {
        "x": NOISE,
        "n": [None, *draw_integers(0, 99)[1:].tolist()],
        "s": ["a", "b", None] * 200,
    }
    data["b"] = [True, None, False] * 200
    expected = read_table(data)
    for frame in (pd.DataFrame(data).convert_dtypes(), pl.DataFrame(data), pa.table(data)):
        table = read_table(frame)
        assert table.levels == expected.levels
        np.testing.assert_array_equal(table.values, expected.values)


def test_case_variant_labels_add_note():
    table = read_table({"noise": NOISE, "side": ["north", "south", "North"] * 200})
    assert table.notes == (messages.SimilarLabels("side", ("North", "north")),)


def test_read_table_rejects_too_many_levels():
    with pytest.raises(TooLargeError, match="255"):
        classify_column("x", NOISE, types={"x": "categorical"})


@pytest.fixture(params=["dict", "csv", "parquet"])
def read_cells(request, tmp_path):
    def read_column(cells, **options):
        data = {"noise": NOISE, "x": (cells * ROW_COUNT)[:ROW_COUNT]}
        if request.param == "dict":
            return read_table(data, **options)
        path = tmp_path / f"data.{request.param}"
        getattr(pd.DataFrame(data), f"to_{request.param}")(path, index=False)
        return read_table(path, **options)

    return read_column


@pytest.mark.parametrize(
    "cells", ["EU NA AS", "NA EMEA APAC", "ZA NA BW", "None Mild Severe", "None 1 2", "- +"]
)
def test_category_resembling_missing_token_is_preserved(read_cells, cells):
    table = read_cells(cells.split())
    assert set(table.levels["x"]) == set(cells.split())
    assert not table.has_missing_values
    assert ("NA" in cells) == (messages.RegionCodeNa(("x",)) in table.notes)


@pytest.mark.parametrize("cells", ["NA yes no", "NA YES NO", "NA AA AG", "n/a EU US", "None 0 1"])
def test_missing_token_is_reported_in_notes(read_cells, cells):
    token, *levels = cells.split()
    table = read_cells([token, *levels])
    assert set(table.levels["x"]) == set(levels)
    assert np.isnan(table.values).sum() == ROW_COUNT / 3
    [note] = [note for note in table.notes if isinstance(note, messages.MissingTokens)]
    assert (note.tokens, note.columns) == ((token,), ("x",))


def test_missing_option_sets_tokens_and_sentinels(read_cells):
    table = read_cells(["N/A", "yes", "no", ""], reading={"missing": [""]})
    assert table.levels["x"] == ("N/A", "no", "yes")
    assert read_cells(["NA", "WT", "KO"], reading={"missing": "NA"}).levels["x"] == ("KO", "WT")
    for cells in ([-999, 1, 2], ["-999", "1", "2", "NA"]):
        assert read_cells(cells, reading={"missing": -999}).levels["x"] == ("1", "2")
    assert read_cells(["-9", "NA", "a", "b"], reading={"missing": -9}).levels["x"] == ("a", "b")


def test_group_labelled_na_retains_rows(read_cells):
    table = read_cells(["NA", "DE", "US"], group="x")
    assert (table.row_count, table.groups.labels) == (ROW_COUNT, ("DE", "NA", "US"))
