"""The positions of a diagram's nodes, within a width at which their names stay legible.

A small graph gets Graphviz's layered layout. That is far too wide for a dense graph, whose nodes
are instead placed on a grid by simulated annealing (Davidson and Harel 1996).
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from equiclass.jit import BoolVector, Float64Vector, Int64Vector
from equiclass.views.graphviz import compute_layout
from equiclass.views.scene import Point

type PointArray = NDArray[np.complex128]

NODE_HEIGHT = 32.0
"""The height of a node's box, in points."""
WIDE_WIDTH, NARROW_WIDTH = 740, 370
"""The width of a diagram for a desktop or an A4 page, and for a phone, in points."""
TIER_TITLE_HEIGHT = 22
"""The space for a tier's title, in points."""

_MAX_LAYERED_EDGES = 24
"""The edge count above which the layered layout is not tried."""
_GRID_STEP, _MIN_GAP, _CELL_MARGIN = 24, 16, 36
"""The grid's spacing, the least gap between boxes, and the space allotted around a box."""
_SWEEP_COUNT, _MAX_MOVE_COUNT, _CANDIDATE_COUNT = 50, 1000, 40
"""The annealing's sweeps over all nodes, its limit on moves, and the positions tried per move."""
_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE = 3.0, 0.2
_UNIT_LENGTH = 130
"""The edge length, in points, that costs 1. The other costs are in the same unit."""
_CROSSING_COST, _BACKWARD_COST, _OCCLUSION_COST, _CROWDING_COST = 1.0, 1.2, 3.0, 7.0
_DISPLACEMENT_COST, _OVERLAP_COST = 4.0, 1000.0


class Tier(NamedTuple):
    """The `nodes` that are drawn in one column, under `title`."""

    title: str
    nodes: frozenset[str]


class Link(NamedTuple):
    """An edge as the placement sees it. If `is_directed`, `a` should precede `b`."""

    a: str
    b: str
    is_directed: bool


class TierBox(NamedTuple):
    """The rectangle of `tier`, with the top left `corner` and `size` as width + height * 1j."""

    tier: Tier
    corner: Point
    size: Point


class Placement(NamedTuple):
    """The `centres` of nodes by name, within a rectangle of `size` at the origin."""

    centres: Mapping[str, Point]
    size: Point
    tier_boxes: tuple[TierBox, ...] = ()


def position_nodes(
    widths: Mapping[str, float],
    links: Sequence[Link],
    tiers: Sequence[Tier] = (),
    previous: Placement | None = None,
    is_narrow: bool = False,
) -> Placement:
    """Place the nodes in `widths`, which is in topological order.

    `tiers` is empty or partitions the nodes. Nodes keep their `previous` centres unless the tiers
    changed, and then move little. If `is_narrow`, the order runs downwards, and tiers that don't
    fit side by side are rows.
    """
    max_width = NARROW_WIDTH if is_narrow else WIDE_WIDTH
    if previous and [box.tier for box in previous.tier_boxes] == list(tiers):
        new_nodes = [node for node in widths if node not in previous.centres]
        if 2 * len(new_nodes) <= len(widths):
            return append_rows(previous, new_nodes, widths, max_width)
    if tiers:
        return _anneal_placement(widths, links, tiers, previous, is_narrow)
    linked_nodes = {node for link in links for node in link[:2]}
    linked_widths = {node: width for node, width in widths.items() if node in linked_nodes}
    placement = (
        _position_in_layers(linked_widths, links) if len(links) <= _MAX_LAYERED_EDGES else None
    )
    if placement is None or placement.size.real > max_width:
        placement = _anneal_placement(linked_widths, links, (), previous, is_narrow)
    return append_rows(placement, sorted(widths.keys() - linked_nodes), widths, max_width)


def append_rows(
    placement: Placement, nodes: Iterable[str], widths: Mapping[str, float], max_width: float
) -> Placement:
    """Return `placement` with `nodes` added below it, in rows that wrap at `max_width`."""
    centres, width, height = dict(placement.centres), placement.size.real, placement.size.imag
    left = math.inf
    for node in nodes:
        if left + widths[node] > max_width:
            left, height = 0, height + NODE_HEIGHT + (_CELL_MARGIN if height else 0)
        centres[node] = complex(left + widths[node] / 2, height - NODE_HEIGHT / 2)
        width = max(width, left + widths[node])
        left += widths[node] + _CELL_MARGIN
    return placement._replace(centres=centres, size=complex(width, height))


def _position_in_layers(widths: Mapping[str, float], links: Sequence[Link]) -> Placement:
    ranks = {node: rank for rank, node in enumerate(widths)}
    pairs = sorted((min(ranks[a], ranks[b]), max(ranks[a], ranks[b])) for a, b, _ in links)
    layout = compute_layout(tuple(widths.values()), NODE_HEIGHT, tuple(pairs))
    return Placement(dict(zip(widths, layout.centres)), complex(layout.width, layout.height))


def _allot_boxes(
    widths: Mapping[str, float], link_count: int, tiers: Sequence[Tier], is_narrow: bool
) -> list[TierBox]:
    """Return adjacent rectangles for `tiers`, with more space per node in a denser graph."""
    max_width = NARROW_WIDTH if is_narrow else WIDE_WIDTH
    space_per_link = 0.5 if is_narrow else 0.75
    cell_height = (NODE_HEIGHT + _CELL_MARGIN) * (0.7 + space_per_link * link_count / len(widths))
    cell_widths = [[widths[node] + _CELL_MARGIN for node in tier.nodes] for tier in tiers]
    areas = np.array([cell_height * sum(cells) for cells in cell_widths])
    min_widths = np.array([max(cells) for cells in cell_widths])
    is_stacked = is_narrow and min_widths.sum() > max_width + _CELL_MARGIN
    if is_stacked:
        box_widths = np.full(len(tiers), max(max_width, *min_widths))
    else:
        width = min(max_width, math.sqrt(2 * areas.sum()) + _CELL_MARGIN * len(tiers))
        box_widths = min_widths + max(width - min_widths.sum(), 0) * areas / areas.sum()
    row_counts = np.ceil(
        [len(cells) / (width // np.mean(cells)) for width, cells in zip(box_widths, cell_widths)]
    )
    heights = np.maximum(
        (NODE_HEIGHT + _CELL_MARGIN) * row_counts,
        areas / box_widths if is_stacked else areas.sum() / box_widths.sum(),
    )
    heights = TIER_TITLE_HEIGHT + (heights if is_stacked else np.full(len(tiers), heights.max()))
    boxes, corner = [], 0j
    for tier, width, height in zip(tiers, box_widths.tolist(), heights.tolist()):
        boxes.append(TierBox(tier, corner, complex(width, height)))
        corner += height * 1j if is_stacked else width
    return boxes


def _list_grid_points(box: TierBox, node_width: float) -> PointArray:
    """Return the centres at which a node of `node_width` lies inside `box`, below its title."""
    step_count = (box.size.real - node_width - _MIN_GAP) / 2 // _GRID_STEP
    x = box.size.real / 2 + _GRID_STEP * np.arange(-step_count, step_count + 1)
    top = NODE_HEIGHT / 2 + (TIER_TITLE_HEIGHT + 4 if box.tier.title else 4)
    y = np.arange(top, box.size.imag - NODE_HEIGHT / 2 - 5, _GRID_STEP)
    return np.asarray(box.corner + np.add.outer(x, 1j * y).ravel())


def _anneal_placement(
    widths: Mapping[str, float],
    links: Sequence[Link],
    tiers: Sequence[Tier],
    previous: Placement | None,
    is_narrow: bool,
) -> Placement:
    """Draw each node's position in turn from the Boltzmann distribution of its cost."""
    boxes = _allot_boxes(widths, len(links), tiers or [Tier("", frozenset(widths))], is_narrow)
    box_by_node = {node: box for box in boxes for node in box.tier.nodes}
    grids = [_list_grid_points(box_by_node[node], width) for node, width in widths.items()]
    anchors = [previous.centres.get(node) if previous else None for node in widths]
    cost_model = _CostModel(widths, links, 1j if is_narrow and not boxes[-1].corner.real else 1)
    rng = np.random.default_rng(0)
    centres = np.array([rng.choice(grid) for grid in grids])
    sweep_count = min(_SWEEP_COUNT, _MAX_MOVE_COUNT // len(widths))
    temperatures = np.geomspace(_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE, sweep_count)
    for temperature in (*temperatures, 0):
        for node, (grid, anchor) in enumerate(zip(grids, anchors)):
            candidates = rng.choice(grid, _CANDIDATE_COUNT) if temperature else grid
            candidates = np.append(candidates, centres[node])
            costs = cost_model.compute_costs(centres, node, candidates)
            if anchor is not None:
                costs += _DISPLACEMENT_COST * abs(candidates - anchor) / _UNIT_LENGTH
            centres[node] = candidates[np.argmin(costs - temperature * rng.gumbel(size=len(costs)))]
    size = boxes[-1].corner + boxes[-1].size
    return Placement(dict(zip(widths, centres.tolist())), size, tuple(boxes) if tiers else ())


class _CostModel:
    """The cost of a node's position, with straight edges. Arrows should point along `flow`."""

    def __init__(self, widths: Mapping[str, float], links: Sequence[Link], flow: Point) -> None:
        indices = {node: index for index, node in enumerate(widths)}
        self._flow = flow
        self._half_widths = np.array(list(widths.values())) / 2
        self._starts: Int64Vector = np.array([indices[link.a] for link in links], int)
        self._ends: Int64Vector = np.array([indices[link.b] for link in links], int)
        self._is_directed: BoolVector = np.array([link.is_directed for link in links], bool)

    def compute_costs(
        self, centres: PointArray, node: int, candidates: PointArray
    ) -> Float64Vector:
        """Return the part of the total cost that depends on `node`, for each of `candidates`."""
        is_outgoing = self._starts == node
        is_incident = is_outgoing | (self._ends == node)
        neighbours = centres[np.where(is_outgoing, self._ends, self._starts)[is_incident]]
        starts, ends = centres[self._starts[~is_incident]], centres[self._ends[~is_incident]]
        others, half_widths = np.delete(centres, node), np.delete(self._half_widths, node)
        points, half_width = candidates[:, None], self._half_widths[node]
        offsets, spans = others - points, neighbours - points
        gaps = np.hypot(
            np.maximum(abs(offsets.real) - half_widths - half_width, 0),
            np.maximum(abs(offsets.imag) - NODE_HEIGHT, 0),
        )
        advances = (spans / self._flow).real * np.where(is_outgoing[is_incident], 1, -1)
        segments = points[..., None], neighbours[:, None]
        occlusion_counts = _is_occluded(*segments, others, half_widths).sum((1, 2))
        occlusion_counts += _is_occluded(starts, ends, points, half_width).sum(1)
        is_crossing = _is_straddling(*segments, starts, ends) & _is_straddling(
            starts, ends, *segments
        )
        return np.asarray(
            abs(spans).sum(1) / _UNIT_LENGTH
            + _BACKWARD_COST * (self._is_directed[is_incident] & (advances < _CELL_MARGIN)).sum(1)
            + _CROWDING_COST * np.exp(-gaps / _CELL_MARGIN).sum(1)
            + _OVERLAP_COST * (gaps < _MIN_GAP).sum(1)
            + _OCCLUSION_COST * occlusion_counts
            + _CROSSING_COST * is_crossing.sum((1, 2))
        )


def _is_straddling(
    start: PointArray, end: PointArray, a: PointArray, b: PointArray
) -> NDArray[np.bool_]:
    """Return whether `a` and `b` lie on opposite sides of the line from `start` to `end`."""
    rotation = (end - start).conjugate()
    return np.asarray(((a - start) * rotation).imag * ((b - start) * rotation).imag < -1)


def _is_occluded(
    start: PointArray, end: PointArray, centre: PointArray, half_width: Float64Vector
) -> NDArray[np.bool_]:
    """Return whether the segment from `start` to `end` passes a box between its endpoints."""
    span = end - start
    offset = (centre - start) * span.conjugate()
    reach = abs(span.real) * (NODE_HEIGHT / 2 + 6) + abs(span.imag) * (half_width + 6)
    is_between = (offset.real > 1) & (offset.real < abs(span) ** 2 - 1)
    return np.asarray(is_between & (abs(offset.imag) < reach))
