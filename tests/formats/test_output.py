import os

import pytest

from equiclass.errors import InputError
from equiclass.formats.files import WRITERS
from equiclass.formats.matrices import CONVENTIONS
from equiclass.formats.output import replace_atomically, write_text


def test_interrupted_write_preserves_existing_file(tmp_path):
    path = tmp_path / "result.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_write_text_preserves_permissions(tmp_path):
    path = tmp_path / "result.txt"
    path.touch(0o600)
    write_text(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


def test_write_text_rejects_non_regular_file(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="regular file") as error:
        write_text(tmp_path / "pipe", "text")
    assert (error.value.parameter, error.value.value) == ("path", tmp_path / "pipe")


def test_failed_convert_preserves_input_and_output(cli, tmp_path):
    source, link, existing_path = tmp_path / "g.txt", tmp_path / "link.txt", tmp_path / "old.txt"
    source.write_text("A -- B")
    link.symlink_to(source)
    existing_path.write_text("old")
    assert "also an input" in cli("convert", source, link).err
    assert cli("convert", source, existing_path, "--to", "bnlearn").status == 2
    assert (source.read_text(), existing_path.read_text()) == ("A -- B", "old")


@pytest.mark.parametrize("name", ["data.csv", "data.txt", "data", "data.parquet"])
def test_commands_do_not_overwrite_data_file(cli, name, tmp_path):
    table, rows = tmp_path / name, "dose\tkind\n1.5\ta\n2\tb\n0.25\ta\n"
    table.write_text(rows)
    for command in (
        ["convert", "A -> B", table, "--to", "edges"],
        ["simulate", tmp_path / "new.csv", "--truth", table],
        ["demo", "--report", table],
    ):
        assert "replace a table" in cli(*command).err
    assert (table.read_text(), len(list(tmp_path.iterdir()))) == (rows, 1)


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("graph", ["1 -> 2 -> 3 -> 4", "{1 2 3 4}", "{A}"])
def test_convert_overwrites_previous_output(cli, format, graph, tmp_path):
    path = tmp_path / ("graph.csv" if format in ("edges", *CONVENTIONS) else "graph.txt")
    assert [cli("convert", graph, path, "--to", format).err for _ in range(2)] == ["", ""]
