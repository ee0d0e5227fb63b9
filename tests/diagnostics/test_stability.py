import os
import signal
import socket

import numpy as np
import pytest

import equiclass as eq
from equiclass.constants import MAX_SMALL_SEARCH_NODE_COUNT
from equiclass.diagnostics.subsampling import HalfSampler
from equiclass.simulate import random_dag, simulate
from equiclass.tables.prepare import read_table


@pytest.fixture(scope="module")
def data():
    return simulate(random_dag(8, 3, 1), 300, seed=1).data


def test_half_sampling_avoids_false_edges_of_bootstrap():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(300, 30))
    stability = eq.discover(noise).stability(40)
    mean_edge_count = sum(stability.adjacency(*pair) for pair in stability.edges)
    samples = (noise[rng.integers(300, size=300)] for _ in range(2))
    bootstrap_edge_counts = [
        len(eq.discover(sample, reading={"keep": ["all"]}).graph.edges) for sample in samples
    ]
    assert mean_edge_count < 0.5 and np.mean(bootstrap_edge_counts) > 2


def test_stability_is_invariant_to_threads_and_row_order(data):
    order = np.random.default_rng(0).permutation(300)
    shuffled = {name: 3 * column[order] for name, column in reversed(data.items())}
    expected = eq.discover(data).stability(20, threads=1)
    assert len(expected.classes) > 1
    assert eq.discover(shuffled).stability(20, threads=3) == expected
    assert eq.discover(data).stability(20, seed=1).classes != expected.classes


def test_stability_summaries_match_replicates(data):
    stability = eq.discover(data).stability(30)
    graphs = [
        replicate_class.graph
        for replicate_class in stability.classes
        for _ in range(replicate_class.count)
    ]
    assert len(graphs) == stability.replicates == 30
    classes = [s.best_class for s in stability.classes for _ in range(s.count)]
    assert stability.sizes == sorted(eq.EquivalenceClass(graph).size for graph in classes)
    for (a, b), marks in stability.edges.items():
        assert sum(marks.values()) == pytest.approx(1)
        assert marks.get("<-", 0) == np.mean([(b, a) in graph.directed for graph in graphs])
        assert stability.share(a, b) == np.mean([(a, b) in graph.directed for graph in graphs])
        adjacency_frequency = np.mean([graph.adjacent(a, b) for graph in graphs])
        assert stability.adjacency(b, a) == pytest.approx(adjacency_frequency)


def test_half_sampler_samples_whole_groups_per_experiment():
    row_indices = np.arange(120)
    columns = {
        "x": row_indices + 0.5,
        "g": row_indices // 5,
        "e": np.where(row_indices < 40, "a", "b"),
    }
    subsample = HalfSampler(read_table(columns, group="g", experiment="e")).draw_subsample(0, 0)
    assert np.bincount(subsample.groups.codes).tolist() == [5] * 12
    assert np.bincount(subsample.experiments.codes).tolist() == [20, 40]
    assert len(set(subsample.values[0])) == 60


def test_replicate_retains_node_of_constant_column():
    data = simulate(eq.Graph.parse("A -> B"), 200, "categorical").data
    data["rare"] = np.arange(200) == 7
    stability = eq.discover(data).stability(12)
    assert stability.replicates == 12
    assert {entry.graph.nodes for entry in stability.classes} == {("A", "B", "rare")}


def test_stable_interval_widens_only_for_uncertain_graph():
    a, b, noise = np.random.default_rng(3).normal(size=(3, 1000))
    strong_result = eq.discover({"A": a, "B": b, "C": a + b + noise})
    stable = strong_result.stability(20).effect("A", "C")
    expected_interval = strong_result.effect("A", "C").interval
    assert (stable.low, stable.high) == pytest.approx(expected_interval, abs=0.01)
    weak_result = eq.discover({"A": a, "B": b, "C": a + 0.22 * b + noise})
    weak_result.stability(40)
    stable = weak_result.effect("A", "C").stable
    assert stable.low == 0 and stable.high > 1 and 0 < stable.zero_share <= 0.5


def test_stability_rejects_invalid_arguments(data):
    with pytest.raises(eq.InputError) as error:
        eq.discover(data).stability(0)
    assert (error.value.parameter, error.value.value) == ("n", 0)
    with pytest.raises(eq.TooLargeError) as error:
        eq.discover(data).stability(10**7)
    assert (error.value.parameter, error.value.value) == ("n", 10**7)
    with pytest.raises(eq.InputError, match=r"16\b.*\b12"):
        eq.discover({name: column[:12] for name, column in data.items()}).stability(5)


def test_cluster_result_matches_local_after_worker_failure(data):
    import distributed

    result = eq.discover(data)
    expected = result.stability(60)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        pid_by_address, killed_pids = client.run(os.getpid), []

        def kill_table_worker(status):
            if not killed_pids:
                worker_addresses = next(
                    addresses for key, addresses in client.who_has().items() if "table" in key
                )
                killed_pids.append(pid_by_address[worker_addresses[0]])
                os.kill(killed_pids[0], signal.SIGKILL)

        assert result.stability(60, scheduler=client, progress=kill_table_worker) == expected
        assert killed_pids
        assert result.stability(60, scheduler=cluster.scheduler_address) == expected


def test_unresponsive_scheduler_raises_input_error(data, monkeypatch):
    monkeypatch.setattr("equiclass.diagnostics.dask_cluster._CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unresponsive_socket.getsockname()[1]}"
        with pytest.raises(eq.InputError) as error:
            eq.discover(data).stability(5, scheduler=address)
    assert (error.value.parameter, error.value.value) == ("scheduler", address)


def test_unearned_edges_are_uncounted_but_used_for_effects(tmp_path):
    """No DAG fits a Markov field on a chordless cycle, so PC adds unearned directions."""
    precision = np.eye(4) - 0.4 * (np.eye(4)[[1, 2, 3, 0]] + np.eye(4)[[3, 0, 1, 2]])
    values = np.random.default_rng(0).multivariate_normal([0] * 4, np.linalg.inv(precision), 3000)
    result = eq.discover(values, method="pc")
    stability = result.stability(10)
    assert not result.graph.directed and stability.frequency(result.graph) >= 0.7
    result.save(path := tmp_path / "result.json")
    assert eq.load(path, values).last_stability.effect("X0", "X1") == stability.effect("X0", "X1")
    expected_effect = eq.effect(result.equivalence_class, values, "X0", "X1")
    assert eq.effect(path, values, "X0", "X1") == expected_effect


def test_warm_start_does_not_retain_edges_that_half_samples_cannot_detect():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(MAX_SMALL_SEARCH_NODE_COUNT + 2, 2000))
    columns[1] += columns[0]
    columns[3] -= columns[2] * (columns[2] @ columns[3] / (columns[2] @ columns[2]) - 0.105)
    result = eq.discover(columns.T)
    assert result.best_dag.adjacent("X2", "X3")
    stability = result.stability(8)
    assert stability.adjacency("X0", "X1") == 1
    assert stability.adjacency("X2", "X3") <= 0.5
