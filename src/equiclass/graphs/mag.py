"""Maximal ancestral graphs (Richardson and Spirtes 2002): DAGs marginalised over latent nodes.

Two nodes of a MAG are adjacent if no set of observed nodes separates them. The mark at b is a tail
if b is an ancestor of the other endpoint, and otherwise an arrowhead. MAGs with the same
independences form an equivalence class, and its partial ancestral graph (PAG) has the marks that
they all share. This module assumes no selection bias.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from graphlib import TopologicalSorter

import numpy as np

from equiclass.errors import InputError
from equiclass.graphs.extension import find_extension
from equiclass.graphs.graph import Graph
from equiclass.graphs.pag import AdjacencyMarks, PagBuilder
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL


def to_adjacency_marks(graph: Graph) -> AdjacencyMarks:
    """Return the marks of `graph` as one dict per node."""
    skeleton = graph.labelled_skeleton.skeleton
    marks: AdjacencyMarks = [{} for _ in graph.nodes]
    sources, targets = skeleton.source.tolist(), skeleton.neighbour.tolist()
    for a, b, mark in zip(sources, targets, graph.marks.tolist()):
        marks[a][b] = mark
    return marks


def from_adjacency_marks(names: tuple[str, ...], marks: AdjacencyMarks, kind: str) -> Graph:
    """Build a graph of `kind` "mag" or "pag" from the first `len(names)` nodes of `marks`."""
    marked_edges = [
        (a, b, marks[b][a], mark_at_b)
        for a, node_marks in enumerate(marks)
        for b, mark_at_b in node_marks.items()
        if a < b < len(names)
    ]
    edges = np.array(marked_edges, np.int32).reshape(-1, 4)
    graph = Graph.from_indices(names, edges[:, :2], edges[:, 2:].astype(np.int8))
    return graph.with_annotations(kind, {})


def compute_mag(graph: Graph, hidden: Iterable[str] = ()) -> Graph:
    """Return the MAG of `graph` over the nodes that are neither in `hidden` nor latent.

    Raises `InputError` unless all edges of `graph` are directed or bidirected.
    """
    if graph.undirected or CIRCLE in graph.marks:
        a, b, edge_type = next(e for e in graph.edges if e[2] not in ("directed", "bidirected"))
        raise InputError(
            "Hidden nodes need a graph whose edges are all -> or <->, but the edge between "
            f"{a} and {b} is {edge_type.replace('_', ' ')}.",
            parameter="graph",
            value=graph,
        )
    get_indices, node_count = graph.labelled_skeleton.get_indices, len(graph.nodes)
    latent_nodes = {*get_indices(hidden), *get_indices(graph.roles.get("latent", ()))}
    parents: list[list[int]] = [[] for _ in range(node_count)]
    for parent, child in map(get_indices, graph.directed):
        parents[child].append(parent)
    parents = _add_latent_confounders(parents, map(get_indices, graph.bidirected))
    observed_nodes = [v for v in range(node_count) if v not in latent_nodes]
    observed_indices = {v: index for index, v in enumerate(observed_nodes)}
    marks = _compute_latent_projection(parents, observed_indices.keys())
    reindexed_marks = [
        {observed_indices[b]: mark for b, mark in marks[a].items()} for a in observed_nodes
    ]
    names = tuple(graph.labelled_skeleton.get_names(observed_nodes))
    return from_adjacency_marks(names, reindexed_marks, "mag")


def get_parent_lists(marks: AdjacencyMarks) -> list[list[int]]:
    """Return the parents of each node of the ancestral graph `marks`."""
    return [[a for a, mark in node_marks.items() if mark == TAIL] for node_marks in marks]


def make_maximal(marks: AdjacencyMarks) -> AdjacencyMarks:
    """Return the ancestral graph `marks` with an edge added for each inseparable pair."""
    spouses = [
        (a, b)
        for a, node_marks in enumerate(marks)
        for b in node_marks
        if a < b and node_marks[b] == marks[b][a]
    ]
    parents = _add_latent_confounders(get_parent_lists(marks), spouses)
    return _compute_latent_projection(parents, range(len(marks)))[: len(marks)]


def _add_latent_confounders(
    parents: list[list[int]], spouses: Iterable[Sequence[int]]
) -> list[list[int]]:
    """Append to `parents`, in place, one latent common parent for each pair in `spouses`."""
    for pair in spouses:
        for spouse in pair:
            parents[spouse].append(len(parents))
        parents.append([])
    return parents


def _compute_latent_projection(
    parents: list[list[int]], observed: Collection[int]
) -> AdjacencyMarks:
    """Return the marks of the MAG over the `observed` nodes of the DAG `parents`.

    Node sets are integer bit masks. `sources[v]` holds the nodes with a directed path to `v` whose
    intermediate nodes are all latent.
    """
    ancestors = [0] * len(parents)
    sources = [0] * len(parents)
    observed_mask = sum(1 << v for v in observed)
    for v in TopologicalSorter(dict(enumerate(parents))).static_order():
        ancestors[v] = 1 << v
        for parent in parents[v]:
            ancestors[v] |= ancestors[parent]
            sources[v] |= 1 << parent | (0 if parent in observed else sources[parent])
    children, spouses = [0] * len(parents), [0] * len(parents)
    for v in observed:
        for source in _iter_set_bits(sources[v] & ~observed_mask):
            children[source] |= 1 << v
    for v in observed:
        for source in _iter_set_bits(sources[v] & ~observed_mask):
            spouses[v] |= children[source]

    def compute_markov_blanket(start: int, allowed_mask: int) -> int:
        """Return the observed nodes joined to `start` by an edge or a collider path.

        The path must have an arrowhead at `start`, and its colliders must be in `allowed_mask`.
        """
        blanket, district, queue = 0, 1 << start, [start]
        for v in queue:
            blanket |= sources[v] | spouses[v]
            queue += _iter_set_bits(spouses[v] & allowed_mask & ~district)
            district |= spouses[v] & allowed_mask
        return blanket & observed_mask & ~(1 << start)

    marks: AdjacencyMarks = [{} for _ in parents]
    for b in observed:
        for a in _iter_set_bits(compute_markov_blanket(b, observed_mask)):
            if compute_markov_blanket(b, ancestors[a] | ancestors[b]) >> a & 1:  # an inducing path
                marks[a][b] = TAIL if ancestors[a] >> b & 1 else ARROW
                marks[b][a] = TAIL if ancestors[b] >> a & 1 else ARROW
    return marks


def _iter_set_bits(bits: int) -> Iterator[int]:
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


def compute_pag(graph: Graph, hidden: Iterable[str] = ()) -> Graph:
    """Return the PAG of `compute_mag(graph, hidden)`."""
    mag = compute_mag(graph, hidden)
    marks = PagBuilder.from_mag(to_adjacency_marks(mag)).read_marks()
    return from_adjacency_marks(mag.nodes, marks, "pag")


def find_member_mag(pag: Graph) -> Graph:
    """Return one MAG of the class that `pag` represents (Zhang 2008).

    Each `@->` edge becomes `->`, and the `@-@` edges are oriented as a DAG with no v-structure.
    """
    circle_component = Graph(pag.nodes, undirected=pag.get_edges("nondirected"))
    labelled_skeleton = circle_component.labelled_skeleton
    extension_marks = find_extension(labelled_skeleton, circle_component.marks)
    directed_edges = Graph.from_marks(labelled_skeleton, extension_marks).directed
    directed_edges |= pag.directed | pag.get_edges("partially_directed")
    return Graph(pag.nodes, directed_edges, bidirected=pag.bidirected)
