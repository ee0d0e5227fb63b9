"""Effects, stability and assumption checks. No peer computes these over a class.

Targets: one effect in under 0.1 s; 200 replicates in under 10 s on two threads, with a speedup of
1.7 over one thread; checks that take a small fraction of the discovery time.
"""

from functools import partial

import numpy as np

import equiclass as eq
from benchmarks.cases import simulate_case
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.assumption_checks import run_assumption_checks
from equiclass.pipeline.fit import DagFit
from equiclass.simulate import simulate
from equiclass.tables.data_summary import summarize_table
from equiclass.tables.prepare import read_table


def simulate_large_class(seed):
    """Return a 1,000-node chain of overlapping cliques, data, and a pair 200 nodes apart."""
    rng = np.random.default_rng(seed)
    names = [f"X{i}" for i in rng.permutation(1000)]
    directed_edges, family = [], []
    for name in names:
        family = family if len(family) < 6 else family[-1:]
        directed_edges += [(parent, name) for parent in family]
        family = [*family, name]
    dag = eq.Graph(names, directed_edges)
    assert eq.EquivalenceClass.of(dag).size > 10**100
    return dag, read_table(simulate(dag, 2000, seed=seed).data), names[400], names[600]


def build_uncached_result(case):
    """Return a result without cached DAG counts, and the query pair."""
    dag, table, x, y = case
    equivalence_class = eq.EquivalenceClass.of(dag)
    fit = DagFit(
        method="order",
        model="gaussian",
        graph=equivalence_class.graph,
        earned_graph=equivalence_class.graph,
        equivalence_class=equivalence_class,
        best_dag=dag,
        unearned=frozenset(),
        edge_statistics={},
        reasons={},
        tail_certainties={},
        assumptions=(),
        notes=(),
        posterior=None,
        prior=None,
        groups=None,
        experiments=None,
        time=None,
        ci_test=None,
        separating_sets=None,
        lag_covariance=None,
    )
    return eq.Discovery(fit, DiscoveryOptions(), summarize_table(table), False, table), x, y


def discover_case(case):
    return eq.discover(case.matrix)


def wrap_stability(thread_count):
    return Implementation(lambda result: result.stability(200, threads=thread_count), discover_case)


def build_checks_workload(node_count, degree, row_count, kind, seed_count):
    implementations = {
        EQUICLASS_LABEL: Implementation(
            lambda result: run_assumption_checks(result.table, result.fit, result.pinned_options),
            discover_case,
        ),
        "discovery": Implementation(discover_case, parse_result=lambda _, result: result.checks),
    }
    return Workload(
        f"checks, {kind} {node_count:,} / {degree} / {row_count:,}",
        partial(simulate_case, node_count, degree, row_count, kind),
        implementations,
        lambda _, checks: {"warnings": len(checks.warnings)},
        seed_count=seed_count,
        is_timed=True,
    )


WORKLOADS = [
    Workload(
        "200 replicates, 100 / 4 / 5,000",
        partial(simulate_case, 100, 4, 5000, "continuous"),
        {EQUICLASS_LABEL: wrap_stability(1), "two threads": wrap_stability(2)},
        core_count=2,
        is_timed=True,
    ),
    build_checks_workload(20, 4, 1000, "continuous", 50),
]
EXTRA_WORKLOADS = [
    Workload(
        "one effect, 1,000 nodes, over 1e100 DAGs",
        simulate_large_class,
        {
            EQUICLASS_LABEL: Implementation(
                lambda prepared: prepared[0].effect(*prepared[1:]), build_uncached_result
            )
        },
        lambda _, effect: {"possible values": len(effect.values)},
        seed_count=5,
        is_timed=True,
    ),
    build_checks_workload(5000, 2, 5000, "continuous", 1),
    build_checks_workload(20, 4, 1_000_000, "continuous", 1),
    build_checks_workload(100, 3, 20_000, "categorical", 2),
]
