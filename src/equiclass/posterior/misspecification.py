"""The posterior probability that the model is misspecified about directions.

Most real tables violate the model, often by too little to show as overdispersion. The model is
therefore trusted only as far as three sets of tests favour it over a typical real table:

- The independences that the MAP DAG implies. Their mean squared z-score is near 1 under an
  adequate model, and grows with the sample size in a real table.
- The linearity of continuous variables: the curvature and heteroscedasticity of their residuals.
- The normality of those residuals: their skewness and kurtosis.

An adequate model may be nonlinear, and a linear one may be non-Gaussian, each at even odds. Passing
the residual tests is thus evidence for the model, and failing is at most 2 to 1 against it.

Few tests or few rows give Bayes factors near 1, which leave the sceptical prior in place.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from equiclass.constants import (
    ADEQUATE_INDEPENDENCE_DISPERSION,
    ADEQUATE_MODEL_LOG_ODDS,
    MAX_EFFECTIVE_TEST_COUNT,
    MAX_MISSPECIFICATION_WEIGHT,
    MAX_NULL_Z_SQUARED,
    REAL_GROUPED_INDEPENDENCE_DISPERSION,
    REAL_INDEPENDENCE_DISPERSION,
    REAL_LINEARITY_DISPERSION,
    REAL_NORMALITY_DISPERSION,
    REAL_ROBUST_RESIDUAL_DISPERSION,
)
from equiclass.jit import BoolMatrix, Float64Matrix, Float64Vector, Int32Matrix, Int64Vector
from equiclass.scores.dag_scoring import ParentLists, build_parent_lists
from equiclass.scores.likelihood import Likelihood
from equiclass.tables.column_statistics import standardise_columns
from equiclass.tables.marginals import compute_normal_scores
from equiclass.tables.sorting import subsample_rows
from equiclass.tables.table import Table
from equiclass.tables.terms import broadcast_group_means, encode_indicators

_REFERENCE_ROW_COUNT = 2000
_QUADRATURE_NODES, _QUADRATURE_WEIGHTS = np.polynomial.hermite_e.hermegauss(41)
_LOG_QUADRATURE_WEIGHTS = np.log(_QUADRATURE_WEIGHTS / _QUADRATURE_WEIGHTS.sum())
_MAX_RESIDUAL_NODE_COUNT, _MAX_RESIDUAL_ROW_COUNT = 12, 5000
"""Limits on the residual tests, whose Bayes factor is decisive well before these sizes."""
_MIN_ROWS_PER_TERM = 20
"""The rows per regression term below which the residual tests are far from their null."""
_MIN_RELATIVE_VARIANCE = 1e-9


class Dispersion(NamedTuple):
    """The mean squared z-score of `test_count` tests on `row_count` rows."""

    mean: float
    test_count: int
    row_count: float

    @classmethod
    def from_z_squared(cls, z_squared: Float64Vector, row_count: float) -> Self | None:
        """Summarize `z_squared`, or return None if it is empty."""
        if not len(z_squared):
            return None
        mean = float(np.minimum(z_squared, MAX_NULL_Z_SQUARED).sum()) / len(z_squared)
        return cls(max(mean, 0.05), len(z_squared), row_count)


class DispersionModel(NamedTuple):
    """A log-normal distribution, over tables, of the excess of the expected squared z-score over 1.

    `location` and `scale` describe the logarithm at 2,000 rows. The excess is proportional to the
    row count to the power `row_exponent`.
    """

    location: float
    scale: float
    row_exponent: float

    def compute_log_likelihood(self, observed: Dispersion) -> float:
        """Return the gamma log-likelihood of `observed`, less terms that no parameter affects."""
        shape = 0.5 / (1 / observed.test_count + 1 / MAX_EFFECTIVE_TEST_COUNT)
        shift = self.row_exponent * math.log(observed.row_count / _REFERENCE_ROW_COUNT)
        expected = 1 + np.exp(self.location + shift + self.scale * _QUADRATURE_NODES)
        log_densities = -shape * (np.log(expected) + observed.mean / expected)
        return float(np.logaddexp.reduce(_LOG_QUADRATURE_WEIGHTS + log_densities))


_NO_EXCESS = DispersionModel(-math.inf, 0.0, 0.0)


class GoodnessOfFit(NamedTuple):
    """The tests of a model's fit to one table. A set of tests is None if it is empty.

    `has_robust_tests` means that the residuals were tested within groups or as normal scores, which
    has less power.
    """

    independences: Dispersion | None
    linearity: Dispersion | None
    normality: Dispersion | None
    is_grouped: bool
    has_robust_tests: bool
    continuous_fraction: float

    def compute_log_bayes_factor(self) -> float:
        """Return the log Bayes factor for an adequate model against a typical real table."""
        log_factor = 0.0
        for tests, real in (
            (self.normality, REAL_NORMALITY_DISPERSION),
            (self.linearity, REAL_LINEARITY_DISPERSION),
        ):
            if tests:
                parameters = REAL_ROBUST_RESIDUAL_DISPERSION if self.has_robust_tests else real
                log_factor += _compute_log_ratio(_NO_EXCESS, DispersionModel(*parameters), tests)
                log_factor = float(np.logaddexp(log_factor, 0.0)) - math.log(2)
        if self.independences:
            real = REAL_INDEPENDENCE_DISPERSION
            if self.is_grouped:
                real = REAL_GROUPED_INDEPENDENCE_DISPERSION
            adequate = DispersionModel(*ADEQUATE_INDEPENDENCE_DISPERSION)
            log_factor += _compute_log_ratio(adequate, DispersionModel(*real), self.independences)
        return log_factor

    def compute_misspecification_weight(self, overdispersion: float) -> float:
        """Return the probability that the model's orientations are as unreliable as in real tables.

        Overdispersion bounds the trust in any model. The bound is stricter for continuous
        variables, whose overdispersion comes from measurement error, which creates v-structures.
        """
        trust = float(expit(ADEQUATE_MODEL_LOG_ODDS + self.compute_log_bayes_factor()))
        trust = min(trust, overdispersion ** -(1 + 2 * self.continuous_fraction))
        return round(min(1 - trust, MAX_MISSPECIFICATION_WEIGHT), 2)


def _compute_log_ratio(
    numerator: DispersionModel, denominator: DispersionModel, observed: Dispersion
) -> float:
    return numerator.compute_log_likelihood(observed) - denominator.compute_log_likelihood(observed)


def measure_goodness_of_fit(
    likelihood: Likelihood,
    table: Table,
    dag: Int32Matrix,
    z_squared: Float64Matrix,
    node_order: Int64Vector,
) -> GoodnessOfFit:
    """Test `dag` against `table`. `z_squared` has one statistic per tested pair, or NaN."""
    is_absent = ~np.isnan(z_squared)
    is_absent[dag, dag[:, ::-1]] = False
    is_grouped, uses_ranks = table.groups is not None, likelihood.name == "rank"
    return GoodnessOfFit(
        Dispersion.from_z_squared(z_squared[is_absent], likelihood.effective_sample_size),
        *_compute_residual_dispersions(table, dag, node_order, uses_ranks),
        is_grouped,
        is_grouped or uses_ranks,
        1 - len(table.levels) / len(table.names),
    )


def _compute_residual_dispersions(
    table: Table, dag: Int32Matrix, node_order: Int64Vector, uses_ranks: bool
) -> tuple[Dispersion | None, Dispersion | None]:
    """Test continuous variables, given their parents in `dag`, for linearity and for normality.

    Only the largest experiment is tested, since mechanisms differ between experiments. With
    `uses_ranks`, the variables are normal scores, for which the normality tests have no power.
    """
    parents, is_continuous = build_parent_lists(dag, len(table.names)), table.level_counts == 0
    nodes = [v for v in node_order.tolist() if is_continuous[v] and (parents[v] or not uses_ranks)]
    nodes = nodes[:_MAX_RESIDUAL_NODE_COUNT]
    columns = _list_family_columns(nodes, parents)
    if not columns:
        return None, None
    values = table.values[columns]
    rows = np.arange(values.shape[1])
    if table.experiments is not None:
        rows = rows[table.experiments.codes == np.bincount(table.experiments.codes).argmax()]
        values = values[:, rows]
    if len(rows) > _MAX_RESIDUAL_ROW_COUNT:
        subsample = subsample_rows(values, _MAX_RESIDUAL_ROW_COUNT)
        rows, values = rows[subsample], values[:, subsample]
    if uses_ranks:
        values = compute_normal_scores(values, is_continuous[columns])
    statistics = [np.zeros((4, 0))]
    # Each family uses its own complete rows, so only complete data are tested in one batch.
    for batch in [[v] for v in nodes] if table.has_missing_values else [nodes]:
        batch_columns, batch_values, batch_rows = columns, values, rows
        if table.has_missing_values:
            batch_columns = _list_family_columns(batch, parents)
            batch_values = values[np.searchsorted(columns, batch_columns)]
            is_complete = ~np.isnan(batch_values).any(0)
            batch_values, batch_rows = batch_values.compress(is_complete, 1), rows[is_complete]
        if (row_count := len(batch_rows)) < _MIN_ROWS_PER_TERM:
            continue
        terms, term_columns = _build_terms(batch_values, batch_columns, table, batch_rows)
        is_parent = np.array([[v in parents[node] for v in term_columns] for node in batch])
        is_testable = row_count >= _MIN_ROWS_PER_TERM * (is_parent.sum(1) + 1)
        responses = terms[[term_columns.index(node) for node in batch]]
        batch_statistics = _test_residuals(responses, terms, is_parent, table.groups is not None)
        statistics.append(batch_statistics[:, is_testable])
    linearity, normality = (
        Dispersion.from_z_squared(z_squared[~np.isnan(z_squared)], len(rows))
        for z_squared in np.hstack(statistics).reshape(2, -1)
    )
    return linearity, None if uses_ranks else normality


def _list_family_columns(nodes: list[int], parents: ParentLists) -> list[int]:
    return sorted({v for node in nodes for v in (node, *parents[node])})


def _build_terms(
    values: Float64Matrix, columns: list[int], table: Table, rows: Int64Vector
) -> tuple[Float64Matrix, list[int]]:
    """Return standardised regression terms without group means, and the column of each term.

    `values` holds the `columns` and `rows` of `table`.
    """
    blocks = [
        encode_indicators(column.astype(np.int64)) if table.level_counts[v] else column[None]
        for v, column in zip(columns, values)
    ]
    terms = standardise_columns(np.concatenate(blocks, dtype=float))
    terms *= math.sqrt(len(rows))
    for level in table.group_levels:
        terms -= broadcast_group_means(terms, level.codes[rows])
    return terms, [v for v, block in zip(columns, blocks) for _ in block]


def _test_residuals(
    responses: Float64Matrix, terms: Float64Matrix, is_parent: BoolMatrix, is_grouped: bool
) -> Float64Matrix:
    """Return the squared z-scores of curvature, heteroscedasticity, skewness and kurtosis.

    The result has a column per row of `responses`, which is regressed on the `terms` that its row
    of `is_parent` selects. An undefined statistic is NaN. The first two (RESET and Breusch-Pagan)
    are tests against the fitted values. Groups may have their own slopes and noise variances, so
    with `is_grouped` only curvature and skewness are tested, robustly.
    """
    row_count = terms.shape[1]
    grams = terms @ terms.T * (is_parent[:, :, None] & is_parent[:, None])
    grams += _MIN_RELATIVE_VARIANCE * row_count * np.eye(len(terms))

    def project_onto_parents(targets: Float64Matrix) -> Float64Matrix:
        coefficients = np.linalg.solve(grams, (targets @ terms.T * is_parent)[..., None])
        projections: Float64Matrix = coefficients[..., 0] @ terms
        return projections

    fitted = project_onto_parents(responses)
    residuals = responses - fitted
    residuals /= np.sqrt(_compute_second_moments(residuals))[:, None]
    curvature = fitted**2 - _compute_mean_products(fitted, fitted)[:, None]
    curvature -= project_onto_parents(curvature)
    z_squared = np.full((4, len(responses)), np.nan)
    if is_grouped:
        # The second term accounts for the estimated mean, and does not change the sum.
        bounded = np.tanh(residuals)
        skewness = bounded - (1 - bounded**2).mean(1, keepdims=True) * residuals
        for index, scores in ((0, residuals * curvature), (2, skewness)):
            z_squared[index] = scores.mean(1) ** 2 / _compute_second_moments(scores)
    else:
        excess = residuals**2 - 1
        excess_variances = _compute_second_moments(excess)
        z_squared[:] = (
            _compute_mean_products(residuals, curvature) ** 2 / _compute_second_moments(curvature),
            _compute_mean_products(excess, fitted) ** 2
            / (excess_variances * _compute_second_moments(fitted)),
            _compute_mean_products(excess, residuals) ** 2 / 6,
            (excess_variances - 2) ** 2 / 24,
        )
    z_squared *= row_count
    return z_squared


def _compute_mean_products(first: Float64Matrix, second: Float64Matrix) -> Float64Vector:
    mean_products: Float64Vector = np.vecdot(first, second) / first.shape[1]
    return mean_products


def _compute_second_moments(values: Float64Matrix) -> Float64Vector:
    """Return the mean square of each row of `values`, or NaN if it is negligible."""
    moments = _compute_mean_products(values, values)
    return np.where(moments > _MIN_RELATIVE_VARIANCE, moments, np.nan)
