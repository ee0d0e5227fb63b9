import numpy as np
import pandas as pd
import pyreadstat
import pytest

from equiclass.errors import InputError
from equiclass.tables.messages import LabelledCodes
from equiclass.tables.prepare import read_table

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"size": [1.0, 2.0, 3.0] * 20, "trust": [1.0, 2.0, 3.0, 4.0] * 15, "x": RNG.normal(size=60)}
)
VALUE_LABELS = {"size": {1: "S", 2: "M", 3: "L"}, "trust": {1: "none", 4: "full"}}


@pytest.mark.parametrize(
    ("suffix", "writer_name"), [("dta", "dta"), ("sav", "sav"), ("xpt", "xport")]
)
def test_readstat_file_matches_frame(suffix, writer_name, tmp_path):
    path = tmp_path / f"data.{suffix}"
    getattr(pyreadstat, f"write_{writer_name}")(FRAME, path)
    np.testing.assert_allclose(read_table(path).values, read_table(FRAME).values)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="Stata, SPSS or SAS"):
        read_table(path)


def test_spss_metadata_sets_labels_order_and_missing_values(tmp_path):
    pyreadstat.write_sav(
        FRAME.assign(size=[7.0, *FRAME["size"][1:]]),
        tmp_path / "data.sav",
        variable_value_labels=VALUE_LABELS,
        variable_measure={"size": "ordinal"},
        missing_ranges={"size": [7]},
    )
    table = read_table(tmp_path / "data.sav")
    assert table.levels == {"size": ("S", "M", "L"), "trust": ("1", "2", "3", "4")}
    assert table.declared_ordinal == {"size"}
    np.testing.assert_array_equal(table.values[0, :3], [np.nan, 1, 2])


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_labelled_codes_outside_scale_are_missing(suffix, tmp_path):
    scores = np.r_[np.arange(11).repeat(8), 77, 77, 88]
    frame = pd.DataFrame({"score": scores * 1.0, "arm": np.arange(91) % 3 * 1.0})
    labels = {
        "score": {0: "Never", 10: "Always", 77: "Refusal", 88: "Weiß nicht"},
        "arm": {0: "Placebo", 1: "Drug", 2: "Both"},
    }
    path = tmp_path / f"data.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_value_labels=labels)
    table = read_table(path)
    np.testing.assert_array_equal(table.values[1], np.where(scores > 10, np.nan, scores))
    assert LabelledCodes("score", ((77, "Refusal"), (88, "Weiß nicht"))) in table.notes
    assert table.levels["arm"] == ("Placebo", "Drug", "Both") and not table.ordinal
    np.testing.assert_array_equal(table.values[0], frame.arm)
    assert not read_table(path, reading={"keep": "all"}).has_missing_values
