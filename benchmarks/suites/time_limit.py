"""The share of `time_limit` that discovery, printing and a report use, on tables that need more.

The seconds are read from the result's time budget, which excludes reading and compilation.
"""

from functools import partial

import numpy as np

import equiclass as eq
from benchmarks.cases import build_missingness_transform, format_case_name, simulate_case
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.jit.deadline import run_within_budget
from equiclass.views.report import render_report

GROUP_SIZE, EXPERIMENT_COUNT = 20, 10
SMALL, MEDIUM, DENSE = (25, 5, 2000), (100, 5, 10_000), (200, 40, 2000)
WIDE, LONG = (2000, 3, 1000), (20, 4, 500_000)


def build_table(kind, shape, missing_fraction, options, seed):
    """Return the columns of a simulated table, with the design columns that `options` name."""
    matrix, rng = simulate_case(*shape, kind, seed).matrix, np.random.default_rng(seed)
    rows, labels = np.arange(len(matrix)), {}
    if "group" in options:
        labels["g"] = rows // GROUP_SIZE
        is_continuous = (matrix % 1).any(0)
        matrix = matrix + rng.normal(size=matrix.shape)[labels["g"]] * is_continuous
    if "experiment" in options:
        labels["e"] = rows * EXPERIMENT_COUNT // len(rows)
        matrix[rows, labels["e"]] += 1
    if "time" in options:
        labels["t"] = rows
    matrix = build_missingness_transform(missing_fraction)(matrix, rng)
    return {f"X{i}": column for i, column in enumerate(matrix.T)} | labels


def measure_shares(time_limit, options, table):
    """Do what `equiclass discover --time-limit --effect --report` does, after reading."""
    result = eq.discover(table, time_limit=time_limit, **options)
    budget = result.cache.time_budget
    with budget.activate():
        if not (result.timed_out or "time" in options):
            run_within_budget(partial(result.effect, "X0", "X1"), "effects")
        str(result)
        printed_seconds = budget.seconds
        render_report(result)
    return {
        "share when printed": printed_seconds / time_limit,
        "with a report": budget.seconds / time_limit,
        "edges": len(result.graph.edges),
        "timed out": result.timed_out,
    }


def build_workload(shape, kind="continuous", missing_fraction=0, time_limit=1, **options):
    phrases = [f"{time_limit} s", format_case_name(kind, *shape)]
    phrases += [f"{missing_fraction:.0%} missing"] if missing_fraction else []
    return Workload(
        ", ".join([*phrases, *(f"{name}={value}" for name, value in options.items())]),
        partial(build_table, kind, shape, missing_fraction, options),
        {EQUICLASS_LABEL: Implementation(partial(measure_shares, time_limit, options))},
        lambda _, shares: shares,
    )


WORKLOADS = [
    build_workload(SMALL),
    build_workload((900, 3, 2000), missing_fraction=0.05),
    build_workload(DENSE, time_limit=2),
    *(build_workload(DENSE, method=method) for method in ("ges", "pc", "fci")),
    build_workload(DENSE, hidden=True),
    build_workload(WIDE),
    *(build_workload(MEDIUM, kind) for kind in ("categorical", "mixed")),
    build_workload(MEDIUM, "nonlinear", model="nonlinear"),
    build_workload(MEDIUM, "mixed", 0.05, group="g"),
    build_workload(LONG, missing_fraction=0.05),
    *(
        build_workload(shape, **design)
        for shape in (MEDIUM, LONG)
        for design in ({"group": "g"}, {"experiment": "e"}, {"time": "t"})
    ),
]
