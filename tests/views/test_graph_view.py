from itertools import combinations

import networkx as nx
import numpy as np
import pytest

from equiclass.simulate import random_dag
from equiclass.views.graph_view import find_focus_sets
from equiclass.views.placement import (
    NARROW_WIDTH,
    NODE_HEIGHT,
    WIDE_WIDTH,
    Link,
    Tier,
    position_nodes,
)
from equiclass.views.routing import position_labels, route_edges, sample_curve
from equiclass.views.scene import build_short_labels
from equiclass.views.view_model import GraphViewModel


def build_problem(node_count, degree):
    dag = random_dag(node_count, degree)
    widths = dict(zip(dag.nodes, np.random.default_rng(0).uniform(40, 130, node_count).tolist()))
    return widths, [Link(a, b, True) for a, b in sorted(dag.directed)]


@pytest.mark.parametrize(("node_count", "degree"), [(20, 4.5), (55, 2)])
@pytest.mark.parametrize("is_narrow", [False, True])
def test_position_nodes_fits_width_without_overlap(node_count, degree, is_narrow):
    widths, links = build_problem(node_count, degree)
    centres = position_nodes(widths, links, is_narrow=is_narrow).centres
    max_width = NARROW_WIDTH if is_narrow else WIDE_WIDTH
    assert all(width / 2 <= centres[v].real <= max_width - width / 2 for v, width in widths.items())
    for a, b in combinations(widths, 2):
        offset = centres[a] - centres[b]
        assert abs(offset.real) > (widths[a] + widths[b]) / 2 or abs(offset.imag) > NODE_HEIGHT


def test_position_nodes_puts_tiers_in_columns_and_keeps_previous_centres():
    widths, links = build_problem(12, 3)
    names = list(widths)
    tiers = [Tier("tier", frozenset(names[start : start + 4])) for start in (0, 4, 8)]
    placement = position_nodes(widths, links, tiers)
    columns = [[placement.centres[node].real for node in tier.nodes] for tier in tiers]
    assert max(columns[0]) < min(columns[1]) and max(columns[1]) < min(columns[2])
    assert position_nodes(widths, links[3:], tiers, placement) == placement


def test_labels_touch_no_other_edge():
    widths, links = build_problem(20, 4.5)
    placement, size = position_nodes(widths, links), 26 + 12j
    routes = route_edges(placement, widths, [link[:2] for link in links])
    boxes = [(placement.centres[v], complex(width, NODE_HEIGHT)) for v, width in widths.items()]
    positions = position_labels(routes, dict.fromkeys(range(len(routes)), size), boxes)
    assert len(positions) == len(routes)
    curves = sample_curve(np.array([route.curve for route in routes]), np.linspace(0, 1, 2000))
    for index, (centre, anchor) in positions.items():
        assert abs(curves[index] - (anchor or centre)).min() < (10 if anchor else abs(size))
        offsets = np.delete(curves, index, axis=0) - centre
        assert not ((abs(offsets.real) < size.real / 2) & (abs(offsets.imag) < size.imag / 2)).any()


def test_focus_sets_match_enumeration_of_paths():
    dag = random_dag(9, 3)
    edges = GraphViewModel(dag).list_edges()
    focus_sets, digraph = find_focus_sets(dag, edges), nx.DiGraph(sorted(dag.directed))
    skeleton = digraph.to_undirected()
    for a, b in combinations(sorted(digraph), 2):
        paths = [*nx.all_simple_edge_paths(digraph, a, b), *nx.all_simple_edge_paths(digraph, b, a)]
        if nx.has_path(skeleton, a, b):
            cutoff = nx.shortest_path_length(skeleton, a, b) + 1
            paths += nx.all_simple_edge_paths(skeleton, a, b, cutoff)
        indices = focus_sets.get(f"{dag.nodes.index(a)}-{dag.nodes.index(b)}", [])
        expected = {frozenset(edge) for path in paths for edge in path}
        assert {frozenset(edges[index][:2]) for index in indices} == expected


def test_shortened_names_stay_distinct():
    names = [f"capacity_of_the_elastic_{middle}_search_bolt_in_the_cluster" for middle in "abc"]
    assert len(set(build_short_labels(names, 10).values())) == 3
