"""Conversion of space-aligned text and Tetrad covariance files to tab-separated lines."""

import re
from collections.abc import Iterable, Iterator

from equiclass.tables.header import detect_separator
from equiclass.tables.number_parsing import is_number

_FIELD_PATTERNS = (re.compile(r'"[^"]*"|\S+'), re.compile(r'"[^"]*"|\S+(?: \S+)*'))
"""The patterns of a field delimited by any whitespace, and by two or more spaces."""
_MAX_PREAMBLE_LINES = 5
"""The maximum number of title and header lines, which may have any field count."""


def detect_field_pattern(head: list[str]) -> re.Pattern[str] | None:
    """Return the pattern of one field if `head` is space-aligned, or else None."""
    lines = [line for line in head if not line.isspace()]
    if not any("  " in line or line[0] == " " for line in lines):
        return None
    separator = detect_separator(lines)
    if separator not in " ,":
        return None
    body_lines = lines[min(_MAX_PREAMBLE_LINES, len(lines) // 2) :]
    for field_pattern in _FIELD_PATTERNS:
        body = list(map(field_pattern.findall, body_lines))
        comma_cells = [cell for row in body for cell in row if "," in cell and cell[0] != '"']
        is_space_separated = separator == " " or all(
            is_number(cell) and cell[-1] != "," for cell in comma_cells
        )
        if is_space_separated and len({*map(len, body)}) == 1 and len(body[0]) > 1:
            return field_pattern
    return None


def convert_to_tsv(lines: Iterable[str], field_pattern: re.Pattern[str]) -> Iterator[str]:
    """Yield `lines` with the matches of `field_pattern` joined by tabs."""
    return ("\t".join(field_pattern.findall(line)) + "\n" for line in lines)


def parse_tetrad_sample_size(head: list[str]) -> int | None:
    """Return the sample size if `head` starts a Tetrad covariance file, or else None.

    That format has the sample size, then the names, then the lower triangle of the matrix.
    """
    rows = list(_iter_tetrad_rows(head[:6]))
    field_counts = list(map(len, rows))
    if len(rows) < 4 or field_counts[0] != 1 or not re.fullmatch("[0-9]{1,15}", rows[0][0]):
        return None
    is_triangular = field_counts[1] > 1 and field_counts[2:] == list(range(1, len(rows) - 1))
    return int(rows[0][0]) if is_triangular else None


def expand_tetrad_covariance(lines: Iterable[str]) -> Iterator[str]:
    """Convert a Tetrad covariance file to tab-separated lines, blank above the diagonal."""
    _, names, *rows = _iter_tetrad_rows(lines)
    return ("\t".join(row + [""] * (len(names) - len(row))) + "\n" for row in (names, *rows))


def _iter_tetrad_rows(lines: Iterable[str]) -> Iterator[list[str]]:
    rows = (line.replace(",", " ").split() for line in lines)
    return (row for row in rows if row and row != ["/covariance"])
