"""The routes of edges between placed nodes, and the positions of their labels.

An edge is one cubic Bézier curve: the cheapest of a family of bends, on a raster that charges for
other nodes' boxes and for the edges already routed.
"""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from equiclass.graphs.graph import NamePair
from equiclass.jit import BoolVector, Float64Vector, Int64Vector
from equiclass.views.graphviz import EdgeRoute
from equiclass.views.placement import NODE_HEIGHT, Placement, PointArray
from equiclass.views.scene import Point

_BENDS = np.array(list(product([0, 14, -14, 32, -32, 56, -56, 90, -90, 140, -140], repeat=2)))
"""The candidate offsets of the two control points from the straight line, in points."""
_PIXEL_SIZE, _RASTER_MARGIN, _NODE_CLEARANCE, _MARKER_LENGTH = 4, 160, 7, 10
"""Lengths in points. `_MARKER_LENGTH` is left free for a marker at each end of a curve."""
_NODE_COST, _EDGE_COST, _OUTSIDE_COST, _BEND_COST = 60.0, 1.0, 1.5, 0.22
"""The costs per point of length over a node, near an edge and outside, and per point of bend."""
_LABEL_CLEARANCE = 2 + 2j
_LABEL_FRACTIONS = sorted(np.linspace(0.06, 0.94, 45), key=lambda fraction: abs(fraction - 0.5))
"""The positions along an edge at which its label is tried, from the middle outwards."""
_LEADER_LENGTHS = (0, 8, 16, 26, 38, 52)
"""The gaps between a label and its edge that are tried in turn, in points."""


def route_edges(
    placement: Placement, widths: Mapping[str, float], pairs: Sequence[NamePair]
) -> list[EdgeRoute]:
    """Return a route for each of `pairs` that avoids the boxes of the other nodes in `widths`."""
    centres, node_indices = placement.centres, {node: index for index, node in enumerate(widths)}
    half_sizes = {node: complex(width, NODE_HEIGHT) / 2 for node, width in widths.items()}
    shape = _to_pixels(np.array(placement.size + _RASTER_MARGIN * (1 + 1j)))
    owners, costs = np.full(shape, -1), np.full(shape, _OUTSIDE_COST)
    costs[_slice_box(placement.size / 2, placement.size / 2)] = 0
    for node, index in node_indices.items():
        owners[_slice_box(centres[node], half_sizes[node] + _NODE_CLEARANCE * (1 + 1j))] = index
    routes = {}
    lengths = [abs(centres[a] - centres[b]) for a, b in pairs]
    for index in np.argsort(lengths, stable=True).tolist():
        a, b = pairs[index]
        curves = _list_curves(centres[a], centres[b], widths[a], widths[b])
        points = sample_curve(curves, np.linspace(0, 1, 12 + int(lengths[index] / _PIXEL_SIZE)))
        pixels = _to_pixels(points[:, 1:])
        is_blocked = ~np.isin(owners[pixels], (-1, node_indices[a], node_indices[b]))
        curve_costs = (abs(np.diff(points)) * (costs[pixels] + _NODE_COST * is_blocked)).sum(1)
        bend_sizes = abs(_BENDS).sum(1) / 2 + abs(_BENDS[:, 0] - _BENDS[:, 1]) / 2
        best = np.argmin(curve_costs + _BEND_COST * bend_sizes)
        routes[index] = _clip_curve(curves[best], *((centres[v], half_sizes[v]) for v in (a, b)))
        route_points = _sample_route(routes[index])
        for radius in (1, 2):
            steps = _PIXEL_SIZE * np.arange(-radius, radius + 1)
            costs[_to_pixels(route_points[:, None, None] + steps[:, None] + 1j * steps)] += (
                _EDGE_COST / radius**2
            )
    return [routes[index] for index in range(len(pairs))]


class LabelPosition(NamedTuple):
    """The `centre` of a label. If it is apart from its edge, a line joins it to `anchor`."""

    centre: Point
    anchor: Point | None


def position_labels(
    routes: Sequence[EdgeRoute],
    label_sizes: Mapping[int, Point],
    obstacles: Sequence[tuple[Point, Point]],
) -> dict[int, LabelPosition]:
    """Return the position of each label that has room, by the index of its route.

    A label lies on its own route, or as near to it as possible. It touches no other route, no other
    label and none of `obstacles`, which are boxes as (centre, size). Earlier labels have priority.
    """
    route_points = [_sample_route(route) for route in routes]
    boxes, positions = list(obstacles), dict[int, LabelPosition]()
    for gap, (index, size) in product(_LEADER_LENGTHS, label_sizes.items()):
        if index in positions:
            continue
        half_size = size / 2 + _LABEL_CLEARANCE
        anchors, candidates = _list_label_candidates(route_points[index], size, gap)
        points = np.concatenate([[], *route_points[:index], *route_points[index + 1 :]])
        points = points[_is_inside(points - candidates.mean(), _get_extent(candidates) + half_size)]
        box_centres, box_sizes = np.array(boxes).T
        is_blocked = _is_inside(candidates[:, None] - points, half_size).any(1)
        is_blocked |= _is_inside(candidates[:, None] - box_centres, (box_sizes + size) / 2).any(1)
        if gap:  # a leader line passes under no box, and ends where no other route does
            leaders = np.linspace(anchors, candidates, 10)[..., None]
            is_blocked |= _is_inside(leaders - box_centres, box_sizes / 2).any((0, 2))
            is_blocked |= _is_inside(anchors[:, None] - points, _LABEL_CLEARANCE).any(1)
        if not is_blocked.all():
            best = np.argmin(is_blocked)
            centre = complex(candidates[best])
            positions[index] = LabelPosition(centre, complex(anchors[best]) if gap else None)
            boxes.append((centre, size + _LABEL_CLEARANCE))
    return positions


def _list_label_candidates(
    points: PointArray, size: Point, gap: float
) -> tuple[PointArray, PointArray]:
    """Return anchors among a route's `points`, and a label's centre for each, best first."""
    steps = (np.array(_LABEL_FRACTIONS) * (len(points) - 1)).astype(int)
    normals = 1j * np.exp(1j * np.angle(points[steps + 1] - points[steps]))
    distances = (abs(normals.real) * size.real + abs(normals.imag) * size.imag + 2) / 2 + gap
    is_short = abs(points[-1] - points[0]) < 3 * size.real  # the label would hide the route
    sides = (-1, 1) if gap else (-1, 1, 0) if is_short else (0, -1, 1)
    centres = np.concatenate([points[steps] + side * normals * distances for side in sides])
    return np.tile(points[steps], len(sides)), centres


def sample_curve(control_points: PointArray, times: Float64Vector) -> PointArray:
    """Return the points at `times` in [0, 1] of the cubic curves along the last axis."""
    rest = 1 - times
    weights = np.array([rest**3, 3 * rest**2 * times, 3 * rest * times**2, times**3])
    return np.asarray(np.einsum("...k,kt->...t", control_points, weights))


def _sample_route(route: EdgeRoute) -> PointArray:
    """Return points along `route` from tip to tip, about 2 points apart."""
    curve = np.array(route.curve)
    pieces = [np.linspace(route.start, curve[0], 5)]
    for offset in range(0, len(curve) - 1, 3):
        segment = curve[offset : offset + 4]
        times = np.linspace(0, 1, 3 + int(abs(np.diff(segment)).sum() / 2))
        pieces.append(sample_curve(segment, times)[1:])
    return np.concatenate([*pieces, np.linspace(curve[-1], route.end, 5)[1:]])


def _list_curves(start: Point, end: Point, start_width: float, end_width: float) -> PointArray:
    """Return the control points of a curve between two boxes, for each of `_BENDS`."""
    # Ends move along a wide box towards each other, which spreads the edges that meet there.
    shift = 0.2 * (end - start).real
    start_limit, end_limit = ((width - NODE_HEIGHT) / 2 for width in (start_width, end_width))
    start += min(max(shift, -start_limit), start_limit)
    end -= min(max(shift, -end_limit), end_limit)
    normal = 1j * (end - start) / abs(end - start)
    return np.asarray(np.linspace(start, end, 4) + normal * np.pad(_BENDS, ((0, 0), (1, 1))))


def _clip_curve(
    curve: PointArray, start_box: tuple[Point, Point], end_box: tuple[Point, Point]
) -> EdgeRoute:
    """Return the part of `curve` between two boxes, each given as (centre, half size)."""
    times = np.linspace(0, 1, 600)
    points = sample_curve(curve, times)
    first = np.flatnonzero(_is_inside(points - start_box[0], start_box[1]))[-1]
    last = np.flatnonzero(_is_inside(points - end_box[0], end_box[1]))[0]
    distances = np.append(0, abs(np.diff(points)).cumsum())
    inset = min(_MARKER_LENGTH, (distances[last] - distances[first]) / 2.5)
    limits = np.interp([distances[first] + inset, distances[last] - inset], distances, times)
    a, b, c, d = sample_curve(curve, np.linspace(limits[0], limits[1], 4)).tolist()
    controls = (-5 * a + 18 * b - 9 * c + 2 * d) / 6, (2 * a - 9 * b + 18 * c - 5 * d) / 6
    return EdgeRoute(complex(points[first]), (a, *controls, d), complex(points[last]))


def _is_inside(offsets: PointArray, half_size: Point | PointArray) -> BoolVector:
    return np.asarray((abs(offsets.real) <= half_size.real) & (abs(offsets.imag) <= half_size.imag))


def _get_extent(points: PointArray) -> Point:
    return complex(np.ptp(points.real), np.ptp(points.imag))


def _to_pixels(points: PointArray) -> tuple[Int64Vector, Int64Vector]:
    x, y = ((part + _RASTER_MARGIN) // _PIXEL_SIZE for part in (points.real, points.imag))
    return x.astype(int), y.astype(int)


def _slice_box(centre: Point, half_size: Point) -> tuple[slice, slice]:
    x, y = _to_pixels(np.array([centre - half_size, centre + half_size]))
    return slice(x[0], x[1] + 1), slice(y[0], y[1] + 1)
