"""The workbench's private copy of a table."""

import re
import weakref
from collections.abc import Callable
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from equiclass.errors import InputError, TooLargeError
from equiclass.tables.prepare import read_table

MAX_COLUMNS, MAX_CELLS = 100, 5_000_000
"""The limits on the size of a table that the workbench opens."""
_NON_TABLE_SUFFIXES = re.compile(r"\.(do|docx?|html?|ipynb|js|json|log|md|pdf|py|r|rmd|sh|sql)")
"""The suffixes of scripts and documents, whose lines can look like delimited text."""


class TableFile:
    """A file that `write_copy` creates in an owner-only temporary directory, shown as `name`.

    All steps read this copy, so they see the same rows if the original changes. `table` is the
    table as read by default, and `columns` lists all of its columns. The directory is deleted by
    `delete`, or with the last reference. The constructor raises `InputError` if the file is not a
    table, or exceeds `MAX_COLUMNS` or `MAX_CELLS`.
    """

    def __init__(self, name: str, write_copy: Callable[[Path], object]) -> None:
        self.name, self._directory = name, TemporaryDirectory(prefix="equiclass-", delete=False)
        self.delete = weakref.finalize(self, self._directory.cleanup)
        suffix_match = re.search(r"(\.[A-Za-z0-9]{1,8}){0,2}\Z", name)
        self.path = Path(self._directory.name, f"table{suffix_match[0] if suffix_match else ''}")
        try:
            self._read(write_copy)
        except (InputError, OSError) as error:
            self.delete()
            reason = str(error).replace(str(self.path), name).replace(self.path.name, name)
            prefix = (
                "" if isinstance(error, TooLargeError) else f"{name} can't be read as a table. "
            )
            raise InputError(prefix + reason) from None

    def _read(self, write_copy: Callable[[Path], object]) -> None:
        if _NON_TABLE_SUFFIXES.fullmatch(suffix := PurePath(self.name).suffix.lower()):
            raise InputError(f"Its suffix {suffix} is that of a script, a log or a document.")
        write_copy(self.path)
        self.table = read_table(self.path)
        self.columns = sorted({*self.table.names, *self.table.excluded_columns})
        if len(self.table.names) < 2:
            raise InputError("It has fewer than two columns of data.")
        if len(self.columns) > MAX_COLUMNS or len(self.columns) * self.table.row_count > MAX_CELLS:
            raise TooLargeError(
                f"The workbench is limited to {MAX_COLUMNS} columns and {MAX_CELLS:,} cells. "
                "equiclass discover takes larger tables."
            )
