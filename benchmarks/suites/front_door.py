"""Coverage and width of ratios, contrasts and curves that only the front door identifies.

Each table has 1,000 rows. The oracle fits the true equations, and its width is 3.92 times its
standard deviation. For a curve, the metrics are means over the doses.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload

GRAPH = "C -> X -> M -> Y; C -> M; C -> Y; X <-> Y"
ROW_COUNT, POPULATION_ROW_COUNT, ORACLE_SEED_COUNT, DOSES = 1000, 400_000, 500, (0, 1)


class Scenario(NamedTuple):
    """A data model. `option` is "ratio", "odds_ratio", "contrast" or "curve"."""

    option: str
    is_binary_cause: bool = False
    curvature: float = 0.0

    @property
    def is_binary_outcome(self):
        return "ratio" in self.option


def simulate_table(scenario, seed, row_count=ROW_COUNT, dose=None):
    """Return a table, in which the mediator responds to `dose` if that is given.

    The unmeasured confounder is the part of X that C does not explain.
    """
    rng = np.random.default_rng(seed)
    c, u, m_noise, y_noise = rng.normal(size=(4, row_count))
    x = (0.5 * c + u > 0) * 1.0 if scenario.is_binary_cause else 0.5 * c + u
    m = 0.8 * (x if dose is None else dose) + 0.4 * c + m_noise
    y = -0.5 + 0.7 * m + scenario.curvature * m**2 + 0.6 * c - 0.8 * (x - 0.5 * c)
    y = (rng.random(row_count) < expit(y)) * 1.0 if scenario.is_binary_outcome else y + y_noise
    return {"C": c, "X": x, "M": m, "Y": y}


def compute_estimands(scenario, means):
    if scenario.option == "curve":
        return np.array(means)
    return np.diff({"ratio": np.log, "odds_ratio": logit}.get(scenario.option, np.array)(means))


def estimate_by_oracle(scenario, table):
    c, x, m, y = (table[name] for name in "CXMY")
    inverse_link = expit if scenario.is_binary_outcome else np.positive

    def build_terms(m):
        return np.array([np.ones_like(m), m, c, x, m**2][: 5 if scenario.curvature else 4])

    terms = build_terms(m)
    slopes = np.zeros(len(terms))
    for _ in range(6):
        means = inverse_link(slopes @ terms)
        variances = means * (1 - means) if scenario.is_binary_outcome else 1.0
        slopes += np.linalg.solve(terms * variances @ terms.T, terms @ (y - means))
    m_slope = np.linalg.lstsq(terms[[3, 2, 0]].T, m)[0][0]
    means = [inverse_link(slopes @ build_terms(m + m_slope * (d - x))).mean() for d in DOSES]
    return compute_estimands(scenario, means)


@cache
def compute_oracle(scenario):
    """Return the true values and the oracle's widths."""
    means = [simulate_table(scenario, 10**7, POPULATION_ROW_COUNT, d)["Y"].mean() for d in DOSES]
    tables = (simulate_table(scenario, seed) for seed in range(ORACLE_SEED_COUNT))
    estimates = [estimate_by_oracle(scenario, table) for table in tables]
    return compute_estimands(scenario, means), 3.92 * np.std(estimates, 0)


def estimate_intervals(scenario, table):
    if scenario.option == "curve":
        curve = eq.estimate_dose_response(GRAPH, table, "X", "Y", doses=DOSES)
        return np.array([curve.low, curve.high])
    options = {scenario.option: True} | {"contrast": DOSES}
    interval = eq.effect(GRAPH, table, "X", "Y", **options).interval
    return np.log(interval) if scenario.is_binary_outcome else np.array(interval)


def compute_metrics(scenario, _, intervals):
    (low, high), (expected, widths) = intervals, compute_oracle(scenario)
    return {
        "covered": np.mean((low <= expected) & (expected <= high)),
        "width / oracle": np.mean((high - low) / widths),
    }


SCENARIOS = {
    "risk ratio, binary cause": Scenario("ratio", is_binary_cause=True),
    "odds ratio, numeric cause": Scenario("odds_ratio"),
    "contrast, quadratic": Scenario("contrast", curvature=0.3),
    "curve, quadratic": Scenario("curve", curvature=0.3),
}
WORKLOADS = [
    Workload(
        name,
        partial(simulate_table, scenario),
        {EQUICLASS_LABEL: Implementation(partial(estimate_intervals, scenario))},
        partial(compute_metrics, scenario),
        seed_count=200,
    )
    for name, scenario in SCENARIOS.items()
]
