"""FCI with a d-separation oracle, compared with MAGs computed from the definitions."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pytest
from oracles import generate_random_dag

from equiclass import Graph, Knowledge
from equiclass.ci_tests.oracle import build_oracle_test
from equiclass.graphs.graph import EDGE_TYPES
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL
from equiclass.jit.executor import TaskExecutor
from equiclass.search.adjacency import get_retained_edge_mask, search_adjacencies
from equiclass.search.ci_test_runner import ConstraintSearchOptions, IndependenceTester
from equiclass.search.fci import search_fci


def create_oracle_tester(dag, latent=(), selected=(), **options):
    names = tuple(v for v in dag.nodes if v not in {*latent, *selected})
    return IndependenceTester(
        build_oracle_test(dag, latent, selected),
        names,
        ConstraintSearchOptions(**options),
        TaskExecutor(1),
    )


def run_fci(*args, **options):
    return search_fci(create_oracle_tester(*args, **options))


def get_marks(graph):
    """Return the mark at b for each ordered adjacent pair (a, b)."""
    marks = {}
    for a, b, edge_type in graph.edges:
        marks[b, a], marks[a, b] = EDGE_TYPES[edge_type]
    return marks


def build_digraph(nodes, directed_edges):
    graph = nx.DiGraph(list(directed_edges))
    graph.add_nodes_from(nodes)
    return graph


def compute_true_mag(dag, latent=(), selected=()):
    graph = build_digraph(dag.nodes, dag.directed)
    observed = set(dag.nodes) - {*latent, *selected}
    ancestors = {v: {v} | nx.ancestors(graph, v) for v in dag.nodes}
    selection_ancestors, marks = set().union(*(ancestors[v] for v in selected)), {}
    for a, b in combinations(sorted(observed), 2):
        conditioning_set = (ancestors[a] | ancestors[b] | selection_ancestors) & observed - {a, b}
        if not dag.d_separated(a, b, conditioning_set | set(selected)):
            marks[a, b] = TAIL if b in ancestors[a] | selection_ancestors else ARROW
            marks[b, a] = TAIL if a in ancestors[b] | selection_ancestors else ARROW
    return marks


def build_canonical_dag(nodes, marks):
    """Return a graph and selection nodes that induce `marks`, or None if not ancestral."""
    directed_edges = [(a, b) for a, b in marks if (marks[b, a], marks[a, b]) == (TAIL, ARROW)]
    bidirected = [(a, b) for a, b in marks if a < b and marks[a, b] == marks[b, a] == ARROW]
    undirected = [(a, b) for a, b in marks if a < b and marks[a, b] == marks[b, a] == TAIL]
    graph = build_digraph(nodes, directed_edges)
    heads = {b for (_, b), mark in marks.items() if mark == ARROW}
    if heads.intersection(sum(undirected, ())) or not nx.is_directed_acyclic_graph(graph):
        return None
    if any(nx.has_path(graph, a, b) or nx.has_path(graph, b, a) for a, b in bidirected):
        return None
    selected = ["+".join(pair) for pair in undirected]
    directed_edges += [(end, child) for child, pair in zip(selected, undirected) for end in pair]
    return Graph([*nodes, *selected], directed_edges, bidirected=bidirected), selected


def compute_pag_by_enumeration(nodes, mag):
    """Return the marks shared by all Markov equivalent MAGs, by exhaustive enumeration."""
    edges = [(a, b) for a, b in mag if a < b]
    nonadjacent_pairs = [pair for pair in combinations(nodes, 2) if pair not in mag]
    unshielded = [
        (a, b, c) for a, c in nonadjacent_pairs for b in nodes if (a, b) in mag and (c, b) in mag
    ]
    queries = [
        (a, b, conditioning_set)
        for a, b in nonadjacent_pairs
        for subset_size in range(len(nodes) - 1)
        for conditioning_set in combinations(sorted(set(nodes) - {a, b}), subset_size)
    ]

    def find_colliders(marks):
        return [marks[a, b] == marks[c, b] == ARROW for a, b, c in unshielded]

    def evaluate_queries(graph, selected):
        return [
            graph.d_separated(a, b, [*conditioning_set, *selected])
            for a, b, conditioning_set in queries
        ]

    invariant_marks, expected_colliders = dict(mag), find_colliders(mag)
    expected_separations = evaluate_queries(*build_canonical_dag(nodes, mag))
    half_edges = [half_edge for a, b in edges for half_edge in ((a, b), (b, a))]
    for assignment in product((TAIL, ARROW), repeat=len(half_edges)):
        marks = dict(zip(half_edges, assignment))
        differing_marks = [
            half_edge
            for half_edge in half_edges
            if invariant_marks[half_edge] not in (CIRCLE, marks[half_edge])
        ]
        if differing_marks and find_colliders(marks) == expected_colliders:
            model = build_canonical_dag(nodes, marks)
            if model and evaluate_queries(*model) == expected_separations:
                invariant_marks |= dict.fromkeys(differing_marks, CIRCLE)
    return invariant_marks


def compute_pag_by_traversal(nodes, mag):
    """Return the invariant marks of `mag`, without selection, by traversing its class.

    Single mark changes connect all equivalent MAGs (Zhang and Spirtes 2005), and one separating set
    per pair decides equivalence.
    """
    canonical_dag, _ = build_canonical_dag(nodes, mag)
    graph = build_digraph(nodes, canonical_dag.directed)
    queries = [
        (a, b, (nx.ancestors(graph, a) | nx.ancestors(graph, b)) - {a, b})
        for a, b in combinations(nodes, 2)
        if (a, b) not in mag
    ]
    invariant_marks, members, visited = dict(mag), [mag], {tuple(mag.values())}
    for member in members:
        for a, b in member:
            marks = member | {(a, b): ARROW - member[a, b]}
            if marks[b, a] == ARROW and tuple(marks.values()) not in visited:
                visited.add(tuple(marks.values()))
                model = build_canonical_dag(nodes, marks)
                if model and all(model[0].d_separated(*query) for query in queries):
                    members.append(marks)
                    invariant_marks[a, b] = CIRCLE
    return invariant_marks


def generate_confounded_dag(seed, node_count, density, latent_count):
    """Return a random DAG and its latent nodes, each a parent of two observed nodes."""
    dag, rng = generate_random_dag(seed, node_count, density), np.random.default_rng([seed, 1])
    latent = [f"h{i}" for i in range(latent_count)]
    latent_edges = [(h, str(v)) for h in latent for v in rng.choice(dag.nodes, 2, replace=False)]
    return Graph([*dag.nodes, *latent], [*dag.directed, *latent_edges]), latent


@pytest.mark.parametrize("has_selection", [False, True])
def test_fci_returns_invariant_marks_of_equivalent_mags(has_selection):
    checked_count = 0
    for seed in range(150):
        dag, latent = generate_confounded_dag(seed, 6 if has_selection else 5, 0.4, seed % 3)
        selected = ["v0"] if has_selection else []
        mag, result = compute_true_mag(dag, latent, selected), run_fci(dag, latent, selected)
        if len(mag) <= 12:
            expected_marks = compute_pag_by_enumeration(result.graph.nodes, mag)
            assert get_marks(result.graph) == expected_marks, seed
            checked_count += 1
    assert checked_count > 90


def test_fci_is_complete_on_larger_graphs():
    checked_count = 0
    for seed in range(200):
        dag, latent = generate_confounded_dag(seed, 7, 0.45, seed % 4)
        graph = run_fci(dag, latent).graph
        if (graph.marks == CIRCLE).sum() <= 6:  # larger classes are too slow to traverse
            expected_marks = compute_pag_by_traversal(graph.nodes, compute_true_mag(dag, latent))
            assert get_marks(graph) == expected_marks, seed
            checked_count += 1
    assert checked_count > 40


def test_fci_matches_causal_learn_skeleton_and_colliders():
    """Other marks are not compared: dag2pag orients some that the true MAG lacks."""
    from causallearn.graph.Dag import Dag
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.utils.DAG2PAG import dag2pag

    for seed in range(10):
        dag, latent = generate_confounded_dag(seed, 7, 0.35, 1 + seed % 3)
        nodes = {name: GraphNode(name) for name in dag.nodes}
        reference_dag = Dag(list(nodes.values()))
        for a, b in sorted(dag.directed):
            reference_dag.add_directed_edge(nodes[a], nodes[b])
        pag = dag2pag(reference_dag, [nodes[name] for name in latent])
        names = [node.get_name() for node in pag.nodes]
        expected_heads = {
            (names[j], names[i]): pag.graph[i, j] == 1 for i, j in np.argwhere(pag.graph)
        }
        actual_heads = {
            half_edge: mark == ARROW
            for half_edge, mark in get_marks(run_fci(dag, latent).graph).items()
        }
        assert actual_heads.keys() == expected_heads.keys(), seed
        for (a, b), (c, d) in combinations(actual_heads, 2):
            if b == d and (a, c) not in actual_heads and actual_heads[a, b] and actual_heads[c, b]:
                assert expected_heads[a, b] and expected_heads[c, b], seed


@pytest.mark.parametrize("colliders", ["evidence", "majority", "conservative"])
def test_fci_marks_are_sound(colliders):
    dsep_case_count = 0
    for seed in range(400 if colliders == "evidence" else 60):
        dag, latent = generate_confounded_dag(seed, 11, 0.2, 6)
        selected = ["v0"] if seed % 4 == 0 else []
        mag = compute_true_mag(dag, latent, selected)
        result = run_fci(dag, latent, selected, colliders=colliders)
        marks = get_marks(result.graph)
        assert marks.keys() == mag.keys(), seed
        assert all(mark in (CIRCLE, mag[half_edge]) for half_edge, mark in marks.items()), seed
        assert not (result.is_overruled.any() or result.pag.rejected_edges)
        tester = create_oracle_tester(dag, latent, selected)
        initial_edge_mask = get_retained_edge_mask(search_adjacencies(tester, allow_hidden=True))
        dsep_case_count += initial_edge_mask.sum() > len(mag) / 2
    assert dsep_case_count or colliders != "evidence"


def test_fci_removes_edge_by_possible_dsep():
    dag = Graph.parse("A <-> B <- C -> D <-> E; B -> E; D -> A")
    assert get_retained_edge_mask(search_adjacencies(create_oracle_tester(dag), True)).sum() == 7
    assert not run_fci(dag).graph.adjacent("A", "E")


@pytest.mark.parametrize(
    ("rule", "dag", "hidden"),
    [
        ("rule 3", "A -> B <- C; D -> {A B C}", ""),
        ("rule 4", "D -> A -> C; A <- H -> B -> C", "H"),
        ("rule 4", "D -> A -> C; A <- H -> B <- G -> C", "GH"),
        ("rule 8", "A <- H -> D; A -> E; B -> {D E}; C -> {D F}; E -> {C D}; F -> D; G -> F", "H"),
        ("rule 10", "A -> {D E}; B -> {A D}; C -> {A B E}; D -> E", ""),
        ("rule 9", "A -> B -> D; A -> C -> D", ""),
        ("rule 7", "A -> S <- B; B -> T <- C; C -> U <- D; D -> V <- A; A -> E; E -> F", ""),
    ],
)
def test_fci_applies_higher_orientation_rules(rule, dag, hidden):
    dag = Graph.parse(dag)
    selected = sorted(set(dag.nodes) & set("STUV"))
    result = run_fci(dag, list(hidden), selected)
    assert rule in {name for name, _ in result.pag.justifications.values()}
    compute_reference_pag = compute_pag_by_enumeration if selected else compute_pag_by_traversal
    mag = compute_true_mag(dag, hidden, selected)
    assert get_marks(result.graph) == compute_reference_pag(result.graph.nodes, mag)


@pytest.mark.parametrize(
    ("dag", "knowledge", "expected"),
    [
        ("X -> Y -> Z", {"forbidden": ["XZ", "ZX"]}, "X @-@ Y @-@ Z"),
        ("V -> A -> U", {"tiers": ["V", "A", "U"]}, "V @-> A -> U"),
        ("A; B; C -> E <- D", {"required": ["AB"]}, "A -> B; C @-> E <-@ D"),
        ("A <-> B", {"forbidden": ["AB", "BA"]}, "A <-> B"),
        ("A <-> B", {"forbidden_adjacent": ["AB"]}, "A; B"),
    ],
)
def test_fci_applies_prior_knowledge(dag, knowledge, expected):
    knowledge = Knowledge(**{kind: map(tuple, entries) for kind, entries in knowledge.items()})
    assert run_fci(Graph.parse(dag), knowledge=knowledge).graph == Graph.parse(expected)
