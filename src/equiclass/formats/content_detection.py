"""Content-based detection of whether a file holds a data table or a graph."""

import csv
import io
from collections import Counter
from pathlib import Path

from equiclass.tables.header import HEAD_ROW_COUNT, detect_separator, split_rows
from equiclass.tables.number_parsing import is_number
from equiclass.tables.suffixes import has_binary_suffix

_HEAD_BYTES = 2**22
"""The length of the prefix that is inspected."""
_OUTPUT_HEADERS = (["cause", "effect"], ["from", "to", "type"], ["experiment", "target"])
_MATRIX_CODES = {"-1", "0", "1", "2", "3"}
_MARKUP = ("--", "->", "<-", "o-o", "@-", "{", "[", "</", "/>", ": ")


def is_data_file(path: Path) -> bool:
    """Return whether `path` is a data table.

    Edge lists, adjacency matrices and target files, as equiclass writes them, are not data tables.
    """
    if not path.is_file() or not path.stat().st_size:
        return False
    if has_binary_suffix(path):
        return True
    with path.open("rb") as file:
        rows = _parse_head_rows(file.read(_HEAD_BYTES).decode(errors="replace").replace("\0", ""))
    if rows and _is_own_output(rows):
        return False
    return path.suffix.lower() in (".csv", ".tsv") or _are_numeric_rows(rows)


def is_data_text(text: str) -> bool:
    """Return whether `text` has numeric rows, and too many of them for a square matrix."""
    rows = _parse_head_rows(text[:_HEAD_BYTES])
    return _are_numeric_rows(rows) and len(rows) > max(map(len, rows)) + 3


def _parse_head_rows(text: str) -> list[list[str]]:
    lines = io.StringIO(text, newline=None).readlines()[:HEAD_ROW_COUNT]
    try:
        return [row for row in split_rows(lines, detect_separator(lines)) if row]
    except csv.Error:
        return []


def _are_numeric_rows(rows: list[list[str]]) -> bool:
    """Return whether most `rows` have equally many cells, a number, and no graph syntax."""
    width_counts: Counter[int] = Counter()
    for row in rows:
        cells = [cell.strip() for cell in row if cell.strip()]
        if any(map(is_number, cells)) and not any(token in "".join(cells) for token in _MARKUP):
            width_counts[len(cells)] += 1
    return 2 * max(width_counts.values(), default=0) > len(rows) > 1


def _is_own_output(rows: list[list[str]]) -> bool:
    """Return whether `rows` start like a graph or target file that equiclass writes."""
    return rows[0] in _OUTPUT_HEADERS or rows[0][-1].endswith("{") or _is_adjacency_matrix(rows)


def _is_adjacency_matrix(rows: list[list[str]]) -> bool:
    names = [row[0] for row in rows]
    return (
        not names[0]
        and names == rows[0][: len(rows)]
        and all({*row[1:]} <= _MATRIX_CODES for row in rows[1:])
    )
