"""Coverage and width for numeric causes, ratios, subgroups and weights, against an oracle.

The oracle fits the true regression model, and averages its predictions over the rows. For a curve
or for subgroups, the metrics are means over the doses or subgroups.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload

GRAPH = "A -> X -> Y; A -> Y; B -> X; B -> Y; C -> X; C -> Y"
ROW_COUNT, POPULATION_ROW_COUNT, DOSES = 1000, 400_000, (-1.0, 0.0, 1.0)
EXTRA_TERMS = {
    "linear": lambda x, a: [],
    "quadratic": lambda x, a: [0.3 * x**2],
    "saturating": lambda x, a: [np.tanh(2 * x)],
    "modified": lambda x, a: [0.3 * x * a],
    "weakly curved": lambda x, a: [0.3 * x * a, 0.03 * x * a**2],
    "threshold": lambda x, a: [0.4 * x * (a > 0)],
}
TRANSFORMS = {"ratio": np.log, "odds_ratio": logit}


class Scenario(NamedTuple):
    """A data model, and the `options` of the effect. Without options, a curve is estimated."""

    response: str
    options: dict | None
    is_binary_outcome: bool = False
    is_binary_cause: bool = False
    is_weighted: bool = False
    is_grouped: bool = False
    has_missing_values: bool = False
    knowledge: dict | None = None
    """If not None, the graph is discovered with this knowledge."""

    def build_terms(self, x, data):
        """Return the terms whose sum is the outcome's linear predictor."""
        a, b, c = (data[name] for name in "ABC")
        x = x + np.zeros_like(a)
        terms = [np.full_like(a, -0.5), 0.5 * x, 0.6 * a, 0.3 * b**2, 0.5 * c]
        return np.array([*terms, *EXTRA_TERMS[self.response](x, a)])

    @property
    def inverse_link(self) -> Callable:
        return expit if self.is_binary_outcome else np.positive


def simulate_rows(scenario, seed, row_count):
    rng = np.random.default_rng(seed)
    a, b, u, v = rng.normal(size=(4, row_count))
    data = {"A": a, "B": b, "C": rng.integers(2, size=row_count).astype(float)}
    x = 0.5 * a + 0.2 * (b**2 - 1) + 0.5 * (data["C"] - 0.5) + u
    data["X"] = (x > 0).astype(float) if scenario.is_binary_cause else x
    mean = scenario.inverse_link(scenario.build_terms(data["X"], data).sum(0))
    data["Y"] = (rng.random(row_count) < mean) * 1.0 if scenario.is_binary_outcome else mean + v
    return data


def simulate_case(scenario, seed):
    rng = np.random.default_rng([seed, 1])
    data = simulate_rows(scenario, seed, ROW_COUNT * (2 if scenario.is_weighted else 1))
    if scenario.is_weighted:  # selection depends on the outcome and on the modifier
        data["w"] = 1 / (0.15 + 0.7 * expit(data["Y"] + data["A"]))
        is_sampled = rng.random(len(data["w"])) < 1 / data["w"]
        data = {name: values[is_sampled] for name, values in data.items()}
    if scenario.is_grouped:
        data["group"] = np.arange(ROW_COUNT) // 10
        data["Y"] = data["Y"] + 0.5 * rng.normal(size=ROW_COUNT // 10)[data["group"]]
    if scenario.has_missing_values:
        for name in "AY":
            is_missing = rng.random(ROW_COUNT) < 0.2 * expit(data["X"])
            data[name] = np.where(is_missing, np.nan, data[name])
    return data


def list_targets(scenario, data):
    """Return the row mask, the values of the cause and their signs, for each reported quantity."""
    options, x, rows = scenario.options, data["X"], np.ones(len(data["X"]), bool)
    if options is None:
        return [(rows, [dose], [1]) for dose in DOSES]
    if "within" in options:
        tertiles = np.searchsorted(np.quantile(data["A"], [1 / 3, 2 / 3]), data["A"])
        return [(tertiles == index, [0, 1], [-1, 1]) for index in range(3)]
    if "contrast" in options:
        return [(rows, options["contrast"], [-1, 1])]
    unit = x.std() if options.get("per_sd") else 1
    return [(rows, [x - 0.01, x + 0.01], np.array([-50, 50]) * unit)]


def compute_functional(scenario, data, coefficients, target):
    """Return the target's value, and each row's influence on it at fixed `coefficients`."""
    rows, doses, signs = target
    weights = rows * data.get("w", 1.0)
    weights /= weights.sum()
    transform = next((f for k, f in TRANSFORMS.items() if k in (scenario.options or ())), None)
    transform, value, influence = transform or np.positive, 0.0, 0.0
    for dose, sign in zip(doses, signs):
        predictions = scenario.inverse_link(coefficients @ scenario.build_terms(dose, data))
        mean = weights @ predictions
        value += sign * transform(mean)
        derivative = (transform(mean + 1e-6) - transform(mean)) / 1e-6
        influence += sign * derivative * weights * (predictions - mean)
    return value, influence


def compute_oracle_widths(scenario, data):
    """Return the widths of sandwich intervals from the true model, on the complete rows."""
    is_complete = ~np.isnan(data["A"] + data["Y"])
    data = {name: values[is_complete] for name, values in data.items()}
    terms, weights = scenario.build_terms(data["X"], data), data.get("w", 1.0)
    coefficients = np.zeros(len(terms))
    for _ in range(8):
        mean = scenario.inverse_link(coefficients @ terms)
        variances = mean * (1 - mean) if scenario.is_binary_outcome else 1.0
        scores = terms * weights * (data["Y"] - mean)
        steps = np.linalg.solve(terms * weights * variances @ terms.T, scores)
        coefficients += steps.sum(1)
    widths = []
    for target in list_targets(scenario, data):
        value, influence = compute_functional(scenario, data, coefficients, target)
        shifted = coefficients + 1e-5 * np.eye(len(terms))
        values = np.array([compute_functional(scenario, data, c, target)[0] for c in shifted])
        influence = influence + (values - value) / 1e-5 @ steps
        if scenario.is_grouped:
            influence = np.bincount(data["group"], influence)
        widths.append(2 * 1.96 * np.linalg.norm(influence))
    return widths


@cache
def compute_true_values(name):
    scenario = SCENARIOS[name]
    data = simulate_rows(scenario, 10**7, POPULATION_ROW_COUNT)
    ones = np.ones(len(scenario.build_terms(0, data)))
    return [compute_functional(scenario, data, ones, t)[0] for t in list_targets(scenario, data)]


def estimate_intervals(scenario, data):
    design = {
        "weights": "w" if "w" in data else None,
        "group": "group" if "group" in data else None,
    }
    estimate_curve = partial(eq.estimate_dose_response, GRAPH, data, **design)
    estimate_effect = partial(eq.effect, GRAPH, data, **design)
    if scenario.knowledge is not None:
        result = eq.discover(data, knowledge=scenario.knowledge, threads=1)
        estimate_curve, estimate_effect = result.estimate_dose_response, result.effect
    if scenario.options is None:
        curve = estimate_curve("X", "Y", doses=DOSES)
        return np.array([curve.low, curve.high]), None
    options = scenario.options | ({"contrast": ("0", "1")} if scenario.is_binary_cause else {})
    effect = estimate_effect("X", "Y", **options)
    limits = np.array([item.interval for item in effect.subgroups.values() or [effect]]).T
    return np.log(limits) if effect.ratio else limits, effect.modification_p_value


def compute_metrics(name, data, output):
    ((low, high), p_value), truth = output, compute_true_values(name)
    metrics = {
        "covered": np.mean((low <= truth) & (truth <= high)),
        "width / oracle": np.mean((high - low) / compute_oracle_widths(SCENARIOS[name], data)),
    }
    return metrics if p_value is None else metrics | {"modification found": p_value < 0.05}


CONTRAST, BINARY_CONTRAST = {"contrast": (-1, 1)}, {"contrast": (0, 1)}
SCENARIOS = {
    "contrast, linear": Scenario("linear", CONTRAST),
    "contrast, saturating": Scenario("saturating", CONTRAST),
    "per standard deviation": Scenario("linear", {"per_sd": True}),
    "curve, quadratic": Scenario("quadratic", None),
    "curve, modified": Scenario("modified", None),
    "curve, groups": Scenario("quadratic", None, is_grouped=True),
    "risk ratio, contrast": Scenario("linear", CONTRAST | {"ratio": True}, True),
    "odds ratio per unit": Scenario("linear", {"odds_ratio": True}, True),
    "odds ratio, binary cause": Scenario(
        "linear", BINARY_CONTRAST | {"odds_ratio": True}, True, True
    ),
    "tertiles, modified": Scenario("modified", {"within": "A"}),
    "tertiles, not modified": Scenario("linear", {"within": "A"}),
    "tertiles, weakly curved": Scenario("weakly curved", {"within": "A"}),
    "tertiles, threshold": Scenario("threshold", {"within": "A"}),
    "tertiles, binary cause": Scenario("modified", {"within": "A"}, is_binary_cause=True),
    "weights, slope": Scenario("linear", {}, is_weighted=True),
    "weights, binary cause": Scenario("modified", BINARY_CONTRAST, False, True, True),
    "weights, curve": Scenario("quadratic", None, is_weighted=True),
    "curve, missing values": Scenario("quadratic", None, has_missing_values=True),
    "discovered, contrast": Scenario("linear", CONTRAST, knowledge={}),
    "discovered with tiers, curve": Scenario(
        "quadratic", None, knowledge={"tiers": [["A", "B", "C"], ["X"], ["Y"]]}
    ),
}
WORKLOADS = [
    Workload(
        name,
        partial(simulate_case, scenario),
        {EQUICLASS_LABEL: Implementation(partial(estimate_intervals, scenario))},
        partial(compute_metrics, name),
        seed_count=200,
    )
    for name, scenario in SCENARIOS.items()
]
