"""Coverage and width of effects on a censored time, under confounding, against an oracle.

The oracle fits the scenario's true piecewise exponential hazards by maximum likelihood, with no
missing value, and has a sandwich interval that is clustered by any groups.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload

GRAPH = "A -> X -> T; A -> T; B -> X; B -> T; C -> X; C -> T"
ROW_COUNT, POPULATION_ROW_COUNT, GROUP_SIZE, HORIZON = 1000, 400_000, 20, 1.0
SLOPES = np.array([[-0.7, -0.5, 0.6, 0.2, 0.4], [-1.0, 0.4, 0.5, 0.0, -0.3]])
"""The slopes of the log hazards of the event and of the competing event."""
OPTIONS = {"survival": {"T": "event"}}


class Scenario(NamedTuple):
    """An estimand, and the complications of the data."""

    restricted_mean: bool = False
    ratio: bool = False
    is_curve: bool = False
    is_discovered: bool = False
    is_grouped: bool = False
    has_missing_values: bool = False
    event_type_count: int = 1
    max_follow_up: float = 1.5 * HORIZON
    late_slope: float = 0.0
    """The change of the log hazard ratio of X after the horizon."""

    def predict_means(self, slopes, data):
        """Return each row's expected outcome at both levels of X."""
        rates = np.exp([slopes @ build_terms(x, data) for x in (0, 1)])
        total = rates.sum(1)
        risks = rates[:, 0] / total * (1 - np.exp(-total * HORIZON))
        return risks / total if self.restricted_mean else risks

    def compute_effect(self, means):
        reference, treatment = means
        if self.is_curve:
            return 1 - treatment
        return treatment / reference if self.ratio else treatment - reference


def simulate_covariates(rng, row_count):
    a, b = rng.normal(size=(2, row_count))
    return {"A": a, "B": b, "C": rng.integers(2, size=row_count)}


def build_terms(x, data):
    a, b, c = (data[name] for name in "ABC")
    return np.array([np.ones_like(a), x + 0 * a, a, b**2, c])


def simulate_case(scenario, seed):
    """Return the complete table, and the one that equiclass is given."""
    rng = np.random.default_rng(seed)
    data = simulate_covariates(rng, ROW_COUNT)
    a, b, c = data.values()
    x = (rng.random(ROW_COUNT) < expit(0.6 * a + 0.2 * (b**2 - 1) + 0.5 * (c - 0.5))).astype(int)
    quantiles = rng.exponential(size=(scenario.event_type_count, ROW_COUNT))
    if scenario.is_grouped:  # the rows of a group share their event-time quantile in part
        data["group"] = np.arange(ROW_COUNT) // GROUP_SIZE
        shared = rng.exponential(size=ROW_COUNT // GROUP_SIZE)[data["group"]]
        quantiles = np.minimum(quantiles / 0.9, shared / 0.1)
    times = quantiles / np.exp(SLOPES[: len(quantiles)] @ build_terms(x, data))
    times += np.maximum(times - HORIZON, 0) * np.expm1(-scenario.late_slope * x)
    end = rng.exponential(np.exp(1.2 - 0.5 * x - 0.5 * a - 0.3 * c))
    times = np.vstack([np.minimum(end, scenario.max_follow_up), times])
    data |= {"X": x, "T": times.min(0), "event": times.argmin(0)}
    is_missing = scenario.has_missing_values & (rng.random(ROW_COUNT) < 0.1 + 0.1 * c)
    return data, data | {"A": np.where(is_missing, np.nan, a)}


def fit_hazards(scenario, data, is_event):
    """Return the maximum likelihood slopes up to the horizon, and each row's influence on them."""
    terms, time, x = build_terms(data["X"], data), data["T"], data["X"]
    episodes = np.tile(terms, 2)
    if scenario.late_slope:
        episodes = np.vstack([episodes, np.r_[0 * x, x]])
    exposures = np.r_[np.minimum(time, HORIZON), np.maximum(time - HORIZON, 0)]
    events = np.r_[is_event & (time <= HORIZON), is_event & (time > HORIZON)]
    slopes = np.zeros(len(episodes))
    for _ in range(8):
        means = exposures * np.exp(slopes @ episodes)
        steps = np.linalg.solve(episodes * means @ episodes.T, episodes * (events - means))
        slopes += steps.sum(1)
    return slopes[: len(terms)], steps[: len(terms)].reshape(len(terms), 2, -1).sum(1)


def compute_oracle_width(scenario, data):
    codes = range(1, scenario.event_type_count + 1)
    fits = (fit_hazards(scenario, data, data["event"] == code) for code in codes)
    slopes, steps = map(np.array, zip(*fits))
    predictions = scenario.predict_means(slopes, data)
    means, shifts = predictions.mean(1), 1e-6 * np.eye(slopes.size).reshape(-1, *slopes.shape)
    jacobian = [scenario.predict_means(slopes + s, data).mean(1) - means for s in shifts]
    errors = np.transpose(jacobian) / 1e-6 @ steps.reshape(slopes.size, -1)
    errors += (predictions - means[:, None]) / ROW_COUNT
    influence = scenario.compute_effect(means[:, None] + errors) - scenario.compute_effect(means)
    if scenario.is_grouped:
        influence = np.bincount(data["group"], influence) / np.sqrt(1 - GROUP_SIZE / ROW_COUNT)
    return 2 * 1.96 * np.linalg.norm(influence)


@cache
def compute_true_effect(scenario):
    data = simulate_covariates(np.random.default_rng(10**7), POPULATION_ROW_COUNT)
    predictions = scenario.predict_means(SLOPES[: scenario.event_type_count], data)
    return scenario.compute_effect(predictions.mean(1))


def estimate_interval(scenario, case):
    data, options = case[1], OPTIONS | {"group": "group" if scenario.is_grouped else None}
    if scenario.is_curve:
        curves = eq.estimate_survival_curves(GRAPH, data, "X", "T", times=[HORIZON], **options)
        return curves.low[1][0], curves.high[1][0]
    estimate = partial(eq.effect, GRAPH, data, **options)
    if scenario.is_discovered:
        knowledge = {"tiers": [["A", "B", "C"], ["X"], ["T"]]}
        estimate = eq.discover(data, knowledge=knowledge, threads=1, **options).effect
    return estimate(
        "X", "T", horizon=HORIZON, ratio=scenario.ratio, restricted_mean=scenario.restricted_mean
    ).interval


def compute_metrics(scenario, case, interval):
    low, high = interval
    return {
        "coverage %": 100 * (low <= compute_true_effect(scenario) <= high),
        "width / oracle": (high - low) / compute_oracle_width(scenario, case[0]),
    }


SCENARIOS = {
    "risk difference": Scenario(),
    "risk ratio": Scenario(ratio=True),
    "restricted mean": Scenario(restricted_mean=True),
    "survival curve": Scenario(is_curve=True),
    "groups": Scenario(is_grouped=True),
    "missing values": Scenario(has_missing_values=True),
    "discovered graph": Scenario(is_discovered=True),
    "competing events": Scenario(event_type_count=2),
    "long follow-up": Scenario(max_follow_up=np.inf),
    "waning effect": Scenario(max_follow_up=np.inf, late_slope=0.3),
    "reversing effect": Scenario(max_follow_up=np.inf, late_slope=0.8),
}
WORKLOADS = [
    Workload(
        name,
        partial(simulate_case, scenario),
        {EQUICLASS_LABEL: Implementation(partial(estimate_interval, scenario))},
        partial(compute_metrics, scenario),
        seed_count=200,
    )
    for name, scenario in SCENARIOS.items()
]
