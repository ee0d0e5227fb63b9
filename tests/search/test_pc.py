from itertools import combinations

import numpy as np
import pytest
from oracles import enumerate_markov_class, generate_random_dag, list_v_structures

from equiclass import EquivalenceClass, Graph, Knowledge
from equiclass.ci_tests.oracle import build_oracle_test
from equiclass.jit.callbacks import bind_python_function
from equiclass.jit.executor import TaskExecutor
from equiclass.scores.query import IndependenceTest
from equiclass.search.ci_test_runner import ConstraintSearchOptions, IndependenceTester
from equiclass.search.pc import search_pc

COLLIDER_RULES = ["evidence", "majority", "conservative"]


def run_pc(dag, latent=(), **options):
    names = tuple(v for v in dag.nodes if v not in latent)
    test, options = build_oracle_test(dag, latent), ConstraintSearchOptions(**options)
    return search_pc(IndependenceTester(test, names, options, TaskExecutor(1)))


def run_pc_with_stub(names, get_log_p, **options):
    """Run PC on a stub test that calls `get_log_p(pair, conditioning_set)`.

    Both arguments are sorted strings of node names.
    """

    def evaluate_stub(_):
        query = tester._query
        conditioning_nodes = query.conditioning_set[: query.conditioning_count]
        conditioning_set = "".join(sorted(names[v] for v in conditioning_nodes))
        for i, candidate in enumerate(query.candidates[: query.candidate_count]):
            pair = "".join(sorted(names[query.node] + names[candidate]))
            query.results[i] = get_log_p(pair, conditioning_set)
        return 0.0

    test = IndependenceTest(len(names), bind_python_function(evaluate_stub), "stub")
    tester = IndependenceTester(
        test, tuple(names), ConstraintSearchOptions(**options), TaskExecutor(1)
    )
    return search_pc(tester)


def get_unearned_edges(result):
    return set(result.dag.labelled_skeleton.get_name_pairs(np.array(list(result.unearned), int)))


@pytest.mark.parametrize("colliders", COLLIDER_RULES)
def test_pc_recovers_true_class_from_oracle(colliders):
    for seed in range(300):
        dag = generate_random_dag(seed, 1 + seed % 12, 0.15 + 0.1 * (seed % 5))
        result = run_pc(dag, colliders=colliders)
        assert result.equivalence_class == EquivalenceClass.of(dag), seed
        assert result.colliders.verdicts.all()
        assert not result.is_overruled.any()
        assert not result.unearned


def test_pc_with_true_knowledge_matches_enumeration():
    for seed in range(100):
        dag, rng = generate_random_dag(seed, 6, 0.45), np.random.default_rng(seed)
        pairs = [(a, b) for a in dag.nodes for b in dag.nodes if a != b]
        required = [pair for pair in sorted(dag.directed) if rng.random() < 0.15]
        forbidden = [pair for pair in pairs if pair not in dag.directed and rng.random() < 0.3]
        result = run_pc(dag, knowledge=Knowledge(required, forbidden))
        expected_members = {
            edges
            for edges in enumerate_markov_class(dag)
            if edges >= set(required) and edges.isdisjoint(forbidden)
        }
        assert {member.directed for member in result.equivalence_class} == expected_members, seed
        assert not result.unearned


@pytest.mark.parametrize(
    ("dag", "knowledge", "expected"),
    [
        ("X -> Y -> Z", {"forbidden": ["XZ", "ZX"]}, "X -- Y -- Z"),
        ("X -> Y <- Z", {"forbidden_adjacent": ["XZ"]}, "X -> Y <- Z"),
        ("X -> Y -> Z <- X", {"forbidden_adjacent": ["XZ"]}, "X -- Y -- Z"),
        ("V -> A -> U", {"tiers": ["V", "A", "U"]}, "V -> A -> U"),
        ("C -> A; D -> B <- E", {"required": ["AB"]}, "C -- A -> B; D -> B <- E"),
    ],
)
def test_pc_applies_prior_knowledge(dag, knowledge, expected):
    knowledge = Knowledge(**{kind: map(tuple, entries) for kind, entries in knowledge.items()})
    result = run_pc(Graph.parse(dag), knowledge=knowledge)
    assert result.equivalence_class.graph == Graph.parse(expected)


def test_pc_removes_weakest_edge_of_forced_cycle():
    strength = {"AB": -50, "BC": -10, "AC": -30}
    knowledge = Knowledge(forbidden=[("B", "A"), ("C", "B"), ("A", "C")])
    result = run_pc_with_stub("ABC", lambda pair, _: strength[pair], knowledge=knowledge)
    assert result.equivalence_class.graph == Graph.parse("C -> A -> B")


@pytest.mark.parametrize(
    ("log_p_given_b", "log_p_given_c", "expected"),
    [(-40, -9, "A -> B <- C -- D"), (-9, -40, "A -- B -> C <- D")],
)
def test_pc_prefers_stronger_conflicting_collider(log_p_given_b, log_p_given_c, expected):
    log_p_values = {("AC", "B"): log_p_given_b, ("BD", "C"): log_p_given_c}

    def get_log_p(pair, conditioning_set):
        is_adjacent = pair in ("AB", "BC", "CD")
        return log_p_values.get((pair, conditioning_set), -99.5 if is_adjacent else -0.5)

    result = run_pc_with_stub("ABCD", get_log_p)
    assert result.equivalence_class.graph == Graph.parse(expected)
    assert result.is_overruled.sum() == 1 and not result.unearned


def test_pc_adds_unearned_min_cost_collider_to_chordless_cycle():
    log_p_values = {("AC", "BD"): -0.5, ("BD", "AC"): -0.5, ("AC", "B"): -6}
    result = run_pc_with_stub(
        "ABCD", lambda pair, conditioning_set: log_p_values.get((pair, conditioning_set), -50)
    )
    assert result.equivalence_class.graph == Graph.parse("A -> D <- C; A -- B -- C")
    assert get_unearned_edges(result) == {("A", "D"), ("C", "D")}
    assert result.is_overruled.sum() == 1


@pytest.mark.parametrize(
    ("colliders", "verdict"), [("evidence", 1), ("majority", 1), ("conservative", 0)]
)
def test_collider_rules_differ_on_inconsistent_sepsets(colliders, verdict):
    def get_log_p(pair, conditioning_set):
        if pair == "AC":
            return -0.5 if conditioning_set in ("", "D", "BD") else -20
        return -50 if pair in ("AB", "BC", "AD", "BD") else -0.5

    classified = run_pc_with_stub("ABCD", get_log_p, colliders=colliders).colliders
    assert classified.verdicts[classified.triples.nodes.tolist().index([0, 1, 2])] == verdict


@pytest.mark.parametrize("colliders", COLLIDER_RULES)
def test_pc_returns_valid_class_for_random_p_values(colliders):
    unearned_case_count = 0
    for seed in range(120):
        rng, names, log_p_values = np.random.default_rng(seed), "ABCDEFG", {}
        edges = {a + b for a, b in combinations(names, 2) if rng.random() < 0.45}

        def get_log_p(pair, conditioning_set, rng=rng, edges=edges, log_p_values=log_p_values):
            is_independent = pair not in edges and rng.random() < 0.5
            log_p = -rng.random() if is_independent else -40 * rng.random() - 4.7
            return log_p_values.setdefault((pair, conditioning_set), log_p)

        result = run_pc_with_stub(names, get_log_p, colliders=colliders)
        graph, classified = result.equivalence_class.graph, result.colliders
        assert EquivalenceClass(graph, observational=True).graph == graph
        assert result.dag in result.equivalence_class
        assert {a + b if a < b else b + a for a, b, _ in graph.edges} >= edges
        verdicts = {
            tuple(names[v] for v in nodes): verdict
            for nodes, verdict in zip(classified.triples.nodes, classified.verdicts)
        }
        # Each earned edge must be derivable from triples that the CI tests support.
        dag_colliders = list_v_structures(result.dag.directed)
        supported_colliders = [triple for triple in dag_colliders if verdicts[triple] == 1]
        derivable = {(end, b) for a, b, c in supported_colliders for end in (a, c)}
        noncolliders = [
            triple
            for triple, verdict in verdicts.items()
            if verdict == -1 and triple not in dag_colliders
        ]
        noncolliders += [triple[::-1] for triple in noncolliders]
        for _ in graph.edges:
            paths = derivable | {(a, d) for a, b in derivable for c, d in derivable if b == c}
            derivable |= {pair for pair in paths if graph.adjacent(*pair)}
            for a, b, c in noncolliders:
                derivable |= {(b, c)} if (a, b) in derivable or (a, c) in paths else set()
                derivable |= {
                    (b, d) for d in names if {(a, d), (c, d)} <= derivable and graph.adjacent(b, d)
                }
        assert graph.directed - get_unearned_edges(result) <= derivable, seed
        unearned_case_count += bool(result.unearned)
    assert unearned_case_count > 20
