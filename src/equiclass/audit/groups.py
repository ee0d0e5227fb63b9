"""Brute-force verification of the three results on grouped data in docs/groups.md."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from fractions import Fraction
from functools import cache
from itertools import product
from math import prod

from equiclass.audit import brute_force, messages
from equiclass.audit.finding import Finding, build_finding
from equiclass.equivalence.equivalence_class import EquivalenceClass
from equiclass.graphs.graph import Graph

_FOUR_NODE_CLASS_COUNTS = [185, 345, 474, 543, 543]
"""Number of equivalence classes of DAGs on 4 nodes, with 0 to 4 varying mechanisms."""
_get_cached_d_connections = cache(brute_force.compute_d_connections)


def audit_groups() -> list[Finding]:
    """Audit the de Finetti asymmetry, the classes of doubled graphs, and a counterexample."""
    return [
        _audit_asymmetry(),
        *map(_audit_doubled_classes, ("AB", "ABC", "ABCD")),
        _audit_counterexample(),
    ]


def _audit_asymmetry() -> Finding:
    """Check that the triplet independence holds for X -> Y, and that its mirror fails."""
    edges, observed = brute_force.build_doubled_graph(frozenset({("X", "Y")}), "XY", "XY")
    separations = brute_force.find_d_separations(edges, observed)
    checks: dict[messages.ClaimName, bool] = {
        "triplet_independent": ("X.m", "Y.n", frozenset({"X.n"})) in separations,
        "mirror_triplet_dependent": ("X.n", "Y.m", frozenset({"Y.n"})) not in separations,
        "causes_dependent": ("X.m", "X.n", frozenset({"Y.n"})) not in separations,
    }
    counts = messages.SeparationCount(len(separations))
    return build_finding(messages.GroupCase("asymmetry"), counts, checks)


def _partition_dags(
    dags: list[brute_force.EdgeSet], key: Callable[[brute_force.EdgeSet], Hashable]
) -> set[Hashable]:
    classes = defaultdict(set)
    for dag in dags:
        classes[key(dag)].add(dag)
    return set(map(frozenset, classes.values()))


def _audit_doubled_classes(nodes: str) -> Finding:
    """Check that a varying mechanism refines classes as a single-node intervention does.

    All DAGs on `nodes` are checked, so by symmetry one varying set of each size suffices.
    """
    dags = brute_force.list_all_dags(nodes)
    partitions = [_compute_partitions(dags, nodes, nodes[:n]) for n in range(len(nodes) + 1)]
    class_counts = [len(doubled) for doubled, _, _ in partitions]
    checks: dict[messages.ClaimName, bool] = {
        "varying_equals_intervention": all(a == b for a, b, _ in partitions),
        "engine_partition": all(a == c for a, _, c in partitions),
        "all_varying_identifies": class_counts[-1] == len(dags),
    }
    if len(nodes) == 4:
        checks["known_class_counts"] = class_counts == _FOUR_NODE_CLASS_COUNTS
    counts = messages.ClassCounts(len(dags), tuple(class_counts))
    return build_finding(messages.ExhaustiveCase("groups", len(nodes)), counts, checks)


def _compute_partitions(
    dags: list[brute_force.EdgeSet], nodes: str, varying: str
) -> list[set[Hashable]]:
    """Partition `dags` by doubled graph, by interventions, and by `EquivalenceClass`."""
    keys: list[Callable[[brute_force.EdgeSet], Hashable]] = [
        lambda dag: brute_force.compute_d_connections(
            *brute_force.build_doubled_graph(dag, nodes, varying)
        ),
        lambda dag: tuple(
            _get_cached_d_connections(brute_force.remove_incoming_edges(dag, target), nodes)
            for target in ["", *varying]
        ),
        lambda dag: EquivalenceClass.of(Graph(nodes, dag), varying=list(varying)).graph,
    ]
    return [_partition_dags(dags, key) for key in keys]


def _audit_counterexample() -> Finding:
    """Check dependent mechanisms that two other rows of a group reveal, but one does not."""
    # Each of three equally likely kinds of group has a P(X = 1) and a P(Y = 1 | X = 1).
    x_probabilities = [Fraction(1, 4), Fraction(1, 2), Fraction(3, 4)]
    y_probabilities = [Fraction(7, 10), Fraction(1, 10), Fraction(1, 2)]

    def compute_conditionals(other_row_count: int) -> tuple[Fraction, ...]:
        """Return the sorted values of P(Y = 1 | X = 1, X in `other_row_count` other rows)."""
        values = set()
        for other_rows in product([0, 1], repeat=other_row_count):
            weights = [p * prod(p if x else 1 - p for x in other_rows) for p in x_probabilities]
            joint = sum(weight * p for weight, p in zip(weights, y_probabilities))
            values.add(Fraction(joint, sum(weights)))
        return tuple(sorted(values))

    given_one_row, given_two_rows = compute_conditionals(1), compute_conditionals(2)
    expected_given_two_rows = (Fraction(37, 100), Fraction(5, 12), Fraction(43, 100))
    checks: dict[messages.ClaimName, bool] = {
        "one_row_independent": given_one_row == (Fraction(2, 5),),
        "two_rows_dependent": given_two_rows == expected_given_two_rows,
    }
    probabilities = messages.ConditionalProbabilities(given_one_row, given_two_rows)
    return build_finding(messages.GroupCase("counterexample"), probabilities, checks)
