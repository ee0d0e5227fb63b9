"""Effect estimates from discovered graphs, against simulations and randomised trials.

Targets: 93% coverage in each simulation, with a mean width of 0.35 on continuous data; 14 of the 15
trial contrasts covered under any background knowledge, at 1.2 times the unadjusted width if
randomisation is declared; about 3.4 kg in NHEFS; one effect in under 50 ms. Real tables are read
from the directory EQUICLASS_DATA.
"""

import json
import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import equiclass as eq
from benchmarks.cases import build_missingness_transform, simulate_case
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.simulate import random_dag
from equiclass.simulate.independent import iter_families

ROW_COUNT, GROUP_SIZE, FINITE_DIFFERENCE_STEP = 1000, 20, 0.2


class StructuralModel(NamedTuple):
    """A linear structural model with `weights` from N(0, 0.4²).

    Each of `binary_nodes` is the sign of its linear predictor plus noise.
    """

    dag: eq.Graph
    weights: dict
    binary_nodes: set

    def simulate_columns(self, noise, cause=None, intervene=None):
        columns = {}
        for node, parents in iter_families(self.dag):
            total = noise[node] + sum(self.weights[p, node] * columns[p] for p in parents)
            columns[node] = np.sign(total) if node in self.binary_nodes else total
            if node == cause:
                columns[node] = intervene(columns[node])
        return columns

    def compute_true_effects(self, noise, cause):
        """Return the interventional effect of `cause` on each node.

        The contrast is from -1 to 1 for a binary cause, and per unit otherwise.
        """
        if cause in self.binary_nodes:
            low, high = (
                self.simulate_columns(noise, cause, lambda x, value=value: 0 * x + value)
                for value in (-1, 1)
            )
            return {node: (high[node] - low[node]).mean() for node in high}
        low, high = (
            self.simulate_columns(noise, cause, lambda x, shift=shift: x + shift)
            for shift in (-FINITE_DIFFERENCE_STEP, FINITE_DIFFERENCE_STEP)
        )
        return {
            node: (high[node] - low[node]).mean() / (2 * FINITE_DIFFERENCE_STEP) for node in high
        }


def simulate_effect_case(kind, seed):
    """Return the data, the options and the true effect of each pair with a causal path."""
    rng, dag = np.random.default_rng(seed), random_dag(8, 2.5, seed)
    weights = {edge: rng.normal(0, 0.4) for edge in sorted(dag.directed)}
    model = StructuralModel(dag, weights, set(dag.nodes[::2] if kind == "mixed" else ()))
    noise, group = rng.normal(size=(8, ROW_COUNT)), np.arange(ROW_COUNT) // GROUP_SIZE
    if kind == "grouped":
        noise += rng.normal(0, 0.7, (8, ROW_COUNT // GROUP_SIZE))[:, group]
    data = model.simulate_columns(dict(zip(dag.nodes, noise)))
    scales = {node: 2 if node in model.binary_nodes else data[node].std() for node in data}
    data = {n: data[n] > 0 if n in model.binary_nodes else data[n] / scales[n] for n in dag.nodes}
    population_size = 100_000 if model.binary_nodes else 1
    population_noise = dict(zip(dag.nodes, rng.normal(size=(8, population_size))))
    true_effects = {}
    for cause in dag.nodes:
        cause_scale = 1 if cause in model.binary_nodes else scales[cause]
        for node, effect in model.compute_true_effects(population_noise, cause).items():
            if node != cause and effect:
                true_effects[cause, node] = effect * cause_scale / scales[node]
    if kind == "incomplete":
        data = {
            node: build_missingness_transform(0.1)(column, rng) for node, column in data.items()
        }
    if kind == "grouped":
        return data | {"group": group}, {"group": "group"}, true_effects
    return data, {}, true_effects


def simulate_effect_cases(kind, seed):
    return [simulate_effect_case(kind, 20 * seed + table_index) for table_index in range(20)]


def estimate_effects(cases):
    results = (eq.discover(data, **options) for data, options, _ in cases)
    return [result.effect(*pair) for result, case in zip(results, cases) for pair in case[2]]


def compute_coverage(cases, effects):
    true_effects = np.array([true_effect for case in cases for true_effect in case[2].values()])
    low, high = np.array([effect.interval for effect in effects]).T
    is_covered = (low <= true_effects) & (true_effects <= high)
    is_identified = np.array([effect.identified for effect in effects])
    return {
        "coverage": is_covered.mean(),
        "width": (high - low).mean(),
        "identified": is_identified.mean(),
        "coverage if identified": is_covered[is_identified].mean(),
        "zero width": (high == low).mean(),
    }


def discover_real_table(directory, name, knowledge):
    """Run discovery on table `name`; `knowledge` maps its tiers.json entry to constraints."""
    metadata = next(
        t for t in json.loads((directory / "tiers.json").read_text()) if t["name"] == name
    )
    return eq.discover(
        directory / f"{name}.csv.gz", group=metadata["group"], knowledge=knowledge(metadata)
    )


def estimate_trial_effects(directory, knowledge, trials):
    """Return (trial, effect) for each of `trials` that does not raise `InputError`."""
    get_result, estimates = cache(partial(discover_real_table, directory, knowledge=knowledge)), []
    for trial in trials:
        with suppress(eq.InputError):
            pair, result = (trial["treatment"], trial["outcome"]), get_result(trial["name"])
            estimates.append((trial, result.effect(*pair, contrast=trial["contrast"])))
    return estimates


def compute_trial_agreement(requested_trials, estimates):
    trials, effects = zip(*estimates)
    low, high = np.array([effect.interval for effect in effects]).T
    unadjusted, standard_errors = np.array(
        [(trial["difference"], trial["se"]) for trial in trials]
    ).T
    relative_widths = (high - low) / (2 * 1.96 * standard_errors)
    return {
        "covered": ((low <= unadjusted) & (unadjusted <= high)).sum(),
        "refused": len(requested_trials) - len(estimates),
        "identified": sum(effect.identified for effect in effects),
        "zero width": (low == high).sum(),
        "median relative width": np.median(relative_widths),
        "maximum relative width": relative_widths.max(),
    }


def build_nhefs_knowledge(metadata):
    """Return tiers in which `qsmk` precedes the other variables of its original tier."""
    tiers = []
    for tier in metadata["tiers"]:
        tiers += [["qsmk"], sorted({*tier} - {"qsmk"})] if "qsmk" in tier else [tier]
    return {"tiers": tiers}


def prepare_effect_query(case):
    """Return the result and an edge out of a node of maximum degree.

    That node has the largest number of possible parent sets.
    """
    dag = case.dag
    edge = max(sorted(dag.directed), key=lambda a: len(dag.parents(a[0]) | dag.children(a[0])))
    return eq.discover(case.matrix), edge


KNOWLEDGE_BUILDERS = {
    "nothing": lambda metadata: None,
    "the tiers": lambda metadata: {"tiers": metadata["tiers"]},
    "randomised": lambda metadata: {"randomised": metadata["randomised"]},
    "both": lambda metadata: {part: metadata[part] for part in ("tiers", "randomised")},
}
WORKLOADS = [
    Workload(
        f"coverage, 20 {kind} tables, 8 / 2.5 / 1,000",
        partial(simulate_effect_cases, kind),
        {EQUICLASS_LABEL: Implementation(estimate_effects)},
        compute_coverage,
    )
    for kind in ("continuous", "mixed", "grouped", "incomplete")
]
WORKLOADS.append(
    Workload(
        "one effect, 100 / 4 / 5,000",
        partial(simulate_case, 100, 4, 5000, "continuous"),
        {
            EQUICLASS_LABEL: Implementation(
                lambda prepared: prepared[0].effect(*prepared[1]), prepare_effect_query
            )
        },
        seed_count=5,
        is_timed=True,
    )
)
if root := os.environ.get("EQUICLASS_DATA"):
    DATA_DIRECTORY = Path(root, "tiers")
    WORKLOADS += [
        Workload(
            f"trials, told {knowledge_name}",
            lambda _: json.loads((DATA_DIRECTORY / "trials.json").read_text()),
            {
                EQUICLASS_LABEL: Implementation(
                    partial(estimate_trial_effects, DATA_DIRECTORY, knowledge)
                )
            },
            compute_trial_agreement,
        )
        for knowledge_name, knowledge in KNOWLEDGE_BUILDERS.items()
    ]
    WORKLOADS.append(
        Workload(
            "NHEFS, quitting smoking on weight",
            lambda _: discover_real_table(DATA_DIRECTORY, "nhefs", build_nhefs_knowledge),
            {EQUICLASS_LABEL: Implementation(lambda result: result.effect("qsmk", "wt82"))},
            lambda _, effect: dict(zip(("kg", "low", "high"), (effect.mean, *effect.interval))),
        )
    )
