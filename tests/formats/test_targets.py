import pytest

from equiclass import InputError
from equiclass.formats.targets import read_targets


def test_read_targets_normalises_mapping():
    mapping = {1.0: "Raf", "both": ["b", "a"], "control": None, "sham": float("nan")}
    assert read_targets(mapping) == {"1": ("Raf",), "both": ("a", "b"), "control": (), "sham": ()}


@pytest.mark.parametrize(
    "text",
    [
        "drug,target\nx,A\nx,B\nsham,\n",
        'note,Target,drug\nold,"A, B",x\nnew,none,sham\n',
        '\ufeffcondition;dose;targets\r\nx;1;"A; B"\r\nsham;0;NA\r\n',
    ],
)
def test_read_targets_parses_csv_variants(tmp_path, text):
    file = tmp_path / "targets.csv"
    file.write_bytes(text.encode())
    assert read_targets(file, "drug") == {"sham": (), "x": ("A", "B")}


def test_read_targets_reports_missing_columns_and_labels(tmp_path):
    file = tmp_path / "targets.csv"
    file.write_text("drug,gene\nx,A\n")
    with pytest.raises(InputError, match="'drug' and 'target'"):
        read_targets(file, "drug")
    with pytest.raises(InputError, match="A has no experiment label"):
        read_targets({None: "A"})
    with pytest.raises(InputError, match="list") as error:
        read_targets(["A"])
    assert (error.value.parameter, error.value.value) == ("targets", ["A"])


def test_na_is_valid_label_but_empty_target(tmp_path):
    (tmp_path / "targets.csv").write_text("experiment,target\nNA,IL\nEU,NA\n")
    assert read_targets(tmp_path / "targets.csv") == {"EU": (), "NA": ("IL",)}
