"""Data for the report's stability bars and forest plots.

Positions are percentages of the axis, so the plots scale to any width.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from equiclass.diagnostics.stability import Stability
from equiclass.effects.impulse_response import ImpulseResponse
from equiclass.effects.results import Effect
from equiclass.errors import format_list
from equiclass.graphs.graph import NamePair
from equiclass.result import Discovery
from equiclass.views.effects import (
    format_assumptions,
    format_diagnostics,
    format_estimation_method,
    format_identification_advice,
)
from equiclass.views.view_model import EdgeViewModel

_MIN_EXTRA_EDGE_FREQUENCY = 0.25
"""The minimum bootstrap frequency at which an edge not in the result gets a bar."""
_MAX_INTERVAL_COUNT = 12
"""The number of highest-weight estimates in a forest plot, besides the bounds."""


class StabilityBar(NamedTuple):
    """The bootstrap frequencies of one node pair's edge marks.

    The four frequencies are the fractions of replicates with the edge as reported, reversed, with
    other marks, and absent. `key` is the edge's key, or None if the result has no such edge.
    """

    label: str
    key: str | None
    same_frequency: float
    reversed_frequency: float
    other_mark_frequency: float
    absent_frequency: float


class ForestPlotRow(NamedTuple):
    """One row of a forest plot: a labelled estimate `value` in [`low`, `high`].

    `share` is the estimate's weight among the graphs, or None for a subgroup or a pooled bootstrap
    row.
    """

    label: str
    low: float
    value: float
    high: float
    share: float | None


class ForestPlot(NamedTuple):
    """The `intervals` of one `effect`, on an axis whose `ticks` cover the null value.

    `omitted_count` is the number of low-weight estimates that are not plotted.
    """

    effect: Effect
    intervals: list[ForestPlotRow]
    omitted_count: int
    ticks: list[float]

    @property
    def identification_advice(self) -> str:
        """The knowledge or experiment that would identify the effect."""
        return format_identification_advice(self.effect)

    @property
    def notes(self) -> list[str]:
        """The effect's assumptions and diagnostics, followed by its notes."""
        return [
            *format_assumptions(self.effect),
            *format_diagnostics(self.effect),
            *self.effect.notes,
        ]

    def to_axis_position(self, value: float) -> float:
        """Return the position of `value` as a percentage of the axis length."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def build_stability_bars(
    stability: Stability, edges: Sequence[EdgeViewModel]
) -> list[StabilityBar]:
    """Return bars for `edges`, least stable first, then for frequent replicate-only edges."""
    bars = []
    edge_types = {(a, b): edge_type for a, b, edge_type in stability.reference.edges}
    for edge in edges:
        same_frequency = stability.share(edge.a, edge.b, edge_types[edge.a, edge.b])
        adjacency_frequency = stability.adjacency(edge.a, edge.b)
        is_directed = edge_types[edge.a, edge.b] == "directed"
        reversed_frequency = stability.share(edge.b, edge.a) if is_directed else 0.0
        other_mark_frequency = round(adjacency_frequency - same_frequency - reversed_frequency, 9)
        bars.append(
            StabilityBar(
                edge.text,
                edge.key,
                same_frequency,
                reversed_frequency,
                other_mark_frequency,
                1 - adjacency_frequency,
            )
        )
    bars.sort(key=lambda bar: (bar.same_frequency, bar.other_mark_frequency))
    extra_bars = [
        StabilityBar(
            f"{a}, {b}", None, 0, 0, stability.adjacency(a, b), 1 - stability.adjacency(a, b)
        )
        for a, b in stability.edges
        if not stability.reference.adjacent(a, b)
        and stability.adjacency(a, b) >= _MIN_EXTRA_EDGE_FREQUENCY
    ]
    return bars + sorted(extra_bars, key=lambda bar: bar.absent_frequency)


def build_forest_plot(effect: Effect) -> ForestPlot:
    """Return the forest plot of the estimates, subgroups and bootstrap interval of `effect`."""
    intervals = [
        ForestPlotRow(
            format_estimation_method(effect, row), row.low, row.value, row.high, float(row.weight)
        )
        for row in effect.possibilities
    ]
    # Estimates at the effect's bounds are always plotted, whatever their weight.
    rows = [
        row
        for index, row in enumerate(intervals)
        if index < _MAX_INTERVAL_COUNT or row.value in effect.bounds
    ]
    omitted_count = len(intervals) - len(rows)
    for level, subgroup in effect.subgroups.items():
        rows.append(
            ForestPlotRow(
                f"at {level}", subgroup.interval[0], subgroup.mean, subgroup.interval[1], None
            )
        )
    if pooled := effect.stable:
        rows.append(ForestPlotRow("across resamples", pooled.low, pooled.mean, pooled.high, None))
    axis_values = [
        effect.ratio,
        *(bound for row in rows for bound in (row.low, row.high) if math.isfinite(bound)),
    ]
    return ForestPlot(
        effect, rows, omitted_count, compute_ticks(min(axis_values), max(axis_values))
    )


def format_response_verdict(result: Discovery, response: ImpulseResponse) -> str:
    """Return sentences on whether `response` is identified, and where it differs from zero."""
    cause, graph = response.cause, result.graph
    open_neighbours = sorted(
        node for pair in graph.undirected if cause in pair for node in pair if node != cause
    )
    verdict = f"Identified: every edge of {cause} within one step has an earned direction."
    if open_neighbours:
        verdict = (
            f"Not identified: within one step, the direction between {cause} and "
            f"{format_list(open_neighbours)} is not earned, so the intervals cover the plausible "
            f"graphs. Their order, or an experiment that sets {cause}, would identify it."
        )
    bounds = enumerate(zip(response.low, response.high))
    steps = [str(step) for step, (low, high) in bounds if low > 0 or high < 0]
    if not steps:
        return f"{verdict} The interval includes zero at every step."
    noun = "steps" if steps[1:] else "step"
    return f"{verdict} The interval excludes zero at {noun} {format_list(steps, 12)}."


def compute_ticks(low: float, high: float) -> list[float]:
    """Return ticks that cover [`low`, `high`], in steps of 1, 2 or 5 times a power of ten."""
    if low == high:
        return [low - 1, low, low + 1]
    magnitude = 10.0 ** math.floor(math.log10((high - low) / 4))
    step = next(
        magnitude * multiplier
        for multiplier in (1, 2, 5, 10)
        if (high - low) / (magnitude * multiplier) <= 4
    )
    return [step * tick for tick in range(math.floor(low / step), math.ceil(high / step) + 1)]


def select_default_effects(
    edges: Sequence[EdgeViewModel], strengths: Mapping[str, float]
) -> list[NamePair]:
    """Return the (cause, outcome) pairs that a report estimates by default.

    These are the two strongest directed edges, and the strongest undirected edge in both directions
    so that neither is favoured. `strengths` maps edge keys to signed strengths.
    """
    ranked_edges = sorted(edges, key=lambda edge: -abs(strengths.get(edge.key, 0)))
    directed_pairs = [(e.a, e.b) for e in ranked_edges if not e.is_undirected]
    undirected_pairs = [(e.a, e.b) for e in ranked_edges if e.kind in ("reversible", "unearned")]
    return directed_pairs[:2] + [
        ordered_pair for pair in undirected_pairs[:1] for ordered_pair in (pair, pair[::-1])
    ]
