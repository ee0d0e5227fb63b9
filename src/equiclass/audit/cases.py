"""Audit of `EquivalenceClass` against the d-separations of all acyclic orientations."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from equiclass.audit import brute_force, messages
from equiclass.audit.ancestral import audit_ancestral_classes
from equiclass.audit.finding import Finding, build_finding
from equiclass.audit.groups import audit_groups
from equiclass.audit.posterior import audit_posterior
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.errors import InputError, TooLargeError
from equiclass.graphs.graph import Graph

MAX_NODE_COUNT, MAX_EDGE_COUNT = 7, 12
"""Limits on the size of an audited DAG. The cost is exponential in both."""


class Preset(NamedTuple):
    """A graph in text form, with its expected class sizes.

    `class_sizes` has the observational size, then the size under an intervention on each node.
    """

    text: str
    class_sizes: tuple[int, ...]


PRESETS = {
    "chain": Preset("A -> B -> C", (3, 1, 1, 2)),
    "collider": Preset("A -> B <- C", (1, 1, 1, 1)),
    "triangle": Preset("A -> B -> C; A -> C", (6, 2, 1, 2)),
    "diamond": Preset("A -> B -> D; A -> C -> D", (3, 1, 2, 2, 3)),
    "corridor": Preset("A -> B -> C -> D", (4, 1, 1, 2, 3)),
}


def run_audit(
    dag: Graph | None = None, interventions: Sequence[Iterable[str]] = ()
) -> list[Finding]:
    """Audit `dag` under `interventions`, or run all built-in cases if `dag` is None.

    Without `interventions`, a graph is audited observationally and under an intervention on each
    single node. The built-in cases cover `PRESETS`, grouped data, ancestral classes and the
    posterior samplers.
    """
    if dag is not None:
        families = [interventions] if interventions else _list_single_target_families(dag)
        return [audit_case("graph", dag, family) for family in families]
    findings = []
    for name, preset in PRESETS.items():
        graph = Graph.parse(preset.text)
        for family, class_size in zip(_list_single_target_families(graph), preset.class_sizes):
            findings.append(audit_case(name, graph, family, class_size))
    return findings + audit_groups() + audit_ancestral_classes() + audit_posterior()


def _list_single_target_families(dag: Graph) -> list[Sequence[Iterable[str]]]:
    return [[], *([[node]] for node in dag.nodes)]


def audit_case(
    name: str, dag: Graph, interventions: Sequence[Iterable[str]], expected_size: int | None = None
) -> Finding:
    """Compare the interventional equivalence class of `dag` with brute-force enumeration.

    `name` labels the finding. If `expected_size` is given, the class size must also equal it.
    Raises `InputError` if `dag` is not a DAG, and `TooLargeError` if it exceeds `MAX_NODE_COUNT` or
    `MAX_EDGE_COUNT`.
    """
    if dag.kind != "dag":
        raise InputError(
            f"The audit needs a DAG, in which every edge is directed; got a {dag.kind.upper()}.",
            parameter="dag",
            value=dag,
        )
    if len(dag.nodes) > MAX_NODE_COUNT or len(dag.directed) > MAX_EDGE_COUNT:
        raise TooLargeError(
            f"The audit is limited to {MAX_NODE_COUNT} nodes and {MAX_EDGE_COUNT} edges; got "
            f"{len(dag.nodes)} nodes and {len(dag.directed)} edges.",
            parameter="dag",
            value=dag,
        )
    family = tuple(tuple(sorted(targets)) for targets in interventions)
    equivalence_class = EquivalenceClass.of(dag, family)

    # The reference: the d-separations and the pattern of each orientation, in each regime.
    orientations = brute_force.list_acyclic_orientations(dag.directed)
    separations, patterns = {}, {}
    for edges in orientations:
        graphs = [brute_force.remove_incoming_edges(edges, targets) for targets in [(), *family]]
        separations[edges] = [brute_force.find_d_separations(graph, dag.nodes) for graph in graphs]
        patterns[edges] = [
            (set(map(frozenset, graph)), brute_force.find_v_structures(graph)) for graph in graphs
        ]
    expected = {edges for edges in orientations if separations[edges] == separations[dag.directed]}
    same_pattern = {edges for edges in orientations if patterns[edges] == patterns[dag.directed]}
    possible_edges = {edge for edges in expected for edge in edges}

    # The engine's answers.
    enumerated = [member.directed for member in equivalence_class]
    accepted = {edges for edges in orientations if Graph(dag.nodes, edges) in equivalence_class}
    observational_members = {member.directed for member in EquivalenceClass.of(dag)}
    essential_graph = equivalence_class.graph
    sizes = {equivalence_class.size, len(enumerated), expected_size or len(expected)}

    checks: dict[messages.ClaimName, bool] = {
        "members_acyclic": all(map(brute_force.is_acyclic, enumerated)),
        "pattern_matches_oracle": same_pattern == expected,
        "accepted_dags_equivalent": accepted | set(enumerated) <= expected,
        "rejected_dags_differ": expected <= accepted & set(enumerated),
        "directed_edges_invariant": all(essential_graph.directed <= edges for edges in expected),
        "undirected_edges_reversible": all(
            {(a, b), (b, a)} <= possible_edges for a, b in essential_graph.undirected
        ),
        "intervention_refines": set(enumerated) <= observational_members,
        "sizes_match": sizes == {len(expected)},
    }
    separation_count = sum(map(len, separations[dag.directed]))
    counts = messages.OrientationCounts(len(expected), len(orientations), separation_count)
    return build_finding(messages.InterventionCase(name, family), counts, checks)
