"""Coverage and width of the intervals for mediation and joint interventions, under confounding.

Each table has 1,000 rows. The oracle fits the true equations to the complete rows, and its width is
3.92 times its standard deviation.
"""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import equiclass as eq
from benchmarks.workload import EQUICLASS_LABEL, Implementation, Workload

ROW_COUNT, GROUP_SIZE, ORACLE_SEED_COUNT, POPULATION_ROW_COUNT = 1000, 20, 2000, 400_000
TIERS = {"tiers": [["C", "D"], ["X"], ["L"], ["M"], ["Y"]]}
LOG_HAZARD_SLOPES = np.array([-1.2, 0.3, 0.3, 0.15, 0.2, 0.2, 0.1])
LOG_ODDS_SLOPES = np.array([-2.5, 0.4, 0.7, 0.2, 0.4, 0.4, 0.2])


class Scenario(NamedTuple):
    is_joint: bool = False
    is_numeric: bool = False
    has_confounder: bool = False
    mediators: tuple = ("M",)
    has_groups: bool = False
    has_missing_values: bool = False
    is_weighted: bool = False
    is_censored: bool = False
    has_binary_outcome: bool = False
    late_slope: float = 0.0
    """The change of the log hazard ratio of X after the horizon."""
    m_slope: float = 0.6
    y_slopes: tuple = (0.5, 0.7, 0.4, 0.6, 0.0, 0.0)
    """The slopes of Y on X, M, their product, L, and the squares of X and M."""
    is_discovered: bool = False
    has_tiers: bool = False


SCENARIOS = {
    "binary": Scenario(),
    "numeric": Scenario(is_numeric=True),
    "two-mediators": Scenario(has_confounder=True, mediators=("L", "M")),
    "interventional": Scenario(has_confounder=True),
    "groups": Scenario(has_groups=True),
    "missing": Scenario(has_missing_values=True),
    "weak-paths": Scenario(m_slope=0.15, y_slopes=(0.5, 0.1, 0.0, 0.0, 0.0, 0.0)),
    "curved-mediator": Scenario(y_slopes=(0.5, 0.7, 0.4, 0.0, 0.0, 0.4)),
    "curved-cause": Scenario(is_numeric=True, y_slopes=(0.5, 0.7, 0.4, 0.0, 0.4, 0.0)),
    "weights": Scenario(is_weighted=True),
    "binary-outcome": Scenario(has_binary_outcome=True),
    "censored": Scenario(is_censored=True),
    "censored-waning": Scenario(is_censored=True, late_slope=-0.3),
    "censored-reversing": Scenario(is_censored=True, late_slope=-0.8),
    "discovered": Scenario(has_confounder=True, is_discovered=True),
    "discovered-tiers": Scenario(has_confounder=True, is_discovered=True, has_tiers=True),
    "joint": Scenario(is_joint=True, has_confounder=True),
    "joint-numeric": Scenario(is_joint=True, has_confounder=True, is_numeric=True),
    "joint-groups": Scenario(is_joint=True, has_confounder=True, has_groups=True),
    "joint-missing": Scenario(is_joint=True, has_confounder=True, has_missing_values=True),
    "joint-weights": Scenario(is_joint=True, has_confounder=True, is_weighted=True),
    "joint-discovered": Scenario(is_joint=True, has_confounder=True, is_discovered=True),
    "joint-discovered-tiers": Scenario(
        is_joint=True, has_confounder=True, is_discovered=True, has_tiers=True
    ),
}
"""In a joint scenario, M is the second cause."""


def build_risk_terms(x, m, c, d):
    return np.array([np.ones_like(m), x + 0 * m, m, x * m, c, d, c**2])


def build_outcome_terms(x, m, confounder):
    return np.array([x, m, x * m, confounder, x**2, m**2])


def simulate_table(scenario, seed, row_count=ROW_COUNT):
    row_count *= 2 if scenario.is_weighted else 1
    rng = np.random.default_rng(seed)
    c, d, x_noise, l_noise, m_noise, y_noise = rng.normal(size=(6, row_count))
    groups = np.arange(row_count) // GROUP_SIZE
    intercepts = scenario.has_groups * 0.5 * rng.normal(size=groups[-1] + 1)[groups]

    def draw_cause(index, noise):
        if scenario.is_numeric:
            return index + noise
        return (rng.random(row_count) < expit(index)).astype(float)

    x = draw_cause(0.5 * c + 0.5 * d + 0.3 * (c**2 - 1) + intercepts, x_noise)
    confounder = scenario.has_confounder * (0.8 * x + 0.5 * c + l_noise)
    m = scenario.m_slope * x + 0.5 * d + 0.5 * confounder + intercepts
    m = draw_cause(m - 0.5, m_noise) if scenario.is_joint else m + m_noise
    y = scenario.y_slopes @ build_outcome_terms(x, m, confounder) + 0.5 * (c + d + c**2)
    y += 2 * intercepts + y_noise
    if scenario.has_missing_values:
        for column in (confounder if scenario.is_joint else m, y):
            column[rng.random(row_count) < 0.3 * expit(d + x - 0.5)] = np.nan
    table = {"C": c, "D": d, "X": x, "L": confounder, "M": m, "Y": y, "site": groups}
    is_used = {"L": scenario.has_confounder, "site": scenario.has_groups}
    rows = np.ones(row_count, bool)
    if scenario.is_censored:
        time = rng.exponential(np.exp(-LOG_HAZARD_SLOPES @ build_risk_terms(x, m, c, d)))
        time = np.minimum(time, 1) + np.maximum(time - 1, 0) * np.exp(-scenario.late_slope * x)
        end = rng.exponential(3 * np.exp(-0.3 * m))
        table |= {"Y": np.minimum(time, end), "event": time <= end}
    if scenario.has_binary_outcome:
        table["Y"] = rng.logistic(size=row_count) < LOG_ODDS_SLOPES @ build_risk_terms(x, m, c, d)
    if scenario.is_weighted:  # selection depends on the outcome
        table["w"] = 1 / (0.15 + 0.7 * expit(y - 1))
        rows = rng.random(row_count) < 1 / table["w"]
    return {name: column[rows] for name, column in table.items() if is_used.get(name, True)}


def compute_risk_effects(scenario, table, slopes, m_slope):
    """Return the effects on the risk of a binary outcome, or of an event by the time 1."""
    c, d, x, m = (table[name] for name in "CDXM")
    predictors = np.array(
        [
            slopes @ build_risk_terms(a, m + m_slope * (b - x), c, d)
            for a, b in ((0, 0), (1, 0), (1, 1))
        ]
    )
    risks = expit(predictors) if scenario.has_binary_outcome else -np.expm1(-np.exp(predictors))
    first, second, third = risks.mean(1)
    return [second - first, third - second, third - first]


def fit_log_odds_slopes(table):
    terms, slopes = build_risk_terms(*(table[name] for name in "XMCD")), LOG_ODDS_SLOPES
    for _ in range(5):
        risks = expit(slopes @ terms)
        information = terms * risks * (1 - risks) @ terms.T
        slopes = slopes + np.linalg.solve(information, terms @ (table["Y"] - risks))
    return slopes


def fit_hazard_slopes(scenario, table):
    """Return the maximum likelihood estimate of `LOG_HAZARD_SLOPES`, with the follow-up split."""
    x, time, is_event = table["X"], table["Y"], table["event"]
    terms = np.tile(build_risk_terms(*(table[name] for name in "XMCD")), 2)
    slopes = LOG_HAZARD_SLOPES
    if scenario.late_slope:
        terms, slopes = np.vstack([terms, np.r_[0 * x, x]]), np.r_[slopes, scenario.late_slope]
    exposures = np.r_[np.minimum(time, 1), np.maximum(time - 1, 0)]
    events = np.r_[is_event & (time <= 1), is_event & (time > 1)]
    for _ in range(5):
        means = exposures * np.exp(slopes @ terms)
        slopes = slopes + np.linalg.solve(terms * means @ terms.T, terms @ (events - means))
    return slopes[: len(LOG_HAZARD_SLOPES)]


def combine_slopes(scenario, y_slopes, m_slopes, l_slope, reference_mean):
    """Return the effects of X from 0 to 1; `reference_mean` is the mean of M under X = 0."""
    x_slope, m_slope, interaction, confounder_slope, x_curvature, m_curvature = y_slopes
    through_confounder = l_slope * confounder_slope
    if scenario.is_joint:
        return [x_slope + m_slope + interaction + through_confounder]
    direct = x_slope + interaction * reference_mean + x_curvature
    shift = m_slopes[0] + m_slopes[1] * l_slope
    indirect = (m_slope + interaction + m_curvature * (2 * reference_mean + shift)) * shift
    if "L" in scenario.mediators:
        indirect += through_confounder
    else:
        direct += through_confounder
    return [direct, indirect, direct + indirect]


def estimate_by_oracle(scenario, table):
    c, d, x, m, y = (table[name] for name in "CDXMY")
    confounder, weights = table.get("L", np.zeros(len(x))), table.get("w", np.ones(len(x)))

    def compute_mean(values):
        return np.nanmean(weights * values) / weights.mean()

    def fit_slopes(*columns):
        columns = np.array([*columns, np.ones(len(x))]) * np.sqrt(weights)
        if scenario.has_groups:
            blocks = columns.reshape(len(columns), -1, GROUP_SIZE)
            columns = (blocks - blocks.mean(2, keepdims=True)).reshape(columns.shape)
        y, *terms = columns[:, ~np.isnan(columns).any(0)]
        return np.linalg.lstsq(np.transpose(terms), y)[0][:-1]

    m_slopes, l_slope = fit_slopes(m, x, confounder, d), fit_slopes(confounder, x, c)[0]
    if scenario.is_censored:
        return compute_risk_effects(
            scenario, table, fit_hazard_slopes(scenario, table), m_slopes[0]
        )
    if scenario.has_binary_outcome:
        return compute_risk_effects(scenario, table, fit_log_odds_slopes(table), m_slopes[0])
    terms = build_outcome_terms(x, m, confounder)
    terms[4:] *= np.not_equal(scenario.y_slopes[4:], 0)[:, None]
    y_slopes = fit_slopes(y, *terms, c, d, c**2)[: len(terms)]
    reference_mean = compute_mean(m - m_slopes @ [x, confounder, d])
    reference_mean += m_slopes[1:] @ [compute_mean(confounder - l_slope * x), compute_mean(d)]
    return combine_slopes(scenario, y_slopes, m_slopes, l_slope, reference_mean)


def estimate_intervals(scenario, table):
    if scenario.is_joint:
        name, query = "estimate_joint_effect", {"causes": {"X": (0, 1), "M": (0, 1)}, "y": "Y"}
    else:
        name = "estimate_mediation"
        query = {"x": "X", "y": "Y", "mediators": scenario.mediators, "contrast": (0, 1)}
    if scenario.is_discovered:
        result = eq.discover(table, knowledge=TIERS if scenario.has_tiers else None, threads=1)
        output = getattr(result, name)(**query)
    else:
        graph = "C -> X -> M -> Y; X -> Y; C -> Y; D -> X; D -> M; D -> Y"
        graph += "; X -> L -> M; C -> L -> Y" if scenario.has_confounder else ""
        query |= {"group": "site"} if scenario.has_groups else {}
        query |= {"weights": "w"} if scenario.is_weighted else {}
        query |= {"survival": {"Y": "event"}, "horizon": 1} if scenario.is_censored else {}
        output = getattr(eq, name)(graph, table, **query)
    effects = {"joint": output} if scenario.is_joint else output.parts
    return {part: effect.interval for part, effect in effects.items()}


@cache
def compute_oracle(scenario):
    """Return the true value and the oracle's width, for each effect."""
    if scenario.is_censored or scenario.has_binary_outcome:
        slopes = LOG_HAZARD_SLOPES if scenario.is_censored else LOG_ODDS_SLOPES
        population = simulate_table(scenario, 10**7, POPULATION_ROW_COUNT)
        expected = compute_risk_effects(scenario, population, slopes, scenario.m_slope)
    else:
        l_slope = 0.8 * scenario.has_confounder
        expected = combine_slopes(scenario, scenario.y_slopes, (scenario.m_slope, 0.5), l_slope, 0)
    tables = (simulate_table(scenario, seed) for seed in range(ORACLE_SEED_COUNT))
    estimates = [estimate_by_oracle(scenario, table) for table in tables]
    return list(zip(expected, 3.92 * np.std(estimates, 0)))


def compute_metrics(scenario, _, intervals):
    metrics = {}
    for (part, (low, high)), (expected, width) in zip(intervals.items(), compute_oracle(scenario)):
        metrics[f"{part} covered"] = low <= expected <= high
        metrics[f"{part} width / oracle"] = (high - low) / width
    return metrics


PRECISE_SCENARIOS = "numeric", "curved-cause", "groups"
"""The scenarios whose coverage on the first 200 seeds is 92% or less."""
WORKLOADS = [
    Workload(
        name,
        partial(simulate_table, scenario),
        {EQUICLASS_LABEL: Implementation(partial(estimate_intervals, scenario))},
        partial(compute_metrics, scenario),
        seed_count=1000 if name in PRECISE_SCENARIOS else 200,
    )
    for name, scenario in SCENARIOS.items()
]
