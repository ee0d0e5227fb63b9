"""The time series design: each series given the contemporaneous and the lagged series.

The likelihood is conditional on the lagged columns. They have no parents, and their dependence on
each other counts neither as edges nor as overdispersion.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from equiclass.constants import CONTEMPORANEOUS_EDGE_PENALTY, MIN_UNIT_TREND_WAVE_COUNT
from equiclass.designs.design_fit import DesignFit
from equiclass.designs.time_series import messages
from equiclass.designs.time_series.lag_matrix import LagMatrix
from equiclass.designs.time_series.volatility import compute_volatility_inflation
from equiclass.designs.time_series.windows import compute_innovations
from equiclass.equivalence.knowledge import Knowledge
from equiclass.errors import InputError
from equiclass.jit import Float64Matrix, Int8Matrix
from equiclass.linalg import solve_ridge
from equiclass.messages import Message
from equiclass.models.iid import LikelihoodFactory
from equiclass.models.selection import (
    MODEL_ASSUMPTIONS,
    build_likelihood,
    infer_model_from_types,
    select_likelihood,
    validate_model,
)
from equiclass.scores.constraints import FORBIDDEN, build_constraint_matrix
from equiclass.scores.dag_scoring import ParentLists
from equiclass.scores.likelihood import DagSearch, Likelihood
from equiclass.scores.query import Score, compute_edge_penalty
from equiclass.scores.structure_prior import StructurePrior
from equiclass.scores.wrappers import discount_test, reweight_score
from equiclass.tables.column_statistics import compute_column_statistics, standardise_columns
from equiclass.tables.marginals import has_normal_marginals

_MIN_ROWS_PER_REGRESSOR = 10
"""The rows per column below which a regression on all lags would make any noise look Gaussian."""


@dataclass(frozen=True)
class LagConditionalLikelihood(Likelihood):
    """A likelihood in which only the first `series_count` nodes, at lag 0, have parents.

    `has_estimated_baseline` is whether trends, seasons or level shifts were removed.
    """

    series_count: int = 0
    has_estimated_baseline: bool = False

    def compute_z_squared(
        self, parents: ParentLists, order: Sequence[int], only_edges: bool = False
    ) -> Float64Matrix:
        """Return the squared z-scores with lagged nodes ordered first, and NaN in their rows."""
        lagged_first_order = sorted(order, key=lambda node: node < self.series_count)
        z_squared = super().compute_z_squared(parents, lagged_first_order, only_edges)
        z_squared[self.series_count :] = np.nan
        return z_squared

    def estimate_prior(self, parents: ParentLists, z_squared: Float64Matrix) -> StructurePrior:
        """Return the empirical Bayes prior, with an edge penalty of at least BIC's for one lag.

        Weak dependence between series is often due to a shared driver or an undetected component
        of the baseline, so its frequency is no evidence that weak links are common.
        """
        prior = super().estimate_prior(parents, z_squared)
        min_penalty = compute_edge_penalty(2 * self.series_count, self.effective_sample_size)
        return prior._replace(edge_penalty=max(prior.edge_penalty, round(min_penalty, 2)))

    def apply_prior(self, prior: StructurePrior, exponent: float = 1.0) -> Score:
        """Return the score of `prior`. Errors of an estimated baseline penalize lag 0 further."""
        score, node_count = super().apply_prior(prior, exponent), self.bic.node_count
        if not self.has_estimated_baseline:
            return score
        penalties = np.zeros((node_count, node_count))
        penalties[: self.series_count, : self.series_count] = CONTEMPORANEOUS_EDGE_PENALTY
        return reweight_score(score, 1.0, np.zeros(node_count + 2), exponent * penalties)


def build_lag_rules(knowledge: Knowledge, names: tuple[str, ...], max_lag: int) -> Int8Matrix:
    """Return the edge rules, indexed by (child, parent), for lags 0 to `max_lag`.

    Tiers and required edges apply at lag 0, and prohibitions at every lag. An exogenous series may
    depend on its own lags, and a randomised series on none.
    """
    series_count = len(names)
    prohibitions = Knowledge(
        forbidden=knowledge.forbidden, forbidden_adjacent=knowledge.forbidden_adjacent
    )
    rules = np.full((series_count * (max_lag + 1),) * 2, FORBIDDEN, np.int8)
    rules[:series_count, :series_count] = build_constraint_matrix(knowledge, names)
    lagged_rules = build_constraint_matrix(prohibitions, names)
    for name in knowledge.exogenous | knowledge.randomised:
        v = names.index(name)
        lagged_rules[v, (np.arange(series_count) != v) | (name in knowledge.randomised)] = FORBIDDEN
    rules[:series_count, series_count:] = np.tile(lagged_rules, max_lag)
    return rules


def fit_time_series_design(lag_matrix: LagMatrix, model: str, search: DagSearch) -> DesignFit:
    """Select a data model for `lag_matrix`, and return it with its best DAG.

    If `model` is "auto" and the innovations are not Gaussian, the rank model competes with the
    default model for the column types.
    """
    table = lag_matrix.lagged_table
    default_model = (
        "mixed" if table.levels and table.has_missing_values else infer_model_from_types(table)
    )
    if model == "categorical" != default_model:
        raise InputError(
            "With time, the categorical model needs unordered columns with no missing values, "
            "units, trends or seasons. Omit `model=`.",
            parameter="model",
            value=model,
        )
    validate_model(model, table)
    model_names = ["rank" if lag_matrix.is_rank_transformed else model]
    if model_names == ["auto"]:
        model_names = [default_model]
        if not _has_gaussian_innovations(lag_matrix):
            model_names.append("rank")
    # An adjusted discrete series is nearly constant in long runs, and ranks would magnify them.
    has_adjusted_levels = len(table.levels) < len(lag_matrix.series_table.levels) * (
        lag_matrix.max_lag + 1
    )
    if has_adjusted_levels and "rank" in model_names:
        model_names = [default_model]
    candidates = (
        condition_on_lags(build_likelihood(table, name), lag_matrix) for name in model_names
    )
    likelihood, directed_edges, _ = select_likelihood(candidates, search)
    if lag_matrix.is_rank_transformed:
        likelihood = replace(likelihood, name="rank")
    units = lag_matrix.series_table.groups
    is_panel = units is not None and len(units.labels) > 1
    assumptions: list[Message] = [
        MODEL_ASSUMPTIONS[likelihood.name],
        messages.StationaryMechanisms(lag_matrix.max_lag, is_panel),
    ]
    if is_panel and not lag_matrix.has_unit_effects:
        assumptions.append(messages.FirstWaveAdjustment())
    if _has_untestable_unit_trends(lag_matrix):
        assumptions.append(messages.NoUnitTrends())
    return DesignFit(likelihood, directed_edges, tuple(assumptions), notes=_build_notes(lag_matrix))


def _has_untestable_unit_trends(lag_matrix: LagMatrix) -> bool:
    table = lag_matrix.series_table
    if table.groups is None or messages.ByUnit(messages.Trend()) in lag_matrix.removed_terms:
        return False
    return table.row_count < MIN_UNIT_TREND_WAVE_COUNT * len(table.groups.labels)


def _build_notes(lag_matrix: LagMatrix) -> tuple[Message, ...]:
    notes = list(lag_matrix.notes)
    if lag_matrix.max_candidate_lag:
        notes.append(messages.SelectedLag(lag_matrix.max_lag, lag_matrix.max_candidate_lag))
    if lag_matrix.removed_terms or lag_matrix.has_unit_effects:
        terms = tuple(lag_matrix.removed_terms.items())
        notes.append(messages.RemovedTerms(terms, lag_matrix.has_unit_effects))
    return tuple(notes)


def _has_gaussian_innovations(lag_matrix: LagMatrix) -> bool:
    """Return whether the autoregressive residuals of the numeric series appear Gaussian.

    Residuals are tested because a persistent series can have a skewed sample distribution even with
    Gaussian noise. So can its residuals without a persistent cause, so the other series' lags are
    regressors too if the rows suffice.
    """
    table = lag_matrix.lagged_table
    values = standardise_columns(table.values[table.level_counts == 0])
    if not len(values):
        return True
    windows = values.reshape(lag_matrix.max_lag + 1, -1, table.row_count)
    if _MIN_ROWS_PER_REGRESSOR * len(values) > table.row_count:
        residuals = compute_innovations(windows)
    else:
        lagged = values[len(windows[0]) :]
        slopes = solve_ridge(lagged @ lagged.T, lagged @ windows[0].T, 1e-9)
        residuals = windows[0] - slopes.T @ lagged
    return has_normal_marginals(compute_column_statistics(residuals).nonnormality)


def compute_pair_efficiency(lag_matrix: LagMatrix, features: Float64Matrix) -> Float64Matrix:
    """Return the effective sample size per row for each pair of the lagged table's `features`."""
    column_efficiency = np.ones(len(features))
    column_efficiency[: len(lag_matrix.relative_efficiency)] = lag_matrix.relative_efficiency
    efficiency: Float64Matrix = np.minimum.outer(column_efficiency, column_efficiency)
    return efficiency / compute_volatility_inflation(features)


def condition_on_lags(likelihood: Likelihood, lag_matrix: LagMatrix) -> LagConditionalLikelihood:
    """Condition `likelihood` on the lags, discounted for adjustments and volatility."""
    field_values = {field.name: getattr(likelihood, field.name) for field in fields(likelihood)}
    features = LikelihoodFactory(
        lag_matrix.lagged_table, likelihood.name == "rank", likelihood.name == "gaussian"
    )
    information = 1.0 if likelihood.relative_efficiency is None else likelihood.relative_efficiency
    efficiency = compute_pair_efficiency(lag_matrix, features.table.values)
    field_values["relative_efficiency"] = efficiency * information
    if (build_test := likelihood.build_test) and not likelihood.uses_ci_test:
        field_values["build_test"] = lambda: discount_test(build_test(), efficiency)
    return LagConditionalLikelihood(
        **field_values,
        series_count=len(lag_matrix.series_table.names),
        has_estimated_baseline=bool(lag_matrix.removed_terms),
    )
