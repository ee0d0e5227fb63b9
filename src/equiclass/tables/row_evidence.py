"""Evidence in the other columns on whether a column's extreme cells are observations.

A recording error is independent of the rest of its row. A missing-value code need not be, since
values may be missing at random, but the row then predicts a regular value and not the code.

In each function, `other_columns` must have their own extreme cells masked. Otherwise the cells of a
corrupt row would confirm each other.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import bdtrc

from equiclass.jit import Float64Vector, Int64Vector

MAX_TYPO_COUNT = 3
"""The maximum number of extreme cells in a column that count as recording errors without a test."""
_DEPENDENCE_ALPHA = 0.02
"""The Bonferroni bound on the probability that randomly chosen rows appear dependent."""


def depends_on_other_columns(rows: Int64Vector, other_columns: Iterable[Float64Vector]) -> bool:
    """Return whether the ascending `rows` differ from a random sample in any other column.

    Exact binomial tests count those of `rows` at, above and below their median. Adjacent rows count
    once, since a fault that lasts is associated with every column that varies slowly.
    """
    rows = rows[np.diff(rows, prepend=-2) > 1]
    p_values = []
    for column in other_columns:
        values = np.sort(column[rows])
        values = values[~np.isnan(values)]
        if len(values) > MAX_TYPO_COUNT:
            p_values.append(_compute_median_p_value(values, column))
    return bool(p_values) and len(p_values) * min(p_values) < _DEPENDENCE_ALPHA


def _compute_median_p_value(values: Float64Vector, column: Float64Vector) -> float:
    """Test, on both sides, that the sorted `values` are a random sample of `column`."""
    median, observed_count = values[len(values) // 2], np.count_nonzero(~np.isnan(column))
    comparisons: list[np.ufunc] = [np.less_equal, np.greater_equal]
    if 2 * np.count_nonzero(values == median) > len(values):  # it may be a nominal level
        comparisons.append(np.equal)
    counts = np.array([np.count_nonzero(compare(values, median)) for compare in comparisons])
    totals = np.array([np.count_nonzero(compare(column, median)) for compare in comparisons])
    return 2 * float(bdtrc(counts - 1, len(values), totals / observed_count).min())


@np.errstate(all="ignore")  # products of extreme values can overflow
def is_predicted_by_other_column(
    column: Float64Vector, rows: Int64Vector, value: float, other_columns: Iterable[Float64Vector]
) -> bool:
    """Return whether a regression predicts, in `rows`, a mean nearer `value` than all of `column`.

    `column` is masked in `rows`, so each simple regression is fitted to the regular values.
    """
    nearest = np.clip(value, np.nanmin(column), np.nanmax(column))
    for other in other_columns:
        is_complete, predictors = ~np.isnan(column + other), other[rows]
        x, y, predictors = (
            other[is_complete],
            column[is_complete],
            predictors[~np.isnan(predictors)],
        )
        if len(x) and np.ptp(x) and len(predictors) > max(MAX_TYPO_COUNT, len(rows) / 2):
            slope = (x - x.mean()) @ y / np.square(x - x.mean()).sum()
            prediction = y.mean() + slope * (np.median(predictors) - x.mean())
            if abs(prediction - value) < abs(nearest - value) / 2:
                return True
    return False
