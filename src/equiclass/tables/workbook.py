"""Reading of one sheet of an Excel or OpenDocument workbook."""

import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from equiclass.errors import InputError, TooLargeError, build_unknown_name_error, format_list
from equiclass.tables.header import HEAD_ROW_COUNT, find_header
from equiclass.tables.number_parsing import detect_decimal_mark
from equiclass.tables.read_options import ReadOptions
from equiclass.tables.sheet import InMemorySheet
from equiclass.tables.xlsx_extent import find_oversized_extent

MAX_SHEET_CELLS = 50_000_000
"""The maximum number of cells in a sheet's bounding rectangle."""
_MAX_SPARSE_CELLS = 10_000_000
"""If a sheet spans more cells than this, at least 5% of them must be non-empty."""


def open_workbook(path: Path, options: ReadOptions) -> InMemorySheet:
    """Load the sheet `options.sheet` of `path`, or else its only visible table."""
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _load_sheet(workbook, _select_sheet(workbook, options.sheet, path.name))
            last_row, last_column = sheet.end or (0, 0)
            if (last_row + 1) * (last_column + 1) > MAX_SHEET_CELLS:
                raise TooLargeError(f"The sheet exceeds the limit of {MAX_SHEET_CELLS:,} cells.")
            rows = sheet.to_python(skip_empty_area=False, empty_as_none=True)
    except (CalamineError, OSError) as error:
        raise InputError(f"Can't read {path.name} as a workbook: {error}") from None
    head = [list(map(_format_cell, row)) for row in rows[: (options.skip or 0) + HEAD_ROW_COUNT]]
    try:
        names, first_row_index, notes = find_header(head, options.skip)
    except InputError as error:
        raise InputError(f"Can't read {path.name}: {error}") from None
    body = rows[first_row_index:]
    texts = [
        [cell if isinstance(cell, str) else "" for cell in row] for row in body[:HEAD_ROW_COUNT]
    ]
    options = replace(options, decimal=options.decimal or detect_decimal_mark(texts))
    return InMemorySheet(names, list(zip(*body)) or [()] * len(names), options, notes)


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    """Load the sheet `name`, raising `TooLargeError` first if its extent is too large."""
    extent = None
    # Other workbook formats lack the .xlsx parts, and calamine reports a corrupt .xlsx itself.
    with suppress(
        BadZipFile, LookupError, ValueError, ParseError, zlib.error, EOFError, RuntimeError
    ):
        extent = find_oversized_extent(Path(str(workbook.path)), name, _MAX_SPARSE_CELLS)
    if extent is not None:
        max_cell_count = min(MAX_SHEET_CELLS, 20 * extent.nonempty_count)
        if extent.row_count * extent.column_count > max_cell_count:
            raise TooLargeError(
                f"The sheet {name!r} extends to {extent.last_cell}, with "
                f"{extent.nonempty_count:,} non-empty cells. Delete any cells outside the table; "
                f"the limit for a full sheet is {MAX_SHEET_CELLS:,} cells."
            )
    return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:.15g}"
    return "" if cell is None else str(cell)


def _select_sheet(workbook: CalamineWorkbook, requested_name: str | None, display_name: str) -> str:
    if requested_name is not None:
        if requested_name not in workbook.sheet_names:
            raise build_unknown_name_error(requested_name, workbook.sheet_names, "sheet", "sheet")
        return requested_name
    names = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if len(names) > 1:
        # Prefer sheets with several rows and columns to cover sheets and notes.
        sheets = {name: _load_sheet(workbook, name) for name in names}
        table_names = [name for name in names if min(sheets[name].height, sheets[name].width) > 1]
        names = table_names or [name for name in names if sheets[name].height]
    if len(names) > 1:
        raise InputError(
            f"{display_name} has several sheets: {format_list(names)}. Choose one with "
            '`reading={"sheet": ...}`.',
            parameter="sheet",
        )
    if not names:
        raise InputError(f"Can't read {display_name}: it is empty.")
    return names[0]
