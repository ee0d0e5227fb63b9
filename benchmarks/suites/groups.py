"""Grouped data: recovery against baselines, error rates, and scale."""

from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import combinations

import numpy as np

import equiclass as eq
from benchmarks.suites.earned import REAL_TABLE_LOADERS
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload
from equiclass.simulate import (
    Simulation,
    de_finetti_binary,
    de_finetti_pair,
    random_dag,
    simulate_groups,
)
from equiclass.simulate.independent import iter_families, sample_weight

PAIR = eq.Graph.parse("X -> Y")


def simulate_random_grouped(node_count, group_count, rows_per_group, seed):
    return simulate_groups(random_dag(node_count, 3, seed), group_count, rows_per_group, seed=seed)


def build_matrix(case):
    return np.column_stack([column for name, column in case.data.items() if name != "group"])


def split_by_group(case):
    return np.split(build_matrix(case), case.data["group"][-1] + 1)


def centre_groups(case):
    return np.vstack([group_rows - group_rows.mean(0) for group_rows in split_by_group(case)])


def run_cd_nod(case):
    cdnod = import_module("causallearn.search.ConstraintBased.CDNOD").cdnod
    result = cdnod(
        build_matrix(case), case.data["group"][:, None], 0.05, "fisherz", show_progress=False
    )
    return result.G.graph[:-1, :-1] == -1


def evaluate_recovery(case, result):
    """Return recovery metrics. A baseline's undirected edge counts as half an error."""
    truth = case.dag
    if isinstance(result, np.ndarray):
        directed_edges = {(f"X{i}", f"X{j}") for i, j in np.argwhere(result)}
        mismatched_pairs = {frozenset(edge) for edge in directed_edges ^ truth.directed}
        undirected_pairs = {
            frozenset(edge) for edge in truth.directed if {edge, edge[::-1]} <= directed_edges
        }
        return {"SHD": len(mismatched_pairs) - len(undirected_pairs) / 2}
    earned, reversible_edges = result.graph.directed, eq.EquivalenceClass.of(truth).graph.undirected
    return {
        "SHD": eq.compare(result.best_dag, truth).shd,
        "earned": len(earned),
        "incorrect": len(earned - truth.directed),
        "reversible": len(reversible_edges),
        "reversible oriented": sum(tuple(sorted(edge)) in reversible_edges for edge in earned),
    }


def build_tail_matrix(case, result):
    marks = np.zeros((len(case.dag.nodes),) * 2, bool)
    for a, b, edge_type in result.graph.edges:
        marks[int(a[1:]), int(b[1:])], marks[int(b[1:]), int(a[1:])] = True, edge_type != "directed"
    return marks


GROUPED_METHODS = {
    EQUICLASS_LABEL: Implementation(lambda case: eq.discover(case.data, group="group"))
}
BASELINE_METHODS = {
    "pooled rows": Implementation(
        partial(eq.discover, model="gaussian"), build_matrix, build_tail_matrix
    ),
    "centred groups": Implementation(
        partial(eq.discover, model="gaussian"), centre_groups, build_tail_matrix
    ),
    "causal-learn CD-NOD": Implementation(run_cd_nod),
    "GnIES": Implementation(
        lambda groups: import_module("gnies").fit(groups)[1] != 0, split_by_group
    ),
}
PAIRWISE_METHODS = {
    EQUICLASS_LABEL: Implementation(lambda case: eq.direction(case.data, "X", "Y", "group"))
}


def evaluate_forced_choice(case, pair):
    truth = min(case.dag.directed, default=None)
    return {
        "correct guess": pair.best_guess == truth,
        "incorrect arrow": pair.arrow not in (None, truth),
    }


def sample_noise(rng, row_count, seed):
    shape = (2, row_count)
    noise = [rng.normal(size=shape), rng.exponential(size=shape), rng.standard_t(3, shape) / 3**0.5]
    return noise[seed % 3]


def simulate_unidentifiable_pair(scenario, seed):
    """Simulate X -> Y under `scenario`. `seed` cycles through table sizes and noise types."""
    rng = np.random.default_rng(seed)
    group_count, rows_per_group = [(20, 10), (50, 20), (200, 2), (100, 30)][seed % 4]
    group_codes = np.arange(group_count).repeat(rows_per_group)
    intercepts = rng.normal(size=(2, group_count))[:, group_codes]
    errors = sample_noise(rng, len(group_codes), seed)
    if scenario != "no random effects":
        errors += intercepts
    if scenario == "shuffled labels":
        errors *= np.exp(rng.normal(0, 0.5, (2, group_count)))[:, group_codes]
        group_codes = rng.permutation(group_codes)
    x, y = errors[0], 0.8 * errors[0] + errors[1]
    return Simulation({"X": x / x.std(), "Y": y / y.std(), "group": group_codes}, PAIR)


UNEQUAL_GROUP_SIZES = {
    "log-normal sizes": np.ceil(np.random.default_rng(0).lognormal(1.5, 1.3, 100)).astype(int),
    "Zipf sizes": np.maximum(1500 // np.arange(1, 301) ** 1.2, 1).astype(int),
    "one large group and pairs": np.r_[3000, [2] * 300],
    "one large group and single rows": np.r_[3000, [1] * 2000],
}


def simulate_misspecified(node_count, sizes, violation, seed):
    """Simulate groups of the given `sizes`, with one `violation` of the linear model."""
    rng, dag = np.random.default_rng(seed), random_dag(node_count, 2, seed)
    group_codes, causes, data = np.arange(len(sizes)).repeat(sizes), {}, {}
    nonlinearities = [
        lambda x: np.tanh(2 * x),
        lambda x: np.sin(1.5 * x) + x / 2,
        lambda x: abs(x) + x / 2,
    ]

    def sample_random_effect(scale):
        return rng.normal(0, scale, len(sizes))[group_codes]

    for node, parents in iter_families(dag):
        noise = rng.standard_t(3 if violation == "heavy tails" else 1000, len(group_codes))
        y = sample_random_effect(0.7) + noise / noise.std() * np.exp(sample_random_effect(0.3))
        for x in map(causes.get, parents):
            term = nonlinearities[rng.integers(3)](x) if violation == "nonlinearity" else x
            slope = rng.choice([-1, 1]) * rng.uniform(0.5, 1.2) * (1 + sample_random_effect(0.3))
            y += slope * term / term.std()
        causes[node] = data[node] = (y - y.mean()) / y.std()
        if rng.random() < 0.6:
            continue
        if violation == "skew":
            data[node] = np.exp(data[node])
        elif violation == "missing values":
            data[node] = np.where(rng.random(len(y)) < 0.1, np.nan, y)
        elif violation == "categories":
            codes = np.digitize(y, np.quantile(y, [[0.5], [0.8], [0.3, 0.7]][rng.integers(3)]))
            causes[node], data[node] = (codes - codes.mean()) / codes.std(), codes.astype(str)
    return Simulation(data | {"group": group_codes}, dag)


def simulate_low_heterogeneity(group_count, rows_per_group, seed):
    """Simulate 25 variables of mean degree 2.4, with small random effects.

    Standard deviations are 0.3 to 1.5 for intercepts, 0.2 for slopes and 0.3 for log noise.
    """
    rng, dag, data = np.random.default_rng([seed, 15]), random_dag(25, 2.4, seed), {}
    group_codes = rng.permutation(group_count).repeat(rows_per_group)

    def sample_random_effect(scale):
        return rng.normal(0, scale, group_count)[group_codes]

    for node, parents in iter_families(dag):
        y = sample_random_effect(rng.uniform(0.3, 1.5))
        y += rng.normal(size=len(group_codes)) * np.exp(sample_random_effect(0.3))
        y += sum(
            (sample_weight(rng) + sample_random_effect(0.2)) * data[parent] for parent in parents
        )
        data[node] = (y - y.mean()) / y.std()
    return Simulation(data | {"group": group_codes}, dag)


def evaluate_reversible_edges(case, result):
    reversible_edges = eq.EquivalenceClass.of(case.dag).graph.undirected
    earned = {edge for edge in result.graph.directed if tuple(sorted(edge)) in reversible_edges}
    false_count = len(earned - case.dag.directed)
    return evaluate_recovery(case, result) | {"reversible misoriented": false_count}


def simulate_high_cardinality(level_count, seed):
    rng, group_codes = np.random.default_rng(seed), np.arange(100).repeat(30)
    logits = rng.normal(0, 0.7, (100, level_count))[group_codes]
    codes = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    x, y, z = rng.normal(size=(3, level_count))[:, codes] + rng.normal(size=(3, len(group_codes)))
    x, y, z = [x, y, z] + rng.normal(0, 0.7, (3, 100))[:, group_codes]
    data = {"C": np.char.add("c", codes.astype(str)), "X": x, "Y": y, "Z": z + 0.7 * x}
    return Simulation(data | {"group": group_codes}, eq.Graph.parse("Y <- C -> X -> Z <- C"))


def evaluate_skeleton(case, result):
    edges, truth = (set(map(frozenset, dag.directed)) for dag in (result.best_dag, case.dag))
    counts = {
        "edges": len(truth),
        "false positives": len(edges - truth),
        "false negatives": len(truth - edges),
    }
    return counts | evaluate_recovery(case, result)


def simulate_unbalanced_pair(sizes, has_random_intercepts, seed):
    """Simulate X -> Y with no random effects, or with symmetric random intercepts."""
    rng, group_codes = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    errors = sample_noise(rng, len(group_codes), seed)
    if has_random_intercepts:
        errors += rng.normal(size=(2, len(sizes)))[:, group_codes]
    x, y = errors
    return Simulation({"X": x, "Y": 0.8 * x + y, "group": group_codes}, PAIR)


def evaluate_error_rates(case, pair):
    return {"type I error": pair.p_value("X", "Y") < 0.05, "any arrow": pair.arrow is not None}


def simulate_multilevel(design, seed):
    """Simulate 10 variables of mean degree 2. About a third of the roots are traits of a level."""
    rng, dag, rows = np.random.default_rng([seed, 16]), random_dag(10, 2, seed), np.arange(2400)
    levels = {"group": rows // 40, "second": rows % 40 if design == "crossed" else rows // 10}
    data = {}
    for node, parents in iter_families(dag):
        effects = [rng.normal(size=codes.max() + 1)[codes] for codes in levels.values()]
        y = rng.uniform(0, 1.2, 2) @ effects + rng.normal(size=len(rows))
        if not parents and rng.random() < 1 / 3:
            y = effects[1]
        y = y + sum(sample_weight(rng) * data[parent] for parent in parents)
        data[node] = (y - y.mean()) / y.std()
    if design == "undeclared":
        del levels["second"]
    return Simulation(data | levels, dag)


def discover_multilevel(case):
    return eq.discover(case.data, group=[name for name in case.data if name not in case.dag.nodes])


WORKLOADS = [
    *(
        Workload(
            f"two levels, {design}",
            partial(simulate_multilevel, design),
            {EQUICLASS_LABEL: Implementation(discover_multilevel)},
            evaluate_skeleton,
            seed_count=10,
        )
        for design in ("nested", "crossed", "undeclared")
    ),
    *(
        Workload(
            f"20 variables, {group_count} groups of {rows_per_group}",
            partial(simulate_random_grouped, 20, group_count, rows_per_group),
            GROUPED_METHODS,
            evaluate_reversible_edges,
            seed_count=6,
        )
        for group_count, rows_per_group in [(50, 20), (500, 2)]
    ),
    *(
        Workload(
            f"low heterogeneity, {group_count} groups of {rows_per_group}",
            partial(simulate_low_heterogeneity, group_count, rows_per_group),
            GROUPED_METHODS,
            evaluate_reversible_edges,
            seed_count=6,
        )
        for group_count, rows_per_group in [(60, 15), (400, 3)]
    ),
    Workload(
        "scale: 100 variables, 1,000 groups of 20",
        partial(simulate_random_grouped, 100, 1000, 20),
        GROUPED_METHODS,
        evaluate_recovery,
        seed_count=2,
        is_timed=True,
    ),
    Workload(
        "published pairs, 100 groups",
        partial(de_finetti_pair, 100),
        PAIRWISE_METHODS,
        evaluate_forced_choice,
        seed_count=400,
    ),
    Workload(
        "published binary triples, 500 groups",
        partial(de_finetti_binary, 500),
        GROUPED_METHODS,
        lambda case, result: {"exact": result.best_dag == case.dag},
        seed_count=100,
    ),
    *(
        Workload(
            f"errors: {scenario}",
            partial(simulate_unidentifiable_pair, scenario),
            PAIRWISE_METHODS,
            evaluate_error_rates,
            seed_count=120,
        )
        for scenario in ("no random effects", "shuffled labels", "symmetric intercepts")
    ),
]
EXTRA_WORKLOADS = [
    *(
        Workload(
            f"with baselines: {node_count} variables, {group_count} groups of {rows_per_group}",
            partial(simulate_random_grouped, node_count, group_count, rows_per_group),
            GROUPED_METHODS | BASELINE_METHODS,
            evaluate_recovery,
            seed_count=3,
        )
        for node_count in (20, 100)
        for group_count, rows_per_group in [(50, 20), (500, 2)]
    ),
    *(
        Workload(
            f"scale: a pair, {group_count:,} groups of {rows_per_group:,}",
            partial(simulate_groups, PAIR, group_count, rows_per_group, None),
            PAIRWISE_METHODS,
            evaluate_forced_choice,
            seed_count=2,
            is_timed=True,
        )
        for group_count, rows_per_group in [(1000, 1000), (50_000, 20), (500_000, 2)]
    ),
    *(
        Workload(
            f"errors: all mechanisms vary, {group_count} groups of {rows_per_group}",
            partial(simulate_groups, PAIR, group_count, rows_per_group, None),
            PAIRWISE_METHODS,
            evaluate_error_rates,
            seed_count=400,
        )
        for group_count, rows_per_group in [(20, 10), (50, 20), (500, 2)]
    ),
    *(
        Workload(
            f"errors: {name}, {scenario}",
            partial(simulate_unbalanced_pair, sizes, has_random_intercepts),
            PAIRWISE_METHODS,
            evaluate_error_rates,
            seed_count=150,
        )
        for name, sizes in list(UNEQUAL_GROUP_SIZES.items())[:3]
        for scenario, has_random_intercepts in [
            ("no random effects", False),
            ("symmetric intercepts", True),
        ]
    ),
    *(
        Workload(
            f"misspecified: {name}",
            simulate_case,
            GROUPED_METHODS,
            evaluate_skeleton,
            seed_count=10,
        )
        for name, simulate_case in [
            *(
                (
                    f"{violation}, {group_count} groups of {rows_per_group}",
                    partial(simulate_misspecified, 8, [rows_per_group] * group_count, violation),
                )
                for violation in (
                    "nonlinearity",
                    "skew",
                    "heavy tails",
                    "categories",
                    "missing values",
                )
                for group_count, rows_per_group in [(100, 20), (200, 200)]
            ),
            *(
                (name, partial(simulate_misspecified, 8, sizes, "heavy tails"))
                for name, sizes in UNEQUAL_GROUP_SIZES.items()
            ),
            ("a cause with 25 levels", partial(simulate_high_cardinality, 25)),
        ]
    ),
    Workload(
        "scale: 20 variables, a group of 100,000 and 5,000 pairs",
        partial(simulate_misspecified, 20, np.r_[100_000, [2] * 5000], None),
        GROUPED_METHODS,
        evaluate_skeleton,
        is_timed=True,
    ),
]


def orient_cross_tier_pairs(tables):
    """Return each pair's result and true direction, skipping group-level columns."""
    results = []
    for dataset in (table for table in tables if table.group):
        for x, y in combinations(dataset.frame.columns.drop(dataset.group), 2):
            if sign := np.sign(dataset.get_time_sign(x, y) - dataset.get_time_sign(y, x)):
                with suppress(eq.InputError):
                    pair = eq.direction(dataset.frame, x, y, dataset.group)
                    results.append((pair, (x, y) if sign > 0 else (y, x)))
    return results


def evaluate_pairs(_, results):
    dependent = [(pair, truth) for pair, truth in results if pair.verdict != "independent"]
    return {
        "dependent": len(dependent),
        "oriented": sum(pair.arrow is not None for pair, _ in dependent),
        "misoriented": sum(pair.arrow == truth[::-1] for pair, truth in dependent),
        "correct guess": sum(pair.best_guess == truth for pair, truth in dependent),
    }


WORKLOADS += [
    Workload(
        f"{name}, pairs across tiers",
        load_tables,
        {EQUICLASS_LABEL: Implementation(orient_cross_tier_pairs)},
        evaluate_pairs,
    )
    for name, load_tables in REAL_TABLE_LOADERS.items()
]
