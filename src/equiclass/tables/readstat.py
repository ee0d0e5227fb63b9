"""Stata, SPSS and SAS files, with their value labels and declared missing values."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyreadstat

from equiclass.errors import InputError
from equiclass.messages import Message
from equiclass.tables.cells import normalise_label
from equiclass.tables.messages import LabelledCodes
from equiclass.tables.read_options import ReadOptions
from equiclass.tables.sheet import InMemorySheet
from equiclass.tables.streaming import check_cell_count

_READERS: dict[str, Any] = {
    ".dta": pyreadstat.read_dta,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".por": pyreadstat.read_por,
    ".xpt": pyreadstat.read_xport,
    ".sas7bdat": pyreadstat.read_sas7bdat,
}
_READ_ERRORS = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError)
_NONRESPONSE_LABEL = re.compile(
    r"refus|declined|(don.?t|do not|not) know|\bdk\b|unknown|missing|no (answer|response|opinion)"
    r"|not (appl|answered|asked|ascertained|stated)|inapplicable|\bn/?a\b",
    re.IGNORECASE,
)
_MIN_CODE_DISTANCE = 3
"""The distance from the unlabelled values within which a labelled code is part of their scale."""


def open_readstat_file(path: Path, options: ReadOptions) -> InMemorySheet:
    """Read `path` with pyreadstat; codes that the file declares missing are read as such."""
    reader = _READERS[path.suffix.lower()]
    reader_kwargs = {"output_format": "dict"}
    if options.encoding:
        reader_kwargs["encoding"] = options.encoding
    try:
        _, metadata = reader(str(path), metadataonly=True, **reader_kwargs)
        check_cell_count(metadata.number_rows or 0, len(metadata.column_names))
        columns, metadata = reader(str(path), **reader_kwargs)
    except InputError:
        raise
    except _READ_ERRORS as error:
        raise InputError(f"Can't read {path.name} as a Stata, SPSS or SAS file: {error}") from None
    cells, orders, code_orders, notes = [], {}, {}, list[Message]()
    for name, column in columns.items():
        labels = metadata.variable_value_labels.get(name, {})
        used_codes = set()
        if labels:
            used_codes = {cell for cell in column if cell is not None and cell == cell}
        if "codes" not in options.keep and (codes := _find_missing_codes(used_codes, labels)):
            notes.append(LabelledCodes(name, tuple((code, labels[code]) for code in sorted(codes))))
            column = [None if cell in codes else cell for cell in column]
            used_codes -= codes
        # Keep the numbers if only some values are labelled, such as the endpoints of a scale.
        used_labels = {labels[code] for code in used_codes if code in labels}
        if used_codes and len(used_labels) == len(used_codes):
            column = list(map(labels.get, column))
            code_orders[name] = tuple(normalise_label(labels[code]) for code in sorted(used_codes))
            if metadata.variable_measure.get(name) == "ordinal":
                orders[name] = code_orders[name]
        cells.append(column)
    return InMemorySheet(list(map(str, columns)), cells, options, notes, orders, code_orders)


def _find_missing_codes(used_codes: set[Any], labels: Mapping[Any, str]) -> set[float]:
    """Return the labelled numbers among `used_codes` that lie outside the scale of the others.

    Such a code is further from the unlabelled values than their range, or has a label of
    nonresponse. If every value is labelled, it must also not be the scale's next integer.
    """
    if not all(isinstance(code, int | float) for code in used_codes):
        return set()
    labelled = used_codes & labels.keys()
    candidates = {code for code in labelled if _NONRESPONSE_LABEL.search(labels[code])}
    if unlabelled := used_codes - labelled:
        low, high = min(unlabelled), max(unlabelled)
        distance = max(high - low, _MIN_CODE_DISTANCE)
        candidates |= {code for code in labelled if not low - distance <= code <= high + distance}
    if not (scale := used_codes - candidates):
        return set()
    margin = 0 if unlabelled else 1
    low, high = min(scale) - margin, max(scale) + margin
    return {code for code in candidates if not low <= code <= high}
