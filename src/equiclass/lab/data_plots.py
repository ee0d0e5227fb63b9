"""Histograms of columns and scatter plots of edges, for the workbench."""

import numpy as np

from equiclass.jit import Float64Vector
from equiclass.tables.table import Table
from equiclass.views.scene import (
    GUIDE_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Circle,
    Label,
    Line,
    Scene,
    Shape,
    build_rectangle,
    build_short_labels,
)
from equiclass.views.styles import BLUE, ORANGE
from equiclass.views.text import format_number

_HISTOGRAM_BIN_COUNT, _MAX_POINT_COUNT, _MEAN_BIN_COUNT = 20, 400, 10
"""Counts of histogram bins, scatter points, and quantile bins for the line of means."""
_WIDTH, _HEIGHT, _LEFT_MARGIN, _TOP_MARGIN = 250, 130, 70, 20
"""The size of the scatter plot area and its left and top margins, in points."""


def build_histogram(table: Table, name: str) -> tuple[Scene, str]:
    """Return the histogram of column `name`, and text on its range and missing values."""
    column = table.values[table.get_column_index(name)]
    observed, levels = column[~np.isnan(column)], table.levels.get(name)
    if not len(observed):
        return Scene([], 0, 0), "empty"
    if levels:
        counts = np.bincount(observed.astype(int))[: 2 * _HISTOGRAM_BIN_COUNT]
        range_text = f"{len(levels):,} levels"
    else:
        counts = np.histogram(_min_max_scale(observed, observed), _HISTOGRAM_BIN_COUNT, (0, 1))[0]
        range_text = f"{format_number(observed.min())} to {format_number(observed.max())}"
    bar_stride, heights = 100 / len(counts), 24 * counts / counts.max()
    bars = [
        build_rectangle(complex(bar_stride * index, 24 - height), 0.85 * bar_stride, height, BLUE)
        for index, height in enumerate(np.maximum(heights, counts > 0).tolist())
        if height
    ]
    if missing_count := len(column) - len(observed):
        range_text += f"; {missing_count:,} missing"
    return Scene(bars, 100, 24), range_text


def build_scatter_plot(table: Table, a: str, b: str) -> Scene:
    """Plot `b` against `a` for a sample of complete rows, jittering discrete levels.

    A line joins the binned means of `b` over all complete rows, unless `b` has more than two
    unordered levels.
    """
    pair_values = table.values[[table.get_column_index(a), table.get_column_index(b)]]
    x, y = pair_values[:, ~np.isnan(pair_values).any(0)]
    if not len(x):
        return Scene([Label(10j, "No row has both.", 12, MUTED_COLOUR)], _WIDTH, 20)
    rng = np.random.default_rng(0)
    row_indices = rng.permutation(len(x))[:_MAX_POINT_COUNT]
    paddings = [0.4 if name in table.levels else 0.0 for name in (a, b)]
    ranges = [
        np.array([v.min() - padding, v.max() + padding]) for v, padding in zip((x, y), paddings)
    ]

    def to_points(x_values: Float64Vector, y_values: Float64Vector) -> list[complex]:
        x_positions = _LEFT_MARGIN + _WIDTH * _min_max_scale(x_values, ranges[0])
        y_positions = _TOP_MARGIN + _HEIGHT * (1 - _min_max_scale(y_values, ranges[1]))
        return list(map(complex, x_positions, y_positions, strict=True))

    points = to_points(
        *(
            v[row_indices] + padding * rng.uniform(-0.7, 0.7, len(row_indices))
            for v, padding in zip((x, y), paddings)
        )
    )
    bin_edges = (
        np.unique(x)
        if a in table.levels
        else np.unique(np.quantile(x, np.arange(_MEAN_BIN_COUNT) / _MEAN_BIN_COUNT))
    )
    bin_indices = np.searchsorted(bin_edges, x, "right") - 1
    bin_counts = np.bincount(bin_indices)
    means = to_points(
        *(np.bincount(bin_indices, v)[bin_counts > 0] / bin_counts[bin_counts > 0] for v in (x, y))
    )
    labels = build_short_labels((a, b), 40)
    origin = complex(_LEFT_MARGIN, _TOP_MARGIN + _HEIGHT)
    (left, right), (low, high) = _format_axis_limits(table, a, x), _format_axis_limits(table, b, y)
    shapes: list[Shape] = [
        Line([origin - _HEIGHT * 1j, origin, origin + _WIDTH], GUIDE_COLOUR),
        *(Circle(point, 1.2, f"{BLUE}55", f"{BLUE}55") for point in points),
        Label(8j, labels[b], 12),
        Label(origin + complex(_WIDTH / 2, 26), labels[a], 12, TEXT_COLOUR, "middle"),
        Label(origin + 10j, left, 10, MUTED_COLOUR),
        Label(origin + _WIDTH + 10j, right, 10, MUTED_COLOUR, "end"),
        Label(origin - 5 - 5j, low, 10, MUTED_COLOUR, "end"),
        Label(complex(_LEFT_MARGIN - 5, _TOP_MARGIN + 5), high, 10, MUTED_COLOUR, "end"),
    ]
    # The mean of more than two unordered levels is undefined.
    if means[1:] and (b in table.ordinal or len(table.levels.get(b, ())) <= 2):
        shapes.append(Line(means, ORANGE, 2))
    return Scene(shapes, _LEFT_MARGIN + _WIDTH + 5, _TOP_MARGIN + _HEIGHT + 36)


def _min_max_scale(values: Float64Vector, reference: Float64Vector) -> Float64Vector:
    """Scale `values` linearly so that the range of `reference` maps to [0, 1]."""
    return (values - reference.min()) / (np.ptp(reference) or 1)


def _format_axis_limits(table: Table, name: str, values: Float64Vector) -> list[str]:
    levels = table.levels.get(name)
    limits = values.min(), values.max()
    if not levels:
        return list(map(format_number, limits))
    labels = build_short_labels(levels, 10)
    return [labels[levels[int(limit)]] for limit in limits]
