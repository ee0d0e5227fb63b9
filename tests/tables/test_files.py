"""Each file variant gives the reference table, or an error that states the cause."""

import gzip
import io
import random
import subprocess
import sys
import tempfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

from equiclass.errors import InputError, TooLargeError
from equiclass.formats.output import write_table
from equiclass.tables import delimited, files, header, messages
from equiclass.tables.inputs import read_source
from equiclass.tables.prepare import read_table
from equiclass.tables.read_options import ReadOptions

ROW_COUNT = 120
RNG = np.random.default_rng(0)
DATA = {
    "größe": RNG.normal(5000, 900, ROW_COUNT).round(2),
    "kind": RNG.choice(["oak", "pine, dwarf", "杉"], ROW_COUNT),
    "x": np.where(np.arange(ROW_COUNT) % 17 == 3, np.nan, RNG.normal(size=ROW_COUNT).round(3)),
}
FRAME = pd.DataFrame(DATA)
CLEAN_CSV = FRAME.to_csv(index=False)
EUROPEAN_CSV = FRAME.to_csv(index=False, sep=";", decimal=",")


def assert_matches_reference(table):
    expected = read_table(DATA)
    assert (table.names, table.levels) == (expected.names, expected.levels)
    np.testing.assert_array_equal(table.values, expected.values)


def write_file(output_directory, text, name="data.csv"):
    (output_directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return output_directory / name


def format_grouped_csv(thousands_separator, decimal_mark):
    formatted = [
        f"{x:,.2f}".translate(str.maketrans(",.", thousands_separator + decimal_mark))
        for x in DATA["größe"]
    ]
    return FRAME.assign(größe=formatted).to_csv(index=False, sep=";", decimal=decimal_mark)


VARIANTS = {
    "clean": CLEAN_CSV,
    "byte-order mark": "\ufeff" + CLEAN_CSV,
    "windows": CLEAN_CSV.replace("\n", "\r\n"),
    "mixed line ends": CLEAN_CSV.replace("\n", "\r\n", 9),
    "decimal commas": EUROPEAN_CSV,
    "title over decimal commas": "Trees, 2020\n\n" + EUROPEAN_CSV,
    "padded title": "Trees,,\n,,\n" + CLEAN_CSV,
    "two header rows": "Measured,,\n" + CLEAN_CSV,
    "blank rows": CLEAN_CSV.replace("\n", "\n\n,,\n  \n", 4),
    "trailing separators": CLEAN_CSV.replace("\n", ",\n"),
    "stray spaces": EUROPEAN_CSV.replace(";", " ; "),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "spaces": FRAME.to_csv(index=False, sep=" ", na_rep="NA"),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "pandas index": FRAME.to_csv(),
    "R row names": FRAME.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "R row names with commas": FRAME.set_index(FRAME.index + 1).to_csv(index_label=False),
    "aligned": FRAME.replace({"kind": {k: f'"{k}"' for k in DATA["kind"]}}).to_string(index=False),
    "aligned widely": "".join(
        "{:>12} {:>14} {:>9}\n".format(*row) for row in [list(DATA), *FRAME.to_numpy()]
    ),
    "UTF-16": CLEAN_CSV.encode("utf-16"),
    "big-endian UTF-16": ("\ufeff" + CLEAN_CSV).encode("utf-16-be"),
    "decomposed accents": CLEAN_CSV.replace("ö", "o\u0308"),
    "typographic minus": CLEAN_CSV.replace("-", "\u2212"),
    "thousands commas": format_grouped_csv(",", "."),
    "thousands points": format_grouped_csv(".", ","),
    "thousands spaces": format_grouped_csv("\u00a0", ","),
    "totals": f"{CLEAN_CSV}{DATA['größe'].sum():.2f},Total,{np.nansum(DATA['x']):.3f}\n",
} | {
    f"missing as {token}": FRAME.to_csv(index=False, na_rep=token)
    for token in ("NA", "n/a", "NULL", "None", "-", "#DIV/0!", " ")
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_csv_variants_match_reference(variant, tmp_path):
    assert_matches_reference(read_table(write_file(tmp_path, VARIANTS[variant])))


def test_cp1252_file_is_read_with_note(tmp_path):
    table = read_table(write_file(tmp_path, CLEAN_CSV.replace("杉", "€").encode("cp1252")))
    assert table.names[0] == "größe" and "€" in table.levels["kind"]
    assert table.notes[0] == messages.AssumedEncoding("cp1252")


@pytest.mark.parametrize("name", ["it's [1]*.csv", 'a"?.CSV', "kind=3/data.csv"])
def test_file_name_is_not_interpreted_as_pattern(name, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_COPIED_BYTES", 0)
    (tmp_path / "kind=3").mkdir()
    for decoy in ("it's 1.csv", 'a"b.CSV'):
        write_file(tmp_path, CLEAN_CSV, decoy)
    assert_matches_reference(read_table(write_file(tmp_path, "Trees\n" + EUROPEAN_CSV, name)))
    FRAME.to_parquet(tmp_path / f"{name}.parquet")
    assert_matches_reference(read_table(tmp_path / f"{name}.parquet"))


@pytest.mark.parametrize("max_copied_bytes", [0, 10**6])
def test_read_table_decompresses_gzip(max_copied_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_COPIED_BYTES", max_copied_bytes)
    assert_matches_reference(
        read_table(write_file(tmp_path, gzip.compress(CLEAN_CSV.encode()), "data.csv.gz"))
    )


def test_stdin_leaves_no_temporary_file(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(EUROPEAN_CSV.encode())))
    assert_matches_reference(read_table("-"))
    assert not list(tmp_path.iterdir())


def test_workbook_skips_title_and_selects_sheet(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    for row in [["Trees"], [], list(DATA), *FRAME.replace(np.nan, None).to_numpy().tolist()]:
        workbook.active.append([None, *row])
    workbook.create_sheet("cover").append(["Read me"])
    workbook.save(path)
    assert_matches_reference(read_table(path))
    workbook.copy_worksheet(workbook.active).title = "copy"
    workbook.save(path)
    with pytest.raises(InputError, match="Sheet, copy") as error:
        read_table(path)
    assert error.value.parameter == "sheet"
    assert_matches_reference(read_table(path, reading={"sheet": "Sheet"}))


def test_read_options_resolve_ambiguous_files(tmp_path):
    path = write_file(tmp_path, CLEAN_CSV.replace("ö", "o").encode("utf-8") + b"\x81")
    with pytest.raises(InputError) as error:
        read_table(path)
    assert error.value.parameter == "encoding"
    path = write_file(tmp_path, CLEAN_CSV.encode("gb18030"))
    assert_matches_reference(read_table(path, reading={"encoding": "gb18030"}))
    path = write_file(tmp_path, "a;b;c\n" + EUROPEAN_CSV.replace(";", ":"))
    assert_matches_reference(read_table(path, reading={"skip": 1, "separator": ":"}))
    path = write_file(tmp_path, "a;b\n" + "".join(f"{i},234;{i}\n" for i in range(1, 13)))
    with pytest.raises(InputError, match="'a'") as error:
        read_table(path)
    assert error.value.parameter == "decimal"
    assert read_source(path, ["a"], (), ReadOptions(decimal=",")).values[0, 0] == 1.234
    assert read_source(path, ["a"], (), ReadOptions(decimal=".")).values[0, 0] == 1234


@pytest.mark.parametrize(
    ("text", "name", "expected_message"),
    [
        ("", "data.csv", "empty"),
        (CLEAN_CSV + "1,oak\n", "data.csv", f"line {ROW_COUNT + 2}"),
        (CLEAN_CSV + "1,oak,2,3\n", "data.csv", f"line {ROW_COUNT + 2}"),
        (CLEAN_CSV + "1,oak,about 2\n", "data.csv", "'x'.*'about 2'"),
        (CLEAN_CSV.replace("kind", "x"), "data.csv", "named 'x'"),
        ('a 5" title\n' + CLEAN_CSV, "data.csv", "quote"),
        (CLEAN_CSV, "data.parquet", "data.parquet"),
        (CLEAN_CSV, "data.xlsx", "workbook"),
        (CLEAN_CSV, "data.csv.gz", "gzip"),
    ],
    ids=range(9),
)
def test_malformed_file_error_reports_cause(text, name, expected_message, tmp_path):
    with pytest.raises(InputError, match=expected_message):
        read_table(write_file(tmp_path, text, name))


@pytest.mark.parametrize(
    ("name", "value"), [("separator", ";;"), ("decimal", ";"), ("skip", -1), ("keep", "outlier")]
)
def test_invalid_read_option_error_names_option(name, value):
    with pytest.raises(InputError) as error:
        ReadOptions.from_mapping({name: value})
    assert (error.value.parameter, error.value.value) == (name, value)


def test_semicolon_in_text_is_not_separator(tmp_path):
    rows = "".join(f"{i}.5,{'a;b' if i % 4 else 'c'}\n" for i in range(20))
    table = read_table(write_file(tmp_path, "Trees\nx,tags\n" + rows))
    assert table.levels == {"tags": ("a;b", "c")}
    assert table.notes == (messages.SkippedPreamble(2),)


def test_parquet_column_names_are_case_sensitive(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(20, 3)), columns=["a", "A", "b"])
    frame.insert(1, "nested", [{"p": [1], "q": 2}] * 20)
    frame.to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", ["A", "b"])
    np.testing.assert_array_equal(table.values, frame[["A", "b"]].to_numpy().T)


def test_headerless_file_retains_first_row(tmp_path):
    numbers = np.random.default_rng(1).normal(size=(20, 3))
    np.savetxt(tmp_path / "data.txt", numbers)
    table = read_table(tmp_path / "data.txt")
    assert table.names == ("X0", "X1", "X2")
    assert table.notes == (messages.MissingHeader(),)
    np.testing.assert_array_equal(table.values, numbers.T)


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        ([10.0, 2.0], ("2", "10")),
        ([date(2024, 1, 2), date(2024, 1, 1)], ("2024-01-01", "2024-01-02")),
        ([datetime(2024, 1, 2), datetime(2024, 1, 1)], ("2024-01-01", "2024-01-02")),
        ([True, False], ("False", "True")),
        (["b", "Na"], ("Na", "b")),
    ],
)
def test_labels_are_normalised_across_formats(cells, labels, tmp_path):
    frame = FRAME.assign(day=cells * (ROW_COUNT // 2))
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for data in (frame, *tmp_path.iterdir()):
        groups = read_table(data, group="day").groups
        assert (groups.labels, groups.codes[:2].tolist()) == (labels, [1, 0])


def test_write_table_escapes_formulas_and_round_trips(tmp_path):
    names = ["=1+1", "'=x", "@a", 'q"; DROP TABLE t; --', "a\nb", "A", "a"]
    data = {name: RNG.normal(size=12) for name in names} | {"t": ["=A1", "+b", "1_2"] * 4}
    write_table(tmp_path / "t.csv", data)
    cells = pd.read_csv(tmp_path / "t.csv")
    assert not any(text[0] in "=+-@" for text in [*cells.columns, *cells["t"]])
    table = read_table(tmp_path / "t.csv")
    assert set(table.names) == set(data)
    assert set(table.levels["t"]) == {"=A1", "+b", "1_2"}


def test_read_table_enforces_size_limits(tmp_path, monkeypatch):
    with pytest.raises(TooLargeError, match="line"):
        read_table(write_file(tmp_path, "x" * (delimited.MAX_LINE_LENGTH + 1)))
    with pytest.raises(TooLargeError, match="20,001 columns"):
        read_table(write_file(tmp_path, ",".join(f"x{i}" for i in range(header.MAX_VARIABLES + 1))))
    monkeypatch.setattr(files, "MAX_CELL_COUNT", 100)
    monkeypatch.setattr("equiclass.tables.streaming.MAX_CELL_COUNT", 100)
    with pytest.raises(TooLargeError, match="cells"):
        read_table(write_file(tmp_path, CLEAN_CSV))


def test_corrupted_files_raise_only_input_error(tmp_path):
    rng, outcomes = random.Random(0), set()
    for _ in range(60):
        text = bytearray(rng.choice([CLEAN_CSV, EUROPEAN_CSV]).encode()[: rng.choice([40, 400])])
        for _ in range(rng.randrange(4)):
            text[rng.randrange(len(text))] = rng.choice(b'\0\r\n\t ,;"-.e9\xff')
        try:
            outcomes.add(bool(read_table(write_file(tmp_path, bytes(text))).row_count))
        except InputError:
            outcomes.add(False)
    assert outcomes == {True, False}


def test_reading_csv_imports_no_frame_library(tmp_path):
    script = (
        "import sys; from equiclass.tables.prepare import read_table; read_table(sys.argv[1]);"
        "print({'pandas', 'pyarrow', 'narwhals'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, write_file(tmp_path, CLEAN_CSV)]
    assert subprocess.check_output(command, text=True).strip() == "set()"


def test_ambiguous_point_requires_decimal_option(tmp_path):
    counts = np.arange(20) ** 2 * 17 + 105
    texts = [f"{count:,}".replace(",", ".") for count in counts]
    path = tmp_path / "counts.csv"
    path.write_text("n;kind\n" + "".join(f"{text};a\n" for text in texts))
    with pytest.raises(InputError) as error:
        read_table(path)
    assert error.value.parameter == "decimal"
    assert read_table(path, ["n"], reading={"decimal": ","}).values[0].tolist() == counts.tolist()
    path.write_text(path.read_text().replace(";", ","))
    assert read_table(path, ["n"]).values[0].tolist() == list(map(float, texts))
    workbook = tmp_path / "counts.xlsx"
    pd.DataFrame({"n": texts, "share": ["0,5", "0,25"] * 10}).to_excel(workbook, index=False)
    assert read_table(workbook, ["n"]).values[0].tolist() == counts.tolist()
