"""Detection of the separator and the column names in the first rows of a file or sheet."""

import csv
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple
from unicodedata import normalize

from equiclass.errors import InputError, TooLargeError, build_unknown_name_error, format_list
from equiclass.messages import Message
from equiclass.tables.cells import unescape_formula
from equiclass.tables.messages import MissingHeader, SkippedPreamble
from equiclass.tables.number_parsing import is_number

SEPARATORS = "\t;,| "
HEAD_ROW_COUNT = 100
"""The number of leading rows from which a file's layout is detected."""
MAX_VARIABLES = 20_000
"""The maximum number of columns that can be read."""
UNNAMED_PREFIX = "unnamed column"


class Header(NamedTuple):
    """The column names, the 0-based index of the first data row, and notes for the user."""

    names: list[str]
    first_row_index: int
    notes: list[Message]


def split_rows(lines: list[str], separator: str) -> list[list[str]]:
    """Split `lines` into fields at `separator`, using CSV quoting rules."""
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "))


def detect_separator(lines: list[str]) -> str:
    """Return the first of `SEPARATORS` that gives all `lines` the same field count.

    If there is none, return the one that does so for the most lines. The comma has a low priority,
    because it also occurs in numbers. DuckDB's sniffer is unsuitable: it splits `1,5;2,5` at the
    commas and then drops the header.
    """
    lines = [line for line in lines if not line.isspace()]
    match_counts: dict[str, int] = {}
    for separator in SEPARATORS:
        if (separator == " " and match_counts) or not any(separator in line for line in lines):
            continue
        try:
            field_counts = list(map(len, split_rows(lines, separator)))
        except csv.Error:
            continue
        if min(field_counts) == max(field_counts) > 1:
            return separator
        split_counts = [field_count for field_count in field_counts if field_count > 1]
        if 2 * len(split_counts) > len(field_counts):
            match_counts[separator] = max(Counter(split_counts).values())
    return max(match_counts, key=match_counts.__getitem__, default=",")


def find_header(rows: Sequence[Sequence[str]], skip: int | None) -> Header:
    """Return the header: the first of `rows` that names most of the columns.

    Title rows above it fill only one or two cells. If `skip` is given, the header is the first
    non-empty row after `skip` rows.
    """
    nonempty_columns = {}
    for row_index in range(skip or 0, len(rows)):
        if column_indices := {i for i, cell in enumerate(rows[row_index]) if cell.strip()}:
            nonempty_columns[row_index] = column_indices
    if not nonempty_columns:
        raise InputError("it is empty." if not skip else f"it is empty after line {skip}.")
    first_index = min(nonempty_columns)
    row_index = _find_header_row(rows, nonempty_columns) if skip is None else first_index
    cells = [unescape_formula(normalize("NFC", cell.strip())) for cell in rows[row_index]]
    notes: list[Message] = [SkippedPreamble(row_index + 1)] if row_index > first_index else []
    if _is_data_row(cells):
        return Header([f"X{i}" for i in range(len(cells))], row_index, [*notes, MissingHeader()])
    names = [cell or f"{UNNAMED_PREFIX} {i + 1}" for i, cell in enumerate(cells)]
    return Header(names, row_index + 1, notes)


def _find_header_row(rows: Sequence[Sequence[str]], nonempty_columns: dict[int, set[int]]) -> int:
    usage_counts = Counter(column for cells in nonempty_columns.values() for column in cells)
    used_columns = {
        column for column, count in usage_counts.items() if 2 * count >= len(nonempty_columns)
    }
    # The first column may be an index, which has no name.
    required_columns = used_columns - {min(used_columns)} if len(used_columns) > 1 else used_columns
    for row_index, next_index in pairwise(nonempty_columns):
        if required_columns <= nonempty_columns[row_index]:
            return row_index
        has_numbers_next = any(is_number(cell.strip()) for cell in rows[next_index])
        is_next_better = required_columns <= nonempty_columns[next_index] and not has_numbers_next
        named_count = len(nonempty_columns[row_index] & used_columns)
        if 2 * named_count > len(used_columns) and not is_next_better:
            return row_index
    return min(nonempty_columns)


def _is_data_row(cells: list[str]) -> bool:
    """Return whether `cells` are numeric data rather than column names.

    Numbers are names only if they increase, as column numbers, years and wavelengths do.
    """
    if not all(is_number(cell) for cell in cells if cell):
        return False
    try:
        numbers = [float(cell) for cell in cells if cell]
    except ValueError:
        return True
    are_integers = all(cell.isdigit() for cell in cells if cell)
    return not (all(a < b for a, b in pairwise(numbers)) and (are_integers or len(numbers) >= 10))


def select_column_names(
    names: Sequence[str], requested: Sequence[str] | None, required: Sequence[str] = ()
) -> list[str]:
    """Return the sorted names to read: `required`, and `requested` or else all `names`."""
    selected = {*(names if requested is None else requested), *required}
    if len(selected) > MAX_VARIABLES:
        raise TooLargeError(f"{len(selected):,} columns exceed the limit of {MAX_VARIABLES:,}.")
    if unknown_names := selected.difference(names):
        name = min(unknown_names)
        raise build_unknown_name_error(
            name, names, "column", None if name in required else "columns"
        )
    if not selected:
        raise InputError("The data have no columns.")
    check_unique_names([name for name in names if name in selected])
    return sorted(selected)


def check_unique_names(names: Sequence[str]) -> None:
    """Raise `InputError` if `names` contains a duplicate."""
    if len(set(names)) < len(names):
        duplicates = [name for name, count in Counter(names).items() if count > 1]
        raise InputError(f"More than one column is named {format_list(map(repr, duplicates))}.")
