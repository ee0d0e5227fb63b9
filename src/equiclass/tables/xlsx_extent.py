"""The bounding rectangle of an .xlsx sheet's cells, computed without loading the sheet.

Loading allocates the whole rectangle, so a single distant cell can require gigabytes of memory.
"""

import re
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z0-9]+:([A-Z]{1,3})(\d{1,9})"')
_NONEMPTY_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?\br="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>(?!</)')
_CHUNK_BYTES = 2**20
"""The number of bytes of XML read at a time."""


class SheetExtent(NamedTuple):
    """A sheet's bounding rectangle; `last_cell` is its bottom-right corner in A1 notation."""

    row_count: int
    column_count: int
    nonempty_count: int
    last_cell: str


def find_oversized_extent(path: Path, sheet_name: str, max_cell_count: int) -> SheetExtent | None:
    """Return the sheet's extent, or None if it spans at most `max_cell_count` cells."""
    with ZipFile(path) as archive, archive.open(_find_sheet_part(archive, sheet_name)) as xml:
        text = xml.read(_CHUNK_BYTES)
        dimension = _DIMENSION.search(text)
        if dimension and _parse_column_letters(dimension[1]) * int(dimension[2]) <= max_cell_count:
            return None
        last_row, column_letters, nonempty_count = 0, {b"A"}, 0
        while text:
            next_chunk = xml.read(_CHUNK_BYTES)
            # Stop after the last complete cell.
            end = max(text.rfind(b"c>"), 0) if next_chunk else len(text)
            cells = _NONEMPTY_CELL.findall(text, 0, end)
            column_letters.update(column for column, _ in cells)
            last_row = max(last_row, int(cells[-1][1])) if cells else last_row
            nonempty_count += len(cells)
            text = text[end:][-_CHUNK_BYTES:] + next_chunk
    last_column = max(column_letters, key=_parse_column_letters)
    column_count = _parse_column_letters(last_column)
    if last_row * column_count <= max_cell_count:
        return None
    return SheetExtent(last_row, column_count, nonempty_count, f"{last_column.decode()}{last_row}")


def _find_sheet_part(archive: ZipFile, sheet_name: str) -> str:
    """Return the path of the XML part for `sheet_name` within `archive`."""
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    attributes = {element.get("name"): element.attrib for element in sheets}[sheet_name]
    [relationship_id] = (value for key, value in attributes.items() if key.endswith("}id"))
    target_by_id = {element.get("Id"): element.attrib["Target"] for element in relationships}
    target = target_by_id[relationship_id]
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _parse_column_letters(letters: bytes) -> int:
    """Return the 1-based column number of `letters`, such as 27 for b"AA"."""
    return sum((letter - 64) * 26**exponent for exponent, letter in enumerate(reversed(letters)))
