"""Time series and panels, against PCMCI+. Real data are in `series` in EQUICLASS_DATA."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import equiclass as eq
from benchmarks.change_scenarios import CHANGE_SCENARIOS, simulate_changes
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.simulate import random_dag, simulate_series

MAX_LAG = 3
TABLE_COUNT = 20
BURN_IN = 100
AMPLITUDES = (0.7, 1.5, 3, 8)
"""The sizes of the deterministic components, in standard deviations of the innovations."""
TRUE_LINK = ("A", "B", 1)


def compute_f1(estimated, expected):
    return 2 * len(estimated & expected) / max(len(estimated) + len(expected), 1)


def get_links(result):
    """Return (cause, effect, lag) triples; lag 0 marks an adjacency of either direction."""
    return result.lagged | {(a, b, 0) for a, b, _ in result.graph.edges}


def discover_series(data):
    return eq.discover(data, time="time", lags=MAX_LAG, group="unit" if "unit" in data else None)


def build_series_matrix(data):
    """Return the names and values of the series for peers, centred within each unit."""
    frame = import_module("pandas").DataFrame(data).drop(columns="time")
    if "unit" in frame:
        frame = frame.drop(columns="unit") - frame.groupby("unit").transform("mean")
    return list(frame.columns), np.ascontiguousarray(frame.to_numpy(float))


def run_pcmci(prepared):
    names, matrix = prepared
    return names, import_module("andrey").pcmciplus(matrix, tau_max=MAX_LAG, pc_alpha=0.01)


def parse_pcmci_links(_, result):
    names, pcmci_result = result
    links = set()
    for lag in range(MAX_LAG + 1):
        marks = pcmci_result.structure.lag(lag).to_numpy()  # 2 at [b, a] is an arrowhead at b
        links |= {(names[a], names[b], lag) for b, a in np.argwhere(marks == 2 if lag else marks)}
    return links


IMPLEMENTATIONS = {
    EQUICLASS_LABEL: Implementation(
        discover_series, lambda case: case[0], lambda _, result: get_links(result)
    ),
    "andrey PCMCI+": Implementation(
        run_pcmci, lambda case: build_series_matrix(case[0]), parse_pcmci_links
    ),
}
EQUICLASS_IMPLEMENTATION = {EQUICLASS_LABEL: IMPLEMENTATIONS[EQUICLASS_LABEL]}


def score_against_ground_truth(case, links):
    def select_cross_lagged(links):
        return {(a, b, lag) for a, b, lag in links if a != b and lag}

    contemporaneous = {frozenset((a, b)) for a, b, lag in links if not lag}
    return {
        "lagged F1": compute_f1(select_cross_lagged(links), select_cross_lagged(case.lagged)),
        "contemporaneous F1": compute_f1(contemporaneous, set(map(frozenset, case.dag.directed))),
    }


def build_simulated_workload(
    series_count, step_count, unit_count=1, seed_count=5, implementations=IMPLEMENTATIONS
):
    def build_case(seed):
        return simulate_series(
            random_dag(series_count, 3, seed), step_count, MAX_LAG, unit_count, seed
        )

    name = f"{series_count} series, {step_count:,} steps"
    if unit_count > 1:
        name += f", {unit_count} units"
    return Workload(
        name, build_case, implementations, score_against_ground_truth, seed_count=seed_count
    )


NULL_PROCESSES = {
    "AR(0.9)": lambda noise, rng: lfilter([1], [1, -0.9], noise, axis=0),
    "random walks": lambda noise, rng: noise.cumsum(0),
    "25 batches": lambda noise, rng: noise + rng.normal(size=(25, 10)).repeat(40, 0),
}


def build_undeclared_workload(kind):
    def build_case(seed):
        rng = np.random.default_rng([seed, 19])
        return [NULL_PROCESSES[kind](rng.normal(size=(1000, 10)), rng) for _ in range(TABLE_COUNT)]

    def compute_metrics(_, graphs):
        return {
            "earned arrows": np.mean([len(graph.directed) for graph in graphs]),
            "edges": np.mean([len(graph.edges) for graph in graphs]),
        }

    implementation = Implementation(lambda tables: [eq.discover(table).graph for table in tables])
    return Workload(
        f"undeclared serial dependence, {kind}",
        build_case,
        {EQUICLASS_LABEL: implementation},
        compute_metrics,
    )


def simulate_autoregressions(rng, step_count, unit_count=1, persistence=None, link_slopes=0.5):
    """Return AR(1) series A to D with A -> B at lag 1, with shape (4, unit_count, step_count)."""
    values = rng.normal(size=(4, unit_count, BURN_IN + step_count))
    slopes = np.pad(np.broadcast_to(link_slopes, step_count), (BURN_IN, 0), "edge")
    for index, coefficient in enumerate(rng.uniform(0.2, 0.8, 4)):
        if index == 1:
            values[1] += slopes * np.roll(values[0], 1, 1)
        values[index] = lfilter([1], [1, -(persistence or coefficient)], values[index])
    return values[..., BURN_IN:] + rng.normal(0, 2, (4, unit_count, 1))


def draw_steps(rng, t, count):
    cuts = rng.integers(10, len(t) - 10, count)
    return rng.normal(size=count) @ np.less_equal.outer(cuts, t)


def draw_working_hours(rng, t):
    return (t % 168 < 120) & (t % 24 >= rng.integers(6, 10)) & (t % 24 < rng.integers(15, 20))


def draw_annual_cycle(rng, t):
    phases = rng.uniform(0, 2, (2, 4, 1, 1))
    return np.sin(t / 58.13 + phases[0]) + 0.3 * np.sin(2 * t / 58.13 + phases[1])


def draw_unit_trends(rng, t, unit_count):
    slopes = rng.normal(size=(unit_count, 1)) + rng.integers(2) * rng.normal(
        size=(4, unit_count, 1)
    )
    return 2 * slopes * t / len(t)


class Scenario(NamedTuple):
    """A kind of series. `draw_component(rng, t, unit_count)` is scaled and added to each."""

    draw_component: Callable = lambda rng, t, unit_count: 0.0
    step_counts: tuple[int, ...] = (200, 400, 1000)
    unit_counts: tuple[int, ...] = (1,)
    persistence: float | None = None
    time_unit: str | None = None
    has_slope_change: bool = False


SCENARIOS = {
    "none": Scenario(),
    "AR(0.9)": Scenario(persistence=0.9),
    "random walks": Scenario(persistence=1.0),
    "weekly cycle": Scenario(lambda rng, t, _: rng.normal(size=7)[t % 7], time_unit="D"),
    "annual cycle": Scenario(
        lambda rng, t, _: draw_annual_cycle(rng, t), (300, 365, 800), time_unit="D"
    ),
    "undated cycle": Scenario(
        lambda rng, t, _: np.sin(t / rng.uniform(1, 11) + rng.uniform(0, 6, (4, 1, 1)))
    ),
    "working hours": Scenario(
        lambda rng, t, _: draw_working_hours(rng, t), (240, 336, 1000), time_unit="h"
    ),
    "one level shift": Scenario(lambda rng, t, _: t >= rng.integers(15, len(t) - 15)),
    "several level shifts": Scenario(lambda rng, t, _: draw_steps(rng, t, rng.integers(2, 7))),
    "AR(0.9) with level shifts": Scenario(
        lambda rng, t, _: 2 * draw_steps(rng, t, 3), persistence=0.9
    ),
    "trend, shift and week": Scenario(
        lambda rng, t, _: t / len(t) + draw_steps(rng, t, 1) + rng.normal(size=7)[t % 7]
    ),
    "AR(0.9) with a broken trend": Scenario(
        lambda rng, t, _: 8 * np.maximum(t / len(t) - rng.uniform(0.2, 0.8), 0), persistence=0.9
    ),
    "AR(0.9) with a change of slope": Scenario(persistence=0.9, has_slope_change=True),
    "panel": Scenario(step_counts=(8, 15, 30), unit_counts=(30, 100)),
    "AR(0.9) panel": Scenario(step_counts=(8, 15, 30), unit_counts=(30, 100), persistence=0.9),
    "panel of random walks": Scenario(
        step_counts=(8, 15, 30), unit_counts=(30, 100), persistence=1.0
    ),
    "panel with a change of slope": Scenario(
        step_counts=(12, 30), unit_counts=(30, 100), has_slope_change=True
    ),
    "unit trends, 12 to 30 waves": Scenario(draw_unit_trends, (12, 20, 30), (30, 100)),
    "unit trends, 7 to 10 waves": Scenario(draw_unit_trends, (7, 8, 10), (100, 200)),
}


def simulate_scenario(scenario, rng):
    """Return a table in which A -> B at lag 1 is the only link, and the options of `discover`."""
    step_count, unit_count = rng.choice(scenario.step_counts), rng.choice(scenario.unit_counts)
    t = np.arange(step_count)
    is_late = t >= step_count // 2
    link_slopes = 0.5 + 0.5 * scenario.has_slope_change * is_late
    values = simulate_autoregressions(
        rng, step_count, unit_count, scenario.persistence, link_slopes
    )
    loadings = rng.uniform(0.6, 1.4, (4, 1, 1)) * rng.choice([-1, 1], (4, 1, 1))
    values += rng.choice(AMPLITUDES) * loadings * scenario.draw_component(rng, t, unit_count)
    times = t
    if scenario.time_unit:
        times = (np.datetime64("2024-01-01", scenario.time_unit) + t).astype("datetime64[s]")
    data = dict(zip("ABCD", values.reshape(4, -1)), time=np.tile(times, unit_count))
    options = {"time": "time"}
    if unit_count > 1:
        data["unit"], options["group"] = np.arange(unit_count).repeat(step_count), "unit"
    if scenario.has_slope_change:
        data["period"] = np.tile(np.where(is_late, "after", "before"), unit_count)
        options["experiment"] = "period"
    return data, options


def build_scenario_workload(name):
    def build_case(seed):
        generators = (np.random.default_rng([seed, index]) for index in range(TABLE_COUNT))
        return [simulate_scenario(SCENARIOS[name], rng) for rng in generators]

    def compute_metrics(_, results):
        links = [{link for link in get_links(r) if link[0] != link[1]} for r in results]
        return {
            "tables with a false link": sum(bool(link_set - {TRUE_LINK}) for link_set in links),
            "with no warning": sum(
                bool(link_set - {TRUE_LINK}) and not r.checks.warnings
                for link_set, r in zip(links, results)
            ),
            "tables with the true link": sum(TRUE_LINK in link_set for link_set in links),
            "tables with a term": sum(bool(r.fit.lag_matrix.removed_terms) for r in results),
        }

    implementation = Implementation(
        lambda cases: [eq.discover(data, **options) for data, options in cases]
    )
    return Workload(
        f"components, {name}",
        build_case,
        {EQUICLASS_LABEL: implementation},
        compute_metrics,
        seed_count=5,
    )


def build_change_workload(name):
    def build_case(seed):
        return [simulate_changes(name, [seed, index]) for index in range(TABLE_COUNT)]

    def compute_metrics(cases, results):
        pairs = list(zip(cases, (result.changes for result in results)))
        return {
            "tables in which all intervals cover": sum(
                all(map(case.covers_true_value, changes.estimates)) for case, changes in pairs
            ),
            "tables with all changes": sum(
                {(c.variable, c.kind, c.parent) for c in changes} >= case.changes.keys()
                for case, changes in pairs
            ),
        }

    implementation = Implementation(
        lambda cases: [eq.discover(case.data, **case.options) for case in cases]
    )
    return Workload(
        f"changes, {name}", build_case, {EQUICLASS_LABEL: implementation}, compute_metrics
    )


def load_real_series(directory, name, _):
    read_csv = import_module("pandas").read_csv
    frame = read_csv(next(directory.glob(f"{name}.csv*")))
    edges = read_csv(directory / f"{name}.edges.csv").to_numpy().tolist()
    return frame.rename(columns={frame.columns[0]: "time"}), set(map(frozenset, edges))


def score_against_true_pairs(case, links):
    return {"pair F1": compute_f1({frozenset((a, b)) for a, b, _ in links if a != b}, case[1])}


WORKLOADS = [
    build_simulated_workload(10, 500, seed_count=20),
    build_simulated_workload(40, 1000),
    build_simulated_workload(10, 100, 10, seed_count=20),
    *map(build_undeclared_workload, NULL_PROCESSES),
    *map(build_scenario_workload, SCENARIOS),
    *map(build_change_workload, CHANGE_SCENARIOS),
]
EXTRA_WORKLOADS = [build_simulated_workload(200, 5000, implementations=EQUICLASS_IMPLEMENTATION)]
if root := os.environ.get("EQUICLASS_DATA"):
    WORKLOADS += [
        Workload(
            name,
            partial(load_real_series, Path(root, "series"), name),
            EQUICLASS_IMPLEMENTATION if name == "flood" else IMPLEMENTATIONS,
            score_against_true_pairs,
        )
        for name in ("danube", "flood", "storm", "web")
    ]
