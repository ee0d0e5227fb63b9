"""Detection of sentinel values (numeric codes for a missing value) and gross outliers.

A single such cell can dominate a correlation. Both are separated from the other values by a
distance that the rest of the column makes improbable, which distinguishes them from a heavy tail.
"""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from equiclass.jit import BoolVector, Float64Matrix, Float64Vector, Int64Vector
from equiclass.messages import Message
from equiclass.tables.marginals import argsort_values
from equiclass.tables.messages import MaskedOutliers, MaskedSentinels

_NINES = [10.0**digits - 1 for digits in range(2, 11)]
_PRIMARY_SENTINELS = frozenset(
    sign * round(nines + rest, 2) for nines in _NINES for rest in (0, 0.9, 0.99) for sign in (1, -1)
) | {-9.0}
"""Common sentinels: -9, and 99, 999, 99.9, 99.99 and so on with either sign."""
_PRIMARY_SENTINELS |= {float(np.float32(code)) for code in _PRIMARY_SENTINELS if abs(code) < 1e5}
_SECONDARY_SENTINELS = frozenset(
    sign * code
    for nines in _NINES
    for code in (nines - 1, nines - 2, nines / 9 * 8, nines / 9 * 7)
    for sign in (1, -1)
) | {-8.0, -7.0, -(2.0**15), 2.0**15 - 1, 2.0**16 - 1, -(2.0**31), 2.0**31 - 1}
"""Sentinels such as 998 for "don't know", and integer limits, which need a primary one too."""
_SENTINELS = np.array(sorted(_PRIMARY_SENTINELS | _SECONDARY_SENTINELS))

_MIN_SPACING_PROBABILITY = 0.04
"""The probability of the gap below a value above which it continues a short list of amounts."""
_MAX_AMOUNT_RATIO = 10
"""The maximum ratio of a value that continues a list of amounts to the previous amount."""
_MAX_LOG_DEVIATION = 10
"""The distance, in standard deviations of the logarithm, beyond which no amount is possible."""
_MAX_RATING = 12
"""The largest value of a rating scale."""
TAIL_SAMPLE_SIZE = 200
"""The maximum number of values from which a tail's distribution is estimated."""
MAX_OUTLIER_COUNT = 10
"""The maximum number of distinct outlier values in a column."""
_MAX_OUTLIER_FRACTION = 0.005
"""The maximum fraction of a long column's rows that can be outliers."""
_MIN_IQR_MULTIPLE = 6
"""The minimum distance of an outlier from the median, in interquartile ranges."""
_MIN_MAD_MULTIPLE = 9
"""The same minimum within a group, in its median absolute deviations; for screening only."""
_MIN_JUMP_RATIO = 2.5
"""The minimum ratio of an outlier's distance from the median to the next smaller one."""
_OUTLIER_ALPHA = 2e-4
"""The exceedance probability below which a value is an outlier: 1 in 5,000."""
_PARETO_SHAPES = np.linspace(0.01, 1.5, 16)[:, None]
"""Generalised Pareto shapes, from a nearly exponential tail to one heavier than Cauchy's."""
_PARETO_SCALES = np.geomspace(0.1, 10, 21)
"""Generalised Pareto scales, as multiples of the median excess."""
_MIN_GROUP_SIZE = 5
"""The minimum number of rows in a group that is searched for outliers."""
_SCREENING_ROW_COUNT = 64
"""The target size of the subsample from which `screen_columns` estimates quartiles."""
_SCREENING_CELL_COUNT = 2**18
"""The number of cells that `screen_columns` processes per batch."""

OutlierCells = dict[str, list[tuple[int, float]]]
"""By column name, the 0-based row index and the value of each outlier."""


class ExtremeValues(NamedTuple):
    """The distinct sentinel values and outlier values of one column."""

    sentinels: Float64Vector
    outliers: Float64Vector


def screen_columns(values: Float64Matrix, minima: list[float], maxima: list[float]) -> list[int]:
    """Return the indices of the columns that may contain sentinels or outliers.

    `minima` and `maxima` hold the extrema of each column of `values`.
    """
    row_count = values.shape[1]
    if not row_count:
        return []
    sample = np.sort(values[:, :: min(max(row_count // _SCREENING_ROW_COUNT, 1), 200)], axis=1)
    sample_size = sample.shape[1]
    quantiles = sample.take([*(sample_size * quarter // 4 for quarter in (1, 2, 3)), -1], axis=1)
    candidates, wide_columns = set(), []
    for v, (lower_quartile, median, upper_quartile, last) in enumerate(quantiles.tolist()):
        max_distance = max(maxima[v] - median, median - minima[v]) * (1 + 5 / sample_size**0.5)
        has_missing = math.isnan(last)  # NaN biases the quartiles
        if has_missing or minima[v] in _PRIMARY_SENTINELS or maxima[v] in _PRIMARY_SENTINELS:
            candidates.add(v)
        elif max_distance > _MIN_IQR_MULTIPLE * (upper_quartile - lower_quartile):
            wide_columns.append(v)
    batch_size = max(_SCREENING_CELL_COUNT // row_count, 1)
    tail_size = min(_get_max_outlier_row_count(row_count) + 1, row_count)
    for start in range(0, len(wide_columns), batch_size):
        batch = np.array(wide_columns[start : start + batch_size])
        with np.errstate(all="ignore"):
            distances = np.fmax(np.abs(values[batch] - quantiles[batch, 1:2]), 0)
            tail = np.sort(np.partition(distances, -tail_size)[:, -tail_size:])
            has_jump = (tail[:, 1:] > 0.8 * _MIN_JUMP_RATIO * tail[:, :-1]).any(1)
        candidates.update(batch[has_jump].tolist())
    return sorted(candidates)


def _get_max_outlier_row_count(row_count: int) -> int:
    return max(int(_MAX_OUTLIER_FRACTION * row_count), 2 if row_count >= 30 else 1)


def find_extreme_values(column: Float64Vector, keep: Collection[str]) -> ExtremeValues:
    """Return the distinct sentinels and outliers of `column`, except for rules in `keep`."""
    values = np.sort(column)
    values, empty = values[: np.searchsorted(values, np.inf)], np.empty(0)
    sentinels = empty if "codes" in keep else _find_sentinels(values)
    values = values[~np.isin(values, sentinels)] if len(sentinels) else values
    with np.errstate(all="ignore"):
        outliers = _find_outliers(values) if "outliers" not in keep else empty
    if len(outliers) and "codes" not in keep:  # an outlier can mask a sentinel
        sentinels = np.append(sentinels, _find_sentinels(values[~np.isin(values, outliers)]))
    return ExtremeValues(sentinels, outliers)


def is_sentinel(values: Float64Vector) -> BoolVector:
    """Return the mask of the `values` that are conventional codes for a missing value."""
    return np.isin(values, _SENTINELS)


def is_possible_value(value: float, regular_values: Float64Vector) -> bool:
    """Return whether `value` could be a large amount in a column of `regular_values`."""
    if not _are_amounts(regular_values) or value <= 0:
        return False
    logarithms = np.log(regular_values[regular_values > 0])
    deviation = logarithms.std() or np.inf
    return bool(np.log(value) < logarithms.mean() + _MAX_LOG_DEVIATION * deviation)


def _are_amounts(values: Float64Vector) -> bool:
    """Return whether `values` are nonnegative, and not single digits or a full rating scale."""
    levels = np.unique(values)
    is_full_scale = levels[-1] <= _MAX_RATING and (np.diff(levels) == 1).all()
    is_scale = not (levels % 1).any() and (levels[-1] < 10 or is_full_scale)
    return bool(levels[0] >= 0 and not is_scale)


def _continues_spacing(value: float, levels: Float64Vector) -> bool:
    """Return whether `value` is a plausible next amount after the ascending, distinct `levels`.

    If k points are uniform between the first level and `value`, all lie in a fraction f of that
    range with probability f**k. Prices and doses may be uniform on a linear or a logarithmic scale.
    A rating scale or a measurement has too many levels for either.
    """
    if not _are_amounts(levels) or value > _MAX_AMOUNT_RATIO * levels[-1]:
        return False
    for points in (np.append(levels, value), np.log(np.append(levels[levels > 0], value))):
        fraction = (points[-2] - points[0]) / (points[-1] - points[0])
        if len(points) > 2 and fraction ** (len(points) - 2) > _MIN_SPACING_PROBABILITY:
            return True
    return False


def _find_sentinels(values: Float64Vector) -> Float64Vector:
    """Return the sentinels in the sorted `values`.

    A sentinel is further from the regular values than their range, or is negative while none of
    them is. A value that continues their spacing is none.
    """
    if not len(values) or _PRIMARY_SENTINELS.isdisjoint((values[0], values[-1])):
        return np.empty(0)
    is_code = is_sentinel(values)
    regular_values = values[~is_code]
    if not len(regular_values) or regular_values[0] == regular_values[-1]:
        return np.empty(0)
    sentinels, counts = np.unique(values[is_code], return_counts=True)
    minimum, maximum = regular_values[0], regular_values[-1]
    min_distance = max(maximum - minimum, abs(maximum) / 4)  # so 99 among 92 and 95 is a year
    lower_bound = 0 if minimum >= 0 else minimum - min_distance
    is_separated = (sentinels > maximum + min_distance) | (sentinels < lower_bound)
    levels = np.unique(regular_values)
    for index, (value, count) in enumerate(zip(sentinels.tolist(), counts.tolist())):
        if count > 1 and value > maximum and _continues_spacing(value, levels):
            is_separated[index], levels = False, np.append(levels, value)
    has_opposite_sign = (sentinels < 0) & (minimum >= 0)
    is_unambiguous = is_separated & ((counts > 1) | (np.abs(sentinels) > 100) | has_opposite_sign)
    if _PRIMARY_SENTINELS.isdisjoint(sentinels[is_unambiguous].tolist()):
        return np.empty(0)
    return sentinels.compress(is_separated)


def _find_outliers(values: Float64Vector) -> Float64Vector:
    """Return the distinct outliers in the sorted `values`.

    They lie beyond a jump in the distance from the median that is improbable given the tail below
    it.
    """
    row_count = len(values)
    if row_count < 8:
        return np.empty(0)
    median, iqr = values[row_count // 2], values[3 * row_count // 4] - values[row_count // 4]
    distances = np.abs(values - median)
    sorted_distances = np.sort(distances)[::-1]
    max_count = _get_max_outlier_row_count(row_count)
    outer, inner = sorted_distances[:max_count], sorted_distances[1 : max_count + 1]
    tail_size = min(TAIL_SAMPLE_SIZE, max(row_count // 2, 40), 3 * row_count // 4)
    jumps = np.flatnonzero(outer > np.maximum(_MIN_JUMP_RATIO * inner, _MIN_IQR_MULTIPLE * iqr))
    for jump_index in jumps[::-1]:
        outliers = np.unique(values[distances >= outer[jump_index]])
        tail = sorted_distances[jump_index + 1 :][:tail_size]
        if (
            len(outliers) <= MAX_OUTLIER_COUNT
            and _compute_exceedance_probability(outer[jump_index], tail) < _OUTLIER_ALPHA
        ):
            return outliers
    return np.empty(0)


def _compute_exceedance_probability(value: float, tail: Float64Vector) -> float:
    """Return the probability that the next value above `tail` is at least `value`.

    `tail` is sorted in descending order. Excesses over a high threshold converge to a generalised
    Pareto distribution (Pickands 1975); the result is averaged over the posterior of its shape and
    scale.
    """
    excess = tail[tail > tail[-1]] - tail[-1]
    if len(np.unique(excess)) < 4:
        return 1.0
    rates = _PARETO_SHAPES / (_PARETO_SCALES * np.median(excess))
    log_terms = np.log1p(rates[..., None] * excess)
    exponents = 1 + 1 / _PARETO_SHAPES
    log_likelihoods = len(excess) * np.log(rates / _PARETO_SHAPES) - exponents * log_terms.sum(-1)
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    survival = np.exp((log_terms[..., 0] - np.log1p(rates * (value - tail[-1]))) / _PARETO_SHAPES)
    return float((weights * survival).sum() / weights.sum())


def find_within_group_outliers(column: Float64Vector, labels: Float64Vector) -> Int64Vector:
    """Return the indices of the rows that are outliers within their group in `labels`.

    Between-group variation can mask such outliers in the pooled column.
    """
    row_indices = np.flatnonzero(~np.isnan(column + labels))
    if len(row_indices) < len(column):
        column, labels = column[row_indices], labels[row_indices]
    values, group_codes = column, labels.astype(np.intp)
    group_sizes = np.bincount(group_codes)
    if (is_small := group_sizes < _MIN_GROUP_SIZE).any():
        is_retained = ~is_small[group_codes]
        row_indices, values = row_indices[is_retained], values[is_retained]
        group_codes = group_codes[is_retained]
    with np.errstate(all="ignore"):
        group_means = np.bincount(group_codes, values, len(group_sizes)) / group_sizes
        squares = (values - group_means[group_codes]) ** 2
        is_large = squares * len(squares) > _MIN_IQR_MULTIPLE**2 * squares.sum()
        is_suspect = np.zeros(len(group_sizes), bool)
        is_suspect[group_codes[is_large]] = True
        suspect_rows = is_suspect[group_codes].nonzero()[0]
        if not _has_distant_value(values[suspect_rows], group_codes[suspect_rows]):
            return row_indices[:0]
        residuals = values - _compute_group_medians(values, group_codes)
        if not (pooled_mad := np.median(np.abs(residuals))):
            return row_indices[:0]
        residuals /= np.maximum(_compute_group_medians(np.abs(residuals), group_codes), pooled_mad)
        return row_indices[np.isin(residuals, _find_outliers(np.sort(residuals)))]


def _has_distant_value(values: Float64Vector, group_codes: Int64Vector) -> bool:
    """Return whether a value is far enough from its group's median to be a possible outlier."""
    if not len(values):
        return False
    distances = np.abs(values - _compute_group_medians(values, group_codes))
    deviations = _compute_group_medians(distances, group_codes)
    return bool((distances > _MIN_MAD_MULTIPLE * deviations).any())


def _compute_group_medians(values: Float64Vector, group_codes: Int64Vector) -> Float64Vector:
    """Return, for each row, the median of `values` in its group."""
    group_sizes, order, row_count = np.bincount(group_codes), argsort_values(values), len(values)
    # Sorting one combined key is faster than lexsort.
    keys = np.sort(group_codes[order] * row_count + np.arange(row_count))
    median_indices = group_sizes.cumsum() - (group_sizes + 1) // 2
    median_ranks = keys.take(median_indices, mode="clip") % row_count
    medians: Float64Vector = values[order[median_ranks]][group_codes]
    return medians


def build_extreme_value_notes(
    sentinels: Mapping[str, Float64Vector], outliers: OutlierCells
) -> dict[str, Message]:
    """Return the notes on the masked `sentinels` and `outliers`, by cleaning rule."""
    notes: dict[str, Message] = {}
    if sentinels:
        codes = [(name, tuple(values.tolist())) for name, values in sentinels.items()]
        notes["codes"] = MaskedSentinels(tuple(codes))
    if outliers:
        cells = [(name, row, value) for name in outliers for row, value in outliers[name]]
        notes["outliers"] = MaskedOutliers(tuple(cells))
    return notes
