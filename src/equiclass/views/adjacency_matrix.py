"""Adjacency-matrix views of graphs that are too large for a node-link diagram.

Nodes are in topological order, so every directed edge lies in the upper triangle.
"""

from collections.abc import Collection, Sequence

import numpy as np

from equiclass.graphs.graph import Graph
from equiclass.jit import Int32Vector
from equiclass.views.diagram import build_edge_group
from equiclass.views.scene import (
    GUIDE_COLOUR,
    MUTED_COLOUR,
    TEXT_COLOUR,
    Circle,
    Label,
    Line,
    Scene,
    Shape,
    ShapeGroup,
    build_caption,
    build_rectangle,
    build_short_labels,
    estimate_text_width,
    stack_scenes,
)
from equiclass.views.styles import BLUE, CHANGE_COLOUR, EDGE_STYLES, ORANGE, build_cell_shapes
from equiclass.views.view_model import EdgeViewModel

MAX_MATRIX_NODES = 150
"""The largest node count for which the matrix has a labelled row and column per node."""

_CELL_SIZE, _FONT_SIZE = 12, 10.5
"""The side of a matrix cell and the label font size, in points."""
_MAX_BLOCKS_PER_SIDE, _BLOCK_SIZE = 60, 9
"""The maximum number of blocks per side of the density view, and a block's side in points."""
_SHADES = ("#c6dbf0", "#8db6de", "#4f8ac5", BLUE, "#0b3768")


def build_matrix_scene(
    graph: Graph,
    nodes: Sequence[str],
    edges: Sequence[EdgeViewModel],
    highlighted_nodes: Collection[str] = (),
) -> Scene:
    """Draw the upper-triangular adjacency matrix of `nodes`, with a marker per edge.

    Each name on the diagonal labels the row to its right and the column above it.
    """
    labels = list(build_short_labels(nodes).values())
    overhangs = (
        estimate_text_width(text, _FONT_SIZE) - _CELL_SIZE * row for row, text in enumerate(labels)
    )
    left = max(overhangs, default=0) + 8
    right = left + _CELL_SIZE * len(nodes)
    positions = {node: left + _CELL_SIZE * (row + 0.5) * (1 + 1j) for row, node in enumerate(nodes)}
    shapes: list[Shape] = [
        Line([position.real, position, complex(right, position.imag)], GUIDE_COLOUR, 0.6)
        for position in positions.values()
    ]
    for (node, position), text in zip(positions.items(), labels):
        colour = ORANGE if node in highlighted_nodes else MUTED_COLOUR
        node_shapes: list[Shape] = [
            Circle(position, 4 if node in highlighted_nodes else 1.5, colour, colour),
            Label(position - 7, text, _FONT_SIZE, TEXT_COLOUR, "end"),
        ]
        shapes.append(
            ShapeGroup(
                node_shapes, 0j, node, {"data-node": str(graph.labelled_skeleton.get_index(node))}
            )
        )
    for edge in edges:
        a, b = positions[edge.a], positions[edge.b]
        position = complex(max(a.real, b.real), min(a.imag, b.imag))
        hit_target = build_rectangle(
            position - _CELL_SIZE * (0.5 + 0.5j),
            _CELL_SIZE,
            _CELL_SIZE,
            CHANGE_COLOUR if edge.is_changed else "#ffffff00",
        )
        cell_shapes = build_cell_shapes(
            position, EDGE_STYLES[edge.kind], is_backward=a.real > b.real
        )
        if edge.probability is not None:
            corner = position + complex(-5, 4.5)
            cell_shapes.append(build_rectangle(corner, 10 * edge.probability, 1.2, MUTED_COLOUR))
        shapes.append(build_edge_group(edge, [hit_target, *cell_shapes]))
    caption = build_caption("From a name, go right to a mark, then down to the adjacent variable.")
    return stack_scenes([Scene(shapes, right, _CELL_SIZE * len(nodes)), caption], 6)


def build_density_scene(graph: Graph, order: Int32Vector) -> Scene:
    """Draw a heat map of edge counts per block of the adjacency matrix.

    `order` holds the indices of the nodes to include, in topological order. A caption names the
    four nodes of highest degree.
    """
    skeleton = graph.labelled_skeleton.skeleton
    nodes_per_block = -(-len(order) // _MAX_BLOCKS_PER_SIDE)
    block_count = -(-len(order) // nodes_per_block)
    block_indices = np.full(len(graph.nodes), -1)
    block_indices[order] = np.arange(len(order)) // nodes_per_block
    is_canonical = skeleton.source < skeleton.neighbour
    rows, columns = np.sort(
        [
            block_indices[skeleton.source[is_canonical]],
            block_indices[skeleton.neighbour[is_canonical]],
        ],
        axis=0,
    )
    counts = np.bincount(
        (rows * block_count + columns)[rows >= 0], minlength=block_count * block_count
    )
    side_length, max_count = block_count * _BLOCK_SIZE, int(counts.max())
    shapes: list[Shape] = [
        Line([0, side_length, side_length * (1 + 1j)], GUIDE_COLOUR, 1, "#f8fafc")
    ]
    for cell in np.flatnonzero(counts).tolist():
        shade = _SHADES[int((len(_SHADES) - 1) * (counts[cell] / max_count) ** 0.5)]
        corner = _BLOCK_SIZE * complex(cell % block_count, cell // block_count)
        shapes.append(build_rectangle(corner, _BLOCK_SIZE - 1, _BLOCK_SIZE - 1, shade))
    degrees = skeleton.degrees[order]
    hub_nodes = order[np.argsort(-degrees, stable=True)[:4]]
    hubs = build_short_labels((graph.nodes[node] for node in hub_nodes), 16).values()
    lines = [
        f"{len(order):,} variables in causal order, {nodes_per_block:,} to a block, and "
        f"{counts.sum():,} edges. The darkest block holds {max_count:,}.",
        f"Highest degree: {', '.join(hubs)}. Draw around one to see its edges.",
    ]
    return stack_scenes([Scene(shapes, side_length, side_length + 8), *map(build_caption, lines)])
