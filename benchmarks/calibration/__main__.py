"""Refit the constants that come from data, and print them as Python assignments.

The tables of tiers.txt give the dispersion of real tables and the reliability of arrows.
Simulations give the dispersion of an adequate model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from benchmarks.calibration.tables import load_manifest_tables
from benchmarks.suites.earned import ASSUMPTION_VIOLATIONS, simulate_misspecified_table
from equiclass.constants import RELIABILITY_WEIGHTS
from equiclass.jit.executor import TaskExecutor
from equiclass.options import DiscoveryOptions
from equiclass.pipeline.posterior import SampledPosterior
from equiclass.pipeline.problem import build_problem, fit_design
from equiclass.posterior.misspecification import DispersionModel, GoodnessOfFit
from equiclass.posterior.node_features import compute_node_features
from equiclass.posterior.reorientation import EdgeEvidence
from equiclass.tables.prepare import prepare_table, read_table

SIMULATION_SEEDS = range(1000, 1100)
"""Seeds that the benchmarks don't use."""
MIN_FITTED_CERTAINTY = 0.5
"""The certainty under the model above which an arrow enters the regressions."""
WEIGHT_PRIOR_DEVIATION = 1.0
"""The standard deviation of the prior on each weight, chosen by cross-validation over tables."""


class TableRecord(NamedTuple):
    """A table's goodness of fit, and the regressors of its compelled arrows between tiers.

    A backward arrow's regressors are negated, so that every row describes a correct arrow.
    """

    goodness_of_fit: GoodnessOfFit
    features: np.ndarray


def measure_table(data, group=None, get_time_sign=lambda a, b: 0):
    """Return the `TableRecord` of `data`, from the posterior that assumes a correct model."""
    options, table = DiscoveryOptions(), prepare_table(read_table(data, group=group), 1)
    problem = build_problem(table, options, TaskExecutor(1), None, reports_conflicts=False)
    posterior = SampledPosterior(problem, fit_design(problem))
    model, log_odds = posterior.model, posterior.design_fit.log_odds
    dags = replace(model, misspecification_weight=0.0).sample_posterior(
        table.names, problem.search, log_odds, options.knowledge
    )
    edges = np.column_stack(np.triu_indices(len(table.names), 1))
    edges = np.vstack([edges, edges[:, ::-1]])
    pairs = [(table.names[a], table.names[b]) for a, b in edges]
    evidence = EdgeEvidence(
        edges,
        np.roll(np.arange(len(edges)), len(edges) // 2),
        np.array([log_odds.get(pair, 0.0) for pair in pairs]),
        np.array([dags.get_certainty(*pair) for pair in pairs]),
        np.zeros(len(edges)),
    )
    correlations = model.likelihood.compute_marginal_correlations()
    features = evidence.build_features(
        model.node_features or compute_node_features(table, correlations)
    )
    signs = np.array([get_time_sign(*pair) for pair in pairs])
    is_in_map_dag = (edges[:, None] == model.map_dag).all(2).any(1)
    is_fitted = is_in_map_dag & (signs != 0) & (evidence.certainties > MIN_FITTED_CERTAINTY)
    return TableRecord(model.goodness_of_fit, (features * signs[:, None])[is_fitted])


def fit_dispersion_model(dispersions, row_exponent=None):
    """Return the maximum-likelihood `DispersionModel`, optionally with a fixed `row_exponent`."""

    def build_model(parameters):
        location, scale, free_exponent = parameters
        return DispersionModel(location, abs(scale), row_exponent or free_exponent)

    def compute_loss(parameters):
        return -sum(map(build_model(parameters).compute_log_likelihood, filter(None, dispersions)))

    return build_model(minimize(compute_loss, [0.0, 1.0, 0.5], method="Nelder-Mead").x)


def fit_reliability_weights(features):
    """Return the weights of a logistic regression without intercept, under a normal prior."""

    def compute_loss(weights):
        return (
            weights @ weights / (2 * WEIGHT_PRIOR_DEVIATION**2)
            - log_expit(features @ weights).sum()
        )

    return minimize(compute_loss, np.zeros(features.shape[1])).x


def fit_constants(real_records, simulated_records):
    """Return the value of each fitted constant by name."""
    fits = [record.goodness_of_fit for record in real_records]
    real = fit_dispersion_model([fit.independences for fit in fits if not fit.is_grouped])
    features = np.vstack([record.features for record in real_records])
    return {
        # All simulations have 2,000 rows, so they can't determine the exponent.
        "ADEQUATE_INDEPENDENCE_DISPERSION": fit_dispersion_model(
            [record.goodness_of_fit.independences for record in simulated_records],
            real.row_exponent,
        ),
        "REAL_INDEPENDENCE_DISPERSION": real,
        "REAL_GROUPED_INDEPENDENCE_DISPERSION": fit_dispersion_model(
            [fit.independences for fit in fits if fit.is_grouped]
        ),
        "REAL_LINEARITY_DISPERSION": fit_dispersion_model(
            [fit.linearity for fit in fits if not fit.has_robust_tests]
        ),
        "REAL_NORMALITY_DISPERSION": fit_dispersion_model(
            [fit.normality for fit in fits if not fit.has_robust_tests]
        ),
        "REAL_ROBUST_RESIDUAL_DISPERSION": fit_dispersion_model(
            [
                tests
                for fit in fits
                if fit.has_robust_tests
                for tests in (fit.linearity, fit.normality)
            ]
        ),
        "RELIABILITY_WEIGHTS": fit_reliability_weights(features[:, : len(RELIABILITY_WEIGHTS)]),
        "MARGINAL_RELIABILITY_WEIGHTS": fit_reliability_weights(features),
    }


def main():
    real_records = [
        measure_table(table.frame, table.group, table.get_time_sign)
        for table in load_manifest_tables()
    ]
    simulated_records = [
        measure_table(simulate_misspecified_table((violation,), seed)[0])
        for violation in ASSUMPTION_VIOLATIONS
        for seed in SIMULATION_SEEDS
    ]
    arrow_count = sum(len(record.features) for record in real_records)
    print(f"# {arrow_count} arrows of {len(real_records)} tables")
    for name, values in fit_constants(real_records, simulated_records).items():
        print(f"{name} = {tuple(round(float(value), 2) for value in values)}")


if __name__ == "__main__":
    main()
