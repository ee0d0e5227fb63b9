"""Audit of PAGs and their MAGs against all ancestral graphs with the same skeleton."""

from collections.abc import Collection
from itertools import combinations, product

from equiclass.audit import brute_force, messages
from equiclass.audit.finding import Finding, build_finding
from equiclass.equivalence.ancestral import AncestralClass
from equiclass.errors import TooLargeError
from equiclass.graphs.graph import Graph
from equiclass.graphs.skeleton import ARROW, CIRCLE, TAIL

MAX_NODE_COUNT, MAX_EDGE_COUNT = 8, 8
"""Limits on the DAG's nodes and the PAG's edges. The cost is exponential in both."""

CASES = {
    "chain": ("A -> B -> C", ""),
    "hidden fork": ("A -> B <- H -> C <- D", "H"),
    "Y": ("A -> C <- B; C -> D", ""),
    "instrument": ("A -> B -> C; B <- H -> C", "H"),
    "discriminating path": ("D -> A -> C; A <- H -> B -> C", "H"),
}
"""By case name, a DAG in text form and its latent nodes, one character each."""
_POSSIBLE_TAILS = {TAIL: {True}, ARROW: {False}, CIRCLE: {True, False}}
"""By PAG mark, the values that "this endpoint is a tail" must take among the MAGs."""


def audit_ancestral_classes() -> list[Finding]:
    """Run `audit_mags` on each of `CASES`."""
    return [audit_mags(name, Graph.parse(text), hidden) for name, (text, hidden) in CASES.items()]


def audit_mags(name: str, dag: Graph, hidden: Collection[str]) -> Finding:
    """Compare the ancestral class of `dag`, with `hidden` latent, to brute force.

    A MAG is represented by its canonical DAG, which has a latent parent for each bidirected edge.
    Raises `TooLargeError` above `MAX_NODE_COUNT` or `MAX_EDGE_COUNT`.
    """
    ancestral_class = AncestralClass.of(dag, list(hidden))
    nodes = [node for node in dag.nodes if node not in hidden]
    pag = ancestral_class.graph
    if len(dag.nodes) > MAX_NODE_COUNT or len(pag.edges) > MAX_EDGE_COUNT:
        raise TooLargeError(
            f"The audit is limited to {MAX_NODE_COUNT} nodes and {MAX_EDGE_COUNT} edges; got "
            f"{len(dag.nodes)} nodes and {len(pag.edges)} edges.",
            parameter="dag",
            value=dag,
        )
    true_separations = brute_force.find_d_separations(dag.directed, nodes)
    edges = sorted(set(combinations(nodes, 2)) - {(a, b) for a, b, _ in true_separations})
    candidates = [
        frozenset(edge for choice in choices for edge in choice)
        for choices in product(*([[(a, b)], [(b, a)], _build_latent_fork(a, b)] for a, b in edges))
    ]
    candidates = [candidate for candidate in candidates if _is_ancestral(candidate, edges)]
    expected_members = {
        candidate
        for candidate in candidates
        if brute_force.find_d_separations(candidate, nodes) == true_separations
    }
    enumerated = [_to_canonical_dag(member) for member in ancestral_class]
    accepted = {
        candidate
        for candidate in candidates
        if Graph({*nodes, *(a for a, _ in candidate)}, candidate) in ancestral_class
    }
    half_edges = [half_edge for a, b in edges for half_edge in ((a, b), (b, a))]
    tails = {
        half_edge: {half_edge in candidate for candidate in expected_members}
        for half_edge in half_edges
    }
    marks = {(a, b): pag.marks[pag.labelled_skeleton.find_half_edge(b, a)] for a, b in half_edges}
    checks: dict[messages.ClaimName, bool] = {
        "pag_adjacencies": edges == sorted((min(a, b), max(a, b)) for a, b, _ in pag.edges),
        "enumerated_mags": set(enumerated) == expected_members,
        "accepted_mags": accepted == expected_members,
        "pag_marks_invariant": all(_POSSIBLE_TAILS[marks[edge]] == tails[edge] for edge in marks),
        "sizes_match": ancestral_class.size == len(enumerated) == len(expected_members),
    }
    counts = messages.MagCounts(len(expected_members), len(candidates))
    return build_finding(messages.LatentCase(name, tuple(hidden)), counts, checks)


def _build_latent_fork(a: str, b: str) -> list[brute_force.DirectedEdge]:
    cause = f"cause of {min(a, b)} and {max(a, b)}"
    return [(cause, a), (cause, b)]


def _to_canonical_dag(mag: Graph) -> brute_force.EdgeSet:
    return mag.directed.union(*(_build_latent_fork(a, b) for a, b in mag.bidirected))


def _is_ancestral(candidate: brute_force.EdgeSet, edges: list[brute_force.DirectedEdge]) -> bool:
    return brute_force.is_acyclic(candidate) and not any(
        b in brute_force.find_descendants(candidate, a)
        or a in brute_force.find_descendants(candidate, b)
        for a, b in edges
        if candidate.issuperset(_build_latent_fork(a, b))
    )
