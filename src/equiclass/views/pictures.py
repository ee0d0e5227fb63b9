"""Drawing of graphs, equivalence classes and discovery results as SVG, PNG and PDF.

The view depends on the graph's size: a node-link diagram, an adjacency matrix, or a heat map of
edge density.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np

from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, TooLargeError, validate_choice, validate_parameter
from equiclass.formats.output import PathLike, Picture, replace_atomically
from equiclass.graphs.graph import Graph
from equiclass.jit.deadline import run_within_budget
from equiclass.result import Discovery
from equiclass.views.adjacency_matrix import (
    MAX_MATRIX_NODES,
    build_density_scene,
    build_matrix_scene,
)
from equiclass.views.diagram import MAX_DIAGRAM_EDGES, NodeLinkDiagram, can_draw_diagram
from equiclass.views.graphviz import render_scene
from equiclass.views.placement import Placement
from equiclass.views.scene import (
    TEXT_COLOUR,
    Scene,
    add_background,
    build_caption,
    render_svg,
    stack_scenes,
)
from equiclass.views.styles import build_legend
from equiclass.views.summary import format_edge_counts
from equiclass.views.summary_graph import SUMMARY_CAPTION, build_summary_scene
from equiclass.views.text import describe_class_size, format_count
from equiclass.views.view_model import EdgeViewModel, GraphViewModel

type Drawable = Graph | EquivalenceClass | Discovery | str

PICTURE_SUFFIXES = (".svg", ".png", ".pdf")
View = Literal["auto", "graph", "matrix", "summary"]
MAX_GRAPH_VIEW_EDGES = 300
"""The maximum number of edges drawn with `view="graph"`."""
_MAX_GRAPH_VIEW_NODES = 1000
"""The maximum number of nodes drawn with `view="graph"`."""


class GraphDrawing(NamedTuple):
    """A drawn graph with the data that its legend needs.

    `view` is "graph", "matrix" or "density". `kinds` holds the keys of `EDGE_STYLES` that occur in
    `scene`, and `has_probabilities` says whether edges show their posterior probabilities.
    `placement` has the node positions of the "graph" view.
    """

    scene: Scene
    view: Literal["graph", "matrix", "density"]
    kinds: frozenset[str]
    has_probabilities: bool = False
    placement: Placement | None = None

    @property
    def note(self) -> str:
        """The sentence that explains the edge probabilities, or "" if none are shown."""
        if not self.has_probabilities:
            return ""
        if self.view == "matrix":
            return "The bar under a mark is the posterior probability of the edge."
        return "Labels are posterior probabilities; those over 99% or with no room may be omitted."

    def build_legend(self, width: float) -> Scene:
        """Return the legend, wrapped at `width` points, followed by `note` if there is one."""
        kinds = self.kinds if self.kinds != {"directed"} else ()
        legend = build_legend(kinds, width, as_cells=self.view == "matrix")
        return stack_scenes([legend, build_caption(self.note)] if self.note else [legend])


def draw(
    subject: Drawable,
    path: PathLike | None = None,
    *,
    around: str | Iterable[str] | None = None,
    steps: int = 1,
    view: View = "auto",
    title: str | None = None,
) -> Picture:
    """Draw a graph, an equivalence class or a discovery result.

    Parameters
    ----------
    subject : Graph, EquivalenceClass, result of `discover`, or str
        What to draw. A string is parsed by `Graph.parse`.
    path : str or path-like, optional
        The file to write. Its suffix selects the format: ``.svg``, ``.png`` or ``.pdf``.
    around : str or iterable of str, optional
        Draw only the variables within `steps` edges of these. By default, draw all variables.
    steps : int, default 1
        The maximum distance from `around`, in edges.
    view : {"auto", "graph", "matrix", "summary"}, default "auto"
        "graph" forces a node-link diagram and "matrix" an adjacency matrix. "auto" uses the diagram
        up to 80 edges and 60 non-isolated variables, and the matrix otherwise. Above 150 variables
        the matrix shows edge counts per block. For a time-series result, "auto" draws the summary
        graph above the unrolled graph, and "summary" draws only the summary graph.
    title : str, optional
        The line at the top; ``""`` removes it. By default it gives the class size or edge counts.

    Returns
    -------
    Picture
        The drawing. Its ``svg`` attribute holds the SVG text, and notebooks display it.

    Raises
    ------
    InputError
        If the type of `subject`, the suffix of `path`, `view` or a name in `around` is unknown, if
        `steps` is negative, or if `view` is "summary" and there is no summary graph to draw.
    TooLargeError
        If `view` is "graph" and there are more than 300 edges or 1,000 variables.

    Examples
    --------
    >>> import equiclass as eq
    >>> picture = eq.draw(eq.EquivalenceClass.of("A -> B -> C"))
    >>> "A class of 3 DAGs" in picture.svg
    True
    """
    if path is not None:
        validate_picture_path(path)
    validate_choice("view", view, get_args(View))
    validate_parameter("steps", steps, steps >= 0, "at least 0")
    view_model = GraphViewModel(subject)
    centre_nodes = [around] if isinstance(around, str) else list(() if around is None else around)
    node_subset = view_model.find_neighbourhood(centre_nodes, steps) if centre_nodes else None
    scenes = _build_summary_scenes(subject, view) if node_subset is None else []
    if view != "summary":
        drawing = build_drawing(view_model, node_subset, centre_nodes, view)
        scenes += [drawing.scene, drawing.build_legend(max(drawing.scene.width, 420))]
    elif not scenes:
        raise InputError(
            f"A summary graph needs a result with time and at most {MAX_DIAGRAM_EDGES} links.",
            parameter="view",
            value=view,
        )
    if title is None:
        title = _format_title(view_model, node_subset)
    if title:
        scenes.insert(0, build_caption(title, 14, TEXT_COLOUR))
    scene = add_background(stack_scenes(scenes, 12))
    return export_scene(scene, title or "A causal graph", path)


def export_scene(scene: Scene, description: str, path: PathLike | None) -> Picture:
    """Return `scene` as a picture, and write it to `path` unless that is None."""
    picture = Picture(render_svg(scene, description))
    if path is not None:
        suffix = validate_picture_path(path)
        content = picture.svg.encode() if suffix == ".svg" else render_scene(scene, suffix[1:])
        with replace_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return picture


def _build_summary_scenes(subject: Drawable, view: View) -> list[Scene]:
    """Return the summary graph and its caption, or [] if `subject` or `view` has none."""
    is_requested = view in ("auto", "summary")
    scene = (
        build_summary_scene(subject) if is_requested and isinstance(subject, Discovery) else None
    )
    return [] if scene is None else [scene, build_caption(SUMMARY_CAPTION)]


def validate_picture_path(path: PathLike) -> str:
    """Return the lower-case suffix of `path`; raise `InputError` if it is unsupported."""
    suffix = Path(path).suffix.lower()
    if suffix not in PICTURE_SUFFIXES:
        raise InputError(
            f"A picture's name must end in .svg, .png or .pdf, not {Path(path).name!r}.",
            parameter="path",
            value=path,
        )
    return suffix


def build_drawing(
    view_model: GraphViewModel,
    node_subset: Collection[str] | None = None,
    highlighted_nodes: Collection[str] = (),
    view: View = "auto",
    edges: Sequence[EdgeViewModel] | None = None,
    previous: Placement | None = None,
    is_narrow: bool = False,
) -> GraphDrawing:
    """Draw `node_subset`, or all nodes, in the most detailed view that is legible.

    `view` can force "graph" or "matrix". Pass `edges` to avoid recomputing them from `view_model`.
    `position_nodes` describes `previous` and `is_narrow`.
    Raise `TooLargeError` if `view` is "graph" and the graph exceeds that view's limits.
    """
    graph, nodes = view_model.graph, view_model.list_nodes(node_subset)
    if len(nodes) <= (_MAX_GRAPH_VIEW_NODES if view == "graph" else 2 * MAX_MATRIX_NODES):
        edges = view_model.list_edges(node_subset) if edges is None else edges
        kinds = frozenset(edge.kind for edge in edges)
        has_probabilities = any(edge.probability is not None for edge in edges)
        is_forced = view == "graph" and len(edges) <= MAX_GRAPH_VIEW_EDGES
        diagram = None
        if is_forced or (view == "auto" and can_draw_diagram(edges)):
            tiers = view_model.list_tiers() if node_subset is None else []
            lay_out = partial(NodeLinkDiagram, graph, nodes, edges, tiers, previous, is_narrow)
            diagram = lay_out() if is_forced else run_within_budget(lay_out, "layout")
        if diagram is not None:
            scene = diagram.build_scene(edges, highlighted_nodes)
            kinds |= {"possibly_confounded" for edge in edges if edge.survives is False}
            return GraphDrawing(scene, "graph", kinds, has_probabilities, diagram.placement)
        if view != "graph" and len(nodes) <= MAX_MATRIX_NODES:
            return GraphDrawing(
                build_matrix_scene(graph, nodes, edges, highlighted_nodes),
                "matrix",
                kinds,
                has_probabilities,
            )
    if view == "graph":
        raise TooLargeError(
            f"The graph view is limited to {MAX_GRAPH_VIEW_EDGES} edges and "
            f"{_MAX_GRAPH_VIEW_NODES:,} nodes. Draw the matrix, or the part around one variable.",
            parameter="view",
            value=view,
        )
    return GraphDrawing(
        build_density_scene(graph, np.array(graph.labelled_skeleton.get_indices(nodes))),
        "density",
        frozenset(),
    )


def _format_title(view_model: GraphViewModel, node_subset: Collection[str] | None) -> str:
    phrases = []
    if view_model.equivalence_class is not None:
        if view_model.result and view_model.result.fit.posterior:
            phrases.append(format_edge_counts(view_model.result))
        else:
            phrases.append(f"A class of {describe_class_size(view_model.equivalence_class)}")
    if node_subset is not None:
        variable_count = format_count(len(view_model.graph.nodes), "variable")
        phrases.append(f"{len(node_subset):,} of {variable_count} shown")
    return "; ".join(phrases)
