"""Detection of footer rows that hold totals, averages or other summary statistics."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from equiclass.jit import Float64Matrix, Int64Vector, jit_kernel
from equiclass.jit.array_types import ReadOnlyFloat64Vector

MAX_FOOTER_ROW_COUNT = 8
"""The maximum number of trailing rows examined for summary statistics."""
_TOTAL_LABEL = re.compile(
    r"\s*((grand|overall|column|sub)[ -]?)?(totals?|sum|summe|gesamt|totale|totaal|average|avg|mean"
    r"|median|mittelwert|moyenne|promedio|st(an)?d(ard)?\.? ?dev(iation)?)\.?:?\s*",
    re.IGNORECASE,
)
_AMBIGUOUS_LABEL = re.compile(r"\s*(min|max)(imum)?|count|sd|std|var(iance)?", re.IGNORECASE)
"""Labels that may also be names, recognised only next to a `_TOTAL_LABEL` row."""
_SCREENING_COLUMN_COUNT = 3
"""The number of numeric columns used to screen candidate footers."""
_MATCH_ALPHA = {"sum": 1e-3, "mean": 1e-5}
"""The probability of a coincidental match below which a row is accepted, by statistic.

A sum lies far from the data, so its match is stronger evidence than that of a mean.
"""
_MAX_DECIMAL_COUNT = 6
"""The largest number of decimals to which a cell is taken to be rounded."""


def find_labelled_total_rows(columns: Mapping[str, Any]) -> list[int]:
    """Return the indices of trailing rows with a label such as "Total".

    The label must occur only once in its column.
    """
    total_rows, ambiguous_rows = set(), set()
    for column in columns.values():
        if column.dtype.kind not in "OU" or len(column) <= MAX_FOOTER_ROW_COUNT:
            continue
        first_row = len(column) - MAX_FOOTER_ROW_COUNT
        for row, cell in enumerate(column[first_row:].tolist(), first_row):
            if not isinstance(cell, str):
                continue
            if _AMBIGUOUS_LABEL.fullmatch(cell):
                ambiguous_rows.add(row)
            elif _TOTAL_LABEL.fullmatch(cell) and column.tolist().count(cell) == 1:
                total_rows.add(row)
    while adjacent_rows := {
        row for row in ambiguous_rows - total_rows if {row - 1, row + 1} & total_rows
    }:
        total_rows |= adjacent_rows
    return sorted(total_rows)


def count_total_rows(values: Float64Matrix, numeric_indices: list[int]) -> int:
    """Return how many trailing rows summarise the rows above in all `numeric_indices`."""
    row_count = values.shape[1]
    max_footer_count = min(MAX_FOOTER_ROW_COUNT, row_count - 5)
    if len(numeric_indices) < 2 or max_footer_count < 1:
        return 0
    candidates = np.full(max_footer_count, -1)
    for v in numeric_indices[:_SCREENING_COLUMN_COUNT]:
        _screen_footer_rows(np.ascontiguousarray(values[v]), candidates)
    for start in candidates.nonzero()[0].tolist():
        footer_count = max_footer_count - start
        body = values[numeric_indices, :-footer_count]
        with np.errstate(all="ignore"):
            if _are_summary_rows(body, values[numeric_indices, -footer_count:]):
                return footer_count
    return 0


@jit_kernel
def _compute_rounding_tolerance(cell: float) -> float:
    """Return half a unit of the last decimal of `cell`, or 0.1% of its magnitude if larger."""
    scale = 1.0
    for _ in range(_MAX_DECIMAL_COUNT + 1):
        if abs(cell * scale - np.rint(cell * scale)) < 1e-6:
            return max(0.5001 / scale, 1e-3 * abs(cell))
        scale *= 10
    return 1e-3 * abs(cell)


@jit_kernel
def _screen_footer_rows(column: ReadOnlyFloat64Vector, candidates: Int64Vector) -> None:
    """Clear the bits of `candidates` that `column` refutes.

    Element i is for a footer from the i-th of the last `len(candidates)` rows on. Its bits 2j and
    2j + 1 say that the j-th of these rows may be the sum, or the mean, of the table body.
    """
    first_row, total, count = len(column) - len(candidates), 0.0, 0
    for row in range(len(column)):
        if row >= first_row:
            matches = 0
            for later_row in range(row, len(column)):
                cell = column[later_row]
                tolerance, shift = _compute_rounding_tolerance(cell), 2 * (later_row - first_row)
                matches |= (not abs(total - cell) > tolerance) << shift
                matches |= (not abs(total / count - cell) > tolerance) << shift + 1
            candidates[row - first_row] &= matches
        if column[row] == column[row]:
            total, count = total + column[row], count + 1


def _are_summary_rows(body: Float64Matrix, footer: Float64Matrix) -> bool:
    """Return whether every row of `footer` is a summary statistic of `body`.

    At least one must match the sums or means too closely to be a coincidence.
    """
    counts = (~np.isnan(body)).sum(1)
    if (counts < 2).any():
        body, footer, counts = body[counts > 1], footer[counts > 1], counts[counts > 1]
    sums, std = np.nansum(body, 1), np.nanstd(body, 1, ddof=1)
    means = sums / counts
    statistics = {"sum": sums, "mean": means, "deviation": std, "variance": std**2}
    statistics |= {"count": counts, "population deviation": std * np.sqrt(1 - 1 / counts)}
    statistics |= {f.__name__: f(body, axis=1) for f in (np.nanmin, np.nanmedian, np.nanmax)}
    is_dense, is_significant = (np.abs(body) > 0).sum(1) >= 5, False
    for row in footer.T:
        tolerance = np.array(list(map(_compute_rounding_tolerance, row.tolist())))
        matching_names = [
            name
            for name, statistic in statistics.items()
            if not (abs(row - statistic) > tolerance).any()
        ]
        if not matching_names:
            return False
        is_informative = is_dense & ~np.isnan(row)
        scales = np.maximum(std, np.abs(row - means))
        match_probabilities = np.fmin(tolerance / scales, 1)[is_informative]
        is_significant |= len(match_probabilities) > 1 and any(
            match_probabilities.prod() < _MATCH_ALPHA.get(name, 0) for name in matching_names
        )
    return bool(is_significant)
