import math
import pickle
from collections import Counter
from fractions import Fraction
from itertools import combinations, islice, pairwise, product

import numpy as np
import pytest
from oracles import (
    enumerate_acyclic_orientations,
    enumerate_markov_class,
    generate_chordal_dag,
    generate_random_dag,
    list_v_structures,
)
from scipy.stats import chisquare

from equiclass import EquivalenceClass, Graph, InputError, Knowledge, TooLargeError
from equiclass.equivalence import messages
from equiclass.equivalence.constraints import OrientationConstraint


def generate_random_class(seed):
    """Return a class constrained by random evidence, and its members found by brute force."""
    rng = np.random.default_rng(seed)
    dag = generate_chordal_dag(seed, 6, 0.85) if seed % 3 else generate_random_dag(seed, 6, 0.6)
    required = [edge for edge in sorted(dag.directed) if seed % 2 and rng.random() < 0.2]
    family = [set(rng.choice(dag.nodes, rng.integers(1, 3)))] if seed % 5 == 0 else []
    cut_edges = {
        (a, b) for a, b in dag.directed for targets in family if (a in targets) != (b in targets)
    }
    members = {
        orientation
        for orientation in enumerate_markov_class(dag)
        if orientation >= cut_edges | set(required)
    }
    return EquivalenceClass.of(dag, family, knowledge=Knowledge(required=required)), members


def build_complete_dag(node_count):
    names = [f"v{i:03}" for i in range(node_count)]
    return Graph(names, combinations(names, 2))


@pytest.mark.parametrize("seed", range(150))
def test_class_operations_match_brute_force(seed):
    equivalence_class, members = generate_random_class(seed)
    assert equivalence_class.size == len(members)
    assert Counter(dag.directed for dag in equivalence_class) == Counter(members)
    assert equivalence_class.graph.directed == frozenset.intersection(*members)
    assert equivalence_class.extension().directed in members
    assert EquivalenceClass(equivalence_class.graph) == equivalence_class
    for edge, share in equivalence_class.shares().items():
        assert share == Fraction(sum(edge in member for member in members), len(members))
    nodes = equivalence_class.graph.nodes
    for node in nodes:
        counts = Counter(frozenset(a for a, b in member if b == node) for member in members)
        expected = {parents: Fraction(count, len(members)) for parents, count in counts.items()}
        assert equivalence_class.parent_sets(node) == expected
    orientations = sorted(enumerate_acyclic_orientations(nodes, min(members)), key=sorted)
    for orientation in orientations[:40]:
        assert (Graph(nodes, orientation) in equivalence_class) == (orientation in members)


@pytest.mark.parametrize("seed", range(25))
def test_size_and_shares_match_enumeration(seed):
    equivalence_class = EquivalenceClass.of(generate_chordal_dag(seed, 11, 0.85))
    marks = np.array([dag.marks for dag in equivalence_class])
    assert equivalence_class.size == len(np.unique(marks, axis=0)) == len(marks)
    for (a, b), share in equivalence_class.shares().items():
        half_edge = equivalence_class.graph.labelled_skeleton.find_half_edge(a, b)
        assert share * equivalence_class.size == marks[:, half_edge].sum()


@pytest.mark.parametrize(
    ("node_count", "class_count", "dag_count"),
    [(1, 1, 1), (2, 2, 3), (3, 11, 25), (4, 185, 543), (5, 8782, 29281)],
)
def test_class_counts_match_published_values(node_count, class_count, dag_count):
    nodes = "abcde"[:node_count]
    essential_graphs = set()
    for edge_mask in product([False, True], repeat=math.comb(node_count, 2)):
        edges = [edge for edge, is_present in zip(combinations(nodes, 2), edge_mask) if is_present]
        essential_graphs |= {
            EquivalenceClass.of(Graph(nodes, orientation)).graph
            for orientation in enumerate_acyclic_orientations(nodes, edges)
        }
    assert len(essential_graphs) == class_count
    assert sum(EquivalenceClass(graph).size for graph in essential_graphs) == dag_count


@pytest.mark.parametrize("seed", range(300))
def test_constructor_completes_or_rejects_pdag(seed):
    rng = np.random.default_rng(seed)
    dag = generate_random_dag(seed, 5, 0.7)
    directed_edges = {edge for edge in sorted(dag.directed) if rng.random() < 0.4}
    members = {
        orientation
        for orientation in enumerate_acyclic_orientations(dag.nodes, dag.directed)
        if orientation >= directed_edges
        and all({(a, b), (c, b)} <= directed_edges for a, b, c in list_v_structures(orientation))
    }
    graph = Graph(dag.nodes, directed_edges, dag.directed - directed_edges)
    if members:
        equivalence_class = EquivalenceClass(graph)
        assert {member.directed for member in equivalence_class} == members
        assert equivalence_class.size == len(members)
    else:
        with pytest.raises(InputError, match=r"v\d"):
            EquivalenceClass(graph)


@pytest.mark.parametrize("seed", range(1, 21))
def test_sampler_is_uniform(seed):
    equivalence_class, members = generate_random_class(seed)
    counts = Counter(dag.directed for dag in equivalence_class.sample(40 * len(members), seed=seed))
    assert counts.keys() == members
    assert len(members) == 1 or chisquare(list(counts.values())).pvalue > 1e-4


@pytest.mark.parametrize("seed", range(5))
def test_sample_edge_frequencies_match_shares(seed):
    equivalence_class = EquivalenceClass.of(generate_chordal_dag(seed, 60, 0.9))
    sample = equivalence_class.sample(4000, seed=seed)
    assert all(dag in equivalence_class for dag in sample[:50])
    frequencies = np.mean([dag.marks for dag in sample], axis=0)
    for (a, b), share in equivalence_class.shares().items():
        half_edge = equivalence_class.graph.labelled_skeleton.find_half_edge(a, b)
        assert abs(frequencies[half_edge] - share) < 0.04


def test_sample_depends_only_on_seed():
    equivalence_class = EquivalenceClass.of(build_complete_dag(8))
    longer_sample = EquivalenceClass(equivalence_class.graph).sample(9, seed=1)
    assert equivalence_class.sample(5, seed=1) == longer_sample[:5]
    assert equivalence_class.sample(5, seed=1) != equivalence_class.sample(5, seed=2)


def test_size_scales_to_long_path_and_large_clique():
    names = [f"v{i}" for i in range(100_000)]
    assert EquivalenceClass(Graph(names, undirected=pairwise(names))).size == 100_000
    assert EquivalenceClass(Graph(names, undirected=product(names[:1], names[1:]))).size == 100_000
    assert EquivalenceClass.of(build_complete_dag(300)).size == math.factorial(300)


def test_size_formats_beyond_int_digit_limit():
    equivalence_class = EquivalenceClass.of(" ".join(f"a{i} -> b{i}" for i in range(15_000)))
    assert equivalence_class.size == 2**15_000
    assert len(str(equivalence_class.size)) == len(f"{equivalence_class.size}") == 4516


def test_iteration_is_lazy_and_list_raises_above_limit():
    equivalence_class = EquivalenceClass.of(build_complete_dag(40))
    assert len(set(islice(equivalence_class, 1000))) == 1000
    with pytest.raises(TooLargeError, match=r"8\.15e47.*sample"):
        list(equivalence_class)


def test_size_with_knowledge_is_exact_within_budget():
    knowledge = Knowledge(required=[("v000", "v001")])
    equivalence_class = EquivalenceClass.of(build_complete_dag(20), knowledge=knowledge)
    assert equivalence_class.size == math.factorial(20) // 2
    with pytest.raises(TooLargeError, match="20,000"):
        _ = EquivalenceClass.of(build_complete_dag(200), knowledge=knowledge).size


def test_iteration_yields_unique_extension():
    (extension,) = EquivalenceClass("A -> B <- C; B -- D")
    assert ("B", "D") in extension.directed


def test_observational_rejects_uncompelled_edge():
    equivalence_class = EquivalenceClass("A -> B")
    assert equivalence_class.size == 1
    assert not equivalence_class.is_observational
    assert equivalence_class.why("A", "B").kind == "given"
    assert EquivalenceClass("A -> B <- C", observational=True).is_observational
    for text, edge in [("A -> B", ("A", "B")), ("A -> B <- C; B -- D", ("B", "D"))]:
        with pytest.raises(InputError, match=" -> ".join(edge)) as raised:
            EquivalenceClass(text, observational=True)
        assert raised.value.value == [edge]


@pytest.mark.parametrize(
    ("text", "evidence", "edge", "expected_kind", "expected_source", "expected_premises"),
    [
        ("A -> B <- C", {}, "BA", "v-structure", "independences", ["CB"]),
        ("A -> B <- C; B -> D", {}, "BD", "rule 1", "independences", ["AB"]),
        ("A -> B <- C; B -> D; A -> D", {}, "AD", "rule 2", "independences", ["AB", "BD"]),
        ("A -> {B C} -> D; A -> D", {}, "AD", "rule 3", "independences", ["BD", "CD"]),
        (
            "A -> {B C D}; B -> C -> D",
            {"knowledge": {"required": [("B", "C")]}},
            "AD",
            "rule 4",
            "knowledge",
            ["BC", "CD"],
        ),
        ("A -> B -> C", {"interventions": {"knockout": "A"}}, "AB", "experiment", "experiment", []),
        ("A -> B -> C", {"interventions": [{"A"}]}, "BC", "rule 1", "experiment", ["AB"]),
        ("A -> B -> C", {"varying": {"B"}}, "AB", "groups", "groups", []),
        ("A -> B", {"knowledge": {"tiers": ["A", "B"]}}, "AB", "knowledge", "knowledge", []),
        ("A -> B -> C", {}, "AB", "undirected", None, []),
        ("A -> B -> C", {}, "AC", "absent", None, []),
    ],
)
def test_why_reports_kind_and_premises(
    text, evidence, edge, expected_kind, expected_source, expected_premises
):
    equivalence_class = EquivalenceClass.of(Graph.parse(text), **evidence)
    for instance in (equivalence_class, pickle.loads(pickle.dumps(equivalence_class))):
        reason = instance.why(*edge)
        assert (reason.kind, reason.source) == (expected_kind, expected_source)
        assert list(map("".join, reason.premises)) == expected_premises
        assert all(name in reason for premise in reason.premises for name in premise)


@pytest.mark.parametrize(
    ("evidence", "expected_message"),
    [
        ({"interventions": {"knockout": "A"}}, messages.InterventionOnEndpoint("knockout", ("A",))),
        ({"interventions": [{"A"}]}, messages.InterventionOnEndpoint(None, ("A",))),
        ({"varying": "A"}, messages.VaryingMechanism("A")),
        (
            {"knowledge": {"tiers": ["A", "B"]}},
            messages.PriorKnowledge(messages.TierOrder("A", "B")),
        ),
    ],
)
def test_why_cites_constraint_directly_and_through_meek_rules(evidence, expected_message):
    equivalence_class = EquivalenceClass.of("A -> B -> C", **evidence)
    assert equivalence_class.orientation_constraints["A", "B"].message == expected_message
    assert equivalence_class.why("A", "B") == str(expected_message)
    assert str(expected_message) in equivalence_class.why("B", "C")


def test_apply_constraints_returns_subclass():
    equivalence_class = EquivalenceClass("A -- B -- C")
    constraint = OrientationConstraint("groups", messages.VaryingMechanism("A"))
    subclass = equivalence_class.apply_constraints({("A", "B"): constraint})
    assert (subclass.size, subclass.why("B", "C").source) == (1, "groups")
    assert subclass.after("independences") == equivalence_class
    with pytest.raises(InputError):
        equivalence_class.apply_constraints({("A", "B"): constraint, ("C", "B"): constraint})


def test_repr_is_short_and_counts_no_members():
    equivalence_class = EquivalenceClass.of(build_complete_dag(12))
    assert len(repr(equivalence_class)) < 100
    assert "size" not in vars(equivalence_class)
    assert eval(str(equivalence_class)) == equivalence_class
    plan = equivalence_class.plan()
    assert len(repr(plan)) < 100
    assert all(candidate.target in str(plan) for candidate in plan.ranking)


@pytest.mark.parametrize("seed", range(60))
def test_plan_matches_brute_force(seed):
    equivalence_class, members = generate_random_class(seed)

    def count_members_by_outcome(targets):
        outcomes = (frozenset(e for e in member if set(e) & set(targets)) for member in members)
        return Counter(outcomes).values()

    plan = equivalence_class.plan()
    endpoints = {node for edge in equivalence_class.graph.undirected for node in edge}
    assert {candidate.target for candidate in plan.ranking} == endpoints
    for candidate in plan.ranking:
        remaining_sizes = count_members_by_outcome([candidate.target])
        assert candidate.worst == max(remaining_sizes)
        assert candidate.expected == Fraction(sum(n * n for n in remaining_sizes), len(members))
    assert max(count_members_by_outcome(plan.sufficient)) == 1
    if plan.sufficient:
        smaller_sets = combinations(equivalence_class.graph.nodes, len(plan.sufficient) - 1)
        assert all(max(count_members_by_outcome(targets)) > 1 for targets in smaller_sets)


def test_plan_is_exact_for_large_clique():
    best_candidate = EquivalenceClass.of(build_complete_dag(60)).plan().ranking[0]
    assert (best_candidate.worst, best_candidate.exact) == (math.factorial(59), True)
