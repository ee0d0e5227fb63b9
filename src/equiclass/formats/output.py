"""Atomic file output: a failed or interrupted write leaves the existing file intact."""

import csv
import io
import os
import secrets
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from equiclass.errors import InputError
from equiclass.formats.content_detection import is_data_file
from equiclass.tables.cells import escape_formula

PathLike = str | os.PathLike[str]


def check_outputs(
    outputs: Iterable[PathLike | None],
    inputs: Iterable[PathLike | None],
    table_outputs: Collection[PathLike] = (),
) -> None:
    """Raise `InputError` if an output would overwrite an input, an output or a data table.

    Call this before any computation. Paths in `table_outputs` may replace a data table; the caller
    is responsible for checking those. An output must also be a file in an existing directory.
    """
    role_by_identity = {_get_file_identity(path): "an input" for path in inputs if path}
    for output in filter(None, outputs):
        target, identity = _resolve_path(output), _get_file_identity(output)
        if identity in role_by_identity:
            raise _build_write_error(output, f"it is also {role_by_identity[identity]}")
        if os.path.isdir(target) or not os.path.isdir(os.path.dirname(target)):
            raise _build_write_error(output, "it is not a file in an existing directory")
        with _translate_write_errors(output):
            if output not in table_outputs and is_data_file(Path(target)):
                raise _build_write_error(output, "that would replace a table")
        role_by_identity[identity] = "another output"


def _build_write_error(path: PathLike, cause: str) -> InputError:
    return InputError(f"Can't write {os.fspath(path)!r}: {cause}.", parameter="path", value=path)


@contextmanager
def _translate_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _build_write_error(path, str(error.strerror)) from None


def _resolve_path(path: PathLike) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _get_file_identity(path: PathLike) -> object:
    """Return a key shared by all paths of one file, also on case-insensitive file systems."""
    try:
        status = os.stat(_resolve_path(path))
    except OSError:
        return _resolve_path(path)
    return status.st_dev, status.st_ino


@contextmanager
def replace_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` atomically if the block succeeds.

    The permissions of an existing file are preserved.
    """
    target = Path(_resolve_path(path))
    if os.path.exists(path) and not os.path.isfile(path):
        raise _build_write_error(path, "it is not a regular file")
    temporary_path = target.with_name(f".{secrets.token_hex(6)}{target.suffix}")
    try:
        with _translate_write_errors(path):
            if target.exists():  # restrict access before any data are written
                temporary_path.touch(0o600)
            yield temporary_path
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
    finally:
        if os.path.lexists(temporary_path):
            temporary_path.unlink()


def write_text(path: PathLike, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")


def write_table(path: PathLike, data: Mapping[str, Any]) -> None:
    """Write the numeric or text columns of `data` to `path` atomically, as CSV."""
    columns = [
        column.tolist() if column.dtype.kind in "fiu" else list(map(_escape_cell, column.tolist()))
        for column in map(_to_array, data.values())
    ]
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_escape_cell, data))
        writer.writerows(zip(*columns, strict=True))


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV text, with spreadsheet formulas escaped."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_escape_cell, row) for row in rows)
    return text.getvalue()


def _to_array(column: Any) -> Any:
    return column if isinstance(column, np.ndarray) else np.array(list(column), object)


def _escape_cell(cell: object) -> object:
    """Escape a text `cell` so that a spreadsheet does not evaluate it as a formula.

    A carriage return becomes a line feed, because a bare one would start a new row.
    """
    return escape_formula(cell.replace("\r", "\n")) if isinstance(cell, str) else cell


class Picture(NamedTuple):
    """A drawing, which a notebook displays.

    Attributes
    ----------
    svg : str
        The SVG text.
    """

    svg: str

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<Picture: {len(self.svg):,} characters of SVG>"
