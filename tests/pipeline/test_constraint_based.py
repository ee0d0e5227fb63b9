import signal
import threading

import numpy as np
import pytest

import equiclass as eq
from equiclass.jit.executor import TaskExecutor
from equiclass.pipeline import messages
from equiclass.pipeline.discovery import run_discovery
from equiclass.simulate import random_dag, simulate

parametrize_methods = pytest.mark.parametrize("method", ["pc", "fci"])


def simulate_matrix(seed, node_count=12, kind="continuous"):
    data, _ = simulate(random_dag(node_count, 3, seed), 800, kind, seed)
    return np.column_stack(list(data.values()))


def select_notes(result, message_type):
    return [note for note in result.fit.notes if isinstance(note, message_type)]


def simulate_columns(text):
    return simulate(eq.Graph.parse(text), 3000, seed=1).data


@pytest.mark.parametrize(("kind", "test"), [("continuous", "fisherz"), ("categorical", "gsq")])
def test_pc_skeleton_matches_causal_learn(kind, test):
    from causallearn.search.ConstraintBased.PC import pc

    for seed in range(8):
        data, alpha = simulate_matrix(seed, 10, kind), (0.01, 0.05)[seed % 2]
        reference_matrix = pc(data, alpha, test, show_progress=False).G.graph
        model = "gaussian" if kind == "continuous" else kind
        result = eq.discover(data, method="pc", alpha=alpha, model=model)
        expected = {frozenset((f"X{i}", f"X{j}")) for i, j in np.argwhere(reference_matrix)}
        assert {frozenset(edge[:2]) for edge in result.graph.edges} == expected, seed


@parametrize_methods
def test_graph_is_invariant_to_names_and_threads(method):
    for seed in range(20 if method == "pc" else 5):
        data, order = simulate_matrix(seed, 15), np.random.default_rng(seed).permutation(15)
        graph = eq.discover(data, method=method, threads=1).graph
        permuted_graph = eq.discover(
            {f"X{order[i]}": data[:, i] for i in range(15)}, method=method
        ).graph
        renamed = {}
        for a, b, edge_type in graph.edges:
            pair = f"X{order[int(a[1:])]}", f"X{order[int(b[1:])]}"
            renamed.setdefault(edge_type, []).append(pair)
        assert eq.Graph(graph.nodes, **renamed) == permuted_graph, seed


def test_pc_returns_valid_class_and_reports_conflicts():
    conflict_count = unearned_count = 0
    for seed in range(30):
        result = eq.discover(simulate_matrix(seed, 15), method="pc")
        essential_graph = result.equivalence_class.graph
        assert result.best_dag in eq.EquivalenceClass(essential_graph, observational=True)
        conflict_count += bool(select_notes(result, messages.OverruledColliders))
        for edge in essential_graph.directed:
            is_unearned = result.evidence(*edge).get("earned") is False
            assert (
                is_unearned
                == (result.why(*edge).kind == "undirected")
                == (edge not in result.graph.directed)
            )
            unearned_count += is_unearned
    assert conflict_count and unearned_count


@parametrize_methods
def test_why_reports_sepset_after_round_trip(method, tmp_path):
    result = eq.discover(simulate_columns("A -> C <- B; C -> D"), method=method)
    assert result.fit.separating_sets.get_test("D", "A").conditioning_set == ("C",)
    assert result.fit.separating_sets.get_test("A", "B").conditioning_set == ()
    assert result.evidence("C", "D")["p_value"] < 1e-6 < abs(result.evidence("C", "D")["strength"])
    result.save(tmp_path / "result.json")
    loaded = eq.load(tmp_path / "result.json")
    assert loaded.fit.separating_sets.get_test("A", "D") == result.fit.separating_sets.get_test(
        "A", "D"
    )
    assert loaded.graph == result.graph and loaded.why("A", "D") == result.why("A", "D")


def test_fci_result_has_bidirected_edge_and_no_dag_class():
    data = simulate_columns("A -> B <- H -> C <- D")
    result = eq.discover(data, columns=list("ABCD"), method="fci")
    assert result.graph == eq.Graph.parse("A @-> B <-> C <-@ D")
    assert min(result.evidence("B", "C")["arrowheads"].values()) >= 0.8
    for operation in (
        lambda: result.equivalence_class,
        lambda: result.best_dag,
        lambda: result.effect("A", "B"),
        lambda: eq.EquivalenceClass(result.graph),
    ):
        with pytest.raises(eq.InputError, match=r"hidden|unmeasured"):
            operation()


@parametrize_methods
def test_notes_report_knowledge_overriding_ci_tests(method):
    knowledge = {"required": [("A", "B")], "forbidden_adjacent": [("C", "D")]}
    result = eq.discover(simulate_columns("A; B; C -> D"), method=method, knowledge=knowledge)
    assert result.graph == eq.Graph.parse("A -> B; C; D")
    assert result.fit.separating_sets.get_test("C", "D").is_withheld
    assert messages.RequiredIndependentPairs((("A", "B"),)) in result.fit.notes
    assert messages.ForbiddenDependentPairs((("C", "D"),)) in result.fit.notes


@parametrize_methods
def test_discover_handles_zero_max_depth_and_single_column(method):
    result = eq.discover(simulate_columns("A -> B -> C"), method=method, max_depth=0)
    assert result.graph.adjacent("A", "C") and messages.DepthLimitReached(0) in result.fit.notes
    assert eq.discover(simulate_columns("A"), method=method).graph == eq.Graph(["A"])


@parametrize_methods
def test_timeout_reports_untested_pairs(method):
    result, executor = eq.discover(simulate_matrix(0), method=method), TaskExecutor()
    executor.cancellation_token.is_cancelled = True
    _, fit = run_discovery(result.table, result.options, executor)
    assert not fit.graph.edges
    if method == "pc":
        assert fit.separating_sets.get_test("X0", "X1").p_value is None
    else:  # without its chains, FCI returns only adjacencies
        assert fit.separating_sets is None


def simulate_star(leaf_count):
    rng = np.random.default_rng(0)
    hub = rng.normal(size=(5000, 1))
    return np.hstack([hub, hub + 4 * rng.normal(size=(5000, leaf_count))])


@parametrize_methods
def test_hub_subset_search_is_truncated_with_note(method):
    serial_result, parallel_result = (
        eq.discover(simulate_star(60), method=method, threads=threads) for threads in (1, 2)
    )
    assert all(serial_result.graph.adjacent("X0", f"X{leaf}") for leaf in range(1, 61))
    assert select_notes(serial_result, messages.TruncatedNeighbourSets)[0].names == ("X0",)
    assert serial_result.graph == parallel_result.graph
    assert not select_notes(
        eq.discover(simulate_star(16), method=method), messages.TruncatedNeighbourSets
    )


@parametrize_methods
@pytest.mark.parametrize("leaf_count", [39, 80])
def test_sigint_stops_exponential_search(method, leaf_count):
    data = simulate_star(leaf_count)

    def raise_sigint(status):
        if "conditioning sets" in status:
            signal.raise_signal(signal.SIGINT)

    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        eq.discover(data, method=method, progress=raise_sigint, max_depth=80, model="gaussian")
    assert set(threading.enumerate()) <= threads
