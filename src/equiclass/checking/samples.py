"""The data model's independence test on one set of exchangeable units: rows, or groups."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from equiclass.checking.calibration import (
    Clusters,
    compute_cluster_robust_p_value,
    compute_g_square_null_mean,
)
from equiclass.checking.dependence import NO_DEPENDENCE, Dependence, convert_log_p_to_statistic
from equiclass.ci_tests.residual import build_residual_test
from equiclass.constants import BASIS_APPROXIMATION_CORRELATION
from equiclass.designs.groups.hierarchy import Hierarchy
from equiclass.designs.groups.moments import compute_design_effects
from equiclass.designs.groups.two_level_model import TwoLevelModel
from equiclass.designs.time_series.panel_bias import CorrectionReplicates
from equiclass.jit import BoolVector, Float64Matrix, Int32Vector
from equiclass.models.selection import build_likelihood
from equiclass.scores.basis_expansion import RegressionTerms, compute_term_strengths
from equiclass.scores.likelihood import Likelihood, StrengthFunction
from equiclass.scores.query import IndependenceTest, Query, allocate_query, evaluate_query
from equiclass.tables.table import Table

_MAX_CONFIRMED_P_VALUE = 0.2
"""The p-value for independent rows below which the cluster-robust test decides."""


@dataclass
class Sample:
    """A test on the columns of one table, which reports its evidence as a `Dependence`.

    Attributes
    ----------
    test : IndependenceTest
        The data model's test.
    model : str
        The name of the data model.
    compute_strengths : callable
        The source of the signs of partial correlations.
    term_counts : ndarray of shape (column_count,)
        The number of linear terms of each column.
    is_varying : ndarray of shape (column_count,)
        Whether each column varies between the units.
    sample_sizes : ndarray of shape (column_count, column_count)
        The sample size for which `test` computes each pair's p-value.
    efficiency : ndarray of shape (column_count, column_count)
        The factor, at most 1, that corrects each pair's statistic for dependent rows.
    category_codes : ndarray or None
        The table's values, if `test` is G-square.
    clusters : Clusters or None
        The group-centred terms, if the units are rows within groups.
    replicates : CorrectionReplicates or None
        The sampling error of the correction of Nickell bias, if the rows are those of a panel.
    """

    test: IndependenceTest
    model: str
    compute_strengths: StrengthFunction
    term_counts: Int32Vector
    is_varying: BoolVector
    sample_sizes: Float64Matrix
    efficiency: Float64Matrix
    category_codes: Float64Matrix | None = None
    clusters: Clusters | None = None
    replicates: CorrectionReplicates | None = None
    _query: Query = field(init=False)

    def __post_init__(self) -> None:
        self._query = allocate_query(self.test.node_count)

    def measure_dependence(
        self, x: int, y: int, given: Collection[int], needs_sign: bool = True
    ) -> Dependence:
        """Test the columns `x` and `y` given the columns `given`.

        Unless `needs_sign`, a partial correlation is reported as positive, which is faster.
        """
        conditioning_set = sorted(v for v in given if self.is_varying[v])
        sample_size, term_counts = float(self.sample_sizes[x, y]), self.term_counts
        degrees_of_freedom, correction = int(term_counts[x] * term_counts[y]), 1.0
        if self.category_codes is not None:
            codes = self.category_codes[[x, y, *conditioning_set]]
            codes = codes[:, ~np.isnan(codes).any(0)]
            if not (sample_size := codes.shape[1]):
                return NO_DEPENDENCE
            degrees_of_freedom, null_mean = compute_g_square_null_mean(codes)
            correction = degrees_of_freedom / max(null_mean, degrees_of_freedom, 1)
        else:
            sample_size -= sum(int(term_counts[v]) for v in conditioning_set) + 3
        is_varying = self.is_varying[x] and self.is_varying[y]
        if sample_size <= 0 or not degrees_of_freedom or not is_varying:
            return NO_DEPENDENCE
        _, (log_p,) = evaluate_query(self.test.callback, self._query, y, conditioning_set, [x])
        correction *= float(self.efficiency[x, y])
        if self.replicates is not None:
            correction /= self.replicates.compute_inflation(x, y, conditioning_set)
        statistic = convert_log_p_to_statistic(log_p, degrees_of_freedom) * correction
        sign = int(degrees_of_freedom == 1 and self.model not in ("nonlinear", "categorical"))
        if sign and needs_sign and self.compute_strengths(y, [*conditioning_set, x])[-1] < 0:
            sign = -1
        tolerance = BASIS_APPROXIMATION_CORRELATION if self.model == "nonlinear" else 0.0
        dependence = Dependence(
            statistic, degrees_of_freedom, sample_size * correction, sign, tolerance
        )
        if self.clusters is not None and log_p < math.log(_MAX_CONFIRMED_P_VALUE):
            p_value = compute_cluster_robust_p_value(self.clusters, x, y, conditioning_set)
            return _rescale_to_p_value(dependence, p_value, 1 / correction)
        return dependence


def _rescale_to_p_value(dependence: Dependence, p_value: float, max_factor: float) -> Dependence:
    """Return `dependence` with the same effect size, and the sample size that gives `p_value`.

    The sample size grows by at most `max_factor`, and only for a small `p_value`.
    """
    log_p = math.log(min(max(p_value, 1e-300), _MAX_CONFIRMED_P_VALUE))
    limit = convert_log_p_to_statistic(log_p, dependence.degrees_of_freedom)
    ratio = min(limit / dependence.statistic, max_factor if p_value < _MAX_CONFIRMED_P_VALUE else 1)
    return dependence._replace(
        statistic=ratio * dependence.statistic, sample_size=ratio * dependence.sample_size
    )


def build_row_sample(
    table: Table,
    model: str,
    efficiency: Float64Matrix | float = 1.0,
    likelihood: Likelihood | None = None,
) -> Sample:
    """Return the sample of the rows of `table`. Pass its `likelihood` if that already exists."""
    likelihood = likelihood or build_likelihood(table, model)
    assert likelihood.build_test is not None
    ones = np.ones((len(table.names),) * 2)
    observed_fractions = likelihood.relative_efficiency
    return Sample(
        likelihood.build_test(),
        model,
        likelihood.compute_strengths,
        _count_linear_terms(table),
        _find_varying_columns(table),
        likelihood.effective_sample_size
        * (ones if observed_fractions is None else observed_fractions),
        efficiency * ones,
        table.values if model == "categorical" else None,
    )


def build_multilevel_samples(table: Table, model: str, hierarchy: Hierarchy) -> list[Sample]:
    """Return the sample within the finest groups of `table`, and then that of each level."""
    model = "mixed" if model == "categorical" else model  # contingency tables have no levels
    moments = TwoLevelModel(table, hierarchy, model).moments
    is_varying, term_counts = _find_varying_columns(table), _count_linear_terms(table)
    is_observed = (~np.isnan(table.values)).astype(float)
    observed_fractions = is_observed @ is_observed.T / table.row_count
    ones = np.ones_like(observed_fractions)

    def build_level_sample(
        terms: RegressionTerms, is_varying: BoolVector, efficiency: Float64Matrix
    ) -> Sample:
        return Sample(
            build_residual_test(terms, model == "nonlinear"),
            model,
            partial(compute_term_strengths, terms),
            term_counts,
            is_varying,
            terms.row_count * ones,
            efficiency,
        )

    within = build_level_sample(
        moments.within,
        is_varying & ~hierarchy.is_group_level,
        observed_fractions / compute_design_effects(moments),
    )
    sorted_values = table.values[:, np.argsort(hierarchy.levels[-1].codes, kind="stable")]
    within.clusters = Clusters(moments, sorted_values, _find_nominal_columns(table))
    between = (
        build_level_sample(terms, is_varying & is_present, ones)
        for terms, is_present in zip(moments.between, hierarchy.is_in_stratum)
    )
    return [within, *between]


def _count_linear_terms(table: Table) -> Int32Vector:
    return np.where(_find_nominal_columns(table), table.level_counts - 1, 1).astype(np.int32)


def _find_nominal_columns(table: Table) -> BoolVector:
    return np.array([name in table.levels and name not in table.ordinal for name in table.names])


def _find_varying_columns(table: Table) -> BoolVector:
    if not table.values.size:  # a covariance matrix
        return np.ones(len(table.names), bool)
    is_varying: BoolVector = np.fmin.reduce(table.values, 1) < np.fmax.reduce(table.values, 1)
    return is_varying
